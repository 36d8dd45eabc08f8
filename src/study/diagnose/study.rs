//! One statement: its figures, and its scans' models under each change.

use std::sync::Arc;

use super::Question;
use super::account::groups::Group;
use super::account::reads::Reads;
use super::changes::{Change, Kind};
use super::model::{Fitter, ModelledScan};
use super::prediction::{Added, Prediction};
use super::server::Server;
use crate::base::error::Result;
use crate::postgres::plan::{KERNEL_READ_MS, Node, Role, ScanNode, Statement};

/// So many of a statement's scans are simulated, if their reads take this share of the time of all its reads.
const MOST_MODELLED: usize = 6;
const LEAST_SHARE: f64 = 0.01;

pub struct Simulated<'a> {
    pub modelled: ModelledScan<'a>,
    pub prediction: Prediction,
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
/// functions. One that needed its index can then be slower without bound, so the switch must concern one scan alone.
fn has_one_use_of_indexes(statement: &Statement, groups: &[Group]) -> bool {
    let uses_index = |group: &&Group| group.nodes(statement).any(Node::walks_an_index);
    let hides_scans = |node: &Node| node.is_fragment() || node.name == "Function Scan";
    let is_whole = !statement.has_triggers && !statement.nodes.iter().any(hides_scans);
    let mut users = groups.iter().filter(uses_index);
    match (users.next(), users.next()) {
        (Some(only), None) => is_whole && only.nodes(statement).all(|scan| can_become_bitmap(statement, scan)),
        _ => false,
    }
}

/// A bitmap is built whole and has no order, so the scan must want all of its key range.
fn can_become_bitmap(statement: &Statement, scan: &Node) -> bool {
    let mut way_up = statement.way_up(scan).take_while(|(_, parent)| !parent.is_blocking());
    // A subplan such as EXISTS stops at its first row, and a merge join when its other side ends.
    let may_stop_it = |(child, parent): (&Node, &Node)| child.role == Role::SubPlan || parent.is_merge_join();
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
        if !has_one_use_of_indexes(statement, &groups) {
            changes.retain(|change| change.kind != Kind::Plan);
        }
        Ok(Self { statement, server, groups, reads, changes, simulated: Vec::new(), unfitted: Vec::new(), question })
    }

    pub fn read_ms(&self) -> f64 {
        self.reads.iter().map(|reads| reads.ms).sum()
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
        modelled_scans.retain(|modelled| all_ms(modelled) >= least_ms && self.statement.elapsed_ms.is_some());
        modelled_scans.sort_by(|a, b| all_ms(b).total_cmp(&all_ms(a)));
        modelled_scans.truncate(MOST_MODELLED);
        modelled_scans
    }

    pub fn simulate(&mut self, modelled: ModelledScan<'a>) -> Result<()> {
        let Question { known, tried, loader, policies, .. } = self.question;
        let fitter = Fitter { modelled: &modelled, server: &self.server, known, tried, loader };
        match Prediction::of(&fitter, &self.changes)? {
            Some(prediction) => {
                let scenarios =
                    prediction.models.iter().map(|model| fitter.portable(model, policies)).collect::<Result<_>>()?;
                self.simulated.push(Simulated { modelled, prediction, scenarios });
            }
            None => self.unfitted.push(modelled),
        }
        Ok(())
    }

    pub fn simulated(&self, group: usize) -> Option<&Simulated<'a>> {
        self.simulated.iter().find(|found| found.modelled.group == group)
    }

    /// The time of the reads that a change might affect, but that were not simulated.
    pub fn unmodelled_ms(&self) -> f64 {
        let groups = self.groups.iter().enumerate().filter(|(number, _)| self.simulated(*number).is_none());
        let of_scan = |index: &usize| {
            let reads = self.reads[*index];
            reads.heap_ms + if self.statement.nodes[*index].is_any_scan() { reads.ms_of(reads.other) } else { 0.0 }
        };
        groups.flat_map(|(_, group)| &group.0).map(of_scan).sum()
    }

    /// What the change at this place adds to the statement's time.
    pub fn added(&self, change: usize) -> Added {
        let of_scans = self.simulated.iter().map(|found| found.prediction.added(change));
        let other_ms = if self.changes[change].kind == Kind::Try { self.added_to_single_reads() } else { 0.0 };
        of_scans.fold(Added::exactly(other_ms), Added::plus)
    }

    /// Reads that go one at a time need no simulation: their time follows the storage's latency.
    pub fn added_to_single_reads(&self) -> f64 {
        let Question { known, tried, .. } = self.question;
        if tried.params.is_empty() {
            return 0.0;
        }
        let of_node = |number: usize, index: usize| {
            let (reads, has_leaves) =
                (self.reads[index], self.simulated(number).is_some_and(|found| found.modelled.simulates_leaves()));
            let blocks = reads.outside_stream() - if has_leaves { reads.index } else { 0.0 };
            let block_ms = reads.ms_of(1.0) * self.statement.nodes[index].team;
            if block_ms < KERNEL_READ_MS {
                return 0.0;
            }
            let of_storage =
                tried.latency_ms.map_or(1.0, |latency_ms| latency_ms / known.latency_ms.unwrap_or(block_ms));
            reads.ms_of(blocks) * (of_storage * tried.scenario.scale.latency - 1.0)
        };
        self.groups
            .iter()
            .enumerate()
            .flat_map(|(number, group)| group.0.iter().map(move |index| of_node(number, *index)))
            .sum()
    }
}
