//! What happened along the scan, in a bounded amount of memory.

use crate::base::units::{Extent, Nanos};
use crate::engine::clock::{Clock, LOG_LIMIT, Wait};

const SLICES: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Counters,
    /// Also averages over slices of the scan.
    Slices,
    /// Also each wait, device read and change of distance.
    Events,
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceRead {
    pub extent: Extent,
    pub arrival: Nanos,
    pub end: Nanos,
}

/// A stretch of the scan. Distances are 0 without a stream and while it is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub first_row: u64,
    pub end_row: u64,
    pub mean_distance: f64,
    /// Leaves out the calls to a stopped stream.
    pub least_distance: Option<u32>,
    pub reads_in_flight: f64,
    /// The share of the slice's time spent waiting, for the heap or the index.
    pub stalled: f64,
}

/// The totals when the open slice began, and its samples so far.
#[derive(Default)]
struct OpenSlice {
    row: u64,
    time: Nanos,
    waited: Nanos,
    queue_integral: f64,
    distance_sum: u64,
    samples: u64,
    least_distance: Option<u32>,
}

#[derive(Default)]
pub struct Timeline {
    pub slices: Vec<Slice>,
    pub waits: Vec<(Wait, Nanos, Nanos)>,
    pub device_reads: Vec<DeviceRead>,
    pub distances: Vec<(Nanos, u32)>,
    pub elapsed: Nanos,
    logs_events: bool,
    slice_rows: u64,
    open: OpenSlice,
}

impl Timeline {
    pub(in crate::engine) fn new(planned_rows: u64, detail: Detail) -> Self {
        Self { slice_rows: planned_rows.div_ceil(SLICES), logs_events: detail == Detail::Events, ..Self::default() }
    }

    /// A log of events has reached its limit, and so ends before the run does.
    pub fn is_truncated(&self) -> bool {
        [self.waits.len(), self.device_reads.len(), self.distances.len()].contains(&LOG_LIMIT)
    }

    #[inline(never)]
    pub(in crate::engine) fn sample(
        &mut self,
        row: u64,
        distance: Option<u32>,
        clock: &Clock,
        queue_integral: impl FnOnce() -> f64,
    ) {
        if row >= self.open.row + self.slice_rows {
            self.end_slice(row, clock, queue_integral());
        }
        self.open.least_distance = self.open.least_distance.into_iter().chain(distance).min();
        let distance = distance.unwrap_or(0);
        self.open.distance_sum += u64::from(distance);
        self.open.samples += 1;
        let changed = self.distances.last().is_none_or(|(_, last)| *last != distance);
        if self.logs_events && changed && self.distances.len() < LOG_LIMIT {
            self.distances.push((clock.now(), distance));
        }
    }

    fn end_slice(&mut self, row: u64, clock: &Clock, queue_integral: f64) {
        let waited = clock.now() - clock.cpu();
        let next = OpenSlice { row, time: clock.now(), waited, queue_integral, ..OpenSlice::default() };
        let open = std::mem::replace(&mut self.open, next);
        let time = (clock.now() - open.time).as_f64().max(1.0);
        self.slices.push(Slice {
            first_row: open.row,
            end_row: row,
            mean_distance: open.distance_sum as f64 / open.samples.max(1) as f64,
            least_distance: open.least_distance,
            reads_in_flight: (queue_integral - open.queue_integral).max(0.0) / time,
            stalled: (waited - open.waited).as_f64() / time,
        });
    }

    pub(in crate::engine) fn close(
        &mut self,
        rows: u64,
        clock: &mut Clock,
        queue_integral: f64,
        reads: Vec<DeviceRead>,
    ) {
        self.end_slice(rows, clock, queue_integral);
        (self.waits, self.device_reads, self.elapsed) = (clock.log.take().unwrap_or_default(), reads, clock.now());
    }
}
