//! The output of EXPLAIN, as text or JSON. Both become the tree of the JSON format, from which the scans are taken.

mod scans;
mod text;

pub use scans::{Scan, ScanNode};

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

/// The scans that ran, in every plan of the file. Those that cannot be used are named in `warnings`, unless that is all.
pub fn scans(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<Scan>> {
    let refusal = |cause: &str| Error::new(format!("{}: {cause}", source.name));
    for (mark, format) in [("Node Type: \"", "YAML"), ("<Node-Type>", "XML")] {
        if source.text.contains(mark) {
            return Err(refusal(&format!("this plan is in {format}; use EXPLAIN's text or JSON format")));
        }
    }
    let lines = frames::unframed(source);
    let mut plans = text::plans(&source.name, &lines)?;
    if source.text.contains("Node Type") {
        plans.extend(json_plans(&source.name, &lines)?);
    }
    if plans.is_empty() {
        return Err(refusal("it holds no plan; give the output of EXPLAIN (ANALYZE, BUFFERS)"));
    }
    let analyzed: Vec<_> = plans.iter().filter(|(_, plan)| plan["Plan"].get("Actual Loops").is_some()).collect();
    if analyzed.is_empty() {
        return Err(refusal("the plan has no actual figures; use EXPLAIN (ANALYZE, BUFFERS)"));
    }
    let all: Vec<_> = analyzed.into_iter().flat_map(|(line, plan)| scans::of(&source.name, *line, plan)).collect();
    if all.iter().all(Result::is_err) {
        return all.into_iter().collect();
    }
    warnings
        .extend(all.iter().filter_map(|scan| scan.as_ref().err()).map(|error| format!("{error}, so it is left out")));
    Ok(all.into_iter().flatten().collect())
}

fn json_plans(name: &str, lines: &[Line]) -> Result<Vec<(u64, Json)>> {
    let mut plans = Vec::new();
    for (line, document) in frames::json_documents(name, lines)? {
        // auto_explain gives the total on the line before.
        let before = &lines[..lines.partition_point(|(number, _)| *number < line)];
        let duration = before.last().or(lines.first()).and_then(|(_, text)| text::logged_duration(text));
        for mut plan in
            document.as_array().cloned().unwrap_or(vec![document]).into_iter().filter(|plan| plan["Plan"].is_object())
        {
            if let Some(duration) = duration.filter(|_| plan.get("Execution Time").is_none()) {
                plan["Execution Time"] = duration.into();
            }
            plans.push((line, plan));
        }
    }
    Ok(plans)
}
