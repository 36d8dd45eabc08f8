//! Stability thresholds: under one miss in every `period` blocks, what does it take for the distance to stay up?

mod arithmetic;

use std::sync::Arc;

use serde::Serialize;

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::parallel::try_each;
use crate::engine::{self, Detail};
use crate::policy::rules::Start;
use crate::scenario::{Arguments, Document, Entries, Loader, Sweep};
use crate::workload::hit_pattern::Periodic;
use crate::workload::layout::Layout;

pub const MAX_PERIOD: u64 = 100_000;
pub const DEFAULT_PERIODS: [u64; 12] = [2, 4, 8, 16, 24, 32, 48, 64, 100, 128, 256, 512];

/// What raises the distance at the start of the scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadStart {
    ColdPrefix,
    StartDistance,
}

#[derive(Serialize)]
pub struct Threshold {
    pub policy: String,
    pub period: u64,
    pub min_cold_prefix: Option<u64>,
    pub min_start_distance: Option<u64>,
    /// The threshold from the distance rule alone, without a stream.
    pub arithmetic_distance: Option<u64>,
    /// A built PostgreSQL keeps its distance private, so neither of those two is known for it.
    #[serde(skip)]
    pub is_build: bool,
}

/// Whether the distance holds, for each of `values` and each period.
pub struct StabilityMap {
    pub policy: String,
    pub head_start: HeadStart,
    pub values: Vec<u64>,
    pub holds: Vec<Vec<bool>>,
}

/// Runs the user's server, machine and policies on a workload with one miss in every period.
pub struct StabilityTest {
    sweep: Sweep,
    pub max_pinned: u64,
}

impl StabilityTest {
    pub fn new(mut document: Document, arguments: &Arguments, loader: &Arc<Loader>) -> Result<Self> {
        let mut replaced = vec!["sweep", "plot", "consumer", "repeats"];
        if document.text("workload.layout").as_deref() != Some("miss-pattern") {
            replaced.extend(["workload", "cache"]);
        }
        for key in replaced {
            if document.remove(key) {
                loader.warn(format!("threshold sets `{key}` itself, so the scenario's has no effect"));
            }
        }
        document.set_default("workload.layout", "miss-pattern");
        document.set_default("workload.rows_per_page", "1");
        document.set_default("cache.index", "cached");
        let sweep = document.parse(arguments, loader)?;
        if let Some(server) = sweep.first.policies.iter().find(|entry| entry.server().is_some()) {
            let cause = format!("the look-ahead of `{}`, a whole server, cannot be watched along a scan", server.name);
            return Err(Error::new(format!(
                "{cause}; find its edges with --along, as in --along device.latency=20us..5ms"
            )));
        }
        if !matches!(sweep.first.main.layout(), Some(Layout::MissPattern(_))) {
            return Err(sweep.blame(0, Error::of_key("workload.layout", "threshold needs the layout \"miss-pattern\"")));
        }
        Ok(Self { max_pinned: sweep.point(0)?.setup.postgres.max_pinned().into(), sweep })
    }

    /// The distance holds if the look-ahead achieved stays above 1 all through the last quarter of a long scan.
    fn holds(&self, policy: usize, period: u64, head_start: HeadStart, value: u64) -> Result<bool> {
        let prefix = if head_start == HeadStart::ColdPrefix { value } else { 0 };
        let pages = prefix + 64 * period + 8 * self.max_pinned;
        let mut scenario = self.sweep.first.clone();
        let workload = &mut scenario.main.workload;
        workload.entries = Entries::Generated(Layout::MissPattern(Periodic { period, cold_prefix: prefix }));
        // The index goes on past the LIMIT, so the stream never sees its end.
        workload.heap.rows = (pages + 2 * self.max_pinned) * workload.heap.rows_per_page;
        let limit = pages * workload.heap.rows_per_page;
        scenario.main.consumer.limit = Some(limit);
        let point = scenario.point(&self.sweep.loader)?;
        let mut spec = point.policies[policy].clone();
        if spec.rules.start != Start::Never {
            spec.rules.start = Start::Immediately;
            spec.overrides.start = true;
        }
        spec.rules.start_distance = (head_start == HeadStart::StartDistance).then_some(value as u32);
        let outcome = engine::simulate(&point.setup(0), &workloads::build(&point, 0), &spec, Detail::Slices)?;
        let slices = outcome.timelines.into_iter().next().unwrap_or_default().slices;
        let last = slices.iter().filter(|slice| slice.end_row > limit - limit / 4);
        Ok(last.filter_map(|slice| slice.least_ahead).min().is_some_and(|least| least > 1))
    }

