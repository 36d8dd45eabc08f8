//! Predicts each measurement on a simulated machine, and compares it with the real one.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::measurements::{ExplainedScan, FioJob, Measurements, TimedRun};
use crate::base::block_set::BlockSet;
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::base::units::Nanos;
use crate::engine::config::{IoMethod, Machine, Postgres};
use crate::engine::{self, Detail, Metrics, Setup, load_test};
use crate::policy::rules::Start;
use crate::postgres::plan::ENTRIES_PER_LEAF;
use crate::scenario::{Loader, Point};
use crate::study::workloads;
use crate::workload::{Trace, Workload};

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
    #[serde(skip)]
    pub run: Option<RunKind>,
    /// How well a secondary figure agrees, in standard errors. It guides the fit, and is not reported.
    #[serde(skip)]
    pub secondary: f64,
}

/// What sets a timed run apart from others.
#[derive(Clone, Debug)]
pub struct RunKind {
    /// Equal for runs that differ only in how they prefetch.
    pub query: String,
    /// Such as "direct worker".
    pub io_path: String,
    pub prefetches: bool,
    pub reads: bool,
}

impl RunKind {
    fn of(run: &TimedRun, point: &Point, postgres: &Postgres, metrics: &Metrics) -> Self {
        let buffering = if postgres.direct_io { "direct" } else { "buffered" };
        Self {
            query: format!("{:?}", (&run.scenario.main, &run.scenario.joins, buffering, run.per_row, run.per_item)),
            io_path: format!("{buffering} {}", postgres.io_method.word()),
            prefetches: point.policies[0].rules.start != Start::Never,
            reads: metrics.explained_reads() > 0,
        }
    }
}

impl Comparison {
    pub fn error(&self) -> f64 {
        (self.predicted_ms / self.measured_ms - 1.0).abs()
    }

    /// The residuals are in standard errors. The time of a real stream matters most, so it has the greatest weight.
    fn residuals(&self) -> [f64; 2] {
        let noise = match &self.run {
            // Few runs read nothing, but they alone tell the cost of rows and hits from that of reads.
            Some(run) if !run.reads => 0.03,
            Some(_) => 0.05,
            None => 0.1,
        };
        [libm::log(self.predicted_ms.max(1e-9) / self.measured_ms) / noise, self.secondary]
    }
}

/// The measurements, with each timed run ready to simulate.
pub struct Predictor<'a> {
    measurements: &'a Measurements,
    runs: Vec<(&'a TimedRun, Point, Arc<Workload>)>,
}

impl<'a> Predictor<'a> {
    pub fn new(measurements: &'a Measurements, loader: &Loader) -> Result<Self> {
        let (mut built, mut runs) = (HashMap::new(), Vec::new());
        for run in &measurements.runs {
            let point = run.scenario.point(loader).map_err(|error| error.at_location(&run.location))?;
            let workload = match built.entry((point.workload_keys(0), format!("{:?}", run.scenario.joins))) {
                Entry::Occupied(found) => Arc::clone(found.get()),
                Entry::Vacant(entry) => entry.insert(Arc::new(workloads::build(&point, 0))).clone(),
            };
            runs.push((run, point, workload));
        }
        Ok(Self { measurements, runs })
    }

    /// The same without the runs in which workers or kernel threads read, if there are runs of both kinds.
    pub fn without_hand_offs(&self) -> Option<Self> {
        let works_alone = |point: &Point| {
            let Postgres { io_method, direct_io, .. } = point.setup(0).postgres;
            let submits_itself = io_method == IoMethod::Sync || io_method == IoMethod::IoUring && direct_io;
            submits_itself || point.policies[0].rules.start == Start::Never
        };
        let runs: Vec<_> = self.runs.iter().filter(|(_, point, _)| works_alone(point)).cloned().collect();
        (1..self.runs.len()).contains(&runs.len()).then_some(Self { runs, ..*self })
    }

    fn plain_runs(&self) -> impl Iterator<Item = (&TimedRun, &Trace)> {
        let scans = self.runs.iter().filter(|(run, ..)| run.outer.is_none());
        let plain = scans.filter(|(_, point, _)| point.policies[0].rules.start == Start::Never);
        plain.filter_map(|(run, _, workload)| Some((*run, workload.main.index.trace()?)))
    }

