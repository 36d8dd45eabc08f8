//! A sequential or cyclic table with normal noise on each key, as in Tomas Vondra's benchmarks.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Heap;
use crate::base::random::Seed;
use crate::base::units::Block;

/// No draw lies further out than this many standard deviations.
const FURTHEST: f64 = 8.0;

/// The block of each entry. Without the noise, the keys would ascend through their range `cycles` times.
pub fn place(heap: Heap, cycles: u64, noise: f64, seed: Seed) -> Vec<Block> {
    let (seed, cycle_rows) = (seed.named("noise"), heap.rows as f64 / cycles.min(heap.rows) as f64);
    let key = |row: u64| {
        let deviation: f64 = seed.generator(row).sample(StandardNormal);
        let key = (row as f64 / cycle_rows).fract() + noise * deviation.clamp(-FURTHEST, FURTHEST);
        let share_of_all = (key + FURTHEST * noise) / (1.0 + 2.0 * FURTHEST * noise);
        (share_of_all * f64::from(u32::MAX)) as u64
    };
    // A B-tree keeps equal keys in heap order, which the row in the lower half does.
    let mut entries: Vec<u64> = (0..heap.rows).map(|row| key(row) << 32 | row).collect();
    entries.sort_unstable();
    entries.iter().map(|entry| heap.block_at(entry & u64::from(u32::MAX))).collect()
}
