//! A region's conditions in a hacker's words.

use serde_json::Value as Json;

use crate::base::format::percent;
use crate::engine::config::{JoinKind, ScanKind};
use crate::scenario::Scenario;
use crate::scenario::write::value_text;
use crate::study::regions::Extent;

/// What the query is. Needs on the keys that this covers are not said again.
pub fn query(case: &Scenario) -> String {
    if let Some(statement) = &case.statement {
        return format!("the statement {}", statement.path().file_name().unwrap_or_default().display());
    }
    let consumer = &case.main.consumer;
    let scan = match case.last_scan().scan.kind {
        ScanKind::Bitmap => "bitmap scan",
        ScanKind::Sequential => "sequential scan",
        ScanKind::Index => "index scan",
    };
    let one = if scan == "index scan" { "an" } else { "a" };
    match case.joins.last().map(|join| join.settings.kind) {
        Some(JoinKind::Merge) => "a merge join".into(),
        Some(JoinKind::NestedLoop) if one == "an" => "a nested loop".into(),
        Some(JoinKind::NestedLoop) => format!("a nested loop over {one} {scan}"),
        None if case.has_equal_clients() => format!("several {scan}s at once"),
        None if !case.clients.is_empty() => format!("{one} {scan} beside other backends"),
        None if consumer.rescans.is_some() => format!("a rescanned {scan}"),
        None => format!("{one} {scan}"),
    }
}

/// A number as `show` gives it, or a stretch of them.
pub fn amount(extent: &Extent, show: fn(f64) -> String) -> String {
    match extent {
        Extent::Value(value) => value.as_f64().map_or(value_text(value), show),
        Extent::Range { ends: [_, high], is_open: [true, false], .. } => format!("up to {}", show(*high)),
        Extent::Range { ends: [low, _], is_open: [false, true], .. } => format!("{} or more", show(*low)),
        Extent::Range { ends: [low, high], .. } => format!("{} to {}", show(*low), show(*high)),
    }
}

/// The key within its scan, and whether that is a join's outer side.
fn within_scan<'a>(key: &'a str, case: &Scenario) -> (&'a str, bool) {
    match key.strip_prefix("join.") {
        Some(inner) if case.joins.len() == 1 => (inner, false),
        _ => (key, !case.joins.is_empty()),
    }
}

pub fn is_share(key: &str) -> bool {
    ["cache.heap", "cache.misses", "all_visible", "probes.repeats"].iter().any(|end| key.ends_with(end))
}

/// A share of 0.997 is not all.
fn exact_percent(share: f64) -> String {
    if share > 0.99 && share < 1.0 { format!("{:.1}%", 100.0 * share) } else { percent(share) }
}

pub fn is_length(key: &str) -> bool {
    ["workload.rows", "consumer.limit", "scan.entries", "probes.entries"].iter().any(|end| key.ends_with(end))
}

/// There is none for what [`query`] has said, nor for how often it is run.
pub fn need(key: &str, extent: &Extent, case: &Scenario) -> Option<String> {
    let amount = amount(extent, if is_share(key) { exact_percent } else { |number| number.to_string() });
    let word = if let Extent::Value(Json::String(word)) = extent { word.as_str() } else { "" };
    let is_number = !matches!(extent, Extent::Value(value) if !value.is_number());
    let (own_key, is_outer) = within_scan(key, case);
    let table = match (case.joins.len(), is_outer) {
        (0, _) => "table",
        (_, true) => "outer table",
        (_, false) => "inner table",
    };
    Some(match (own_key, word) {
        ("kind" | "consumer.queries" | "statement" | "setup", _) => return None,
        ("scan.kind", _) if !is_outer => return None,
        ("machine", _) => format!("machine {amount}"),
        ("consumer.limit", _) if is_outer => format!("{amount} outer rows"),
        ("consumer.limit", _) => format!("LIMIT {amount}"),
        ("cache.heap", "cold" | "cached") => format!("a {word} {table}"),
        ("cache.heap", "os") => format!("the {table} in the kernel's cache"),
        ("cache.heap", _) if is_number => format!("{amount} of the {table} cached"),
        (setting, _) if setting.starts_with("postgres.") => format!("{} {amount}", &setting["postgres.".len()..]),
        _ if is_outer => format!("{key} {amount}"),
        ("cache.misses", "device") => "no misses in the kernel's cache".into(),
        ("cache.misses", "os") => "all misses in the kernel's cache".into(),
        ("cache.misses", _) => format!("{amount} of the misses in the kernel's cache"),
        ("cache.index", "cold" | "cached") => format!("a {word} index"),
        ("workload.layout", _) => format!("a {word} layout"),
        ("workload.run_pages", _) => format!("runs of {amount} pages"),
        ("workload.cycles", _) => format!("{amount} cycles"),
        ("workload.period", _) => format!("a period of {amount}"),
        ("workload.direction", _) => format!("a {word} scan"),
        ("workload.rows", _) => format!("{amount} rows in the {table}"),
        ("workload.rows_per_page", _) if amount == "1" => "one row on a page".into(),
        ("workload.rows_per_page", _) => format!("{amount} rows on a page"),
        ("scan.stream_flags", _) if amount == "[]" => "a stream without flags".into(),
        ("scan.stream_flags", _) => {
            format!("the stream flags {}", amount.replace(['[', ']', '"'], "").replace(", ", "|"))
        }
        ("scan.local_pins", _) => format!("a temporary table that allows {amount} pins"),
        ("scan.strategy_pins", _) => format!("a strategy that allows {amount} pins"),
        ("scan.entries", _) => format!("{amount} rows in its range"),
        ("consumer.stop_after", _) => format!("a stop after {amount} rows"),
        ("consumer.restore_every", _) => format!("{amount} rows between restores"),
        ("consumer.all_visible", _) if is_number => format!("{amount} of the pages all-visible"),
        ("probes.entries", _) if is_number => format!("{amount} matches for each key"),
        ("probes.taken", _) if is_number => format!("{amount} of a key's matches taken"),
        (taken, _) if taken.starts_with("probes.taken") => "a varying number of matches taken".into(),
        ("probes.keys", _) => format!("{word} keys"),
        ("probes.repeats", _) => format!("{amount} of the keys repeated"),
        ("scan.parallel_workers", _) => format!("{amount} parallel workers"),
        ("cache.index", "os") => "the index in the kernel's cache".into(),
        ("client.count", _) => format!("{amount} other backends"),
        _ => format!("{key} {amount}"),
    })
}

pub fn listed(mut phrases: Vec<String>) -> String {
    let last = phrases.pop().unwrap_or_default();
    if phrases.is_empty() { last } else { format!("{} and {last}", phrases.join(", ")) }
}
