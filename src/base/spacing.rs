//! How values are spread along an axis, so that equal steps on it matter about equally.

/// A share this close to 1 is one step from 1 itself, whose place would otherwise be infinite.
const LEAST_REST: f64 = 1e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spacing {
    Linear,
    /// By the logarithm of the value plus this, which makes room for zero.
    Log(f64),
    /// For shares near 1, by the logarithm of the rest: 0.9, 0.99 and 0.999 are evenly spaced.
    NearOne,
}

impl Spacing {
    pub fn between(low: f64, high: f64, is_whole: bool) -> Self {
        let least_step = if is_whole { 1.0 } else { high / 1000.0 };
        if !is_whole && low >= 0.0 && (0.98..=1.0).contains(&high) {
            Self::NearOne
        } else if low > 0.0 && high >= 8.0 * low {
            Self::Log(0.0)
        } else if low == 0.0 && high >= 8.0 {
            Self::Log(least_step)
        } else {
            Self::Linear
        }
    }

    /// `NearOne` if these are shares of which several would crowd at the top of a linear axis.
    pub fn near_one(values: &[f64]) -> Option<Self> {
        let are_shares = values.iter().all(|value| (0.0..=1.0).contains(value));
        (are_shares && values.iter().filter(|value| **value > 0.95).count() > 1).then_some(Self::NearOne)
    }

    pub fn place_of(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Log(offset) => libm::log(value + offset),
            Self::NearOne => -libm::log(1.0 + LEAST_REST - value),
        }
    }

    pub fn value_at(self, place: f64) -> f64 {
        match self {
            Self::Linear => place,
            Self::Log(offset) => libm::exp(place) - offset,
            Self::NearOne => 1.0 + LEAST_REST - libm::exp(-place),
        }
    }

    /// The value at this share of the way between two others.
    pub fn part_way(self, [from, to]: [f64; 2], share: f64) -> f64 {
        self.value_at(self.place_of(from) + share * (self.place_of(to) - self.place_of(from)))
    }
}
