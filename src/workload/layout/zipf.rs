use std::ops::Range;

use super::{Layout, LayoutType, Step, steps_by_entry};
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
            Box::new(Zipf { pages: heap.pages() as f64, skew: Parameters::from_values(values).skew, seed })
        },
    )
};

settings! {
    struct Parameters {
        /// The exponent: the page of rank r is drawn in proportion to about 1 / r^skew.
        skew: f64 = "1", Kind::Number(0.0, 4.0);
    }
}

struct Zipf {
    pages: f64,
    skew: f64,
    seed: Seed,
}

impl Layout for Zipf {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        // Inverts the continuous power law on [1, pages + 1), so that an entry needs one draw of its own.
        let power = 1.0 - self.skew;
        let span = libm::pow(self.pages + 1.0, power) - 1.0;
        let rank = |u: f64| match power.abs() < 1e-9 {
            true => libm::pow(self.pages + 1.0, u),
            false => libm::pow(1.0 + u * span, 1.0 / power),
        };
        steps_by_entry(entries.map(|entry| (rank(self.seed.unit(entry)).min(self.pages) - 1.0) as Block), out);
    }
}
