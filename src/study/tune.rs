//! The parameters with which a policy does best over a suite, under a limit on its worst case.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;

use super::experiment::{Experiment, Side};
use super::key_range::KeyRange;
use super::regions::{self, Effort, Regions, Sign};
use super::statistics::{geometric_mean, ratio};
use super::suite::SuiteCase;
use super::{simulation, workloads};
use crate::base::error::{Error, Result};
use crate::base::parallel::try_each;
use crate::base::random::Seed;
use crate::engine::Detail;
use crate::policy::PolicySpec;
use crate::scenario::{Params, Scenario};
use crate::workload::Workload;

/// The search first tries `GRID` values across a range, and then halves the step around the best a few times.
const GRID: u32 = 7;
const HALVINGS: i32 = 2;
/// A value may be moved by this share of its range, to have fewer digits.
const ROUNDING: f64 = 0.005;
/// One case in this many is held out.
const HOLD_OUT: usize = 3;
const MOST_HUNTS: usize = 5;

/// Statistics of the policy's time over the baseline's.
#[derive(Clone, Serialize)]
pub struct Score {
    pub geometric_mean: f64,
    pub worst: f64,
    pub worst_case: String,
    pub cases: usize,
}

#[derive(Clone, Serialize)]
pub struct Trial {
    pub params: Params,
    #[serde(flatten)]
    pub score: Score,
    /// Its worst ratio on the cases that hunts have found against it or against other trials.
    pub hunted: Option<f64>,
}

impl Trial {
    /// Trials within the limit rank by their mean, and those beyond it by their worst case.
    fn rank(&self, limit: Option<f64>) -> (f64, f64) {
        (self.worst().max(limit.unwrap_or(f64::MAX)), self.score.geometric_mean)
    }

    pub fn worst(&self) -> f64 {
        self.score.worst.max(self.hunted.unwrap_or(0.0))
    }
}

pub struct Goal<'a> {
    pub ranges: &'a [KeyRange],
    /// It caps the worst ratio.
    pub limit: Option<f64>,
    /// For each hunt; 0 leaves them out.
    pub hunt_cases: u64,
}

pub struct Tuning {
    pub trials: Vec<Trial>,
    pub best: Trial,
    /// The experiment with the best trial's keys.
    pub tuned: Experiment,
    /// This is `None` if the suite is too small to hold a case out.
    pub held_out: Option<Score>,
    pub limit: Option<f64>,
    /// What a hunt found for the best trial.
    pub hunt: Option<Regions>,
}

impl Tuning {
    pub fn meets_limit(&self) -> bool {
        let held_out = self.held_out.as_ref().map_or(0.0, |score| score.worst);
        self.limit.is_none_or(|limit| self.best.worst().max(held_out) <= limit)
    }
}

/// Cases with their tables and the baseline's times.
struct Cases<'a>(Vec<(&'a SuiteCase, Workload, f64)>);

fn time(experiment: &Experiment, case: &SuiteCase, workload: &Workload, policy: &PolicySpec) -> Result<f64> {
    let outcome = simulation::simulate(&case.point.setup(0), workload, policy, Detail::Counters);
    Ok(outcome.map_err(|error| case.blame(experiment, 0, error))?.metrics.elapsed_ms)
}

