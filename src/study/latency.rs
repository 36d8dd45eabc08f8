//! The device latency under which a scenario's reads take as long as a real server's did.

use super::sweep::run_first_policy;
use super::workloads;
use crate::base::error::Result;
use crate::base::units::{Nanos, rounded};
use crate::engine::config::Latency;
use crate::scenario::{Loader, Scenario};

/// The latencies that are searched, in nanoseconds, and the halvings that narrow them to 1%.
const RANGE: [f64; 2] = [2e3, 1e8];
const HALVINGS: usize = 10;

/// `read_ms` is the I/O time for each block under the scenario's first policy. There is no answer if no latency gives
/// it, as when look-ahead hid the reads.
pub fn fit(scenario: &Scenario, read_ms: f64, loader: &Loader) -> Result<Option<Nanos>> {
    let workload = workloads::build(&scenario.point(loader)?, 0);
    let latency = |nanos: f64| Nanos::from_f64(rounded(nanos, 3));
    let is_too_slow = |nanos: f64| -> Result<bool> {
        let mut trial = scenario.clone();
        trial.device.latency = Some(Latency::Constant(latency(nanos)));
        let metrics = run_first_policy(&trial.point(loader)?, &workload)?;
        Ok(metrics.io_time_ms > read_ms * metrics.explained_reads() as f64)
    };
    let [mut low, mut high] = RANGE;
    if is_too_slow(low)? || !is_too_slow(high)? {
        return Ok(None);
    }
    for _ in 0..HALVINGS {
        let middle = (low * high).sqrt();
        *if is_too_slow(middle)? { &mut high } else { &mut low } = middle;
    }
    Ok(Some(latency((low * high).sqrt())))
}
