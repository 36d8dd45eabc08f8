//! How a real server can check one of a review's cases.

use crate::base::error::{Error, Result};
use crate::base::units::{Nanos, rounded};
use crate::engine::Outcome;
use crate::scenario::Point;
use crate::study::experiment::{Experiment, Side, judged};
use crate::study::measure::RealCase;

/// Few people have a disk this slow at hand, so `measure` is told to imitate it.
const SLOW_NANOS: f64 = 300_000.0;

/// The imitation will do if it moves the case's ratio by less than this factor.
const TOLERATED: f64 = 1.05;

pub struct Confirmation {
    /// The arguments of `measure` that follow the scenario and the policies.
    pub arguments: Vec<String>,
}

impl Confirmation {
    /// The error says what no server can do.
    pub fn new(experiment: &Experiment, point: &Point) -> Result<Self> {
        if experiment.compared().any(|side| experiment.entries[side].is_clairvoyant()) {
            return Err(Error::new("no server is `clairvoyant`"));
        }
        let real = RealCase::new(point.clone(), None)?;
        let is_off = |side: Side| experiment.entries[side].is_off();
        let first_server = experiment.compared().find(|side| !is_off(*side)).unwrap_or(Side::Policy);
        for side in experiment.compared() {
            real.check_clients(is_off(side), experiment.name(if is_off(side) { first_server } else { side }))?;
            real.check_is_faithful(side.of(&point.policies), None)?;
            if real.holds_back_a_table_scan(is_off(side)) {
                return Err(Error::new(
                    "a server's bitmap and sequential scans always have a stream, and `off` has none",
                ));
            }
        }
        let mut arguments = experiment.server_arguments();
        let mean = point.setup(0).machine.device.latency.mean();
        let latency = Nanos::from_f64(rounded(mean, 2));
        // Trying the imitation takes eight more runs, which are slow on a whole server.
        if mean >= SLOW_NANOS
            && !experiment.has_server()
            && slow_disk_keeps_ratio(&real, point, latency).unwrap_or(false)
        {
            arguments.extend(["--latency".into(), latency.to_string()]);
        }
        Ok(Self { arguments })
    }
}

/// The slow disk has no caps, no queue and no kernel, and a case's ratio may rest on any of those.
fn slow_disk_keeps_ratio(real: &RealCase, point: &Point, latency: Nanos) -> Result<bool> {
    let slowed = RealCase::new(point.clone(), Some(latency))?;
    let mut factors = Vec::new();
    for side in Side::COMPARED {
        let policy = side.of(&point.policies);
        slowed.check_is_faithful(policy, Some(latency))?;
        let elapsed_ms = |outcome: Outcome| judged(point, outcome.into()).metrics.elapsed_ms;
        factors.push(elapsed_ms(slowed.predict(policy, Some(latency))?) / elapsed_ms(real.predict(policy, None)?));
    }
    Ok(factors[0].max(factors[1]) < TOLERATED * factors[0].min(factors[1]))
}
