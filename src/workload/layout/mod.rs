//! Layouts: which heap block each index entry points to. A layout is a variant of [`Layout`] and one file here.

mod cyclic;
mod miss_pattern;
mod noisy;
mod periodic;
mod random;
mod runs;
mod sequential;
mod shuffle;
mod trace;
mod zipf;

pub use cyclic::Cyclic;
pub use periodic::Jumps;
pub use runs::Runs;
pub use shuffle::Shuffle;
pub use zipf::Skew;

use std::ops::Range;

use super::hit_pattern::Periodic;
use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{Kind, Setting, settings, variants};
use crate::base::units::Block;

variants! {
    /// Where the rows of a generated table lie.
    #[non_exhaustive]
    pub enum Layout by "layout" {
        /// The heap is in index order.
        Sequential = "sequential",
        /// Rows lie in random order, as under a uuid key.
        Random = "random",
        /// The keys repeat in cycles, so the scan takes ascending streams in turn.
        Cyclic(Cyclic) = "cyclic",
        /// Row i has the key i × jump mod rows (Alexandre Felipe's table).
        Periodic(Jumps) = "periodic",
        /// Keys with several copies each, displaced within sliding windows.
        Shuffle(Shuffle) = "shuffle",
        /// Runs of adjacent pages, visited in random order.
        Runs(Runs) = "runs",
        /// Each entry draws its page by a power law; low blocks are popular.
        Zipf(Skew) = "zipf",
        /// One miss in every `period` pages, none of them neighbours.
        MissPattern(Periodic) = "miss-pattern",
    }
}

impl Layout {
    pub(crate) fn check(&self, heap: &Heap) -> Result<()> {
        Error::unless(!heap.is_noisy() || Self::takes_noise(self.word()), "workload.noise", || {
            "only a sequential or a cyclic layout can have noise".into()
        })?;
        Error::unless(!self.lists_rows(heap) || heap.rows <= limits::LISTED_ROWS, "workload.rows", || {
            let what = if heap.is_noisy() { "a table with noise" } else { "a shuffle" };
            format!("{what} is held in memory, and is limited to {} rows", limits::LISTED_ROWS)
        })?;
        if let Self::Periodic(jumps) = self { jumps.check(heap) } else { Ok(()) }
    }

    pub(crate) fn takes_noise(word: &str) -> bool {
        word == "sequential" || word == "cyclic"
    }

    pub(crate) fn build(&self, heap: Heap, seed: Seed) -> Box<dyn Placement> {
        if let Some(noise) = heap.noise.filter(|_| heap.is_noisy()) {
            let cycles = if let Self::Cyclic(cyclic) = self { cyclic.cycles } else { 1 };
            return Box::new(noisy::place(heap, cycles, noise, seed));
        }
        match self {
            Self::Sequential => Box::new(sequential::InOrder(heap)),
            Self::Random => Box::new(random::place(heap, seed)),
            Self::Cyclic(cyclic) => Box::new(cyclic.place(heap)),
            Self::Periodic(jumps) => Box::new(jumps.place(heap)),
            Self::Shuffle(shuffle) => Box::new(shuffle.place(heap, seed)),
            Self::Runs(runs) => Box::new(runs.place(heap, seed)),
            Self::Zipf(skew) => Box::new(skew.place(heap, seed)),
            Self::MissPattern(pattern) => Box::new(miss_pattern::place(pattern.clone(), heap, seed)),
        }
    }

    pub(super) fn depends_on_seed(&self, heap: &Heap) -> bool {
        heap.is_noisy() || !matches!(self, Self::Sequential | Self::Cyclic(_) | Self::Periodic(_))
    }

    /// Does it say which heap pages are cached, in place of `cache.heap`?
    pub(crate) fn decides_cache(&self) -> bool {
        matches!(self, Self::MissPattern(_))
    }

    /// It keeps the block of every row in memory.
    pub(super) fn lists_rows(&self, heap: &Heap) -> bool {
        heap.is_noisy() || matches!(self, Self::Shuffle(_))
    }
}

settings! {
    /// The table under a generated layout.
    #[derive(Copy)]
    pub struct Heap with defaults {
        /// Rows in the table, each with one index entry.
        rows: u64 = "100000", Kind::Count(1, limits::ROWS);
        /// Rows on a heap page.
        rows_per_page: u64 = "61", Kind::Count(1, 1_000_000);
        /// For "sequential" and "cyclic": normal noise on each key, with this share of the key range as its standard deviation.
        noise: Option<f64>, Kind::Number(0.0, 10.0);
    }
}

impl Heap {
    pub(crate) const WITHOUT_NOISE: &[Setting] = Self::SETTINGS.split_last().expect("`noise` comes last").1;
    pub(crate) fn is_noisy(&self) -> bool {
        self.noise.is_some_and(|noise| noise > 0.0)
    }
    pub(crate) fn pages(&self) -> u64 {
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

/// A layout that has been built for one table.
pub trait Placement: Send + Sync {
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
        let is_same_block = next.block == step.block;
        if is_same_block {
            step.entries += 1;
        }
        is_same_block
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

impl Placement for Vec<Block> {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(self[entries.start as usize..entries.end as usize].iter().copied(), out);
    }
}
