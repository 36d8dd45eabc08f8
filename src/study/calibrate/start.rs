//! Where the search for a machine begins.

use super::Known;
use super::measurements::{ExplainedScan, FioJob, Measurements};
use super::parameters::{BANDWIDTH, IOPS, LATENCY, PER_BLOCK, PER_CONCURRENT_READ, Parameter, SEQUENTIAL};
use super::predict::Predictor;
use crate::base::error::{Error, Result};
use crate::base::units::{BLOCK_BYTES, Nanos};
use crate::engine::config::{DeviceSettings, Latency, Machine, Percentile};
use crate::scenario::{Loader, Scenario};

/// The caps and `per_concurrent_read` describe saturation, so the queue only needs to be deep enough not to matter.
const QUEUE_DEPTH: u32 = 256;
/// Only timings of whole queries separate these costs from the others of a row or a read.
const OF_WHOLE_QUERIES: [&str; 8] = [
    "per_query",
    "index_fetch",
    "cold_page",
    "per_leaf",
    "cold_leaf",
    "read_call",
    "backend_signal",
    "idle_core_wakeup",
];
const SHAPE_PERCENTILES: [f64; 7] = [1.0, 10.0, 30.0, 50.0, 70.0, 90.0, 99.0];

/// The artificial delay that replaced the device, if every timed run had the same one.
fn delay(measurements: &Measurements) -> Option<Nanos> {
    measurements.runs.first()?.delay
}

/// A machine with the default CPU costs, and a device of the right shape but not yet the right size.
pub fn blank_machine(measurements: &Measurements, known: Known, loader: &Loader) -> Result<Machine> {
    if let Some(other) = measurements.runs.iter().find(|run| run.delay != delay(measurements)) {
        return Err(Error::new(format!(
            "{}: `delay_us` differs from the first run's; fit each disk by itself",
            other.location
        )));
    }
    let typical = Scenario::default().point(loader)?.setup.machine;
    let mut machine = Machine { cpu: typical.cpu, ..Machine::default() };
    let delay = delay(measurements);
    machine.device.latency = delay.map_or_else(|| latency_shape(measurements), Latency::Constant);
    machine.device.queue_depth = if delay.is_some() { DeviceSettings::UNLIMITED_DEPTH } else { QUEUE_DEPTH };
    machine.cpu.cores = known.cores;
    machine.kernel.read_ahead = known.read_ahead.unwrap_or(machine.kernel.read_ahead);
    Ok(machine)
}

/// The machines to try, the likeliest first. They differ in their cores, read-ahead and worker pool, which only timings
/// of whole queries reveal.
pub fn candidates(blank: &Machine, measurements: &Measurements, known: Known) -> Vec<Machine> {
    let mut machines = vec![blank.clone()];
    let mut vary = |is_open: bool, values: usize, set: &dyn Fn(&mut Machine, usize)| {
        if is_open {
            machines = machines.iter().flat_map(|machine| vec![machine.clone(); values]).collect();
            machines.iter_mut().enumerate().for_each(|(n, machine)| set(machine, n % values));
        }
    };
    let has_queries = measurements.runs.iter().any(|run| run.per_item.is_none());
    let is_buffered = has_queries && delay(measurements).is_none();
    let has_pool = measurements.runs.iter().any(|run| run.scenario.postgres.io_min_workers.is_some());
    vary(has_queries && known.cores.is_none(), 3, &|machine, n| machine.cpu.cores = [Some(2), Some(4), None][n]);
    vary(is_buffered && known.read_ahead.is_none(), 3, &|machine, n| {
        machine.kernel.read_ahead = [512, 128, 4096][n] << 10
    });
    vary(has_pool, 3, &|machine, n| machine.cpu.leftover_io_workers = [1, 0, 2][n]);
    machines
}

/// The fio job that is closest to a single read at an idle device.
fn lightest(measurements: &Measurements, sequential: bool) -> Option<&FioJob> {
    measurements.fio.iter().filter(|job| job.sequential == sequential).min_by_key(|job| (job.depth, job.blocks))
}

/// Each parameter's starting value. `None` keeps it out of the fit.
pub fn values(measurements: &Measurements, predictor: &Predictor, parameters: &[Parameter]) -> Vec<Option<f64>> {
    let has_queries = measurements.runs.iter().any(|run| run.per_item.is_none());
    let is_free = |parameter: &Parameter| has_queries || !OF_WHOLE_QUERIES.contains(&parameter.key);
    let mut starts: Vec<_> = parameters.iter().map(|parameter| is_free(parameter).then_some(parameter.prior)).collect();
    if delay(measurements).is_some() {
        starts[..=BANDWIDTH].fill(None);
        return starts;
    }
    let explained = measurements.explained.iter().filter_map(ExplainedScan::device_read_nanos).reduce(f64::max);
    // At a greater depth the latency includes queueing, so the interval between completions is used instead.
    let from_fio = lightest(measurements, false).map(|job| job.completion / f64::from(job.depth).sqrt());
    let latency = from_fio.or(explained).or(predictor.plain_read_nanos()).unwrap_or(parameters[LATENCY].prior);
    starts[LATENCY] = Some(latency);
    let from_runs = predictor.has_ascending_plain_run().then_some(0.7 * latency);
    starts[SEQUENTIAL] = lightest(measurements, true).map(|job| job.completion / f64::from(job.depth)).or(from_runs);
    starts[PER_BLOCK] = Some(parameters[PER_BLOCK].prior.min(latency / 10.0));
    starts[PER_CONCURRENT_READ] = Some(latency / 100.0);
    // The fit feels a cap only where it binds, so each starts just under the highest rate that a deep job reached.
    let deep =
        |is_large: bool| measurements.fio.iter().filter(move |job| job.depth > 1 && (job.blocks > 1) == is_large);
    let most = |rate: fn(&FioJob) -> f64| measurements.fio.iter().map(rate).fold(0.0, f64::max) * 0.98;
    starts[IOPS] = deep(false).next().map(|_| most(|job| job.iops));
    starts[BANDWIDTH] = deep(true).next().map(|_| most(|job| job.iops * (u64::from(job.blocks) * BLOCK_BYTES) as f64));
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
