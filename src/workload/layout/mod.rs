//! Layouts: which heap block each index entry points to. A layout is one file here and one line in [`LAYOUTS`].

mod cyclic;
mod miss_pattern;
mod periodic;
mod random;
mod runs;
mod sequential;
mod shuffle;
mod trace;
mod zipf;

use std::ops::Range;

use crate::base::block_set::BlockSet;
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{Conflict, Kind, Setting, Values, settings};
use crate::base::units::Block;

pub const LAYOUTS: &[LayoutType] = &[
    sequential::TYPE,
    random::TYPE,
    cyclic::TYPE,
    periodic::TYPE,
    shuffle::TYPE,
    runs::TYPE,
    zipf::TYPE,
    miss_pattern::TYPE,
];

/// A family of generated layouts.
#[derive(Debug)]
pub struct LayoutType {
    pub name: &'static str,
    pub doc: &'static str,
    pub settings: &'static [Setting],
    /// Does the seed change it?
    pub seeded: bool,
    /// Does it say which heap pages are cached, in place of `cache.heap`?
    pub decides_cache: bool,
    /// The memory for each row, if it lists them.
    pub kept_row_bytes: u64,
    pub check: fn(&Heap, &Values) -> Result<(), Conflict>,
    pub build: fn(&Heap, &Values, Seed) -> Box<dyn Layout>,
}

impl LayoutType {
    const fn new(name: &'static str, doc: &'static str, build: fn(&Heap, &Values, Seed) -> Box<dyn Layout>) -> Self {
        Self {
            name,
            doc,
            settings: &[],
            seeded: false,
            decides_cache: false,
            kept_row_bytes: 0,
            check: |_, _| Ok(()),
            build,
        }
    }
}

settings! {
    /// The table under a generated layout.
    #[derive(Copy)]
    pub struct Heap {
        /// Rows in the table, each with one index entry.
        rows: u64 = "100000", Kind::Count(1, limits::ROWS);
        /// Rows on a heap page.
        rows_per_page: u64 = "61", Kind::Count(1, 1_000_000);
    }
}

impl Heap {
    pub fn pages(&self) -> u64 {
        self.rows.div_ceil(self.rows_per_page)
    }

    #[inline]
    fn block_at(&self, position: u64) -> Block {
        (position / self.rows_per_page) as Block
    }
}

/// Consecutive index entries on one heap block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub block: Block,
    pub entries: u32,
}

pub trait Layout: Send + Sync {
    /// Appends the steps of these entries, in index order.
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>);

    /// One more than the highest block, where that is not the table's page count.
    fn heap_pages(&self) -> Option<u64> {
        None
    }

    /// The cached heap pages, for a layout that decides them itself.
    fn cached_pages(&self) -> Option<BlockSet> {
        None
    }
}

/// Appends the steps of a layout that places entries one by one.
#[inline]
fn steps_by_entry(blocks: impl Iterator<Item = Block>, out: &mut Vec<Step>) {
    out.extend(blocks.map(|block| Step { block, entries: 1 }));
    out.dedup_by(|next, step| {
        step.entries += u32::from(next.block == step.block);
        next.block == step.block
    });
}

/// Appends the steps of a layout that visits whole pages, without touching each entry.
#[inline]
fn steps_by_page(heap: &Heap, entries: Range<u64>, block_of: impl Fn(u64) -> Block, out: &mut Vec<Step>) {
    let (mut page, mut at) = (entries.start / heap.rows_per_page, entries.start);
    while at < entries.end {
        let end = entries.end.min((page + 1) * heap.rows_per_page);
        out.push(Step { block: block_of(page), entries: (end - at) as u32 });
        page += 1;
        at = end;
    }
}

impl Layout for Vec<Block> {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(self[entries.start as usize..entries.end as usize].iter().copied(), out);
    }
}
