//! Prefetching on credit: a scan risks only time that prefetching has already saved it, so there is no distance to
//! collapse. `L` is what a read costs without prefetching, and `h` what a hit costs extra in a deep queue.
//!
//! ```text
//! no stream, after reading a block itself:
//!     L <- running mean of such reads
//!     start a stream if  L > 15 us  and  L > h * (hits since the last miss)  and  credit >= deposit
//!     but if the misses creep forward through buffered I/O, first give the kernel's read-ahead 12 reads' trial
//!
//! the account, from the first miss on:
//!     credit += L                  for each read of the stream that the consumer uses
//!     credit += 3% of the time that passes
//!     credit -= each stall, each submission, and h for each hit
//!
//! look further while all of these hold:
//!     (open reads - 2) * L + the cost of the queued pins <= credit     if the scan stopped now, we could pay
//!     blocks in open reads < 16 + (blocks needed so far) / 8           the ceiling on waste
//!     leaves ahead         <  3 + (blocks and leaves so far) / 16
//!     look-ahead is short of where the last rescan or restore came
//!
//! send a sequential read at twice the size of the last, and never cut one short for the limit on leaves
//! attach to a read that is running, as version 19 does
//!
//! close the stream when  credit < -2 L  (and raise the deposit by 2 L),  or  L < 15 us,  or  h * (hits in a row) > L
//! after 64 reads without a stall, do one in the backend to measure L again; then after 512, and so on
//! if reads are fast but adjacent and a large part of the time, stream them only to combine them
//! ```
//!
//! The policy keeps an account of the time that it has saved over not prefetching. It may have as many reads open as
//! that account could pay for if the scan stopped now, and it closes the stream when the account is overdrawn.

use super::Builtin;
use crate::base::limits;
use crate::base::settings::{FRACTION, Kind, settings};
use crate::policy::rules::{InFlight, Rules, Start};
use crate::policy::view::CHEAP_PINS;
use crate::policy::{Policy, Read, View};

/// Estimates of its own computing for each block of look-ahead and for each read.
const BLOCK_OPERATIONS: u64 = 10;
const READ_OPERATIONS: u64 = 60;

pub const POLICY: Builtin = Builtin {
    settings: Parameters::SETTINGS,
    preset: || Rules {
        start: Start::FirstMiss,
        in_flight: InFlight::Attach,
        offload_large_reads: true,
        ..Rules::default()
    },
    is_of_version_19: true,
    ..Builtin::new("adaptive", "Looks as far ahead as the time that it has saved can pay for.", |values| {
        Box::new(Adaptive { parameters: Parameters::from_values(values), ..Adaptive::default() })
    })
};

settings! {
    #[derive(Default)]
    struct Parameters {
        /// Heap blocks that may be read ahead of the consumer from the start.
        waste_blocks: u64 = "16", Kind::Count(1, limits::DISTANCE as u64);
        /// More, as a share of the blocks that the consumer has needed read. Leaves get half that share.
        waste_share: f64 = "0.125", FRACTION;
        /// Reads that may be open on no credit at all.
        free_reads: u32 = "2", Kind::Count(1, 1000);
        /// The share of the elapsed time that is paid into the account, to be spent on trying again.
        stake: f64 = "0.03", FRACTION;
        /// Slow reads in a row, close together, after which the kernel is taken not to be reading ahead.
        kernel_trial: u32 = "12", Kind::Count(0, 32);
    }
}

/// Times are in nanoseconds. A read faster than this came from the kernel's cache, and is not worth handing off.
const FAST_READ: i64 = 15_000;
/// A hit in a deep queue, until that has been measured, and the stream's own work for a block.
const ASSUMED_HIT: i64 = 450;
const STREAM_BLOCK: i64 = 25;
/// What each further block of a combined read saves at least.
const SYSTEM_CALL: i64 = 1_000;
/// Blocks in the kernel's read-ahead window.
const NEARBY: u32 = 16;
/// Reads without a real stall before the backend performs one itself, to see whether they are still slow.
const FIRST_PROBE: u32 = 64;
/// Timing every read from the kernel's cache would cost several percent.
const TIMED_ONE_IN: u64 = 7;

#[derive(Default)]
struct Adaptive {
    parameters: Parameters,
    wants_stream: bool,
    /// Reads are too fast to need hiding, but so sequential that a stream pays by combining them.
    combines_only: bool,

