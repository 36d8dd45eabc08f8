//! The JSON documents in a text that also has other words, such as a log. They are read one at a time.

use std::ops::Range;

use serde_json::Value as Json;

use super::pasted::Pasted;
use crate::base::limits;
use crate::base::units::size_text;

pub struct Document {
    /// That of a damaged one ends at the damage.
    pub span: Range<usize>,
    pub tree: Result<Json, String>,
}

pub fn too_large() -> String {
    format!("one JSON or YAML document is limited to {}", size_text(limits::DOCUMENT_BYTES))
}

/// A parser counts lines from its document's start, so its message loses them.
pub fn damaged(format: &str, cause: impl ToString) -> String {
    format!("the {format} is damaged: {}", cause.to_string().split(" at line").next().unwrap_or_default())
}

pub fn json_documents(pasted: &Pasted) -> impl Iterator<Item = Document> {
    let (text, mut done) = (&pasted.text, 0);
    std::iter::from_fn(move || {
        // A log's `[100]` opens none.
        let opens = |at: &usize| text[at + 1..].trim_start().starts_with(['"', '{', '[']);
        let start = text[done..].match_indices(['{', '[']).map(|(at, _)| done + at).find(opens)?;
        let limit = text.floor_char_boundary(start + limits::DOCUMENT_BYTES as usize);
        let mut parser = serde_json::Deserializer::from_str(&text[start..limit]).into_iter();
        let (end, tree) = match parser.next()? {
            Ok(tree) => (start + parser.byte_offset(), Ok(tree)),
            Err(cause) if cause.is_eof() && limit < text.len() => (limit, Err(too_large())),
            Err(cause) => (pasted.offset_from(start, cause.line(), cause.column()), Err(damaged("JSON", cause))),
        };
        done = end.max(start + 1);
        Some(Document { span: start..done, tree })
    })
}
