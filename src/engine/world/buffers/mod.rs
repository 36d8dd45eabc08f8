//! Shared buffers: what is resident, who pins it, and the clock sweep that makes room.
//!
//! Most pages need only the few bits of a [`Page`]. One that is pinned or being read has a [`Descriptor`] as well.

use super::{BackendId, ReadId, StoredTable};
use crate::base::block_map::BlockMap;
use crate::base::random::Seed;
use crate::base::units::{Block, Extent, Relation, TableId};

const MAX_USAGE: u8 = 5;

/// A pinned buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has a frame, but nobody has started to read it.
    Invalid,
    Reading(ReadId),
    Valid,
}

/// A block of some relation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub file: u16,
    pub block: Block,
}

impl Tag {
    pub fn new(table: TableId, relation: Relation, block: Block) -> Self {
        Self { file: relation.file(table) as u16, block }
    }
}

/// What the pool knows of a resident page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Contents {
    usage: u8,
    is_valid: bool,
    /// The backend that read it ahead, until somebody uses it.
    unused_by: Option<BackendId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Page {
    /// The run has not looked at it yet, so it is as the workload left it.
    Untouched,
    Absent,
    Idle(Contents),
    Busy(Buffer),
}

/// A page is stored in 32 bits, since a run may touch hundreds of millions.
impl Page {
    const BUSY: u32 = 1 << 31;
    const IDLE: u32 = 1 << 30;
    const VALID: u32 = 1 << 3;

    fn pack(self) -> u32 {
        match self {
            Self::Untouched => 0,
            Self::Absent => 1,
            Self::Idle(Contents { usage, is_valid, unused_by }) => {
                let reader = unused_by.map_or(0, |backend| u32::from(backend) + 1);
                Self::IDLE | reader << 8 | if is_valid { Self::VALID } else { 0 } | u32::from(usage)
            }
            Self::Busy(Buffer(descriptor)) => Self::BUSY | descriptor,
        }
    }

    fn unpack(bits: u32) -> Self {
        match bits {
            0 => Self::Untouched,
            1 => Self::Absent,
            Self::BUSY.. => Self::Busy(Buffer(bits - Self::BUSY)),
            _ => Self::Idle(Contents {
                usage: (bits & 7) as u8,
                is_valid: bits & Self::VALID != 0,
                unused_by: ((bits >> 8) as u16).checked_sub(1),
            }),
        }
    }
}

struct Descriptor {
    tag: Tag,
    contents: Contents,
    read: Option<ReadId>,
    /// Each backend that pins it, with its number of pins.
    holders: Vec<(BackendId, u32)>,
}

/// The frames that a large sequential scan reuses, so that it does not flush the pool.
pub struct BufferRing {
    frames: Vec<Option<u32>>,
    next: usize,
}

impl BufferRing {
    pub fn new(frames: u32) -> Self {
        Self { frames: vec![None; frames as usize], next: 0 }
    }
}

#[derive(Clone, Copy, Default)]
pub struct BufferUse {
    /// Distinct buffers that the backend has pinned.
    pub pinned: u32,
    /// Blocks that it read ahead and that nobody has used.
    pub unused_blocks: u64,
    pub evictions: u64,
}

pub struct Buffers {
    tables: Vec<StoredTable>,
    /// For each file, each block's packed [`Page`].
    pages: Vec<BlockMap<u32>>,
    /// The descriptors listed in `spare` are unused, and are kept only to save allocations.
    descriptors: Vec<Descriptor>,
    spare: Vec<Buffer>,
    /// The share of the initial heap pages, and of the other initial pages, that the pool has room for.
    room: [f64; 2],
    seed: Seed,
    /// The resident pages in the order of the sweep. The initial pages are added only at the first sweep.
    frames: Vec<Tag>,
    has_initial_frames: bool,
    capacity: u64,
    free_frames: u64,
    hand: usize,
    by_backend: Vec<BufferUse>,
}

