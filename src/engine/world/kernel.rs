//! The kernel's page cache, which never runs out of room. It turns a system call into requests for the device.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::device::Service;
use super::read_ahead::{OpenFile, ReadAhead, Window};
use super::{BackendId, ProcessId, ReadId, RequestId, StoredTable};
use crate::base::block_set::BlockSet;
use crate::base::units::{BLOCK_BYTES, Block, Extent, LAST_BLOCK, Nanos, Relation, SEGMENT_BLOCKS};
use crate::engine::config::Setup;
use crate::workload::Residency;

struct Request {
    extent: Extent,
    owner: BackendId,
    /// Read-ahead or advice, which later reads may find under way.
    is_speculative: bool,
    /// Known once it has reached the device.
    service: Option<Service>,
    waiters: SmallVec<[ReadId; 2]>,
}

/// A request of the current system call.
pub struct Unsent {
    pub id: RequestId,
    pub blocks: u32,
    /// The call's CPU time up to its sending.
    pub sent_after: Nanos,
}

/// What a read must wait for.
#[derive(Default)]
pub struct PendingData {
    /// Requests that have not reached the device yet.
    pub outstanding: u32,
    /// The latest end of those that have.
    pub ready: Nanos,
    pub was_congested: bool,
}

/// One relation's part of the cache.
struct File {
    blocks: u64,
    /// What it held when the run began.
    initial: Residency,
    /// What has been requested since the run began, whether or not it has arrived.
    loaded: BlockSet,
    /// The blocks whose first use starts the next window of read-ahead.
    marks: BlockSet,
    speculative: VecDeque<RequestId>,
}

impl File {
    #[inline]
    fn holds(&self, block: Block) -> bool {
        self.loaded.contains(block) || self.initial.contains(block)
    }
}

pub struct Kernel {
    direct: bool,
    read_ahead: ReadAhead,
    files: Vec<File>,
    /// Read-ahead follows each process apart, in each 1 GB segment of each relation.
    open_files: FxHashMap<(ProcessId, u16, u16), OpenFile>,
    requests: Slab<Request>,
    pub unsent: Vec<Unsent>,
}

impl Kernel {
    pub fn new(setup: &Setup, tables: &[StoredTable], overflow: bool) -> Self {
        let file = |table: &StoredTable, relation: Relation| File {
            blocks: table.blocks[relation].min(u64::from(LAST_BLOCK) + 1),
            initial: table.cache.in_kernel(relation, overflow).clone(),
            loaded: BlockSet::default(),
            marks: BlockSet::default(),
            speculative: VecDeque::new(),
        };
        Self {
            direct: setup.postgres.direct_io,
            read_ahead: ReadAhead {
                max: setup.machine.kernel.read_ahead / BLOCK_BYTES,
                by_context: setup.machine.kernel.context_read_ahead,
            },
            files: tables.iter().flat_map(|table| Relation::ALL.map(|relation| file(table, relation))).collect(),
            open_files: FxHashMap::default(),
            requests: Slab::new(),
            unsent: Vec::new(),
        }
    }

    pub fn is_bypassed(&self) -> bool {
        self.direct
    }

    /// A read through the file that `opener` has open. The requests that it makes are left in `unsent`.
    pub fn read(
        &mut self,
        read: ReadId,
        extent: Extent,
        owner: BackendId,
        opener: ProcessId,
        now: Nanos,
    ) -> PendingData {
        let mut pending = PendingData::default();
        if self.direct {
            self.request(extent, owner, Some(read));
            pending.outstanding = 1;
            return pending;
        }
        let segment = extent.first / SEGMENT_BLOCKS;
        let key = (opener, extent.file() as u16, segment as u16);
        let base = u64::from(segment * SEGMENT_BLOCKS);
        let end = self.files[extent.file()].blocks.min(base + u64::from(SEGMENT_BLOCKS));
        for block in extent.first..extent.end() {
            let (file, open_file) = (&mut self.files[extent.file()], self.open_files.entry(key).or_default());
            let (is_missing, rest) = (!file.holds(block), extent.part(block, extent.end() - block));
            let (at, wanted) = (u64::from(block) - base, u64::from(rest.blocks));
            let was_marked = !is_missing && file.marks.remove(block);
            let is_cached = |at: u64| base + at >= end || file.holds((base + at) as Block);
            let window = match (is_missing, was_marked) {
                (true, _) => self.read_ahead.on_miss(open_file, at, wanted, is_cached),
                (false, true) => self.read_ahead.on_mark(open_file, at, wanted, is_cached),
                (false, false) => None,
            };
            open_file.next_in_sequence = at + 1;
            match window {
                Some(window) => self.load_window(extent, window, base..end, owner),
                None if is_missing => pending.outstanding += self.load(rest, owner, Some(read)),
                None => {}
            }
        }
        self.join_speculative(read, extent, now, &mut pending);
        pending
    }

