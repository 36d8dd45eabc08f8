//! The life of one read, from its AIO handle to its valid buffers.
//!
//! ```text
//! staged -> (workers' queue | kernel thread) -> system call -> device requests -> copy -> ended -> (collected)
//! ```
//!
//! A read owns its buffers until it is complete, whatever becomes of the stream that started it.

use super::buffers::Buffer;
use super::device::Service;
use super::events::Event;
use super::{BackendId, ProcessId, ReadId, ScanId, ThreadId, WorkerId, World};
use crate::base::units::{Extent, Nanos};
use crate::engine::clock::Bottleneck;

/// Who makes a read's system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Performer {
    /// The owner, which sleeps in the call.
    Backend,
    /// The owner, which goes on as soon as the kernel has the request.
    Ring,
    KernelThread(ThreadId),
    Worker(WorkerId),
}

pub struct Read {
    pub(super) extent: Extent,
    first_buffer: Buffer,
    /// Those of its buffers that have never been filled, and so take page faults.
    fresh_buffers: u32,
    owner: BackendId,
    pub(super) scan: ScanId,
    pub(super) performer: Performer,
    /// Device requests that it needs, and whose ends are not known yet.
    requests_outstanding: u32,
    /// When its system call has done its submitting, and the latest known end of its requests.
    submitted: Nanos,
    ready: Nanos,
    pub(super) bottleneck: Bottleneck,
    /// The latest of the backends that sleep until it ends. Each knows the one before it.
    last_waiter: Option<BackendId>,
    /// The reads that its owner had staged before it.
    serial: u64,
    is_complete: bool,
}

impl Read {
    pub(super) fn process(&self) -> ProcessId {
        match self.performer {
            Performer::Backend | Performer::Ring => ProcessId::backend(self.owner),
            Performer::KernelThread(thread) => ProcessId::thread(thread),
            Performer::Worker(worker) => ProcessId::worker(worker),
        }
    }
}

#[derive(Default)]
pub struct BackendIo {
    /// Its reads that are not complete. Each holds one of its `io_max_concurrency` handles.
    in_flight: u32,
    staged: u64,
    /// Those that were in flight when [`World::oldest_read`] last searched, each with its serial. The oldest is last.
    by_age: Vec<(u64, ReadId)>,
    /// The backend that began to wait for the same read before this one did.
    earlier_waiter: Option<BackendId>,
    /// io_uring's completion queue: those that have ended, and that nobody has collected.
    pub(super) uncollected: Vec<ReadId>,
    /// What interrupts have taken from it since it last asked, and when the latest came.
    interrupted: Nanos,
    last_interrupt: Nanos,
    /// Where the read that last woke this backend had to queue.
    bottleneck: Bottleneck,
}

/// A system call, as the process that makes it sees it.
pub struct SystemCall {
    pub cpu: Nanos,
    /// The data was in the kernel's cache.
    pub is_cached: bool,
}

impl World {
    /// Defines a read of buffers that are pinned and invalid. Others can wait for it from now on.
    #[inline(always)]
    pub fn stage(&mut self, owner: BackendId, scan: ScanId, extent: Extent, buffers: &[Buffer]) -> ReadId {
        let read = self.define(owner, scan, extent, buffers[0]);
        self.reads[read].fresh_buffers = self.buffers.begin_read(buffers, read);
        read
    }

    #[inline(always)]
    pub(super) fn define(&mut self, owner: BackendId, scan: ScanId, extent: Extent, first_buffer: Buffer) -> ReadId {
        let io = &mut self.backends[usize::from(owner)];
        let read = self.reads.insert(Read {
            extent,
            first_buffer,
            fresh_buffers: 0,
            owner,
            scan,
            performer: Performer::Backend,
            requests_outstanding: 0,
            submitted: Nanos::ZERO,
            ready: Nanos::ZERO,
            bottleneck: Bottleneck::Nowhere,
            last_waiter: None,
            serial: io.staged,
            is_complete: false,
        });
        io.staged += 1;
        io.in_flight += 1;
        read
    }

