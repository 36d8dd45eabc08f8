//! The cases of a suite, each checked and ready to run: what `review` and `tune` work on.

use serde_json::Value as Json;

use super::experiment::Experiment;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::parallel::try_each;
use crate::scenario::parse::suite::Group;
use crate::scenario::write::value_text;
use crate::scenario::{Params, Point, Scenario};

pub type Suite = Vec<SuiteCase>;

pub struct SuiteCase {
    pub group: String,
    /// The review's question that the case bears on, counted from 1.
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

pub fn check(experiment: &Experiment, groups: &[Group]) -> Result<Suite> {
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
        Ok(SuiteCase {
            group: group.name.clone(),
            question: group.question,
            is_users: group.is_users,
            params: sweep.axes.params(point),
            point: experiment.point(&scenario).map_err(|error| sweep.blame(point, error))?,
            scenario,
        })
    })
}
