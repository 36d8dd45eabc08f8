use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_page};
use crate::base::block_set::BlockSet;
use crate::base::random::{Permutation, Seed};
use crate::base::units::Block;
use crate::workload::hit_pattern::Periodic;

pub fn place(pattern: Periodic, heap: Heap, seed: Seed) -> impl Placement {
    let misses = pattern.misses_before(heap.pages());
    let hit_pages = CACHED_PAGES.min(heap.pages() - misses);
    MissPattern { heap, pattern, hit_pages, misses, order: Permutation::new(misses, seed) }
}

/// Hits go round this many pages, so that a scan of any length finds room for them in shared buffers.
const CACHED_PAGES: u64 = 2048;

/// Only even blocks are used, so reads never combine and the kernel never reads ahead.
struct MissPattern {
    heap: Heap,
    pattern: Periodic,
    hit_pages: u64,
    misses: u64,
    order: Permutation,
}

impl Placement for MissPattern {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        let block_of = |page: u64| {
            let misses = self.pattern.misses_before(page);
            let slot = match self.pattern.is_cached(page) {
                true => (page - misses) % CACHED_PAGES,
                false => self.hit_pages + self.order.at(misses),
            };
            (2 * slot) as Block
        };
        steps_by_page(&self.heap, entries, block_of, out);
    }

    fn heap_pages(&self) -> Option<u64> {
        Some(2 * (self.hit_pages + self.misses))
    }

    fn cached_pages(&self) -> Option<BlockSet> {
        Some((0..self.hit_pages).map(|slot| (2 * slot) as Block).collect())
    }
}
