//! SQL that builds a case's table on a real server, and runs its scan.

use serde_json::Value as Json;

use crate::scenario::node::value_text;

/// A heap page's room for tuples, a line pointer, and a tuple's header with the key and the padding's length.
const PAGE_ROOM: u64 = 8168;
const LINE_POINTER: u64 = 4;
const TUPLE_OVERHEAD: u64 = 36;
const TABLE: &str = "prefetch_case";

/// `scenario` has every key filled in. Only its numbers and fixed words are used, so no user's text becomes SQL.
pub fn sql(scenario: &Json) -> String {
    if scenario.get("join").is_some() {
        return "-- No SQL builds this join.".into();
    }
    let Some(table) = table(&scenario["workload"]) else {
        return "-- No SQL builds this layout. For a trace, time the scan on the\n-- table that it was taken from."
            .into();
    };
    [table, cache(scenario), settings(scenario), query(scenario)].concat().join("\n")
}

fn table(workload: &Json) -> Option<Vec<String>> {
    let number = |key: &str| workload[key].as_f64().unwrap_or(1.0);
    let (rows, per_page) = (workload["rows"].as_u64()?, workload["rows_per_page"].as_u64()?);
    let runs = |rows: f64| format!("hashint8(i / {rows})::int8 * {rows} + i % {rows}");
    let key = match workload["layout"].as_str()? {
        "sequential" => "i".into(),
        "random" => "hashint8(i)".into(),
        "cyclic" => format!("i % {}", (rows as f64 / number("cycles")).ceil()),
        "periodic" => format!("(i + 1) * {} % {rows}", number("jump")),
        "shuffle" => {
            let (copies, keys, rows) = (number("copies"), number("key_scatter"), number("row_scatter"));
            let together =
                (keys > 0.0).then(|| format!("\n    + {} * (hashint8(i / {copies}) & 1023) / 1024.0", copies * keys));
            format!("i + {rows} * random(){}", together.unwrap_or_default())
        }
        "runs" => runs(number("run_pages") * per_page as f64),
        "miss-pattern" => runs(per_page as f64),
        _ => return None,
    };
    let padding = ((PAGE_ROOM / per_page).saturating_sub(LINE_POINTER) / 8 * 8).saturating_sub(TUPLE_OVERHEAD);
    Some(vec![
        format!("CREATE TABLE {TABLE} (k int8, pad text STORAGE PLAIN);"),
        format!(
            "INSERT INTO {TABLE}\n  SELECT {key}, repeat('x', {padding})\n  FROM generate_series(0::int8, {}) i;",
            rows - 1
        ),
        format!("CREATE INDEX {TABLE}_k ON {TABLE} (k);\nVACUUM (FREEZE, ANALYZE) {TABLE};"),
    ])
}

fn cache(scenario: &Json) -> Vec<String> {
    let mut lines = vec![
        "-- Before each run, with pg_buffercache and pg_prewarm:".to_owned(),
        format!("SELECT pg_buffercache_evict_relation('{TABLE}'),\n  pg_buffercache_evict_relation('{TABLE}_k');"),
        "-- Then, as root: sync; echo 1 > /proc/sys/vm/drop_caches".into(),
    ];
    let cache = &scenario["cache"];
    for (relation, state) in [(format!("{TABLE}_k"), &cache["index"]), (TABLE.into(), &cache["heap"])] {
        let mode = [("cached", "buffer"), ("os", "read")].into_iter().find(|(word, _)| state == word);
        lines.extend(mode.map(|(_, mode)| format!("SELECT pg_prewarm('{relation}', '{mode}');")));
    }
    let pattern = if scenario["workload"]["layout"] == "miss-pattern" { &scenario["workload"] } else { &cache["heap"] };
    let number = |key: &str| pattern[key].as_u64();
    // n counts the pages in the order that the scan first meets them.
    let is_cached = match (pattern.as_f64(), number("period"), number("hits").zip(number("misses")), number("pages")) {
        (Some(share), ..) => format!("random() < {share}"),
        (_, Some(period), ..) => format!("n > {0} AND (n - {0}) % {period} <> 0", number("cold_prefix").unwrap_or(0)),
        (_, _, Some((hits, misses)), _) => format!("(n - 1) % {} < {hits}", hits + misses),
        (.., Some(pages)) => format!("random() < least(n / {pages}.0, 1) * {}", pattern["fraction"]),
        _ if pattern.is_string() => return lines,
        _ => return [lines, vec!["-- The case's pattern of cached pages has no SQL here.".into()]].concat(),
    };
    let warm = format!(
        "CREATE TABLE {TABLE}_warm AS SELECT b FROM (\n  SELECT b, row_number() OVER (ORDER BY min(k)) n\n  FROM {TABLE},\n    \
         LATERAL (SELECT (ctid::text::point)[0]::int8) p(b)\n  GROUP BY b) pages WHERE {is_cached};"
    );
    lines.insert(0, warm);
    lines.push(format!("SELECT count(pg_prewarm('{TABLE}', 'buffer', 'main', b, b))\n  FROM {TABLE}_warm;"));
    lines
}

