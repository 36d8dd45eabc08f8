//! What limited a run, in a sentence, worked out from its counters.

use crate::base::units::BLOCK_BYTES;
use crate::base::words::{percent, plural};
use crate::engine::Metrics;

/// A second cause is named if it takes this share of the time.
const NOTABLE: f64 = 0.2;

/// Below this mean, the stream is hardly ahead of its consumer.
const COLLAPSED: f64 = 4.0;

/// `off` is the same run without prefetching.
pub fn sentence(m: &Metrics, off: Option<&Metrics>) -> String {
    let causes = causes(m);
    let share = |ms: f64| ms / m.elapsed_ms.max(1e-9);
    let mut text = format!("Limited by {} ({} of the time){}.", causes[0].1, percent(share(causes[0].0)), causes[0].2);
    if share(causes[1].0) >= NOTABLE {
        text += &format!(" Next: {} ({}).", causes[1].1, percent(share(causes[1].0)));
    }
    if let Some(off) = off.filter(|off| m.elapsed_ms > 1.01 * off.elapsed_ms) {
        text += &format!(
            " It is {} slower than no prefetching: {}.",
            percent(m.elapsed_ms / off.elapsed_ms - 1.0),
            loss(m, off)
        );
    }
    text
}

/// What takes the most time in `m` beyond what it takes in `better`.
pub fn gap(m: &Metrics, better: &Metrics) -> &'static str {
    let gaps = unsorted_causes(m).into_iter().zip(unsorted_causes(better));
    let waits = gaps.map(|((time, name, _), (other, ..))| (time - other, name));
    waits.max_by(|a, b| a.0.total_cmp(&b.0)).map_or("CPU", |(_, name)| name)
}

/// The largest first.
fn causes(m: &Metrics) -> Vec<(f64, &'static str, String)> {
    let mut causes = unsorted_causes(m);
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    causes
}

/// Each cause's time, its name, and the evidence.
fn unsorted_causes(m: &Metrics) -> Vec<(f64, &'static str, String)> {
    let synchronous = match m.streams {
        0 => ("reads one at a time", ": it never created a stream".to_owned()),
        _ => ("reads that the backend performed itself", String::new()),
    };
    let distance = if m.mean_distance < COLLAPSED { "a collapsed distance" } else { "a short distance" };
    let resets = if m.resets > 0 { format!(", over {}", plural(m.resets, "reset")) } else { String::new() };
    let stopped = match (m.yields, m.pauses) {
        (0, 0) => ("a full batch queue", format!(": the stream drained for {}", plural(m.resets, "reset"))),
        (yields, pauses) if yields >= pauses => (
            "yielding",
            format!(
                ": the stream drained {}, and reads averaged {:.1} blocks",
                plural(yields, "time"),
                m.stream_read_size
            ),
        ),
        (_, pauses) => ("the batch queue", format!(": look-ahead paused {}", plural(pauses, "time"))),
    };
    let overhead = (m.io_cpu_ms + m.prefetch_cpu_ms) / m.cpu_ms.max(1e-9);
    let ending = match m.wasted_heap_blocks {
        0 => ("the last reads of a scan", String::new()),
        wasted => (
            "closing and resetting the stream",
            format!(": it waited for {} that nobody used", plural(wasted, "block")),
        ),
    };
    vec![
        (
            m.cpu_ms,
            "CPU",
            if overhead < NOTABLE {
                String::new()
            } else {
                format!(": {} of that goes on I/O calls and the stream", percent(overhead))
            },
        ),
        (m.wait_synchronous_ms, synchronous.0, synchronous.1),
        (
            m.wait_distance_ms,
            distance,
            format!(
                ": it averaged {:.2}{resets}, and {} of {} reads were waited for",
                m.mean_distance, m.stream_waits, m.stream_reads
            ),
        ),
        (m.wait_stopped_ms, stopped.0, stopped.1),
        (m.wait_pins_ms, "the pin limit", format!(": the stream may hold only {} buffers", m.pin_capacity)),
        (
            m.wait_slots_ms,
            "I/O slots",
            format!(": effective_io_concurrency allowed no more than the {:.0} open reads", m.mean_open_reads),
        ),
        (m.wait_workers_ms, "the I/O workers", ": all were busy, so more io_workers would help".into()),
        (m.wait_device_ms, "the device", {
            let a_second = |count: u64| (count as f64 + m.index_blocks_read as f64) * 1e3 / m.elapsed_ms.max(1e-9);
            let (reads, megabytes) = (a_second(m.heap_reads), a_second(m.heap_blocks_read) * BLOCK_BYTES as f64 / 1e6);
            let depth = m.mean_queue_depth;
            format!(": reads queued there, {depth:.1} deep on average, at {reads:.0} IOPS and {megabytes:.0} MB/s")
        }),
        (m.wait_ending_ms, ending.0, ending.1),
        (
            m.index_wait_ms,
            "leaf reads",
            format!(": {} were read one at a time", plural(m.index_blocks_read, "index page")),
        ),
        (m.hidden_wait_ms, "hidden waits", ": look-ahead waited for running reads, which EXPLAIN does not show".into()),
    ]
}

/// The largest reason for being slower than `off`.
pub fn loss(m: &Metrics, off: &Metrics) -> String {
    let leaves =
        m.cpu_ms - m.io_cpu_ms - m.prefetch_cpu_ms - (off.cpu_ms - off.io_cpu_ms) + m.index_wait_ms - off.index_wait_ms;
    let io = m.io_cpu_ms + m.heap_wait_ms + m.hidden_wait_ms - off.io_cpu_ms - off.heap_wait_ms;
    let wasted_share = m.wasted_heap_blocks as f64 / off.heap_blocks_read.max(1) as f64;
    if m.prefetch_cpu_ms >= leaves.max(io) {
        "setting up and running the stream costs more than it saves".into()
    } else if leaves >= io || wasted_share > 0.1 {
        let leaves = if m.wasted_leaves == 1 { "1 leaf".into() } else { format!("{} leaves", m.wasted_leaves) };
        format!("it fetched pages that were never used ({} read, {leaves})", plural(m.wasted_heap_blocks, "heap block"))
    } else {
        "each read pays for a hand-off or submission, and too little overlaps to earn that back".into()
    }
}
