//! What a machine would have measured, beside what the real one did.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::base::random::Seed;
use crate::base::settings::{Value, Values};
use crate::base::units::Nanos;
use crate::engine::config::Machine;
use crate::engine::{self, Detail, Setup, load_test};
use crate::import::measurements::{ExplainedScan, FioJob, Measurements, TimedRun};
use crate::policy::rules::Start;
use crate::policy::{Overrides, PolicyFactory, PolicySpec, Rules, Version18};
use crate::workload::{Cache, Index, IndexSpec, Table, Workload};

/// A read that EXPLAIN shows as faster than this came from the kernel's cache.
const KERNEL_CACHE_NANOS: f64 = 15_000.0;
const ENTRIES_PER_LEAF: f64 = 366.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    TimedRun,
    Fio,
    Explain,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub evidence: Evidence,
    /// The trace, fio job or EXPLAIN file.
    pub name: String,
    pub setting: String,
    pub measured_ms: f64,
    pub predicted_ms: f64,
    /// How well a secondary figure agrees, in standard errors. It guides the fit, and is not reported.
    #[serde(skip)]
    pub secondary: f64,
}

impl Comparison {
    pub fn error(&self) -> f64 {
        (self.predicted_ms / self.measured_ms - 1.0).abs()
    }

    /// In standard errors. A real stream's time is what we are after, so it weighs most.
    pub fn residuals(&self) -> [f64; 2] {
        let noise = if self.evidence == Evidence::TimedRun { 0.05 } else { 0.1 };
        [libm::log(self.predicted_ms.max(1e-9) / self.measured_ms) / noise, self.secondary]
    }
}

/// The measurements, with each trace built as the probe scans it: one batch, and no index page to read.
pub struct Bench<'a> {
    measurements: &'a Measurements,
    indexes: HashMap<u64, Arc<Index>>,
}

impl<'a> Bench<'a> {
    pub fn new(measurements: &'a Measurements) -> Result<Self> {
        let mut indexes = HashMap::new();
        for run in &measurements.runs {
            if let Entry::Vacant(place) = indexes.entry(run.trace.digest) {
                let mut values = Values::defaults(IndexSpec::SETTINGS);
                values.set("items_per_leaf", Value::Count(run.trace.blocks.len() as u64));
                let spec = IndexSpec::traced(run.trace.clone(), &values);
                let spec =
                    spec.map_err(|conflict| Error::new(format!("trace `{}`: {}", run.trace_name, conflict.cause)))?;
                place.insert(spec.build(Seed(1)).into());
            }
        }
        Ok(Self { measurements, indexes })
    }

    pub fn compare(&self, machine: &Machine) -> Result<Vec<Comparison>> {
        let Measurements { fio, explained, runs } = self.measurements;
        let mut all = crate::study::sweep::try_each(runs.len(), |run| self.timed_run(machine, &runs[run]))?;
        all.extend(fio.iter().map(|job| fio_job(machine, job)));
        all.extend(explained.iter().flat_map(|scan| explained_scan(machine, scan)));
        Ok(all)
    }

    fn timed_run(&self, machine: &Machine, run: &TimedRun) -> Result<Comparison> {
        let mut setup = Setup { machine: machine.clone(), postgres: run.postgres.clone(), ..Setup::default() };
        setup.machine.cpu.per_tuple = run.per_item;
        let rules = Rules { start: if run.prefetch { Start::Immediately } else { Start::Never }, ..Rules::default() };
        let factory = PolicyFactory::Policy(Arc::new(|| Box::new(Version18)));
        let spec = PolicySpec { name: String::new(), factory, rules, overrides: Overrides::default() };
        let index = &self.indexes[&run.trace.digest];
        let main = Table { index: index.clone(), cache: Cache::of_whole_index(index).into() };
        let workload = &Workload { main, clients: Vec::new() };
        let metrics = engine::simulate(&setup, workload, &spec, Detail::Counters)?.metrics;
        let depth =
            if run.prefetch { format!("concurrency {}", run.postgres.effective_io_concurrency) } else { "off".into() };
        Ok(Comparison {
            evidence: Evidence::TimedRun,
            name: run.trace_name.clone(),
            setting: format!("{}, {depth}, {} an item", run.postgres.io_method.word(), run.per_item),
            measured_ms: run.elapsed_ms,
            predicted_ms: metrics.elapsed_ms,
            // The split between I/O time and the rest tells hand-offs from waits.
            secondary: run.io_wait_ms.map_or(0.0, |measured| (metrics.io_time_ms - measured) / run.elapsed_ms / 0.3),
        })
    }
}

fn fio_job(machine: &Machine, job: &FioJob) -> Comparison {
    let load = load_test::run(machine, job.blocks, job.depth, job.sequential);
    Comparison {
        evidence: Evidence::Fio,
        name: job.name.clone(),
        setting: format!("time for each {} kB read at depth {}", 8 * job.blocks, job.depth),
        measured_ms: 1e3 / job.iops,
        predicted_ms: load.time_per_read / 1e6,
        secondary: if job.submission > 0.0 { libm::log(load.submission.max(1.0) / job.submission) / 0.2 } else { 0.0 },
    }
}

/// The mean time of a read, if the scan read from the device.
pub fn device_read_nanos(scan: &ExplainedScan) -> Option<f64> {
    Some(scan.io_ms * 1e6 / scan.reads).filter(|nanos| scan.reads > 0.0 && *nanos >= KERNEL_CACHE_NANOS)
}

/// A scan without prefetching does one thing at a time, so its times are plain sums.
fn explained_scan(machine: &Machine, scan: &ExplainedScan) -> Vec<Comparison> {
    let cpu = &machine.cpu;
    let comparison = |setting: &str, measured_ms: f64, nanos: f64| {
        let (name, setting) = (scan.name.clone(), setting.to_owned());
        Comparison {
            evidence: Evidence::Explain,
            name,
            setting,
            measured_ms,
            predicted_ms: nanos / 1e6,
            secondary: 0.0,
        }
    };
    let per_row = cpu.per_tuple.as_f64() + cpu.per_leaf.as_f64() / ENTRIES_PER_LEAF;
    let computing = scan.rows * per_row + (scan.hits + scan.reads) * cpu.buffer_hit.as_f64();
    let per_read = match device_read_nanos(scan) {
        Some(_) => {
            Nanos::as_f64(cpu.device_submit + cpu.idle_device_submit + cpu.device_wakeup)
                + machine.device.latency.mean()
        }
        None => cpu.copy_block.as_f64(),
    };
    let reading = (scan.reads > 0.0)
        .then(|| comparison("I/O time", scan.io_ms, scan.reads * (cpu.read_call.as_f64() + per_read)));
    reading.into_iter().chain([comparison("time outside I/O", scan.elapsed_ms - scan.io_ms, computing)]).collect()
}
