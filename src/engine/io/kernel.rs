//! The kernel: its page cache, which never runs out of room, and the way from a system call to the device.

use std::collections::VecDeque;

use super::device::Device;
use super::read_ahead::{ReadAhead, Window};
use crate::base::block_set::BlockSet;
use crate::base::units::{BLOCK_BYTES, Block, Extent, LAST_BLOCK, Nanos, Relation};
use crate::engine::config::{Cpu, Setup};
use crate::workload::Cache;

/// A request on its way through the kernel.
#[derive(Clone, Copy)]
pub struct Request {
    /// When the calling process has done its part.
    pub submitted: Nanos,
    /// When the data is in memory.
    pub ready: Nanos,
}

struct File {
    blocks: u64,
    /// What has been read, or is being read, since the run began.
    loaded: BlockSet,
    marks: BlockSet,
    read_ahead: ReadAhead,
}

pub struct Kernel<'a> {
    pub device: Device<'a>,
    cpu: &'a Cpu,
    direct: bool,
    initial: &'a Cache,
    files: [File; 2],
    /// Reads that nobody is waiting for yet, with their ends.
    early_reads: VecDeque<(Extent, Nanos)>,
}

impl<'a> Kernel<'a> {
    pub fn new(setup: &'a Setup, initial: &'a Cache, relation_blocks: [u64; 2]) -> Self {
        let settings = &setup.machine.kernel;
        let file = |blocks: u64| File {
            blocks: blocks.min(u64::from(LAST_BLOCK) + 1),
            loaded: BlockSet::default(),
            marks: BlockSet::default(),
            read_ahead: ReadAhead::new(settings.read_ahead / BLOCK_BYTES, settings.context_read_ahead),
        };
        Self {
            device: Device::new(&setup.machine.device, setup.seed),
            cpu: &setup.machine.cpu,
            direct: setup.postgres.direct_io,
            initial,
            files: relation_blocks.map(file),
            early_reads: VecDeque::new(),
        }
    }

    /// A read system call made at `now`, up to the point where it would sleep.
    #[inline(always)]
    pub fn read(&mut self, now: Nanos, extent: Extent) -> Request {
        let entered = now + self.cpu.read_call;
        let mut request = Request { submitted: entered, ready: entered };
        if self.direct || self.admits_lone_miss(extent) {
            request.ready = self.submit(&mut request, extent);
        } else {
            self.read_through_cache(&mut request, extent);
        }
        request
    }

    /// The moment at which a process that sleeps on `request` runs again.
    #[inline]
    pub fn wakes_at(&self, request: Request) -> Nanos {
        if request.ready > request.submitted { request.ready + self.cpu.device_wakeup } else { request.submitted }
    }

    #[inline]
    pub fn copy_time(&self, blocks: u32) -> Nanos {
        if self.direct { Nanos::ZERO } else { self.cpu.copy_block * blocks }
    }

    /// `posix_fadvise(WILLNEED)`. Returns the moment at which the call returns.
    pub fn advise(&mut self, now: Nanos, extent: Extent) -> Nanos {
        let mut request = Request { submitted: now + self.cpu.read_call, ready: now };
        self.load(&mut request, extent, true);
        request.submitted
    }

    #[inline(always)]
    fn submit(&mut self, request: &mut Request, extent: Extent) -> Nanos {
        let cpu = self.cpu;
        if cpu.idle_device_submit > Nanos::ZERO {
            let present = self.device.occupancy(request.submitted) as u64;
            request.submitted += Nanos(cpu.idle_device_submit.0 / (present + 1));
        }
        request.submitted += cpu.device_submit + cpu.device_submit_block * (extent.blocks - 1);
        self.device.read(request.submitted, extent)
    }

    #[inline(always)]
    pub fn warm(&self, heap_block: Block) {
        std::hint::black_box(self.files[Relation::Heap as usize].loaded.contains(heap_block));
    }

    /// A short cut for the commonest read: one uncached block that has nothing to do with read-ahead.
    #[inline(always)]
    fn admits_lone_miss(&mut self, Extent { relation, first, blocks }: Extent) -> bool {
        let file = &mut self.files[relation as usize];
        let is_lone_miss = blocks == 1
            && file.read_ahead.is_isolated(first)
            && self.early_reads.is_empty()
            && !self.initial.in_kernel(relation, first)
            && file.loaded.insert(first);
        if is_lone_miss {
            file.read_ahead.note_request_end(first + 1);
        }
        is_lone_miss
    }

    #[inline(never)]
    fn read_through_cache(&mut self, request: &mut Request, extent: Extent) {
        let (relation, initial) = (extent.relation, self.initial);
        for block in extent.first..extent.end() {
            let File { loaded, marks, read_ahead, blocks } = &mut self.files[relation as usize];
            let is_cached = |block: u64| {
                block >= *blocks || loaded.contains(block as Block) || initial.in_kernel(relation, block as Block)
            };
            let rest = Extent { relation, first: block, blocks: extent.end() - block };
            if !is_cached(block.into()) {
                match read_ahead.on_miss(block, rest.blocks, is_cached) {
                    Some(window) => self.load_window(request, rest, window),

                    None => self.load(request, rest, false),
                }
            } else if marks.len() > 0
                && marks.remove(block)
                && let Some(window) = read_ahead.on_mark(block, rest.blocks, is_cached)
            {
                self.load_window(request, rest, window);
            }
        }
        self.files[relation as usize].read_ahead.note_request_end(extent.end());
        if !self.early_reads.is_empty() {
            self.await_early_reads(request, extent);
        }
    }

    #[inline(never)]
    fn await_early_reads(&mut self, request: &mut Request, extent: Extent) {
        while self.early_reads.pop_front_if(|(_, end)| *end <= request.submitted).is_some() {}
        let ends = self.early_reads.iter().filter(|(early, _)| early.overlaps(&extent)).map(|(_, end)| *end);
        request.ready = ends.fold(request.ready, Nanos::max);
    }

    #[inline(never)]
    fn load_window(&mut self, request: &mut Request, wanted: Extent, window: Window) {
        let (relation, initial) = (wanted.relation, self.initial);
        let file = &mut self.files[relation as usize];
        let end = file.blocks.min(window.first + window.blocks);
        // Only a page that the window itself brings in can carry the mark.
        if let Some(mark) = window.mark.filter(|mark| *mark < end).map(|mark| mark as Block)
            && !file.loaded.contains(mark)
            && !initial.in_kernel(relation, mark)
        {
            file.marks.insert(mark);
        }
        if window.first < end {
            let extent = Extent { relation, first: window.first as Block, blocks: (end - window.first) as u32 };
            self.load(request, extent, true);
        }
    }

    /// Sends each stretch of `extent` that is not cached to the device. The request does not wait for `early` reads.
    #[inline(never)]
    fn load(&mut self, request: &mut Request, extent: Extent, early: bool) {
        let (relation, initial) = (extent.relation, self.initial);
        let mut first = extent.first;
        while first < extent.end() {
            let loaded = &mut self.files[relation as usize].loaded;
            let missing = (first..extent.end()).take_while(|b| !initial.in_kernel(relation, *b) && loaded.insert(*b));
            let stretch = Extent { relation, first, blocks: missing.count() as u32 };
            if stretch.blocks > 0 {
                let end = self.submit(request, stretch);
                if early {
                    self.early_reads.push_back((stretch, end));
                } else {
                    request.ready = request.ready.max(end);
                }
            }
            first = stretch.end().saturating_add(1);
        }
    }
}