impl Buffers {
    pub fn new(capacity: u64, tables: &[StoredTable], backends: usize, seed: Seed) -> Self {
        let [heap, index, map] = Relation::ALL
            .map(|relation| tables.iter().map(|table| table.cache.in_buffers(relation).len()).sum::<u64>());
        let share = |room: u64, wanted: u64| if wanted <= room { 1.0 } else { room as f64 / wanted as f64 };
        Self {
            tables: tables.to_vec(),
            pages: vec![BlockMap::default(); tables.len() * Relation::ALL.len()],
            descriptors: Vec::new(),
            spare: Vec::new(),
            room: [share(capacity.saturating_sub(index + map), heap), share(capacity, index + map)],
            seed: seed.named("room"),
            frames: Vec::new(),
            has_initial_frames: false,
            capacity,
            free_frames: capacity.saturating_sub(heap + index + map),
            hand: 0,
            by_backend: vec![BufferUse::default(); backends],
        }
    }

    /// More was to be cached at the start than there is room for.
    pub fn overflows(&self) -> bool {
        self.room.iter().any(|share| *share < 1.0)
    }

    pub fn use_by(&self, backend: BackendId) -> &BufferUse {
        &self.by_backend[usize::from(backend)]
    }

    fn is_initial(&self, tag: Tag) -> bool {
        let (table, relation) = Relation::of_file(tag.file.into());
        let room = self.room[usize::from(relation != Relation::Heap)];
        self.tables[table].cache.in_buffers(relation).contains(tag.block)
            && (room == 1.0 || self.seed.unit(tag.block.into()) < room)
    }

    #[inline]
    fn page(&self, tag: Tag) -> Page {
        match Page::unpack(self.pages[usize::from(tag.file)].get(tag.block)) {
            Page::Untouched if self.is_initial(tag) => {
                Page::Idle(Contents { usage: 1, is_valid: true, unused_by: None })
            }
            Page::Untouched => Page::Absent,
            page => page,
        }
    }

    #[inline]
    fn set_page(&mut self, tag: Tag, page: Page) {
        *self.pages[usize::from(tag.file)].get_mut(tag.block) = page.pack();
    }

    /// Whether the page is valid in the pool. It takes no pin.
    pub fn holds(&self, tag: Tag) -> bool {
        match self.page(tag) {
            Page::Idle(contents) => contents.is_valid,
            Page::Busy(buffer) => self.status(buffer) == Status::Valid,
            Page::Untouched | Page::Absent => false,
        }
    }

    pub fn tag(&self, buffer: Buffer) -> Tag {
        self.descriptors[buffer.0 as usize].tag
    }

    pub fn status(&self, buffer: Buffer) -> Status {
        match &self.descriptors[buffer.0 as usize] {
            Descriptor { read: Some(read), .. } => Status::Reading(*read),
            descriptor if descriptor.contents.is_valid => Status::Valid,
            _ => Status::Invalid,
        }
    }

    /// Pins a page, and gives it a frame if it has none. Fails if every frame is pinned.
    pub fn pin(&mut self, backend: BackendId, tag: Tag, ring: Option<&mut BufferRing>) -> Option<Buffer> {
        let usage_limit = if ring.is_some() { 1 } else { MAX_USAGE };
        let buffer = match self.page(tag) {
            Page::Busy(buffer) => buffer,
            Page::Idle(contents) => self.describe(tag, contents),
            Page::Untouched | Page::Absent => {
                self.give_frame(backend, tag, ring)?;
                self.describe(tag, Contents { usage: 0, is_valid: false, unused_by: None })
            }
        };
        let descriptor = &mut self.descriptors[buffer.0 as usize];
        match descriptor.holders.iter_mut().find(|(holder, _)| *holder == backend) {
            Some((_, pins)) => *pins += 1,
            // Only a backend's first pin of a buffer counts as a use.
            None => {
                descriptor.holders.push((backend, 1));
                descriptor.contents.usage += u8::from(descriptor.contents.usage < usage_limit);
                self.by_backend[usize::from(backend)].pinned += 1;
            }
        }
        Some(buffer)
    }

