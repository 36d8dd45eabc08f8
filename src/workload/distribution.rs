//! Distributions of a number of index entries.

use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{FromValue, Kind, ToValue, Value, settings, variants};

const COUNT: Kind = Kind::Count(0, limits::ROWS);

settings! {
    struct Uniform {
        /// The least number.
        min: u64, COUNT;
        /// The greatest.
        max: u64, COUNT;
    }
}

settings! {
    struct Geometric {
        /// The mean. The least number is 1, and each further entry is equally likely to be the last.
        mean: f64, Kind::Number(1.0, 1e9);
    }
}

settings! {
    pub struct Weighted {
        /// A number of entries.
        count: u64, COUNT;
        /// How often it is drawn, in proportion to the other items' weights.
        weight: f64 = "1", Kind::Number(1e-9, 1e9);
    }
}

variants! {
    enum DistributionTable by "distribution" {
        Uniform(Uniform) = "uniform",
        Geometric(Geometric) = "geometric",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Distribution {
    Exactly(u64),
    Uniform { min: u64, max: u64 },
    Geometric { mean: f64 },
    Weighted(Vec<Weighted>),
}

impl FromValue for Distribution {
    const KIND: Kind = Kind::Either(&[COUNT, DistributionTable::KIND, Vec::<Weighted>::KIND]);

    fn from_value(value: &Value) -> Self {
        match value {
            Value::Count(count) => Self::Exactly(*count),
            Value::List(_) => Self::Weighted(Vec::from_value(value)),
            table => match DistributionTable::from_value(table) {
                DistributionTable::Uniform(Uniform { min, max }) => Self::Uniform { min, max },
                DistributionTable::Geometric(Geometric { mean }) => Self::Geometric { mean },
            },
        }
    }
}

impl ToValue for Distribution {
    fn to_value(&self) -> Option<Value> {
        match *self {
            Self::Exactly(count) => count.to_value(),
            Self::Uniform { min, max } => DistributionTable::Uniform(Uniform { min, max }).to_value(),
            Self::Geometric { mean } => DistributionTable::Geometric(Geometric { mean }).to_value(),
            Self::Weighted(ref items) => items.to_value(),
        }
    }
}

impl Distribution {
    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Uniform { min, max } if min > max)
    }

    pub fn least(&self) -> u64 {
        match self {
            Self::Exactly(min) | Self::Uniform { min, .. } => *min,
            Self::Geometric { .. } => 1,
            Self::Weighted(items) => items.iter().map(|item| item.count).min().unwrap_or(0),
        }
    }

    pub fn mean(&self) -> f64 {
        match self {
            Self::Exactly(count) => *count as f64,
            Self::Uniform { min, max } => (min + max) as f64 / 2.0,
            Self::Geometric { mean } => *mean,
            Self::Weighted(items) => {
                items.iter().map(|item| item.count as f64 * item.weight).sum::<f64>() / total_weight(items)
            }
        }
    }

    pub fn draw(&self, seed: Seed, key: u64) -> u64 {
        match self {
            Self::Exactly(count) => *count,
            Self::Uniform { min, max } => min + seed.below(key, max - min + 1),
            Self::Geometric { mean } => 1 + (libm::log1p(-seed.unit(key)) / libm::log1p(-1.0 / mean)) as u64,
            Self::Weighted(items) => {
                let mut left = seed.unit(key) * total_weight(items);
                let drawn = items.iter().find(|item| {
                    left -= item.weight;
                    left < 0.0
                });
                drawn.or(items.last()).map_or(0, |item| item.count)
            }
        }
    }
}

fn total_weight(items: &[Weighted]) -> f64 {
    items.iter().map(|item| item.weight).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_have_the_stated_mean_and_least_value() {
        let weighted = vec![Weighted { count: 1, weight: 9.0 }, Weighted { count: 50, weight: 1.0 }];
        for (distribution, mean) in [
            (Distribution::Uniform { min: 20, max: 140 }, 80.0),
            (Distribution::Geometric { mean: 1.0 }, 1.0),
            (Distribution::Geometric { mean: 3.5 }, 3.5),
            (Distribution::Weighted(weighted), 5.9),
        ] {
            let draws: Vec<u64> = (0..40_000).map(|key| distribution.draw(Seed(1), key)).collect();
            let found = draws.iter().sum::<u64>() as f64 / draws.len() as f64;
            assert!((distribution.mean() - mean).abs() < 1e-9 && (found / mean - 1.0).abs() < 0.05, "{found}");
            assert_eq!(draws.into_iter().min(), Some(distribution.least()));
        }
    }
}
