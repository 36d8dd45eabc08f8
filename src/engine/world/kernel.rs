//! The kernel's page cache, which never runs out of room. It turns a system call into requests for the device.

use std::ops::Range;

use super::cached_file::{CachedFile, PAGES_IN_BLOCK, block_of};
use super::device::Service;
use super::pool::Pool;
use super::read_ahead::{Folio, OpenFile, ReadAhead, Window};
use super::{ProcessId, ReadId, RequestId, ScanId, StoredTable};
use crate::base::ring::Ring;
use crate::base::units::{BLOCK_BYTES, Block, Extent, LAST_BLOCK, Nanos, Relation, SEGMENT_BLOCKS};
use crate::engine::config::{RequestLimits, Setup};

#[derive(Clone, Copy)]
pub struct Request {
    pub extent: Extent,
    pub owner: ScanId,
    /// The read that it was made for. Read-ahead and advice have none: they are speculative, and later reads may find
    /// them under way.
    pub read: Option<ReadId>,
    /// The 4 kB pages that are still to be read, if they go to the device one by one.
    pub pages_left: u16,
    /// Known once a speculative request has reached the device, or once its batch has ended.
    service: Option<Service>,
}

/// A request of the current system call.
pub struct Unsent {
    pub id: RequestId,
    pub blocks: u32,
    /// The places that it takes in the kernel's cache: one for each block, or for each large folio.
    pub allocations: u32,
}

/// What a read must wait for.
#[derive(Default)]
pub struct PendingData {
    /// Requests whose ends are not known yet.
    pub outstanding: u32,
    /// The latest end of the others.
    pub ready: Nanos,
    pub was_congested: bool,
}

struct File {
    cache: CachedFile,
    /// Its speculative requests, oldest first, each with its first block and the block after its last.
    speculative: Ring<(RequestId, Block, Block)>,
}

impl File {
    /// The pages of the 1 GB segment that has this block.
    fn segment_of(&self, block: Block) -> Range<u64> {
        let first = u64::from(block - block % SEGMENT_BLOCKS);
        PAGES_IN_BLOCK * first..PAGES_IN_BLOCK * self.cache.blocks.min(first + u64::from(SEGMENT_BLOCKS))
    }
}

/// The requests that are on their way to the device, and the speculative ones that it has not finished.
pub struct Requests {
    limits: RequestLimits,
    pool: Pool<Request>,
    pub unsent: Vec<Unsent>,
    /// The reads that wait to learn a speculative request's end, in the order of their coming.
    waiters: Vec<(RequestId, ReadId)>,
}

impl Requests {
    #[inline(always)]
    fn add(&mut self, extent: Extent, owner: ScanId, read: Option<ReadId>, folio_blocks: u32) -> RequestId {
        let id = self.pool.insert(Request { extent, owner, read, pages_left: 0, service: None });
        self.unsent.push(Unsent { id, blocks: extent.blocks, allocations: extent.blocks.div_ceil(folio_blocks) });
        id
    }

    /// Requests each stretch of `extent` that is not cached, for later reads to find. Each of those waits only for the
    /// requests that have its own blocks.
    #[inline(always)]
    fn speculate(&mut self, file: &mut File, extent: Extent, owner: ScanId, folio_blocks: u32) {
        let mut rest = extent;
        while let Some(stretch) = file.cache.add_stretch(&mut rest) {
            for part in self.limits.split(stretch) {
                file.speculative.push_back((self.add(part, owner, None, folio_blocks), part.first, part.end()));
            }
        }
    }

    #[inline(never)]
    fn load_window(&mut self, file: &mut File, wanted: Extent, window: Window, owner: ScanId) {
        let segment = file.segment_of(wanted.first);
        let first = segment.start + window.first;
        let end = segment.end.min(first + window.pages);
        if first >= end {
            return;
        }
        let large_until = file.cache.lay_out(first..end, segment.start + window.mark, window.order);
        // A block is requested with its first page.
        let [first, large_until, end] = [first, large_until, end].map(|page| page.div_ceil(PAGES_IN_BLOCK) as Block);
        self.speculate(file, wanted.part(first, large_until - first), owner, block_of(1 << window.order).max(1));
        self.speculate(file, wanted.part(large_until, end - large_until), owner, 1);
    }

