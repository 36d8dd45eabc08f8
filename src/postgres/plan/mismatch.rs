//! The ways in which a plan's own figures can fail to add up.

use super::statement::{Phase, Statement};
use super::usage::Usage;

/// Times are taken at slightly different moments, and are rounded for each loop.
const TIME_FACTOR: f64 = 1.1;
const ROUNDING_MS: f64 = 0.001;
const SLACK_MS: f64 = 0.1;

/// The first three have the place of their node.
#[derive(Clone, Copy, Debug)]
pub enum Mismatch {
    /// Its reads took longer than the time in which they were made.
    ReadsOverlap { node: usize, within_ms: f64 },
    /// Its inputs have more reads or more time than it has.
    InputsExceed(usize),
    /// It has reads that can only be those of an input, and no input shows them.
    InputMissing(usize),
    /// Those of the planning or of the execution.
    PartsExceed { parts_ms: f64, whole_ms: f64 },
}

fn exceeds(part_ms: f64, whole_ms: f64, loops: f64) -> bool {
    whole_ms > 0.0 && part_ms > TIME_FACTOR * whole_ms + ROUNDING_MS * loops + SLACK_MS
}

impl Mismatch {
    /// `stated` are the nodes' totals as the plan gives them. Nothing has been taken out of their own figures yet.
    pub fn find(statement: &Statement, stated: &[Usage]) -> Option<Self> {
        let of_nodes = stated.iter().enumerate().find_map(|(index, stated)| Self::of_node(statement, index, *stated));
        of_nodes.or_else(|| Self::of_phases(statement))
    }

    fn of_node(statement: &Statement, index: usize, stated: Usage) -> Option<Self> {
        let node = &statement.nodes[index];
        let inputs = || statement.inputs(node);
        let below = inputs().fold(Usage::default(), |sum, input| sum.plus(input.total));
        let within_ms = if stated.elapsed_ms > 0.0 { stated.elapsed_ms } else { statement.execution_ms.unwrap_or(0.0) };
        // Processes share the work unevenly, and a pasted plan may lack a node's `Buffers`.
        let is_serial = node.team == 1.0 && !node.name.starts_with("Gather");
        let lacks_input =
            inputs().count() < *node.possible_inputs().start() && node.own.reads > 0.1 * statement.stated.reads;
        let loops = node.loops + inputs().map(|input| input.loops).sum::<f64>();
        let has_no_room_for = |ms: f64| is_serial && exceeds(ms, stated.elapsed_ms, loops);
        if has_no_room_for(below.elapsed_ms) || node.has_buffers && below.reads > TIME_FACTOR * stated.reads {
            Some(Self::InputsExceed(index))
        } else if exceeds(node.own.io_ms(), within_ms, node.loops) {
            Some(Self::ReadsOverlap { node: index, within_ms })
        } else {
            (lacks_input || has_no_room_for(below.elapsed_ms + node.own.io_ms())).then_some(Self::InputMissing(index))
        }
    }

    fn of_phases(statement: &Statement) -> Option<Self> {
        let Statement { nodes, phases, .. } = statement;
        let [planning, compilation, triggers, serialization] =
            [Phase::Planning, Phase::Compilation, Phase::Triggers, Phase::Serialization].map(|phase| phases[phase]);
        let root_ms = nodes[0].total.elapsed_ms;
        // Triggers may lie within a node that changes a table, and compiling within any node's computing.
        let changing_ms: f64 =
            nodes.iter().filter(|node| node.modifies_a_table()).map(|node| node.own.elapsed_ms).sum();
        let io_ms: f64 = nodes.iter().map(|node| node.own.io_ms()).sum();
        let least_ms = root_ms.max(root_ms - changing_ms + triggers.elapsed_ms).max(io_ms + compilation.elapsed_ms);
        let comparisons = [
            (least_ms + serialization.elapsed_ms, statement.execution_ms.unwrap_or(0.0)),
            (planning.io_ms(), planning.elapsed_ms),
            (serialization.io_ms(), serialization.elapsed_ms),
        ];
        let excess = comparisons.into_iter().find(|(parts_ms, whole_ms)| exceeds(*parts_ms, *whole_ms, nodes[0].loops));
        excess.map(|(parts_ms, whole_ms)| Self::PartsExceed { parts_ms, whole_ms })
    }
}
