//! Runs every policy at every point, on all threads. A run's result depends on nothing but its own settings.

use std::collections::HashMap;

use rayon::prelude::*;

use super::workloads::{self, Pool};
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::base::words::scan_name;
use crate::engine::{self, Detail, Metrics, Timeline};
use crate::scenario::{Point, Scenario};
use crate::store::shard::Shard;
use crate::store::{Measured, Results, Run};
use crate::workload::Workload;

/// The memory for a checked point, and for one backend's metrics until they have been reported.
const POINT_BYTES: u64 = 5000;
const METRICS_BYTES: u64 = 2500;

/// A scenario whose every point has been checked. Runs are numbered by point, then repeat, then policy.
pub struct Sweep<'a> {
    pub scenario: &'a Scenario,
    points: Vec<Point>,
}

/// Like collecting into a `Result`, but always with the first error, whichever thread finds one first.
pub fn try_each<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let first_failure = std::sync::atomic::AtomicUsize::new(usize::MAX);
    let order = std::sync::atomic::Ordering::Relaxed;
    let attempt = |n: usize| {
        (n < first_failure.load(order)).then(|| work(n).inspect_err(|_| _ = first_failure.fetch_min(n, order)))
    };
    let outcomes: Vec<_> = (0..count).into_par_iter().with_max_len(count.div_ceil(512).max(1)).map(attempt).collect();
    outcomes.into_iter().flatten().collect()
}

/// The first repeat of a point under its first policy.
pub fn run_first_policy(point: &Point, workload: &Workload) -> Result<Metrics> {
    Ok(engine::simulate(&point.setup(0), workload, &point.policies[0], Detail::Counters)?.metrics)
}

impl<'a> Sweep<'a> {
    pub fn check(scenario: &'a Scenario) -> Result<Self> {
        let first = scenario.point(0)?.setup(0);
        let backends = 1 + first.clients.iter().map(|client| u64::from(client.count)).sum::<u64>();
        let runs = scenario.points() as u64 * scenario.repeats * scenario.policies.len() as u64;
        let results_bytes = runs * (backends + 2 * first.joins.len() as u64) * METRICS_BYTES;
        memory::check("this sweep", scenario.points() as u64 * POINT_BYTES + results_bytes)
            .map_err(|cause| Error::new(format!("{}: {cause}; try fewer points or repeats", scenario.name)))?;
        Ok(Self { scenario, points: try_each(scenario.points(), |point| scenario.point(point))? })
    }

    /// Splits a run's number into its point, repeat and policy.
    fn locate(&self, run: usize) -> (usize, u64, usize) {
        let (unit, repeats) = (run / self.scenario.policies.len(), self.scenario.repeats as usize);
        (unit / repeats, (unit % repeats) as u64, run % self.scenario.policies.len())
    }

    /// The numbers of a shard's runs, with or without those of an `off` that is not listed.
    pub fn runs(&self, shard: Shard, with_baseline: bool) -> Vec<usize> {
        let Scenario { policies, listed, repeats, .. } = self.scenario;
        let wanted = if with_baseline { policies.len() } else { *listed };
        let units = (0..self.points.len() * *repeats as usize).filter(|unit| shard.owns(*unit as u64));
        units.flat_map(|unit| (0..wanted).map(move |policy| unit * policies.len() + policy)).collect()
    }

    /// Stored runs of this scenario, by number.
    pub fn numbered(&self, stored: Results) -> impl Iterator<Item = (usize, Measured)> {
        let Scenario { policies, repeats, .. } = self.scenario;
        stored.runs.into_iter().chain(stored.baseline_runs).filter_map(move |run| {
            let unit = run.point.checked_mul(*repeats as usize)?.checked_add(run.repeat as usize)?;
            let policy = policies.iter().position(|entry| entry.name == run.policy)?;
            Some((
                unit.checked_mul(policies.len())? + policy,
                Measured { metrics: run.metrics, scans: run.scans, clients: run.clients },
            ))
        })
    }

