//! `io_method = worker`: one queue for all backends, and a pool of processes that each perform one read at a time.
//!
//! The rules are version 19's. A backend wakes the lowest idle worker, each worker that finds a backlog wakes the next,
//! and the pool grows when that chain runs out. A pool of fixed size has the same minimum and maximum. Version 18 differs
//! only in how workers wake each other.

use super::events::Event;
use super::reads::Performer;
use super::{BackendId, ProcessId, ReadId, WorkerId, World};
use crate::base::ring::Ring;
use crate::base::units::Nanos;
use crate::engine::clock::Bottleneck;
use crate::engine::config::PoolSettings;

/// The submission queue has 64 places, one of which is always empty.
const QUEUE_PLACES: usize = 63;
/// A worker halves both of its counts when one reaches this, so that they follow its recent past.
const HISTORY: u8 = 4;

#[derive(Clone, Copy, Default)]
struct Worker {
    is_idle: bool,
    wakeups: u8,
    reads: u8,
    last_read: Nanos,
}

impl Worker {
    fn age(&mut self) {
        if self.wakeups.max(self.reads) == HISTORY {
            self.wakeups /= 2;
            self.reads /= 2;
        }
    }
}

pub struct WorkerPool {
    settings: PoolSettings,
    queue: Ring<ReadId>,
    workers: Vec<Worker>,
    idle_workers: u32,
    wants_to_grow: bool,
    /// The earliest moment of the next launch.
    next_launch: Nanos,
    launch_timer_is_set: bool,
    idle_timer_is_set: bool,
    /// When the highest worker became the highest.
    last_resize: Nanos,
    pub peak_size: u32,
}

impl WorkerPool {
    pub fn new(settings: PoolSettings, leftover: u32) -> Self {
        let size = (settings.min_workers + leftover).min(settings.max_workers);
        Self {
            queue: Ring::default(),
            workers: vec![Worker { is_idle: true, ..Worker::default() }; size as usize],
            idle_workers: size,
            wants_to_grow: false,
            next_launch: Nanos::ZERO,
            launch_timer_is_set: false,
            idle_timer_is_set: false,
            last_resize: Nanos::ZERO,
            peak_size: size,
            settings,
        }
    }

    /// Claims the lowest idle worker from `lowest` on.
    #[inline(always)]
    fn claim_idle(&mut self, lowest: usize) -> Option<WorkerId> {
        if self.idle_workers == 0 {
            return None;
        }
        let (id, worker) = self.workers.iter_mut().enumerate().skip(lowest).find(|(_, worker)| worker.is_idle)?;
        worker.is_idle = false;
        self.idle_workers -= 1;
        worker.wakeups += 1;
        worker.age();
        Some(id as WorkerId)
    }
}

impl World {
    pub fn peak_workers(&self) -> u32 {
        self.workers.peak_size
    }

    /// Queues as many of `reads` as fit. Returns their number, and the CPU time of waking a worker for them.
    #[inline(always)]
    pub fn enqueue(&mut self, backend: BackendId, reads: &[ReadId]) -> (usize, Nanos) {
        let queued = reads.len().min(QUEUE_PLACES - self.workers.queue.len());
        let woken = self.workers.claim_idle(0);
        for read in &reads[..queued] {
            self.workers.queue.push_back(*read);
            if woken.is_none() {
                self.reads[*read].bottleneck = Bottleneck::Workers;
            }
        }
        (queued, self.signal(woken, ProcessId::backend(backend)))
    }

    #[inline(always)]
    fn signal(&mut self, worker: Option<WorkerId>, waker: ProcessId) -> Nanos {
        let Some(worker) = worker else { return Nanos::ZERO };
        self.cores.note_signal(ProcessId::worker(worker), waker);
        self.events.schedule(self.now() + self.cpu.worker_signal + self.cpu.worker_wakeup, Event::WorkerPolls(worker));
        self.cpu.worker_signal
    }

