//! The design review: a suite of cases, seven answers, the biggest losses and wins, and a short hunt.

mod case;
mod questions;

pub use case::Case;
pub use questions::Answer;

use super::diagnosis;
use super::experiment::{self, BASELINE, Experiment, NO_PREFETCH, POLICY, REFERENCE};
use super::hunt::{self, Effort, WorstCase};
use super::statistics::geometric_mean;
use super::sweep::{NamedTimeline, try_each};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::words::times;
use crate::engine::Detail;
use crate::scenario::suite::Group;
use crate::scenario::{Point, Scenario};
use questions::NOTICEABLE;

const SIDES: [usize; 4] = [POLICY, BASELINE, NO_PREFETCH, REFERENCE];
/// Of each of losses and wins.
const HIGHLIGHTS: usize = 4;

/// A case shown in full.
pub struct Highlight {
    pub label: String,
    /// The policy's time and the baseline's.
    pub times_ms: [f64; 2],
    pub ratio: f64,
    pub cause: String,
    pub command: Vec<String>,
    pub timelines: Vec<NamedTimeline>,
}

/// The policy against one of the other sides, over the whole suite.
pub struct Standing<'a> {
    pub against: &'a str,
    pub geometric_mean: f64,
    pub worst: &'a Case,
    pub worst_ratio: f64,
}

pub struct Review {
    pub experiment: Experiment,
    pub cases: Vec<Case>,
    pub answers: Vec<Answer>,
    pub losses: Vec<Highlight>,
    pub wins: Vec<Highlight>,
    pub hunt: Option<(WorstCase, Highlight)>,
}

/// A suite whose every case has been checked.
pub struct Plan<'a> {
    experiment: &'a Experiment,
    groups: Vec<(Group, Scenario)>,
    /// Each case's group, its place there, and its settings.
    points: Vec<(usize, usize, Point)>,
}

impl<'a> Plan<'a> {
    pub fn check(experiment: &'a Experiment, groups: Vec<Group>) -> Result<Self> {
        let with_scenario =
            |group: Group| experiment.scenario(group.scenario.clone()).map(|scenario| (group, scenario));
        let groups: Vec<_> = groups.into_iter().map(with_scenario).collect::<Result<_>>()?;
        if groups.iter().map(|(_, scenario)| scenario.points() as u64).sum::<u64>() > limits::CASES {
            return Err(Error::new(format!("a suite is limited to {} cases", limits::CASES)));
        }
        let places: Vec<_> =
            groups.iter().enumerate().flat_map(|(n, (_, s))| (0..s.points()).map(move |point| (n, point))).collect();
        let points =
            try_each(places.len(), |n| Ok((places[n].0, places[n].1, groups[places[n].0].1.point(places[n].1)?)))?;
        Ok(Self { experiment, groups, points })
    }

    pub fn cases(&self) -> usize {
        self.points.len()
    }

    /// `tick` hears of each case of the suite and of the hunt.
    pub fn carry_out(&self, effort: &Effort, tick: &(dyn Fn() + Sync)) -> Result<Review> {
        let cases = try_each(self.points.len(), |n| self.run_case(n).inspect(|_| tick()))?;
        let mut ranked: Vec<usize> = (0..cases.len()).collect();
        ranked.sort_by(|a, b| cases[*b].ratio_to(BASELINE).total_cmp(&cases[*a].ratio_to(BASELINE)));
        // One from each group, so that the list shows different things.
        let highlights = |order: &mut dyn Iterator<Item = &usize>, counts: fn(f64) -> bool| {
            let mut groups = std::collections::HashSet::new();
            let picked = order.filter(|n| counts(cases[**n].ratio_to(BASELINE)) && groups.insert(self.points[**n].0));
            picked
                .take(HIGHLIGHTS)
                .map(|n| self.highlight(cases[*n].label(), &cases[*n].tree, &self.points[*n].2))
                .collect::<Result<Vec<_>>>()
        };
        let losses = highlights(&mut ranked.iter(), |ratio| ratio > 1.02)?;
        let wins = highlights(&mut ranked.iter().rev(), |ratio| ratio < 0.98)?;
        let worst = (effort.cases > 0).then(|| hunt::hunt(self.experiment, effort, tick)).transpose()?;
        let with_highlight = |worst: WorstCase| {
            self.highlight("the hunt's worst case".into(), &worst.case, &worst.point).map(|shown| (worst, shown))
        };
        let hunt = worst.map(with_highlight).transpose()?;
        let answers = questions::answer(&cases, self.experiment.name(BASELINE));
        Ok(Review { experiment: self.experiment.clone(), answers, cases, losses, wins, hunt })
    }

