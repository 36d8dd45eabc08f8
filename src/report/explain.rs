//! Each run as EXPLAIN ANALYZE would show it.

use serde_json::Value as Json;

use crate::base::settings::{FromValue, same_word};
use crate::engine::Metrics;
use crate::engine::config::ScanKind;
use crate::scenario::describe_params;
use crate::scenario::node::value_text;
use crate::store::{Results, Run};
use crate::study::grid::Grid;

pub fn text(grid: &Grid) -> String {
    let runs = grid.points.values().flatten().flat_map(|cell| &cell.0).map(|run| {
        let params = if run.params.is_empty() { String::new() } else { format!(", {}", describe_params(&run.params)) };
        let repeat = if grid.results.repeats() == 1 { String::new() } else { format!(", repeat {}", run.repeat) };
        let name = |client: Option<&Json>| {
            let setting = |key: &str| {
                let swept = run.params.get(&format!("{}scan.{key}", if client.is_some() { "client." } else { "" }));
                swept.unwrap_or(&client.unwrap_or(&grid.results.scenario)["scan"][key])
            };
            node_name(setting("kind"), setting("parallel_workers"))
        };
        let own = match run.scans.len() {
            0 => lone_scan(&name(None), &run.metrics),
            scans => join(grid.results, run, &name(None), scans - 1),
        };
        let mut text = format!("-- {}{params}{repeat}\n{}", run.policy, statement(own, &run.metrics));
        for ((number, client), entry) in (1..).zip(&run.clients).zip(grid.results.client_entries(run)) {
            let plan = statement(lone_scan(&name(Some(entry)), &client.metrics), &client.metrics);
            text += &format!("\n-- client {number} beside {}\n{plan}", run.policy);
        }
        text
    });
    runs.collect::<Vec<_>>().join("\n")
}

fn node_name(kind: &Json, parallel_workers: &Json) -> String {
    let kind = ScanKind::KIND.parse(&value_text(kind)).map_or(ScanKind::Index, |word| ScanKind::from_value(&word));
    let name = kind.node_name();
    if parallel_workers.as_u64() > Some(0) { format!("Parallel {name}") } else { name.into() }
}

/// EXPLAIN prints before the streams are closed, so only its `Execution Time` includes that.
fn statement(plan: Vec<String>, m: &Metrics) -> String {
    format!("{}\nExecution Time: {:.3} ms\n", plan.join("\n"), m.elapsed_ms)
}

fn lone_scan(name: &str, m: &Metrics) -> Vec<String> {
    scan(format!("{name} (actual rows={})", m.rows), m)
}

fn joined_scan(name: &str, m: &Metrics) -> Vec<String> {
    scan(format!("{name} (actual rows={:.2} loops={})", m.rows as f64 / m.loops.max(1) as f64, m.loops), m)
}

/// The plan up to the join with this number. A join's `Buffers` also have what the resets of its scans pinned and read.
fn join(results: &Results, run: &Run, outer_name: &str, number: usize) -> Vec<String> {
    if number == 0 {
        return joined_scan(outer_name, &run.scans[0].metrics);
    }
    let setting = |key: &str| results.join_setting(run, number, key);
    let name = if same_word("merge", &value_text(setting("kind"))) { "Merge Join" } else { "Nested Loop" };
    let sum = |figure: fn(&Metrics) -> u64| {
        run.scans[..=number].iter().fold(0u64, |sum, scan| sum.saturating_add(figure(&scan.metrics)))
    };
    let hits = sum(|m| m.explained_hits().saturating_add(m.reset_hits));
    let reads = sum(|m| m.explained_reads().saturating_add(m.reset_blocks_read));
    let inner = joined_scan(&node_name(setting("scan.kind"), &Json::Null), &run.scans[number].metrics);
    let children = [join(results, run, outer_name, number - 1), inner].into_iter().flat_map(|child| {
        child.into_iter().enumerate().map(|(line, text)| format!("  {:4}{text}", if line == 0 { "->" } else { "" }))
    });
    [name.into(), buffers(hits, reads)].into_iter().chain(children).collect()
}

fn buffers(hits: u64, reads: u64) -> String {
    let shown = [("hit", hits), ("read", reads)].into_iter().filter(|(_, count)| *count > 0);
    format!("  Buffers: shared {}", shown.map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" "))
}

fn scan(heading: String, m: &Metrics) -> Vec<String> {
    let mut lines = vec![heading];
    if m.lookahead_samples > 0 {
        // The development counters count a yield as a pause.
        lines.push(format!(
            "  Prefetch: distance={:.3} count={} stalls={} skipped={} resets={} pauses={} ungets={} forwarded={}",
            m.lookahead_distance,
            m.lookahead_samples,
            m.stream_waits,
            m.skipped,
            m.resets,
            m.pauses.saturating_add(m.yields),
            m.ungets,
            m.forwarded
        ));
        let buckets = m.histogram.iter().take(32).enumerate().filter(|(_, samples)| **samples > 0);
        let buckets: Vec<_> =
            buckets.map(|(k, samples)| format!("[{},{}) => {samples}", 1u64 << k, 2u64 << k)).collect();
        lines.push(format!("            histogram {}", buckets.join(", ")));
    }
    lines.push(buffers(m.explained_hits(), m.explained_reads()));
    if m.explained_reads() > 0 {
        lines.push(format!("  I/O Timings: shared read={:.3}", m.io_time_ms));
    }
    // Version 19's EXPLAIN (IO).
    if m.peak_pinned > 0 {
        let capacity = if m.pin_capacity > 0 { format!(" capacity={}", m.pin_capacity) } else { String::new() };
        lines.push(format!("  Prefetch: avg={:.2} max={}{capacity}", m.mean_pinned, m.peak_pinned));
    }
    if m.stream_reads > 0 {
        let (count, waits, size, open) = (m.stream_reads, m.stream_waits, m.stream_read_size, m.mean_open_reads);
        lines.push(format!("  I/O: count={count} waits={waits} size={size:.2} in-progress={open:.2}"));
    }
    lines
}
