//! Means over repeats, with 95% confidence intervals from Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics, Statistics};

/// Repeats that all differ from 1 by this factor, on the same side, are not noise however they scatter.
const CLEAR: f64 = 1.05;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// The ends of the interval. Both equal the mean if there was only one sample.
    pub low: f64,
    pub high: f64,
    /// The ends are the least sample and the greatest, since an interval would mislead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_span: bool,
}

impl Estimate {
    pub fn of(samples: &[f64]) -> Self {
        let (mean, count) = (samples.mean(), samples.len() as f64);
        let margin = StudentsT::new(0.0, 1.0, count - 1.0)
            .map_or(0.0, |t| t.inverse_cdf(0.975) * samples.std_dev() / count.sqrt());
        Self { mean, low: mean - margin, high: mean + margin, is_span: false }
    }

    pub fn spanning(self, samples: &[f64]) -> Self {
        Self { low: Statistics::min(samples), high: Statistics::max(samples), is_span: true, ..self }
    }

    /// The geometric mean of the ratios within each pair. What the two sides of a pair share cancels out.
    pub fn of_ratios(pairs: impl Iterator<Item = (f64, f64)>, has_two_outcomes: bool) -> Self {
        let ratios: Vec<f64> = pairs.map(|(above, below)| ratio(above, below)).collect();
        let Self { mean, low, high, is_span } = Self::of(&Vec::from_iter(ratios.iter().copied().map(libm::log)));
        let estimate = Self { mean: libm::exp(mean), low: libm::exp(low), high: libm::exp(high), is_span };
        let span = estimate.spanning(&ratios);
        let is_clear = span.low > CLEAR || span.high < 1.0 / CLEAR;
        let misleads = estimate.margin() > estimate.mean / 2.0 || estimate.is_noise();
        if has_two_outcomes || is_clear && misleads { span } else { estimate }
    }

    pub fn margin(&self) -> f64 {
        (self.high - self.low) / 2.0
    }

    /// For a ratio, whether the two sides could be equal.
    pub fn is_noise(&self) -> bool {
        !self.is_span && (self.low..=self.high).contains(&1.0)
    }
}

/// The ratio of two times in milliseconds. Either can be zero, if a scenario sets every cost to zero.
pub fn ratio(above: f64, below: f64) -> f64 {
    above.max(1e-6) / below.max(1e-6)
}

/// The result is interpolated between the two nearest values.
pub fn percentile(values: &[f64], percent: usize) -> f64 {
    Data::new(values.to_vec()).percentile(percent)
}

/// The value below which this share of the weight lies. Each item is a value and its weight, in ascending order.
pub fn weighted_percentile(ascending: &[(f64, f64)], share: f64) -> f64 {
    let mut remaining = share * ascending.iter().map(|(_, weight)| weight).sum::<f64>();
    let reached = ascending.iter().find(|(_, weight)| {
        remaining -= weight;
        remaining <= 0.0
    });
    reached.or(ascending.last()).map_or(f64::NAN, |(value, _)| *value)
}

pub fn geometric_mean(values: impl Iterator<Item = f64>) -> f64 {
    libm::exp(values.map(libm::log).mean())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        let estimate = Estimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!((estimate.margin() - 2.776_445 * 0.5f64.sqrt()).abs() < 1e-5);
    }

    #[test]
    fn pairing_sees_through_noise_that_both_sides_share() {
        let slow = [10.0, 20.0, 40.0, 15.0];
        let estimate = Estimate::of_ratios(slow.into_iter().zip([9.0, 18.1, 35.9, 13.5]), false);
        assert!(!estimate.is_noise() && estimate.margin() < 0.02);
    }
}
