//! What is said of the time outside a plan's nodes, and of a plan that does not add up.

use crate::base::format::{plural, time};
use crate::postgres::plan::{Mismatch, Phase, Statement, Usage};

/// Its name, and a sentence or two.
pub fn phase(phase: Phase, usage: Usage) -> (&'static str, String) {
    let blocks = plural(usage.all_reads() as u64, "block");
    let reads = match usage.read_ms {
        _ if usage.all_reads() == 0.0 => String::new(),
        0.0 => format!("It read {blocks}. "),
        read_ms => format!("It read {blocks} in {}. ", time(read_ms)),
    };
    let (name, remark) = match phase {
        Phase::Planning if reads.is_empty() => ("Planning", "Choosing the plan."),
        Phase::Planning => ("Planning", "No look-ahead covers the planner."),
        Phase::Compilation => ("JIT", "Compiling, which is not modelled."),
        Phase::Triggers => {
            ("Triggers", "The plan does not show what the triggers ran; auto_explain.log_nested_statements would.")
        }
        Phase::Serialization if reads.is_empty() => ("Serialization", "Turning the rows into their output."),
        Phase::Serialization => ("Serialization", "That is the rows' TOAST, which no look-ahead covers."),
        Phase::Nested => ("Nested statements", "Those statements stand earlier in the file, and are answered there."),
        Phase::Outside => (
            "Outside the nodes",
            "The plan does not show this time. It may be AFTER triggers, the wait for a client, or nodes that were not pasted.",
        ),
    };
    (name, reads + remark)
}

pub fn mismatch(statement: &Statement, mismatch: Mismatch) -> String {
    let place = |node: usize| format!("{} (line {})", statement.nodes[node].title(), statement.nodes[node].line);
    match mismatch {
        Mismatch::ReadsOverlap { node, within_ms } => format!(
            "The {} has {} of I/O within {}, so its reads must already have overlapped, as on a fork with prefetching of its own.",
            place(node),
            time(statement.nodes[node].own.io_ms()),
            time(within_ms)
        ),
        Mismatch::InputsExceed(node) => {
            format!(
                "The {} has fewer reads or less time than its inputs, so the plan was edited or mixed with another.",
                place(node)
            )
        }
        Mismatch::InputMissing(node) => {
            format!("The {} lacks an input or some of its lines, so the plan is cut short.", place(node))
        }
        Mismatch::PartsExceed { parts_ms, whole_ms } => format!(
            "It lists {} of work within a time of {}, so the plan was edited or mixed with another.",
            time(parts_ms),
            time(whole_ms)
        ),
    }
}