    pub fn advise(&mut self, extent: Extent, owner: BackendId) {
        self.load(extent, owner, None);
    }

    fn load_window(&mut self, wanted: Extent, window: Window, segment: Range<u64>, owner: BackendId) {
        let (first, mark) = (segment.start + window.first, segment.start + window.mark);
        let (file, end) = (&mut self.files[wanted.file()], segment.end.min(first + window.blocks));
        // Only a block that the window itself brings in can carry the mark.
        if mark < end && !file.holds(mark as Block) {
            file.marks.insert(mark as Block);
        }
        if first < end {
            self.load(wanted.part(first as Block, (end - first) as u32), owner, None);
        }
    }

    /// Requests each stretch of `extent` that is not cached, and returns their number.
    fn load(&mut self, extent: Extent, owner: BackendId, waiter: Option<ReadId>) -> u32 {
        let (mut first, mut stretches) = (extent.first, 0);
        while first < extent.end() {
            let file = &mut self.files[extent.file()];
            let missing = (first..extent.end()).take_while(|block| !file.holds(*block) && file.loaded.insert(*block));
            let stretch = extent.part(first, missing.count() as u32);
            if stretch.blocks > 0 {
                self.request(stretch, owner, waiter);
                stretches += 1;
            }
            first = stretch.end().saturating_add(1);
        }
        stretches
    }

    fn request(&mut self, extent: Extent, owner: BackendId, waiter: Option<ReadId>) {
        let mut waiters = SmallVec::new();
        if let Some(read) = waiter {
            waiters.push(read);
        }
        let is_speculative = waiter.is_none();
        let id = self.requests.insert(Request { extent, owner, is_speculative, service: None, waiters }) as RequestId;
        self.unsent.push(Unsent { id, blocks: extent.blocks, sent_after: Nanos::ZERO });
        if is_speculative {
            self.files[extent.file()].speculative.push_back(id);
        }
    }

    /// Makes a read wait for the read-ahead and advice that are still bringing in its blocks.
    fn join_speculative(&mut self, read: ReadId, extent: Extent, now: Nanos, pending: &mut PendingData) {
        let (speculative, requests) = (&mut self.files[extent.file()].speculative, &mut self.requests);
        while let Some(over) =
            speculative.pop_front_if(|id| requests[*id as usize].service.is_some_and(|s| s.end <= now))
        {
            requests.remove(over as usize);
        }
        for id in speculative {
            let request = &mut requests[*id as usize];
            match request.service {
                _ if !request.extent.overlaps(&extent) => {}
                Some(service) => {
                    pending.ready = pending.ready.max(service.end);
                    pending.was_congested |= service.was_congested;
                }
                None => {
                    request.waiters.push(read);
                    pending.outstanding += 1;
                }
            }
        }
    }

    pub fn describe(&self, request: RequestId) -> (Extent, BackendId) {
        let request = &self.requests[request as usize];
        (request.extent, request.owner)
    }

    /// The device has taken a request. Returns the reads that need it.
    pub fn note_service(&mut self, id: RequestId, service: Service) -> SmallVec<[ReadId; 2]> {
        let request = &mut self.requests[id as usize];
        request.service = Some(service);
        if request.is_speculative {
            std::mem::take(&mut request.waiters)
        } else {
            self.requests.remove(id as usize).waiters
        }
    }
}
