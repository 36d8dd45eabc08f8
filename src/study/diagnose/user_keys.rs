//! The keys that the user has given with `--set` or `--try`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::settings::{FromValue, Kind};
use crate::postgres::plan::PREFETCH_SWITCH;
use crate::scenario::parse::is_within;
use crate::scenario::write::value_text;
use crate::scenario::{Arguments, Assignment, Document, Loader, Params, Scenario};

/// The plan says what these are.
const OF_THE_PLAN: [&str; 6] = ["workload", "scan", "consumer", "sweep", "client", "join"];

/// A factor under `[scale]` must leave room for the fitted one, by which it is multiplied.
const FACTORS: RangeInclusive<f64> = 0.01..=100.0;

pub struct UserKeys {
    /// The default scenario with just these keys.
    pub scenario: Scenario,
    /// Each under its whole name.
    pub params: Params,
    pub for_policies: Vec<Assignment>,
    /// All but the policies' and the server's.
    for_machine: Vec<Assignment>,
    pub names_machine: bool,
    /// Whether the server's index scans prefetch. No scenario has this key, since it has a policy for that.
    pub index_prefetch: Option<bool>,
    /// The mean time of a read on the storage, if that is among the keys.
    pub latency_ms: Option<f64>,
}

impl UserKeys {
    pub fn new(flag: &str, arguments: &[String], loader: &Arc<Loader>) -> Result<Self> {
        let mut all = Assignment::parse_all(flag, arguments)?;
        let mut index_prefetch = None;
        for set in all.extract_if(.., |set| flag == "--set" && set.key() == format!("postgres.{PREFETCH_SWITCH}")) {
            let value = Kind::Switch.parse(&value_text(&set.value())).map_err(|cause| set.value_error(cause))?;
            index_prefetch = Some(bool::from_value(&value));
        }
        for set in &all {
            if OF_THE_PLAN.contains(&set.section()) {
                return Err(
                    set.key_error(format!("the plan says what the scan is; {flag} is for the server and the machine"))
                );
            }
            if set.section() == "scale" && set.value().as_f64().is_some_and(|factor| !FACTORS.contains(&factor)) {
                return Err(set.value_error(format!(
                    "expected a factor from {} to {}",
                    FACTORS.start(),
                    FACTORS.end()
                )));
            }
        }
        let params = all.iter().map(|set| (set.key(), set.value())).collect();
        let (for_policies, mut sets): (Vec<_>, Vec<_>) = all.into_iter().partition(Assignment::is_for_policies);
        let sweep = Document::empty().parse(&Arguments { policies: Vec::new(), sets: sets.clone() }, loader)?;
        let mean_ms = sweep.point(0)?.setup.machine.device.latency.mean() / 1e6;
        let names_machine = sets.iter().any(|set| set.key() == "machine");
        let latency_ms = (names_machine || sweep.first.device.latency.is_some()).then_some(mean_ms);
        sets.retain(|set| !is_within(set.key(), "postgres"));
        Ok(Self {
            scenario: sweep.first,
            params,
            for_policies,
            for_machine: sets,
            names_machine,
            index_prefetch,
            latency_ms,
        })
    }

    /// The model with these keys, except the server's, which depend on its version.
    pub fn apply(&self, model: &Scenario, loader: &Loader) -> Result<Scenario> {
        let is_for_inner = |set: &Assignment| set.section() == "cache" && !model.joins.is_empty();
        let sets = self.for_machine.iter().map(|set| if is_for_inner(set) { set.within("join") } else { set.clone() });
        model.with_sets(&sets.collect::<Vec<_>>(), loader)
    }
}
