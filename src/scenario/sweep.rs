//! A sweep: one scenario, and the typed changes that make it into each of the other points.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value as Json};

use super::keys::PlotSettings;
use super::parse::Spans;
use super::write::value_text;
use super::{Loader, OFF, Point, PolicyEntry, Scenario, UNNAMED};
use crate::base::error::{Error, Result};

/// Some keys with their values as they were written, such as the swept ones at one point. They only label a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params(Box<[Arc<(String, Json)>]>);

impl Params {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|param| (param.0.as_str(), &param.1))
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.iter().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn without(&self, keys: &[String]) -> Self {
        Self(self.0.iter().filter(|param| !keys.contains(&param.0)).cloned().collect())
    }

    pub fn with(&self, key: &str, value: &Json) -> Self {
        self.iter().map(|(own, old)| (own, if own == key { value } else { old }.clone())).collect()
    }
}

impl<Key: Into<String>> FromIterator<(Key, Json)> for Params {
    fn from_iter<T: IntoIterator<Item = (Key, Json)>>(params: T) -> Self {
        Self(params.into_iter().map(|(key, value)| Arc::new((key.into(), value))).collect())
    }
}

impl Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<String> = self.iter().map(|(key, value)| format!("{key} = {}", value_text(value))).collect();
        f.write_str(&params.join(", "))
    }
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Self::from_iter)
    }
}

/// One or more keys that move together.
#[derive(Clone, Debug)]
pub struct Axis {
    /// The keys' values at each step.
    pub steps: Vec<Params>,
    /// How far a point's number advances from one step to the next.
    pub stride: usize,
}

impl Axis {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.steps[0].keys()
    }

    pub fn step_of(&self, point: usize) -> usize {
        point / self.stride % self.steps.len()
    }
}

/// Points are numbered with the last axis changing fastest.
#[derive(Clone, Debug, Default)]
pub struct Axes(Vec<Axis>);

impl Axes {
    pub fn new(steps_of_each: Vec<Vec<Params>>) -> Self {
        let mut axes: Vec<Axis> = steps_of_each.into_iter().map(|steps| Axis { steps, stride: 1 }).collect();
        let mut stride: usize = 1;
        for axis in axes.iter_mut().rev() {
            axis.stride = stride;
            stride = stride.saturating_mul(axis.steps.len());
        }
        Self(axes)
    }

    pub fn points(&self) -> usize {
        self.0.first().map_or(1, |first| first.stride.saturating_mul(first.steps.len()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(Axis::keys)
    }

    pub fn params(&self, point: usize) -> Params {
        Params(self.0.iter().flat_map(|axis| &axis.steps[axis.step_of(point)].0).cloned().collect())
    }

    /// Adds the point to an error in it.
    pub(super) fn blame(&self, point: usize, error: Error) -> Error {
        if self.0.is_empty() { error } else { error.note(format!("at {}", self.params(point))) }
    }
}

impl std::ops::Deref for Axes {
    type Target = [Axis];

    fn deref(&self) -> &[Axis] {
        &self.0
    }
}

/// Gives one section of a scenario a value.
pub(super) type Change = Box<dyn Fn(&mut Scenario) + Send + Sync>;

/// A section in which some key is swept.
pub(super) struct SweptSection {
    /// The numbers of the axes that it depends on.
    pub axes: Vec<usize>,
    /// One for each combination of their steps, with the last axis changing fastest.
    pub changes: Vec<Change>,
}

pub struct Sweep {
    pub name: String,
    /// The first point. Its policies are the listed ones, and after them `off` if that is not among them.
    pub first: Scenario,
    pub listed: usize,
    pub axes: Axes,
    pub plot: PlotSettings,
    pub loader: Arc<Loader>,
    pub(super) sections: Vec<SweptSection>,
    /// Where each key was written, for errors.
    pub(super) spans: Option<Spans>,
}

impl Sweep {
    /// A sweep of one point, which the program has made.
    pub fn of(scenario: &Scenario, loader: &Arc<Loader>) -> Result<Self> {
        scenario.check_ranges(loader)?;
        let (mut first, listed) = (scenario.clone(), scenario.policies.len());
        if !first.policies.iter().any(|entry| entry.is_off() || entry.name == OFF) {
            first.policies.push(PolicyEntry::built_in(OFF));
        }
        Ok(Self {
            name: scenario.name.clone().unwrap_or(UNNAMED.into()),
            first,
            listed,
            axes: Axes::default(),
            plot: PlotSettings::default(),
            loader: loader.clone(),
            sections: Vec::new(),
            spans: None,
        })
    }

    pub fn points(&self) -> usize {
        self.axes.points()
    }

    pub fn listed_policies(&self) -> &[PolicyEntry] {
        &self.first.policies[..self.listed]
    }

    pub fn scenario(&self, point: usize) -> Scenario {
        let mut scenario = self.first.clone();
        for section in &self.sections {
            let axes = section.axes.iter().map(|number| &self.axes[*number]);
            let combination = axes.fold(0, |earlier, axis| earlier * axis.steps.len() + axis.step_of(point));
            section.changes[combination](&mut scenario);
        }
        scenario
    }

    pub fn point(&self, point: usize) -> Result<Point> {
        self.scenario(point).resolve(&self.loader).map_err(|error| self.blame(point, error))
    }

    /// Makes an error point into the user's file, and names the point.
    pub fn blame(&self, point: usize, error: Error) -> Error {
        let located = match &self.spans {
            Some(spans) => spans.locate(&self.axes, point, &self.loader, error),
            None => error,
        };
        self.axes.blame(point, located)
    }
}
