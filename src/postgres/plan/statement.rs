//! A statement's plan, with each node's own share of its figures.

use std::ops::RangeInclusive;

use enum_map::{Enum, EnumMap};
use serde_json::{Map, Value as Json};

use super::mismatch::Mismatch;
use super::node::{Node, Role};
use super::usage::Usage;
use super::{LINE, figure, version};
use crate::base::error::{Error, Result};
use crate::base::limits;

/// Under TIMING OFF these nodes are taken to cost nothing beside the others.
const LIGHT_NODES: [&str; 5] = ["Limit", "Aggregate", "Result", "Gather", "Bitmap Index Scan"];
/// Under TIMING OFF, the work that a buffer hit and an untimed read are taken to be, counted in rows.
const ROWS_PER_HIT: f64 = 4.0;
const ROWS_PER_READ: f64 = 500.0;

/// What a statement takes beside the own figures of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Phase {
    Planning,
    Compilation,
    Triggers,
    Serialization,
    /// The statements that it has run, if the file has those too.
    Nested,
    /// The time that no line of the plan accounts for.
    Outside,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub file: String,
    pub line: u64,
    /// The SQL, which auto_explain gives.
    pub text: Option<String>,
    /// The root first, and each node before those below it.
    pub nodes: Vec<Node>,
    /// Without ANALYZE it has only the planner's figures.
    pub has_run: bool,
    pub execution_ms: Option<f64>,
    /// The figures of its root.
    pub stated: Usage,
    pub phases: EnumMap<Phase, Usage>,
    pub mismatch: Option<Mismatch>,
    pub has_triggers: bool,
    pub has_io_timings: bool,
    /// Without them, each node's time is an estimate from its share of the work.
    pub has_node_times: bool,
    pub versions: RangeInclusive<u32>,
    /// What EXPLAIN (SETTINGS) lists.
    pub settings: Map<String, Json>,
}

impl Statement {
    pub fn of(file: &str, line: u64, plan: &Json) -> Result<Self> {
        let has_run = plan["Plan"].get("Actual Loops").is_some();
        let mut tree = Tree { file, line, has_run, nodes: Vec::new(), written: Vec::new() };
        tree.add(&plan["Plan"], None, 1.0)?;
        let Tree { mut nodes, written, .. } = tree;
        let stated: Vec<Usage> = nodes.iter().map(|node| node.total).collect();
        separate_own_figures(&mut nodes);
        let located = |cause| Error::at_line(file, line, cause);
        let phases = stated_phases(plan, &nodes).map_err(located)?;
        let has_node_times = written.iter().any(|node| node.get("Actual Total Time").is_some());
        let of_nodes = has_node_times.then(|| nodes[0].total.elapsed_ms + after_nodes_ms(&nodes, &phases));
        let execution_ms = figure(plan, &["Execution Time"]).map_err(located)?.or(of_nodes).filter(|ms| *ms > 0.0);
        let mut statement = Self {
            file: file.into(),
            line,
            text: plan["Query Text"].as_str().map(String::from),
            has_run,
            execution_ms,
            stated: if nodes[0].has_buffers { stated[0] } else { nodes[0].total },
            phases,
            mismatch: None,
            has_triggers: plan["Triggers"].get(0).is_some(),
            // JSON can show a time of zero where none was taken.
            has_io_timings: nodes
                .iter()
                .map(|node| node.total)
                .chain(phases.into_values())
                .any(|usage| usage.io_ms() > 0.0),
            has_node_times,
            versions: version::possible(plan, &written),
            settings: plan["Settings"].as_object().cloned().unwrap_or_default(),
            nodes,
        };
        statement.mismatch = Mismatch::find(&statement, &stated);
        if has_node_times {
            statement.take_out_compilation();
            statement.take_out_triggers();
        } else {
            statement.share_out_time()
        }
        statement.phases[Phase::Outside].elapsed_ms = statement.unaccounted_ms().max(0.0);
        Ok(statement)
    }

    pub fn error(&self, node: &Node, cause: impl std::fmt::Display) -> Error {
        Error::at_line(&self.file, node.line, cause)
    }

    /// With its planning.
    pub fn elapsed_ms(&self) -> Option<f64> {
        Some(self.execution_ms? + self.phases[Phase::Planning].elapsed_ms)
    }

    pub fn blocks_read(&self) -> f64 {
        let of_phases = |phases: &[Phase]| phases.iter().map(|phase| self.phases[*phase].all_reads()).sum::<f64>();
        let of_nodes: f64 = self.nodes.iter().map(|node| node.own.all_reads()).sum();
        let executing = match self.mismatch {
            Some(_) => self.stated.all_reads(),
            None => of_nodes + of_phases(&[Phase::Triggers, Phase::Nested]),
        };
        executing + of_phases(&[Phase::Planning, Phase::Serialization])
    }

