//! One case of the search, and what the two policies make of it under as many seeds as have been run.

use xxhash_rust::xxh3::xxh3_64;

use super::CASE_COST;
use super::conditions::Conditions;
use super::reach::Reach;
use crate::base::error::Result;
use crate::engine::Metrics;
use crate::engine::config::{JoinKind, ScanKind};
use crate::native::CodeAddress;
use crate::scenario::{Point, ScanSpec, Scenario, TableSpec};
use crate::store::Measured;
use crate::study::experiment::{self, Experiment, Side};
use crate::study::statistics::ratio;
use crate::workload::IndexSpec;
use crate::workload::cache::{CacheState, Misses};
use crate::workload::layout::Layout;

/// The search makes no case with more block switches than this.
const MOST_STEPS: u64 = 12_000;
/// A larger table would not fit in shared buffers, whatever share of it is to be cached.
const MOST_PAGES: u64 = 400_000;
/// A case is run under about this many steps' worth of seeds, since short ones depend more on luck.
const STEPS_TO_SETTLE: u64 = 10_000;
/// A scan of this many rows is a long one, wherever it stops.
const LONG_SCAN: u64 = 1000;
/// What starting a run takes, in block accesses.
const RUN_COST: u64 = 300;

/// Which way a difference goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sign {
    Loss,
    Win,
}

impl Sign {
    pub fn of(ratio: f64) -> Self {
        if ratio >= 1.0 { Self::Loss } else { Self::Win }
    }

    /// The logarithm of a ratio, counted this way.
    pub fn size_of(self, ratio: f64) -> f64 {
        if self == Self::Loss { libm::log(ratio) } else { -libm::log(ratio) }
    }
}

/// What a case's query does with its scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueryKind {
    LongScan,
    EarlyStop,
    NestedLoop,
    MergeJoin,
    TableScan,
    ManyBackends,
    /// With a hash of its name.
    Statement(u64),
}

impl QueryKind {
    pub fn of(case: &Scenario) -> Self {
        let (consumer, join) = (&case.main.consumer, case.joins.last().map(|join| join.settings.kind));
        let stop = consumer.limit.or(consumer.stop_after);
        if let Some(statement) = &case.statement {
            Self::Statement(xxh3_64(statement.written.as_bytes()))
        } else if !case.clients.is_empty() {
            Self::ManyBackends
        } else if join == Some(JoinKind::NestedLoop) || consumer.rescans.is_some() {
            Self::NestedLoop
        } else if join == Some(JoinKind::Merge) || consumer.restore_every.is_some() {
            Self::MergeJoin
        } else if case.main.scan.kind != ScanKind::Index {
            Self::TableScan
        } else if stop.is_some_and(|stop| stop < case.main.scan.entries.unwrap_or(u64::MAX).min(LONG_SCAN)) {
            Self::EarlyStop
        } else {
            Self::LongScan
        }
    }
}

/// What sets the slower run apart, as far as its counters show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symptom {
    Computing,
    Waste,
    SmallReads,
    #[default]
    Waiting,
}

impl Symptom {
    fn of(slow: &Metrics, fast: &Metrics) -> Self {
        if 2.0 * (slow.cpu_ms - fast.cpu_ms) > slow.elapsed_ms - fast.elapsed_ms {
            Self::Computing
        } else if 10 * slow.heap_blocks_read > 11 * fast.heap_blocks_read {
            Self::Waste
        } else if fast.stream_read_size > 1.2 * slow.stream_read_size.max(1.0) {
            Self::SmallReads
        } else {
            Self::Waiting
        }
    }
}

/// Makes trials, and runs them.
pub struct Bench<'a> {
    pub experiment: &'a Experiment,
    pub reach: &'static Reach,
    /// A difference of this many reads for each query is not counted.
    allowed_reads: f64,
    most_steps: u64,
}

#[derive(Clone)]
pub struct Trial {
    pub case: Scenario,
    pub conditions: Conditions,
    pub point: Point,
    pub steps: u64,
    /// How many it is to be run under.
    pub seeds: u64,
    /// Under each seed so far.
    ratios: Vec<f64>,
    /// Under the first.
    pub symptom: Symptom,
    /// The block accesses that its runs have taken, which is what a search's budget counts.
    pub cost: u64,
    /// The basic blocks that the policy has run under the first seed, if it counts them.
    pub reached: Vec<CodeAddress>,
}

