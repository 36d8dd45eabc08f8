//! The plans in EXPLAIN's YAML format, which has the tree of its JSON format.

use crate::base::error::Result;
use crate::base::input::documents::{Document, damaged, too_large};
use crate::base::input::frames::Line;
use crate::base::limits;

/// How EXPLAIN and auto_explain begin a document.
const OPENINGS: [&str; 3] = ["- Plan:", "Query Text: \"", "Plan:"];

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Other lines may stand between them.
pub fn documents(name: &str, lines: impl Iterator<Item = Line>) -> impl Iterator<Item = Result<Document>> {
    let mut lines = lines.peekable();
    std::iter::from_fn(move || {
        let is_other = |(_, line): &Line| !OPENINGS.iter().any(|opening| line.trim_start().starts_with(opening));
        let before = std::iter::from_fn(|| lines.next_if(is_other)).last().unwrap_or_default().1;
        let (first, mut text) = lines.next()?;
        let (margin, is_item) = (indent(&text), text.trim_start().starts_with('-'));
        let goes_on = |(_, line): &Line| {
            let is_key = line.trim_start().starts_with(char::is_uppercase) && line.contains(':');
            line.is_empty() || indent(line) > margin || indent(line) == margin && is_key && !is_item
        };
        let mut numbers = vec![first];
        while let Some((number, line)) = lines.next_if(goes_on) {
            numbers.push(number);
            text.extend(["\n", &line]);
            if text.len() as u64 > limits::DOCUMENT_BYTES {
                return Some(Err(too_large(name, first)));
            }
        }
        let tree = serde_norway::from_str(&text).map_err(|cause| {
            let line = cause.location().and_then(|location| numbers.get(location.line().saturating_sub(1)));
            damaged("YAML", name, line.copied().unwrap_or(first), cause)
        });
        Some(tree.map(|tree| Document { line: first, before, tree }))
    })
}
