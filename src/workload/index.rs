//! The B-tree over a layout: its leaves, its height, and the order in which a scan meets them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use enum_map::{EnumMap, enum_map};

use super::Trace;
use super::btree::Btree;
use super::layout::{Heap, Layout, Placement, Step};
use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{Kind, choice, settings};
use crate::base::units::{Block, HEAP_BLOCKS_PER_MAP_PAGE, Relation};

/// A small table is usually scanned by many runs, so an index of at most this many entries keeps the steps of its leaves.
const MOST_KEPT_ENTRIES: u64 = 250_000;

choice! {
    /// The order in which an index is walked.
    pub enum Direction {
        /// By ascending keys.
        Forward = "forward",
        /// By descending keys.
        Backward = "backward",
    }
}

settings! {
    /// The keys that every layout has.
    #[derive(Copy)]
    pub struct Shape with defaults {
        /// Index entries on a leaf, and so in a batch. It also cuts a trace that names no leaves.
        items_per_leaf: u64 = "366", Kind::Count(1, limits::ROWS);
        /// The order in which the index is walked.
        direction: Direction = "forward";
    }
}

#[derive(Clone, Debug)]
enum Entries {
    Generated(Layout, Heap),
    /// With the size of its table.
    Traced(Arc<Trace>, u64),
}

/// All that is needed to build an [`Index`], checked but not yet built.
#[derive(Clone, Debug)]
pub struct IndexSpec {
    entries: Entries,
    shape: Shape,
}

impl IndexSpec {
    pub fn generated(layout: Layout, heap: Heap, shape: Shape) -> Result<Self> {
        let pages = heap.pages() + heap.rows.div_ceil(shape.items_per_leaf);
        Error::unless(pages <= limits::PAGES, "workload.rows", || {
            format!("the table and its index have {pages} pages, over the limit of {}", limits::PAGES)
        })?;
        layout.check(&heap)?;
        Self { entries: Entries::Generated(layout, heap), shape }.checked()
    }

    pub fn traced(trace: Arc<Trace>, heap_pages: Option<u64>, shape: Shape) -> Result<Self> {
        let least = trace.heap_pages;
        Error::unless(heap_pages.is_none_or(|pages| pages >= least), "workload.heap_pages", || {
            format!("the trace has entries on block {}, so the table has at least {least} pages", least - 1)
        })?;
        Self { entries: Entries::Traced(trace, heap_pages.unwrap_or(least)), shape }.checked()
    }

    fn checked(self) -> Result<Self> {
        let batch = self.shape.items_per_leaf.min(self.rows());
        Error::unless(batch <= limits::BATCH_ENTRIES, "workload.items_per_leaf", || {
            format!("a batch is limited to {} entries", limits::BATCH_ENTRIES)
        })?;
        Ok(self)
    }

    pub fn rows(&self) -> u64 {
        match &self.entries {
            Entries::Generated(_, heap) => heap.rows,
            Entries::Traced(trace, _) => trace.blocks.len() as u64,
        }
    }

    pub fn leaves(&self) -> u64 {
        let named = self.trace().map(|trace| trace.leaves.len() as u64).filter(|leaves| *leaves > 0);
        named.unwrap_or(self.rows().div_ceil(self.shape.items_per_leaf))
    }

    /// The memory that the built index holds. A trace is in memory already.
    pub fn kept_bytes(&self) -> u64 {
        if self.lists_rows() { size_of::<Block>() as u64 * self.rows() } else { 0 }
    }

    /// Building it goes through every row.
    pub fn lists_rows(&self) -> bool {
        matches!(&self.entries, Entries::Generated(layout, heap) if layout.lists_rows(heap))
    }

    pub fn depends_on_seed(&self) -> bool {
        matches!(&self.entries, Entries::Generated(layout, heap) if layout.depends_on_seed(heap))
    }

    /// What it takes beyond that while it is built.
    pub fn building_bytes(&self) -> u64 {
        3 * self.kept_bytes()
    }

    pub fn direction(&self) -> Direction {
        self.shape.direction
    }