impl Trial {
    /// The same for equal cases.
    pub fn identity(case: &Scenario) -> u64 {
        xxh3_64(format!("{case:?}").as_bytes())
    }

    /// The mean of the logarithms of its ratios, counted this way. Half their deviation is taken off, so that the
    /// search prefers a case that does not depend on luck.
    pub fn size(&self, sign: Sign) -> f64 {
        let (sizes, count) = (self.ratios.iter().map(|ratio| sign.size_of(*ratio)), self.ratios.len().max(1) as f64);
        let mean = sizes.clone().sum::<f64>() / count;
        mean - 0.5 * (sizes.map(|size| (size - mean).powi(2)).sum::<f64>() / count).sqrt()
    }

    /// The kernel has some or all of the blocks that are missed.
    pub fn is_in_kernel(&self) -> bool {
        let cache = &self.case.last_scan().cache;
        cache.misses != Misses::Device || cache.heap == CacheState::Kernel
    }
}

impl<'a> Bench<'a> {
    pub fn new(experiment: &'a Experiment, allowed_reads: f64) -> Self {
        Self { experiment, reach: Reach::of(experiment), allowed_reads, most_steps: MOST_STEPS }
    }

    /// Allows cases as long as this one, unless those would take too long to vary.
    pub fn make_room_for(&mut self, trial: &Trial) {
        self.most_steps = trial.steps.clamp(MOST_STEPS, 5 * MOST_STEPS);
    }

    pub fn trial(&self, case: Scenario) -> Result<Trial> {
        let point = self.experiment.point(&case)?;
        let (steps, conditions) = (steps_of(&case, &point), Conditions::of(&case, &self.experiment.bare));
        let seeds = (STEPS_TO_SETTLE / steps.max(1)).clamp(*self.reach.seeds.start(), *self.reach.seeds.end());
        Ok(Trial {
            case,
            conditions,
            point,
            steps,
            seeds,
            ratios: Vec::new(),
            symptom: Symptom::default(),
            cost: 0,
            reached: Vec::new(),
        })
    }

    /// With the user's `--set` applied. There is none if that is no valid scenario, or too large a one.
    pub fn prepare(&self, case: &Scenario) -> Option<Trial> {
        let trial = self.experiment.case(case).and_then(|case| self.trial(case)).ok()?;
        let can_be_cached =
            |table: &TableSpec| table.index.heap_pages() <= MOST_PAGES || table.cache.heap == CacheState::Cold;
        let is_small = trial.steps <= self.most_steps && trial.point.tables().all(can_be_cached);
        (is_small && self.can_be_built(&trial)).then_some(trial)
    }

    fn can_be_built(&self, Trial { case, point, .. }: &Trial) -> bool {
        let Some([most_rows, most_pages]) = self.reach.real_size else { return true };
        let sum = |size: fn(&IndexSpec) -> u64| point.tables().map(|table| size(&table.index)).sum::<u64>();
        let is_small = sum(IndexSpec::rows) <= most_rows && sum(IndexSpec::heap_pages) <= most_pages;
        (is_small || case.statement.is_some()) && self.experiment.check_can_run(point).is_ok()
    }

    /// The policy's time over the baseline's, with the allowed reads taken off the slower.
    pub fn score(&self, point: &Point, measured: &[Measured]) -> f64 {
        if experiment::is_unjudged(point, measured) {
            return 1.0;
        }
        let [own, other] = Side::COMPARED.map(|side| side.of(measured).metrics.elapsed_ms);
        let allowance = (self.allowed_reads * experiment::one_read_ms(point)).min((own - other).abs());
        if own > other { ratio(own - allowance, other) } else { ratio(own, other - allowance) }
    }

    pub fn run_and_score(&self, case: &Scenario, point: &Point, repeat: u64) -> Result<f64> {
        Ok(self.score(point, &self.measure(case, point, repeat)?))
    }