    /// It is negative if some time is counted twice.
    fn unaccounted_ms(&self) -> f64 {
        let all = self.nodes.iter().map(|node| node.own).chain(self.phases.into_values());
        self.elapsed_ms().map_or(0.0, |elapsed_ms| elapsed_ms - all.map(|usage| usage.elapsed_ms).sum::<f64>())
    }

    pub fn children<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        node.children.iter().map(|child| &self.nodes[*child])
    }

    /// Its children but for its subplans.
    pub fn inputs<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.children(node).filter(|child| !child.is_subplan())
    }

    /// The scans that read a block. A bitmap heap scan includes the scans of its indexes.
    pub fn reading_scans(&self) -> impl Iterator<Item = &Node> {
        let is_reading_input =
            |child: &Node| [Role::Outer, Role::Inner].contains(&child.role) && child.total.reads > 0.0;
        let scans = self.nodes.iter().filter(|node| node.scan.is_some());
        scans.filter(move |scan| scan.own.reads > 0.0 || self.children(scan).any(is_reading_input))
    }

    /// From a node to the root: each node with its parent.
    pub fn way_up<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a Node, &'a Node)> {
        let step = |child: &'a Node| Some((child, &self.nodes[child.parent?]));
        std::iter::successors(step(node), move |(_, parent)| step(parent))
    }

    /// Is each node's time known, and not only estimated?
    pub fn times_are_exact(&self) -> bool {
        let is_lone = self.nodes.iter().filter(|node| !is_light(node)).count() == 1;
        self.has_node_times || is_lone && self.execution_ms.is_some()
    }

    /// Code is compiled when it is first needed, so it was paid for by the deepest node that took that long to start.
    fn take_out_compilation(&mut self) {
        let jit_ms = self.phases[Phase::Compilation].elapsed_ms;
        let has_paid = |node: &&mut Node| node.startup_ms.min(node.own.elapsed_ms - node.own.io_ms()) >= 0.9 * jit_ms;
        if let Some(node) = self.nodes.iter_mut().rev().find(has_paid) {
            node.own.elapsed_ms -= jit_ms.min(node.startup_ms).min(node.own.elapsed_ms);
        }
    }

    /// A BEFORE trigger runs within the node that changes its table, and an AFTER trigger when all nodes have ended.
    fn take_out_triggers(&mut self) {
        let within_ms = self.phases[Phase::Triggers].elapsed_ms.min(-self.unaccounted_ms());
        let changing = self.nodes.iter_mut().filter(|node| node.modifies_a_table() && within_ms > 0.0);
        let Some(node) = changing.max_by(|a, b| a.own.elapsed_ms.total_cmp(&b.own.elapsed_ms)) else { return };
        let share = (within_ms / node.own.elapsed_ms).min(1.0);
        let part = node.own.times(if share > 0.98 { 1.0 } else { share });
        let part = Usage { elapsed_ms: share * node.own.elapsed_ms, reads: part.reads.round(), ..part };
        node.own = node.own.less(part);
        self.phases[Phase::Triggers] = Usage { elapsed_ms: self.phases[Phase::Triggers].elapsed_ms, ..part };
    }

    fn share_out_time(&mut self) {
        let rows_per_read = if self.has_io_timings { ROWS_PER_HIT } else { ROWS_PER_READ };
        let work = |node: &Node| {
            let rows = if is_light(node) { 0.0 } else { 1.0 + node.visited_rows() + ROWS_PER_HIT * node.own.hits };
            (rows + rows_per_read * node.own.reads) / node.team
        };
        let all_work: f64 = self.nodes.iter().map(work).sum();
        let io_ms: f64 = self.nodes.iter().map(|node| node.own.io_ms()).sum();
        let rest_ms = (self.unaccounted_ms() - io_ms).max(0.0);
        for node in &mut self.nodes {
            node.own.elapsed_ms = node.own.io_ms() + rest_ms * work(node) / all_work.max(1e-9);
        }
    }
}

fn stated_phases(plan: &Json, nodes: &[Node]) -> Result<EnumMap<Phase, Usage>, String> {
    let time = |of: &Json, key: &str| figure(of, &[key]).map(Option::unwrap_or_default);
    let with_buffers = |section: &str, ms: f64| {
        Usage::of(&plan[section], 1.0, 1.0)
            .map(|usage| Usage { elapsed_ms: if ms > 0.0 { ms } else { usage.io_ms() }, ..usage })
    };
    let mut phases = EnumMap::<Phase, Usage>::default();
    phases[Phase::Planning] = with_buffers("Planning", time(plan, "Planning Time")?)?;
    phases[Phase::Serialization] = with_buffers("Serialization", time(&plan["Serialization"], "Time")?)?;
    for trigger in plan["Triggers"].as_array().into_iter().flatten() {
        phases[Phase::Triggers].elapsed_ms += time(trigger, "Time")?;
    }
    // Each process compiles for itself, and the plan gives their sum.
    let processes = nodes.iter().map(|node| node.team).fold(1.0, f64::max);
    phases[Phase::Compilation].elapsed_ms = time(&plan["JIT"]["Timing"], "Total")? / processes;
    Ok(phases)
}

