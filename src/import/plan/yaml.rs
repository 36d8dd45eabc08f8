//! The plans in EXPLAIN's YAML format, which has the tree of its JSON format.

use serde_json::Value as Json;

use crate::base::error::{Error, Result};
use crate::import::frames::Line;

/// How EXPLAIN and auto_explain begin a document.
const OPENINGS: [&str; 3] = ["- Plan:", "Query Text: \"", "Plan:"];

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Each document, with the line on which it begins. Other lines may stand between them.
pub fn documents(name: &str, lines: &[Line]) -> Result<Vec<(u64, Json)>> {
    let mut documents = Vec::new();
    let mut rest = lines;
    let opens = |(_, line): &Line| OPENINGS.iter().any(|opening| line.trim_start().starts_with(opening));
    while let Some(start) = rest.iter().position(opens) {
        let (first, opening) = &rest[start];
        let margin = indent(opening);
        let is_item = opening.trim_start().starts_with('-');
        let goes_on = |(_, line): &&Line| {
            let is_key = line.trim_start().starts_with(char::is_uppercase) && line.contains(':');
            line.is_empty() || indent(line) > margin || indent(line) == margin && is_key && !is_item
        };
        let (document, after) = rest[start..].split_at(1 + rest[start + 1..].iter().take_while(goes_on).count());
        let text: String = document.iter().flat_map(|(_, line)| [line, "\n"]).collect();
        let tree = serde_norway::from_str(&text).map_err(|cause| {
            let place = cause.location().and_then(|place| document.get(place.line().saturating_sub(1)));
            let cause = cause.to_string();
            let cause = format!("the YAML is damaged: {}", cause.split(" at line").next().unwrap_or_default());
            Error::at_line(name, place.map_or(*first, |(line, _)| *line), cause)
        })?;
        documents.push((*first, tree));
        rest = after;
    }
    Ok(documents)
}
