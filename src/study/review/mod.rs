//! The design review: what a change does over a suite of cases, its extremes, and a short hunt.

mod case;
mod change;
mod confirmation;
mod hunted;

pub use case::Case;
pub use change::{Change, NOTICEABLE, Ratios};
pub use confirmation::Confirmation;
pub use hunted::{HuntedLoss, Oddity};

use std::collections::HashSet;

use super::attribution::{Finding, Pair};
use super::experiment::{self, Experiment, Scripts, Side};
use super::hunt::{self, Effort, WorstCase};
use super::statistics::{geometric_mean, ratio};
use super::suite::{Suite, SuiteCase};
use super::timelines::NamedTimeline;
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::scenario::{Point, Scenario};
use crate::store::Measured;
use case::TimeRatios;

/// How many losses, and how many wins, are shown in full.
const HIGHLIGHTS: usize = 3;
/// A smaller difference is neither shown nor tried under other seeds.
pub const VISIBLE: f64 = 1.02;
const OTHER_SEEDS: u64 = 3;
pub const PATCH_FILE: &str = "change.diff";

/// A case shown in full.
pub struct Highlight {
    pub label: String,
    /// The policy's time and the baseline's.
    pub times_ms: [f64; 2],
    pub ratio: f64,
    /// For a loss, the ratio under other seeds, in ascending order.
    pub other_seeds: Vec<f64>,
    pub cause: Finding,
    pub command: Vec<String>,
    /// The case as a scenario file.
    pub scenario: String,
    pub confirmation: Result<Confirmation>,
    pub timelines: Vec<NamedTimeline>,
}

impl Highlight {
    pub fn counts_in_verdict(&self) -> bool {
        self.ratio.max(1.0 / self.ratio) > change::NOTICEABLE
    }
}

/// The policy against one of the other sides, over the whole suite.
pub struct Standing<'a> {
    pub against: &'a str,
    pub geometric_mean: f64,
    pub worst: &'a Case,
    pub worst_ratio: f64,
}

pub struct Hunt {
    pub worst: WorstCase,
    pub shown: Highlight,
    pub loss: Option<HuntedLoss>,
}

pub struct Review {
    pub experiment: Experiment,
    pub cases: Vec<Case>,
    pub losses: Vec<Highlight>,
    pub wins: Vec<Highlight>,
    pub hunt: Option<Hunt>,
}

/// `progress` is called after each case of the suite and of the hunt.
pub fn review(experiment: &Experiment, suite: &Suite, effort: &Effort, progress: &(dyn Fn() + Sync)) -> Result<Review> {
    let cases = try_each(suite.len(), |n| run_case(experiment, &suite[n]).inspect(|_| progress()))?;
    let mut ranked: Vec<usize> = (0..cases.len()).collect();
    ranked.sort_by(|a, b| cases[*b].confirmed().total_cmp(&cases[*a].confirmed()));
    // Take at most one case from each group, so that the list has variety.
    let highlights = |order: &mut dyn Iterator<Item = &usize>, counts: fn(f64) -> bool| {
        let mut groups = HashSet::new();
        let picked = order.filter(|n| counts(cases[**n].confirmed()) && groups.insert(&suite[**n].group));
        let shown = |n: &usize| {
            let other_seeds = cases[*n].other_seeds.iter().map(|ratios| ratios.own).collect();
            highlight(experiment, suite[*n].label(), &suite[*n].scenario, &suite[*n].point, other_seeds)
        };
        picked.take(HIGHLIGHTS).map(shown).collect::<Result<Vec<_>>>()
    };
    let losses = highlights(&mut ranked.iter(), |ratio| ratio > VISIBLE)?;
    let wins = highlights(&mut ranked.iter().rev(), |ratio| ratio < 1.0 / VISIBLE)?;
    let worst = (effort.cases > 0).then(|| hunt::hunt(experiment, effort, progress)).transpose()?;
    let with_highlight = |worst: WorstCase| {
        let shown =
            highlight(experiment, hunt::label(&worst.case), &worst.case, &worst.point, worst.other_scores.clone())?;
        Ok(Hunt { loss: HuntedLoss::of(&worst, &experiment.bare), worst, shown })
    };
    Ok(Review { experiment: experiment.clone(), hunt: worst.map(with_highlight).transpose()?, cases, losses, wins })
}

