//! How far predictions are from measurements, in size and in direction.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Comparison;
use crate::study::statistics::percentile;

#[derive(Clone, Copy, Serialize)]
pub struct Errors {
    pub count: usize,
    pub median: f64,
    pub p90: f64,
    pub worst: f64,
}

impl Errors {
    /// The errors are |predicted / measured - 1|.
    pub fn of<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> Option<Self> {
        let errors: Vec<f64> = comparisons.map(Comparison::error).collect();
        let at = |percent| percentile(&errors, percent);
        (!errors.is_empty()).then(|| Self { count: errors.len(), median: at(50), p90: at(90), worst: at(100) })
    }
}

/// The errors of the timed runs under each I/O method, buffered and direct.
pub fn by_io_path(comparisons: &[Comparison]) -> BTreeMap<&str, Errors> {
    fn path_of(comparison: &Comparison) -> Option<&str> {
        Some(&comparison.run.as_ref()?.io_path)
    }
    let errors = |path| Errors::of(comparisons.iter().filter(|comparison| path_of(comparison) == Some(path)));
    comparisons.iter().filter_map(path_of).filter_map(|path| Some((path, errors(path)?))).collect()
}

/// The runs in which prefetching clearly changed the real time, and how many of them were predicted to go that way.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Directions {
    pub gains: usize,
    pub gains_predicted: usize,
    pub losses: usize,
    pub losses_predicted: usize,
}

impl Directions {
    /// One time is clearly longer than another if it is so by this share.
    pub const CLEAR: f64 = 0.25;

    pub fn of(comparisons: &[Comparison]) -> Self {
        let runs = || comparisons.iter().filter_map(|comparison| Some((comparison, comparison.run.as_ref()?)));
        let mut directions = Self::default();
        for (on, kind) in runs().filter(|(_, kind)| kind.prefetches) {
            let Some((off, _)) = runs().find(|(_, other)| !other.prefetches && other.query == kind.query) else {
                continue;
            };
            if off.measured_ms > (1.0 + Self::CLEAR) * on.measured_ms {
                directions.gains += 1;
                directions.gains_predicted += usize::from(on.predicted_ms < off.predicted_ms);
            } else if on.measured_ms > (1.0 + Self::CLEAR) * off.measured_ms {
                directions.losses += 1;
                directions.losses_predicted += usize::from(on.predicted_ms > off.predicted_ms);
            }
        }
        directions
    }
}