    /// Starts the next window for each mark on the first block of `rest`.
    #[inline(never)]
    fn meet_marks(&mut self, file: &mut File, reader: (&ReadAhead, &mut OpenFile), rest: Extent, owner: ScanId) {
        let ((read_ahead, open_file), segment) = (reader, file.segment_of(rest.first));
        let [first, end] = [rest.first, rest.end()].map(|block| PAGES_IN_BLOCK * u64::from(block));
        for page in first..first + PAGES_IN_BLOCK {
            let Some(folio) = file.cache.take_mark(page) else { continue };
            let in_segment = Folio { first: folio.first - segment.start, ..folio };
            let needs_no_read =
                |at: u64| segment.start + at >= segment.end || file.cache.holds_page(segment.start + at);
            if let Some(window) = read_ahead.on_mark(open_file, in_segment, end - folio.first, needs_no_read) {
                self.load_window(file, rest, window, owner);
            }
        }
    }

    /// Requests each stretch of `extent` that is not cached, for `read`. Returns their number.
    #[inline(always)]
    fn load(&mut self, file: &mut File, extent: Extent, owner: ScanId, read: ReadId) -> u32 {
        let (mut rest, mut stretches) = (extent, 0);
        while let Some(stretch) = file.cache.add_stretch(&mut rest) {
            self.add(stretch, owner, Some(read), 1);
            stretches += 1;
        }
        stretches
    }

    /// Turns the requests of the current system call into series of single pages.
    #[cold]
    fn split_into_pages(&mut self) {
        for request in &self.unsent {
            self.pool[request.id].pages_left = (PAGES_IN_BLOCK * u64::from(request.blocks)) as u16;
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

    /// The end of a speculative request is known.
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
            cache: CachedFile::new(
                table.blocks[relation].min(u64::from(LAST_BLOCK) + 1),
                table.cache.in_kernel(relation, overflow),
            ),
            speculative: Ring::default(),
        };
        Self {
            direct: setup.postgres.direct_io,
            read_ahead: ReadAhead {
                max: setup.machine.kernel.read_ahead / BLOCK_BYTES * PAGES_IN_BLOCK,
                by_context: setup.machine.kernel.context_read_ahead,
                has_large_folios: setup.machine.kernel.large_folios,
            },
            files: tables
                .iter()
                .flat_map(|table| Relation::ALL.map(|relation| (file(table, relation), Vec::new())))
                .collect(),
            requests: Requests {
                limits: setup.machine.device.request_limits(),
                pool: Pool::default(),
                unsent: Vec::new(),
                waiters: Vec::new(),
            },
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
        let pages = |blocks: u32| PAGES_IN_BLOCK * u64::from(blocks);
        let after = pages(extent.first % SEGMENT_BLOCKS + extent.blocks);
        let mut pending = PendingData::default();
        let mut is_all_own = true;
        for offset in 0..extent.blocks {
            let block = extent.first + offset;
            let rest = extent.part(block, extent.blocks - offset);
            if file.cache.holds(block) {
                is_all_own = false;
            } else {
                let cached_below = |most| file.cache.cached_below(pages(block), most);
                match self.read_ahead.on_miss(
                    open_file,
                    pages(block % SEGMENT_BLOCKS),
                    pages(rest.blocks),
                    cached_below,
                ) {
                    Some(window) => {
                        is_all_own = false;
                        self.requests.load_window(file, extent, window, owner);
                    }
                    None if extent.blocks == 1 && self.read_ahead.max > 0 => {
                        file.cache.add(block);
                        open_file.next_in_sequence = after;
                        return None;
                    }
                    None => pending.outstanding += self.requests.load(file, rest, owner, id),
                }
            }
            if file.cache.is_marked(block) {
                self.requests.meet_marks(file, (&self.read_ahead, open_file), rest, owner);
            }
        }
        open_file.next_in_sequence = after;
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
        (extent.first..extent.end()).for_each(|block| _ = file.cache.add(block));
    }

    pub fn advise(&mut self, extent: Extent, owner: ScanId) {
        self.requests.speculate(&mut self.files[extent.file()].0, extent, owner, 1);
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
