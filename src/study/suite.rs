//! The cases of a suite, each checked and ready to run: what `review` and `tune` work on.

use serde_json::{Map, Value as Json};

use super::experiment::Experiment;
use super::sweep::try_each;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::scenario::node::value_text;
use crate::scenario::suite::Group;
use crate::scenario::{Draft, Point};

pub type Suite = Vec<SuiteCase>;

pub struct SuiteCase {
    pub group: String,
    /// The review's question that the case bears on, counted from 1.
    pub question: usize,
    /// The group's swept keys.
    pub params: Map<String, Json>,
    /// The whole scenario, without policies.
    pub tree: Draft,
    pub point: Point,
}

impl SuiteCase {
    pub fn blame(&self, experiment: &Experiment, repeat: u64, error: Error) -> Error {
        experiment.blame(&self.tree, repeat, error.note(format!("in {}", self.label())))
    }

    pub fn label(&self) -> String {
        let param = |(key, value): (&String, &Json)| {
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
    let scenarios =
        groups.iter().map(|group| experiment.scenario(group.scenario.clone())).collect::<Result<Vec<_>>>()?;
    if scenarios.iter().map(|scenario| scenario.points() as u64).sum::<u64>() > limits::CASES {
        return Err(Error::new(format!("a suite is limited to {} cases", limits::CASES)));
    }
    let places = scenarios
        .iter()
        .enumerate()
        .flat_map(|(group, scenario)| (0..scenario.points()).map(move |point| (group, point)));
    let places: Vec<_> = places.collect();
    try_each(places.len(), |n| {
        let (group, scenario, point) = (&groups[places[n].0], &scenarios[places[n].0], places[n].1);
        Ok(SuiteCase {
            group: group.name.clone(),
            question: group.question,
            params: scenario.params(point),
            tree: Draft::portable(&scenario.at(point)?.0),
            point: scenario.point(point)?,
        })
    })
}
