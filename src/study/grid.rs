//! Results arranged by point and policy, which is how every report reads them.

use super::cell::Cell;
use crate::base::error::{Error, Result, unknown};
use crate::base::units::{Unit, quantity};
use crate::scenario::write::value_text;
use crate::scenario::{self, OFF, Params};
use crate::store::Results;
use std::collections::BTreeMap;

pub struct Axis {
    /// The swept keys. There are several if they move together.
    pub keys: Vec<String>,
    pub labels: Vec<String>,
    /// The first key's values, if all are numbers of one kind.
    pub numbers: Option<(Vec<f64>, Unit)>,
    /// How far the point's number advances from one value to the next.
    pub stride: usize,
}

impl Axis {
    pub fn of(swept: &scenario::Axis) -> Self {
        let texts = |step: &Params| step.iter().map(|(_, value)| value_text(value)).collect::<Vec<_>>();
        Self {
            keys: swept.keys().map(String::from).collect(),
            labels: swept.steps.iter().map(|step| texts(step).join(" / ")).collect(),
            numbers: numbers(swept.steps.iter().map(|step| texts(step).swap_remove(0))),
            stride: swept.stride,
        }
    }
    pub fn title(&self) -> String {
        self.keys.join(" / ")
    }

    pub fn place_of(&self, point: usize) -> usize {
        point / self.stride % self.labels.len()
    }
}

pub struct Grid<'a> {
    pub results: &'a Results,
    pub axes: Vec<Axis>,
    pub policies: Vec<&'a str>,
    /// The policy that speed-ups are over.
    pub baseline: usize,
    /// The points that have results, with a cell for each policy.
    pub points: BTreeMap<usize, Vec<Cell<'a>>>,
}

impl<'a> Grid<'a> {
    /// `for_people` adds an `off` that is not listed. The baseline is by default `off`, or else the first policy.
    pub fn new(results: &'a Results, for_people: bool, baseline: Option<&str>) -> Result<Self> {
        let added = if for_people { &results.baseline_runs[..] } else { &[] };
        let listed = results.scenario.policies.iter().map(|entry| entry.name.as_str());
        let policies: Vec<&str> = added.first().map(|run| run.policy.as_str()).into_iter().chain(listed).collect();
        let off = results.scenario.policies.iter().find(|entry| entry.used == OFF).map(|entry| entry.name.as_str());
        let baseline = match policies.iter().position(|name| *name == baseline.or(off).unwrap_or(OFF)) {
            None if baseline.is_some_and(|name| name != OFF) => {
                return Err(Error::new(format!(
                    "--baseline must be one of the policies that run: {}",
                    unknown("policy", baseline.unwrap_or_default(), &policies)
                )));
            }
            found => found.unwrap_or(0),
        };
        let mut points = BTreeMap::new();
        for run in added.iter().chain(&results.runs) {
            let cells = points.entry(run.point).or_insert_with(|| {
                let is_throughput = !run.clients.is_empty() && results.scenario.has_equal_clients(&run.params);
                vec![Cell { runs: Vec::new(), is_throughput }; policies.len()]
            });
            if let Some(policy) = policies.iter().position(|name| *name == run.policy) {
                cells[policy].runs.push(run);
            }
        }
        points.retain(|_, cells: &mut Vec<Cell>| cells.iter().all(|cell| !cell.runs.is_empty()));
        Ok(Self { results, axes: results.scenario.axes.iter().map(Axis::of).collect(), policies, baseline, points })
    }

    pub fn params(&self, point: usize) -> &'a Params {
        &self.points[&point][0].runs[0].params
    }

    /// Somewhere a policy collapsed in some repeats, and not in others.
    pub fn has_split_cell(&self) -> bool {
        self.points.values().flatten().any(|cell| cell.outcomes().is_some())
    }

    /// Whether the policy's time ever changes along this axis.
    pub fn affects(&self, axis: &Axis, policy: usize) -> bool {
        self.points.iter().any(|(point, cells)| {
            let first = self.points.get(&(point - axis.place_of(*point) * axis.stride));
            let clients = |cell: &Cell| cell.client_mean(0..cell.runs[0].clients.len(), |m| m.elapsed_ms);
            first.is_none_or(|first| {
                first[policy].time() != cells[policy].time() || clients(&first[policy]) != clients(&cells[policy])
            })
        })
    }

    /// `off` need not be shown along an axis that does not affect it, unless it is all that there is to show.
    pub fn is_idle(&self, axis: &Axis, policy: usize) -> bool {
        let has_choice = self.policies.len() > 1 && axis.labels.len() > 1;
        has_choice && self.uses(policy) == OFF && !self.affects(axis, policy)
    }

    /// The built-in policy or the file that a policy's name stands for.
    pub fn uses(&self, policy: usize) -> &str {
        let entry = self.results.scenario.policies.iter().find(|entry| entry.name == self.policies[policy]);
        entry.map_or(self.policies[policy], |entry| &entry.used)
    }
}

fn numbers(values: impl Iterator<Item = String>) -> Option<(Vec<f64>, Unit)> {
    let quantities: Vec<_> = values.map(|value| quantity(&value)).collect::<Option<_>>()?;
    let unit = quantities.iter().find(|(number, _)| *number != 0.0).map_or(Unit::Plain, |(_, unit)| *unit);
    let alike = quantities.iter().all(|(number, other)| *other == unit || *number == 0.0);
    alike.then(|| (quantities.iter().map(|(number, _)| *number).collect(), unit))
}
