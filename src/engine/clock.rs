//! The backend's clock. It moves only by charging time to a cause, so the causes always add up to the elapsed time.

use std::cell::Cell;

use crate::base::units::Nanos;

/// What the backend computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Heap(Limit),
    /// Inside look-ahead, where EXPLAIN does not see it.
    Hidden,
    /// For one of its `io_max_concurrency` handles, all of which were taken by reads that may have queued below.
    Handle(Option<Bottleneck>),
    Index,
    /// Ready to run, but without a core.
    Core,
    /// For another process of a parallel scan.
    Team,
    /// A parallel worker before its launch, when it does not exist yet.
    NotLaunched,
}

/// Where a read had to queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    Workers,
    Device,
}

impl Wait {
    const KINDS: usize = 16;

    fn index(self) -> usize {
        match self {
            Self::Heap(limit) => limit as usize,
            Self::Hidden => 8,
            Self::Handle(None) => 9,
            Self::Handle(Some(Bottleneck::Workers)) => 10,
            Self::Handle(Some(Bottleneck::Device)) => 11,
            Self::Index => 12,
            Self::Core => 13,
            Self::Team => 14,
            Self::NotLaunched => 15,
        }
    }
}

/// Why a heap read was not complete in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

/// Waits are logged for a full timeline, up to this many.
pub const LOG_LIMIT: usize = 300_000;

/// The cells let a policy, which holds only a shared view, pay for its questions.
#[derive(Default)]
pub struct Clock {
    now: Cell<Nanos>,
    worked: [Cell<Nanos>; 5],
    waited: [Nanos; Wait::KINDS],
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
        self.worked[work as usize].update(|total| total + time);
    }

    pub fn wait_until(&mut self, wait: Wait, moment: Nanos) {
        let from = self.now();
        if moment <= from {
            return;
        }
        self.now.set(moment);
        self.waited[wait.index()] += moment - from;
        if let Some(log) = self.log.as_mut().filter(|log| log.len() < LOG_LIMIT) {
            log.push((wait, from, moment));
        }
    }

    pub fn worked(&self, work: Work) -> Nanos {
        self.worked[work as usize].get()
    }

    pub fn waited(&self, wait: Wait) -> Nanos {
        self.waited[wait.index()]
    }

    /// Adds a parallel worker's time to the causes. The clock itself stays the leader's.
    pub fn absorb(&mut self, other: &Self) {
        self.worked.iter().zip(&other.worked).for_each(|(own, time)| own.update(|own| own + time.get()));
        self.waited.iter_mut().zip(other.waited).for_each(|(own, time)| *own += time);
    }

    pub fn cpu(&self) -> Nanos {
        self.worked.iter().fold(Nanos::ZERO, |sum, time| sum + time.get())
    }

    pub fn heap_wait(&self) -> Nanos {
        self.waited[..=Limit::Ending as usize].iter().fold(Nanos::ZERO, |sum, time| sum + *time)
    }
}
