//! One statement: its figures, and its scans' models under each change.

use std::sync::Arc;

use super::Question;
use super::account::groups::{Group, append_above};
use super::account::reads::{Reads, local_read_ms};
use super::changes::{Change, Kind};
use super::model::{Fitter, ModelledScan};
use super::prediction::{Added, Prediction};
use super::premises::Premise;
use super::server::Server;
use crate::base::error::Result;
use crate::postgres::plan::{KERNEL_READ_MS, Node, Phase, Role, ScanNode, Statement};

/// A scan is simulated if its reads take this share of the time of all the statement's reads.
const LEAST_SHARE: f64 = 0.01;
/// A plan must account for all but this share of its time.
const MOST_OUTSIDE: f64 = 0.25;

pub struct Simulated<'a> {
    pub modelled: ModelledScan<'a>,
    pub prediction: Prediction,
    /// Those under the other premises that can give its figures.
    others: Vec<(Premise, Prediction)>,
    /// Each model as a scenario file.
    pub scenarios: Vec<String>,
}

pub struct Study<'a> {
    pub statement: &'a Statement,
    pub server: Arc<Server>,
    pub groups: Vec<Group>,
    /// One for each node.
    pub reads: Vec<Reads>,
    pub changes: Vec<Change>,
    /// The slowest first.
    pub simulated: Vec<Simulated<'a>>,
    /// The scans for which no model was found.
    pub unfitted: Vec<ModelledScan<'a>>,
    question: &'a Question<'a>,
}

/// `enable_indexscan = off` takes the index from every scan of a statement, and from those in its triggers and
/// functions. One that needed its index can then be slower without bound, so the switch must concern one scan alone, or
/// those of one Append.
fn has_one_use_of_indexes(statement: &Statement) -> bool {
    let hides_scans = |node: &Node| node.is_fragment() || node.name == "Function Scan";
    let has_nested = statement.has_triggers || statement.phases[Phase::Nested].elapsed_ms > 0.0;
    let is_ruled_out = ["enable_bitmapscan", "enable_indexscan"]
        .iter()
        .any(|name| statement.settings.get(*name).is_some_and(|value| value == "off"));
    let scans: Vec<&Node> = statement.nodes.iter().filter(|node| node.walks_an_index()).collect();
    let append = scans.first().and_then(|scan| append_above(statement, scan));
    let is_one_use =
        scans.len() == 1 || append.is_some() && scans.iter().all(|scan| append_above(statement, scan) == append);
    is_one_use
        && !has_nested
        && !is_ruled_out
        && !statement.nodes.iter().any(hides_scans)
        && scans.iter().all(|scan| can_become_bitmap(statement, scan))
}

/// A bitmap is built whole and has no order, so the scan must want all of its key range.
fn can_become_bitmap(statement: &Statement, scan: &Node) -> bool {
    let mut way_up = statement.way_up(scan).take_while(|(_, parent)| !parent.is_blocking());
    // A subplan such as EXISTS stops at its first row, and a merge join when its other side ends.
    let may_stop_it = |(child, parent): (&Node, &Node)| {
        child.role == Role::SubPlan || parent.is_merge_join() || parent.name == "Limit"
    };
    scan.scan == Some(ScanNode::Index)
        && scan.index_condition.is_some()
        && scan.distance_order.is_none()
        && !way_up.any(may_stop_it)
}

impl<'a> Study<'a> {
    /// Simulates nothing yet.
    pub fn new(statement: &'a Statement, question: &'a Question) -> Result<Self> {
        let server = question.servers.of(statement, &question.known, question.loader)?;
        let reads = statement.nodes.iter().map(|node| Reads::of(statement, node, server.looks_ahead(node))).collect();
        let tried = (!question.tried.params.is_empty()).then(|| server.version_with(&question.tried));
        let groups = Group::all(statement);
        let mut changes = Change::all(&server, question.policies, tried);
        if !has_one_use_of_indexes(statement) {
            changes.retain(|change| change.kind != Kind::Plan);
        }
        Ok(Self { statement, server, groups, reads, changes, simulated: Vec::new(), unfitted: Vec::new(), question })
    }

    /// Without that of its nested statements.
    pub fn read_ms(&self) -> f64 {
        let Statement { nodes, phases, .. } = self.statement;
        let of_nodes: f64 = nodes.iter().zip(&self.reads).map(|(node, reads)| reads.ms + node.own.local_ms).sum();
        let of_phases: f64 = phases.values().map(|usage| usage.read_ms).sum::<f64>() - phases[Phase::Nested].read_ms;
        (of_nodes + of_phases).min(self.statement.elapsed_ms().unwrap_or(f64::MAX))
    }

    /// The plan accounts for the statement's time, and its figures agree.
    pub fn adds_up(&self) -> bool {
        let outside_ms = self.statement.phases[Phase::Outside].elapsed_ms;
        self.statement.mismatch.is_none()
            && self.statement.elapsed_ms().is_some_and(|ms| outside_ms <= MOST_OUTSIDE * ms)
    }

