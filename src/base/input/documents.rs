//! The JSON documents in a text that also has other lines, such as a log. They are read one at a time.

use std::collections::VecDeque;
use std::io::{self, Read};

use serde_json::Value as Json;

use super::frames::Line;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::size_text;

pub struct Document {
    /// The line on which it begins, and the text of the line before that.
    pub line: u64,
    pub before: String,
    pub tree: Json,
}

pub fn too_large(name: &str, line: u64) -> Error {
    Error::at_line(name, line, format!("one JSON or YAML document is limited to {}", size_text(limits::DOCUMENT_BYTES)))
}

/// A parser counts lines from its document's start, so the file's `line` replaces the one in its message.
pub fn damaged(format: &str, name: &str, line: u64, cause: impl ToString) -> Error {
    let cause = cause.to_string();
    Error::at_line(
        name,
        line,
        format!("the {format} is damaged: {}", cause.split(" at line").next().unwrap_or_default()),
    )
}

/// Each document that begins a line, or follows another.
pub fn json_documents(name: &str, lines: impl Iterator<Item = Line>) -> impl Iterator<Item = Result<Document>> {
    let lines = lines.filter(|(_, line)| !line.is_empty());
    let mut unread = Unread { lines, ahead: VecDeque::new(), column: 0, latest_line: 0 };
    std::iter::from_fn(move || {
        let mut before = String::new();
        while !unread.skip_to_opening() {
            before = unread.next_line()?.1;
        }
        let line = unread.ahead[0].0;
        let mut input = unread.by_ref().take(limits::DOCUMENT_BYTES);
        let parsed = serde_json::Deserializer::from_reader(&mut input).into_iter().next()?;
        Some(match parsed {
            Ok(tree) => Ok(Document { line, before, tree }),
            Err(_) if input.limit() == 0 => Err(too_large(name, line)),
            Err(cause) => Err(damaged("JSON", name, unread.latest_line, cause)),
        })
    })
}

/// The rest of the text, from `column` of the first line `ahead`.
struct Unread<I> {
    lines: I,
    ahead: VecDeque<Line>,
    column: usize,
    /// Where the latest byte was read.
    latest_line: u64,
}

impl<I: Iterator<Item = Line>> Unread<I> {
    /// A document opens with up to three signs, and each may have a line of its own.
    fn look_ahead(&mut self) {
        self.ahead.extend(self.lines.by_ref().take(3 - self.ahead.len()));
    }

    fn next_line(&mut self) -> Option<Line> {
        self.column = 0;
        let line = self.ahead.pop_front();
        self.look_ahead();
        line
    }

    /// Answers whether an object, or a list of objects, opens here. A log line such as `[100] LOG:` opens none.
    fn skip_to_opening(&mut self) -> bool {
        self.look_ahead();
        let Some((_, line)) = self.ahead.front() else { return false };
        let rest = line[self.column..].trim_start_matches([' ', '"']);
        let later = self.ahead.iter().skip(1).flat_map(|(_, line)| line.chars());
        let mut signs = rest.chars().chain(later).filter(|c| !c.is_whitespace()).peekable();
        signs.next_if_eq(&'[');
        let opens = !rest.is_empty() && signs.take(2).eq(['{', '"']);
        self.column = line.len() - rest.len();
        opens
    }
}

impl<I: Iterator<Item = Line>> Read for Unread<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some((number, line)) = self.ahead.front() else { return Ok(0) };
        self.latest_line = *number;
        if self.column == line.len() {
            self.next_line();
            return b"\n".as_slice().read(buffer);
        }
        let bytes = (&line.as_bytes()[self.column..]).read(buffer)?;
        self.column += bytes;
        Ok(bytes)
    }
}
