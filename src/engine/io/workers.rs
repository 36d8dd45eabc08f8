//! `io_method = worker`: a queue, and a pool of processes that each perform one blocking read at a time.
//!
//! The pool lags behind the backend, and catches up whenever the backend is about to deal with the kernel or to look
//! at a read. So the kernel and the device still see everything in the order of time.

use super::kernel::Kernel;
use super::tickets::{Progress, Ticket, Tickets};
use super::timetable::Timetable;
use crate::base::units::{Extent, Nanos};
use crate::engine::clock::{Clock, Work};
use crate::engine::config::Cpu;
use crate::engine::ring::Ring;

/// The shared submission queue has 64 places, one of which is always empty.
const QUEUE_PLACES: usize = 63;

pub struct Workers<'a> {
    cpu: &'a Cpu,
    queue: Ring<(Ticket, Extent)>,
    /// When each worker that is not asleep next looks at the queue.
    awake: Timetable,
    asleep: u32,
    /// The last read found no worker asleep.
    pub all_busy: bool,
}

impl<'a> Workers<'a> {
    pub fn new(cpu: &'a Cpu, workers: u32) -> Self {
        Self {
            cpu,
            queue: Ring::new(QUEUE_PLACES, (0, Extent::heap(0, 0))),
            awake: Timetable::default(),
            asleep: workers,
            all_busy: false,
        }
    }

    /// Fails if the queue is full. The pool must have caught up.
    #[inline(always)]
    pub fn submit(&mut self, clock: &Clock, tickets: &mut Tickets, extent: Extent) -> Option<Ticket> {
        if self.queue.len() == QUEUE_PLACES {
            return None;
        }
        let progress = Progress { end: Nanos::NEVER, wakeup: self.cpu.backend_wakeup, finishing_cpu: Nanos::ZERO };
        let ticket = tickets.issue(progress);
        self.queue.push((ticket, extent));
        self.all_busy = self.asleep == 0;
        if !self.all_busy {
            self.asleep -= 1;
            clock.work(Work::Io, self.cpu.worker_signal);
            self.awake.insert(clock.now() + self.cpu.worker_wakeup);
        }
        Some(ticket)
    }

    #[inline(always)]
    pub fn catch_up(&mut self, now: Nanos, kernel: &mut Kernel, tickets: &mut Tickets) {
        while let Some(moment) = self.awake.pop_due(now) {
            self.take_read(moment, kernel, tickets);
        }
    }

    /// Runs the pool ahead until it has taken `ticket`. Only for a backend that is going to sleep on it.
    #[inline(always)]
    pub fn run_until_taken(&mut self, ticket: Ticket, kernel: &mut Kernel, tickets: &mut Tickets) {
        while tickets.get(ticket).end == Nanos::NEVER {
            let moment = self.awake.pop_due(Nanos::NEVER).expect("a worker is awake while reads are queued");
            self.take_read(moment, kernel, tickets);
        }
    }

    fn take_read(&mut self, moment: Nanos, kernel: &mut Kernel, tickets: &mut Tickets) {
        let Some((ticket, extent)) = self.queue.pop() else {
            self.asleep += 1;
            return;
        };
        let request = kernel.read(moment, extent);
        let end = kernel.wakes_at(request) + kernel.copy_time(extent.blocks) + self.cpu.checksum_block * extent.blocks;
        tickets.get(ticket).end = end;
        self.awake.insert(end + self.cpu.worker_turnaround);
    }
}
