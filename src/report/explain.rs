//! Each run as EXPLAIN ANALYZE would show it.

use crate::engine::Metrics;
use crate::engine::config::{JoinKind, ScanSettings};
use crate::scenario::Scenario;
use crate::store::Run;
use crate::study::grid::Grid;

pub fn text(grid: &Grid) -> String {
    let mut texts = Vec::new();
    for (point, cells) in &grid.points {
        let scenario = grid.results.scenario.at(grid.params(*point));
        texts.extend(cells.iter().flat_map(|cell| &cell.runs).map(|run| plans(&scenario, run)));
    }
    texts.join("\n")
}

/// The top level's plan, and then each client's.
fn plans(scenario: &Scenario, run: &Run) -> String {
    let params = if run.params.is_empty() { String::new() } else { format!(", {}", run.params) };
    let repeat = if scenario.repeats == 1 { String::new() } else { format!(", repeat {}", run.repeat) };
    let own = match run.scans.len() {
        _ if run.metrics.server.is_some() => of_server(scenario, &run.metrics),
        0 => lone_scan(&node_name(&scenario.main.scan), &run.metrics),
        scans => join(scenario, run, scenario.joins.len().min(scans - 1)),
    };
    let mut text = format!("-- {}{params}{repeat}\n{}", run.policy, statement(own, &run.metrics));
    let entries = scenario.clients.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.count as usize));
    for ((number, client), entry) in (1..).zip(&run.clients).zip(entries) {
        let plan = statement(lone_scan(&node_name(&entry.query.scan), &client.metrics), &client.metrics);
        text += &format!("\n-- client {number} beside {}\n{plan}", run.policy);
    }
    text
}

/// A whole server's figures are known only for all of its plan together.
fn of_server(scenario: &Scenario, m: &Metrics) -> Vec<String> {
    let plan = super::server::plan_of(m);
    let heading = match &scenario.statement {
        Some(statement) if plan.is_empty() => statement.written.clone(),
        Some(_) => plan.join("\n"),
        None => plan.join(", "),
    };
    scan(heading, m)
}

fn node_name(scan: &ScanSettings) -> String {
    let name = scan.kind.node_name();
    if scan.parallel_workers > 0 { format!("Parallel {name}") } else { name.into() }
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
fn join(scenario: &Scenario, run: &Run, number: usize) -> Vec<String> {
    if number == 0 {
        return joined_scan(&node_name(&scenario.main.scan), &run.scans[0].metrics);
    }
    let entry = &scenario.joins[number - 1];
    let name = if entry.settings.kind == JoinKind::Merge { "Merge Join" } else { "Nested Loop" };
    let sum = |figure: fn(&Metrics) -> u64| {
        run.scans[..=number].iter().fold(0u64, |sum, scan| sum.saturating_add(figure(&scan.metrics)))
    };
    let hits = sum(|m| m.explained_hits().saturating_add(m.reset_hits));
    let reads = sum(|m| m.explained_reads().saturating_add(m.reset_blocks_read));
    let inner = joined_scan(&node_name(&entry.inner.scan), &run.scans[number].metrics);
    let children = [join(scenario, run, number - 1), inner].into_iter().flat_map(|child| {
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
    let server = m.server.as_ref();
    if m.explained_reads() > 0 && server.is_none() {
        lines.push(format!("  I/O Timings: shared read={:.3}", m.io_time_ms));
    }
    if server.is_some_and(|server| !server.has_stream_means) {
        return lines;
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
