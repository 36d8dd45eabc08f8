//! From measurements to a machine profile, by fitting the simulator's own parameters to them.

mod errors;
mod fit;
mod least_squares;
pub mod measurements;
mod miniature;
mod parameters;
mod predict;
mod prepared_run;
mod slopes;
mod start;
mod structure;
pub mod survey;

pub use errors::{Directions, Errors, by_io_path};
pub use predict::{Comparison, Evidence};

use std::sync::Arc;

use serde::Serialize;

use crate::base::error::Result;
use crate::base::units::{Nanos, rounded};
use crate::engine::config::{Latency, Machine};
use crate::scenario::Loader;
use fit::Fit;
use measurements::{Measurements, Occasion};
use parameters::{INTERRUPT, LATENCY, PER_BATCHED_READ, Parameter};
use predict::Predictor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Settled,
    /// The measurements depend on it, but other values would fit about as well. It is held near its prior.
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
    /// The value that it is held near, if it is.
    pub prior: Option<String>,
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
        let (parameters, machine, predictor) = self.find_machine(measurements)?;
        Ok(Calibration { parameters, comparisons: predictor.compare(&machine)?, machine })
    }

    fn find_machine<'m>(&self, measurements: &'m Measurements) -> Result<(Vec<Fitted>, Machine, Predictor<'m>)> {
        let predictor = Predictor::new(measurements, self.loader)?;
        let blank = start::blank_machine(measurements, self.known, self.loader)?;
        let parameters = parameters::all(&blank.cpu);
        let fit = self.best_fit(measurements, &predictor, &parameters, &blank)?;

        // Report on the profile as it will be written: rounded, and without the parameters that nothing measured.
        let written = |n: usize| match fit.search.matters(n) || [LATENCY, PER_BATCHED_READ].contains(&n) {
            true => fit.value(n).map(|value| rounded(value, 3)),
            false => parameters[n].estimate,
        };
        let (machine, errors) = (fit.machine(written), fit.search.errors());
        let describe = |(n, parameter): (usize, &Parameter)| Fitted {
            section: parameter.section,
            key: parameter.key,
            toml: match n {
                LATENCY => latency_toml(&machine.device.latency),
                _ => written(n).map(parameter.toml).unwrap_or_default(),
            },
            prior: fit.starts[n].filter(|_| fit.is_held(n)).map(|start| (parameter.toml)(rounded(start.prior, 3))),
            standing: match fit.search.matters(n) {
                false => Standing::Unmeasured,
                true if fit.is_held(n) || !Fit::is_settled(errors[n]) => Standing::Unsettled,
                true => Standing::Settled,
            },
            within: rounded(libm::exp(if fit.is_held(n) { libm::log(parameter.spread) } else { errors[n] }), 3),
        };
        let is_of_batches = |n: usize| n == PER_BATCHED_READ || parameters[n].key == INTERRUPT;
        let applies = |(n, _): &(usize, &Parameter)| fit.serves_in_batches() || !is_of_batches(*n);
        let fitted = parameters.iter().enumerate().filter(applies).map(describe).collect();
        Ok((fitted, machine, predictor))
    }

    /// A device serves reads side by side, unless one that serves them in batches fits clearly better.
    fn best_fit<'f>(
        &'f self,
        measurements: &Measurements,
        predictor: &Predictor,
        parameters: &'f [Parameter],
        blank: &Machine,
    ) -> Result<Fit<'f>> {
        let begin =
            |starts| Fit::new(parameters, starts, blank.clone(), measurements.count(), self.progress).begun(predictor);
        let finish = |fit: Fit<'f>| {
            let choices = structure::open_choices(measurements, self.known, fit.serves_in_batches());
            fit.finished(predictor, &choices)
        };
        let starts = start::all(measurements, predictor, parameters, blank)?;
        let batched = start::in_batches(measurements, parameters, &starts).map(begin).transpose()?;
        let side_by_side = begin(starts)?;
        // Most of the time goes into finishing a fit, so that is done only for batches that begin well.
        let batched =
            batched.filter(|batched| batched.has_better_device_than(&side_by_side)).map(finish).transpose()?;
        let side_by_side = finish(side_by_side)?;
        Ok(batched.filter(|batched| batched.has_better_device_than(&side_by_side)).unwrap_or(side_by_side))
    }

    /// Each timed run, as predicted by a profile that was fitted without any run of its table. Warm repeats are only fitted.
    pub fn cross_validate(&self, measurements: &Measurements) -> Result<Vec<Comparison>> {
        let names: std::collections::BTreeSet<&str> = measurements.runs.iter().map(|run| run.name.as_str()).collect();
        let mut predicted = Vec::new();
        for name in names {
            let mut others = measurements.clone();
            let runs = others.runs.extract_if(.., |run| run.name == name);
            let runs = runs.filter(|run| run.occasion != Occasion::Again).collect();
            others.runs.retain(|run| run.outer.as_deref() != Some(name));
            let held_out = Measurements { runs, ..Measurements::default() };
            predicted.extend(self.predict(&held_out, &self.find_machine(&others)?.1)?);
        }
        Ok(predicted)
    }

    pub fn predict(&self, measurements: &Measurements, machine: &Machine) -> Result<Vec<Comparison>> {
        Predictor::new(measurements, self.loader)?.compare(machine)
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
        Latency::LogNormal(spread) => {
            format!("{{ distribution = \"log-normal\", mean = \"{}\", cv = {} }}", short(latency.mean()), spread.cv)
        }
    }
}
