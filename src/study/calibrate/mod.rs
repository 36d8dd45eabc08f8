//! From measurements to a machine profile, by fitting the simulator's own parameters to them.

mod least_squares;
mod parameters;
mod predict;

pub use predict::{Comparison, Evidence};

use serde::Serialize;

use crate::base::error::Result;
use crate::base::units::{BLOCK_BYTES, Nanos, rounded};
use crate::engine::config::{Latency, Machine, Percentile};
use crate::import::measurements::{FioJob, Measurements};
use parameters::{BANDWIDTH, IOPS, LATENCY, PER_BLOCK, PER_CONCURRENT_READ, Parameter, SEQUENTIAL};
use predict::Bench;

/// Parameters are fitted as logarithms. Before any data, each is known to within a factor of e to this power.
const PRIOR_WIDTH: f64 = 2.0;
/// A parameter is settled if the data gives it to within a factor of e to this power.
const SETTLED: f64 = 0.4;
/// The caps and `per_concurrent_read` describe saturation, so the slots only need to be enough.
pub const QUEUE_DEPTH: u32 = 256;
const SHAPE_PERCENTILES: [f64; 7] = [1.0, 10.0, 30.0, 50.0, 70.0, 90.0, 99.0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Settled,
    /// The measurements depend on it, but other values would fit about as well.
    Unsettled,
    /// No measurement depends on it, so the profile leaves it at its default.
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

/// `tick` hears of each trial of a machine.
pub fn calibrate(measurements: &Measurements, tick: &dyn Fn()) -> Result<Calibration> {
    let (bench, parameters) = (Bench::new(measurements)?, parameters::all());
    let starts = starting_values(measurements, &parameters);
    let mut blank = Machine::default();
    (blank.device.latency, blank.device.queue_depth) = (latency_shape(measurements), QUEUE_DEPTH);
    let value = |n: usize, log: f64| {
        starts[n].map(|start| (start * libm::exp(log)).min(if n == BANDWIDTH { 1e13 } else { 1e9 }))
    };
    let machine_with = |value: &dyn Fn(usize) -> Option<f64>| {
        let mut machine = blank.clone();
        for (n, parameter) in parameters.iter().enumerate() {
            value(n).into_iter().for_each(|value| (parameter.set)(&mut machine, value));
        }
        machine
    };
    let solution = least_squares::solve(parameters.len(), PRIOR_WIDTH, &|logs| {
        tick();
        let comparisons = bench.compare(&machine_with(&|n| value(n, logs[n])))?;
        Ok(comparisons.iter().flat_map(Comparison::residuals).collect())
    })?;

    // The report is of the profile as it is written: rounded, and without what was not measured.
    let is_kept = |n: usize| solution.matters[n] || n == LATENCY;
    let written = |n: usize| value(n, solution.values[n]).filter(|_| is_kept(n)).map(|value| rounded(value, 3));
    let machine = machine_with(&written);
    let describe = |(n, parameter): (usize, &Parameter)| Fitted {
        section: parameter.section,
        key: parameter.key,
        toml: if n == LATENCY {
            latency_toml(&machine.device.latency)
        } else {
            written(n).map(parameter.toml).unwrap_or_default()
        },
        standing: match solution.errors[n] {
            _ if !solution.matters[n] => Standing::Unmeasured,
            ..SETTLED => Standing::Settled,
            _ => Standing::Unsettled,
        },
        within: rounded(libm::exp(solution.errors[n]), 3),
    };
    Ok(Calibration {
        parameters: parameters.iter().enumerate().map(describe).collect(),
        comparisons: bench.compare(&machine)?,
        machine,
    })
}

/// Each timed run, as predicted by a profile that was fitted without any run of its trace.
pub fn cross_validate(measurements: &Measurements, tick: &dyn Fn()) -> Result<Vec<Comparison>> {
    let mut names: Vec<&str> = measurements.runs.iter().map(|run| run.trace_name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let mut predicted = Vec::new();
    for name in names {
        let mut others = measurements.clone();
        let runs = others.runs.extract_if(.., |run| run.trace_name == name).collect();
        let machine = calibrate(&others, tick)?.machine;
        predicted.extend(Bench::new(&Measurements { runs, ..Measurements::default() })?.compare(&machine)?);
    }
    Ok(predicted)
}

/// The fio job that is closest to a single read at an idle device.
fn lightest(measurements: &Measurements, sequential: bool) -> Option<&FioJob> {
    measurements.fio.iter().filter(|job| job.sequential == sequential).min_by_key(|job| (job.depth, job.blocks))
}

/// `None` holds a parameter out of the fit.
fn starting_values(measurements: &Measurements, parameters: &[Parameter]) -> Vec<Option<f64>> {
    let mut starts: Vec<_> = parameters.iter().map(|parameter| Some(parameter.prior)).collect();
    let explained = measurements.explained.iter().find_map(predict::device_read_nanos);
    let unprefetched = measurements.runs.iter().filter(|run| !run.prefetch).filter_map(|run| {
        let blocks: crate::base::block_set::BlockSet = run.trace.blocks.iter().copied().collect();
        Some(run.io_wait_ms? * 1e6 / blocks.len() as f64).filter(|nanos| *nanos > 0.0)
    });
    let from_fio = lightest(measurements, false).map(|job| job.completion);
    let latency = from_fio.or(explained).or(unprefetched.reduce(f64::min)).unwrap_or(parameters[LATENCY].prior);
    starts[LATENCY] = Some(latency);
    let ascends = |blocks: &[u32]| 2 * blocks.windows(2).filter(|pair| pair[1] == pair[0] + 1).count() > blocks.len();
    let has_ascending_run = measurements.runs.iter().any(|run| !run.prefetch && ascends(&run.trace.blocks));
    starts[SEQUENTIAL] =
        lightest(measurements, true).map(|job| job.completion).or(has_ascending_run.then_some(0.7 * latency));
    starts[PER_BLOCK] = Some(parameters[PER_BLOCK].prior.min(latency / 10.0));
    starts[PER_CONCURRENT_READ] = Some(latency / 100.0);
    // A cap can only be found by running into it, so each starts just under the most that fio reached.
    let most = |rate: fn(&FioJob) -> f64| {
        let deep = measurements.fio.iter().any(|job| job.depth > 1);
        measurements.fio.iter().map(rate).reduce(f64::max).filter(|_| deep).map(|most| 0.98 * most)
    };
    starts[IOPS] = most(|job| job.iops);
    let has_large_reads = measurements.fio.iter().any(|job| job.blocks > 1 && job.depth > 1);
    starts[BANDWIDTH] = most(|job| job.iops * (u64::from(job.blocks) * BLOCK_BYTES) as f64).filter(|_| has_large_reads);
    starts
}

/// The distribution's shape comes straight from fio. Only its scale is fitted.
fn latency_shape(measurements: &Measurements) -> Latency {
    let measured = lightest(measurements, false).into_iter().flat_map(|job| &job.percentiles);
    let points = measured.filter(|(at, nanos)| SHAPE_PERCENTILES.contains(at) && (1.0..1e10).contains(nanos));
    let percentiles: Vec<_> =
        points.map(|(at, nanos)| Percentile { at: *at, latency: Nanos::from_f64(*nanos) }).collect();
    let is_whole = percentiles.len() == SHAPE_PERCENTILES.len();
    let empirical = Latency::Empirical { percentiles, tail: 3.0 };
    if is_whole && empirical.check().is_ok() { empirical } else { Latency::log_normal(Nanos(100_000), 0.25) }
}

fn latency_toml(latency: &Latency) -> String {
    let short = |nanos: f64| Nanos::from_f64(rounded(nanos, 3));
    match latency {
        Latency::Empirical { percentiles, tail } => {
            let point = |point: &Percentile| {
                format!("    {{ at = {}, latency = \"{}\" }},\n", point.at, short(point.latency.as_f64()))
            };
            let points: String = percentiles.iter().map(point).collect();
            format!("{{ distribution = \"empirical\", tail = {tail}, percentiles = [\n{points}] }}")
        }
        other => format!("{{ distribution = \"log-normal\", mean = \"{}\", cv = 0.25 }}", short(other.mean())),
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Errors {
    pub count: usize,
    pub median: f64,
    pub p90: f64,
    pub worst: f64,
}

impl Errors {
    /// Of |predicted / measured - 1|.
    pub fn of<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> Option<Self> {
        use statrs::statistics::{Data, OrderStatistics};
        let errors: Vec<f64> = comparisons.map(Comparison::error).collect();
        let (count, mut data) = (errors.len(), Data::new(errors));
        (count > 0).then(|| Self {
            count,
            median: data.median(),
            p90: data.percentile(90),
            worst: data.percentile(100),
        })
    }
}