    /// What a read costs without prefetching, and the samples in that mean.
    latency: i64,
    samples: i64,
    quiet_reads: u32,
    probe_at: u32,
    /// The least time seen for a hit with a shallow queue and with a deep one.
    hit_time: [Option<i64>; 2],
    timing_since: Option<i64>,
    hits_in_a_row: i64,

    /// The account has the reads that the stream has spared the scan, and the time spent on the stream less the stake.
    spared: i64,
    spent: i64,
    settled_at: Option<i64>,
    failures: i64,

    /// What is in open reads, what the consumer has needed read, and how large the next read is likely to be.
    reads_ahead: i64,
    blocks_ahead: u64,
    blocks_used: u64,
    read_size: u32,
    /// The stream's delivered and queued blocks when the consumer last asked for one, and what the last pass took.
    asked_at: u64,
    queued: u32,
    last_pass: u64,

    /// The latest miss in each of two regions, the blocks that near misses have moved forward, and their number.
    last_misses: [u32; 2],
    drift: i64,
    near_misses: u32,
    slow_reads: u32,
    /// A read close to a slow one was fast, so `latency` is a mean over blocks, with the kernel's help.
    kernel_helps: bool,
    trial_at: u64,
}

fn now(view: &View) -> i64 {
    view.now().as_nanos() as i64
}

impl Adaptive {
    /// The credit is worked out from the latest latency, so a better measurement also corrects the current stream's
    /// past savings.
    fn credit(&self) -> i64 {
        self.spared.saturating_mul(self.latency) - self.spent
    }

    /// Returns the time since the last call.
    fn settle(&mut self, view: &View, spent: i64) -> i64 {
        let (now, slots) = (now(view), i64::from(view.max_ios()));
        let interval = now - self.settled_at.replace(now).unwrap_or(now);
        let stake = self.parameters.stake * interval as f64;
        self.spent = (self.spent + spent - stake as i64).max(-slots * self.latency);
        // Old savings must not pay for a new phase's losses.
        if self.spared > 64 * slots {
            self.spared /= 2;
            self.spent /= 2;
        }
        interval
    }

    /// Under the kernel's read-ahead, fast and slow reads come in long runs, so the mean needs a longer memory.
    fn observe_latency(&mut self, took: i64) {
        self.samples = (self.samples + 1).min(if self.near_misses > 0 || self.kernel_helps { 64 } else { 8 });
        self.latency += (took - self.latency) / self.samples;
    }

    fn hit_overhead(&self) -> i64 {
        self.hit_time[1].map_or(ASSUMED_HIT / 3, |deep| (deep - self.hit_time[0].unwrap_or(0)).max(0) + STREAM_BLOCK)
    }

    fn queue_cost(&self, blocks: u32) -> i64 {
        i64::from(blocks) * self.hit_time[1].unwrap_or(ASSUMED_HIT)
    }

    /// One read at a time can hide only behind the consumer's work, which is not worth a risk on a short scan.
    fn can_hide(&self, view: &View) -> bool {
        view.parallel_reads() > u32::from(self.blocks_used < 32)
    }

    fn has_tried_kernel(&self) -> bool {
        let reads = if self.kernel_helps { self.samples as u32 / 2 } else { self.slow_reads };
        reads >= self.parameters.kernel_trial
    }

    fn give_up(&mut self) {
        self.failures += i64::from(std::mem::take(&mut self.wants_stream));
    }

    fn consumer_is_waiting(&self, view: &View) -> bool {
        view.delivered() == self.asked_at
    }

    fn leaf_limit(&self, view: &View) -> u32 {
        let earned = self.parameters.waste_share / 2.0 * (self.blocks_used + view.batch()) as f64;
        (3 + earned.min(1e9) as u32).min(view.max_batches())
    }

    /// Counts short buffered reads that creep forward, which the kernel might serve better without a stream.
    fn note_miss(&mut self, view: &View, first: u32, blocks: u32) {
        let region = self.last_misses.iter().position(|miss| first.abs_diff(*miss) <= NEARBY);
        let step = region.map(|region| i64::from(first) - i64::from(self.last_misses[region]));
        self.drift = step.map_or(0, |step| (self.drift + step).clamp(-32, 32));
        let is_near = step.is_some() && self.drift > -4 && blocks < 8 && !view.direct_io();
        self.near_misses = if is_near { self.near_misses + 1 } else { 0 };
        self.last_misses = [first + blocks - 1, self.last_misses[usize::from(region == Some(0))]];
    }
}

