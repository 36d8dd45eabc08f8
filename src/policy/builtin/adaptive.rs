//! Prefetching on credit. `docs/adaptive.md` explains the design, and what breaks without each part.
//!
//! The policy keeps an account of the time that it has saved over not prefetching. It may have as many reads open as
//! that account could pay for if the scan stopped now, and it closes the stream when the account is overdrawn.

use super::Builtin;
use crate::base::settings::{FRACTION, Kind, settings};
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin = Builtin {
    settings: Parameters::SETTINGS,
    preset: "start = 'first-miss'\nin_flight = 'attach'",
    ..Builtin::new("adaptive", "Looks as far ahead as the time that it has saved can pay for.", |values| {
        Box::new(Adaptive::new(Parameters::from_values(values)))
    })
};

settings! {
    struct Parameters {
        /// Heap blocks that may be read ahead of the consumer from the start.
        waste_blocks: u64 = "16", Kind::Count(1, 32767);
        /// More, as a share of the blocks that the consumer has needed read.
        waste_share: f64 = "0.125", FRACTION;
        /// The share of the elapsed time that is added to the account, to be spent on trying.
        stake: f64 = "0.03", FRACTION;
    }
}

/// Times are in nanoseconds. A read faster than this came from the kernel's cache, and is not worth handing off.
const FAST_READ: i64 = 15_000;
/// What a block in a deep queue costs beyond a plain lookup, until that has been measured.
const ASSUMED_OVERHEAD: i64 = 150;
/// What each further block of a combined read saves at least: a system call.
const SYSTEM_CALL: i64 = 1_000;
/// Reads between two that the backend performs itself, to see what they would cost without prefetching.
const PROBE_INTERVAL: u32 = 128;
/// A backend's first pins are cheap.
const SHALLOW_QUEUE: u32 = 7;

struct Adaptive {
    parameters: Parameters,
    /// What a read costs without prefetching.
    latency: i64,
    /// The time saved so far, plus the stake.
    credit: i64,
    /// When the stake was last paid in.
    paid_at: i64,
    /// Blocks looked up since the last miss.
    hits_in_a_row: i64,
    /// Blocks in open reads, and blocks that the consumer has needed read.
    blocks_ahead: u64,
    blocks_used: u64,
    /// The stream's count of delivered blocks when the consumer last asked for one.
    asked_at: u64,
    until_probe: u32,
    probe_interval: u32,
    /// The least time seen for a hit with a shallow queue and with a deep one, and when the one being timed began.
    hit_time: [i64; 2],
    timing_since: Option<i64>,
    draining: bool,
}

fn now(view: &View) -> i64 {
    view.now().as_nanos() as i64
}

impl Adaptive {
    fn new(parameters: Parameters) -> Self {
        Self {
            parameters,
            latency: 0,
            credit: 0,
            paid_at: -1,
            hits_in_a_row: 0,
            blocks_ahead: 0,
            blocks_used: 0,
            asked_at: 0,
            until_probe: 0,
            probe_interval: 0,
            hit_time: [i64::MAX; 2],
            timing_since: None,
            draining: true,
        }
    }

    fn overhead(&self) -> i64 {
        let [shallow, deep] = self.hit_time;
        if shallow == i64::MAX || deep == i64::MAX { ASSUMED_OVERHEAD } else { (deep - shallow).max(0) + 25 }
    }

    fn settle(&mut self, view: &View, saved: i64) {
        let now = now(view);
        let stake = if self.paid_at < 0 { 0.0 } else { self.parameters.stake * (now - self.paid_at) as f64 };
        let most = self.latency * i64::from(2 * view.max_ios() + 2);
        (self.credit, self.paid_at) = ((self.credit + saved + stake as i64).min(most), now);
    }

    fn consumer_is_waiting(&self, view: &View) -> bool {
        view.delivered() == self.asked_at
    }

    fn can_afford_read(&self, view: &View) -> bool {
        let free = 1 + i64::from(self.consumer_is_waiting(view));
        let reads = i64::from(view.open_reads() + view.pending().min(1)) + 1;
        (reads - free) * self.latency + i64::from(view.queued()) * self.overhead()
            <= self.credit.max(0) + self.latency / 2
    }

