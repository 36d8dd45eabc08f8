use super::Heap;
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{Kind, settings};
use crate::base::units::Block;

settings! {
    /// The keys of the `shuffle` layout.
    pub struct Shuffle with defaults {
        /// Rows with each key.
        copies: u64 = "32", Kind::Count(1, limits::LISTED_ROWS);
        /// Width, in keys, of the window in which a key's rows move together. A huge one puts keys in random order.
        key_scatter: f64 = "1", Kind::Number(0.0, 1e12);
        /// Width, in rows, of the window in which each row then moves alone.
        row_scatter: f64 = "8", Kind::Number(0.0, 1e12);
    }
}

impl Shuffle {
    /// Unique keys, of which only the rows are displaced.
    pub(crate) fn nearly_ordered(row_scatter: f64) -> Self {
        Self { copies: 1, key_scatter: 0.0, row_scatter }
    }

    /// The block of each entry.
    pub(super) fn place(&self, heap: Heap, seed: Seed) -> Vec<Block> {
        let Self { copies, key_scatter, row_scatter } = *self;
        let (key_seed, row_seed) = (seed.named("keys"), seed.named("rows"));
        let key_rank = ranks(heap.rows.div_ceil(copies), |key| key as f64 + key_scatter * (key_seed.unit(key) - 0.5));
        let mut blocks = ranks(heap.rows, |row| {
            let home = u64::from(key_rank[(row / copies) as usize]) * copies + row % copies;
            home as f64 + row_scatter * (row_seed.unit(row) - 0.5)
        });
        for position in &mut blocks {
            *position = heap.block_at(u64::from(*position));
        }
        // A B-tree keeps equal keys in heap order.
        blocks.chunks_mut(copies as usize).for_each(<[Block]>::sort_unstable);
        blocks
    }
}

/// Each item's place once all are sorted by `score`.
fn ranks(len: u64, score: impl Fn(u64) -> f64) -> Vec<u32> {
    let scores: Vec<f64> = (0..len).map(score).collect();
    let mut order: Vec<u32> = (0..len as u32).collect();
    order.sort_unstable_by(|a, b| scores[*a as usize].total_cmp(&scores[*b as usize]).then(a.cmp(b)));
    drop(scores);
    let mut ranks = vec![0; order.len()];
    for (rank, item) in order.into_iter().enumerate() {
        ranks[item as usize] = rank as u32;
    }
    ranks
}