impl Policy for Adaptive {
    fn on_plain_read(&mut self, view: &View) {
        view.charge(READ_OPERATIONS);
        let hits = std::mem::take(&mut self.hits_in_a_row);
        let is_next_block = view.block().wrapping_sub(self.last_misses[0]) == 1 && hits == 1;
        self.blocks_used += 1;
        self.note_miss(view, view.block(), 1);
        if (1..FAST_READ).contains(&self.latency)
            && (!self.kernel_helps || self.has_tried_kernel())
            && !view.plain_reads().is_multiple_of(TIMED_ONE_IN)
        {
            return;
        }
        let took = view.read_time().as_nanos() as i64;
        // The last stream's savings are final, whatever reads cost from now on.
        self.spent = -self.credit();
        self.spared = 0;
        if took <= FAST_READ && self.slow_reads > 0 && self.near_misses > 0 && !self.kernel_helps {
            self.kernel_helps = true;
            self.samples = 0;
        }
        self.observe_latency(took);
        let interval = self.settle(view, 0);

        self.slow_reads = if took > FAST_READ { self.slow_reads + 1 } else { 0 };
        // The overhead is the difference of two hit times. With only one of them it would be overstated until the next
        // stream.
        self.hit_time[1] = self.hit_time[0].and(self.hit_time[1]);

        let kernel_may_cope = self.near_misses > 0 && !self.has_tried_kernel();
        let is_slow = took.min(self.latency) > FAST_READ.max(hits * self.hit_overhead());
        let hiding_pays = self.can_hide(view) && is_slow && !kernel_may_cope;
        let calls_dominate = (self.slow_reads == 0 && self.latency < FAST_READ || view.direct_io())
            && 4 * TIMED_ONE_IN as i64 * took > interval;
        self.combines_only = is_next_block && calls_dominate && !hiding_pays && self.blocks_used > 16;
        let deposit = (2 * self.failures - 3).min(view.max_ios().into()) * self.latency;
        self.wants_stream = (hiding_pays || self.combines_only) && self.credit() >= deposit;
    }

    fn should_start(&mut self, view: &View) -> Option<bool> {
        self.hits_in_a_row += 1;
        // One miss shows no pattern, but the next few blocks do.
        let creeps = !view.direct_io() && view.block().abs_diff(self.last_misses[0]) <= NEARBY && self.drift == 0;
        Some(self.wants_stream && (!creeps || self.has_tried_kernel() || self.hits_in_a_row > 4))
    }

    fn should_drop(&mut self, view: &View) -> Option<bool> {
        self.asked_at = view.delivered();
        if self.credit() < -2 * self.latency.max(FAST_READ) {
            self.give_up();
        }
        let drops = !self.wants_stream && view.queued() <= 1;
        self.queued = if drops { 0 } else { view.queued().max(1) };
        Some(drops)
    }

    /// The distance never moves; `look_further` does the limiting.
    fn initial_distance(&mut self, view: &View) -> u32 {
        // A rescan or restore has thrown the queue away.
        if self.queued > 0 {
            self.spent += self.queue_cost(self.queued) + i64::from(view.batches_ahead()) * self.latency;
            self.queued = 0;
            self.last_pass = self.asked_at + 1;
        }
        self.asked_at = 0;
        self.quiet_reads = 0;
        self.probe_at = FIRST_PROBE;
        self.read_size = self.read_size.max(2);
        view.max_pinned()
    }

    fn look_further(&mut self, view: &View) -> bool {
        view.charge(BLOCK_OPERATIONS);
        let room = self.parameters.waste_blocks + (self.parameters.waste_share * self.blocks_used as f64) as u64;
        let has_room = self.blocks_ahead + u64::from(view.pending()) < room;
        let frontier = view.delivered() + u64::from(view.queued() + view.pending());
        let is_within_pass = frontier < self.last_pass || self.asked_at >= self.last_pass;
        // A pause would send the pending read short.
        let would_pause = view.sequential() && view.batches_ahead() + 1 >= self.leaf_limit(view);

        let extends_read = view.sequential() && (1..self.read_size).contains(&view.pending());
        let reads = self.reads_ahead + i64::from(view.pending().div_ceil(self.read_size));
        let unpaid = reads - i64::from(self.parameters.free_reads) - i64::from(self.consumer_is_waiting(view));

        let at_risk = unpaid * self.latency + self.latency / 2 + self.queue_cost(view.queued());
        let is_affordable = if self.can_hide(view) {
            at_risk <= self.credit().max(0)
        } else {
            (view.queued(), view.pending()) == (0, 1)
        };
        self.wants_stream && has_room && is_within_pass && !would_pause && (extends_read || is_affordable)
    }

