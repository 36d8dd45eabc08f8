//! Distributions of device latency.

use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, Normal};

use crate::base::settings::{Conflict, FromValue, Kind, Value, settings};
use crate::base::units::Nanos;

/// A draw picks one of this many equally likely quantiles, which cuts tails off at about 1 in 30,000.
const QUANTILES: usize = 1 << 14;

fn probability(quantile: usize) -> f64 {
    (quantile as f64 + 0.5) / QUANTILES as f64
}

static NORMAL: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..QUANTILES).map(|n| Normal::standard().inverse_cdf(probability(n)) as f32).collect());

settings! {
    struct Constant {
        /// The latency.
        mean: Nanos, Kind::Duration;
    }
}

settings! {
    struct LogNormal {
        /// The mean.
        mean: Nanos, Kind::Duration;
        /// The standard deviation over the mean.
        cv: f64 = "0.25", Kind::Number(0.0, 10.0);
    }
}

settings! {
    pub struct Percentile {
        /// The percentage of reads that are at least this fast.
        at: f64, Kind::Number(0.0, 100.0);
        /// Their latency.
        latency: Nanos, Kind::Duration;
    }
}

settings! {
    struct Empirical {
        /// In ascending order, joined by straight lines. Reads below the first take its latency.
        percentiles: Vec<Percentile>, Kind::List(&Kind::Table(Percentile::SETTINGS));
        /// The index of the Pareto tail beyond the last percentile. Smaller is heavier.
        tail: f64 = "3", Kind::Number(1.1, 1000.0);
    }
}

#[derive(Clone, Debug)]
pub enum Latency {
    Constant(Nanos),
    LogNormal { median: f64, sigma: f64 },
    Empirical { percentiles: Vec<Percentile>, tail: f64 },
}

impl FromValue for Latency {
    fn from_value(value: &Value) -> Self {
        let Value::Table(table) = value else { return Self::Constant(Nanos::from_value(value)) };
        match table.get::<String>("distribution").as_str() {
            "constant" => Self::Constant(Constant::from_values(table).mean),
            "log-normal" => {
                let LogNormal { mean, cv } = LogNormal::from_values(table);
                Self::log_normal(mean, cv)
            }
            _ => {
                let Empirical { percentiles, tail } = Empirical::from_values(table);
                Self::Empirical { percentiles, tail }
            }
        }
    }
}

impl Latency {
    pub const KIND: Kind = Kind::Either(&[
        Kind::Duration,
        Kind::Tagged(
            "distribution",
            &[
                ("constant", Constant::SETTINGS),
                ("log-normal", LogNormal::SETTINGS),
                ("empirical", Empirical::SETTINGS),
            ],
        ),
    ]);

    pub fn log_normal(mean: Nanos, cv: f64) -> Self {
        let spread = 1.0 + cv * cv;
        Self::LogNormal { median: mean.as_f64() / spread.sqrt(), sigma: libm::log(spread).sqrt() }
    }

    pub fn check(&self) -> Result<(), Conflict> {
        let Self::Empirical { percentiles, .. } = self else { return Ok(()) };
        let ascending = percentiles.is_sorted_by(|a, b| a.at < b.at && a.latency <= b.latency);
        Conflict::unless(ascending, "device.latency", || "percentiles and their latencies must ascend".into())
    }

    pub fn draw(&self, bits: impl FnOnce() -> u64) -> Nanos {
        match self {
            Self::Constant(latency) => *latency,
            _ => Nanos::from_f64(self.quantile(bits() as usize % QUANTILES)),
        }
    }

    fn quantile(&self, quantile: usize) -> f64 {
        match self {
            Self::Constant(latency) => latency.as_f64(),
            Self::LogNormal { median, sigma } => median * libm::exp(sigma * f64::from(NORMAL[quantile])),
            Self::Empirical { percentiles, tail } => {
                let at = 100.0 * probability(quantile);
                let above = percentiles.partition_point(|point| point.at < at);
                let low = &percentiles[above.saturating_sub(1)];
                let base = low.latency.as_f64();
                match percentiles.get(above) {
                    Some(_) if above == 0 => base,
                    Some(high) => base + (high.latency.as_f64() - base) * (at - low.at) / (high.at - low.at),
                    None => base * libm::pow((100.0 - low.at) / (100.0 - at), 1.0 / tail),
                }
            }
        }
    }

    pub fn least(&self) -> Nanos {
        Nanos::from_f64(self.quantile(0))
    }

    /// In nanoseconds.
    pub fn mean(&self) -> f64 {
        match self {
            Self::Constant(latency) => latency.as_f64(),
            Self::LogNormal { median, sigma } => median * libm::exp(sigma * sigma / 2.0),
            Self::Empirical { .. } => (0..QUANTILES).map(|n| self.quantile(n)).sum::<f64>() / QUANTILES as f64,
        }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |latency: Nanos| latency.scaled(factor);
        match self {
            Self::Constant(latency) => Self::Constant(scale(*latency)),
            Self::LogNormal { median, sigma } => Self::LogNormal { median: median * factor, sigma: *sigma },
            Self::Empirical { percentiles, tail } => {
                let points = percentiles.iter().map(|point| Percentile { at: point.at, latency: scale(point.latency) });
                Self::Empirical { percentiles: points.collect(), tail: *tail }
            }
        }
    }
}
