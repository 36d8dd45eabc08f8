//! The kernel's page cache, which never runs out of room. It turns a system call into requests for the device.

use std::ops::Range;

use super::device::Service;
use super::pool::Pool;
use super::read_ahead::{OpenFile, ReadAhead, Window};
use super::{ProcessId, ReadId, RequestId, ScanId, StoredTable};
use crate::base::block_set::BlockSet;
use crate::base::ring::Ring;
use crate::base::units::{BLOCK_BYTES, Block, Extent, LAST_BLOCK, Nanos, Relation, SEGMENT_BLOCKS};
use crate::engine::config::Setup;
use crate::workload::KernelContents;

pub const PAGES_IN_BLOCK: u16 = 2;

#[derive(Clone, Copy)]
pub struct Request {
    pub extent: Extent,
    pub owner: ScanId,
    /// The read that it was made for. Read-ahead and advice have none: they are speculative, and later reads may find
    /// them under way.
    pub read: Option<ReadId>,
    /// The 4 kB pages that are still to be read, if they go to the device one by one.
    pub pages_left: u16,
    /// Known once a speculative request has reached the device.
    service: Option<Service>,
}

/// A request of the current system call.
pub struct Unsent {
    pub id: RequestId,
    pub blocks: u32,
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
    initial: KernelContents,
    /// What has been requested since the run began, whether or not it has arrived.
    loaded: BlockSet,
    /// The blocks whose first use starts the next window of read-ahead.
    marks: BlockSet,
    /// Its speculative requests, oldest first, each with its first block and the block after its last.
    speculative: Ring<(RequestId, Block, Block)>,
}

impl File {
    #[inline(always)]
    fn holds(&self, block: Block) -> bool {
        self.loaded.contains(block) || self.initial.contains(block)
    }

    fn segment(&self, segment: u32) -> Range<u64> {
        let first = u64::from(segment * SEGMENT_BLOCKS);
        first..self.blocks.min(first + u64::from(SEGMENT_BLOCKS))
    }

    /// Is the block `at` of a segment cached, or past its end?
    #[inline(always)]
    fn needs_no_read(&self, segment: u32, at: u64) -> bool {
        let Range { start, end } = self.segment(segment);
        start + at >= end || self.holds((start + at) as Block)
    }

    /// Gives the first stretch of `rest` that is not cached a place in the cache, and takes it off `rest`.
    #[inline(always)]
    fn add_stretch(&mut self, rest: &mut Extent) -> Option<Extent> {
        let end = rest.end();
        let first = (rest.first..end).find(|block| self.add(*block))?;
        let after = (first + 1..end).find(|block| !self.add(*block)).unwrap_or(end);
        *rest = rest.part(after, end - after);
        Some(rest.part(first, after - first))
    }

    #[inline(always)]
    fn add(&mut self, block: Block) -> bool {
        !self.initial.contains(block) && self.loaded.insert(block)
    }
}

/// The requests that are on their way to the device, and the speculative ones that it has not finished.
#[derive(Default)]
pub struct Requests {
    pool: Pool<Request>,
    pub unsent: Vec<Unsent>,
    /// The reads that wait for a speculative request to reach the device, in the order of their coming.
    waiters: Vec<(RequestId, ReadId)>,
}

impl Requests {
    #[inline(always)]
    fn add(&mut self, extent: Extent, owner: ScanId, read: Option<ReadId>) -> RequestId {
        let id = self.pool.insert(Request { extent, owner, read, pages_left: 0, service: None });
        self.unsent.push(Unsent { id, blocks: extent.blocks });
        id
    }

    /// Requests each stretch of `extent` that is not cached, for later reads to find.
    #[inline(always)]
    fn speculate(&mut self, file: &mut File, extent: Extent, owner: ScanId) {
        let mut rest = extent;
        while let Some(stretch) = file.add_stretch(&mut rest) {
            file.speculative.push_back((self.add(stretch, owner, None), stretch.first, stretch.end()));
        }
    }

    #[inline(never)]
    fn load_window(&mut self, file: &mut File, wanted: Extent, window: Window, owner: ScanId) {
        let segment = file.segment(wanted.first / SEGMENT_BLOCKS);
        let (first, mark) = (segment.start + window.first, segment.start + window.mark);
        let end = segment.end.min(first + window.blocks);
        // Only a block that the window itself brings in can carry the mark.
        if mark < end && !file.holds(mark as Block) {
            file.marks.insert(mark as Block);
        }
        if first < end {
            self.speculate(file, wanted.part(first as Block, (end - first) as u32), owner);
        }
    }

    /// Requests each stretch of `extent` that is not cached, for `read`. Returns their number.
    #[inline(always)]
    fn load(&mut self, file: &mut File, extent: Extent, owner: ScanId, read: ReadId) -> u32 {
        let (mut rest, mut stretches) = (extent, 0);
        while let Some(stretch) = file.add_stretch(&mut rest) {
            self.add(stretch, owner, Some(read));
            stretches += 1;
        }
        stretches
    }

    /// Turns the requests of the current system call into series of single pages.
    #[cold]
    fn split_into_pages(&mut self) {
        for request in &self.unsent {
            self.pool[request.id].pages_left = PAGES_IN_BLOCK * request.blocks as u16;
        }
    }

    /// Keeps a request that has reached the device, for its next page.
    pub fn repeat(&mut self, request: Request) -> RequestId {
        self.pool.insert(request)
    }