    fn has_room(&self, view: &View) -> bool {
        let room = self.parameters.waste_blocks + (self.parameters.waste_share * self.blocks_used as f64) as u64;
        !self.draining && self.blocks_ahead + u64::from(view.pending()) < room
    }
}

impl Policy for Adaptive {
    fn on_plain_read(&mut self, view: &View) {
        let took = view.read_time().as_nanos() as i64;
        self.latency = if self.latency == 0 { took } else { (3 * self.latency + took) / 4 };
        self.blocks_used += 1;
        self.settle(view, 0);
        let pays = took.min(self.latency) > FAST_READ + self.hits_in_a_row * self.overhead();
        (self.draining, self.hits_in_a_row) = (!pays || self.credit < 0, 0);
    }

    fn should_start(&mut self, view: &View) -> Option<bool> {
        self.hits_in_a_row += 1;
        self.asked_at = 0;
        let _ = view;
        Some(!self.draining)
    }

    fn initial_distance(&mut self, view: &View) -> u32 {
        (self.asked_at, self.until_probe, self.probe_interval) = (0, 8, 8);
        view.max_pinned()
    }

    fn should_drop(&mut self, view: &View) -> Option<bool> {
        self.asked_at = view.delivered();
        Some(self.draining && view.open_reads() == 0 && view.queued() == 0)
    }

    fn look_further(&mut self, view: &View) -> bool {
        let extends_read = view.sequential() && (1..view.io_combine_limit()).contains(&view.pending());
        self.has_room(view) && (extends_read || self.can_afford_read(view))
    }

    fn send_now(&mut self, view: &View) -> bool {
        let depth = usize::from(view.queued() > SHALLOW_QUEUE);
        if self.hit_time[depth] == i64::MAX || view.delivered().is_multiple_of(64) {
            self.timing_since = Some(now(view));
        }
        !view.sequential() && !self.look_further(view)
    }

    fn batch_limit(&mut self, view: &View) -> Option<u32> {
        Some(2 + (self.parameters.waste_share * (self.blocks_used + view.batch() / 2) as f64 / 2.0) as u32)
    }

    fn on_hit(&mut self, view: &View) -> u32 {
        if let Some(since) = self.timing_since.take() {
            let time = &mut self.hit_time[usize::from(view.queued() > SHALLOW_QUEUE + 1)];
            *time = (now(view) - since).min(*time);
        }
        self.hits_in_a_row += 1;
        self.credit -= self.overhead();
        self.draining |= self.hits_in_a_row * self.overhead() > self.latency;
        view.max_pinned()
    }

    fn read_in_backend(&mut self, view: &View) -> bool {
        self.timing_since = Some(now(view));
        self.until_probe = self.until_probe.saturating_sub(1);
        self.until_probe == 0 && view.pending() == 1 && view.open_reads() < 4
    }

    fn on_read_started(&mut self, view: &View, blocks: u32) {
        let took = self.timing_since.take().map_or(0, |since| now(view) - since);
        if self.until_probe == 0 && blocks == 1 && view.open_reads() <= 4 {
            let is_faster = took < self.latency / 4;
            self.latency = if is_faster { (self.latency + took) / 2 } else { self.latency };
            self.probe_interval = if is_faster { 1 } else { PROBE_INTERVAL.min(4 * self.probe_interval) };
            self.until_probe = self.probe_interval;
        }
        self.credit -= took;
        self.blocks_ahead += u64::from(blocks);
        self.hits_in_a_row = 0;
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        let stall = if read.waited { view.read_time().as_nanos() as i64 } else { 0 };
        let blocks = u64::from(read.blocks);
        let is_useful = self.consumer_is_waiting(view) && !read.attached;
        let worth = match read.blocks {
            _ if !is_useful => 0,
            1 => self.latency,
            _ => self.latency.max(stall) + SYSTEM_CALL * (blocks as i64 - 1),
        };
        self.blocks_ahead -= blocks;
        self.blocks_used += if is_useful { blocks } else { 0 };
        self.settle(view, worth - stall);
        self.draining |= self.credit < -self.latency || self.latency < FAST_READ;
        view.max_pinned()
    }
}
