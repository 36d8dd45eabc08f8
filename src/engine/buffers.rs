//! Shared buffers: what is resident, who pins it, and the clock sweep that makes room.
//!
//! A page's whole state is one byte, in a table that grows with the regions that the scan touches.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;
use std::hint::black_box;

use xxhash_rust::xxh3::Xxh3Default;

use crate::base::chance::Seed;
use crate::base::limits;
use crate::base::units::{Block, Relation};
use crate::workload::Cache;

const CHUNK_PAGES: usize = limits::REGION_PAGES as usize;
/// The sweep loads this many pages' bytes at a time, for the reason that [`Buffers::warm`] gives.
const WARMED_FRAMES: usize = 64;

/// The low bits: not looked at yet, not resident, or resident with a usage count of 0 to 5.
const USAGE: u8 = 0b111;
const UNTOUCHED: u8 = 0;
const ABSENT: u8 = 1;
const USAGE_0: u8 = 2;
const USAGE_1: u8 = 3;
/// Part of a read that has not been finished.
const READING: u8 = 1 << 3;
/// Read by the stream, and not yet given to the consumer.
const UNUSED: u8 = 1 << 4;
/// Up to 7 pins. More are counted on the side.
const PINS: u8 = 0b111 << 5;
const ONE_PIN: u8 = 1 << 5;

/// Where a page's byte is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Page(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Absent,
    Reading,
    Valid,
}

pub struct Buffers<'a> {
    states: Vec<u8>,
    /// For each relation and chunk, where its bytes begin; 0 until it is touched.
    chunks: [Vec<u32>; 2],
    extra_pins: HashMap<Page, u32, BuildHasherDefault<Xxh3Default>>,
    initial: &'a Cache,
    /// For each relation, the share of its initial pages that the pool has room for.
    room: [f64; 2],
    seed: Seed,
    /// The resident pages in the order of the sweep. Not kept if everything fits, and without the initial pages
    /// until the first eviction.
    frames: Option<Vec<Page>>,
    has_initial_frames: bool,
    capacity: u64,
    free_frames: u64,
    hand: usize,
    /// Distinct pages pinned.
    pub pinned: u32,
    pub evictions: u64,
}

impl<'a> Buffers<'a> {
    pub fn new(capacity: u64, initial: &'a Cache, relation_blocks: [u64; 2], seed: Seed) -> Self {
        let [heap, index] = [Relation::Heap, Relation::Index].map(|relation| initial.in_buffers(relation).len());
        let share = |room: u64, wanted: u64| if wanted <= room { 1.0 } else { room as f64 / wanted as f64 };
        Self {
            states: vec![UNTOUCHED; CHUNK_PAGES],
            chunks: relation_blocks.map(|blocks| vec![0; (blocks as usize).div_ceil(CHUNK_PAGES)]),
            extra_pins: HashMap::default(),
            initial,
            room: [share(capacity.saturating_sub(index), heap), share(capacity, index)],
            seed: seed.named("room"),
            frames: (relation_blocks[0] + relation_blocks[1] > capacity).then(Vec::new),
            has_initial_frames: false,
            capacity,
            free_frames: capacity.saturating_sub(heap + index),
            hand: 0,
            pinned: 0,
            evictions: 0,
        }
    }

    /// Pages that were to be cached at the start, but have no room.
    pub fn overflows(&self) -> bool {
        self.room.iter().any(|share| *share < 1.0)
    }

    #[inline(always)]
    fn is_initial(&self, relation: Relation, block: Block) -> bool {
        let room = self.room[relation as usize];
        self.initial.in_buffers(relation).contains(block) && (room == 1.0 || self.seed.unit(block.into()) < room)
    }

    #[inline(always)]
    pub fn find(&mut self, relation: Relation, block: Block) -> (Page, Status) {
        let chunk = block as usize / CHUNK_PAGES;
        let mut start = self.chunks[relation as usize][chunk] as usize;
        if start == 0 {
            start = self.add_chunk(relation, chunk);
        }
        let place = start + block as usize % CHUNK_PAGES;
        let mut state = self.states[place];
        if state == UNTOUCHED {
            state = if self.is_initial(relation, block) { USAGE_1 } else { ABSENT };
            self.states[place] = state;
        }
        (Page(place as u32), status(state))
    }

    #[cold]
    fn add_chunk(&mut self, relation: Relation, chunk: usize) -> usize {
        let start = self.states.len();
        self.states.resize(start + CHUNK_PAGES, UNTOUCHED);
        self.chunks[relation as usize][chunk] = start as u32;
        start
    }

    #[inline]
    fn heap_state(&self, block: Block) -> u8 {
        let start = self.chunks[Relation::Heap as usize][block as usize / CHUNK_PAGES] as usize;
        self.states[start + block as usize % CHUNK_PAGES]
    }

    /// Brings a page's byte into the real CPU's cache. Done for a whole batch, the misses overlap.
    #[inline(always)]
    pub fn warm(&self, block: Block) {
        black_box(self.heap_state(block));
    }

    /// Looks without touching.
    pub fn holds_heap_block(&self, block: Block) -> bool {
        match self.heap_state(block) {
            UNTOUCHED => self.is_initial(Relation::Heap, block),
            state => status(state) == Status::Valid,
        }
    }

    #[inline]
    pub fn status(&self, page: Page) -> Status {
        status(self.states[page.0 as usize])
    }

