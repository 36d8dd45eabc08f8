//! Tells the lines of EXPLAIN's text format from prose, and joins those that a mail program has broken.

use std::borrow::Cow;

use super::text_node::{FIGURES, SCOPES, is_title};
use crate::base::input::pasted::Pasted;

const SCANS: [&str; 5] = ["Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan", "Seq Scan"];
/// The lines whose figures are used, and so must be joined.
const COUNTED: [&str; 10] = [
    "Buffers:",
    "I/O",
    "Prefetch:",
    "Timing:",
    "Heap ",
    "Rows Removed",
    "Execution",
    "Planning",
    "Trigger",
    "Serialization",
];

/// Prose may quote some of a node's figures, but seldom the last in a bracket.
pub fn is_node(line: &str) -> bool {
    let has = |first: &str, last: &str| line.split_once(first).is_some_and(|(_, rest)| rest.contains(last));
    has("(cost=", " width=") || has("(actual ", " loops=") || line.contains("(never executed)")
}

/// It has more than one of a plan's lines.
pub fn is_run_together(node: &str) -> bool {
    ["Buffers: ", "Cond: ", " Time: "].iter().any(|label| node.contains(label)) || node.matches("loops=").count() > 1
}

/// The total in auto_explain's `duration: 6153.000 ms  plan:`.
pub fn logged_duration(line: &str) -> Option<f64> {
    line.split_once("duration: ").filter(|(_, rest)| rest.contains("plan:"))?.1.split(' ').next()?.parse().ok()
}

/// The `[77]` that a server puts before an entry of its log by default.
pub fn logged_process(line: &str) -> Option<u64> {
    line.split_once("duration: ")?.0.split('[').skip(1).find_map(|rest| rest.split_once(']')?.0.parse().ok())
}

/// It begins as a sentence does, and has none of a plan's signs.
pub fn is_prose(line: &str) -> bool {
    let is_lowercase = |word: &&str| word.chars().all(char::is_lowercase);
    line.starts_with(char::is_uppercase)
        && !line.contains(['=', '_'])
        && line.split_whitespace().filter(is_lowercase).count() > 2
}

pub fn is_json(line: &str) -> bool {
    line.starts_with("{\"") && line.contains("\"Plan\":{")
}

pub fn rejoined(pasted: &Pasted) -> impl Iterator<Item = (u64, String)> {
    let mut lines = pasted.lines().map(|(number, line)| (number, unescaped(line))).peekable();
    std::iter::from_fn(move || {
        let (number, mut line) = lines.next().map(|(number, line)| (number, line.into_owned()))?;
        while line.len() < 4096
            && let Some((_, rest)) = lines.next_if(|(_, next)| continues(line.trim(), next.trim()))
        {
            line.extend([" ", rest.trim()]);
        }
        Some((number, line))
    })
}

/// Without Markdown's backslashes, and the quotes that a grid puts around a copied row.
fn unescaped(line: &str) -> Cow<'_, str> {
    if let Some(row) = line.trim_start().strip_prefix('"') {
        return row.strip_suffix('"').unwrap_or(row).replace("\"\"", "\"").into();
    }
    if !line.contains('\\') || is_json(line) {
        return line.into();
    }
    let is_escape = |at: usize| {
        line[at..].strip_prefix('\\').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_punctuation()))
    };
    line.char_indices().filter(|(at, _)| !is_escape(*at)).map(|(_, c)| c).collect()
}

fn continues(last: &str, line: &str) -> bool {
    let has_figures = FIGURES.iter().any(|figures| last.contains(figures));
    let title = last.trim_start_matches("->").trim_start();
    let may_be_node = match last.starts_with("->") {
        true => !title.starts_with(char::is_lowercase),
        false => SCANS.iter().any(|scan| last.trim_start_matches("Parallel ").starts_with(scan)),
    };
    let begins_node = may_be_node && (is_title(title) || is_title(&format!("{title} More")));
    let is_open = (has_figures || may_be_node) && last.rfind('(') > last.rfind(')');
    let is_figure =
        |word: &str| word.contains('=') || word.parse::<f64>().is_ok() || word == "ms" || SCOPES.contains(&word);
    let is_counted = COUNTED.iter().any(|label| last.starts_with(label));
    let ends_timing = last.starts_with("Timing:") && !last.contains("Total");
    let ends_duration =
        last.contains("duration:") && !last.contains("plan:") && line.ends_with("plan:") && !line.contains("duration:");
    !line.starts_with("->")
        && !is_json(line)
        && (is_open && !line.contains(": ") && !(has_figures && line.contains("(cost="))
            || FIGURES.iter().any(|figures| line.starts_with(figures))
            || begins_node && !has_figures && !line.contains(": ")
            || is_counted && line.split_whitespace().all(is_figure) && !line.contains(['#', '>'])
            || ends_timing && !line.contains(':')
            || ends_duration)
}
