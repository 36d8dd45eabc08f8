//! Results arranged by point and policy, which is how every report reads them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::statistics::Estimate;
use crate::base::error::{Error, Result, unknown};
use crate::base::units::{Unit, quantity};
use crate::engine::Metrics;
use crate::scenario::keys::CLIENT_METRIC;
use crate::scenario::write::value_text;
use crate::scenario::{self, OFF, Params};
use crate::store::{Results, Run};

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
    fn of(swept: &scenario::Axis) -> Self {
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

/// One policy's repeats at one point.
#[derive(Clone, Default)]
pub struct Cell<'a>(pub Vec<&'a Run>);

impl Cell<'_> {
    pub fn mean(&self, figure: impl Fn(&Metrics) -> f64) -> f64 {
        self.0.iter().map(|run| figure(&run.metrics)).sum::<f64>() / self.0.len() as f64
    }

    pub fn estimate(&self, figure: impl Fn(&Metrics) -> f64) -> Estimate {
        Estimate::of(&self.0.iter().map(|run| figure(&run.metrics)).collect::<Vec<_>>())
    }

    /// The mean of a figure over the repeats and over the given clients of each run.
    pub fn client_mean(&self, clients: Range<usize>, figure: impl Fn(&Metrics) -> f64) -> f64 {
        let all = self.0.iter().flat_map(|run| run.clients.get(clients.clone()).unwrap_or_default());
        all.map(|client| figure(&client.metrics)).sum::<f64>() / (self.0.len() * clients.len()).max(1) as f64
    }

    /// The mean of a figure over the repeats, for one scan of a join.
    pub fn scan_mean(&self, scan: usize, figure: impl Fn(&Metrics) -> f64) -> f64 {
        let all = self.0.iter().filter_map(|run| run.scans.get(scan));
        all.map(|scan| figure(&scan.metrics)).sum::<f64>() / self.0.len() as f64
    }

    /// The mean over the repeats of the time at which the last backend ends.
    pub fn time_of_all_backends(&self) -> f64 {
        let last = |run: &&Run| run.clients.iter().fold(run.metrics.elapsed_ms, |ms, c| ms.max(c.metrics.elapsed_ms));
        self.0.iter().map(last).sum::<f64>() / self.0.len() as f64
    }

    /// A metric by its name. One that begins with `client.` is the mean over a run's clients.
    /// A built PostgreSQL's runs lack some.
    pub fn named(&self, metric: &str) -> Option<Estimate> {
        let value = |run: &&Run| match metric.strip_prefix(CLIENT_METRIC) {
            Some(metric) => {
                let sum: Option<f64> = run.clients.iter().map(|client| client.metrics.number(metric)).sum();
                Some(sum? / run.clients.len().max(1) as f64)
            }
            None => run.metrics.number(metric),
        };
        Some(Estimate::of(&self.0.iter().map(value).collect::<Option<Vec<_>>>()?))
    }

    pub fn time(&self) -> f64 {
        self.mean(|metrics| metrics.elapsed_ms)
    }

    /// Each repeat is compared with the same repeat of `other`.
    pub fn speedup_over(&self, other: &Self) -> Estimate {
        Estimate::of_ratios(other.0.iter().zip(&self.0).map(|(a, b)| (a.metrics.elapsed_ms, b.metrics.elapsed_ms)))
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
            let cells = points.entry(run.point).or_insert_with(|| vec![Cell::default(); policies.len()]);
            if let Some(policy) = policies.iter().position(|name| *name == run.policy) {
                cells[policy].0.push(run);
            }
        }
        points.retain(|_, cells: &mut Vec<Cell>| cells.iter().all(|cell| !cell.0.is_empty()));
        Ok(Self { results, axes: results.scenario.axes.iter().map(Axis::of).collect(), policies, baseline, points })
    }

    pub fn params(&self, point: usize) -> &'a Params {
        &self.points[&point][0].0[0].params
    }

    /// Whether the policy's time ever changes along this axis.
    pub fn affects(&self, axis: &Axis, policy: usize) -> bool {
        self.points.iter().any(|(point, cells)| {
            let first = self.points.get(&(point - axis.place_of(*point) * axis.stride));
            let clients = |cell: &Cell| cell.client_mean(0..cell.0[0].clients.len(), |m| m.elapsed_ms);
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
