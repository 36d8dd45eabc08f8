//! Each run as EXPLAIN ANALYZE shows it in the mails.

use crate::engine::Metrics;
use crate::scenario::describe_params;
use crate::study::grid::Grid;

pub fn text(grid: &Grid) -> String {
    let runs = grid.points.values().flatten().flat_map(|cell| &cell.0).map(|run| {
        let params = if run.params.is_empty() { String::new() } else { format!(", {}", describe_params(&run.params)) };
        let repeat = if grid.results.repeats() == 1 { String::new() } else { format!(", repeat {}", run.repeat) };
        format!("-- {}{params}{repeat}\n{}\n", run.policy, plan(&run.metrics).join("\n"))
    });
    runs.collect::<Vec<_>>().join("\n")
}

fn plan(m: &Metrics) -> Vec<String> {
    let mut lines = vec![format!("Index Scan (actual rows={})", m.rows)];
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
        ("hit", m.heap_hits.saturating_add(m.index_hits)),
        ("read", m.heap_blocks_read.saturating_add(m.index_blocks_read)),
    ];
    let shown: Vec<_> =
        buffers.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}={count}")).collect();
    lines.push(format!("  Buffers: shared {}", shown.join(" ")));
    if buffers[1].1 > 0 {
        lines.push(format!("  I/O Timings: shared read={:.3}", m.io_time_ms));
    }
    // Version 19's EXPLAIN (IO).
    if m.peak_pinned > 0 {
        lines.push(format!("  Prefetch: avg={:.2} max={} capacity={}", m.mean_pinned, m.peak_pinned, m.pin_capacity));
    }
    if m.stream_reads > 0 {
        let (count, waits, size, open) = (m.stream_reads, m.stream_waits, m.stream_read_size, m.mean_open_reads);
        lines.push(format!("  I/O: count={count} waits={waits} size={size:.2} in-progress={open:.2}"));
    }
    lines.push(format!("Execution Time: {:.3} ms", m.elapsed_ms));
    lines
}
