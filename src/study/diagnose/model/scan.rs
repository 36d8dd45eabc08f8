//! A scan that is worth simulating, and what the rest of its plan does to it.

use crate::postgres::plan::{Node, Role, ScanNode, Statement};
use crate::study::diagnose::account::SHORT_LOOP;
use crate::study::diagnose::account::groups::Group;
use crate::study::diagnose::account::reads::Reads;

/// What ends a loop, or the whole scan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    KeyRange,
    Limit,
    FirstMatch,
}

pub struct ModelledScan<'a> {
    /// The number of its group, and the member of that group that stands for all.
    pub group: usize,
    pub node: &'a Node,
    pub reads: Reads,
    /// The group's time in heap reads, over this member's.
    pub multiple: f64,
    pub ending: Ending,
    /// It is the inner side of a merge join whose outer keys may repeat.
    pub may_restore: bool,
    /// The time that other nodes take between its rows, during which its reads can go on.
    consumer_ms: f64,
}

impl<'a> ModelledScan<'a> {
    /// None if none of the group's reads could go through a stream.
    pub fn of(statement: &'a Statement, (number, group): (usize, &Group), reads: &[Reads]) -> Option<Self> {
        let mut members: Vec<usize> = group.0.iter().copied().filter(|index| reads[*index].most_heap() > 0.0).collect();
        members.sort_by(|a, b| reads[*a].ms.total_cmp(&reads[*b].ms));
        let all_ms: f64 = members.iter().map(|index| reads[*index].ms).sum();
        // Half of the time is spent in members that are larger than the typical one.
        let mut remaining_ms = all_ms / 2.0;
        let typical = members.iter().copied().find(|index| {
            remaining_ms -= reads[*index].ms;
            remaining_ms <= 0.0
        })?;
        let node = &statement.nodes[typical];
        let mut modelled = Self {
            group: number,
            node,
            reads: reads[typical],
            multiple: all_ms / reads[typical].ms,
            ending: Ending::KeyRange,
            may_restore: false,
            consumer_ms: 0.0,
        };
        modelled.look_upwards(statement, reads);
        (all_ms > 0.0).then_some(modelled)
    }

    fn look_upwards(&mut self, statement: &Statement, reads: &[Reads]) {
        for (child, parent) in statement.way_up(self.node) {
            let is_inner = child.role == Role::Inner;
            if is_inner && parent.is_nested_loop() && parent.stops_at_first_match() && self.ending == Ending::KeyRange {
                self.ending = Ending::FirstMatch;
            }
            if is_inner && parent.is_nested_loop() || matches!(child.role, Role::SubPlan | Role::InitPlan) {
                break;
            }
            if is_inner && parent.is_merge_join() && std::ptr::eq(child, self.node) {
                self.may_restore = !parent.stops_at_first_match() && !has_unique_keys(statement, parent);
            }
            if parent.name == "Limit" {
                self.ending = Ending::Limit;
            }
            // The leader's time in a Gather is mostly its wait for the workers.
            if parent.name.starts_with("Gather") {
                continue;
            }
            let takes_turns = |other: &&Node| {
                let is_joined = other.role != Role::InitPlan && (parent.is_nested_loop() || parent.is_merge_join());
                !std::ptr::eq(*other, child) && (is_joined || other.role == Role::SubPlan)
            };
            let others = parent.children.iter().filter(|other| takes_turns(&&statement.nodes[**other]));
            let others_ms: f64 = others.map(|other| lasting_ms(statement, *other, reads)).sum();
            self.consumer_ms += (parent.own.elapsed_ms - parent.own.temp_ms + others_ms).max(0.0) / self.multiple;
            if parent.is_blocking() {
                break;
            }
        }
        let subplans = self.node.children.iter().filter(|child| statement.nodes[**child].role == Role::SubPlan);
        self.consumer_ms += subplans.map(|child| lasting_ms(statement, *child, reads)).sum::<f64>();
    }

    /// A repeated sequential scan is simulated as one long scan.
    pub fn loops(&self) -> Option<f64> {
        (self.node.is_rescanned() && self.node.scan != Some(ScanNode::Sequential)).then_some(self.node.loops)
    }

    /// The index's reads are simulated only in a scan that goes through its leaves once.
    pub fn simulates_leaves(&self) -> bool {
        self.node.walks_an_index() && self.loops().is_none()
    }

    /// The mean time that a process spent on each block that it read.
    pub fn block_ms(&self) -> f64 {
        self.reads.ms * self.node.team / self.node.own.reads
    }

    /// The time of the reads that are simulated.
    pub fn read_ms(&self) -> f64 {
        self.reads.heap_ms + if self.simulates_leaves() { self.reads.ms_of(self.reads.index) } else { 0.0 }
    }

    /// The time that is simulated. Other reads count as work on the rows, except a loop's way down its index, which
    /// comes before any look-ahead.
    pub fn elapsed_ms(&self, with_consumer: bool) -> f64 {
        let descents_ms = if self.simulates_leaves() { 0.0 } else { self.reads.ms_of(self.reads.index) };
        let own_ms = (self.node.own.elapsed_ms - descents_ms).max(self.read_ms());
        own_ms + if with_consumer { self.consumer_ms } else { 0.0 }
    }

    /// A bitmap is built whole, so nothing may stop the scan early.
    pub fn allows_bitmap(&self) -> bool {
        self.node.scan == Some(ScanNode::Index) && self.ending == Ending::KeyRange
    }
}

fn has_unique_keys(statement: &Statement, join: &Node) -> bool {
    let outer = statement.children(join).find(|child| child.role == Role::Outer);
    outer
        .and_then(|outer| outer.index.as_ref())
        .is_some_and(|index| index.ends_with("_pkey") || index.ends_with("_key"))
}

/// The time of a node and those below it, less the reads that the same change may well take away.
fn lasting_ms(statement: &Statement, index: usize, reads: &[Reads]) -> f64 {
    let node = &statement.nodes[index];
    let has_short_loops = node.is_rescanned() && node.visited_rows() < 2.0 * SHORT_LOOP * node.loops;
    let own_ms = node.own.elapsed_ms - if has_short_loops { 0.0 } else { reads[index].heap_ms };
    let below = if node.is_blocking() && !node.is_rescanned() { &[] } else { &node.children[..] };
    own_ms.max(0.0) + below.iter().map(|child| lasting_ms(statement, *child, reads)).sum::<f64>()
}