    fn run_case(&self, n: usize) -> Result<Case> {
        let (group, place, point) = &self.points[n];
        let (group, scenario) = &self.groups[*group];
        let mut case = Case {
            group: group.name.clone(),
            question: group.question,
            params: scenario.params(*place),
            tree: experiment::portable(&scenario.at(*place)?.0),
            metrics: Vec::new(),
            one_read_ms: experiment::one_read_ms(point),
        };
        let outcomes = experiment::play(point, SIDES, 0, Detail::Counters)
            .map_err(|error| error.note(format!("in {}", case.label())))?;
        case.metrics = outcomes.into_iter().map(|outcome| outcome.metrics).collect();
        Ok(case)
    }

    fn highlight(&self, label: String, tree: &serde_json::Value, point: &Point) -> Result<Highlight> {
        let outcomes = experiment::play(point, SIDES, 0, Detail::Slices)?;
        let times_ms = [POLICY, BASELINE].map(|side| outcomes[side].metrics.elapsed_ms);
        let slower = if times_ms[0] >= times_ms[1] { POLICY } else { BASELINE };
        let sentence = diagnosis::sentence(&outcomes[slower].metrics, Some(&outcomes[NO_PREFETCH].metrics));
        let shown: Vec<usize> = self.experiment.distinct(SIDES.len()).collect();
        let timelines = outcomes.into_iter().enumerate().filter(|(side, _)| shown.contains(side));
        Ok(Highlight {
            label,
            times_ms,
            ratio: super::statistics::ratio(times_ms[0], times_ms[1]),
            cause: format!("{}: {sentence}", self.experiment.name(slower)),
            command: self.experiment.command(tree),
            timelines: timelines
                .flat_map(|(side, outcome)| NamedTimeline::all_of(self.experiment.name(side), outcome))
                .collect(),
        })
    }
}

impl Review {
    /// Against the baseline, `off` and `clairvoyant`.
    pub fn standings(&self) -> [Standing<'_>; 3] {
        [BASELINE, NO_PREFETCH, REFERENCE].map(|side| {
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

    pub fn verdict(&self) -> String {
        let [Standing { against, geometric_mean: mean, worst_ratio, .. }, ..] = self.standings();
        let overall = match mean {
            _ if mean > NOTICEABLE => "is slower than",
            _ if mean < 1.0 / NOTICEABLE => "is faster than",
            _ => "is on a par with",
        };
        let count = |test: fn(f64) -> bool| self.cases.iter().filter(|case| test(case.ratio_to(BASELINE))).count();
        let weak = |outcome: (bool, bool), lead: String| {
            let matching = (1..).zip(&self.answers).filter(|(_, a)| (a.passed, a.baseline_passed) == outcome);
            let numbers: Vec<String> = matching.map(|(n, _): (u32, _)| n.to_string()).collect();
            let noun = if numbers.len() == 1 { "question" } else { "questions" };
            if numbers.is_empty() { String::new() } else { format!(" {lead} {noun} {}.", numbers.join(", ")) }
        };
        let weaknesses = [
            weak((false, true), format!("Unlike {against}, it is weak on")),
            weak((false, false), "Both are weak on".into()),
            weak((true, false), format!("Only {against} is weak on")),
        ]
        .concat();
        let found = self.hunt.as_ref().filter(|(worst, _)| worst.ratio > worst_ratio.max(NOTICEABLE));
        let hunt = found.map_or(String::new(), |(worst, _)| format!(" A short hunt found {}.", times(worst.ratio)));
        format!(
            "{} {overall} {against}, taking {} its time on average. Of {} cases it wins {} and loses {} by over 5%, \
             and at worst takes {} the time.{hunt}{weaknesses}",
            self.experiment.name(POLICY),
            times(mean),
            self.cases.len(),
            count(|ratio| ratio < 1.0 / NOTICEABLE),
            count(|ratio| ratio > NOTICEABLE),
            times(worst_ratio),
        )
    }
}
