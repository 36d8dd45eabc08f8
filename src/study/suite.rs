//! The cases of a suite, each checked and ready to run: what `review` and `tune` work on.

use std::path::PathBuf;

use serde_json::Value as Json;

use super::experiment::Experiment;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::parallel::try_each;
use crate::scenario::builtin::SUITES;
use crate::scenario::parse::{self, suite::Group};
use crate::scenario::write::value_text;
use crate::scenario::{Params, Point, Scenario};

pub type Suite = Vec<SuiteCase>;

pub struct SuiteCase {
    pub group: String,
    /// The review's question that the case bears on, counted from 1. A statement has 0.
    pub question: usize,
    /// The group's swept keys.
    pub params: Params,
    /// It has no policies.
    pub scenario: Scenario,
    pub point: Point,
    /// It is from a file, and not from the built-in suite.
    pub is_users: bool,
}

impl SuiteCase {
    pub fn blame(&self, experiment: &Experiment, repeat: u64, error: Error) -> Error {
        experiment.blame(&self.scenario, repeat, error.note(format!("in {}", self.label())))
    }

    pub fn label(&self) -> String {
        let param = |(key, value): (&str, &Json)| {
            let key = if key.starts_with("scale.") { key } else { key.rsplit('.').next().unwrap_or(key) };
            format!("{key}={}", value_text(value).replace([' ', '"'], ""))
        };
        let mut params: Vec<_> = self.params.iter().map(param).collect();
        // Both sides of a join may move together.
        params.dedup();
        if params.is_empty() { self.group.clone() } else { format!("{} ({})", self.group, params.join(", ")) }
    }
}

/// The built-in suite that suits the experiment, or `replacement`, followed by the `additions`.
pub fn load(experiment: &Experiment, replacement: Option<&PathBuf>, additions: &[PathBuf]) -> Result<Suite> {
    let [usual, of_servers, of_statement, of_streams] = SUITES else { unreachable!("there are four built-in suites") };
    let builtin = match experiment.bare.statement {
        Some(_) => vec![of_statement],
        None if experiment.has_server() => vec![of_servers],
        None if experiment.is_of_builds_stream() => vec![usual, of_streams],
        None => vec![usual],
    };
    let groups = parse::suite::load(&builtin, replacement, additions, experiment.bare.statement.is_some())?;
    let suite = check(experiment, &groups)?;
    if experiment.has_server() { for_servers(experiment, suite) } else { Ok(suite) }
}

/// The cases with other kinds of stream than a query's, if the policy is a build. The search makes none by itself.
pub fn other_streams(experiment: &Experiment) -> Vec<Scenario> {
    let [.., of_streams] = SUITES else { unreachable!("there are built-in suites") };
    let groups = parse::suite::load(&[of_streams], None, &[], false).ok().filter(|_| experiment.is_of_builds_stream());
    // The user's `--set` may make a group invalid.
    let of_group = |group: &Group| check(experiment, std::slice::from_ref(group)).unwrap_or_default();
    groups.iter().flatten().flat_map(of_group).map(|case| case.scenario).collect()
}

/// Leaves out the built-in cases that the two cannot both run, and says why.
fn for_servers(experiment: &Experiment, suite: Suite) -> Result<Suite> {
    let are_both_servers = experiment.compared().all(|side| experiment.entries[side].server().is_some());
    let refusal = |case: &SuiteCase| match case.scenario.statement {
        Some(_) if !are_both_servers => Some(Error::new("only whole servers can run a statement")),
        _ => experiment.check_can_run(&case.point).err(),
    };
    let refusals = try_each(suite.len(), |number| Ok(refusal(&suite[number])))?;
    let (mut kept, mut first_refusal) = (Vec::new(), None);
    for (case, refusal) in suite.into_iter().zip(refusals) {
        match refusal {
            None => kept.push(case),
            Some(error) if case.is_users => return Err(error.note(format!("in {}", case.label()))),
            Some(error) => {
                experiment.warn(format!("some cases of the suite are left out: {error}"));
                first_refusal.get_or_insert(error);
            }
        }
    }
    first_refusal.filter(|_| kept.is_empty()).map_or(Ok(kept), Err)
}

fn check(experiment: &Experiment, groups: &[Group]) -> Result<Suite> {
    let sweeps = groups.iter().map(|group| experiment.sweep(group.document.clone())).collect::<Result<Vec<_>>>()?;
    if sweeps.iter().map(|sweep| sweep.points() as u64).sum::<u64>() > limits::CASES {
        return Err(Error::new(format!("a suite is limited to {} cases", limits::CASES)));
    }
    let cases: Vec<_> = groups
        .iter()
        .zip(&sweeps)
        .flat_map(|(group, sweep)| (0..sweep.points()).map(move |point| (group, sweep, point)))
        .collect();
    try_each(cases.len(), |number| {
        let (group, sweep, point) = cases[number];
        let scenario = experiment.with_worker_pool(sweep.scenario(point));
        // Each of several statements is a group of its own.
        let params = sweep.axes.params(point);
        Ok(SuiteCase {
            group: params.get("statement").map_or(group.name.clone(), value_text),
            question: if scenario.statement.is_some() { 0 } else { group.question },
            is_users: group.is_users,
            params: params.without(&["statement".into()]),
            point: experiment.point(&scenario).map_err(|error| sweep.blame(point, error))?,
            scenario,
        })
    })
}