    fn send_now(&mut self, view: &View) -> bool {
        if self.hit_time[usize::from(view.queued() >= CHEAP_PINS)].is_none() || view.delivered().is_multiple_of(256) {
            self.timing_since = Some(now(view));
        }
        if view.sequential() { view.pending() >= self.read_size } else { !self.look_further(view) }
    }

    fn batch_limit(&mut self, view: &View) -> Option<u32> {
        // A leaf read must not pass for the time of a hit.
        self.timing_since = None;
        Some(self.leaf_limit(view))
    }

    fn on_hit(&mut self, view: &View) -> u32 {
        if let Some(took) = self.timing_since.take().map(|since| now(view) - since) {
            let least = &mut self.hit_time[usize::from(view.queued() > CHEAP_PINS)];
            *least = Some(least.map_or(took, |least| least.min(took)));
        }
        self.hits_in_a_row += 1;
        self.spent += self.hit_overhead();
        // Ski rental: once the hits have cost as much as one read, the next miss cannot repay them.
        self.wants_stream &= self.hits_in_a_row * self.hit_overhead() < self.latency;
        view.max_pinned()
    }

    fn read_in_backend(&mut self, view: &View) -> bool {
        self.timing_since = Some(now(view));
        let probes = !view.direct_io() && self.quiet_reads >= self.probe_at && view.pending() == 1;
        probes || !self.can_hide(view)
    }

    fn on_read_started(&mut self, view: &View, read: Read) {
        let Some(since) = self.timing_since.take() else { return };
        if read.attached {
            return;
        }
        let took = now(view) - since;
        if read.in_backend && self.quiet_reads >= self.probe_at && read.blocks == 1 {
            // A fast probe is checked at once with another.
            self.probe_at = if took < self.latency / 4 { 0 } else { FIRST_PROBE.max(self.probe_at.saturating_mul(8)) };
            self.quiet_reads = 0;
            self.observe_latency(took);
        } else if !read.in_backend {
            self.spent += took;
        }
        self.note_miss(view, read.first_block, read.blocks);
        // The kernel's read-ahead can be measured only while there is no stream.
        let is_trial_due = self.blocks_used >= self.trial_at && self.parameters.kernel_trial > 0;
        if self.near_misses >= 8 && is_trial_due && !self.combines_only && !self.kernel_helps {
            self.wants_stream = false;
            self.slow_reads = 0;
            self.trial_at = 3 * self.blocks_used;
        }
        // A short read predicts short reads only if a cached block cut it, which leaves blocks pending.
        let size = if view.pending() > 0 { read.blocks + 1 } else { self.read_size.max(2 * read.blocks) };
        self.read_size = size.min(view.io_combine_limit());
        self.reads_ahead += 1;
        self.blocks_ahead += u64::from(read.blocks);
        self.hits_in_a_row = 0;
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        view.charge(READ_OPERATIONS);
        if read.attached {
            return view.max_pinned();
        }
        let mut stall = if read.waited { view.read_time().as_nanos() as i64 } else { 0 };
        self.quiet_reads = if stall > self.latency / 4 || read.blocks > 1 { 0 } else { self.quiet_reads + 1 };
        self.reads_ahead -= 1;
        self.blocks_ahead -= u64::from(read.blocks);
        // A read that is finished only because the stream is closing has spared nothing.
        if self.consumer_is_waiting(view) {
            self.spared += 1;
            self.blocks_used += u64::from(read.blocks);
            // The blocks of a combined read would not have come any faster one by one.
            if self.combines_only || self.kernel_helps {
                self.spared += i64::from(read.blocks - 1);
            } else if read.blocks > 1 {
                stall = stall.min(self.latency) - SYSTEM_CALL * i64::from(read.blocks - 1);
            }
        }
        self.settle(view, stall);
        if self.latency < FAST_READ && !self.combines_only {
            self.give_up();
        }
        view.max_pinned()
    }
}