    pub fn heap_pages(&self) -> u64 {
        match &self.entries {
            Entries::Generated(_, heap) => heap.pages(),
            Entries::Traced(_, pages) => *pages,
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        let Entries::Generated(layout, ..) = &self.entries else { return None };
        Some(layout)
    }

    pub fn trace(&self) -> Option<&Arc<Trace>> {
        let Entries::Traced(trace, _) = &self.entries else { return None };
        Some(trace)
    }

    /// If any leaf has more than `most` entries, gives every leaf that many. Answers whether it did.
    pub fn cut_leaves(&mut self, most: u64) -> bool {
        let named = self.trace().map_or(&[][..], |trace| &trace.leaves);
        let ends = named.iter().skip(1).map(|(first, _)| *first).chain([self.rows()]);
        let largest = named.iter().zip(ends).map(|((first, _), end)| end - first).max();
        if largest.unwrap_or(self.shape.items_per_leaf.min(self.rows())) <= most {
            return false;
        }
        self.shape.items_per_leaf = most;
        if let Entries::Traced(trace, _) = &mut self.entries {
            *trace = trace.without_leaves().into();
        }
        true
    }

    pub fn build(&self, seed: Seed) -> Index {
        let (layout, table_pages): (Box<dyn Placement>, _) = match &self.entries {
            Entries::Generated(layout, heap) => (layout.build(*heap, seed.named("layout")), heap.pages()),
            Entries::Traced(trace, pages) => (Box::new(trace.clone()), *pages),
        };
        let (rows, trace) = (self.rows(), self.trace().cloned());
        let named_leaves = trace.as_ref().map_or(&[][..], |trace| &trace.leaves);
        let named_last = named_leaves.iter().map(|(_, block)| *block).max();
        let leaves = named_last.map_or_else(|| rows.div_ceil(self.shape.items_per_leaf), |_| named_leaves.len() as u64);
        let last_leaf = named_last.unwrap_or_else(|| Btree::leaf_block(leaves.saturating_sub(1)));
        let known_levels = trace.as_ref().and_then(|trace| Some(trace.inner_pages.as_ref()?.len()));
        let heap_pages = layout.heap_pages().unwrap_or(table_pages);
        let tree = match (named_last, known_levels) {
            (None, None) => Btree::built(leaves),
            _ => Btree::traced(leaves, last_leaf, known_levels),
        };
        let index_pages = u64::from(last_leaf.max(tree.last_inner_block().unwrap_or(0))) + 1;
        let rows_per_page = match &self.entries {
            Entries::Generated(_, heap) if heap_pages == table_pages => Some(heap.rows_per_page),
            _ => None,
        };
        Index {
            layout: layout.into(),
            leaf_steps: vec![OnceLock::new(); if rows <= MOST_KEPT_ENTRIES { leaves as usize } else { 0 }].into(),
            trace,
            shape: self.shape,
            rows_per_page,
            rows,
            leaves,
            tree,
            heap_pages,
            index_pages,
        }
    }
}

/// Entries and batches are numbered in scan order, so its users need not know the direction.
#[derive(Clone)]
pub struct Index {
    layout: Arc<dyn Placement>,
    /// By leaf, in index order. Each is worked out when it is first needed.
    leaf_steps: Arc<[OnceLock<Vec<Step>>]>,
    /// Unless the layout leaves pages empty.
    rows_per_page: Option<u64>,
    trace: Option<Arc<Trace>>,
    shape: Shape,
    leaves: u64,
    tree: Btree,
    pub rows: u64,
    /// One more than the highest block of each relation.
    pub heap_pages: u64,
    pub index_pages: u64,
}

impl Index {
    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_deref()
    }

    pub fn direction(&self) -> Direction {
        self.shape.direction
    }

    /// The same index, for a scan in this direction.
    pub fn walked(&self, direction: Direction) -> Self {
        Self { shape: Shape { direction, ..self.shape }, ..self.clone() }
    }

    pub fn relation_blocks(&self) -> EnumMap<Relation, u64> {
        enum_map! {
            Relation::Heap => self.heap_pages,
            Relation::Index => self.index_pages,
            Relation::Map => self.heap_pages.div_ceil(HEAP_BLOCKS_PER_MAP_PAGE.into()),
        }
    }

    /// What a sequential scan finds on a page.
    pub fn rows_on_page(&self, block: Block) -> u64 {
        let rows_before = |block: u64| match self.rows_per_page {
            Some(rows) => self.rows.min(block * rows),
            None => (u128::from(block) * u128::from(self.rows) / u128::from(self.heap_pages)) as u64,
        };
        match self.trace() {
            Some(trace) => trace.entries_on(block).into(),
            None => rows_before(u64::from(block) + 1) - rows_before(block.into()),
        }
    }

    pub fn batches(&self) -> u64 {
        self.leaves
    }

    pub(super) fn cached_by_layout(&self) -> Option<BlockSet> {
        self.layout.cached_pages()
    }

    fn named_leaves(&self) -> Option<&[(u64, Block)]> {
        self.trace().map(|trace| &trace.leaves[..]).filter(|leaves| !leaves.is_empty())
    }

    /// Turns a place among `len` in scan order into one in index order, or back.
    fn flip(&self, position: u64, len: u64) -> u64 {
        if self.shape.direction == Direction::Forward { position } else { len - 1 - position }
    }

    fn flip_range(&self, range: Range<u64>) -> Range<u64> {
        if self.shape.direction == Direction::Forward { range } else { self.rows - range.end..self.rows - range.start }
    }

