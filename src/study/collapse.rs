//! Whether a run's look-ahead collapsed, worked out from its counters.

use super::causes::HARDLY_AHEAD;
use crate::engine::Metrics;
use crate::store::ScanRun;

/// A stream that makes fewer reads than this between two resets has had no time to grow.
const LEAST_READS: u64 = 8;

/// It has collapsed if it stayed hardly ahead, and that was what the scan chiefly waited for. There is no answer for a
/// run without a stream, or with too few reads. In a join, the scan that waited longest decides.
pub fn has_collapsed(whole: &Metrics, scans: &[ScanRun]) -> Option<bool> {
    let scans = scans.iter().map(|scan| &scan.metrics);
    let m = scans.max_by(|a, b| a.heap_wait_ms.total_cmp(&b.heap_wait_ms)).unwrap_or(whole);
    if let Some(server) = &m.server {
        let can_tell = server.has_stream_means && m.stream_reads >= LEAST_READS;
        let waits_ms = m.wait_look_ahead_ms() + m.wait_synchronous_ms;
        return can_tell.then_some(m.mean_pinned < HARDLY_AHEAD && waits_ms > m.heap_wait_ms / 2.0);
    }
    if m.streams == 0 || m.stream_reads < LEAST_READS * m.streams.max(m.resets) {
        return None;
    }
    // Results of the first release lack the achieved distance, which then reads 0.
    let ahead = if m.achieved_distance > 0.0 { m.achieved_distance } else { m.mean_pinned };
    Some(ahead < HARDLY_AHEAD && m.wait_distance_ms + m.wait_synchronous_ms > m.heap_wait_ms / 2.0)
}
