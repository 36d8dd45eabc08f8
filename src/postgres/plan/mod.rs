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
pub use usage::Usage;

use serde_json::Value as Json;

use crate::base::error::{Error, Result, Source};
use crate::base::input::documents::{Document, json_documents};
use crate::base::input::frames::unframed;

/// A read that a plan shows as faster than this came from the kernel's cache or its read-ahead.
pub const KERNEL_READ_MS: f64 = 0.015;
/// A plan does not show its index's leaves, so they are taken to be those of an integer key.
pub const ENTRIES_PER_LEAF: f64 = 366.0;

/// Where a node of a text plan stands in its file.
const LINE: &str = "Line";
/// The root that is put above a part of a plan.
const FRAGMENT: &str = "Fragment";
/// So many statements that are left out are named one by one.
const FAULTS_NAMED: usize = 10;
/// Deeper plans are refused, so that walking one cannot overflow the stack.
const MAX_DEPTH: usize = 120;

pub fn is_plan(source: &Source) -> bool {
    ["(actual", "(cost=", "Node Type", "<Node-Type>"].iter().any(|mark| source.text.contains(mark))
}

/// Gives the statements that ran to `take`, one at a time. Those whose figures cannot be used are named in `warnings`,
/// unless that is all of them.
pub fn for_each_statement(
    source: &Source,
    warnings: &mut Vec<String>,
    mut take: impl FnMut(Statement) -> Result<()>,
) -> Result<()> {
    let refusal = |cause: &str| Error::new(format!("{}: {cause}", source.name));
    if source.text.contains("<Node-Type>") {
        return Err(refusal("this plan is in XML; use EXPLAIN's text, JSON or YAML format"));
    }
    let (mut has_plan, mut has_statement) = (false, false);
    let (mut faults, mut further_faults) = (Vec::new(), 0);
    for tree in trees(source) {
        let (line, plan) = tree?;
        has_plan = true;
        if plan["Plan"].get("Actual Loops").is_none() {
            continue;
        }
        match Statement::of(&source.name, line, &plan) {
            Ok(statement) => {
                has_statement = true;
                take(statement)?;
            }
            Err(fault) if faults.len() < FAULTS_NAMED => faults.push(fault),
            Err(_) => further_faults += 1,
        }
    }
    if !has_statement {
        return Err(match faults.into_iter().next() {
            Some(fault) => fault,
            None if has_plan => refusal("the plan has no actual figures; use EXPLAIN (ANALYZE, BUFFERS)"),
            None => refusal("it holds no plan; give the output of EXPLAIN (ANALYZE, BUFFERS)"),
        });
    }
    warnings.extend(faults.iter().map(|fault| format!("{fault}, so its statement is left out")));
    if further_faults > 0 {
        warnings.push(format!("{}: {further_faults} more statements are left out", source.name));
    }
    Ok(())
}

/// A plan, with the line on which it begins.
type Tree = (u64, Json);

/// In the order of the file.
fn trees(source: &Source) -> impl Iterator<Item = Result<Tree>> {
    let name = &source.name;
    let mut formats: Vec<Box<dyn Iterator<Item = Result<Tree>>>> = Vec::new();
    formats.push(Box::new(text::plans(name, unframed(source))));
    if source.text.contains("Node Type\"") {
        formats.push(Box::new(json_documents(name, unframed(source)).flat_map(plans_in)));
    }
    if source.text.contains("Node Type: ") {
        formats.push(Box::new(yaml::documents(name, unframed(source)).flat_map(plans_in)));
    }
    let mut formats: Vec<_> = formats.into_iter().map(Iterator::peekable).collect();
    std::iter::from_fn(move || {
        let next_lines = formats.iter_mut().filter_map(|plans| {
            let line = plans.peek()?.as_ref().map_or(0, |(line, _)| *line);
            Some((line, plans))
        });
        next_lines.min_by_key(|(line, _)| *line)?.1.next()
    })
}

fn plans_in(document: Result<Document>) -> Vec<Result<Tree>> {
    let Document { line, before, tree } = match document {
        Ok(document) => document,
        Err(error) => return vec![Err(error)],
    };
    let listed = match tree {
        Json::Array(plans) => plans,
        single => vec![single],
    };
    let with_total = |mut plan: Json| {
        // auto_explain gives the total on the line before.
        if let (None, Some(duration)) = (plan.get("Execution Time"), text::logged_duration(&before)) {
            plan["Execution Time"] = duration.into();
        }
        Ok((line, plan))
    };
    listed.into_iter().filter(|plan| plan["Plan"].is_object()).map(with_total).collect()
}

/// The first of these figures that a node or a plan has.
fn figure(of: &Json, keys: &[&str]) -> Result<Option<f64>, String> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, of.get(key)?))) else { return Ok(None) };
    let possible = value.as_f64().filter(|figure| (0.0..1e15).contains(figure));
    possible.map(Some).ok_or(format!("`{key}` is not a figure that a plan can have"))
}
