//! What happened along the scan, in a bounded amount of memory.

use super::LoopProfile;
use crate::base::units::{Extent, Nanos};
use crate::engine::clock::{Clock, LOG_LIMIT, Wait};

const SLICES: u64 = 100;
/// The look-ahead is kept at full detail for a plot this many pixels wide.
const PIXELS: u64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Counters,
    /// Also averages over slices of the scan.
    Slices,
    /// Also each wait, device read and change of distance.
    Events,
    /// Also what an error needs for its [`LastMoments`](super::LastMoments), in every backend.
    Calls,
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceRead {
    pub extent: Extent,
    pub arrival: Nanos,
    pub end: Nanos,
}

/// A stretch of the scan.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub first_row: u64,
    pub end_row: u64,
    /// The least look-ahead achieved, leaving out the calls to a stopped stream. It is 0 without a stream.
    pub least_ahead: Option<u32>,
    /// The scan's own, at the device.
    pub reads_in_flight: f64,
    /// The share of the slice's time spent waiting, for the heap or the index.
    pub stalled: f64,
}

/// The totals when the open slice began, and its samples so far.
#[derive(Clone, Default)]
struct OpenSlice {
    row: u64,
    time: Nanos,
    waited: Nanos,
    queue_integral: f64,
    least_ahead: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Timeline {
    pub slices: Vec<Slice>,
    /// The look-ahead achieved at each block switch, by row. Of the switches on one pixel, the extremes are kept.
    pub ahead: Vec<(u64, u32)>,
    pub loops: LoopProfile,
    /// Only a backend's first scan has the waits and the device's reads. They are the whole backend's.
    pub waits: Vec<(Wait, Nanos, Nanos)>,
    pub device_reads: Vec<DeviceRead>,
    pub distances: Vec<(Nanos, u32)>,
    pub elapsed: Nanos,
    /// It is a whole server's, and so has no look-ahead.
    pub is_of_server: bool,
    logs_events: bool,
    slice_rows: u64,
    pixel_rows: u64,
    open: OpenSlice,
}

impl Timeline {
    pub(in crate::engine) fn new(planned_rows: u64, detail: Detail) -> Self {
        let planned_rows = planned_rows.max(1);
        let (slice_rows, pixel_rows) = (planned_rows.div_ceil(SLICES), planned_rows.div_ceil(PIXELS));
        Self { slice_rows, pixel_rows, logs_events: detail >= Detail::Events, ..Self::default() }
    }

    pub(super) fn of_server(rows: u64) -> Self {
        Self { is_of_server: true, ..Self::new(rows, Detail::Slices) }
    }

    /// For a run that has failed.
    pub(in crate::engine) fn until_now(clock: &mut Clock, device_reads: Vec<DeviceRead>) -> Self {
        Self { waits: clock.log.take().unwrap_or_default(), device_reads, elapsed: clock.now(), ..Self::default() }
    }

    /// A log of events has reached its limit, and so ends before the run does.
    pub fn is_truncated(&self) -> bool {
        [self.waits.len(), self.device_reads.len(), self.distances.len()].contains(&LOG_LIMIT)
    }

    pub(in crate::engine) fn begin_loop(&mut self, clock: &Clock) {
        self.loops.begin_loop(clock.times.all_waits());
    }

    pub(in crate::engine) fn sample(
        &mut self,
        row: u64,
        ahead: u32,
        distance: Option<u32>,
        clock: &Clock,
        queue_integral: impl FnOnce() -> f64,
    ) {
        let waited = clock.times.all_waits();
        self.loops.note_switch(ahead, waited);
        self.reach(row, clock.now(), waited, queue_integral);
        self.open.least_ahead = self.open.least_ahead.into_iter().chain(distance.map(|_| ahead)).min();
        self.trace_look_ahead(row, ahead);
        let distance = distance.unwrap_or(0);
        let changed = self.distances.last().is_none_or(|(_, last)| *last != distance);
        if self.logs_events && changed && self.distances.len() < LOG_LIMIT {
            self.distances.push((clock.now(), distance));
        }
    }

    pub(super) fn reach(&mut self, row: u64, now: Nanos, waited: Nanos, queue_integral: impl FnOnce() -> f64) {
        if row >= self.open.row + self.slice_rows {
            self.end_slice(row, now, waited, queue_integral());
        }
    }

    fn trace_look_ahead(&mut self, row: u64, ahead: u32) {
        let (pixel, kept) = (row / self.pixel_rows, self.ahead.len());
        self.ahead.push((row, ahead));
        // If three points fall on one pixel, the one with the middle value cannot be seen.
        if kept >= 2 && self.ahead[kept - 2].0 / self.pixel_rows == pixel {
            let mut indexes = [kept - 2, kept - 1, kept];
            indexes.sort_by_key(|index| self.ahead[*index].1);
            self.ahead.remove(indexes[1]);
        }
    }

    fn end_slice(&mut self, row: u64, now: Nanos, waited: Nanos, queue_integral: f64) {
        let next = OpenSlice { row, time: now, waited, queue_integral, ..OpenSlice::default() };
        let open = std::mem::replace(&mut self.open, next);
        let time = (now - open.time).as_f64().max(1.0);
        self.slices.push(Slice {
            first_row: open.row,
            end_row: row,
            least_ahead: open.least_ahead,
            reads_in_flight: (queue_integral - open.queue_integral).max(0.0) / time,
            stalled: (waited - open.waited).as_f64() / time,
        });
    }

    pub(in crate::engine) fn close(&mut self, rows: u64, clock: &mut Clock, waited: Nanos, queue_integral: f64) {
        self.loops.add_wait(waited);
        self.end_slice(rows, clock.now(), waited, queue_integral);
        self.waits = clock.log.take().unwrap_or_default();
        self.elapsed = clock.now();
    }
}