/// For a plan that does not state its whole time. Triggers are taken to lie within a node that has room for them.
fn after_nodes_ms(nodes: &[Node], phases: &EnumMap<Phase, Usage>) -> f64 {
    let trigger_ms = phases[Phase::Triggers].elapsed_ms;
    let has_room = nodes.iter().any(|node| node.modifies_a_table() && node.own.elapsed_ms >= trigger_ms);
    phases[Phase::Serialization].elapsed_ms + if has_room { 0.0 } else { trigger_ms }
}

fn is_light(node: &Node) -> bool {
    LIGHT_NODES.contains(&node.name.as_str())
}

/// Collects the nodes of a plan, each beside its JSON.
struct Tree<'a> {
    file: &'a str,
    line: u64,
    has_run: bool,
    nodes: Vec<Node>,
    written: Vec<&'a Json>,
}

impl<'a> Tree<'a> {
    fn add(&mut self, written: &'a Json, parent: Option<usize>, team: f64) -> Result<()> {
        let line = written[LINE].as_u64().unwrap_or(self.line);
        let mut node =
            Node::of(written, line, team, self.has_run).map_err(|cause| Error::at_line(self.file, line, cause))?;
        let index = self.nodes.len();
        let siblings = parent.map_or(&[][..], |parent| &self.nodes[parent].children);
        node.parent = parent;
        node.role = match written["Subplan Name"].as_str() {
            Some(name) if name.starts_with("SubPlan") || written["Parent Relationship"] == "SubPlan" => Role::SubPlan,
            Some(_) => Role::InitPlan,
            None if siblings.iter().any(|sibling| self.nodes[*sibling].role == Role::Outer) => Role::Inner,
            None => Role::Outer,
        };
        if let (Role::SubPlan, Some(parent), Some(name)) = (node.role, parent, written["Subplan Name"].as_str()) {
            let (keys, mention) = (self.written[parent].as_object().into_iter().flatten(), format!("hashed {name}"));
            node.is_hashed =
                keys.filter(|(key, _)| *key != "Plans").any(|(_, value)| value.to_string().contains(&mention));
        }
        let planned_team = written["Workers Planned"].as_f64().map(|workers| 1.0 + workers);
        let gather_loops = node.name.starts_with("Gather").then_some(node.loops.max(1.0));
        parent.into_iter().for_each(|parent| self.nodes[parent].children.push(index));
        self.nodes.push(node);
        self.written.push(written);
        for child in written["Plans"].as_array().into_iter().flatten() {
            // Each process that takes part makes one loop of the node below the Gather.
            let gathered = gather_loops.zip(child["Actual Loops"].as_f64()).map(|(gathers, loops)| loops / gathers);
            self.add(
                child,
                Some(index),
                gathered.or(planned_team).unwrap_or(team).clamp(1.0, limits::BACKENDS as f64),
            )?;
        }
        Ok(())
    }
}

fn separate_own_figures(nodes: &mut [Node]) {
    for index in (0..nodes.len()).rev() {
        let children = nodes[index].children.iter().map(|child| &nodes[*child]);
        let included = children.filter(|child| child.role != Role::InitPlan);
        let below = included
            .fold(Usage::default(), |sum, child| sum.plus(child.total.summed_over(child.team / nodes[index].team)));
        // A pasted plan may lack lines, but a node still did all that its children did.
        let node = &mut nodes[index];
        let elapsed_ms = if node.total.elapsed_ms > 0.0 { node.total.elapsed_ms } else { below.elapsed_ms };
        node.total = Usage { elapsed_ms, ..node.total.at_least(below) };
        node.own = node.total.less(below);
    }
    for index in 0..nodes.len() {
        if nodes[index].role == Role::InitPlan {
            take_out_init_plan(nodes, index);
        }
    }
}

/// An InitPlan's figures are included in those of the node that first needed it, which may lie anywhere below the one
/// that lists it. The scans of a CTE can even take turns.
fn take_out_init_plan(nodes: &mut [Node], index: usize) {
    let end_of = |mut index: usize| {
        while let Some(last) = nodes[index].children.last() {
            index = *last;
        }
        index + 1
    };
    let (owner, itself) = (nodes[index].parent.unwrap_or(0), index..end_of(index));
    let others = (owner..end_of(owner)).filter(|other| !itself.contains(other));
    let (cte_scans, rest): (Vec<usize>, Vec<usize>) = others.partition(|other| nodes[*other].name == "CTE Scan");
    let mut remaining = nodes[index].total;
    let holder = cte_scans.iter().chain(&rest).copied().find(|other| nodes[*other].own.holds(remaining));
    for user in holder.map_or(cte_scans, |holder| vec![holder]).into_iter().chain([owner]) {
        let own = nodes[user].own;
        nodes[user].own = own.less(remaining);
        remaining = remaining.less(own);
    }
}
