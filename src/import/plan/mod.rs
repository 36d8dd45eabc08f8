//! The output of EXPLAIN, as text, JSON or YAML. Each becomes the tree of the JSON format, and then a statement.

mod node;
mod statement;
mod text;
mod text_node;
mod usage;
mod version;
mod yaml;

pub use node::{Node, Role, ScanNode};
pub use statement::Statement;

use serde_json::Value as Json;

use super::frames::{self, Line};
use crate::base::error::{Error, Result, Source};

/// A read that a plan shows as faster than this came from the kernel's cache or its read-ahead.
pub const KERNEL_READ_MS: f64 = 0.015;
/// A plan does not show its index's leaves, so they are taken to be those of an integer key.
pub const ENTRIES_PER_LEAF: f64 = 366.0;

/// Where a node of a text plan stands in its file.
const LINE: &str = "Line";
/// Deeper plans are refused, so that walking one cannot overflow the stack.
const MAX_DEPTH: usize = 120;

pub fn is_plan(source: &Source) -> bool {
    ["(actual", "(cost=", "Node Type", "<Node-Type>"].iter().any(|mark| source.text.contains(mark))
}

/// The statements that ran. Those whose figures cannot be used are named in `warnings`, unless that is all of them.
pub fn statements(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<Statement>> {
    let refusal = |cause: &str| Error::new(format!("{}: {cause}", source.name));
    if source.text.contains("<Node-Type>") {
        return Err(refusal("this plan is in XML; use EXPLAIN's text, JSON or YAML format"));
    }
    let mut plans = trees(source)?;
    if plans.is_empty() {
        return Err(refusal("it holds no plan; give the output of EXPLAIN (ANALYZE, BUFFERS)"));
    }
    plans.retain(|(_, plan)| plan["Plan"].get("Actual Loops").is_some());
    if plans.is_empty() {
        return Err(refusal("the plan has no actual figures; use EXPLAIN (ANALYZE, BUFFERS)"));
    }
    let all: Vec<_> = plans.iter().map(|(line, plan)| Statement::of(&source.name, *line, plan)).collect();
    if all.iter().all(Result::is_err) {
        return all.into_iter().collect();
    }
    let faults = all.iter().filter_map(|statement| statement.as_ref().err());
    warnings.extend(faults.map(|fault| format!("{fault}, so its statement is left out")));
    Ok(all.into_iter().flatten().collect())
}

/// Each plan with the line on which it begins, in the order of the file.
fn trees(source: &Source) -> Result<Vec<(u64, Json)>> {
    let lines = frames::unframed(source);
    let mut plans = text::plans(&source.name, &lines)?;
    if source.text.contains("Node Type\"") {
        plans.extend(plans_in(frames::json_documents(&source.name, &lines)?, &lines));
    }
    if source.text.contains("Node Type: ") {
        plans.extend(plans_in(yaml::documents(&source.name, &lines)?, &lines));
    }
    plans.sort_by_key(|(line, _)| *line);
    Ok(plans)
}

fn plans_in(documents: Vec<(u64, Json)>, lines: &[Line]) -> Vec<(u64, Json)> {
    let mut plans = Vec::new();
    for (line, document) in documents {
        // auto_explain gives the total on the line before, or in a log of JSON on the same line.
        let first = lines.partition_point(|(number, _)| *number < line);
        let around = lines[first.saturating_sub(1)..].iter().take(2);
        let duration = around.filter_map(|(_, text)| text::logged_duration(text)).next_back();
        let listed = match document {
            Json::Array(plans) => plans,
            single => vec![single],
        };
        for mut plan in listed.into_iter().filter(|plan| plan["Plan"].is_object()) {
            if let Some(duration) = duration.filter(|_| plan.get("Execution Time").is_none()) {
                plan["Execution Time"] = duration.into();
            }
            plans.push((line, plan));
        }
    }
    plans
}

/// The first of these figures that a node or a plan has.
fn figure(of: &Json, keys: &[&str]) -> Result<Option<f64>, String> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, of.get(key)?))) else { return Ok(None) };
    let possible = value.as_f64().filter(|figure| (0.0..1e15).contains(figure));
    possible.map(Some).ok_or(format!("`{key}` is not a figure that a plan can have"))
}
