//! A pasted text without its colours, borders and blank lines. Each line keeps its number in the file, also when a part
//! of the text is replaced by what it encodes.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;

use crate::base::error::{Error, Source};

/// What syslog and HTML write for a tab, a space, the tip of an arrow and the end of a line.
const ESCAPES: [(&str, &str); 6] =
    [("#011", " "), ("&nbsp;", " "), ("&gt;", ">"), ("<br>", " "), ("<br />", " "), ("</td>", " ")];

pub struct Pasted {
    pub name: String,
    pub text: String,
    /// Where each line begins in `text`, and its number in the file.
    lines: Vec<(u32, u32)>,
}

/// Some of a text, and the lines that take its place.
pub struct Replacement {
    pub span: Range<usize>,
    pub text: String,
    /// Its lines were lines of the file. If not, all get the number of the span's first.
    pub keeps_lines: bool,
}

impl Pasted {
    pub fn of(source: &Source) -> Self {
        Self::from_lines(&source.name, source.text.len(), (1..).zip(source.text.lines()))
    }

    pub fn from_lines<'a>(name: &str, bytes: usize, lines: impl Iterator<Item = (u64, &'a str)>) -> Self {
        let mut pasted = Self { name: name.into(), text: String::with_capacity(bytes + 1), lines: Vec::new() };
        lines.for_each(|(number, line)| pasted.push(number, line));
        pasted
    }

    fn push(&mut self, number: u64, line: &str) {
        let line = plain(line);
        let line = line.trim_end_matches([' ', '|', '+']);
        match line.trim_start().strip_prefix('.') {
            // psql's wrapped format marks both sides of a break.
            Some(rest) if self.text.ends_with(".\n") => {
                self.text.truncate(self.text.len() - 2);
                self.text.extend([rest, "\n"]);
            }
            _ if ["", "<tr>", "</tr>"].contains(&line.trim_start()) => {}
            _ => {
                self.lines.push((self.text.len() as u32, number as u32));
                self.text.extend([line, "\n"]);
            }
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = (u64, &str)> {
        self.lines.iter().map(|(_, number)| u64::from(*number)).zip(self.text.lines())
    }

    fn line_of(&self, offset: usize) -> usize {
        self.lines.partition_point(|(start, _)| *start as usize <= offset).saturating_sub(1)
    }

    /// The offset of a place that a parser has counted from `start`, with 1 for the line of `start`.
    pub fn offset_from(&self, start: usize, line: usize, column: usize) -> usize {
        let later = self.lines.get(self.line_of(start) + line.saturating_sub(1));
        let line_start = later.map_or(self.text.len(), |(offset, _)| start.max(*offset as usize));
        self.text.floor_char_boundary(line_start + column)
    }

    pub fn error_at(&self, offset: usize, cause: impl Display) -> Error {
        Error::at_line(&self.name, self.lines.get(self.line_of(offset)).map_or(1, |line| line.1.into()), cause)
    }

    /// The replacements come in order. `None` if there is none.
    pub fn with(&self, replacements: impl Iterator<Item = Replacement>) -> Option<Self> {
        let mut replacements = replacements.peekable();
        replacements.peek()?;
        let mut replaced = Self::from_lines(&self.name, self.text.len(), std::iter::empty());
        let mut append = |text: &str, span: Range<usize>| {
            let (first, last) = (self.line_of(span.start), self.line_of(span.end));
            (first..).zip(text.lines()).for_each(|(n, line)| replaced.push(self.lines[n.min(last)].1.into(), line));
        };
        let mut done = 0;
        for Replacement { span, text, keeps_lines } in replacements {
            append(&self.text[done..span.start], done..span.start);
            append(&text, span.start..if keeps_lines { span.end } else { span.start });
            done = span.end;
        }
        append(&self.text[done..], done..self.text.len());
        Some(replaced)
    }
}

/// Turns a piece of psql's Unicode borders into its ASCII form.
pub(super) fn ascii_border(c: char) -> char {
    match c {
        '│' | '║' => '|',
        '\u{2500}'..='\u{257f}' => '-',
        other => other,
    }
}

/// Without colours, and with ASCII in place of borders and odd spaces.
fn plain(line: &str) -> Cow<'_, str> {
    let ascii = |c: char| match c {
        '↵' => '+',
        '…' => '.',
        '\u{feff}' => ' ',
        other if other.is_whitespace() => ' ',
        other => ascii_border(other),
    };
    if line.bytes().all(|byte| (b' '..=b'~').contains(&byte) && !b"#&<".contains(&byte)) {
        return line.into();
    }
    let line: String = anstream::adapter::strip_str(line).flat_map(str::chars).map(ascii).collect();
    ESCAPES.iter().fold(line, |line, (escape, meaning)| line.replace(escape, meaning)).into()
}
