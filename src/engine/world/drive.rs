//! One drive of the device: first come, first served, with a number of slots and caps on the rate of starts.
//!
//! Requests arrive in the order of time and none overtakes another, so a request's end is known on its arrival. Only
//! the report of that end may come later, with the rest of its batch.

use super::ScanId;
use crate::base::ring::Ring;
use crate::base::units::Nanos;
use crate::engine::config::DeviceSettings;

#[derive(Clone, Copy)]
pub struct Request {
    pub arrival: Nanos,
    /// What it would take at an idle drive.
    pub alone: Nanos,
    /// The part of that which is for its further blocks.
    pub transfer: Nanos,
    /// How long the caps hold the next request back.
    pub spacing: Nanos,
    /// The drive reads its blocks anyway, so other requests do not slow it.
    pub is_read_ahead: bool,
    /// The scan that caused it, unless another program did.
    pub owner: Option<ScanId>,
}

pub struct Served {
    pub end: Nanos,
    /// It is reported together with the request before it.
    pub joins_batch: bool,
}

#[derive(Default)]
pub struct Drive {
    /// Its requests in the order of their ends.
    present: Ring<(Nanos, Option<ScanId>)>,
    last_arrival: Nanos,
    /// The earliest start that the caps allow.
    next_start: Nanos,
    /// The requests of its latest batch.
    in_batch: u32,
    /// In batches, the end of the server's latest request.
    server_end: Nanos,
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

    #[inline(always)]
    pub fn serve(&mut self, settings: &DeviceSettings, request: Request) -> Served {
        debug_assert!(request.arrival >= self.last_arrival, "a request reached the device out of order");
        self.last_arrival = request.arrival;
        let served = match settings.per_batched_read {
            None => Served { end: self.serve_in_slot(settings, request), joins_batch: false },
            Some(per_read) => self.serve_in_batch(per_read, settings.queue_depth, request),
        };
        self.present.insert_sorted((served.end, request.owner), |(end, _)| *end);
        served
    }

    #[inline(always)]
    fn serve_in_slot(&mut self, settings: &DeviceSettings, request: Request) -> Nanos {
        let (present, slots) = (self.occupancy(request.arrival), settings.queue_depth as usize);
        let slot_free = if present < slots { request.arrival } else { self.present.nth(present - slots).0 };
        let start = slot_free.max(self.next_start);
        self.next_start = start + request.spacing;
        let rivals = if request.is_read_ahead { 0 } else { present.min(slots - 1) as u64 };
        start + request.alone + settings.per_concurrent_read * rivals
    }

    /// One thread of a virtual machine's host takes requests until it finds none, or until a cap stops it.
    #[inline(never)]
    fn serve_in_batch(&mut self, per_read: Nanos, largest_batch: u32, request: Request) -> Served {
        let present = self.occupancy(request.arrival);
        let free_at = if present == 0 { request.arrival } else { self.present.nth(present - 1).0 };
        let allowed = request.arrival.max(self.next_start);
        self.next_start = allowed + request.spacing;
        // Other programs' reads never hold a report back, so they must not spare the server's their latency either.
        let is_awake = if request.owner.is_some() { request.arrival < self.server_end } else { present > 0 };
        let follows = is_awake && self.in_batch < largest_batch;
        self.in_batch = if follows { self.in_batch + 1 } else { 1 };
        let time = if follows { per_read + request.transfer } else { request.alone };
        let end = free_at.max(allowed) + time;
        if request.owner.is_some() {
            self.server_end = end;
        }
        Served { end, joins_batch: follows && allowed <= free_at }
    }

    /// The end and the owner of each request that it may still have.
    pub fn requests(&self) -> impl Iterator<Item = &(Nanos, Option<ScanId>)> {
        self.present.iter()
    }
}
