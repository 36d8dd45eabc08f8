//! The backend's clock. It moves only by charging time to a cause, so the causes always add up to the elapsed time.

use std::cell::Cell;

use enum_map::{Enum, EnumMap};

use crate::base::units::Nanos;

/// What the backend computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Work {
    /// The executor: rows and query start-up.
    Tuples,
    /// Looking up and pinning buffers.
    Buffers,
    /// Turning leaves into batches.
    Leaves,
    /// The stream's set-up and bookkeeping, pins beyond the cheap ones, and what the policy asks.
    Prefetch,
    /// System calls, submissions, hand-offs, copies and checksums.
    Io,
}

/// What the backend waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Wait {
    Heap(Limit),
    /// Inside look-ahead, where EXPLAIN does not see it.
    Hidden,
    /// For one of its `io_max_concurrency` handles, all of which were taken by reads that may have queued below.
    Handle(Bottleneck),
    Index,
    /// Ready to run, but without a core.
    Core,
    /// For another process of a parallel scan.
    Team,
    /// A parallel worker before its launch, when it does not exist yet.
    NotLaunched,
}

/// Where a read had to queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Enum)]
pub enum Bottleneck {
    #[default]
    Nowhere,
    Workers,
    Device,
}

/// Why a heap read was not complete in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Limit {
    /// The backend read the block itself.
    Synchronous,
    /// Nothing but the policy's distance held look-ahead back.
    Distance,
    /// The stream had paused or yielded, or was draining a full queue.
    Stopped,
    Pins,
    Slots,
    Workers,
    Device,
    /// Look-ahead had asked for all there was, or the stream was being reset or closed.
    Ending,
    /// One of the limits of a whole server's own stream, which cannot be told apart from outside.
    Unseen,
}

impl Limit {
    /// A queue below the stream takes the blame from the stream's own limit, since more look-ahead would not have
    /// helped. Only the end of the scan comes before it.
    pub fn or_queue(self, below: Bottleneck) -> Self {
        match below {
            _ if self == Self::Ending => self,
            Bottleneck::Device => Self::Device,
            Bottleneck::Workers => Self::Workers,
            Bottleneck::Nowhere => self,
        }
    }
}

/// Waits are logged for a full timeline, up to this many.
pub const LOG_LIMIT: usize = 300_000;

/// The cells let a policy, which holds only a shared view, pay for its questions.
#[derive(Default)]
pub struct Clock {
    now: Cell<Nanos>,
    /// Those of the scan that is running.
    pub times: Times,
    pub log: Option<Vec<(Wait, Nanos, Nanos)>>,
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Nanos {
        self.now.get()
    }

    #[inline]
    pub fn work(&self, work: Work, time: Nanos) {
        self.now.update(|now| now + time);
        self.times.worked[work].update(|total| total + time);
    }

    #[inline(always)]
    pub fn wait_until(&mut self, wait: Wait, moment: Nanos) {
        let from = self.now();
        if moment <= from {
            return;
        }
        self.now.set(moment);
        self.times.waited[wait] += moment - from;
        if let Some(log) = self.log.as_mut().filter(|log| log.len() < LOG_LIMIT) {
            log.push((wait, from, moment));
        }
    }
}

/// A basic block takes under a nanosecond, so the fractions are carried over.
#[derive(Default)]
pub struct BlockMeter {
    hundredths: u64,
}

impl BlockMeter {
    #[inline]
    pub fn time_for(&mut self, basic_blocks: u64, per_hundred: Nanos) -> Nanos {
        let hundredths = basic_blocks.saturating_mul(per_hundred.0).saturating_add(self.hundredths);
        self.hundredths = hundredths % 100;
        Nanos(hundredths / 100)
    }
}

/// Time by its cause.
#[derive(Default)]
pub struct Times {
    worked: EnumMap<Work, Cell<Nanos>>,
    waited: EnumMap<Wait, Nanos>,
}

impl Times {
    pub fn worked(&self, work: Work) -> Nanos {
        self.worked[work].get()
    }

    pub fn waited(&self, wait: Wait) -> Nanos {
        self.waited[wait]
    }

    pub fn absorb(&mut self, other: &Self) {
        self.worked.values().zip(other.worked.values()).for_each(|(own, time)| own.update(|own| own + time.get()));
        self.waited.values_mut().zip(other.waited.values()).for_each(|(own, time)| *own += *time);
    }

    pub fn cpu(&self) -> Nanos {
        self.worked.values().fold(Nanos::ZERO, |sum, time| sum + time.get())
    }

    pub fn all_waits(&self) -> Nanos {
        self.waited.values().fold(Nanos::ZERO, |sum, time| sum + *time)
    }

    pub fn total(&self) -> Nanos {
        self.cpu() + self.all_waits()
    }

    pub fn heap_wait(&self) -> Nanos {
        let on_heap = self.waited.iter().filter(|(wait, _)| matches!(wait, Wait::Heap(_)));
        on_heap.fold(Nanos::ZERO, |sum, (_, time)| sum + *time)
    }
}
