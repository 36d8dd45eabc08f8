//! Runs every policy at every point, on all threads. A run's result depends on nothing but its own settings.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::faults::Fault;
use super::simulation;
use super::timelines::NamedTimeline;
use super::workloads::{self, Pool};
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::base::parallel::try_each;
use crate::engine::observe::{CodeFault, Timeout};
use crate::engine::{Detail, Metrics};
use crate::scenario::write::inline_toml;
use crate::scenario::{Point, PolicyEntry, Scenario, Sweep};
use crate::store::shard::Shard;
use crate::store::{Measured, Results, Run};
use crate::workload::Workload;

/// The memory for one backend's metrics until they have been reported.
const METRICS_BYTES: u64 = 2000;

/// A sweep whose every point has been checked. Runs are numbered by point, then repeat, then policy.
pub struct SweepRunner<'a> {
    pub sweep: &'a Sweep,
    /// For each point, the [`Point::workload_keys`] of each repeat. A point itself is quicker to make again than to keep.
    workload_keys: Vec<[u64; 2]>,
}

/// The fact of an error that has come up in this run.
struct FailedRun {
    point: usize,
    repeat: u64,
    policy: usize,
}

fn command_for(entry: &PolicyEntry, case: &Scenario) -> Vec<String> {
    let is_plain = entry.given_keys().iter().next().is_none();
    let argument = if is_plain { entry.used.written.clone() } else { inline_toml(&entry.portable()) };
    ["prefetchsim", "run", "--policy", &argument].map(String::from).into_iter().chain(case.set_arguments()).collect()
}

/// The first repeat of a point under its first policy.
pub fn run_first_policy(point: &Point, workload: &Workload) -> Result<Metrics> {
    Ok(simulation::simulate(&point.setup(0), workload, &point.policies[0], Detail::Counters)?.metrics)
}

impl<'a> SweepRunner<'a> {
    pub fn check(sweep: &'a Sweep) -> Result<Self> {
        let (first, repeats) = (sweep.point(0)?.setup, sweep.first.repeats);
        let backends = 1 + first.clients.iter().map(|client| u64::from(client.count)).sum::<u64>();
        let runs = sweep.points() as u64 * repeats * sweep.first.policies.len() as u64;
        memory::check("this sweep", runs * (backends + 2 * first.joins.len() as u64) * METRICS_BYTES)
            .map_err(|cause| Error::new(format!("{}: {cause}; try fewer points or repeats", sweep.name)))?;
        let keys_of = |number: usize| {
            let point = sweep.point(number)?;
            Ok((0..repeats).map(|repeat| point.workload_keys(repeat)).collect::<Vec<_>>())
        };
        Ok(Self { sweep, workload_keys: try_each(sweep.points(), keys_of)?.concat() })
    }

    fn policies(&self) -> usize {
        self.sweep.first.policies.len()
    }

    /// The numbers of a shard's runs, with or without those of an `off` that is not listed.
    pub fn runs(&self, shard: Shard, with_baseline: bool) -> Vec<usize> {
        let wanted = if with_baseline { self.policies() } else { self.sweep.listed };
        let units = (0..self.workload_keys.len()).filter(|unit| shard.owns(*unit as u64));
        units.flat_map(|unit| (0..wanted).map(move |policy| unit * self.policies() + policy)).collect()
    }

    /// Stored runs of this sweep, by number.
    pub fn numbered(&self, stored: Results) -> impl Iterator<Item = (usize, Measured)> {
        let first = &self.sweep.first;
        stored.runs.into_iter().chain(stored.baseline_runs).filter_map(move |run| {
            let unit = run.point.checked_mul(first.repeats as usize)?.checked_add(run.repeat as usize)?;
            let policy = first.policies.iter().position(|entry| entry.name == run.policy)?;
            let measured =
                Measured { metrics: run.metrics, scans: run.scans, clients: run.clients, reached: Vec::new() };
            Some((unit.checked_mul(first.policies.len())? + policy, measured))
        })
    }

    /// The run with this number, with nothing measured yet.
    fn blank_run(&self, number: usize) -> Run {
        let (unit, repeats) = (number / self.policies(), self.sweep.first.repeats as usize);
        Run {
            policy: self.sweep.first.policies[number % self.policies()].name.clone(),
            params: self.sweep.axes.params(unit / repeats),
            repeat: (unit % repeats) as u64,
            point: unit / repeats,
            metrics: Metrics::default(),
            scans: Vec::new(),
            clients: Vec::new(),
        }
    }

