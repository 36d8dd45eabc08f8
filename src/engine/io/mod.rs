//! Everything below shared buffers: the I/O method, the kernel and the device.

pub mod device;
pub mod kernel;
mod read_ahead;
mod tickets;
mod timetable;
mod uring;
mod workers;

pub use tickets::Ticket;

use super::clock::{Clock, Limit, Wait, Work};
use super::config::{Cpu, IoMethod, Setup};
use crate::base::units::{Extent, Nanos};
use device::Device;
use kernel::Kernel;
use tickets::Tickets;
use uring::Uring;
use workers::Workers;

enum Method<'a> {
    Sync,
    Worker(Workers<'a>),
    Uring(Uring<'a>),
}

pub struct Io<'a> {
    cpu: &'a Cpu,
    method: Method<'a>,
    pub kernel: Kernel<'a>,
    tickets: Tickets,
    max_in_flight: usize,
}

impl<'a> Io<'a> {
    pub fn new(setup: &'a Setup, kernel: Kernel<'a>, offload_large_reads: bool) -> Self {
        let (cpu, postgres) = (&setup.machine.cpu, &setup.postgres);
        let method = match postgres.io_method {
            IoMethod::Sync => Method::Sync,
            IoMethod::Worker => Method::Worker(Workers::new(cpu, postgres.io_workers)),
            IoMethod::IoUring => Method::Uring(Uring::new(cpu, !postgres.direct_io, offload_large_reads)),
        };
        let max_in_flight = postgres.io_max_concurrency as usize;
        Self { cpu, method, kernel, tickets: Tickets::new(postgres.max_ios()), max_in_flight }
    }

    /// The device, with every read that has reached it by `now`.
    pub fn device(&mut self, now: Nanos) -> &mut Device<'a> {
        self.catch_up(now);
        &mut self.kernel.device
    }

    #[inline(always)]
    fn catch_up(&mut self, now: Nanos) {
        if let Method::Worker(workers) = &mut self.method {
            workers.catch_up(now, &mut self.kernel, &mut self.tickets);
        }
    }

    /// The backend reads `extent` itself.
    pub fn read_in_backend(&mut self, clock: &mut Clock, extent: Extent, wait: Wait) {
        self.catch_up(clock.now());
        let request = self.kernel.read(clock.now(), extent);
        clock.work(Work::Io, request.submitted - clock.now());
        clock.wait_until(wait, self.kernel.wakes_at(request));
        clock.work(Work::Io, self.kernel.copy_time(extent.blocks) + self.cpu.checksum_block * extent.blocks);
    }

    pub fn advise(&mut self, clock: &Clock, extent: Extent) {
        clock.work(Work::Io, self.kernel.advise(clock.now(), extent) - clock.now());
    }

    /// Waits, inside look-ahead, until `io_max_concurrency` allows another read.
    #[inline(always)]
    pub fn wait_for_room(&mut self, clock: &mut Clock) {
        if self.tickets.next - self.tickets.oldest >= self.max_in_flight {
            self.catch_up(clock.now());
            if self.tickets.has_in_flight(self.max_in_flight, clock.now()) {
                self.wait(clock, self.tickets.oldest, Wait::Hidden);
            }
        }
    }

    /// Starts an asynchronous read, unless the method cannot take one now.
    #[inline(always)]
    pub fn submit(&mut self, clock: &Clock, extent: Extent) -> Option<Ticket> {
        match &mut self.method {
            Method::Sync => None,
            Method::Worker(workers) => {
                clock.work(Work::Io, self.cpu.worker_enqueue);
                workers.catch_up(clock.now(), &mut self.kernel, &mut self.tickets);
                workers.submit(clock, &mut self.tickets, extent)
            }
            Method::Uring(uring) => Some(self.tickets.issue(uring.submit(clock, &mut self.kernel, extent))),
        }
    }

    #[inline(always)]
    pub fn is_complete(&mut self, ticket: Ticket, now: Nanos) -> bool {
        if self.tickets.get(ticket).end == Nanos::NEVER {
            self.catch_up(now);
        }
        self.tickets.get(ticket).end <= now
    }

    /// What below the stream is saturated, if anything.
    #[inline(always)]
    pub fn bottleneck(&self) -> Option<Limit> {
        match &self.method {
            _ if self.kernel.device.congested => Some(Limit::Device),
            Method::Worker(workers) if workers.all_busy => Some(Limit::Workers),
            _ => None,
        }
    }

    /// Sleeps until a read that is not complete is.
    #[inline(always)]
    pub fn wait(&mut self, clock: &mut Clock, ticket: Ticket, wait: Wait) {
        if let Method::Worker(workers) = &mut self.method {
            workers.run_until_taken(ticket, &mut self.kernel, &mut self.tickets);
        }
        let progress = *self.tickets.get(ticket);
        clock.wait_until(wait, progress.end + progress.wakeup);
    }

    /// Has done with the oldest open read, which is complete.
    #[inline(always)]
    pub fn finish(&mut self, clock: &Clock, ticket: Ticket) {
        self.tickets.oldest = self.tickets.oldest.max(ticket + 1);
        if let Method::Uring(uring) = &mut self.method {
            let progress = self.tickets.get(ticket);
            uring.collect(progress.end, clock.now());
            clock.work(Work::Io, progress.finishing_cpu);
        }
    }
}