    pub fn reads_in_flight(&self, backend: BackendId) -> u32 {
        self.backends[usize::from(backend)].in_flight
    }

    /// Few runs ever ask this, so nothing is kept in order for it. One search answers until all that it found is complete.
    pub fn oldest_read(&mut self, backend: BackendId) -> Option<ReadId> {
        let by_age = &mut self.backends[usize::from(backend)].by_age;
        let is_in_flight = |read: &Read| read.owner == backend && !read.is_complete;
        let is_over =
            |(serial, id): &mut (u64, ReadId)| !is_in_flight(&self.reads[*id]) || self.reads[*id].serial != *serial;
        while by_age.pop_if(is_over).is_some() {}
        if by_age.is_empty() {
            by_age.extend(self.reads.iter().filter(|(_, read)| is_in_flight(read)).map(|(id, read)| (read.serial, id)));
            by_age.sort_unstable_by(|a, b| b.cmp(a));
        }
        by_age.last().map(|(_, id)| *id)
    }

    pub fn any_read(&self) -> Option<ReadId> {
        self.reads.iter().find(|(_, read)| !read.is_complete).map(|(id, _)| id)
    }

    pub fn is_running(&self, read: ReadId) -> bool {
        !self.reads[read].is_complete
    }

    pub fn owner_of(&self, read: ReadId) -> BackendId {
        self.reads[read].owner
    }

    pub fn extent_of(&self, read: ReadId) -> Extent {
        self.reads[read].extent
    }

    #[inline(always)]
    pub fn wake_at_end(&mut self, read: ReadId, backend: BackendId) {
        self.backends[usize::from(backend)].earlier_waiter = self.reads[read].last_waiter.replace(backend);
    }

    pub fn last_bottleneck(&self, backend: BackendId) -> Bottleneck {
        self.backends[usize::from(backend)].bottleneck
    }

    #[inline(never)]
    pub(super) fn performer_wakes(&mut self, id: ReadId) {
        if self.cores.claim(self.reads[id].process(), Event::PerformerWakes(id), &mut self.events) {
            self.copy_and_end(id, self.now());
        }
    }

    /// `posix_fadvise(WILLNEED)`.
    pub fn advise(&mut self, backend: BackendId, scan: ScanId, extent: Extent) -> SystemCall {
        self.kernel.advise(extent, scan);
        let cpu = self.submit_requests(Nanos::ZERO);
        self.cores.note_system_call(ProcessId::backend(backend), self.now() + cpu);
        SystemCall { cpu, is_cached: false }
    }

    /// Has `performer` make the system call now, after `lead` of other work.
    #[inline(always)]
    pub fn perform(&mut self, id: ReadId, performer: Performer, lead: Nanos) -> SystemCall {
        let read = &mut self.reads[id];
        read.performer = performer;
        let (process, now) = (read.process(), self.events.now());
        // A kernel thread reads through its backend's open file.
        let opener =
            if matches!(performer, Performer::KernelThread(_)) { ProcessId::backend(read.owner) } else { process };
        let blocks = read.extent.blocks;
        let Some(pending) = self.kernel.read(id, read.extent, read.scan, opener, now) else {
            return self.submit_whole(id, blocks, performer, process, lead);
        };
        let cpu = self.submit_requests(lead);
        let read = &mut self.reads[id];
        read.submitted = now + cpu;
        read.ready = pending.ready;
        read.requests_outstanding = pending.outstanding;
        if pending.was_congested && pending.ready > read.submitted {
            read.bottleneck = Bottleneck::Device;
        }
        let is_cached = pending.outstanding == 0 && pending.ready <= read.submitted;
        let is_by_backend = matches!(performer, Performer::Backend | Performer::Ring);
        if is_by_backend {
            self.cores.note_system_call(process, now + cpu);
        } else if !is_cached {
            self.cores.release_at(now + cpu, process, &mut self.events);
        }
        // A backend copies cached data itself, and then ends the read.
        if pending.outstanding == 0 && !(is_cached && is_by_backend) {
            self.data_is_due(id);
        }
        SystemCall { cpu, is_cached }
    }