    pub fn modelled_scans(&self) -> Vec<ModelledScan<'a>> {
        let all_ms = |modelled: &ModelledScan| modelled.reads.ms * modelled.multiple;
        let mut modelled_scans: Vec<ModelledScan> = self
            .groups
            .iter()
            .enumerate()
            .filter_map(|group| ModelledScan::of(self.statement, group, &self.reads))
            .collect();
        let least_ms = LEAST_SHARE * self.read_ms();
        modelled_scans.retain(|modelled| all_ms(modelled) >= least_ms && self.adds_up());
        modelled_scans.sort_by(|a, b| all_ms(b).total_cmp(&all_ms(a)));
        modelled_scans
    }

    pub fn simulate(&mut self, modelled: ModelledScan<'a>) -> Result<()> {
        let Question { known, tried, loader, policies, .. } = self.question;
        let assumed = &*self.server;
        let fitter = Fitter { modelled: &modelled, server: assumed, assumed, known, tried, loader };
        let Some(prediction) = Prediction::of(&fitter, &self.changes)? else {
            self.unfitted.push(modelled);
            return Ok(());
        };
        let scenarios =
            prediction.models.iter().map(|model| fitter.portable(model, policies)).collect::<Result<_>>()?;
        let mut others = Vec::new();
        for (premise, server) in &assumed.others {
            if modelled.node.walks_an_index() || !matches!(premise, Premise::IndexPrefetch(_)) {
                let other = Prediction::of(&Fitter { server, ..fitter }, &self.changes)?;
                others.extend(other.map(|other| (*premise, other)));
            }
        }
        self.simulated.push(Simulated { modelled, prediction, others, scenarios });
        Ok(())
    }

    pub fn simulated(&self, group: usize) -> Option<&Simulated<'a>> {
        self.simulated.iter().find(|found| found.modelled.group == group)
    }

    /// The time of the reads that a change might affect, but that were not simulated.
    pub fn unmodelled_ms(&self) -> f64 {
        if !self.adds_up() {
            return self.read_ms();
        }
        let of_node = |number: usize, index: usize| {
            let (reads, node) = (self.reads[index], &self.statement.nodes[index]);
            let heap_ms = if self.simulated(number).is_none() { reads.heap_ms } else { 0.0 };
            heap_ms + local_read_ms(node) + if node.is_any_scan() { reads.ms_of(reads.other) } else { 0.0 }
        };
        // What a trigger reads may well go through a scan.
        self.sum_over_nodes(of_node) + self.statement.phases[Phase::Triggers].read_ms
    }

    /// `figure` gets the number of a node's group, and the node's place.
    fn sum_over_nodes(&self, figure: impl Fn(usize, usize) -> f64) -> f64 {
        let members = self
            .groups
            .iter()
            .enumerate()
            .flat_map(|(number, group)| group.0.iter().map(move |index| (number, *index)));
        members.map(|(number, index)| figure(number, index)).sum()
    }

    /// What the change at this place adds to the statement's time. The range covers every premise.
    pub fn added(&self, change: usize) -> Added {
        let others = self.server.others.iter().map(|(premise, _)| self.added_under(Some(*premise), change));
        others.fold(self.added_under(None, change), Added::covering)
    }

    /// `None` is the server that is assumed.
    pub fn added_under(&self, premise: Option<Premise>, change: usize) -> Added {
        let of_scan = |found: &Simulated| {
            let other = found.others.iter().find(|(own, _)| Some(*own) == premise);
            other.map_or(&found.prediction, |(_, prediction)| prediction).added(change)
        };
        let other_ms = if self.changes[change].kind == Kind::Try { self.added_to_single_reads() } else { 0.0 };
        self.simulated.iter().map(of_scan).fold(Added::exactly(other_ms), Added::plus)
    }

    /// Reads that go one at a time need no simulation: their time follows the storage's latency.
    pub fn added_to_single_reads(&self) -> f64 {
        let Question { known, tried, .. } = self.question;
        if tried.params.is_empty() {
            return 0.0;
        }
        let added = |ms: f64, block_ms: f64| {
            let of_storage =
                tried.latency_ms.map_or(1.0, |latency_ms| latency_ms / known.latency_ms.unwrap_or(block_ms));
            if block_ms >= KERNEL_READ_MS { ms * (of_storage * tried.scenario.scale.latency - 1.0) } else { 0.0 }
        };
        let of_node = |number: usize, index: usize| {
            let (reads, has_leaves) =
                (self.reads[index], self.simulated(number).is_some_and(|found| found.modelled.simulates_leaves()));
            let blocks = reads.outside_stream() - if has_leaves { reads.index } else { 0.0 };
            added(reads.ms_of(blocks), reads.ms_of(1.0) * self.statement.nodes[index].team)
        };
        let phases = [Phase::Planning, Phase::Serialization].map(|phase| self.statement.phases[phase]);
        let of_phases = phases.map(|usage| added(usage.read_ms, usage.read_ms / usage.reads.max(1.0)));
        self.sum_over_nodes(of_node) + of_phases.iter().sum::<f64>()
    }
}