fn settings(scenario: &Json) -> Vec<String> {
    let postgres = &scenario["postgres"];
    let fixed = ["io_method", "io_workers", "io_min_workers", "io_max_workers", "shared_buffers"].into_iter();
    let fixed = fixed.filter_map(|key| Some(format!("{key} = {}", value_text(postgres.get(key)?))));
    let fixed: Vec<String> =
        fixed.chain((postgres["direct_io"] == true).then(|| "debug_io_direct = data".into())).collect();
    let latency = &scenario["device"]["latency"];
    let latency = latency
        .as_str()
        .or(latency["mean"].as_str())
        .map_or(String::new(), |time| format!(" The device takes about {time} for a read."));
    let remark = textwrap::fill(&format!("In postgresql.conf: {}.{latency}", fixed.join(", ")), 64);
    let kind = &scenario["scan"]["kind"];
    let scans = [("index", "indexscan"), ("bitmap", "bitmapscan"), ("sequential", "seqscan")];
    let mut lines = vec![textwrap::indent(&remark, "-- ")];
    lines
        .extend(scans.iter().filter(|(word, _)| kind != word).map(|(_, switch)| format!("SET enable_{switch} = off;")));
    lines.push(format!("SET effective_io_concurrency = {};", postgres["effective_io_concurrency"]));
    lines.push(format!("SET max_parallel_workers_per_gather = {};", scenario["scan"]["parallel_workers"]));
    lines
}

fn query(scenario: &Json) -> Vec<String> {
    let (consumer, kind) = (&scenario["consumer"], &scenario["scan"]["kind"]);
    let is_backward = scenario["workload"]["direction"] == "backward";
    let columns = if consumer.get("all_visible").is_some() { "k" } else { "*" };
    let limit = consumer["limit"].as_u64().or(consumer["stop_after"].as_u64());
    let limit = limit.map_or(String::new(), |rows| format!(" LIMIT {rows}"));
    let order = if kind != "index" {
        ""
    } else if is_backward {
        " ORDER BY k DESC"
    } else {
        " ORDER BY k"
    };
    let mut lines = Vec::new();
    let repeats = consumer["rescans"].as_u64().or(consumer["queries"].as_u64());
    let scan = match (repeats, scenario["scan"]["entries"].as_u64()) {
        (Some(repeats), _) => {
            lines.push(format!(
                "CREATE TABLE {TABLE}_keys AS\n  SELECT k AS first FROM {TABLE} ORDER BY random() LIMIT {repeats};"
            ));
            let side = if is_backward { "<=" } else { ">=" };
            format!(
                "SELECT * FROM {TABLE}_keys, LATERAL (\n  SELECT {columns} FROM {TABLE} WHERE k {side} first{order}{limit}) t"
            )
        }
        (None, Some(entries)) => {
            lines.push(format!("SELECT k AS last FROM {TABLE}\n  ORDER BY k OFFSET {} LIMIT 1 \\gset", entries - 1));
            format!("SELECT {columns} FROM {TABLE} WHERE k <= :last{order}{limit}")
        }
        _ if kind == "bitmap" => format!("SELECT {columns} FROM {TABLE} WHERE k IS NOT NULL{limit}"),
        _ => format!("SELECT {columns} FROM {TABLE}{order}{limit}"),
    };
    let remarks = [
        (consumer.get("restore_every").is_some(), "-- The case scans this as the inner side of a merge join."),
        (
            consumer["all_visible"].as_f64().is_some_and(|share| share < 1.0),
            "-- First update some rows, so that not every page is all-visible.",
        ),
        (scenario.get("client").is_some(), "-- The case has other backends running meanwhile."),
    ];
    if !lines.is_empty() {
        lines.push("-- That has read the table, so set the caches again.".into());
    }
    lines.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned()));
    lines.push(format!("EXPLAIN (ANALYZE, BUFFERS, TIMING OFF)\n  {scan};"));
    lines
}
