//! Why one policy is slower than another, found by experiment: a suspected cause is taken away from both, both run
//! again, and what remains of their difference is measured.

mod suspects;

use serde::Serialize;

use super::experiment::judged;
use super::{simulation, workloads};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::engine::{Detail, Metrics};
use crate::policy::PolicySpec;
use crate::postgres::hosted;
use crate::scenario::{Point, Sweep};
use crate::store::Run;
use crate::workload::Workload;
use suspects::SPECIFIC;

pub use suspects::Suspect;

/// A suspect is the cause if this share of the difference goes with it, and is cleared if less than the next does.
pub const MOST: f64 = 0.5;
pub const LITTLE: f64 = 0.25;
/// Of two suspects whose shares are this close, the more specific is named.
const TIE: f64 = 0.1;
/// Longer runs are not repeated, since the answer would take many times as long as the run.
const MOST_ACCESSES: u64 = 3_000_000;
const MOST_SERVER_ACCESSES: u64 = 100_000;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub removed: Vec<Suspect>,
    /// The share of the difference that went with them, from 0 to 1.
    pub share: f64,
}

/// Two policies at one point, the one under study first, and what they measured there.
pub struct Pair<'a> {
    pub point: &'a Point,
    pub repeat: u64,
    pub policies: [&'a PolicySpec; 2],
    pub metrics: [&'a Metrics; 2],
}

pub enum Finding {
    /// The runs are too long to repeat.
    TooLong,
    /// Their files are gone or have changed, or they are those of another model.
    NotRepeatable,
    Tried(Box<Trials>),
}

pub struct Trials {
    pub trials: Vec<Trial>,
    pub policies: [String; 2],
    pub metrics: [Metrics; 2],
}

impl Finding {
    pub fn trials(&self) -> &[Trial] {
        if let Self::Tried(tried) = self { &tried.trials } else { &[] }
    }
}

impl Trials {
    /// The most specific of those that explain most, unless none explains even a little.
    pub fn leading(&self) -> Option<&Trial> {
        let greatest = self.trials.iter().map(|trial| trial.share).fold(0.0, f64::max);
        let least = (greatest - TIE).max(if greatest >= MOST { MOST } else { LITTLE });
        self.trials.iter().find(|trial| trial.share >= least)
    }
}

/// What explains the difference between two runs of a sweep, if that is at hand. `metrics` stand for them.
pub fn of_runs(sweep: Option<&Sweep>, runs: [&Run; 2], metrics: [&Metrics; 2]) -> Finding {
    let explain = || -> Option<Finding> {
        let (point, repeat) = (sweep?.point(runs[0].point).ok()?, runs[0].repeat);
        let [own, other] = runs.map(|run| point.policies.iter().find(|policy| policy.name == run.policy));
        let policies = [own?, other?];
        let pair = Pair { point: &point, repeat, policies, metrics };
        if pair.is_too_long() {
            return Some(Finding::TooLong);
        }
        let workload = workloads::build(&point, repeat);
        let again = simulation::simulate(&point.setup(repeat), &workload, policies[0], Detail::Counters).ok()?;
        if again.metrics.elapsed_ms == runs[0].metrics.elapsed_ms { pair.experiment_on(&workload).ok() } else { None }
    };
    explain().unwrap_or(Finding::NotRepeatable)
}

impl Pair<'_> {
    pub fn explain(&self) -> Result<Finding> {
        if self.is_too_long() {
            return Ok(Finding::TooLong);
        }
        self.experiment_on(&workloads::build(self.point, self.repeat))
    }

    fn experiment_on(&self, workload: &Workload) -> Result<Finding> {
        let [own, other] = self.metrics;
        let (slow, fast) = if own.elapsed_ms >= other.elapsed_ms { (own, other) } else { (other, own) };
        let setup = self.point.setup(self.repeat);
        let without = |removed: &[Suspect]| {
            let mut changed = setup.clone();
            removed.iter().for_each(|suspect| suspect.remove(&mut changed, workload.main.index.rows));
            changed
        };
        let trial = |removed: Vec<Suspect>| -> Result<Trial> {
            let changed = without(&removed);
            let time = |n: usize| {
                let outcome = simulation::simulate(&changed, workload, self.policies[n], Detail::Counters)?;
                Ok(judged(self.point, outcome.into()).metrics.elapsed_ms)
            };
            let times = try_each(2, time)?;
            let remaining = (times[0] - times[1]) / (own.elapsed_ms - other.elapsed_ms);
            Ok(Trial { removed, share: (1.0 - remaining).clamp(0.0, 1.0) })
        };
        let can_be_run = |suspect: &Suspect| {
            let changed = without(&[*suspect]);
            self.policies.iter().all(|policy| hosted::check(&changed, workload, policy).is_ok())
        };
        let suspects: Vec<Suspect> = SPECIFIC
            .into_iter()
            .filter(|suspect| {
                *suspect != Suspect::CountedCode || self.policies.iter().any(|policy| policy.counts_blocks())
            })
            .filter(|suspect| suspect.is_plausible(&setup, slow, fast) && can_be_run(suspect))
            .collect();
        let mut trials = try_each(suspects.len(), |n| trial(vec![suspects[n]]))?;
        let is_open = |trials: &[Trial]| trials.iter().all(|trial| trial.share < MOST);
        let mut ranked = trials.clone();
        ranked.sort_by(|a, b| b.share.total_cmp(&a.share));
        if let [first, second, ..] = &ranked[..]
            && is_open(&trials)
            && first.share + second.share >= MOST
        {
            trials.push(trial([&first.removed[..], &second.removed].concat())?);
        }
        // Nearly any difference goes when reads take no time, so that is tried last.
        if is_open(&trials) && Suspect::Latency.is_plausible(&setup, slow, fast) {
            trials.push(trial(vec![Suspect::Latency])?);
        }
        let (policies, metrics) = (self.policies.map(|policy| policy.name.clone()), self.metrics.map(Metrics::clone));
        Ok(Finding::Tried(Box::new(Trials { trials, policies, metrics })))
    }

    fn is_too_long(&self) -> bool {
        let has_server = self.policies.iter().any(|policy| policy.whole_server().is_some());
        self.metrics[0].heap_hits + self.metrics[0].heap_blocks_read
            > if has_server { MOST_SERVER_ACCESSES } else { MOST_ACCESSES }
    }
}