    fn measure(&self, case: &Scenario, point: &Point, repeat: u64) -> Result<Vec<Measured>> {
        let measured = self.experiment.measure(point, &Side::COMPARED, repeat);
        measured.map_err(|error| self.experiment.blame(case, repeat, error))
    }

    /// Runs it under one more seed.
    pub fn run_next(&self, trial: &mut Trial) -> Result<()> {
        let measured = self.measure(&trial.case, &trial.point, trial.ratios.len() as u64)?;
        let score = self.score(&trial.point, &measured);
        let [own, other] = Side::COMPARED.map(|side| &side.of(&measured).metrics);
        if trial.ratios.is_empty() {
            trial.reached.clone_from(&Side::Policy.of(&measured).reached);
            trial.symptom = if score >= 1.0 { Symptom::of(own, other) } else { Symptom::of(other, own) };
        }
        trial.ratios.push(score);
        let backends = 1 + trial.case.clients.iter().map(|client| u64::from(client.count)).sum::<u64>();
        let accesses = |m: &Metrics| m.heap_hits + 2 * m.heap_blocks_read + 4 * (m.index_hits + m.index_blocks_read);
        // Backends that take turns cost half as much again.
        let all_accesses = (accesses(own) + accesses(other)) * if backends > 1 { 3 * backends / 2 } else { 1 };
        // Starting a server takes about as long as most of these cases do.
        let is_real = self.reach.real_size.is_some();
        trial.cost += if is_real { CASE_COST } else { 2 * RUN_COST + building_steps(&trial.point) + all_accesses };
        Ok(())
    }

    /// Answers whether its size over all its seeds is above `bar`. It is given up as soon as that is unlikely.
    pub fn beats(&self, trial: &mut Trial, sign: Sign, bar: f64) -> Result<bool> {
        while (trial.ratios.len() as u64) < trial.seeds {
            // The fewer the seeds so far, and the shorter the case, the more may be bad luck.
            let luck = 0.4 / (trial.ratios.len() as f64 * (1.0 + trial.steps as f64 / 1000.0)).sqrt();
            if !trial.ratios.is_empty() && trial.size(sign) <= bar - luck * bar.abs() {
                return Ok(false);
            }
            self.run_next(trial)?;
        }
        Ok(trial.size(sign) > bar)
    }
}

/// About how many block switches a run makes.
fn steps_of(case: &Scenario, point: &Point) -> u64 {
    if case.statement.is_some() {
        return 0;
    }
    let switches = |spec: &ScanSpec, entries: u64| {
        let goes_by_page = matches!(spec.layout(), Some(Layout::Sequential | Layout::MissPattern(_) | Layout::Runs(_)));
        let is_by_page = goes_by_page && !spec.workload.heap.is_noisy() || spec.scan.kind == ScanKind::Sequential;
        entries / if is_by_page { spec.workload.heap.rows_per_page } else { 1 }
    };
    let of_scan = |spec: &ScanSpec, rows: u64| {
        let in_range = spec.scan.entries_in_range(rows);
        let collected = if spec.scan.kind == ScanKind::Bitmap { in_range * spec.consumer.scans() / 10 } else { 0 };
        collected + switches(spec, spec.consumer.planned_rows(in_range))
    };
    let rows = point.table.index.rows();
    let inner = case.joins.iter().zip(&point.setup.joins).map(|(entry, join)| {
        switches(&entry.inner, join.expected.entries_read as u64) + 8 * join.expected.probes as u64
    });
    let clients = case.clients.iter().map(|client| u64::from(client.count) * of_scan(&client.query, rows));
    of_scan(&case.main, rows) + inner.chain(clients).sum::<u64>() + building_steps(point)
}

/// What it takes to build the tables that are gone through in full beforehand, in block switches.
fn building_steps(point: &Point) -> u64 {
    let of_table = |table: &TableSpec| match (table.index.layout(), &table.cache.heap) {
        _ if table.index.lists_rows() => table.index.rows() / 4,
        (Some(Layout::MissPattern(_)), _) => table.index.heap_pages() / 20,
        (_, CacheState::Pattern(_)) => table.index.rows() / 10,
        _ => 0,
    };
    point.tables().map(of_table).sum()
}
