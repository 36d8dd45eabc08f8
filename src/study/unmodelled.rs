//! Whether two whole servers can be compared, although their writes take no time.

use crate::engine::Metrics;
use crate::engine::observe::Unmodelled;

/// A count differs if one is this many times the other.
const DIFFERENT: f64 = 1.1;
/// The differences matter if they would take this share of the time.
const NOTABLE: f64 = 0.05;

pub fn of(metrics: &Metrics) -> Unmodelled {
    metrics.server.as_ref().map(|server| server.unmodelled).unwrap_or_default()
}

/// Each further block or sync is reckoned at the time of one read.
pub fn differs_much([one, other]: [&Metrics; 2], read_ms: f64) -> bool {
    let pairs = of(one).writes().into_iter().zip(of(other).writes());
    let differing = pairs.filter(|(a, b)| *a.max(b) as f64 > DIFFERENT * *a.min(b) as f64);
    let further: u64 = differing.map(|(a, b)| a.abs_diff(b)).sum();
    further as f64 * read_ms > NOTABLE * one.elapsed_ms.min(other.elapsed_ms)
}
