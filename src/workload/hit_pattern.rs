//! Patterns of hits and misses along a scan. A page's *place* is the number of distinct pages met before it.

use crate::base::block_set::BlockSet;
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{FRACTION, FromValue, Kind, ToValue, Value, settings, variants};
use crate::base::units::Block;

use super::Index;

settings! {
    pub struct Periodic {
        /// After the prefix come `period` - 1 hits, a miss, and so on.
        period: u64 = "32", Kind::Count(1, limits::PAGES);
        /// Misses at the start.
        cold_prefix: u64 = "0", Kind::Count(0, limits::PAGES);
    }
}

impl Periodic {
    pub fn is_cached(&self, position: u64) -> bool {
        position >= self.cold_prefix && !(position - self.cold_prefix + 1).is_multiple_of(self.period)
    }

    pub fn misses_before(&self, position: u64) -> u64 {
        position.min(self.cold_prefix) + position.saturating_sub(self.cold_prefix) / self.period
    }
}

settings! {
    pub struct Bursts {
        /// Cached pages before each burst.
        hits: u64 = "500", Kind::Count(0, limits::PAGES);
        /// Misses in a burst.
        misses: u64 = "50", Kind::Count(1, limits::PAGES);
    }
}

settings! {
    pub struct WarmUp {
        /// Pages over which the probability of a hit rises from 0.
        pages: u64 = "1000", Kind::Count(1, limits::PAGES);
        /// The probability of a hit from then on.
        fraction: f64 = "0.99", FRACTION;
    }
}

settings! {
    pub struct Zipf {
        /// The share of the table's pages that earlier traffic has left cached.
        fraction: f64 = "0.5", FRACTION;
        /// The exponent of that traffic's power law. Low blocks are popular, as in the `zipf` layout.
        skew: f64 = "1", Kind::Number(0.0, 4.0);
    }
}

impl Zipf {
    fn probability(&self, block: f64, traffic: f64) -> f64 {
        1.0 - libm::exp(-traffic * libm::pow(block + 1.0, -self.skew))
    }

    /// The amount of traffic that leaves `fraction` cached (Che's approximation of an LRU cache), by bisection.
    fn traffic(&self, pages: u64) -> f64 {
        const SAMPLES: u32 = 512;
        let cached = |traffic: f64| {
            let blocks = (0..SAMPLES).map(|n| ((f64::from(n) + 0.5) / f64::from(SAMPLES) * pages as f64).floor());
            blocks.map(|block| self.probability(block, traffic)).sum::<f64>() / f64::from(SAMPLES)
        };
        let (mut low, mut high) = (-40.0, 120.0);
        for _ in 0..30 {
            let middle = (low + high) / 2.0;
            *(if cached(libm::exp(middle)) < self.fraction { &mut low } else { &mut high }) = middle;
        }
        libm::exp(high)
    }
}

settings! {
    pub struct Phase {
        /// Pages in this phase. After the last phase the first comes again.
        pages: u64, Kind::Count(1, limits::PAGES);
        /// What is cached during it.
        heap: HitPattern, Kind::Either(&[Kind::Choice(&["cold", "cached"]), FRACTION, PatternTable::KIND]);
    }
}

variants! {
    pub enum PatternTable by "pattern" {
        Periodic(Periodic) = "periodic",
        Bursts(Bursts) = "bursts",
        WarmUp(WarmUp) = "warm-up",
        Zipf(Zipf) = "zipf",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HitPattern {
    Cold,
    Cached,
    Fraction(f64),
    Table(PatternTable),
    Phases(Vec<Phase>),
}

impl FromValue for HitPattern {
    const KIND: Kind =
        Kind::Either(&[Kind::Choice(&["cold", "cached"]), FRACTION, PatternTable::KIND, Vec::<Phase>::KIND]);

    fn from_value(value: &Value) -> Self {
        match value {
            Value::Number(fraction) => Self::Fraction(*fraction),
            Value::List(_) => Self::Phases(Vec::from_value(value)),
            Value::Table(_) => Self::Table(PatternTable::from_value(value)),
            word if word.text() == "cached" => Self::Cached,
            _ => Self::Cold,
        }
    }
}

impl ToValue for HitPattern {
    fn to_value(&self) -> Option<Value> {
        match self {
            Self::Cold => Some("cold".into()),
            Self::Cached => Some("cached".into()),
            Self::Fraction(fraction) => fraction.to_value(),
            Self::Table(table) => table.to_value(),
            Self::Phases(phases) => phases.to_value(),
        }
    }
}

impl HitPattern {
    /// Walks the index once, and picks the pages that give this pattern.
    pub fn cached_pages(&self, index: &Index, seed: Seed) -> BlockSet {
        let probability = self.hit_probability(index.heap_pages);
        let (mut seen, mut cached) = (BlockSet::default(), BlockSet::default());
        let mut position = 0;
        index.for_each_block(|block| {
            if seen.insert(block) {
                if seed.unit(block.into()) < probability(position, block) {
                    cached.insert(block);
                }
                position += 1;
            }
        });
        cached
    }

    fn hit_probability(&self, pages: u64) -> Box<dyn Fn(u64, Block) -> f64 + '_> {
        match self {
            Self::Cold => Box::new(|_, _| 0.0),
            Self::Cached => Box::new(|_, _| 1.0),
            Self::Fraction(fraction) => Box::new(|_, _| *fraction),
            Self::Table(PatternTable::Periodic(periodic)) => {
                Box::new(|position, _| periodic.is_cached(position).into())
            }
            Self::Table(PatternTable::Bursts(Bursts { hits, misses })) => {
                Box::new(move |position, _| (position % (hits + misses) < *hits).into())
            }
            Self::Table(PatternTable::WarmUp(ramp)) => {
                Box::new(|position, _| ramp.fraction * (position as f64 / ramp.pages as f64).min(1.0))
            }
            Self::Table(PatternTable::Zipf(zipf)) => {
                let traffic = zipf.traffic(pages);
                Box::new(move |_, block| zipf.probability(block.into(), traffic))
            }
            Self::Phases(phases) => {
                let (mut starts, mut cycle) = (Vec::new(), 0);
                for phase in phases {
                    starts.push((cycle, phase.heap.hit_probability(pages)));
                    cycle += phase.pages;
                }
                Box::new(move |position, block| {
                    let position = position % cycle;
                    let (start, probability) = &starts[starts.partition_point(|(start, _)| *start <= position) - 1];
                    probability(position - start, block)
                })
            }
        }
    }
}