    pub fn unpin(&mut self, backend: BackendId, buffer: Buffer) {
        let holders = &mut self.descriptors[buffer.0 as usize].holders;
        let place = holders.iter().position(|(holder, _)| *holder == backend).expect("only a holder unpins a buffer");
        holders[place].1 -= 1;
        if holders[place].1 == 0 {
            holders.swap_remove(place);
            self.by_backend[usize::from(backend)].pinned -= 1;
            self.release_if_idle(buffer);
        }
    }

    #[inline]
    fn describe(&mut self, tag: Tag, contents: Contents) -> Buffer {
        let buffer = self.spare.pop().unwrap_or_else(|| {
            self.descriptors.push(Descriptor { tag, contents, read: None, holders: Vec::new() });
            Buffer(self.descriptors.len() as u32 - 1)
        });
        let descriptor = &mut self.descriptors[buffer.0 as usize];
        descriptor.tag = tag;
        descriptor.contents = contents;
        self.set_page(tag, Page::Busy(buffer));
        buffer
    }

    #[inline]
    fn release_if_idle(&mut self, buffer: Buffer) {
        let descriptor = &self.descriptors[buffer.0 as usize];
        if descriptor.holders.is_empty() && descriptor.read.is_none() {
            self.set_page(descriptor.tag, Page::Idle(descriptor.contents));
            self.spare.push(buffer);
        }
    }

    /// The buffer of a page that is pinned or being read.
    #[inline]
    pub fn buffer_of(&self, tag: Tag) -> Buffer {
        let Page::Busy(buffer) = Page::unpack(self.pages[usize::from(tag.file)].get(tag.block)) else {
            panic!("a read lost one of its buffers")
        };
        buffer
    }

    pub(super) fn begin_read(&mut self, extent: Extent, read: ReadId) {
        for block in extent.first..extent.end() {
            let buffer = self.buffer_of(Tag::new(extent.table, extent.relation, block));
            assert_eq!(self.status(buffer), Status::Invalid, "a block was read twice at once");
            self.descriptors[buffer.0 as usize].read = Some(read);
        }
    }

    pub(super) fn end_read(&mut self, extent: Extent) {
        for block in extent.first..extent.end() {
            let buffer = self.buffer_of(Tag::new(extent.table, extent.relation, block));
            let descriptor = &mut self.descriptors[buffer.0 as usize];
            descriptor.read = None;
            descriptor.contents.is_valid = true;
            self.release_if_idle(buffer);
        }
    }

    /// Counts a page as wasted until [`Self::note_use`].
    pub fn note_read_ahead(&mut self, backend: BackendId, buffer: Buffer) {
        self.descriptors[buffer.0 as usize].contents.unused_by = Some(backend);
        self.by_backend[usize::from(backend)].unused_blocks += 1;
    }

    pub fn note_use(&mut self, buffer: Buffer) {
        if let Some(reader) = self.descriptors[buffer.0 as usize].contents.unused_by.take() {
            self.by_backend[usize::from(reader)].unused_blocks -= 1;
        }
    }

    fn give_frame(&mut self, backend: BackendId, tag: Tag, ring: Option<&mut BufferRing>) -> Option<()> {
        let Some(ring) = ring else { return self.take_frame(backend, tag).map(drop) };
        ring.next = (ring.next + 1) % ring.frames.len();
        let slot = &mut ring.frames[ring.next];
        let is_reusable =
            |frame: &u32| matches!(self.page(self.frames[*frame as usize]), Page::Idle(c) if c.usage <= 1);
        match slot.filter(is_reusable) {
            Some(frame) => self.replace(backend, frame as usize, tag),
            None => *slot = Some(self.take_frame(backend, tag)? as u32),
        }
        Some(())
    }

    fn take_frame(&mut self, backend: BackendId, tag: Tag) -> Option<usize> {
        if self.free_frames == 0 && !self.has_initial_frames {
            self.add_initial_frames();
        }
        if self.free_frames > 0 {
            self.free_frames -= 1;
            self.frames.push(tag);
            return Some(self.frames.len() - 1);
        }
        let frame = self.sweep()?;
        self.replace(backend, frame, tag);
        Some(frame)
    }

    pub fn has_unpinned_frame(&self) -> bool {
        self.frames.iter().any(|tag| matches!(self.page(*tag), Page::Idle(_)))
    }

