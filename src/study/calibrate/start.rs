//! Where the search for a machine begins.

use super::Known;
use super::measurements::{ExplainedScan, FioJob, Measurements, Occasion};
use super::parameters::{
    BANDWIDTH, INTERRUPT, IOPS, LATENCY, LATENCY_SPREAD, PER_BATCHED_READ, PER_BLOCK, PER_CONCURRENT_READ, Parameter,
    SEQUENTIAL, machine_with, number_of,
};
use super::predict::Predictor;
use super::prepared_run::PreparedRun;
use crate::base::error::{Error, Result};
use crate::base::parallel::try_each;
use crate::base::units::{BLOCK_BYTES, Nanos};
use crate::engine::config::{DeviceSettings, Latency, Machine, Percentile};
use crate::scenario::{Loader, Scenario};

/// The caps and `per_concurrent_read` describe saturation, so the queue only needs to be deep enough not to matter.
const QUEUE_DEPTH: u32 = 256;
/// Only timings of whole queries separate these costs from the others of a row or a read.
const OF_WHOLE_QUERIES: [&str; 10] = [
    "per_query",
    "index_fetch",
    "bitmap_fetch",
    "bitmap_page",
    "cold_page",
    "per_leaf",
    "cold_leaf",
    "read_call",
    "backend_signal",
    "idle_core_wakeup",
];
/// The latencies that are tried where no measurement states one, over the usual latency.
const LATENCY_FACTORS: [f64; 11] = [0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];
const LARGE_READ_BYTES: f64 = 1.5 * BLOCK_BYTES as f64;
const SHAPE_PERCENTILES: [f64; 7] = [1.0, 10.0, 30.0, 50.0, 70.0, 90.0, 99.0];

#[derive(Clone, Copy)]
pub struct Start {
    pub prior: f64,
    /// The value cannot lie below that, as a cap cannot lie below a rate that fio has reached.
    pub is_floor: bool,
}

impl Start {
    fn at(prior: f64) -> Self {
        Self { prior, is_floor: false }
    }
}

/// A machine with the default CPU costs, and a device of the right shape but not yet the right size.
pub fn blank_machine(measurements: &Measurements, known: Known, loader: &Loader) -> Result<Machine> {
    if let Some(other) = measurements.runs.iter().find(|run| run.delay != measurements.delay()) {
        return Err(Error::new(format!(
            "{}: `delay_us` differs from the first run's; fit each disk by itself",
            other.location
        )));
    }
    let typical = Scenario::default().point(loader)?.setup.machine;
    let mut machine = Machine { cpu: typical.cpu, ..Machine::default() };
    let delay = measurements.delay();
    machine.device.latency = delay.map_or_else(|| latency_shape(measurements), Latency::Constant);
    machine.device.queue_depth = if delay.is_some() { DeviceSettings::UNLIMITED_DEPTH } else { QUEUE_DEPTH };
    machine.cpu.cores = known.cores;
    machine.kernel.read_ahead = known.read_ahead.unwrap_or(machine.kernel.read_ahead);
    Ok(machine)
}

/// The fio job that is closest to a single read at an idle device.
fn lightest(measurements: &Measurements, sequential: bool) -> Option<&FioJob> {
    measurements.fio.iter().filter(|job| job.sequential == sequential).min_by_key(|job| (job.depth, job.blocks))
}

/// Each parameter's start. `None` keeps it out of the fit.
pub fn all(
    measurements: &Measurements,
    predictor: &Predictor,
    parameters: &[Parameter],
    blank: &Machine,
) -> Result<Vec<Option<Start>>> {
    let has_restarts = measurements.runs.iter().any(|run| run.occasion == Occasion::AfterRestart);
    let is_free = |parameter: &Parameter| match parameter.key {
        "fresh_buffer" | "map_buffer" => has_restarts,
        INTERRUPT => false,
        key => measurements.has_queries() || !OF_WHOLE_QUERIES.contains(&key),
    };
    let mut starts: Vec<_> =
        parameters.iter().map(|parameter| is_free(parameter).then(|| Start::at(parameter.prior))).collect();
    starts[LATENCY_SPREAD]
        .take_if(|_| !matches!(blank.device.latency, Latency::LogNormal(_)) || measurements.runs.is_empty());
    starts[SEQUENTIAL..=BANDWIDTH].fill(None);
    if measurements.delay().is_some() {
        starts[LATENCY] = None;
        return Ok(starts);
    }
    let machine_at = |starts: &[Option<Start>]| machine_with(blank, parameters, |n| starts[n].map(|start| start.prior));
    [starts[IOPS], starts[BANDWIDTH]] = caps(measurements, predictor, &machine_at(&starts))?;
    let has_ascending_run = predictor.runs().iter().any(PreparedRun::ascends_plainly);
    let with_latency = |latency: f64| {
        let mut starts = starts.clone();
        let sequential = lightest(measurements, true).map(|job| job.completion / f64::from(job.depth));
        starts[LATENCY] = Some(Start::at(latency));
        starts[SEQUENTIAL] = sequential.or(has_ascending_run.then_some(0.7 * latency)).map(Start::at);
        starts[PER_BLOCK] = Some(Start::at(parameters[PER_BLOCK].prior.clamp(latency / 200.0, latency / 10.0)));
        starts[PER_CONCURRENT_READ] = Some(Start::at(latency / 100.0));
        starts
    };
    if let Some(latency) = stated_latency(measurements, predictor) {
        return Ok(with_latency(latency));
    }
    let misfit = |factor: f64| {
        let residuals = predictor.residuals(&machine_at(&with_latency(factor * parameters[LATENCY].prior)), None)?;
        // Where the latency makes no difference, the usual one is taken.
        Ok((residuals.iter().map(|[time, _]| time.abs()).sum::<f64>() + libm::log(factor).abs(), factor))
    };
    let tried = LATENCY_FACTORS.into_iter().map(misfit).collect::<Result<Vec<_>>>()?;
    let best = tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, factor)| factor);
    Ok(with_latency(best * parameters[LATENCY].prior))
}