    /// The values to try: every small one, and then each an eighth above the last.
    fn candidates(&self, head_start: HeadStart) -> Vec<u64> {
        let (first, last) =
            if head_start == HeadStart::ColdPrefix { (0, 2 * self.max_pinned.max(32)) } else { (1, self.max_pinned) };
        let next = |value: &u64| (*value < last).then(|| last.min(value + if *value < 24 { 1 } else { value / 8 }));
        std::iter::successors(Some(first), next).collect()
    }

    fn smallest(&self, policy: usize, period: u64, head_start: HeadStart) -> Result<Option<u64>> {
        let mut untried = None;
        for candidate in self.candidates(head_start) {
            if self.holds(policy, period, head_start, candidate)? {
                for value in untried.unwrap_or(candidate)..candidate {
                    if self.holds(policy, period, head_start, value)? {
                        return Ok(Some(value));
                    }
                }
                return Ok(Some(candidate));
            }
            untried = Some(candidate + 1);
        }
        Ok(None)
    }

    pub fn thresholds(&self, periods: &[u64]) -> Result<Vec<Threshold>> {
        let point = self.sweep.point(0)?;
        try_each(self.sweep.listed * periods.len(), |n| {
            let (policy, period) = (n / periods.len(), periods[n % periods.len()]);
            let spec = &point.policies[policy];
            let is_build = spec.server().is_some();
            let streams = spec.rules.start != Start::Never;
            Ok(Threshold {
                policy: spec.name.clone(),
                period,
                min_cold_prefix: self.smallest(policy, period, HeadStart::ColdPrefix)?,
                min_start_distance: if is_build {
                    None
                } else {
                    self.smallest(policy, period, HeadStart::StartDistance)?
                },
                is_build,
                arithmetic_distance: if streams {
                    arithmetic::min_distance(spec, &point.setup.postgres, period)
                } else {
                    None
                },
            })
        })
    }

    /// Returns a map for each policy and each kind of head start that it can be given.
    pub fn maps(&self, periods: &[u64]) -> Result<Vec<StabilityMap>> {
        let policies = self.sweep.point(0)?.policies;
        let mut wanted = Vec::new();
        for (policy, spec) in policies[..self.sweep.listed].iter().enumerate() {
            wanted.push((policy, HeadStart::ColdPrefix));
            wanted.extend(spec.server().is_none().then_some((policy, HeadStart::StartDistance)));
        }
        try_each(wanted.len(), |n| {
            let (policy, head_start) = wanted[n];
            let values: Vec<u64> = match head_start {
                HeadStart::ColdPrefix => (0..=14).chain([32]).collect(),
                HeadStart::StartDistance => {
                    let steps =
                        (0..30).map(|half_powers| libm::exp2(f64::from(half_powers) / 2.0).round() as u64).skip(1);
                    steps.filter(|distance| *distance < self.max_pinned).chain([self.max_pinned]).collect()
                }
            };
            let row =
                |value: &u64| periods.iter().map(|period| self.holds(policy, *period, head_start, *value)).collect();
            let holds = values.iter().map(row).collect::<Result<_>>()?;
            Ok(StabilityMap { policy: self.sweep.first.policies[policy].name.clone(), head_start, values, holds })
        })
    }
}
