use std::ops::Range;

use rand::RngExt;

use super::{Heap, Placement, Step, steps_by_entry};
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
        let ranks =
            rand_distr::Zipf::new(heap.pages() as f64, self.skew).expect("a table has a page, and no skew is negative");
        Zipf { ranks, seed }
    }
}

struct Zipf {
    ranks: rand_distr::Zipf<f64>,
    seed: Seed,
}

impl Placement for Zipf {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(entries.map(|entry| self.seed.generator(entry).sample(self.ranks) as Block - 1), out);
    }
}