fn run_case(experiment: &Experiment, given: &SuiteCase) -> Result<Case> {
    let measure = |sides: &[Side], repeat: u64| {
        experiment.measure(&given.point, sides, repeat).map_err(|error| given.blame(experiment, repeat, error))
    };
    let measured = measure(&Side::ALL, 0)?;
    let TimeRatios { own, clients } = TimeRatios::of(&measured);
    let repeats = if own.max(clients) > VISIBLE { OTHER_SEEDS } else { 0 };
    let other_seeds = (1..=repeats).map(|repeat| Ok(TimeRatios::of(&measure(&Side::COMPARED, repeat)?)));
    Ok(Case::new(given, &measured, other_seeds.collect::<Result<_>>()?))
}

fn highlight(
    experiment: &Experiment,
    label: String,
    case: &Scenario,
    point: &Point,
    mut other_seeds: Vec<f64>,
) -> Result<Highlight> {
    let mut outcomes = try_each(Side::COMPARED.len(), |n| experiment::watch(point, Side::COMPARED[n]))?;
    let watched = experiment.compared().zip(&mut outcomes);
    let timelines =
        watched.flat_map(|(side, outcome)| NamedTimeline::take_all(experiment.name(side), outcome)).collect();
    let measured: Vec<Measured> =
        outcomes.into_iter().map(|outcome| experiment::judged(point, outcome.into())).collect();
    let [own, base] = [Side::Policy, Side::Baseline].map(|side| &side.of(&measured).metrics);
    let pair =
        Pair { point, repeat: 0, policies: Side::COMPARED.map(|side| side.of(&point.policies)), metrics: [own, base] };
    let cause = pair.explain().map_err(|error| experiment.blame(case, 0, error))?;
    other_seeds.sort_by(f64::total_cmp);
    let times_ms = [own.elapsed_ms, base.elapsed_ms];
    Ok(Highlight {
        scenario: experiment.scenario_text(&label, case, Scripts::Beside),
        confirmation: Confirmation::new(experiment, point),
        label,
        times_ms,
        ratio: ratio(times_ms[0], times_ms[1]),
        other_seeds,
        cause,
        command: experiment.command(case),
        timelines,
    })
}

/// The names of all files that wins and losses can be saved in.
pub fn case_files() -> impl Iterator<Item = String> {
    file_names("win").chain(file_names("loss"))
}

fn file_names(kind: &str) -> impl Iterator<Item = String> {
    (1..=HIGHLIGHTS).map(move |number| format!("{kind}-{number}.toml"))
}

impl Review {
    /// The largest wins and losses, each with the name of its file.
    pub fn saved_cases(&self) -> impl Iterator<Item = (String, &Highlight)> {
        file_names("win").zip(&self.wins).chain(file_names("loss").zip(&self.losses))
    }

    /// How the policy compares with the baseline, with `off` and with `clairvoyant`.
    pub fn standings(&self) -> [Standing<'_>; 3] {
        [Side::Baseline, Side::NoPrefetch, Side::Reference].map(|side| {
            let worst = self
                .cases
                .iter()
                .rev()
                .max_by(|a, b| a.ratio_to(side).total_cmp(&b.ratio_to(side)))
                .unwrap_or(&self.cases[0]);
            let geometric_mean = geometric_mean(self.cases.iter().map(|case| case.ratio_to(side)));
            Standing { against: self.experiment.name(side), geometric_mean, worst, worst_ratio: worst.ratio_to(side) }
        })
    }

    /// Each case's ratio, with a loss counted only if other seeds confirm it.
    pub fn ratios(&self) -> Ratios {
        Ratios(self.cases.iter().map(Case::confirmed).collect())
    }

    /// The hunt's loss, if it holds under other seeds.
    pub fn hunted_loss(&self) -> Option<(&Highlight, &HuntedLoss)> {
        let hunt = self.hunt.as_ref()?;
        Some((&hunt.shown, hunt.loss.as_ref()?))
    }

    /// The name under which the difference of two builds is saved.
    pub fn patch_file(&self) -> Option<&'static str> {
        self.experiment.patch().filter(|patch| !patch.is_empty()).map(|_| PATCH_FILE)
    }

    /// The verdict comes from the suite, including any harm to other backends, and from the hunt's loss.
    pub fn verdict(&self) -> Change {
        if !self.experiment.unrun_changes.is_empty() {
            return Change::Untested;
        }
        let mut ratios = self.ratios();
        ratios.0.extend(self.cases.iter().map(|case| case.confirmed_for_clients().max(1.0)));
        let of_suite = ratios.change();
        ratios.0.extend(self.hunted_loss().map(|(_, loss)| loss.counts_as));
        match (of_suite, ratios.change()) {
            // One case that was sought out cannot undo all the gains of ordinary ones.
            (Change::Better | Change::TradeOff, Change::Worse) => Change::TradeOff,
            (_, change) => change,
        }
    }
}
