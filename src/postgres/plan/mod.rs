//! The output of EXPLAIN, as text, JSON or YAML. Each becomes the tree of the JSON format, and then a statement.

mod envelopes;
mod faults;
mod mismatch;
mod nesting;
mod node;
mod statement;
mod strings;
mod text;
mod text_lines;
mod text_node;
mod usage;
mod version;
mod yaml;

pub use mismatch::Mismatch;
pub use node::{Node, Role, ScanNode};
pub use statement::{Phase, Statement};
pub use usage::Usage;
pub use version::PREFETCH_SWITCH;

use serde_json::Value as Json;

use crate::base::error::{Error, Result, Source};
use crate::base::input::pasted::Pasted;
use faults::{Estimated, Faults};

/// A read that a plan shows as faster than this came from the kernel's cache or its read-ahead.
pub const KERNEL_READ_MS: f64 = 0.015;
/// A plan does not show its index's leaves, so they are taken to be those of an integer key.
pub const ENTRIES_PER_LEAF: f64 = 366.0;

/// Where a node of a text plan stands in its file.
const LINE: &str = "Line";
/// The root that is put above a part of a plan.
const FRAGMENT: &str = "Fragment";
/// Set in a plan that auto_explain wrote: to the number of its process, or to null.
const LOGGED: &str = "Logged";
/// With fewer, the damage is the whole file's, and what seems intact cannot be trusted.
const INTACT_FOR_EACH_DAMAGED: usize = 4;
/// Deeper plans are refused, so that walking one cannot overflow the stack.
const MAX_DEPTH: usize = 120;

pub fn is_plan(source: &Source) -> bool {
    ["(actual", "(cost=", "Node Type", "<Node-Type>"].iter().any(|mark| source.text.contains(mark))
}

/// A file of plans, out of its envelopes.
pub struct Plans(Pasted);

impl Plans {
    pub fn of(source: &Source) -> Result<Self> {
        if source.text.contains("<Node-Type>") {
            return Err(Error::new(format!(
                "{}: this plan is in XML; use EXPLAIN's text, JSON or YAML format",
                source.name
            )));
        }
        envelopes::unwrapped(source).map(Self)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.text.contains(words)
    }

    /// Gives the statements that ran to `take`, one at a time. Those whose figures cannot be used are named in `warnings`,
    /// unless they are so many that the file is refused.
    pub fn for_each_statement(
        &self,
        warnings: &mut Vec<String>,
        mut take: impl FnMut(Statement) -> Result<()>,
    ) -> Result<()> {
        let name = self.name();
        let (mut statements, mut unclaimed) = (0, nesting::Unclaimed::default());
        let mut faults = Faults::default();
        for found in text::plans(&self.0) {
            match found.and_then(|(line, plan)| Ok((usable_statement(name, line, &plan)?, plan))) {
                Ok((mut statement, plan)) => {
                    statements += 1;
                    unclaimed.settle(&mut statement, &plan);
                    take(statement)?;
                }
                Err(fault) => faults.add(fault),
            }
        }
        if statements <= INTACT_FOR_EACH_DAMAGED * faults.damaged_plans() {
            let no_plan = Error::new(format!("{name}: it holds no plan; {}", remedy(self.mentions("duration: "))));
            return Err(faults.gravest().unwrap_or(no_plan));
        }
        warnings.extend(faults.warnings(name));
        Ok(())
    }
}

fn remedy(is_logged: bool) -> &'static str {
    match is_logged {
        true => "auto_explain must be loaded, with auto_explain.log_analyze and auto_explain.log_buffers on",
        false => "use EXPLAIN (ANALYZE, BUFFERS)",
    }
}

fn usable_statement(file: &str, line: u64, plan: &Json) -> Result<Statement> {
    let (statement, remedy) = (Statement::of(file, line, plan)?, remedy(plan.get(LOGGED).is_some()));
    if !statement.has_run {
        return Err(
            Error::at_line(file, line, format!("the plan has no actual figures; {remedy}")).with_fact(Estimated)
        );
    }
    let has_some_buffers = statement.nodes.iter().any(|node| node.has_buffers);
    let remedy = if has_some_buffers { "the plan is cut short, or lacks some lines" } else { remedy };
    let fault = |node: &Node| {
        let inputs = statement.inputs(node).count();
        // The text format leaves out a line of zeros, but rows take buffers.
        let has_rows_of_table = node.scan.is_some() && node.visited_rows() > 0.0;
        let lacks_buffers =
            !node.has_buffers && (has_rows_of_table || node.loops > 0.0 && inputs < *node.possible_inputs().start());
        let cause = match inputs > *node.possible_inputs().end() {
            true => format!(
                "the {} cannot have {inputs} inputs, so the plan has lost its indentation or a line",
                node.title()
            ),
            false => lacks_buffers.then(|| format!("the {} has no `Buffers`; {remedy}", node.title()))?,
        };
        Some(statement.error(node, cause))
    };
    statement.nodes.iter().find_map(fault).map_or(Ok(()), Err)?;
    Ok(statement)
}

/// The first of these figures that a node or a plan has.
fn figure(of: &Json, keys: &[&str]) -> Result<Option<f64>, String> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, of.get(key)?))) else { return Ok(None) };
    let possible = value.as_f64().filter(|figure| (0.0..1e15).contains(figure));
    possible.map(Some).ok_or(format!("`{key}` is not a figure that a plan can have"))
}
