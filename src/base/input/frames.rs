//! Takes off what psql, a terminal, a mail program, a comment or a server log puts around each line of a pasted text.

use std::borrow::Cow;

use serde::Deserialize;

use crate::base::error::Source;

/// A line without its frame, and its number in the file.
pub type Line = (u64, String);

/// How a line of a comment begins in SQL, a shell script or a program.
const COMMENT_MARKS: [&str; 4] = ["--", "#", "//", "* "];

/// A line of a server's log in JSON.
#[derive(Deserialize)]
struct LogEntry {
    message: String,
}

pub fn unframed(source: &Source) -> impl Iterator<Item = Line> {
    // CSV doubles the quotes of a JSON document.
    let is_json_in_csv = source.text.contains("\"\"Node Type\"\"");
    let unquoted = move |line: &str| match is_json_in_csv {
        true => unframed_line(&line.replace("\"\"", "\"")),
        false => unframed_line(line),
    };
    let lines = (1..).zip(source.text.lines()).flat_map(move |(number, line)| {
        let entry = line.starts_with("{\"timestamp\"").then(|| serde_json::from_str::<LogEntry>(line).ok()).flatten();
        let plain = (entry.is_none() && !line.is_empty()).then(|| unquoted(line));
        let logged = entry.map_or(Vec::new(), |entry| entry.message.lines().map(unquoted).collect());
        plain.into_iter().chain(logged).map(move |line| (number, line))
    });
    let mut lines = lines.peekable();
    std::iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        // psql's wrapped format marks both sides of a break.
        while line.ends_with('.')
            && let Some((_, rest)) = lines.next_if(|(_, next)| next.trim_start().starts_with('.'))
        {
            line.pop();
            line += &rest.trim_start()[1..];
        }
        Some((number, line))
    })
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
    if line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return line.into();
    }
    anstream::adapter::strip_str(line).flat_map(str::chars).map(ascii).collect()
}

fn unframed_line(line: &str) -> String {
    // syslog numbers the lines of a message as `[5-2]`, and escapes their tabs.
    let line = plain(line.split_once("] #011").map_or(line, |(_, rest)| rest));
    let mut line = line.trim_end();
    while let Some(rest) = without_mark(line.trim_start()) {
        line = rest;
    }
    if line.trim_start_matches(['+', '-', ' ']).starts_with("[ RECORD") {
        return String::new();
    }
    if let Some((before, rest)) = line.split_once('|').filter(|(before, _)| ["", "QUERY PLAN"].contains(&before.trim()))
    {
        let expanded = rest.trim_start().strip_prefix("QUERY PLAN").or(rest.strip_prefix("    "));
        let expanded = match expanded {
            Some(rest) if before.trim().is_empty() => rest.trim_start().strip_prefix('|'),
            _ => None,
        };
        line = expanded.unwrap_or(rest).trim_end_matches('|');
    }
    line.trim_end().trim_end_matches('+').trim_end().to_owned()
}

/// Takes off one mark of a quotation or a comment. A rule of dashes is neither.
fn without_mark(line: &str) -> Option<&str> {
    let comment = COMMENT_MARKS.iter().find_map(|mark| line.strip_prefix(mark));
    line.strip_prefix('>').or(comment.filter(|rest| !rest.starts_with(['-', '+', '['])))
}