    /// The rest of a system call whose read goes to the device as one request.
    #[inline(always)]
    fn submit_whole(
        &mut self,
        id: ReadId,
        blocks: u32,
        performer: Performer,
        process: ProcessId,
        lead: Nanos,
    ) -> SystemCall {
        let (now, present) = (self.now(), self.requests_at_device());
        // A direct read pins its buffers' memory before it goes to the device.
        let making_room = if self.kernel.is_bypassed() { self.page_faults(id) } else { self.cpu.cache_block * blocks };
        let cpu = lead + self.cpu.read_call + making_room + self.cpu.submission(blocks, present);
        self.events.schedule(now + cpu, Event::ReadArrives(id));
        let read = &mut self.reads[id];
        (read.submitted, read.requests_outstanding) = (now + cpu, 1);
        match performer {
            Performer::Backend | Performer::Ring => self.cores.note_system_call(process, now + cpu),
            Performer::KernelThread(_) | Performer::Worker(_) => {
                self.cores.release_at(now + cpu, process, &mut self.events)
            }
        }
        SystemCall { cpu, is_cached: false }
    }

    /// They are counted only if the cost of a submission depends on them.
    #[inline(always)]
    fn requests_at_device(&mut self) -> usize {
        if self.cpu.idle_device_submit > Nanos::ZERO { self.device.occupancy(self.now()) } else { 0 }
    }

    /// Sends the requests that a system call has made on their way to the device. Returns the call's CPU time.
    #[inline(always)]
    fn submit_requests(&mut self, lead: Nanos) -> Nanos {
        let (now, present) = (self.now(), self.requests_at_device());
        let mut elapsed = lead + self.cpu.read_call;
        for (earlier, request) in self.kernel.requests.unsent.iter().enumerate() {
            elapsed +=
                self.cpu.cache_block * request.allocations + self.cpu.submission(request.blocks, present + earlier);
            self.events.schedule(now + elapsed, Event::RequestArrives(request.id));
        }
        self.kernel.requests.unsent.clear();
        elapsed
    }

    /// The end of one of the requests that a read needs is known.
    #[inline(always)]
    pub(super) fn note_service(&mut self, id: ReadId, service: Service) {
        let read = &mut self.reads[id];
        read.ready = read.ready.max(service.end);
        // More workers would not help a read that queues at the device as well.
        if service.was_congested {
            read.bottleneck = Bottleneck::Device;
        }
        read.requests_outstanding -= 1;
        if read.requests_outstanding == 0 {
            self.data_is_due(id);
        }
    }

    /// Schedules the read's end, now that the arrival time of all its data is known.
    #[inline(always)]
    fn data_is_due(&mut self, id: ReadId) {
        let read = &self.reads[id];
        let wakes = if read.ready > read.submitted { read.ready + self.cpu.device_wakeup } else { read.submitted };
        match read.performer {
            Performer::Backend => self.resume_at(wakes, read.owner),
            Performer::Ring => self.events.schedule(read.ready.max(read.submitted), Event::ReadEnds(id)),
            // It may have to queue for a core when it wakes.
            _ if self.cores.are_limited() => self.events.schedule(wakes, Event::PerformerWakes(id)),
            _ => self.copy_and_end(id, wakes),
        }
    }

    #[inline(always)]
    fn page_faults(&self, id: ReadId) -> Nanos {
        self.cpu.fresh_buffer * self.reads[id].fresh_buffers
    }

    /// For copying a read's blocks from the kernel's cache into its buffers.
    #[inline(always)]
    pub fn copy_time(&self, id: ReadId) -> Nanos {
        if self.kernel.is_bypassed() {
            return Nanos::ZERO;
        }
        self.cpu.copy_block * self.reads[id].extent.blocks + self.page_faults(id)
    }

    /// The same for a read that found its data in the kernel's cache. It is so short that its noise matters.
    #[inline(never)]
    pub fn cached_copy_time(&self, id: ReadId) -> Nanos {
        let extent = self.reads[id].extent;
        let key = (extent.file() as u64) << 32 | u64::from(extent.first);
        let further_blocks = self.cpu.copy_block * (extent.blocks - 1);
        self.cpu.noisy_copy(self.noise.whole_generator(key)) + further_blocks + self.page_faults(id)
    }