    /// Makes a read wait for the read-ahead and advice that are still bringing in its blocks.
    #[inline(always)]
    fn join(&mut self, file: &mut File, read: ReadId, extent: Extent, now: Nanos, pending: &mut PendingData) {
        let is_over = |request: &Request| request.service.is_some_and(|service| service.end <= now);
        while let Some((over, ..)) = file.speculative.pop_front_if(|(id, ..)| is_over(&self.pool[*id])) {
            self.pool.free(over);
        }
        for &(id, ..) in file.speculative.iter().filter(|(_, first, end)| *first < extent.end() && extent.first < *end)
        {
            match self.pool[id].service {
                Some(service) => {
                    pending.ready = pending.ready.max(service.end);
                    pending.was_congested |= service.was_congested;
                }
                None => {
                    self.waiters.push((id, read));
                    pending.outstanding += 1;
                }
            }
        }
    }

    /// A request reaches the device. Only a speculative one is remembered after that.
    #[inline]
    pub fn arrive(&mut self, id: RequestId) -> Request {
        let request = self.pool[id];
        if request.read.is_some() {
            self.pool.free(id);
        }
        request
    }

    /// The device has taken a speculative request.
    #[inline]
    pub fn note_service(&mut self, id: RequestId, service: Service) {
        self.pool[id].service = Some(service);
    }

    /// One of the reads that have waited for that, the earliest first.
    #[inline]
    pub fn take_waiter(&mut self, id: RequestId) -> Option<ReadId> {
        let index = self.waiters.iter().position(|(request, _)| *request == id)?;
        Some(self.waiters.remove(index).1)
    }
}

pub struct Kernel {
    direct: bool,
    read_ahead: ReadAhead,
    /// Each with its open files by 1 GB segment and by process, since read-ahead follows each of those apart.
    files: Vec<(File, Vec<Vec<OpenFile>>)>,
    pub requests: Requests,
}

impl Kernel {
    pub fn new(setup: &Setup, tables: &[StoredTable], overflow: bool) -> Self {
        let file = |table: &StoredTable, relation: Relation| File {
            blocks: table.blocks[relation].min(u64::from(LAST_BLOCK) + 1),
            initial: table.cache.in_kernel(relation, overflow),
            loaded: BlockSet::default(),
            marks: BlockSet::default(),
            speculative: Ring::default(),
        };
        Self {
            direct: setup.postgres.direct_io,
            read_ahead: ReadAhead {
                max: setup.machine.kernel.read_ahead / BLOCK_BYTES,
                by_context: setup.machine.kernel.context_read_ahead,
            },
            files: tables
                .iter()
                .flat_map(|table| Relation::ALL.map(|relation| (file(table, relation), Vec::new())))
                .collect(),
            requests: Requests::default(),
        }
    }

    pub fn is_bypassed(&self) -> bool {
        self.direct
    }

    /// A read through the file that `opener` has open. `None` means that it goes to the device as it is. Otherwise the
    /// requests that it makes are left in `unsent`.
    #[inline(always)]
    pub fn read(
        &mut self,
        id: ReadId,
        extent: Extent,
        owner: ScanId,
        opener: ProcessId,
        now: Nanos,
    ) -> Option<PendingData> {
        match extent.blocks {
            _ if self.direct => None,
            // Most reads have one block. Saying so lets the compiler drop the loops for them.
            1 => self.read_buffered(id, extent.part(extent.first, 1), owner, opener, now),
            _ => self.read_buffered(id, extent, owner, opener, now),
        }
    }

    #[inline(always)]
    fn read_buffered(
        &mut self,
        id: ReadId,
        extent: Extent,
        owner: ScanId,
        opener: ProcessId,
        now: Nanos,
    ) -> Option<PendingData> {
        let (file, open_files) = &mut self.files[extent.file()];
        let segment = extent.first / SEGMENT_BLOCKS;
        let open_file = grown_to(grown_to(open_files, segment as usize), opener.0 as usize);
        let mut pending = PendingData::default();
        let mut is_all_own = true;
        for offset in 0..extent.blocks {
            let block = extent.first + offset;
            let rest = extent.part(block, extent.blocks - offset);
            let (at, wanted) = (u64::from(block % SEGMENT_BLOCKS), u64::from(rest.blocks));
            let is_missing = !file.holds(block);
            let window = if is_missing {
                self.read_ahead.on_miss(open_file, at, wanted, |back| file.holds(block - back as Block))
            } else if file.marks.remove(block) {
                self.read_ahead.on_mark(open_file, at, wanted, |at| file.needs_no_read(segment, at))
            } else {
                None
            };
            open_file.next_in_sequence = at + 1;
            is_all_own &= is_missing && window.is_none();
            match window {
                Some(window) => self.requests.load_window(file, extent, window, owner),
                None if is_missing && extent.blocks == 1 && self.read_ahead.max > 0 => {
                    file.loaded.insert(block);
                    return None;
                }
                None if is_missing => pending.outstanding += self.requests.load(file, rest, owner, id),
                None => {}
            }
        }
        if self.read_ahead.max == 0 {
            self.requests.split_into_pages();
        }
        if !is_all_own && !file.speculative.is_empty() {
            self.requests.join(file, id, extent, now, &mut pending);
        }
        Some(pending)
    }

    pub fn note_written(&mut self, extent: Extent) {
        let (file, _) = &mut self.files[extent.file()];
        (extent.first..extent.end()).for_each(|block| _ = file.add(block));
    }

    pub fn advise(&mut self, extent: Extent, owner: ScanId) {
        self.requests.speculate(&mut self.files[extent.file()].0, extent, owner);
    }
}

#[inline(always)]
fn grown_to<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if index < list.len() {
        return &mut list[index];
    }
    std::hint::cold_path();
    list.resize_with(index + 1, T::default);
    &mut list[index]
}
