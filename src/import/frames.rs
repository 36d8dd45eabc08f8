//! Takes off what psql, a terminal, a mail program, a comment or a server log puts around each line of a pasted text.

use serde_json::Value as Json;

use crate::base::error::{Error, Result, Source};

/// A line without its frame, and its number in the file.
pub type Line = (u64, String);

/// How a line of a comment begins in SQL, a shell script or a program.
const COMMENT_MARKS: [&str; 4] = ["--", "#", "//", "* "];

pub fn unframed(source: &Source) -> Vec<Line> {
    // CSV doubles the quotes of a JSON document.
    let is_json_in_csv = source.text.contains("\"\"Node Type\"\"");
    let mut lines: Vec<Line> = Vec::new();
    for (number, line) in (1..).zip(source.text.lines()) {
        let logged = line.starts_with("{\"timestamp\"").then(|| serde_json::from_str::<Json>(line).ok()).flatten();
        for line in logged.as_ref().and_then(|entry| entry["message"].as_str()).unwrap_or(line).lines() {
            let line = unframed_line(&if is_json_in_csv { line.replace("\"\"", "\"") } else { line.into() });
            // psql's wrapped format marks both sides of a break.
            match lines.last_mut().zip(line.trim_start().strip_prefix('.')) {
                Some(((_, last), rest)) if last.ends_with('.') => *last = format!("{}{rest}", &last[..last.len() - 1]),
                _ => lines.push((number, line)),
            }
        }
    }
    lines
}

fn unframed_line(line: &str) -> String {
    let ascii = |c: char| match c {
        '│' | '║' => '|',
        '\u{2500}'..='\u{257f}' => '-',
        '↵' => '+',
        '…' => '.',
        '\u{feff}' => ' ',
        other if other.is_whitespace() => ' ',
        other => other,
    };
    // syslog numbers the lines of a message as `[5-2]`, and escapes their tabs.
    let line = line.split_once("] #011").map_or(line, |(_, rest)| rest);
    let line: String = anstream::adapter::strip_str(line).flat_map(str::chars).map(ascii).collect();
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
        let expanded =
            expanded.and_then(|rest| rest.trim_start().strip_prefix('|')).filter(|_| before.trim().is_empty());
        line = expanded.unwrap_or(rest).trim_end_matches('|');
    }
    line.trim_end().trim_end_matches('+').trim_end().to_owned()
}

/// Takes off one mark of a quotation or a comment. A rule of dashes is neither.
fn without_mark(line: &str) -> Option<&str> {
    let comment = COMMENT_MARKS.iter().find_map(|mark| line.strip_prefix(mark));
    line.strip_prefix('>').or(comment.filter(|rest| !rest.starts_with(['-', '+', '['])))
}

/// Each JSON document that begins a line, with the number of that line. Other lines may stand between them.
pub fn json_documents(name: &str, lines: &[Line]) -> Result<Vec<(u64, Json)>> {
    let mut starts = Vec::new();
    let mut text = String::new();
    for (number, line) in lines {
        starts.push((text.len(), *number));
        text.extend([line, "\n"]);
    }
    let (mut documents, mut done) = (Vec::new(), 0);
    for (place, (start, number)) in starts.iter().enumerate() {
        let mut at = *start;
        while let Some(opening) = (at >= done).then(|| opening(&text[at..])).flatten() {
            let mut stream = serde_json::Deserializer::from_str(&text[at + opening..]).into_iter::<Json>();
            let document = stream.next().unwrap_or(Ok(Json::Null)).map_err(|cause| {
                let line = lines.get(place + cause.line().max(1) - 1).map_or(*number, |(line, _)| *line);
                let cause = cause.to_string();
                Error::at_line(
                    name,
                    line,
                    format!("the JSON is damaged: {}", cause.split(" at line").next().unwrap_or("")),
                )
            })?;
            documents.push((*number, document));
            at += opening + stream.byte_offset();
            done = at;
        }
    }
    Ok(documents)
}

/// Where an object, or a list of objects, opens on this line. A log line such as `[100] LOG:` opens none.
fn opening(text: &str) -> Option<usize> {
    let rest = text.trim_start_matches([' ', '"']);
    let inside = rest.strip_prefix('[').map_or(rest, str::trim_start).strip_prefix('{')?;
    inside.trim_start().starts_with('"').then_some(text.len() - rest.len())
}