    pub fn batch_of(&self, entry: u64) -> u64 {
        let entry = self.flip(entry, self.rows);
        let leaf = match self.named_leaves() {
            Some(leaves) => leaves.partition_point(|(first, _)| *first <= entry) as u64 - 1,
            None => entry / self.shape.items_per_leaf,
        };
        self.flip(leaf, self.leaves)
    }

    pub fn entries_of(&self, batch: u64) -> Range<u64> {
        let first_entry = |leaf: u64| match self.named_leaves() {
            Some(leaves) => leaves.get(leaf as usize).map_or(self.rows, |(first, _)| *first),
            None => self.rows.min(leaf * self.shape.items_per_leaf),
        };
        let leaf = self.flip(batch, self.leaves);
        self.flip_range(first_entry(leaf)..first_entry(leaf + 1))
    }

    /// Replaces `out` with the steps of these entries.
    pub fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        out.clear();
        if entries.is_empty() {
            return;
        }
        let batch = self.batch_of(entries.start);
        let kept = self.leaf_steps.get(self.flip(batch, self.leaves) as usize);
        match kept {
            Some(kept) if entries == self.entries_of(batch) => out.extend_from_slice(kept.get_or_init(|| {
                let mut steps = Vec::new();
                self.layout.steps(self.flip_range(entries), &mut steps);
                steps
            })),
            _ => self.layout.steps(self.flip_range(entries), out),
        }
        if self.shape.direction == Direction::Backward {
            out.reverse();
        }
    }

    /// Calls `visit` with the block of every step of a whole scan.
    pub(super) fn for_each_block(&self, mut visit: impl FnMut(Block)) {
        let mut steps = Vec::new();
        for batch in 0..self.leaves {
            self.steps(self.entries_of(batch), &mut steps);
            steps.iter().for_each(|step| visit(step.block));
        }
    }

    pub fn leaf_block(&self, batch: u64) -> Block {
        let leaf = self.flip(batch, self.leaves);
        self.named_leaves().map_or_else(|| Btree::leaf_block(leaf), |leaves| leaves[leaf as usize].1)
    }

    /// The inner pages on the way from the root to a batch's leaf.
    pub fn descent(&self, batch: u64) -> impl Iterator<Item = Block> {
        self.tree.descent(self.flip(batch, self.leaves))
    }

    /// The blocks of each inner level, root first.
    pub(super) fn inner_blocks(&self) -> impl Iterator<Item = impl Iterator<Item = Block>> {
        self.tree.inner_blocks()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::settings::{FromValue, Value, Values, Variant};
    use crate::workload::layout::Shuffle;

    fn with_defaults(layout: &Variant) -> Layout {
        let mut values = Values::defaults(layout.settings);
        values.push("layout", layout.word.into());
        Layout::from_value(&Value::Table(values))
    }

    fn build(layout: Layout, rows: u64, rows_per_page: u64) -> Index {
        IndexSpec::generated(layout, Heap { rows, rows_per_page, noise: None }, Shape::default())
            .unwrap()
            .build(Seed(1))
    }

    fn blocks(index: &Index) -> Vec<Block> {
        let mut steps = Vec::new();
        let of_batch = |batch| {
            index.steps(index.entries_of(batch), &mut steps);
            steps.iter().flat_map(|step| vec![step.block; step.entries as usize]).collect::<Vec<_>>()
        };
        (0..index.batches()).flat_map(of_batch).collect()
    }

    #[test]
    fn every_layout_walks_backward_as_the_reverse_of_forward() {
        for layout in Layout::VARIANTS {
            let index = build(with_defaults(layout), 9973, 61);
            let mut forward = blocks(&index);
            assert_eq!(forward.len(), 9_973);
            forward.reverse();
            assert_eq!(forward, blocks(&index.walked(Direction::Backward)));
        }
    }

    #[test]
    fn reordering_layouts_fill_every_page() {
        let reorders = |layout: &&Variant| ["random", "cyclic", "periodic", "shuffle"].contains(&layout.word);
        for layout in Layout::VARIANTS.iter().filter(reorders) {
            let mut found = blocks(&build(with_defaults(layout), 9973, 61));
            found.sort_unstable();
            assert!(found.into_iter().eq((0..9_973).map(|row| row / 61)), "{}", layout.word);
        }
    }

    #[test]
    fn a_percent_of_random_rows_lies_on_the_published_share_of_pages() {
        let index = build(Layout::Random, 1_000_000, 18);
        let touched: BlockSet = blocks(&index).into_iter().take(10_700).collect();
        assert!((touched.count() as f64 / index.heap_pages as f64 - 0.175).abs() < 0.003);
    }

    #[test]
    fn the_nearly_sequential_table_makes_the_published_requests() {
        let mut found = blocks(&build(Layout::Shuffle(Shuffle::default()), 1_048_576, 21));
        found.dedup();
        assert!(found.len().abs_diff(57_400) < 400, "{}", found.len());
    }
}
