//! Each run as EXPLAIN ANALYZE would show it.

use serde_json::Value as Json;

use crate::base::settings::same_word;
use crate::engine::Metrics;
use crate::scenario::describe_params;
use crate::scenario::node::value_text;
use crate::study::grid::Grid;

pub fn text(grid: &Grid) -> String {
    let runs = grid.points.values().flatten().flat_map(|cell| &cell.0).map(|run| {
        let params = if run.params.is_empty() { String::new() } else { format!(", {}", describe_params(&run.params)) };
        let repeat = if grid.results.repeats() == 1 { String::new() } else { format!(", repeat {}", run.repeat) };
        let setting = |client: Option<&Json>, key: &str| {
            let swept = run.params.get(&format!("{}scan.{key}", if client.is_some() { "client." } else { "" }));
            swept.unwrap_or(&client.unwrap_or(&grid.results.scenario)["scan"][key]).clone()
        };
        let plan = |client, metrics| {
            plan(&node_name(&setting(client, "kind"), &setting(client, "parallel_workers")), metrics).join("\n")
        };
        let mut text = format!("-- {}{params}{repeat}\n{}\n", run.policy, plan(None, &run.metrics));
        for ((number, client), entry) in (1..).zip(&run.clients).zip(grid.results.client_entries(run)) {
            text += &format!("\n-- client {number} beside {}\n{}\n", run.policy, plan(Some(entry), &client.metrics));
        }
        text
    });
    runs.collect::<Vec<_>>().join("\n")
}

fn node_name(kind: &Json, parallel_workers: &Json) -> String {
    let names = [("bitmap", "Bitmap Heap Scan"), ("sequential", "Seq Scan")];
    let name =
        names.into_iter().find(|(word, _)| same_word(word, &value_text(kind))).map_or("Index Scan", |(_, name)| name);
    if parallel_workers.as_u64() > Some(0) { format!("Parallel {name}") } else { name.into() }
}

/// EXPLAIN prints before the stream is closed, so only its `Execution Time` includes that.
fn plan(node: &str, m: &Metrics) -> Vec<String> {
    let mut lines = vec![format!("{node} (actual rows={})", m.rows)];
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
    let buffers = [
        ("hit", m.heap_hits.saturating_add(m.index_hits).saturating_sub(m.closing_hits)),
        ("read", m.heap_blocks_read.saturating_add(m.index_blocks_read).saturating_sub(m.closing_blocks_read)),
    ];
    let shown: Vec<_> =
        buffers.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}={count}")).collect();
    lines.push(format!("  Buffers: shared {}", shown.join(" ")));
    if buffers[1].1 > 0 {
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
    lines.push(format!("Execution Time: {:.3} ms", m.elapsed_ms));
    lines
}