    /// Fills `results` with these runs, and simulates those that are not `done`. `finished` is called after each new
    /// one.
    pub fn execute(
        &self,
        numbers: &[usize],
        mut done: HashMap<usize, Measured>,
        finished: &(dyn Fn(usize, &Measured) -> Result<()> + Sync),
        results: &mut Results,
    ) -> Result<()> {
        let (listed, baseline): (Vec<usize>, Vec<usize>) =
            numbers.iter().partition(|number| *number % self.policies() < self.sweep.listed);
        results.runs = listed.par_iter().map(|number| self.blank_run(*number)).collect();
        results.baseline_runs = baseline.par_iter().map(|number| self.blank_run(*number)).collect();
        let mut pending = Vec::new();
        for (number, run) in
            listed.into_iter().chain(baseline).zip(results.runs.iter_mut().chain(&mut results.baseline_runs))
        {
            match done.remove(&number) {
                Some(measured) => run.record(measured),
                None => pending.push((number, Mutex::new(run))),
            }
        }
        // Runs that share a workload go together, so that few workloads are alive at once.
        let keys_of = |number: usize| self.workload_keys[number / self.policies()];
        pending.par_sort_unstable_by_key(|(number, _)| (keys_of(*number), *number));
        let pool = Pool::new(pending.iter().map(|(number, _)| keys_of(*number)));
        let first_of =
            |policy: usize| pending.iter().map(|(number, _)| *number).find(|own| own % self.policies() == policy);
        let first_runs: Vec<usize> = (0..self.policies()).filter_map(first_of).collect();
        try_each(pending.len(), |position| {
            let (number, run) = &pending[position];
            let mut run = run.lock().unwrap_or_else(PoisonError::into_inner);
            let point = self.sweep.point(run.point)?;
            let _turn = memory::wait_for_turn(point.memory_bytes);
            let (workload, policy) = (pool.take(&point, run.repeat), &point.policies[number % self.policies()]);
            let simulate = || simulation::simulate(&point.setup(run.repeat), &workload, policy, Detail::Counters);
            let outcome = simulate().and_then(|outcome| {
                if policy.whole_server().is_some() && first_runs.contains(number) {
                    simulation::check_repeats(policy, &outcome.metrics, &simulate()?.metrics)?;
                }
                Ok(outcome)
            });
            let measured = outcome.map_err(|error| self.blame(&run, number % self.policies(), error))?.into();
            finished(*number, &measured)?;
            run.record(measured);
            Ok(())
        })?;
        if results.runs.iter().any(|run| run.metrics.cache_overflowed) {
            let warning = "what was to be cached does not fit in shared_buffers; the rest began in the kernel's cache";
            self.sweep.loader.warn(warning.into());
        }
        Ok(())
    }

    /// A whole server's error comes with a command for that run alone. A fault gets its own in its report.
    fn blame(&self, run: &Run, policy: usize, error: Error) -> Error {
        let failed = FailedRun { point: run.point, repeat: run.repeat, policy };
        let (error, (entry, case)) = (self.sweep.blame(run.point, error), self.alone(&failed));
        if entry.server().is_none() || error.fact::<CodeFault>().is_some() {
            return error.with_fact(failed);
        }
        simulation::with_command(error, &command_for(&entry, &case))
    }

    /// The run's policy, and its scenario without any.
    fn alone(&self, run: &FailedRun) -> (PolicyEntry, Scenario) {
        let mut case = Scenario { repeats: run.repeat + 1, ..self.sweep.scenario(run.point) };
        (std::mem::take(&mut case.policies).swap_remove(run.policy), case)
    }

    /// Runs a build or a server again up to its failure. There is none for any other error of [`Self::execute`].
    pub fn fault(&self, error: &Error) -> Option<Fault> {
        let failed @ &FailedRun { point, repeat, policy } = error.fact::<CodeFault>().and(error.fact())?;
        let (entry, case) = self.alone(failed);
        // A server would hang for as long again.
        let is_too_slow = entry.server().is_some() && error.fact::<Timeout>().is_some();
        let again = || {
            let resolved = self.sweep.point(point).ok()?;
            simulation::simulate_alone(&resolved, &resolved.policies[policy], repeat, Detail::Calls).err()
        };
        let error = (!is_too_slow).then(again).flatten().map_or(error.clone(), |error| self.sweep.blame(point, error));
        Some(Fault { command: command_for(&entry, &case), policy: entry, error, case, other: None })
    }

    /// Simulates the first repeat of the first point again, in detail. Returns each policy's timelines, one for each
    /// scan that has one.
    pub fn timelines(&self, detail: Detail) -> Result<Vec<Vec<NamedTimeline>>> {
        let point = self.sweep.point(0)?;
        let workload = workloads::build(&point, 0);
        try_each(point.policies.len(), |policy| {
            let _turn = memory::wait_for_turn(point.memory_bytes);
            let spec = &point.policies[policy];
            Ok(NamedTimeline::take_all(
                &spec.name,
                &mut simulation::simulate(&point.setup(0), &workload, spec, detail)?,
            ))
        })
    }
}

/// Runs the whole sweep, and keeps the results in memory.
pub fn run(sweep: &Sweep) -> Result<Results> {
    let runner = SweepRunner::check(sweep)?;
    let mut results = Results::of(sweep, None)?;
    runner.execute(&runner.runs(Shard::WHOLE, false), HashMap::new(), &|_, _| Ok(()), &mut results)?;
    Ok(results)
}