    /// Finds an unpinned frame whose usage count has run down.
    fn sweep(&mut self) -> Option<usize> {
        let mut pinned_in_a_row = 0;
        while pinned_in_a_row < self.frames.len() {
            let (frame, tag) = (self.hand, self.frames[self.hand]);
            self.hand = if frame + 1 == self.frames.len() { 0 } else { frame + 1 };
            match self.page(tag) {
                Page::Idle(Contents { usage: 0, .. }) => return Some(frame),
                Page::Idle(contents) => {
                    self.set_page(tag, Page::Idle(Contents { usage: contents.usage - 1, ..contents }));
                    pinned_in_a_row = 0;
                }
                _ => pinned_in_a_row += 1,
            }
        }
        None
    }

    fn replace(&mut self, backend: BackendId, frame: usize, tag: Tag) {
        let evicted = std::mem::replace(&mut self.frames[frame], tag);
        self.set_page(evicted, Page::Absent);
        self.by_backend[usize::from(backend)].evictions += 1;
    }

    /// The sweep begins with the initial pages, which are the oldest.
    #[cold]
    fn add_initial_frames(&mut self) {
        let first = self.frames.len();
        let mut initial = Vec::new();
        for (table, stored) in (0..).zip(&self.tables) {
            for relation in [Relation::Map, Relation::Index, Relation::Heap] {
                let tags = stored.cache.in_buffers(relation).iter().map(|block| Tag::new(table, relation, block));
                initial.extend(tags.filter(|tag| self.is_initial(*tag)));
            }
        }
        // The pages of an overflowing pool are picked at random, which can leave a few too many or too few.
        let mut excess = (first + initial.len()).saturating_sub(self.capacity as usize);
        for tag in initial {
            if excess > 0 && matches!(self.page(tag), Page::Idle(_)) {
                self.set_page(tag, Page::Absent);
                excess -= 1;
            } else {
                self.frames.push(tag);
            }
        }
        self.free_frames = self.capacity.saturating_sub(self.frames.len() as u64);
        self.hand = if first < self.frames.len() { first } else { 0 };
        self.has_initial_frames = true;
    }

    pub(super) fn assert_balanced(&self) {
        assert_eq!(self.spare.len(), self.descriptors.len(), "a buffer is still pinned at the end of the run");
        assert!(self.by_backend.iter().all(|used| used.pinned == 0), "a backend's count of pins is off");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Cache;

    fn with_pool(test: impl FnOnce(&mut Buffers)) {
        let cache = Cache::of_heap_pages([].into_iter().collect());
        test(&mut Buffers::new(8, &[StoredTable::of_heap(100, cache)], 2, Seed(1)));
    }

    fn tag(block: Block) -> Tag {
        Tag::new(0, Relation::Heap, block)
    }

    fn read(pool: &mut Buffers, block: Block) -> Buffer {
        let buffer = pool.pin(0, tag(block), None).unwrap();
        pool.end_read(Extent { table: 0, relation: Relation::Heap, first: block, blocks: 1 });
        buffer
    }

    #[test]
    fn the_sweep_spares_pinned_and_popular_pages() {
        with_pool(|pool| {
            read(pool, 0);
            for block in (2..100).flat_map(|block| [1, block]) {
                let buffer = read(pool, block);
                pool.unpin(0, buffer);
            }
            let resident: Vec<Block> = (0..100).filter(|block| pool.holds(tag(*block))).collect();
            assert_eq!(resident, [0, 1, 94, 95, 96, 97, 98, 99]);
        });
    }

    #[test]
    fn a_frame_stays_taken_until_the_last_pin_of_the_last_backend_goes() {
        with_pool(|pool| {
            let first = (0..8).map(|block| read(pool, block)).min_by_key(|buffer| buffer.0).unwrap();
            assert_eq!([pool.pin(0, tag(0), None), pool.pin(1, tag(0), None)], [Some(first); 2]);
            for backend in [0, 1, 0] {
                assert_eq!(pool.pin(1, tag(50), None), None);
                pool.unpin(backend, first);
            }
            assert!(pool.pin(1, tag(50), None).is_some() && !pool.holds(tag(0)));
        });
    }
}