    /// Pins a page. One that is absent gets a frame, and is then being read.
    #[inline(always)]
    pub fn pin(&mut self, page: Page) {
        let state = self.states[page.0 as usize];
        self.states[page.0 as usize] = if state == ABSENT {
            self.take_frame(page);
            self.pinned += 1;
            USAGE_1 | READING | ONE_PIN
        } else if state & PINS == 0 {
            // Only a backend's first pin of a buffer counts as a use.
            self.pinned += 1;
            state + ONE_PIN + u8::from(state & USAGE != USAGE)
        } else if state & PINS == PINS {
            self.add_extra_pin(page);
            state
        } else {
            state + ONE_PIN
        };
    }

    #[cold]
    fn add_extra_pin(&mut self, page: Page) {
        *self.extra_pins.entry(page).or_default() += 1;
    }

    #[cold]
    fn remove_extra_pin(&mut self, page: Page) -> bool {
        self.extra_pins.get_mut(&page).filter(|pins| **pins > 0).map(|pins| *pins -= 1).is_some()
    }

    #[inline]
    pub fn unpin(&mut self, page: Page) {
        let state = self.states[page.0 as usize];
        if state & PINS != PINS || !self.remove_extra_pin(page) {
            self.states[page.0 as usize] = state - ONE_PIN;
            self.pinned -= u32::from(state & PINS == ONE_PIN);
        }
    }

    /// The page's read is finished. `ahead` says that the consumer has yet to use it.
    #[inline]
    pub fn validate(&mut self, page: Page, ahead: bool) {
        let state = &mut self.states[page.0 as usize];
        *state = *state & !READING | if ahead { UNUSED } else { 0 };
    }

    /// The consumer uses the page. Answers whether that is the first use since the stream read it.
    #[inline]
    pub fn first_use(&mut self, page: Page) -> bool {
        let state = &mut self.states[page.0 as usize];
        let was_unused = *state & UNUSED != 0;
        *state &= !UNUSED;
        was_unused
    }

    #[inline(always)]
    fn take_frame(&mut self, page: Page) {
        let Some(frames) = &mut self.frames else { return };
        if self.free_frames > 0 {
            self.free_frames -= 1;
            frames.push(page);
        } else if self.has_initial_frames {
            self.sweep(page);
        } else {
            self.add_initial_frames();
            self.take_frame(page);
        }
    }

    /// The pin share keeps most frames unpinned, so the sweep ends.
    #[inline(always)]
    fn sweep(&mut self, page: Page) {
        let Some(frames) = &mut self.frames else { return };
        loop {
            let frame = self.hand;
            self.hand = if frame + 1 == frames.len() { 0 } else { frame + 1 };
            if frame.is_multiple_of(WARMED_FRAMES) {
                frames[frame..].iter().take(WARMED_FRAMES).for_each(|page| _ = black_box(self.states[page.0 as usize]));
            }
            let state = &mut self.states[frames[frame].0 as usize];
            if *state & (PINS | USAGE) == USAGE_0 {
                *state = ABSENT;
                frames[frame] = page;
                self.evictions += 1;
                return;
            }
            *state -= u8::from(*state & PINS == 0);
        }
    }

    #[cold]
    fn add_initial_frames(&mut self) {
        let (initial, mut older) = (self.initial, Vec::new());
        let newer = self.frames.take().unwrap_or_default();
        for relation in [Relation::Index, Relation::Heap] {
            for block in initial.in_buffers(relation).iter() {
                if self.is_initial(relation, block) {
                    older.push(self.find(relation, block).0);
                }
            }
        }
        // The pages that overflow a pool are picked by chance, which can leave a few too many or too few.
        let mut excess = (older.len() + newer.len()).saturating_sub(self.capacity as usize);
        older.retain(|page| {
            let state = &mut self.states[page.0 as usize];
            let evict = excess > 0 && *state & PINS == 0;
            if evict {
                (*state, excess) = (ABSENT, excess - 1);
            }
            !evict
        });
        let frames = if older.is_empty() { newer } else { [older, newer].concat() };
        self.free_frames = self.capacity.saturating_sub(frames.len() as u64);
        (self.frames, self.has_initial_frames) = (Some(frames), true);
    }
}

#[inline]
fn status(state: u8) -> Status {
    match state {
        ABSENT => Status::Absent,
        _ if state & READING != 0 => Status::Reading,
        _ => Status::Valid,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pool: &mut Buffers, block: Block) -> Page {
        let (page, _) = pool.find(Relation::Heap, block);
        pool.pin(page);
        pool.validate(page, false);
        page
    }

    #[test]
    fn the_sweep_spares_pinned_and_popular_pages() {
        let cache = Cache::of_heap_pages([].into_iter().collect());
        let mut pool = Buffers::new(8, &cache, [100, 0], Seed(1));
        read(&mut pool, 0);
        for block in 2..100 {
            for block in [1, block] {
                let page = read(&mut pool, block);
                pool.unpin(page);
            }
        }
        let resident: Vec<Block> = (0..100).filter(|block| pool.holds_heap_block(*block)).collect();
        assert_eq!(resident, [0, 1, 94, 95, 96, 97, 98, 99]);
    }

    #[test]
    fn a_page_stays_pinned_until_its_last_pin_goes() {
        let cache = Cache::of_heap_pages([].into_iter().collect());
        let mut pool = Buffers::new(8, &cache, [100, 0], Seed(1));
        for page in (0..20).map(|_| read(&mut pool, 7)).collect::<Vec<_>>() {
            assert_eq!(pool.pinned, 1);
            pool.unpin(page);
        }
        assert_eq!(pool.pinned, 0);
    }
}