    #[inline(always)]
    pub(super) fn worker_polls(&mut self, id: WorkerId) {
        if !self.cores.claim(ProcessId::worker(id), Event::WorkerPolls(id), &mut self.events) {
            return;
        }
        let (now, pool) = (self.events.now(), &mut self.workers);
        let worker = &mut pool.workers[usize::from(id)];
        let Some(read) = pool.queue.pop_front() else {
            worker.is_idle = true;
            pool.idle_workers += 1;
            pool.wants_to_grow = false;
            return self.cores.release_at(now, ProcessId::worker(id), &mut self.events);
        };
        if pool.settings.wakes_in_pairs {
            return self.wake_pair_and_perform(id, read);
        }
        // A worker that is often woken in vain does not pass the wake-up on.
        let passes_on = !pool.queue.is_empty() && worker.wakeups <= worker.reads;
        worker.reads += 1;
        worker.last_read = now;
        worker.age();
        let next = if passes_on { pool.claim_idle(usize::from(id) + 1) } else { None };
        let size = pool.workers.len();
        // The next read has no worker to go to, unless one is idle.
        if next.is_none()
            && pool.idle_workers == 0
            && let Some(waiting) = pool.queue.front()
        {
            self.reads[*waiting].bottleneck = Bottleneck::Workers;
        }
        if size < pool.settings.max_workers as usize && passes_on && next.is_none() && pool.queue.len() > size {
            pool.wants_to_grow = true;
            if !std::mem::replace(&mut pool.launch_timer_is_set, true) {
                self.events.schedule(pool.next_launch.max(now), Event::LaunchTimer);
            }
        }
        let signalling = self.signal(next, ProcessId::worker(id));
        self.perform(read, Performer::Worker(id), signalling);
    }

    #[cold]
    #[inline(never)]
    fn wake_pair_and_perform(&mut self, id: WorkerId, read: ReadId) {
        let (mut signalling, mut served) = (Nanos::ZERO, 0);
        while served < self.workers.queue.len().min(2)
            && let Some(peer) = self.workers.claim_idle(0)
        {
            signalling += self.signal(Some(peer), ProcessId::worker(id));
            served += 1;
        }
        if let Some(waiting) = self.workers.queue.front().filter(|_| served == 0) {
            self.reads[*waiting].bottleneck = Bottleneck::Workers;
        }
        self.perform(read, Performer::Worker(id), signalling);
    }

    #[inline(always)]
    pub(super) fn worker_turns_around(&mut self, worker: WorkerId, signals_backend: bool) {
        let work = self.cpu.worker_turnaround + self.cpu.backend_signal * u32::from(signals_backend);
        self.events.schedule(self.now() + work, Event::WorkerPolls(worker));
    }

    #[cold]
    pub(super) fn consider_launch(&mut self) {
        let (now, pool) = (self.events.now(), &mut self.workers);
        let on_time = pool.next_launch + pool.settings.launch_interval;
        pool.next_launch = if on_time > now { on_time } else { now + pool.settings.launch_interval };
        pool.launch_timer_is_set = pool.wants_to_grow && pool.workers.len() < pool.settings.max_workers as usize;
        if !pool.launch_timer_is_set {
            return;
        }
        self.events.schedule(now + self.cpu.process_start, Event::WorkerPolls(pool.workers.len() as WorkerId));
        self.events.schedule(pool.next_launch, Event::LaunchTimer);
        pool.workers.push(Worker::default());
        pool.last_resize = now;
        pool.peak_size = pool.peak_size.max(pool.workers.len() as u32);
        if !pool.idle_timer_is_set {
            self.consider_exit();
        }
    }

    /// Only the highest worker may exit, and the timer of the one below starts then.
    #[cold]
    pub(super) fn consider_exit(&mut self) {
        let (now, pool) = (self.events.now(), &mut self.workers);
        pool.idle_timer_is_set = false;
        let Some(timeout) = pool.settings.idle_timeout else { return };
        while let Some(highest) = pool.workers.last()
            && pool.workers.len() > pool.settings.min_workers as usize
        {
            let deadline = highest.last_read.max(pool.last_resize) + timeout;
            if deadline > now || !highest.is_idle {
                pool.idle_timer_is_set = true;
                let soonest = now + timeout.max(Nanos::MILLISECOND);
                return self.events.schedule(if deadline > now { deadline } else { soonest }, Event::IdleTimer);
            }
            pool.workers.pop();
            pool.idle_workers -= 1;
            pool.last_resize = now;
        }
    }
}