/// The same for a device that serves reads in batches. Its pace then sets the highest rates, so it needs no caps.
///
/// Only timed runs can show batches. fio gives the same rates on a device whose reads slow each other down.
pub fn in_batches(
    measurements: &Measurements,
    parameters: &[Parameter],
    starts: &[Option<Start>],
) -> Option<Vec<Option<Start>>> {
    let highest_rate = starts[IOPS].filter(|_| !measurements.runs.is_empty())?.prior;
    let mut batched = starts.to_vec();
    batched[PER_BATCHED_READ] = Some(Start::at(1e9 / highest_rate));
    [batched[PER_CONCURRENT_READ], batched[IOPS], batched[BANDWIDTH]] = [None; 3];
    let interrupt = number_of(parameters, INTERRUPT);
    batched[interrupt] = measurements.has_queries().then(|| Start::at(parameters[interrupt].prior));
    Some(batched)
}

/// The time of one read, if a measurement has it.
fn stated_latency(measurements: &Measurements, predictor: &Predictor) -> Option<f64> {
    // At a greater depth the latency includes queueing, so the interval between completions is used instead.
    let from_fio = lightest(measurements, false).map(|job| job.completion / f64::from(job.depth).sqrt());
    let explained = measurements.explained.iter().filter_map(ExplainedScan::device_read_nanos).reduce(f64::max);
    let from_runs = predictor.runs().iter().filter_map(PreparedRun::plain_read_nanos).filter(|nanos| *nanos > 0.0);
    from_fio.or(explained).or(from_runs.reduce(f64::max))
}

/// Those on reads and on bytes. The fit feels a cap only where it binds, so each starts just under the highest rate
/// that was reached.
fn caps(measurements: &Measurements, predictor: &Predictor, machine: &Machine) -> Result<[Option<Start>; 2]> {
    let rates_of = |run: &PreparedRun| {
        let (predicted, seconds) = (run.estimate(machine)?, run.timed.elapsed_ms / 1e3);
        Ok(Rates { reads: predicted.device_reads / seconds, bytes: predicted.device_bytes / seconds })
    };
    let of_runs = try_each(predictor.runs().len(), |n| rates_of(&predictor.runs()[n]))?;
    let of_job =
        |job: &FioJob| Rates { reads: job.iops, bytes: job.iops * (u64::from(job.blocks) * BLOCK_BYTES) as f64 };
    let of_jobs: Vec<Rates> = measurements.fio.iter().map(of_job).collect();
    let cap = |rate: fn(&Rates) -> f64, shows_cap: fn(&Rates) -> bool| {
        let highest = |all: &[Rates]| all.iter().copied().max_by(|a, b| rate(a).total_cmp(&rate(b)));
        let has_deep_job = measurements.fio.iter().any(|job| job.depth > 1 && shows_cap(&of_job(job)));
        let fastest = highest(if has_deep_job { &of_jobs } else { &of_runs }).filter(|rates| rate(rates) > 0.0)?;
        Some((fastest, Start { prior: 0.98 * rate(&fastest), is_floor: has_deep_job }))
    };
    let on_reads = cap(|rates| rates.reads, |rates| !rates.are_of_large_reads());
    // A volume that holds single blocks back does so by their number.
    let on_bytes = cap(|rates| rates.bytes, Rates::are_of_large_reads)
        .filter(|(fastest, start)| start.is_floor || fastest.are_of_large_reads());
    Ok([on_reads, on_bytes].map(|cap| cap.map(|(_, start)| start)))
}

/// For each second.
#[derive(Clone, Copy)]
struct Rates {
    reads: f64,
    bytes: f64,
}

impl Rates {
    fn are_of_large_reads(&self) -> bool {
        self.bytes > LARGE_READ_BYTES * self.reads
    }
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