    /// A worker verifies checksums too. Under io_uring that falls to whoever collects the read.
    #[inline(always)]
    fn copy_and_end(&mut self, id: ReadId, awake_at: Nanos) {
        let read = &self.reads[id];
        let was_cached = read.ready <= read.submitted && !self.kernel.is_bypassed();
        let mut work = if was_cached { self.cached_copy_time(id) } else { self.copy_time(id) };
        if !matches!(read.performer, Performer::KernelThread(_)) {
            work += self.cpu.checksum_block * read.extent.blocks;
        }
        self.events.schedule(awake_at + work, Event::ReadEnds(id));
    }

    #[inline(always)]
    pub fn end_read(&mut self, id: ReadId) {
        let (now, read) = (self.events.now(), &mut self.reads[id]);
        let (performer, owner, has_waiters) = (read.performer, read.owner, read.last_waiter.is_some());
        let is_from_device = read.ready > read.submitted;
        while let Some(waiter) = read.last_waiter {
            let io = &mut self.backends[usize::from(waiter)];
            io.bottleneck = read.bottleneck;
            read.last_waiter = io.earlier_waiter;
            let wakeup = if performer == Performer::Ring { self.cpu.device_wakeup } else { self.cpu.backend_wakeup };
            self.events.schedule(now + wakeup, Event::Resume(waiter));
        }
        match performer {
            Performer::Ring => {
                let io = &mut self.backends[usize::from(owner)];
                io.uncollected.push(id);
                // Reads that end together share one interrupt.
                if is_from_device && io.last_interrupt != now {
                    (io.interrupted, io.last_interrupt) = (io.interrupted + self.cpu.uring_interrupt, now);
                }
            }
            Performer::KernelThread(thread) => {
                self.backends[usize::from(owner)].uncollected.push(id);
                self.thread_turns_around(thread, owner);
            }
            Performer::Backend => self.complete(id),
            Performer::Worker(worker) => {
                self.complete(id);
                self.worker_turns_around(worker, has_waiters);
            }
        }
    }

    #[inline(always)]
    pub fn was_interrupted(&self, backend: BackendId) -> bool {
        self.backends[usize::from(backend)].interrupted > Nanos::ZERO
    }

    /// What the ends of its io_uring reads have taken from the backend since it last asked.
    #[inline(always)]
    pub fn take_time_interrupted(&mut self, backend: BackendId) -> Nanos {
        std::mem::take(&mut self.backends[usize::from(backend)].interrupted)
    }

    /// Completes the io_uring reads of `owner` that have ended. Returns the CPU time that this takes the caller.
    #[inline(always)]
    pub fn collect(&mut self, owner: BackendId) -> Nanos {
        if self.backends[usize::from(owner)].uncollected.is_empty() { Nanos::ZERO } else { self.complete_ended(owner) }
    }

    #[inline(never)]
    fn complete_ended(&mut self, owner: BackendId) -> Nanos {
        let mut work = Nanos::ZERO;
        while let Some(id) = self.backends[usize::from(owner)].uncollected.pop() {
            work += self.collecting_time(id);
            self.complete(id);
        }
        work
    }

    #[inline(always)]
    pub(super) fn collecting_time(&self, id: ReadId) -> Nanos {
        let read = &self.reads[id];
        let mut time = self.cpu.checksum_block * read.extent.blocks;
        // What the submitting call did not find cached is copied once it has arrived.
        if read.performer == Performer::Ring && read.ready > read.submitted {
            time += self.copy_time(id);
        }
        time
    }

    #[inline(always)]
    fn complete(&mut self, id: ReadId) {
        let read = &self.reads[id];
        self.buffers.end_read(read.first_buffer, read.extent.blocks);
        self.forget(id);
    }

    #[inline(always)]
    pub(super) fn forget(&mut self, id: ReadId) {
        let read = &mut self.reads[id];
        read.is_complete = true;
        self.backends[usize::from(read.owner)].in_flight -= 1;
        self.reads.free(id);
    }
}
