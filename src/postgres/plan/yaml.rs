//! The plans in EXPLAIN's YAML format, which has the tree of its JSON format.

use super::strings::strings;
use crate::base::error::Result;
use crate::base::input::documents::{damaged, too_large};
use crate::base::input::pasted::{Pasted, Replacement};
use crate::base::limits;

/// How EXPLAIN and auto_explain begin a document.
const OPENINGS: [&str; 3] = ["- Plan:", "Query Text: \"", "Plan:"];
const MARK: &str = "Node Type: ";

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The text with a line of JSON in place of each, if it has any.
pub fn as_json(pasted: &Pasted) -> Result<Option<Pasted>> {
    let (mut lines, mut end) = (pasted.text.split_inclusive('\n').peekable(), 0);
    let mut replacements = Vec::new();
    while let Some(first) = lines.next() {
        let (start, margin, is_item) = (end, indent(first), first.trim_start().starts_with('-'));
        end += first.len();
        if !OPENINGS.iter().any(|opening| first.trim_start().starts_with(opening)) {
            continue;
        }
        let goes_on = |line: &&str| {
            let key = line.trim_start().split_once(':').map_or("", |(key, _)| key);
            let is_key = key.starts_with(char::is_uppercase) && key.chars().all(|c| c.is_alphabetic() || c == ' ');
            indent(line) > margin || indent(line) == margin && is_key && !is_item
        };
        end += std::iter::from_fn(|| lines.next_if(goes_on)).map(str::len).sum::<usize>();
        let document = &pasted.text[start..end];
        if !document.contains(MARK) {
            continue;
        }
        if document.len() as u64 > limits::DOCUMENT_BYTES {
            return Err(pasted.error_at(start, too_large()));
        }
        let tree = serde_norway::from_str(document).map_err(|cause| {
            pasted.error_at(start + cause.location().map_or(0, |location| location.index()), damaged("YAML", cause))
        })?;
        let text = Vec::from_iter(strings(&tree).into_iter().map(|(_, plan)| plan)).join("\n");
        replacements.push(Replacement { span: start..end, text, keeps_lines: false });
    }
    Ok(pasted.with(replacements.into_iter()))
}