    /// The longest I/O time for each page among the runs without prefetching.
    pub fn plain_read_nanos(&self) -> Option<f64> {
        let per_page = |(run, trace): (&TimedRun, &Trace)| {
            Some(run.io_time_ms? * 1e6 / trace.blocks.iter().copied().collect::<BlockSet>().count() as f64)
        };
        self.plain_runs().filter_map(per_page).filter(|nanos| *nanos > 0.0).reduce(f64::max)
    }

    pub fn has_ascending_plain_run(&self) -> bool {
        let ascends =
            |blocks: &[u32]| 2 * blocks.windows(2).filter(|pair| pair[1] == pair[0] + 1).count() > blocks.len();
        self.plain_runs().any(|(_, trace)| ascends(&trace.blocks))
    }

    pub fn compare(&self, machine: &Machine) -> Result<Vec<Comparison>> {
        Ok(self.compare_some(machine, None)?.into_iter().flatten().collect())
    }

    /// The timed runs that `mask` leaves out are not simulated, and their residuals are zero.
    pub fn residuals(&self, machine: &Machine, mask: Option<&[bool]>) -> Result<Vec<[f64; 2]>> {
        Ok(self
            .compare_some(machine, mask)?
            .iter()
            .map(|found| found.as_ref().map_or([0.0; 2], Comparison::residuals))
            .collect())
    }

    fn compare_some(&self, machine: &Machine, mask: Option<&[bool]>) -> Result<Vec<Option<Comparison>>> {
        let is_wanted = |n: usize| mask.is_none_or(|mask| mask[n]);
        let mut all = try_each(self.runs.len(), |n| is_wanted(n).then(|| self.timed_run(machine, n)).transpose())?;
        all.extend(self.measurements.fio.iter().map(|job| Some(fio_job(machine, job))));
        all.extend(self.measurements.explained.iter().flat_map(|scan| explained_scan(machine, scan)).map(Some));
        Ok(all)
    }

    /// The standard error of the share of a run that is I/O time. The model errs alike in that share in every run, so
    /// many runs must not give it more weight than their whole times have.
    fn io_share_noise(&self) -> f64 {
        0.15 * (self.measurements.runs.len() as f64 / 10.0).sqrt().clamp(1.0, 2.0)
    }

    fn timed_run(&self, machine: &Machine, number: usize) -> Result<Comparison> {
        let (run, point, workload) = &self.runs[number];
        let mut setup = Setup { machine: machine.clone(), ..point.setup(0) };
        let cpu = &mut setup.machine.cpu;
        cpu.per_output_row = run.per_row;
        if let Some(per_item) = run.per_item {
            cpu.per_tuple = per_item;
            cpu.index_fetch = Nanos::ZERO;
        }
        let metrics = engine::simulate(&setup, workload, &point.policies[0], Detail::Counters)?.metrics;
        Ok(Comparison {
            evidence: Evidence::TimedRun,
            name: run.name.clone(),
            setting: run.setting.clone(),
            measured_ms: run.elapsed_ms,
            predicted_ms: metrics.elapsed_ms,
            run: Some(RunKind::of(run, point, &setup.postgres, &metrics)),
            // The share of I/O time separates the cost of handing reads off from the time spent waiting for them.
            secondary: run
                .io_time_ms
                .map_or(0.0, |measured| (metrics.io_time_ms - measured) / run.elapsed_ms / self.io_share_noise()),
        })
    }
}

fn fio_job(machine: &Machine, job: &FioJob) -> Comparison {
    let load = load_test::run(machine, job.blocks, job.depth, job.sequential);
    Comparison {
        evidence: Evidence::Fio,
        name: job.name.clone(),
        setting: format!("time for each {} kB read at depth {}", (job.bytes / 1024.0).round(), job.depth),
        measured_ms: 1e3 / job.iops,
        predicted_ms: load.time_per_read / 1e6,
        run: None,
        secondary: if job.submission > 0.0 { libm::log(load.submission.max(1.0) / job.submission) / 0.2 } else { 0.0 },
    }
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
            run: None,
            secondary: 0.0,
        }
    };
    let per_row = (cpu.per_tuple + cpu.index_fetch).as_f64() + cpu.per_leaf.as_f64() / ENTRIES_PER_LEAF;
    let computing = scan.rows * per_row + (scan.hits + scan.reads) * cpu.buffer_hit.as_f64();
    let per_read = match scan.device_read_nanos() {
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
