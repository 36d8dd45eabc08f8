//! A family of cases with one cause, as its peak shows it.

use super::NOTICEABLE;
use super::conditions::Conditions;
use super::confirmation::Confirmation;
use super::line::Curve;
use super::needs::Need;
use super::trial::{Bench, QueryKind, Sign, Trial};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::scenario::Scenario;
use crate::store::Measured;
use crate::study::attribution::{Finding, Pair, Suspect};
use crate::study::experiment::{self, Experiment, Side};
use crate::study::statistics::{percentile, ratio};
use crate::study::timelines::NamedTimeline;

/// The first seed whose ratio is within this factor of the median stands for the case.
const TYPICAL: f64 = 1.01;

/// The case of a suite that a region stands for.
#[derive(Clone)]
pub struct FromSuite {
    pub label: String,
    /// It is from a file of the user's, and so counts whatever its conditions.
    pub is_users: bool,
}

pub struct Region {
    pub(super) peak: Trial,
    pub from_suite: Option<FromSuite>,
    /// Under the policy, and under the baseline.
    pub measured: [Measured; 2],
    pub ratio: f64,
    /// The same with the allowed reads taken off.
    pub score: f64,
    /// The score under other seeds, in ascending order.
    pub other_seeds: Vec<f64>,
    pub cause: Finding,
    pub needs: Vec<Need>,
    pub curve: Option<Curve>,
    pub confirmation: Result<Confirmation>,
    pub timelines: Vec<NamedTimeline>,
}

impl Region {
    /// The search has picked its peak for doing well under some seeds, so that is judged by the median of fresh ones.
    pub(super) fn at_typical_seed(mut peak: Trial, bench: &Bench) -> Result<Self> {
        if bench.experiment.sets.iter().any(|set| set.section() == "seed") {
            return Self::as_given(peak, None, bench);
        }
        let seeded = |n: usize| {
            let case = Scenario { seed: peak.case.seed + 1 + n as u64, ..peak.case.clone() };
            let point = bench.experiment.point(&case)?;
            Ok((bench.run_and_score(&case, &point, 0)?, case, point))
        };
        let mut runs = try_each((peak.seeds.max(bench.reach.fresh_seeds) | 1) as usize, seeded)?;
        let median = percentile(&Vec::from_iter(runs.iter().map(|run| run.0)), 50);
        let typical = runs.iter().position(|run| run.0.max(median) <= TYPICAL * run.0.min(median));
        (_, peak.case, peak.point) = runs.remove(typical.unwrap_or(0));
        Self::new(peak, None, runs.into_iter().map(|run| run.0).collect(), bench)
    }

    /// A case of a suite with its cause, and without its needs.
    pub fn of_suite(experiment: &Experiment, case: &Scenario, origin: FromSuite) -> Result<Self> {
        let bench = Bench::new(experiment, 0.0);
        Self::as_given(bench.trial(case.clone())?, Some(origin), &bench)
    }

    /// It keeps its seed, so that it has the ratio that is printed for it elsewhere.
    fn as_given(peak: Trial, from_suite: Option<FromSuite>, bench: &Bench) -> Result<Self> {
        let score = |n: usize| bench.run_and_score(&peak.case, &peak.point, 1 + n as u64);
        let other_seeds = try_each(bench.reach.other_seeds as usize, score)?;
        Self::new(peak, from_suite, other_seeds, bench)
    }

    fn new(peak: Trial, from_suite: Option<FromSuite>, mut other_seeds: Vec<f64>, bench: &Bench) -> Result<Self> {
        let (experiment, point) = (bench.experiment, &peak.point);
        let blame = |error| experiment.blame(&peak.case, 0, error);
        let mut outcomes = try_each(2, |n| experiment::watch(point, Side::COMPARED[n]).map_err(blame))?;
        let watched = experiment.compared().zip(&mut outcomes);
        let timelines =
            watched.flat_map(|(side, outcome)| NamedTimeline::take_all(experiment.name(side), outcome)).collect();
        let measured = [(); 2].map(|()| experiment::judged(point, outcomes.remove(0).into()));
        if experiment.has_server() {
            experiment.check_repeats(point, &measured).map_err(blame)?;
        }
        let metrics = measured.each_ref().map(|measured| &measured.metrics);
        let policies = Side::COMPARED.map(|side| side.of(&point.policies));
        other_seeds.sort_by(f64::total_cmp);
        Ok(Self {
            ratio: ratio(metrics[0].elapsed_ms, metrics[1].elapsed_ms),
            score: bench.score(point, &measured),
            cause: Pair { point, repeat: 0, policies, metrics }.explain().map_err(blame)?,
            confirmation: Confirmation::new(experiment, point),
            needs: Vec::new(),
            curve: None,
            peak,
            from_suite,
            measured,
            other_seeds,
            timelines,
        })
    }

    pub fn case(&self) -> &Scenario {
        &self.peak.case
    }

    pub fn conditions(&self) -> Conditions {
        self.peak.conditions
    }

    pub fn counts_in_verdict(&self) -> bool {
        self.conditions() < Conditions::Contrived || self.from_suite.as_ref().is_some_and(|case| case.is_users)
    }

    pub fn sign(&self) -> Sign {
        Sign::of(self.score)
    }

    /// The logarithm of its score, without the sign.
    pub fn size(&self) -> f64 {
        self.sign().size_of(self.score)
    }

    /// Less than half of its size remains under a typical seed. That can happen to a peak that keeps its own seed.
    pub fn is_lucky(&self) -> bool {
        self.size() > libm::log(NOTICEABLE)
            && self.sign().size_of(percentile(&self.other_seeds, 50)) < 0.5 * self.size()
    }

    /// What takes most of the difference with it.
    pub fn suspect(&self) -> Option<Suspect> {
        let Finding::Tried(tried) = &self.cause else { return None };
        Some(tried.leading()?.removed[0])
    }

    pub(super) fn is_of_same_kind(&self, other: &Self) -> bool {
        self.suspect() == other.suspect() && QueryKind::of(self.case()) == QueryKind::of(other.case())
    }
}
