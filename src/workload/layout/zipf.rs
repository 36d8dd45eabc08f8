use std::ops::Range;

use super::{Layout, LayoutType, Step, steps_by_entry};
use crate::base::distributions::ZipfRanks;
use crate::base::random::Seed;
use crate::base::settings::{Kind, settings};
use crate::base::units::Block;

pub const TYPE: LayoutType = LayoutType {
    settings: Parameters::SETTINGS,
    seeded: true,
    ..LayoutType::new(
        "zipf",
        "Each entry draws its page by a power law; low blocks are popular.",
        |heap, values, seed| {
            Box::new(Zipf { ranks: ZipfRanks::new(heap.pages(), Parameters::from_values(values).skew), seed })
        },
    )
};

settings! {
    struct Parameters {
        /// The exponent: the page of rank r is drawn in proportion to 1 / r^skew.
        skew: f64 = "1", Kind::Number(0.0, 4.0);
    }
}

struct Zipf {
    ranks: ZipfRanks,
    seed: Seed,
}

impl Layout for Zipf {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(entries.map(|entry| self.ranks.draw(&mut self.seed.generator(entry)) as Block - 1), out);
    }
}
