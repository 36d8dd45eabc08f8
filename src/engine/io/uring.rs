//! `io_method = io_uring`: the backend submits each read itself, and the kernel runs them all at once.

use super::kernel::Kernel;
use super::tickets::Progress;
use super::timetable::Timetable;
use crate::base::units::{Extent, Nanos};
use crate::engine::clock::{Clock, Work};
use crate::engine::config::Cpu;

/// With more reads than this in flight, PostgreSQL has kernel threads do the copying of buffered reads.
const INLINE_READS: usize = 4;
const LARGE_READ_BLOCKS: u32 = 4;

pub struct Uring<'a> {
    cpu: &'a Cpu,
    buffered: bool,
    offload_large_reads: bool,
    /// The ends of the reads that the backend has not collected. It counts these as in flight.
    uncollected: Timetable,
    collected_at: Nanos,
}

impl<'a> Uring<'a> {
    pub fn new(cpu: &'a Cpu, buffered: bool, offload_large_reads: bool) -> Self {
        Self { cpu, buffered, offload_large_reads, uncollected: Timetable::default(), collected_at: Nanos::ZERO }
    }

    #[inline]
    pub fn submit(&mut self, clock: &Clock, kernel: &mut Kernel, extent: Extent) -> Progress {
        let cpu = self.cpu;
        let (copy, checksum) = (kernel.copy_time(extent.blocks), cpu.checksum_block * extent.blocks);
        let is_large = self.offload_large_reads && extent.blocks >= LARGE_READ_BLOCKS;
        let offloaded = self.buffered && (is_large || self.uncollected.len() > INLINE_READS);
        clock.work(Work::Io, cpu.uring_submit);
        let progress = if offloaded {
            clock.work(Work::Io, cpu.uring_offload);
            // The thread's delay is added at the end, which keeps the device's arrivals in order.
            let request = kernel.read(clock.now(), extent);
            let end = kernel.wakes_at(request) + cpu.worker_wakeup + copy;
            Progress { end, wakeup: cpu.backend_wakeup, finishing_cpu: checksum }
        } else {
            let request = kernel.read(clock.now(), extent);
            clock.work(Work::Io, request.submitted - clock.now());
            if request.ready > request.submitted {
                Progress { end: request.ready, wakeup: cpu.device_wakeup, finishing_cpu: copy + checksum }
            } else {
                clock.work(Work::Io, copy);
                Progress { end: clock.now(), wakeup: Nanos::ZERO, finishing_cpu: checksum }
            }
        };
        if self.buffered {
            self.uncollected.insert(progress.end);
        }
        progress
    }

    /// The backend needs a read that ended at `end`. If it has not collected that one, it collects all that are over.
    #[inline]
    pub fn collect(&mut self, end: Nanos, now: Nanos) {
        if end >= self.collected_at {
            self.collected_at = now;
            self.uncollected.forget_until(now);
        }
    }
}
