//! The reads of a whole server, which has buffers of its own and so needs none of ours.

use super::buffers::Buffer;
use super::reads::Performer;
use super::{BackendId, ProcessId, ReadId, ScanId, World};
use crate::base::units::{Extent, Nanos};
use crate::engine::clock::Bottleneck;

/// An io_uring read whose completion can be posted.
pub struct EndedRead {
    pub id: ReadId,
    pub extent: Extent,
    pub bottleneck: Bottleneck,
    /// The CPU time of whoever takes the completion.
    pub collecting: Nanos,
}

impl World {
    pub fn define_guest_read(&mut self, owner: BackendId, scan: ScanId, extent: Extent) -> ReadId {
        self.define(owner, scan, extent, Buffer::default())
    }

    /// For a read that its owner has performed itself. Returns where it had to queue.
    pub fn end_guest_read(&mut self, id: ReadId) -> Bottleneck {
        debug_assert_eq!(self.reads[id].performer, Performer::Backend);
        self.forget(id);
        self.reads[id].bottleneck
    }

    /// In the order of their ends.
    pub fn take_ended_reads(&mut self, owner: BackendId) -> Vec<EndedRead> {
        let ended = std::mem::take(&mut self.backends[usize::from(owner)].uncollected);
        let take = |id: ReadId| {
            let (collecting, bottleneck) = (self.collecting_time(id), self.reads[id].bottleneck);
            self.forget(id);
            EndedRead { id, extent: self.extent_of(id), bottleneck, collecting }
        };
        ended.into_iter().map(take).collect()
    }

    /// A write takes no time, and leaves its blocks in the kernel's cache.
    pub fn note_written(&mut self, extent: Extent) {
        self.kernel.note_written(extent);
    }

    pub fn note_signal(&mut self, sleeper: BackendId, waker: BackendId) {
        self.cores.note_signal(ProcessId::backend(sleeper), ProcessId::backend(waker));
    }

    pub fn spare_from_preemption(&mut self, io_worker: BackendId) {
        self.cores.spare_from_preemption(ProcessId::backend(io_worker));
    }

    /// `NEVER` if there is none.
    pub fn next_event(&self) -> Nanos {
        self.events.next().0
    }
}
