use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_entry};
use crate::base::distributions::ZipfRanks;
use crate::base::random::Seed;
use crate::base::settings::{Kind, settings};
use crate::base::units::Block;

settings! {
    /// The keys of the `zipf` layout.
    pub struct Skew with defaults {
        /// The exponent: the page of rank r is drawn in proportion to 1 / r^skew.
        skew: f64 = "1", Kind::Number(0.0, 4.0);
    }
}

impl Skew {
    pub(super) fn place(&self, heap: Heap, seed: Seed) -> impl Placement + use<> {
        Zipf { ranks: ZipfRanks::new(heap.pages(), self.skew), seed }
    }
}

struct Zipf {
    ranks: ZipfRanks,
    seed: Seed,
}

impl Placement for Zipf {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(entries.map(|entry| self.ranks.draw(&mut self.seed.generator(entry)) as Block - 1), out);
    }
}