    /// Fills `results` with these runs, and simulates those that are not `done`. `finished` is called after each new
    /// one.
    pub fn execute(
        &self,
        runs: &[usize],
        done: &HashMap<usize, Measured>,
        finished: &(dyn Fn(usize, &Measured) -> Result<()> + Sync),
        results: &mut Results,
    ) -> Result<()> {
        let keyed = |run: &usize| {
            let (point, repeat, _) = self.locate(*run);
            (self.points[point].workload_keys(repeat), *run)
        };
        // Runs that share a workload go together, so that few workloads are alive at once.
        let mut order: Vec<([u64; 2], usize)> = runs.iter().map(keyed).collect();
        order.par_sort_unstable();
        let pool = Pool::new(order.iter().filter(|(_, run)| !done.contains_key(run)).map(|(keys, _)| *keys));
        let mut complete = try_each(order.len(), |place| {
            let run = order[place].1;
            let (point, repeat, policy) = self.locate(run);
            let (settings, spec) = (&self.points[point], &self.points[point].policies[policy]);
            let Measured { metrics, scans, clients } = match done.get(&run) {
                Some(measured) => measured.clone(),
                None => {
                    let _turn = memory::wait_for_turn(settings.memory_bytes);
                    let built = pool.take(settings, repeat);
                    let outcome = engine::simulate(&settings.setup(repeat), &built, spec, Detail::Counters);
                    let measured = outcome.map_err(|error| self.scenario.blame_point(point, error))?.into();
                    finished(run, &measured)?;
                    measured
                }
            };
            Ok((
                run,
                Box::new(Run {
                    policy: spec.name.clone(),
                    params: self.scenario.params(point),
                    repeat,
                    point,
                    metrics,
                    scans,
                    clients,
                }),
            ))
        })?;
        complete.par_sort_unstable_by_key(|(run, _)| *run);
        let is_listed = |run: usize| self.locate(run).2 < self.scenario.listed;
        let (listed, baseline): (Vec<_>, Vec<_>) = complete.into_iter().partition(|(run, _)| is_listed(*run));
        let unboxed = |runs: Vec<(usize, Box<Run>)>| runs.into_par_iter().map(|(_, run)| *run).collect();
        results.runs = unboxed(listed);
        results.baseline_runs = unboxed(baseline);
        if results.runs.iter().any(|run| run.metrics.cache_overflowed) {
            let warning = "what was to be cached does not fit in shared_buffers; the rest began in the kernel's cache";
            self.scenario.library.warn(warning.into());
        }
        Ok(())
    }

    /// Simulates the first repeat of the first point again, in detail. Returns each policy's timelines, one for each
    /// scan that has one.
    pub fn timelines(&self, detail: Detail) -> Result<Vec<Vec<NamedTimeline>>> {
        let (point, built) = (&self.points[0], workloads::build(&self.points[0], 0));
        try_each(point.policies.len(), |policy| {
            let _turn = memory::wait_for_turn(point.memory_bytes);
            let spec = &point.policies[policy];
            Ok(NamedTimeline::take_all(&spec.name, &mut engine::simulate(&point.setup(0), &built, spec, detail)?))
        })
    }
}

pub struct NamedTimeline {
    pub policy: String,
    /// The client's number, from 1. The top-level backend has none.
    pub client: Option<usize>,
    /// With joins, the scan's place among the backend's, and their number.
    pub scan: Option<(usize, usize)>,
    pub timeline: Timeline,
}

impl NamedTimeline {
    pub fn take_all(policy: &str, outcome: &mut engine::Outcome) -> Vec<Self> {
        let scans = outcome.scans.len();
        let named = |client, scan, timeline| Self { policy: policy.into(), client, scan, timeline };
        let own = outcome.timelines.drain(..).enumerate();
        let own = own.map(|(place, timeline)| named(None, (scans > 0).then_some((place, scans)), timeline));
        let clients = (1..)
            .zip(&mut outcome.clients)
            .filter_map(|(number, client)| client.timelines.pop().map(|timeline| named(Some(number), None, timeline)));
        own.chain(clients).collect()
    }

    pub fn scan_name(&self) -> Option<String> {
        self.scan.map(|(place, scans)| scan_name(place, scans))
    }

    pub fn backend_name(&self) -> String {
        self.client.map_or(self.policy.clone(), |number| format!("client {number} beside {}", self.policy))
    }

    pub fn name(&self) -> String {
        [Some(self.backend_name()), self.scan_name()].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// Runs the whole scenario, and keeps the results in memory.
pub fn run(scenario: &Scenario) -> Result<Results> {
    let sweep = Sweep::check(scenario)?;
    let mut results = Results::of(scenario, None)?;
    sweep.execute(&sweep.runs(Shard::WHOLE, false), &HashMap::new(), &|_, _| Ok(()), &mut results)?;
    Ok(results)
}
