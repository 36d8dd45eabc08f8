//! The lines of one node in EXPLAIN's text format, under the keys of its JSON format.

use serde_json::{Map, Value as Json};

use super::version::OLD_TIMINGS;
use crate::base::error::excerpt;

/// What follows a node's name.
pub const FIGURES: [&str; 3] = ["(cost=", "(actual", "(never"];
/// The words that can stand before the counts of a line.
pub const SCOPES: [&str; 4] = ["shared", "local", "temp", "shared/local"];
pub const BROKEN: &str = "the line was cut short, annotated, or broken within a word as by a narrow terminal";
const PREFIXES: [&str; 4] = ["Parallel ", "Async ", "Partial ", "Finalize "];

pub type Fields = Map<String, Json>;

/// A decimal comma, or a figure cut short, must not pass for another number.
pub fn number(word: &str) -> Result<Json, String> {
    let word = word.trim_end_matches(['"', '\'', ',', ';', ')', '}', ' ']);
    let parsed = serde_json::from_str::<serde_json::Number>(word.trim_end_matches("ms"));
    parsed.map(Json::Number).map_err(|_| format!("`{}` is not a number", excerpt(word)))
}

/// The words of the form `name=value`.
pub fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(' ').filter_map(|word| word.split_once('='))
}

/// The pairs of a list that may have no other words but `others`. Half of a figure must not pass for the whole.
fn only_pairs<'a>(
    text: &'a str,
    others: &[&str],
) -> Result<impl Iterator<Item = (&'a str, &'a str)> + use<'a>, String> {
    let is_stray = |word: &&str| word.contains(char::is_alphanumeric) && !word.contains('=') && !others.contains(word);
    let stray = text.split(' ').find(is_stray);
    stray.map_or(Ok(pairs(text)), |word| Err(format!("`{}` is out of place: {BROKEN}", excerpt(word))))
}

/// Splits at the first `separator` that is outside quotes.
fn split_unquoted<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    let is_outside = |(at, _): &(usize, &str)| text[..*at].matches('"').count().is_multiple_of(2);
    let found = text.match_indices(separator).find(is_outside);
    found.map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + separator.len()..])))
}

pub fn before_figures(line: &str) -> &str {
    FIGURES.iter().fold(line, |title, figures| title.split(figures).next().unwrap_or(title))
}

pub fn header(line: &str) -> Result<Fields, String> {
    let mut node = names(without_prose(before_figures(line).trim())?);
    if let Some((estimate, _)) = line.split_once("(cost=").and_then(|(_, rest)| rest.split_once(')')) {
        let (costs, rest) = estimate.split_once(' ').unwrap_or((estimate, ""));
        let (startup, total) = costs.split_once("..").unwrap_or_default();
        let rows = only_pairs(rest, &[])?.find(|(name, _)| *name == "rows").unwrap_or_default().1;
        // Estimates only weigh guesses, so a damaged one is done without.
        let figures = [("Startup Cost", startup), ("Total Cost", total), ("Plan Rows", rows)];
        node.extend(figures.into_iter().filter_map(|(key, word)| Some((key.into(), number(word).ok()?))));
    }
    if line.contains("(never") {
        node.insert("Actual Loops".into(), 0.into());
    }
    let Some((_, actual)) = line.split_once("(actual") else {
        return if line.matches("rows=").count() > 1 { Err(BROKEN.into()) } else { Ok(node) };
    };
    for (name, value) in only_pairs(actual.split_once(')').ok_or(BROKEN)?.0, &[])? {
        let (startup, total) = value.split_once("..").unwrap_or((value, value));
        let figures: &[(&str, &str)] = match name {
            "time" => &[("Actual Startup Time", startup), ("Actual Total Time", total)],
            "rows" => &[("Actual Rows", value)],
            "loops" => &[("Actual Loops", value)],
            _ => &[],
        };
        for (key, figure) in figures {
            node.insert((*key).into(), number(figure)?);
        }
    }
    if node.contains_key("Actual Loops") { Ok(node) } else { Err(format!("the node has no `loops`: {BROKEN}")) }
}

/// A name in capitalized words, and then perhaps an index, a table and its alias.
pub fn is_title(title: &str) -> bool {
    let (action, object) = split_unquoted(title.trim(), " on ");
    let (name, index) = split_unquoted(action, " using ");
    let is_one_name = |text: &str| split_unquoted(text, " ").1.is_none();
    name.split(" (")
        .next()
        .unwrap_or(name)
        .split(' ')
        .all(|word| word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic))
        && index.is_none_or(is_one_name)
        && object.is_none_or(|object| split_unquoted(object, " ").1.is_none_or(is_one_name))
}

/// A root may follow other words on its line, which end with a sign such as a colon. A fork's node may have any title.
fn without_prose(title: &str) -> Result<&str, String> {
    let follows_sign = |at: &usize| !title[..*at].trim_end().ends_with(char::is_alphabetic);
    let starts = title.rmatch_indices(char::is_uppercase).take(50).map(|(at, _)| at).filter(follows_sign);
    let found = starts.map(|at| &title[at..]).filter(|rest| is_title(rest)).last();
    found
        .or((title.starts_with(char::is_uppercase) && !title.contains(" on ") && !title.contains("Scan"))
            .then_some(title))
        .ok_or(format!("`{}` is no node: {BROKEN}", excerpt(title)))
}

