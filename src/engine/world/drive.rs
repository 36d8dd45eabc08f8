//! One drive of the device: first come, first served, with a number of slots and caps on the rate of starts.
//!
//! Requests arrive in the order of time and none overtakes another, so a request's end is known on its arrival.

use super::ScanId;
use crate::base::ring::Ring;
use crate::base::units::Nanos;
use crate::engine::config::DeviceSettings;

#[derive(Clone, Copy)]
pub struct Request {
    pub arrival: Nanos,
    /// What it would take at an idle drive.
    pub alone: Nanos,
    /// How long the caps hold the next request back.
    pub spacing: Nanos,
    /// The drive reads its blocks anyway, so other requests do not slow it.
    pub is_read_ahead: bool,
    /// The scan that caused it, unless another program did.
    pub owner: Option<ScanId>,
}

#[derive(Default)]
pub struct Drive {
    /// Its requests in the order of their ends.
    present: Ring<(Nanos, Option<ScanId>)>,
    last_arrival: Nanos,
    /// The earliest start that the caps allow.
    next_start: Nanos,
}

impl Drive {
    /// The requests that it has at `now`.
    #[inline]
    pub fn occupancy(&mut self, now: Nanos) -> usize {
        while self.present.front().is_some_and(|(end, _)| *end <= now) {
            self.present.pop_front();
        }
        self.present.len()
    }

    /// Returns the request's end.
    #[inline(always)]
    pub fn serve(&mut self, settings: &DeviceSettings, request: Request) -> Nanos {
        debug_assert!(request.arrival >= self.last_arrival, "a request reached the device out of order");
        self.last_arrival = request.arrival;
        let (present, slots) = (self.occupancy(request.arrival), settings.queue_depth as usize);
        let slot_free = if present < slots { request.arrival } else { self.present.nth(present - slots).0 };
        let start = slot_free.max(self.next_start);
        self.next_start = start + request.spacing;
        let rivals = if request.is_read_ahead { 0 } else { present.min(slots - 1) as u64 };
        let end = start + request.alone + settings.per_concurrent_read * rivals;
        self.present.insert_sorted((end, request.owner), |(end, _)| *end);
        end
    }

    /// The end and the owner of each request that it may still have.
    pub fn requests(&self) -> impl Iterator<Item = &(Nanos, Option<ScanId>)> {
        self.present.iter()
    }
}
