//! One relation's part of the kernel's cache: the blocks that it has, and the folios that matter to read-ahead.
//!
//! Pages are 4 kB, and are counted from the start of the relation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::read_ahead::Folio;
use crate::base::block_set::BlockSet;
use crate::base::units::{Block, Extent};
use crate::workload::KernelContents;

pub const PAGES_IN_BLOCK: u64 = 2;
/// The pages under one node of the cache's tree. A smaller folio has a slot there for each of its pages.
const PAGES_IN_NODE: u64 = 64;

pub struct CachedFile {
    pub blocks: u64,
    /// What it held when the run began.
    initial: KernelContents,
    /// What has been requested since the run began, whether or not it has arrived.
    loaded: BlockSet,
    /// The second page of each block in whose middle a window has ended.
    missing_halves: BTreeSet<u64>,
    /// The folios whose first use starts the next window, with their sizes, and the blocks that lie in them.
    marks: BTreeMap<u64, u64>,
    marked_blocks: BlockSet,
    /// The size of each window's last folio, by the page after it, if it is large and yet smaller than a node.
    last_folios: FxHashMap<u64, u64>,
}

pub fn block_of(page: u64) -> Block {
    (page / PAGES_IN_BLOCK) as Block
}

impl CachedFile {
    pub fn new(blocks: u64, initial: KernelContents) -> Self {
        Self {
            blocks,
            initial,
            loaded: BlockSet::default(),
            missing_halves: BTreeSet::new(),
            marks: BTreeMap::new(),
            marked_blocks: BlockSet::default(),
            last_folios: FxHashMap::default(),
        }
    }

    #[inline(always)]
    pub fn holds(&self, block: Block) -> bool {
        self.loaded.contains(block) || self.initial.contains(block)
    }

    #[inline(always)]
    pub fn holds_page(&self, page: u64) -> bool {
        self.holds(block_of(page)) && (page.is_multiple_of(PAGES_IN_BLOCK) || !self.missing_halves.contains(&page))
    }

    /// Answers whether the block is new to the cache.
    #[inline(always)]
    pub fn add(&mut self, block: Block) -> bool {
        !self.initial.contains(block) && self.loaded.insert(block)
    }

    /// Gives the first stretch of `rest` that is not cached a place in the cache, and takes it off `rest`.
    #[inline(always)]
    pub fn add_stretch(&mut self, rest: &mut Extent) -> Option<Extent> {
        let end = rest.end();
        let first = (rest.first..end).find(|block| self.add(*block))?;
        let after = (first + 1..end).find(|block| !self.add(*block)).unwrap_or(end);
        *rest = rest.part(after, end - after);
        Some(rest.part(first, after - first))
    }

    /// `page_cache_prev_miss`: the cached pages just below `page`, up to `most`. It enters the tree at the start of
    /// the nearest folio, and so counts that as one page.
    #[inline(always)]
    pub fn cached_below(&self, page: u64, most: u64) -> u64 {
        if !self.holds_page(page - 1) {
            return 0;
        }
        let nearest = page - self.last_folios.get(&page).unwrap_or(&1);
        1 + (0..nearest).rev().take(most as usize - 1).take_while(|below| self.holds_page(*below)).count() as u64
    }

    /// `page_cache_ra_order`: fills a window with folios of this order until one would cover a cached page, and the rest
    /// with single pages. Only a folio that the window brings in can carry its mark. The caller then adds the blocks.
    /// Returns the page up to which the folios are large.
    pub fn lay_out(&mut self, window: Range<u64>, mark: u64, order: u32) -> u64 {
        let mut folio = Folio { first: window.start, pages: 0 };
        let mut next = window.start;
        while order > 0 && next < window.end {
            let pages = 1 << order.min(next.trailing_zeros()).min((window.end - next).ilog2());
            if (next..next + pages).any(|page| self.holds_page(page)) {
                break;
            }
            folio = Folio { first: next, pages };
            next += pages;
            if (folio.first..next).contains(&mark) {
                self.mark(folio);
            }
        }
        // Only a miss asks for the folio below it, and this window's first page will not be missed again.
        self.last_folios.remove(&window.start);
        if next == window.end && (2..PAGES_IN_NODE).contains(&folio.pages) {
            self.last_folios.insert(next, folio.pages);
        }
        if (next..window.end).contains(&mark) && !self.holds_page(mark) {
            self.mark(Folio { first: mark, pages: 1 });
        }
        self.missing_halves.extract_if(window.clone(), |_| true).for_each(drop);
        if !window.end.is_multiple_of(PAGES_IN_BLOCK) && !self.holds(block_of(window.end)) {
            self.missing_halves.insert(window.end);
        }
        next
    }

    fn mark(&mut self, folio: Folio) {
        self.marks.insert(folio.first, folio.pages);
        blocks_of(folio).for_each(|block| _ = self.marked_blocks.insert(block));
    }

    #[inline(always)]
    pub fn is_marked(&self, block: Block) -> bool {
        self.marked_blocks.contains(block)
    }

    /// The folio of this page, if it had a mark.
    pub fn take_mark(&mut self, page: u64) -> Option<Folio> {
        let (&first, &pages) = self.marks.range(..=page).next_back().filter(|(first, pages)| page < *first + *pages)?;
        self.marks.remove(&first);
        blocks_of(Folio { first, pages }).for_each(|block| _ = self.marked_blocks.remove(block));
        Some(Folio { first, pages })
    }
}

fn blocks_of(folio: Folio) -> impl Iterator<Item = Block> {
    block_of(folio.first)..=block_of(folio.first + folio.pages - 1)
}