/// A title such as `Parallel Index Scan Backward using orders_k on public.orders o`.
fn names(title: &str) -> Fields {
    let plain = PREFIXES.iter().fold(title, |title, prefix| title.trim_start_matches(prefix));
    let (action, object) = split_unquoted(plain, " on ");
    let (name, mut index) = split_unquoted(action, " using ");
    let mut relation = object.map(|object| split_unquoted(object, " ").0);
    if name == "Bitmap Index Scan" {
        index = relation.take();
    }
    let words = [
        ("Node Type", Some(name.trim_end_matches(" Backward"))),
        ("Scan Direction", name.ends_with(" Backward").then_some("Backward")),
        ("Index Name", index),
        ("Relation Name", relation),
    ];
    let words = words.into_iter().filter_map(|(key, word)| Some((key.to_owned(), word?.replace('"', "").into())));
    words.chain([("Parallel Aware".into(), title.starts_with("Parallel ").into())]).collect()
}

/// Takes in a line of the form `label: rest`.
pub fn add_detail(node: &mut Fields, label: &str, rest: &str) -> Result<(), String> {
    let first_word = rest.split(' ').next().unwrap_or_default();
    let holds = |other: &str| label != other && label.ends_with(other) || rest.contains(&format!("{other}: "));
    match label {
        _ if rest.contains('=') && (holds("Buffers") || holds("I/O Timings")) => {
            return Err("other text stands before this line's figures, so it is unclear whose they are".into());
        }
        "Buffers" if node.contains_key("Shared Hit Blocks") => {
            return Err("its node already has `Buffers`, so lines are missing or mixed with another plan's".into());
        }
        "Rows Removed by Filter"
        | "Rows Removed by Index Recheck"
        | "Heap Fetches"
        | "Index Searches"
        | "Workers Launched" => _ = node.insert(label.into(), number(rest)?),
        "Index Cond" | "Order By" => _ = node.insert(label.into(), rest.into()),
        "Sort Method" if first_word == "external" => _ = node.insert("Sort Space Type".into(), "Disk".into()),
        "Batches" => _ = node.insert("HashAgg Batches".into(), number(first_word)?),
        "Buckets" => {
            let batches = rest.split_once("Batches: ").and_then(|(_, rest)| rest.split(' ').next());
            node.extend(batches.map(number).transpose()?.map(|batches| ("Hash Batches".into(), batches)));
        }
        "Buffers" | "I/O Timings" | "Prefetch" | "I/O" | "Heap Blocks" => {
            // The text format leaves out a count that is zero.
            let zero = [("Buffers", "Shared Hit Blocks"), ("Heap Blocks", "Exact Heap Blocks")];
            node.extend(zero.into_iter().filter(|(line, _)| *line == label).map(|(_, key)| (key.into(), 0.into())));
            for group in rest.split(", ") {
                let scope = group.split(' ').next().filter(|word| !word.contains('=')).unwrap_or_default();
                for (name, value) in only_pairs(group, &SCOPES)? {
                    if let Some(key) = counter_key(label, scope, name) {
                        node.insert(key.into(), number(value)?);
                    }
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn counter_key(label: &str, scope: &str, name: &str) -> Option<&'static str> {
    Some(match (label, scope, name) {
        ("Buffers", "local", "hit") => "Local Hit Blocks",
        ("Buffers", "local", "read") => "Local Read Blocks",
        ("Buffers", "temp", "read") => "Temp Read Blocks",
        ("Buffers", "temp", "written") => "Temp Written Blocks",
        ("Buffers", "shared" | "", "hit") => "Shared Hit Blocks",
        ("Buffers", "shared" | "", "read") => "Shared Read Blocks",
        ("Buffers", "shared" | "", "dirtied") => "Shared Dirtied Blocks",
        ("I/O Timings", "shared", "read") => "Shared I/O Read Time",
        ("I/O Timings", "" | "shared/local", "read") => OLD_TIMINGS,
        ("I/O Timings", "shared" | "" | "shared/local", "write") => "Shared I/O Write Time",
        ("I/O Timings", "local", "read") => "Local I/O Read Time",
        ("I/O Timings", "local", "write") => "Local I/O Write Time",
        ("I/O Timings", "temp", "read") => "Temp I/O Read Time",
        ("I/O Timings", "temp", "write") => "Temp I/O Write Time",
        ("Prefetch", _, "capacity") => "Prefetch Capacity",
        ("I/O", _, "count") => "I/O Count",
        ("I/O", _, "waits") => "I/O Waits",
        ("I/O", _, "in-progress") => "Average I/Os In Progress",
        ("I/O", _, "size") => "Average I/O Size",
        ("Heap Blocks", _, "exact") => "Exact Heap Blocks",
        ("Heap Blocks", _, "lossy") => "Lossy Heap Blocks",
        _ => return None,
    })
}
