//! A backend's side of the I/O methods: handing reads over, performing them itself, and waiting for them.

use super::Backend;
use super::buffer_manager::synchronous_wait;
use crate::base::units::{Extent, Nanos, Relation};
use crate::engine::clock::{Bottleneck, Limit, Wait, Work};
use crate::engine::config::IoMethod;
use crate::engine::observe::Observation;
use crate::engine::world::ReadId;
use crate::engine::world::reads::Performer;

/// Buffered io_uring reads go to kernel threads when more than this many are in flight, or from this size on.
const INLINE_READS: usize = 4;
const LARGE_READ_BLOCKS: u32 = 4;

impl Backend<'_> {
    /// Defines a read of pinned, invalid buffers, to be submitted later. Version 19 `offloads_large_reads`.
    pub(super) fn stage(&mut self, extent: Extent, offloads_large_reads: bool) {
        let read = self.world().stage(self.id, extent);
        self.staged.push(read);
        self.offloads_large_reads = offloads_large_reads;
        self.note(Observation::Read(extent));
    }

    pub(super) async fn submit_staged(&mut self) {
        if self.staged.is_empty() {
            return;
        }
        if self.postgres.io_method == IoMethod::IoUring {
            self.work(Work::Io, self.cpu.uring_submit);
            for place in 0..self.staged.len() {
                self.submit_to_ring(place).await;
            }
        } else {
            self.work(Work::Io, self.cpu.worker_enqueue * self.staged.len() as u64);
            self.catch_up().await;
            let (queued, signalling) = self.world().enqueue(&self.staged);
            self.work(Work::Io, signalling);
            // What does not fit in the workers' queue falls to the backend.
            for place in queued..self.staged.len() {
                Box::pin(self.perform(self.staged[place])).await;
            }
        }
        self.staged.clear();
    }

    async fn submit_to_ring(&mut self, place: usize) {
        self.catch_up().await;
        let read = self.staged[place];
        let blocks = self.world().extent_of(read).blocks;
        // Version 19 counts the new read as in flight, and 18 only the others.
        let others = self.world().in_flight(self.id).len() - (self.staged.len() - place);
        let is_offloaded = match self.offloads_large_reads {
            true => others >= INLINE_READS || blocks >= LARGE_READ_BLOCKS,
            false => others > INLINE_READS,
        };
        if is_offloaded && !self.postgres.direct_io {
            self.work(Work::Io, self.cpu.uring_offload);
            self.catch_up().await;
            return self.world().offload(read);
        }
        let call = self.world().perform(read, Performer::Ring, Nanos::ZERO);
        self.charge(&call);
        if call.is_cached {
            self.work(Work::Io, self.world().copy_time(blocks));
            self.catch_up().await;
            self.world().end_read(read);
        }
    }

    /// Reads pinned, invalid buffers at once. Returns the time that took.
    pub(super) async fn read_in_backend(&mut self, extent: Extent) -> Nanos {
        let (began, read) = (self.clock.now(), self.world().stage(self.id, extent));
        self.note(Observation::Read(extent));
        self.perform(read).await;
        self.last_read_time = self.clock.now() - began;
        self.note(Observation::IoTime(self.last_read_time));
        self.last_read_time
    }

    async fn perform(&mut self, read: ReadId) {
        self.catch_up().await;
        let extent = self.world().extent_of(read);
        let call = self.world().perform(read, Performer::Backend, Nanos::ZERO);
        self.charge(&call);
        if !call.is_cached {
            let woken = self.sleep().await;
            self.clock.wait_until(synchronous_wait(extent.relation), woken);
        }
        self.work(Work::Io, self.world().copy_time(extent.blocks) + self.cpu.checksum_block * extent.blocks);
        self.catch_up().await;
        self.world().end_read(read);
        if extent.relation == Relation::Heap {
            self.note(Observation::Stall);
        }
    }

    pub(super) async fn advise(&mut self, extent: Extent) {
        self.catch_up().await;
        let call = self.world().advise(self.id, extent);
        self.charge(&call);
        self.note(Observation::Advice);
    }

    /// Waits until a read is complete, and answers whether it had to sleep. The backend must have caught up.
    pub(super) async fn wait_for_read(&mut self, read: ReadId, cause: impl Fn(Option<Bottleneck>) -> Wait) -> bool {
        let owner = self.world().owner_of(read);
        // Whoever asks after an io_uring read collects all of its owner's that have ended.
        let mut collecting = self.world().collect(owner);
        let sleeps = self.world().is_running(read);
        if sleeps {
            self.world().wake_at_end(read, self.id);
            let woken = self.sleep().await;
            let bottleneck = self.world().last_bottleneck(self.id);
            self.clock.wait_until(cause(bottleneck), woken);
            collecting += self.world().collect(owner);
        }
        self.work(Work::Io, collecting);
        sleeps
    }

    pub(super) fn lacks_handle(&self) -> bool {
        self.world.borrow().in_flight(self.id).len() >= self.postgres.io_handles() as usize
    }

    /// Waits until `io_max_concurrency` allows another read. EXPLAIN does not show this wait.
    pub(super) async fn wait_for_handle(&mut self) {
        while self.lacks_handle() {
            self.submit_staged().await;
            self.catch_up().await;
            let collecting = self.world().collect(self.id);
            self.work(Work::Io, collecting);
            if self.lacks_handle() {
                self.wait_for_oldest(Wait::Handle).await;
            }
        }
    }

    /// A statement cannot release its resources while reads that it abandoned are running.
    pub(super) async fn wait_for_abandoned_reads(&mut self) {
        while !self.world().in_flight(self.id).is_empty() {
            self.wait_for_oldest(|_| Wait::Heap(Limit::Ending)).await;
        }
    }

    async fn wait_for_oldest(&mut self, cause: impl Fn(Option<Bottleneck>) -> Wait) {
        self.catch_up().await;
        let oldest = self.world().in_flight(self.id).front().copied();
        if let Some(read) = oldest {
            self.wait_for_read(read, cause).await;
        }
    }
}
