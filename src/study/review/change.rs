//! What a change did to a set of cases.

use crate::study::regions::NOTICEABLE;
/// A mix of wins and losses is not a trade-off if the smaller sum of logarithms is under this share of the larger. A
/// loss beyond [`SERIOUS`] always makes it one.
const SLIGHT: f64 = 0.1;
const SERIOUS: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Better,
    Worse,
    TradeOff,
    Same,
    /// The two differ, but the difference was not shown to run.
    Untested,
}

impl Change {
    pub fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::TradeOff => "trade-off",
            Self::Same => "same",
            Self::Untested => "untested",
        }
    }
}

/// For each case, the policy's time over the baseline's.
pub struct Ratios(pub Vec<f64>);

impl Ratios {
    /// The sizes of the wins and of the losses, as factors above 1.
    pub fn sides(&self) -> [Vec<f64>; 2] {
        [-1, 1].map(|sign| self.0.iter().map(|ratio| ratio.powi(sign)).filter(|factor| *factor > NOTICEABLE).collect())
    }

    pub fn change(&self) -> Change {
        let [wins, losses] = self.sides();
        let weight = |side: &[f64]| side.iter().map(|factor| libm::log(*factor)).sum::<f64>();
        let is_slight = |side: &[f64], other: &[f64]| weight(side) < SLIGHT * weight(other);
        match () {
            _ if wins.is_empty() && losses.is_empty() => Change::Same,
            _ if is_slight(&losses, &wins) && losses.iter().all(|factor| *factor < SERIOUS) => Change::Better,
            _ if is_slight(&wins, &losses) => Change::Worse,
            _ => Change::TradeOff,
        }
    }
}
