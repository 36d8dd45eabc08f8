//! The rows of a table, as psql, a script or a spreadsheet writes it.
//!
//! This is not a CSV parser's job, since psql's unaligned output leaves the comma of `(0,1)` unquoted, and its
//! aligned output draws borders.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::base::error::{Error, Result};
use crate::base::limits;

pub const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub enum Line {
    Row,
    /// A blank line, or a rule such as psql draws.
    Blank,
    Comment,
    /// psql's count of the rows above it.
    Footer(usize),
}

pub struct RowReader<'a, Input> {
    name: &'a str,
    input: Input,
    /// Without one, any of [`DELIMITERS`] parts fields, and brackets hold a field together.
    delimiter: Option<u8>,
    lines_read: u64,
    /// The number and the text of the latest line. A row goes on over the line ends within its quotes.
    pub line: u64,
    pub text: Vec<u8>,
    pub bytes_read: u64,
}

impl<'a, Input: BufRead> RowReader<'a, Input> {
    /// `lines_above` are those of the file that the input leaves out.
    pub fn new(name: &'a str, input: Input, delimiter: Option<u8>, lines_above: u64) -> Self {
        Self { name, input, delimiter, lines_read: lines_above, line: lines_above, text: Vec::new(), bytes_read: 0 }
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_line(self.name, self.line, cause)
    }

    /// Reads a line into `text`, and the places of a row's fields into `fields`.
    pub fn next_line(&mut self, fields: &mut Vec<Range<usize>>) -> Result<Option<Line>> {
        self.text.clear();
        self.line = self.lines_read + 1;
        if !self.append_line()? {
            return Ok(None);
        }
        if self.text.trim_ascii_start().starts_with(b"#") && !is_spreadsheet_error(self.text.trim_ascii_start()) {
            return Ok(Some(Line::Comment));
        }
        while !split(&self.text, self.delimiter, fields) && self.delimiter.is_some() {
            self.text.push(b'\n');
            if !self.append_line()? {
                return Err(self.error("a quote that begins here is never closed"));
            }
        }
        let text = self.text.trim_ascii();
        Ok(Some(match text.first() {
            Some(b'0'..=b'9') => Line::Row,
            _ if fields.is_empty() || is_decoration(text) => Line::Blank,
            _ => footer_rows(text).map_or(Line::Row, Line::Footer),
        }))
    }

    /// A line ends in LF, CRLF or CR. Answers false at the end of the input.
    fn append_line(&mut self) -> Result<bool> {
        let before = self.text.len();
        let has_line = read_line(&mut self.input, &mut self.text).map_err(|cause| self.error(cause))?;
        self.lines_read += 1;
        self.bytes_read += (self.text.len() - before) as u64 + 1;
        simplify(&mut self.text);
        Ok(has_line)
    }
}

fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    let before = line.len();
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(line.len() > before);
        }
        let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (length, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
        line.extend_from_slice(&buffer[..length]);
        input.consume(length + usize::from(ending.is_some()));
        if line.len() > limits::LINE_BYTES {
            return Err(io::Error::other(format!("the line is over {} bytes long", limits::LINE_BYTES)));
        }
        if ending == Some(b'\r') && input.fill_buf()?.first() == Some(&b'\n') {
            input.read_exact(&mut [0])?;
        }
        if ending.is_some() {
            return Ok(true);
        }
    }
}

/// Turns psql's Unicode borders and no-break spaces into their ASCII forms.
fn simplify(line: &mut Vec<u8>) {
    if !line.is_ascii() {
        let ascii = |c: char| match c {
            '\u{a0}' | '\u{feff}' => ' ',
            other => super::pasted::ascii_border(other),
        };
        *line = String::from_utf8_lossy(line).chars().map(ascii).collect::<String>().into_bytes();
    }
}

/// Empty fields at the end are left out. Answers whether every quote was closed.
pub fn split(line: &[u8], delimiter: Option<u8>, fields: &mut Vec<Range<usize>>) -> bool {
    let is_closed = match delimiter {
        Some(delimiter) => split_at(line, fields, false, |byte| byte == delimiter),
        None => {
            let indent = line.len() - line.trim_ascii_start().len();
            let is_closed = split_at(line, fields, true, |byte| DELIMITERS.contains(&byte.into()));
            // An indent of tabs, and the left border of psql's table, part no fields.
            let margin = indent + usize::from(line.get(indent) == Some(&b'|'));
            fields.retain(|field| field.end >= margin);
            is_closed
        }
    };
    while fields.pop_if(|field| Range::is_empty(field)).is_some() {}
    is_closed
}

/// For a row of one field, in a table whose delimiter is not known. Answers whether it had spaces to be split at.
pub fn split_at_spaces(line: &[u8], fields: &mut Vec<Range<usize>>) -> bool {
    let has_spaces = matches!(&fields[..], [only] if line[only.clone()].contains(&b' '));
    if has_spaces {
        split_at(line, fields, true, |byte| byte == b' ');
        fields.retain(|field| !field.is_empty());
    }
    has_spaces
}

#[inline]
fn split_at(
    line: &[u8],
    fields: &mut Vec<Range<usize>>,
    has_brackets: bool,
    is_delimiter: impl Fn(u8) -> bool,
) -> bool {
    let trimmed = |mut field: Range<usize>| {
        let is_padding = |at: usize| matches!(line[at], b' ' | b'\t' | b'"' | b'\'');
        while !field.is_empty() && is_padding(field.start) {
            field.start += 1;
        }
        while !field.is_empty() && is_padding(field.end - 1) {
            field.end -= 1;
        }
        field
    };
    fields.clear();
    let (mut start, mut quoted, mut bracketed, mut braced) = (0, false, false, false);
    for (at, byte) in line.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {}
            // A quote counts only in a field that begins with one, so that 3.5" is plain text.
            b'"' => quoted = !quoted && line[start..=at].trim_ascii_start().starts_with(b"\""),
            b'(' | b')' if has_brackets => bracketed = *byte == b'(',
            b'{' | b'}' if has_brackets => braced = *byte == b'{',
            _ if !quoted && !bracketed && !braced && is_delimiter(*byte) => {
                fields.push(trimmed(start..at));
                start = at + 1;
            }
            _ => {}
        }
    }
    fields.push(trimmed(start..line.len()));
    !quoted
}

/// A rule, the fence of a code block, or a mark for the end of the data.
fn is_decoration(line: &[u8]) -> bool {
    line.starts_with(b"```") || line == b"\\." || line.iter().all(|byte| b"-+=|: \x1a".contains(byte))
}

/// Such a line begins with `#`, but it is a row whose first cell went wrong, and no comment.
fn is_spreadsheet_error(line: &[u8]) -> bool {
    let errors = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"];
    errors.iter().any(|error| line.starts_with(error.as_bytes()))
}

/// The count in `(2000 rows)`, in any language, or in `COPY 2000`.
fn footer_rows(line: &[u8]) -> Option<usize> {
    let line = str::from_utf8(line).ok()?;
    let in_brackets = || {
        let inside = line.strip_prefix('(')?.strip_suffix(')')?;
        let count = inside.trim_matches(|c: char| c.is_alphabetic() || " :".contains(c));
        (count != inside.trim()).then_some(count)
    };
    line.strip_prefix("COPY ").or_else(in_brackets)?.parse().ok()
}

/// `found` are the rows since the footer before.
pub fn check_footer(counted: usize, found: usize) -> Result<(), String> {
    if counted == found { Ok(()) } else { Err(format!("psql counted {counted} rows, but {found} stand above")) }
}