impl<'a> Cases<'a> {
    fn new(experiment: &Experiment, cases: &[&'a SuiteCase]) -> Result<Self> {
        let prepare = |n: usize| {
            let workload = workloads::build(&cases[n].point, 0);
            time(experiment, cases[n], &workload, Side::Baseline.of(&cases[n].point.policies))
                .map(|baseline| (cases[n], workload, baseline))
        };
        try_each(cases.len(), prepare).map(Self)
    }

    fn score(&self, experiment: &Experiment) -> Result<Score> {
        let policy = &experiment.entries[Side::Policy].spec();
        let ratios =
            try_each(self.0.len(), |n| Ok(ratio(time(experiment, self.0[n].0, &self.0[n].1, policy)?, self.0[n].2)))?;
        let worst = (0..ratios.len()).rev().max_by(|a, b| ratios[*a].total_cmp(&ratios[*b])).unwrap_or(0);
        let (geometric_mean, worst_case) = (geometric_mean(ratios.iter().copied()), self.0[worst].0.label());
        Ok(Score { geometric_mean, worst: ratios[worst], worst_case, cases: ratios.len() })
    }
}

/// Searches one parameter at a time, and hunts the winner. `progress` is called after each trial and each hunt.
pub fn tune(experiment: &Experiment, suite: &[SuiteCase], goal: &Goal, progress: &dyn Fn()) -> Result<Tuning> {
    let limit = goal.limit;
    let (ranges, mut params) = checked(experiment, goal.ranges)?;
    // The split depends on nothing but the suite, so no search can choose it.
    let mut shuffled: Vec<(u64, &SuiteCase)> =
        (0..).map(|n| Seed(1).named("held out").below(n, u64::MAX)).zip(suite).collect();
    shuffled.sort_by_key(|(draw, _)| *draw);
    let shuffled: Vec<&SuiteCase> = shuffled.into_iter().map(|(_, case)| case).collect();
    let (held_out, tuned_on) = shuffled.split_at(suite.len() / HOLD_OUT);
    let cases = Cases::new(experiment, tuned_on)?;

    let mut trials: Vec<Trial> = Vec::new();
    let mut rank = |params: &Params| -> Result<(f64, f64)> {
        if trials.iter().all(|trial| trial.params != *params) {
            trials.push(Trial {
                params: params.clone(),
                score: cases.score(&experiment.with_keys(params)?)?,
                hunted: None,
            });
            progress();
        }
        Ok(trials.iter().find(|trial| trial.params == *params).map_or((f64::MAX, 0.0), |trial| trial.rank(limit)))
    };
    let mut best = rank(&params)?;
    for range in ranges.iter().cycle().take(2 * ranges.len() - 1) {
        let (step, mut centre) = (1.0 / f64::from(GRID - 1), (0.5, (f64::MAX, f64::MAX)));
        for round in 0..=HALVINGS {
            let around = [-1.0, 1.0].map(|side| (centre.0 + side * step * 0.5_f64.powi(round)).clamp(0.0, 1.0));
            for share in if round == 0 { (0..GRID).map(|n| f64::from(n) * step).collect() } else { around.to_vec() } {
                let trial = params.with(&range.key, &range.written(range.number(share, ROUNDING)));
                let found = rank(&trial)?;
                if found < centre.1 {
                    centre = (share, found);
                }
                if found < best {
                    best = found;
                    params = trial;
                }
            }
        }
    }
    let first_winner = trials.iter().position(|trial| trial.params == params).unwrap_or(0);
    let (winner, hunt) = survive_hunts(experiment, &mut trials, first_winner, goal, progress)?;
    let best = trials[winner].clone();
    let tuned = experiment.with_keys(&best.params)?;
    let held_out = if held_out.is_empty() { None } else { Some(Cases::new(experiment, held_out)?.score(&tuned)?) };
    trials.sort_by_cached_key(|trial| {
        trial.params.iter().map(|(_, value)| (value.as_f64().unwrap_or(0.0) * 1e6) as i128).collect::<Vec<_>>()
    });
    Ok(Tuning { trials, best, tuned, held_out, limit, hunt })
}

/// Refuses a bad key or end before any time is spent. Returns the ranges as the policy's keys take them, and the values
/// to begin with: each key's default, or else the middle of its range.
fn checked(experiment: &Experiment, given: &[KeyRange]) -> Result<(Vec<KeyRange>, Params)> {
    let defaults = experiment.entries[Side::Policy].all_keys().to_json();
    let (mut ranges, mut starts): (Vec<KeyRange>, Vec<(String, Json)>) = (Vec::new(), Vec::new());
    for range in given {
        let key = range.key.trim_start_matches("policy.");
        if ranges.iter().any(|earlier| earlier.key == key) {
            return Err(Error::new(format!("--param {key} is given twice")));
        }
        let default = key.split('.').fold(&defaults, |table, name| &table[name]);
        let range = KeyRange { key: key.into(), is_whole: !default.is_f64() && range.has_whole_ends(), ..*range };
        for end in range.ends {
            let with_end = experiment.with_keys(&Params::from_iter([(key, range.written(end))]));
            with_end.map_err(|error| error.note(format!("in --param {key}")))?;
        }
        let is_inside = default.as_f64().is_some_and(|value| (range.ends[0]..=range.ends[1]).contains(&value));
        starts.push((key.into(), if is_inside { default.clone() } else { range.written(range.number(0.5, ROUNDING)) }));
        ranges.push(range);
    }
    Ok((ranges, Params::from_iter(starts)))
}

/// Hunts the winner. A peak that counts and breaks the limit is then put to every trial, and the new winner is hunted in turn.
fn survive_hunts(
    experiment: &Experiment,
    trials: &mut [Trial],
    mut winner: usize,
    goal: &Goal,
    progress: &dyn Fn(),
) -> Result<(usize, Option<Regions>)> {
    let effort = Effort { cases: goal.hunt_cases, ..Effort::of_review(experiment) };
    let mut hunts: BTreeMap<usize, Regions> = BTreeMap::new();
    while goal.hunt_cases > 0 && !hunts.contains_key(&winner) {
        let earlier = hunts.values().flat_map(|regions| &regions.losses).map(|loss| loss.case().clone()).collect();
        let regions = regions::search(&experiment.with_keys(&trials[winner].params)?, effort, earlier, &|_| ())?;
        progress();
        let loss = regions.largest(Sign::Loss);
        let over_limit = loss.filter(|loss| goal.limit.is_some_and(|limit| loss.ratio > limit));
        for (index, trial) in trials.iter_mut().enumerate() {
            let found = match index == winner {
                true => loss.map(|loss| loss.ratio),
                false => {
                    over_limit.map(|loss| ratio_on(&experiment.with_keys(&trial.params)?, loss.case())).transpose()?
                }
            };
            trial.hunted = trial.hunted.into_iter().chain(found).reduce(f64::max);
        }
        hunts.insert(winner, regions);
        // After the last hunt, only a trial that has been hunted can win.
        let eligible = (0..trials.len()).filter(|index| hunts.len() < MOST_HUNTS || hunts.contains_key(index));
        let rank = |index: usize| trials[index].rank(goal.limit);
        winner = eligible.fold(winner, |best, index| if rank(index) < rank(best) { index } else { best });
    }
    Ok((winner, hunts.remove(&winner)))
}

/// The lesser of two seeds' ratios, so that luck does not rule a trial out.
fn ratio_on(experiment: &Experiment, case: &Scenario) -> Result<f64> {
    let point = experiment.point(case)?;
    let under_seed = |repeat: usize| {
        let measured = experiment.measure(&point, &Side::COMPARED, repeat as u64);
        let measured = measured.map_err(|error| experiment.blame(case, repeat as u64, error))?;
        Ok(ratio(measured[0].metrics.elapsed_ms, measured[1].metrics.elapsed_ms))
    };
    Ok(try_each(2, under_seed)?.into_iter().fold(f64::MAX, f64::min))
}
