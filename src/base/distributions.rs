//! Random distributions that give the same bits on every system. Those of `rand_distr` call the platform's `exp` and
//! `log`, whose last digit differs from one C library to the next, so these are built on `libm`.

use std::sync::LazyLock;

use rand::distr::{Open01, OpenClosed01};
use rand::{Rng, RngExt};

use super::random::Generator;

const LAYERS: usize = 256;

/// Marsaglia and Tsang's method (2000). Layers of equal area cover a falling density, and a point that is drawn in one
/// of them nearly always lies under the layer above, where it needs no further test.
struct Ziggurat {
    density: fn(f64) -> f64,
    /// The right edge of each layer, from the bottom up. The lowest also stands for the tail, which begins at the next.
    edges: [f64; LAYERS + 1],
    heights: [f64; LAYERS + 1],
}

static NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    let inverse = |height| (-2.0 * libm::log(height)).sqrt();
    Ziggurat::new(3.654_152_885_361_009, 0.004_928_673_233_99, |x| libm::exp(-x * x / 2.0), inverse)
});

static EXPONENTIAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(7.697_117_470_131_05, 0.003_949_659_822_581_557, |x| libm::exp(-x), |height| -libm::log(height))
});

impl Ziggurat {
    fn new(tail_start: f64, area: f64, density: fn(f64) -> f64, inverse: fn(f64) -> f64) -> Self {
        let mut edges = [0.0; LAYERS + 1];
        edges[0] = area / density(tail_start);
        edges[1] = tail_start;
        for layer in 2..LAYERS {
            let below = edges[layer - 1];
            edges[layer] = inverse(area / below + density(below));
        }
        Self { density, edges, heights: edges.map(density) }
    }

    /// `stretch` maps [0, 1) to the part of a layer's width that is used. `Err` has a point that fell in the tail.
    #[inline(always)]
    fn draw(&self, generator: &mut Generator, stretch: impl Fn(f64) -> f64) -> Result<f64, f64> {
        loop {
            let bits = generator.next_u64();
            let layer = bits as usize % LAYERS;
            let x = stretch((bits >> 12) as f64 * f64::EPSILON) * self.edges[layer];
            if x.abs() < self.edges[layer + 1] {
                return Ok(x);
            }
            if layer == 0 {
                return Err(x);
            }
            let [bottom, top] = [self.heights[layer], self.heights[layer + 1]];
            if top + (bottom - top) * generator.random::<f64>() < (self.density)(x) {
                return Ok(x);
            }
        }
    }
}

/// With mean 0 and standard deviation 1.
#[inline(always)]
pub fn normal(generator: &mut Generator) -> f64 {
    NORMAL.draw(generator, |unit| 2.0 * unit - 1.0).unwrap_or_else(|side| normal_tail(generator).copysign(side))
}

#[cold]
fn normal_tail(generator: &mut Generator) -> f64 {
    let start = NORMAL.edges[1];
    loop {
        let [excess, bound] = [start, 1.0].map(|rate| -libm::log(generator.sample(Open01)) / rate);
        if 2.0 * bound >= excess * excess {
            return start + excess;
        }
    }
}

/// With mean 1.
pub fn exponential(generator: &mut Generator) -> f64 {
    let drawn = EXPONENTIAL.draw(generator, |unit| unit + f64::EPSILON / 2.0);
    drawn.unwrap_or_else(|_| EXPONENTIAL.edges[1] - libm::log(generator.random()))
}

/// From 1 up. A smaller index gives a heavier tail.
pub fn pareto(generator: &mut Generator, index: f64) -> f64 {
    libm::pow(generator.sample(OpenClosed01), -1.0 / index)
}

/// Ranks from 1, each as likely as 1 / rank^skew. They are drawn by rejection, under a curve that is 1 up to the first
/// rank and x^-skew from there on.
pub struct ZipfRanks {
    skew: f64,
    curve_area: f64,
}

impl ZipfRanks {
    pub fn new(ranks: u64, skew: f64) -> Self {
        let curve_area = match skew {
            1.0 => 1.0 + libm::log(ranks as f64),
            _ => (libm::pow(ranks as f64, 1.0 - skew) - skew) / (1.0 - skew),
        };
        Self { skew, curve_area }
    }

    pub fn draw(&self, generator: &mut Generator) -> u64 {
        let Self { skew, curve_area } = *self;
        loop {
            let x = match generator.random::<f64>() * curve_area {
                area @ ..=1.0 => area,
                area if skew == 1.0 => libm::exp(area - 1.0),
                area => libm::pow(area * (1.0 - skew) + skew, 1.0 / (1.0 - skew)),
            };
            let rank = (x + 1.0).floor();
            if rank == 1.0 || generator.random::<f64>() < libm::pow(x / rank, skew) {
                return rank as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    const DRAWS: u64 = 400_000;

    /// The share of draws above `bound` must be within four standard errors of `expected`.
    fn assert_tail(draw: impl Fn(&mut Generator) -> f64, bound: f64, expected: f64) {
        let share = (0..DRAWS).filter(|n| draw(&mut Seed(1).generator(*n)) > bound).count() as f64 / DRAWS as f64;
        let error = (expected * (1.0 - expected) / DRAWS as f64).sqrt();
        assert!((share - expected).abs() < 4.0 * error, "{share} are above {bound}, and not {expected}");
    }

    #[test]
    fn each_distribution_has_its_closed_form() {
        for x in [-3.7, -1.0, 0.0, 0.1, 2.0, 3.7] {
            assert_tail(normal, x, libm::erfc(x / 2f64.sqrt()) / 2.0);
        }
        for x in [0.05, 1.0, 4.0, 8.0] {
            assert_tail(exponential, x, libm::exp(-x));
            assert_tail(|generator| pareto(generator, 2.0), 1.0 + x, libm::pow(1.0 + x, -2.0));
        }
        for skew in [0.0, 0.5, 1.0, 2.0] {
            let weight_from = |first: u32| (first..=50).map(|rank| libm::pow(rank.into(), -skew)).sum::<f64>();
            let ranks = ZipfRanks::new(50, skew);
            for rank in [1, 2, 49] {
                assert_tail(
                    |generator| ranks.draw(generator) as f64,
                    rank.into(),
                    weight_from(rank + 1) / weight_from(1),
                );
            }
        }
    }
}
