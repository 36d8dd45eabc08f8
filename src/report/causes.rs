//! What limited a run, in a sentence.

use crate::base::format::{percent, plural, scan_name};
use crate::base::units::{BLOCK_BYTES, significant};
use crate::engine::Metrics;
use crate::store::{Measured, Run, ScanRun};
use crate::study::causes::Cause::{self, *};
use crate::study::causes::HARDLY_AHEAD;

/// A second cause is named if it takes this share of the time.
const NOTABLE: f64 = 0.2;

impl Cause {
    pub fn name(self, m: &Metrics) -> &'static str {
        match self {
            Cpu => "CPU",
            Cores => "the cores",
            Synchronous if m.streams == 0 && m.server.is_none() => "reads one at a time",
            Synchronous => "reads that the backend performed itself",
            Distance if m.achieved_distance.max(m.mean_pinned) < HARDLY_AHEAD => "a collapsed distance",
            Distance => "the distance",
            Stopped if m.yields + m.pauses == 0 => "a full batch queue",
            Stopped if m.yields >= m.pauses => "yielding",
            Stopped => "the batch queue",
            Pins => "the pin limit",
            Slots => "I/O slots",
            Handles => "I/O handles",
            Workers => "the I/O workers",
            Device => "the device",
            Ending if m.wasted_heap_blocks == 0 => "the last reads of a scan",
            Ending => "closing and resetting the stream",
            Leaves if m.server.is_some() => "index reads",
            Leaves => "leaf reads",
            LookAhead => "its own look-ahead",
            RunningReads if m.server.is_some() => "locks and timers",
            RunningReads => "hidden waits",
            Parallel => "the other processes of the scan",
        }
    }

    /// Results of the first release lack the figures on the device and the achieved distance, which then read 0.
    fn evidence(self, m: &Metrics) -> Option<String> {
        Some(match self {
            Synchronous | RunningReads if m.server.is_some() => return None,
            LookAhead => format!(
                "it waited for reads that had not queued anywhere, with {:.1} in flight on average",
                m.own_queue_depth
            ),
            Cpu => {
                let overhead = Some((m.io_cpu_ms + m.prefetch_cpu_ms) / m.cpu_ms).filter(|share| *share >= NOTABLE)?;
                format!("{} of that goes on I/O calls and the stream", percent(overhead))
            }
            Cores => "it was ready to run while other processes had them all".into(),
            Synchronous => (m.streams == 0).then(|| "it never created a stream".into())?,
            Distance => {
                let ahead = Some(m.achieved_distance).filter(|ahead| *ahead > 0.0).unwrap_or(m.mean_pinned);
                let (ahead, waits, reads) = (significant(ahead, 3), m.stream_waits, m.stream_reads);
                let resets = if m.resets > 0 { format!(", over {}", plural(m.resets, "reset")) } else { String::new() };
                format!(
                    "the policy held look-ahead back while I/O slots were free. It averaged {ahead} blocks{resets}, \
                     and {waits} of {reads} reads were waited for"
                )
            }
            Stopped if m.yields + m.pauses == 0 => format!("the stream drained for {}", plural(m.resets, "reset")),
            Stopped if m.yields >= m.pauses => {
                format!(
                    "the stream drained {}, and reads averaged {:.1} blocks",
                    plural(m.yields, "time"),
                    m.stream_read_size
                )
            }
            Stopped => format!("look-ahead paused {}", plural(m.pauses, "time")),
            Pins => format!("the stream held all the buffers that it may, {} at the most", m.peak_pinned),
            Slots => {
                format!(
                    "it had as many open reads as effective_io_concurrency allows, {:.0} on average. A read stays open \
                     until its block is used",
                    m.mean_open_reads
                )
            }
            Handles => "all that io_max_concurrency allows were taken".into(),
            Workers => "all were busy, and reads queued for them".into(),
            Device if m.device_reads == 0 => "reads queued there".into(),
            Device => {
                let a_second = |count: u64| count as f64 * 1e3 / m.elapsed_ms;
                let (reads, megabytes) = (a_second(m.device_reads), a_second(m.device_blocks_read * BLOCK_BYTES) / 1e6);
                let (depth, own) = (m.mean_queue_depth, m.own_queue_depth);
                let share =
                    if own < 0.9 * depth { format!(" of which {own:.1} were this scan's,") } else { String::new() };
                format!("reads queued there, {depth:.1} on average,{share} at {reads:.0} IOPS and {megabytes:.0} MB/s")
            }
            Ending if m.wasted_heap_blocks == 0 => return None,
            Ending => format!("it read {} that nobody used", plural(m.wasted_heap_blocks, "block")),
            Leaves if m.index_blocks_read == 0 => "it waited for pages that other backends were reading".into(),
            Leaves => format!("it read {}", plural(m.index_blocks_read, "index page")),
            RunningReads => "look-ahead waited for running reads, which EXPLAIN does not show".into(),
            Parallel => "it waited for them to start, to pass on a leaf or to end".into(),
        })
    }
}

/// The figures of a run, and of each of its scans if it has joins.
#[derive(Clone, Copy)]
pub struct Figures<'a> {
    pub whole: &'a Metrics,
    pub scans: &'a [ScanRun],
}

impl<'a> From<&'a Run> for Figures<'a> {
    fn from(run: &'a Run) -> Self {
        Self { whole: &run.metrics, scans: &run.scans }
    }
}

impl<'a> From<&'a Measured> for Figures<'a> {
    fn from(measured: &'a Measured) -> Self {
        Self { whole: &measured.metrics, scans: &measured.scans }
    }
}

/// Says what limited the run.
pub fn sentence(run: Figures) -> String {
    let scans = run.scans.iter().map(|scan| &scan.metrics).enumerate();
    match scans.max_by(|a, b| a.1.process_ms().total_cmp(&b.1.process_ms())) {
        Some((scan_number, m)) => {
            let share = percent(m.process_ms() / run.whole.process_ms().max(1e-9));
            format!(
                "The {} takes {share} of the time, and is limited by {}",
                scan_name(scan_number, run.scans.len()),
                limit(m, "its")
            )
        }
        None => format!("Limited by {}", limit(run.whole, "the")),
    }
}

/// The name alone of what limited it.
pub fn chief(m: &Metrics) -> &'static str {
    Cause::ranked(m)[0].name(m)
}

fn limit(m: &Metrics, whose: &str) -> String {
    let [first, second, ..] = Cause::ranked(m);
    let share = |cause: Cause| cause.time(m) / m.process_ms().max(1e-9);
    let evidence = first.evidence(m).map_or(String::new(), |evidence| format!(": {evidence}"));
    let mut text = format!("{} ({} of {whose} time){evidence}.", first.name(m), percent(share(first)));
    if share(second) > share(first) {
        text += &format!(" Its computing ({}) overlaps with the reads.", percent(share(second)));
    } else if share(second) >= NOTABLE {
        text += &format!(" Then comes {} ({}).", second.name(m), percent(share(second)));
    }
    text
}
