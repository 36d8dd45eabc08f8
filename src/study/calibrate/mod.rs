//! From measurements to a machine profile, by fitting the simulator's own parameters to them.

mod errors;
mod least_squares;
pub mod measurements;
mod parameters;
mod predict;
mod start;
pub mod survey;

pub use errors::{Directions, Errors, by_io_path};
pub use predict::{Comparison, Evidence};

use std::sync::Arc;

use serde::Serialize;

use crate::base::error::Result;
use crate::base::units::{Nanos, rounded};
use crate::engine::config::{Latency, Machine};
use crate::scenario::Loader;
use least_squares::Solution;
use measurements::Measurements;
use parameters::{BANDWIDTH, IOPS, LATENCY, Parameter};
use predict::Predictor;

/// Parameters are fitted as logarithms. Before any data, each is known to within a factor of e to this power.
const PRIOR_WIDTH: f64 = 2.0;
/// A parameter is settled if the data gives it to within a factor of e to this power.
const SETTLED: f64 = 0.4;
const ITERATIONS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Settled,
    /// The measurements depend on it, but other values would fit about as well.
    Unsettled,
    /// No measurement depends on it, so the profile has an estimate or leaves it out.
    Unmeasured,
}

#[derive(Serialize)]
pub struct Fitted {
    pub section: &'static str,
    pub key: &'static str,
    /// The value, as TOML.
    #[serde(rename = "value")]
    pub toml: String,
    pub standing: Standing,
    /// The factor within which it is known: one standard error.
    pub within: f64,
}

pub struct Calibration {
    pub parameters: Vec<Fitted>,
    pub machine: Machine,
    pub comparisons: Vec<Comparison>,
}

/// What the user has stated about the machine, or what has been found on it, and so is not fitted.
#[derive(Clone, Copy, Default)]
pub struct Known {
    pub cores: Option<u32>,
    pub read_ahead: Option<u64>,
}

pub struct Calibrator<'a> {
    pub loader: &'a Arc<Loader>,
    pub known: Known,
    /// Called after each trial machine, to show progress.
    pub progress: &'a dyn Fn(),
}

impl Calibrator<'_> {
    pub fn fit(&self, measurements: &Measurements) -> Result<Calibration> {
        let predictor = Predictor::new(measurements, self.loader)?;
        let mut blank = start::blank_machine(measurements, self.known, self.loader)?;
        let parameters = parameters::all(&blank.cpu);
        let starts = start::values(measurements, &predictor, &parameters);
        let value = |n: usize, log: f64| {
            // A cap cannot lie below a rate that fio has reached.
            let log = if [IOPS, BANDWIDTH].contains(&n) { log.abs() } else { log * parameters[n].latitude };
            starts[n].map(|start| (start * libm::exp(log)).min(if n == BANDWIDTH { 1e13 } else { 1e9 }))
        };
        let solve_for = |predictor: &Predictor, blank: &Machine, from: Vec<f64>, iterations: usize| {
            least_squares::solve(from, PRIOR_WIDTH, iterations, &|logs, mask| {
                (self.progress)();
                predictor.residuals(&machine_with(blank, &parameters, |n| value(n, logs[n])), mask)
            })
        };
        let solve = |blank: &Machine, from: Vec<f64>, iterations: usize| solve_for(&predictor, blank, from, iterations);
        let mut candidates = start::candidates(&blank, measurements, self.known);
        // Runs in which a backend works alone respond smoothly to every cost. Fitting them first keeps the device and
        // the rows from making up for hand-offs that are still wrong.
        let mut from = vec![0.0; parameters.len()];
        if let Some(lone) = predictor.without_hand_offs() {
            from = solve_for(&lone, &candidates[0], from, ITERATIONS)?.values;
        }
        // Fit each candidate machine briefly, and go on with the best.
        if candidates.len() > 1 {
            from = solve(&candidates[0], from, 4)?.values;
            let costs = candidates.iter().map(|machine| Ok(solve(machine, from.clone(), 0)?.cost));
            let costs = costs.collect::<Result<Vec<f64>>>()?;
            blank =
                candidates.swap_remove((0..costs.len()).min_by(|a, b| costs[*a].total_cmp(&costs[*b])).unwrap_or(0));
        }
        let solution = solve(&blank, from, ITERATIONS)?;

        // Report on the profile as it will be written: rounded, and without the parameters that nothing measured.
        let written = |n: usize| match solution.matters[n] || n == LATENCY {
            true => value(n, solution.values[n]).map(|value| rounded(value, 3)),
            false => parameters[n].estimate,
        };
        let machine = machine_with(&blank, &parameters, written);
        let describe = |(n, parameter): (usize, &Parameter)| Fitted {
            section: parameter.section,
            key: parameter.key,
            toml: match n {
                LATENCY => latency_toml(&machine.device.latency),
                _ => written(n).map(parameter.toml).unwrap_or_default(),
            },
            standing: standing(&solution, n),
            within: rounded(libm::exp(solution.errors[n] * parameter.latitude), 3),
        };
        Ok(Calibration {
            parameters: parameters.iter().enumerate().map(describe).collect(),
            comparisons: predictor.compare(&machine)?,
            machine,
        })
    }

    /// Each timed run, as predicted by a profile that was fitted without any run of its trace.
    pub fn cross_validate(&self, measurements: &Measurements) -> Result<Vec<Comparison>> {
        let names: std::collections::BTreeSet<&str> = measurements.runs.iter().map(|run| run.name.as_str()).collect();
        let mut predicted = Vec::new();
        for name in names {
            let mut others = measurements.clone();
            let runs = others.runs.extract_if(.., |run| run.name == name).collect();
            others.runs.retain(|run| run.outer.as_deref() != Some(name));
            let held_out = Measurements { runs, ..Measurements::default() };
            predicted.extend(self.predict(&held_out, &self.fit(&others)?.machine)?);
        }
        Ok(predicted)
    }

    pub fn predict(&self, measurements: &Measurements, machine: &Machine) -> Result<Vec<Comparison>> {
        Predictor::new(measurements, self.loader)?.compare(machine)
    }
}

fn machine_with(blank: &Machine, parameters: &[Parameter], value: impl Fn(usize) -> Option<f64>) -> Machine {
    let mut machine = blank.clone();
    for (n, parameter) in parameters.iter().enumerate() {
        value(n).into_iter().for_each(|value| (parameter.set)(&mut machine, value));
    }
    machine
}

fn standing(solution: &Solution, parameter: usize) -> Standing {
    match solution.errors[parameter] {
        _ if !solution.matters[parameter] => Standing::Unmeasured,
        ..SETTLED => Standing::Settled,
        _ => Standing::Unsettled,
    }
}

fn latency_toml(latency: &Latency) -> String {
    let short = |nanos: f64| Nanos::from_f64(rounded(nanos, 3));
    match latency {
        Latency::Constant(latency) => format!("\"{latency}\""),
        Latency::Empirical { percentiles, tail } => {
            let points = percentiles
                .iter()
                .map(|p| format!("    {{ at = {}, latency = \"{}\" }},\n", p.at, short(p.latency.as_f64())));
            format!(
                "{{ distribution = \"empirical\", tail = {tail}, percentiles = [\n{}] }}",
                points.collect::<String>()
            )
        }
        other => format!("{{ distribution = \"log-normal\", mean = \"{}\", cv = 0.25 }}", short(other.mean())),
    }
}
