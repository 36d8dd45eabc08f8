//! Takes plans out of the JSON, the CSV and the prefixes that they travel in, however those are nested.
//!
//! What remains are the lines of text plans among other lines, and each JSON or YAML plan as one line of JSON.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::nesting::CONTEXTS;
use super::strings::strings;
use super::yaml;
use crate::base::error::{Result, Source};
use crate::base::input::documents::{Document, json_documents};
use crate::base::input::pasted::{Pasted, Replacement};
use crate::base::input::prefixes::without_prefixes;

/// Words that begin their line in a plan.
const ANCHORS: [&str; 7] = [
    "Buffers: shared",
    "Buffers: local",
    "I/O Timings: ",
    "\"Actual Rows\"",
    "\"Plan Rows\"",
    "Actual Rows: ",
    "Plan Rows: ",
];
/// Other words by which a string is known to hold some of a plan, or of its entry in a log.
const MARKS: [&str; 8] =
    ["(cost=", "(actual ", "Node Type", "\"Plan\"", "Query Text", "duration: ", "ing Time: ", "Timing: "];
const MOST_LAYERS: usize = 8;
/// A row with more fields than this is no envelope.
const MOST_FIELDS: usize = 200;

fn is_marked(text: &str) -> bool {
    MARKS.iter().chain(&ANCHORS).chain(&CONTEXTS).any(|mark| text.contains(mark))
}

pub fn unwrapped(source: &Source) -> Result<Pasted> {
    let mut pasted = Pasted::of(source);
    for _ in 0..MOST_LAYERS {
        let out_of_csv = || [b',', b';'].into_iter().find_map(|delimiter| out_of_csv(&pasted, delimiter));
        match out_of_json(&pasted).or_else(out_of_csv).or_else(|| without_prefixes(&pasted, &ANCHORS)) {
            Some(inner) => pasted = inner,
            None => break,
        }
    }
    let damage = json_documents(&pasted).find_map(|Document { span, tree }| {
        tree.err().filter(|_| is_marked(&pasted.text[span.clone()])).map(|cause| pasted.error_at(span.end - 1, cause))
    });
    damage.map_or(Ok(()), Err)?;
    Ok(yaml::as_json(&pasted)?.unwrap_or(pasted))
}

/// A plan may be spread over many strings, so a key that has a part of one anywhere is taken to have the others.
fn out_of_json(pasted: &Pasted) -> Option<Pasted> {
    let documents = || json_documents(pasted).filter_map(|Document { span, tree }| Some((span, tree.ok()?)));
    let mut keys: HashSet<String> = HashSet::new();
    for (_, tree) in documents() {
        keys.extend(strings(&tree).into_iter().filter(|(_, string)| is_marked(string)).map(|(key, _)| key.to_owned()));
    }
    pasted.with(documents().filter_map(|(span, tree)| {
        let is_wanted = |(key, string): &(&str, Cow<str>)| keys.contains(*key) && string.parse::<f64>().is_err();
        let wanted = Vec::from_iter(strings(&tree).into_iter().filter(is_wanted).map(|(_, string)| string));
        let (text, is_whole_line) = (wanted.join("\n"), span.start == 0 || pasted.text[..span.start].ends_with('\n'));
        let is_done = wanted.is_empty() || is_whole_line && text == pasted.text[span.clone()];
        (!is_done).then_some(Replacement { span, text, keeps_lines: false })
    }))
}

/// Any text can be read as CSV. So a column counts only if one of its fields is quoted by all the rules, and one of several
/// only if such rows make up most of the text.
fn out_of_csv(pasted: &Pasted, delimiter: u8) -> Option<Pasted> {
    let rows = || {
        let mut rules = csv::ReaderBuilder::new();
        let mut reader =
            rules.has_headers(false).flexible(true).delimiter(delimiter).from_reader(pasted.text.as_bytes());
        std::iter::from_fn(move || {
            let (start, mut row) = (reader.position().byte() as usize, csv::StringRecord::new());
            reader.read_record(&mut row).ok()?.then(|| (start..reader.position().byte() as usize, row))
        })
    };
    let is_quoted = |field: &str, span: &Range<usize>| {
        pasted.text[span.clone()].contains(&format!("\"{}\"", field.replace('"', "\"\"")))
    };
    pasted.text.find('"')?;
    // Each is known by the length of its rows, and its place in them.
    let (mut columns, mut bytes_by_length) = (BTreeSet::new(), [0; MOST_FIELDS + 1]);
    for (span, row) in rows().filter(|(_, row)| row.len() <= MOST_FIELDS) {
        let holds_plan = |place: &usize| (row.len() == 1 || is_marked(&row[*place])) && is_quoted(&row[*place], &span);
        columns.extend((0..row.len()).filter(holds_plan).map(|place| (row.len(), place)));
        bytes_by_length[row.len()] += span.len();
    }
    columns.retain(|(length, _)| *length == 1 || 2 * bytes_by_length[*length] > pasted.text.len());
    columns.first()?;
    pasted.with(rows().filter_map(|(span, row)| {
        let fields = Vec::from_iter(columns.range((row.len(), 0)..(row.len() + 1, 0)).map(|(_, place)| &row[*place]));
        let is_plain = fields.is_empty() || row.len() == 1 && !is_quoted(&row[0], &span);
        (!is_plain).then(|| Replacement { span, text: fields.join("\n"), keeps_lines: true })
    }))
}
