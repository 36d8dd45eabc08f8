//! Stability thresholds: under one miss in every `period` blocks, what does it take for the distance to stay up?

mod arithmetic;

use std::sync::Arc;

use serde::Serialize;

use super::sweep::try_each;
use super::workloads;
use crate::base::error::Result;
use crate::engine::config::Consumer;
use crate::engine::{self, Detail};
use crate::policy::rules::Start;
use crate::scenario::node::{Data, Node};
use crate::scenario::{Changes, Draft, Library, Scenario};
use crate::workload::hit_pattern::Periodic;
use crate::workload::layout::Heap;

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
    scenario: Scenario,
    rows_per_page: u64,
    pub max_pinned: u64,
}

impl StabilityTest {
    pub fn new(mut root: Node, changes: &Changes, library: Arc<Library>) -> Result<Self> {
        let is_pattern = root.closest("workload.layout").text().is_some_and(|layout| layout == "miss-pattern");
        for key in ["sweep", "plot", "consumer", "repeats"]
            .into_iter()
            .chain(["workload", "cache"].into_iter().filter(|_| !is_pattern))
        {
            if root.take(key).is_some() {
                library.warn(format!("threshold sets `{key}` itself, so the scenario's has no effect"));
            }
        }
        for (key, value) in
            [("workload.layout", "miss-pattern"), ("workload.rows_per_page", "1"), ("cache.index", "cached")]
        {
            if root.closest(key).text().is_none() {
                root.set(key, &root.origin.clone(), root.with(Data::Scalar(value.into())));
            }
        }
        let scenario = Scenario::new(root, changes, library)?;
        let rows_per_page = Draft::portable(&scenario.at(0)?.0).get(Heap::rows_per_page).unwrap_or(1);
        Ok(Self { max_pinned: scenario.point(0)?.setup(0).postgres.max_pinned().into(), scenario, rows_per_page })
    }

    /// The distance holds if the look-ahead achieved stays above 1 all through the last quarter of a long scan.
    fn holds(&self, policy: usize, period: u64, head_start: HeadStart, value: u64) -> Result<bool> {
        let prefix = if head_start == HeadStart::ColdPrefix { value } else { 0 };
        let pages = prefix + 64 * period + 8 * self.max_pinned;
        // The index goes on past the LIMIT, so the stream never sees its end.
        let (limit, rows) = (pages * self.rows_per_page, (pages + 2 * self.max_pinned) * self.rows_per_page);
        let keys = Draft::default()
            .with(Periodic::period, period)
            .with(Periodic::cold_prefix, prefix)
            .with(Heap::rows, rows)
            .with(Consumer::limit, limit);
        let point = self.scenario.point_with(&keys)?;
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
        let point = self.scenario.point(0)?;
        try_each(self.scenario.listed * periods.len(), |n| {
            let (policy, period) = (n / periods.len(), periods[n % periods.len()]);
            let spec = &point.policies[policy];
            let is_build = spec.server().is_some();
            let arithmetic = arithmetic::min_distance(spec, &point.setup(0).postgres, period);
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
                arithmetic_distance: arithmetic.filter(|_| spec.rules.start != Start::Never),
            })
        })
    }

    /// Returns a map for each policy and each kind of head start that it can be given.
    pub fn maps(&self, periods: &[u64]) -> Result<Vec<StabilityMap>> {
        let policies = self.scenario.point(0)?.policies;
        let mut wanted = Vec::new();
        for (policy, spec) in policies[..self.scenario.listed].iter().enumerate() {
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
            Ok(StabilityMap { policy: self.scenario.policies[policy].name.clone(), head_start, values, holds })
        })
    }
}
