//! Fits a candidate table and a kind of machine to a scan's measured times, and runs the result under a change.

use std::sync::Arc;

use super::guess::{Guess, ReadsFrom};
use super::machines::{self, ANY_LATENCY, Hypothesis, Storage};
use super::scan::ModelledScan;
use super::tables::{self, Arrangement, Candidate};
use crate::base::error::{Result, printable};
use crate::base::parallel::try_each;
use crate::base::units::{Nanos, rounded};
use crate::engine::Metrics;
use crate::engine::config::{Consumer, DeviceOverrides, PostgresOverrides, ScanKind};
use crate::scenario::{Arguments, Loader, OFF, Point, PolicyEntry, Scenario};
use crate::study::diagnose::changes::{Change, Kind};
use crate::study::diagnose::server::{NEWEST, Server};
use crate::study::diagnose::user_keys::UserKeys;
use crate::study::sweep::run_first_policy;
use crate::study::workloads;
use crate::workload::{Direction, Workload};

/// A model may miss a count or a time by this factor.
const TOLERANCE: f64 = 1.25;
const STEPS: usize = 6;
/// A fit ends when both of its errors are under this share of the scan's time.
const CONVERGED: f64 = 0.02;
const MOST_MODELS: usize = 20;
/// What a sort takes for each comparison, as an estimate.
const COMPARISON_MS: f64 = 0.000_02;

/// A scenario that gives the plan's figures.
pub struct Model {
    scenario: Scenario,
    workload: Arc<Workload>,
    pub metrics: Metrics,
    pub weight: f64,
    /// What it supposes of the table, and of where the reads came from.
    pub table: Arrangement,
    pub storage: Storage,
    /// Do all its reads come from a device, at a believable latency?
    pub is_plain_device: bool,
    /// The part of the statement's time that it stands for.
    pub elapsed_ms: f64,
}

pub struct Fitter<'a> {
    pub modelled: &'a ModelledScan<'a>,
    /// The server that is simulated, and the one for which the changes are written. They differ under another premise.
    pub server: &'a Server,
    pub assumed: &'a Server,
    pub known: &'a UserKeys,
    pub tried: &'a UserKeys,
    pub loader: &'a Arc<Loader>,
}

type BuiltCandidate = (Candidate, Arc<Workload>);

fn is_near(found: f64, wanted: f64, slack: f64) -> bool {
    found <= TOLERANCE * wanted + slack && wanted <= TOLERANCE * found + slack
}

impl Fitter<'_> {
    /// The likeliest first. There are none if nothing that can be simulated gives the plan's figures.
    pub fn models(&self) -> Result<Vec<Model>> {
        let mut tables = self.matching_tables()?;
        // Another premise only widens a range, so it gets the likeliest table and no far-fetched machine.
        let is_assumed = std::ptr::eq(self.server, self.assumed);
        if !is_assumed {
            tables.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
            tables.truncate(1);
        }
        let hypotheses = machines::possible(self.known.latency_ms.is_some(), self.server, self.modelled.node);
        // A consumer that works in bursts, as a sort does, hides fewer reads than its time suggests.
        let attempts = [(&hypotheses[..], true), (&hypotheses, false), (&[ANY_LATENCY], true), (&[ANY_LATENCY], false)];
        for (hypotheses, with_consumer) in attempts.into_iter().take(if is_assumed { 4 } else { 2 }) {
            let each = |n: usize| self.fit(&tables[n % tables.len()], hypotheses[n / tables.len()], with_consumer);
            let mut models: Vec<Model> =
                try_each(tables.len() * hypotheses.len(), each)?.into_iter().flatten().collect();
            models.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            models.truncate(MOST_MODELS);
            if !models.is_empty() {
                return Ok(models);
            }
        }
        Ok(Vec::new())
    }

    /// The candidates that give the plan's reads. Those whose reads also combine as the plan's did are preferred.
    fn matching_tables(&self) -> Result<Vec<BuiltCandidate>> {
        let (candidates, scale) = (tables::candidates(self.modelled), tables::scale(self.modelled));
        let run = |n: usize| {
            // A table that is beyond the simulator's limits is only one guess fewer.
            let Ok(point) = self.present_point(&candidates[n].scenario) else { return Ok(None) };
            let workload = workloads::build(&point, 0);
            Ok(Some((run_first_policy(&point, &workload)?, Arc::new(workload))))
        };
        let runs = try_each(candidates.len(), run)?;
        let (mut alike, mut unlike) = (Vec::new(), Vec::new());
        for (candidate, (metrics, workload)) in candidates.into_iter().zip(runs).filter_map(|(a, b)| Some((a, b?))) {
            let combines_alike = self.modelled.node.stream.is_none_or(|stream| {
                (0.5..2.0).contains(&((metrics.stream_reads as f64 + 4.0) / (stream.reads * scale + 4.0)))
            });
            if is_near(metrics.explained_reads() as f64, candidate.reads, 4.0 + 2.0 * candidate.reads.sqrt()) {
                if combines_alike { &mut alike } else { &mut unlike }.push((candidate, workload));
            }
        }
        Ok(if alike.is_empty() { unlike } else { alike })
    }

    fn fit(
        &self,
        (candidate, workload): &BuiltCandidate,
        hypothesis: Hypothesis,
        with_consumer: bool,
    ) -> Result<Option<Model>> {
        let (node, scale) = (self.modelled.node, tables::scale(self.modelled));
        let elapsed_ms = self.modelled.elapsed_ms(with_consumer);
        let [busy_ms, io_ms] = [elapsed_ms, self.modelled.read_ms()].map(|ms| ms * node.team * scale);
        let mut scenario = Scenario { machine: hypothesis.machine.into(), ..candidate.scenario.clone() };
        // The plan's times for a scan leave out the start of the query and of its processes.
        scenario.cpu.per_query = Some(Nanos::ZERO);
        scenario.cpu.process_start = Some(Nanos::ZERO);
        if node.processes() > 1.0 && self.known.latency_ms.is_none() {
            scenario.cpu.cores = Some(2 * node.processes().min(512.0) as u32);
        }
        let (mut guess, mut workload) = (Guess::new(hypothesis.source), workload.clone());
        let slack = 0.05 * busy_ms;
        for step in 1..=STEPS {
            guess.write_to(&mut scenario);
            let point = self.present_point(&scenario)?;
            if matches!(hypothesis.source, ReadsFrom::Both)
                || step == 1 && matches!(hypothesis.source, ReadsFrom::KernelCache)
            {
                workload = Arc::new(workloads::build(&point, 0));
            }
            let metrics = run_first_policy(&point, &workload)?;
            let rest_ms = metrics.process_ms() - metrics.io_time_ms;
            // Without a stream no read overlaps with computing, so the I/O time changes by at most the parameter's factor.
            let [least, most] = guess.range.map(|end| metrics.io_time_ms * end / guess.parameter);
            if metrics.streams == 0 && !is_near(io_ms.clamp(least, most), io_ms, slack) {
                return Ok(None);
            }
            let next = guess.improved(&metrics, io_ms, busy_ms - io_ms - rest_ms);
            let is_met = |found: f64, wanted: f64| (found - wanted).abs() <= CONVERGED * busy_ms;
            let has_converged = is_met(metrics.io_time_ms, io_ms) && is_met(metrics.process_ms(), busy_ms);
            if has_converged || next.is_near(&guess) || step == STEPS {
                let agrees = is_near(metrics.io_time_ms, io_ms, slack) && is_near(metrics.process_ms(), busy_ms, 0.0);
                return Ok(agrees.then(|| Model {
                    scenario,
                    workload,
                    metrics,
                    weight: candidate.weight * hypothesis.weight,
                    table: candidate.arrangement,
                    storage: hypothesis.storage,
                    is_plain_device: matches!(hypothesis.source, ReadsFrom::Device(_)),
                    elapsed_ms,
                }));
            }
            guess = next;
        }
        Ok(None)
    }

    pub fn policy<'a>(&self, change: &'a Change) -> &'a str {
        change.policy.as_deref().unwrap_or(self.server.own_policy(self.modelled.node, change.version))
    }

    /// What the scan becomes under a change, in a form that is equal for changes that do the same to it.
    pub fn effect(&self, change: &Change) -> Option<Change> {
        let now = Change::none(self.server);
        match change.kind {
            Kind::Try => Some(change.clone()),
            Kind::Plan if self.modelled.allows_bitmap() => Some(change.clone()),
            _ if self.policy(change) == OFF && self.policy(&now) == OFF => None,
            _ => Some(Change { kind: Kind::Setting, policy: Some(self.policy(change).into()), ..change.clone() })
                .filter(|effect| *effect != Change { policy: Some(self.policy(&now).into()), ..now }),
        }
    }

    /// What a change adds to the statement's time, through this scan and the other partitions that it stands for.
    pub fn added_ms(&self, model: &Model, change: &Change) -> Result<f64> {
        let point = self.point(&model.scenario, change)?;
        let rebuilt = (change.kind == Kind::Try).then(|| workloads::build(&point, 0));
        let ratio = run_first_policy(&point, rebuilt.as_ref().unwrap_or(&model.workload))?.elapsed_ms
            / model.metrics.elapsed_ms;
        // The plan does not show whether the index's order was needed, so a bitmap pays for a sort.
        let node = self.modelled.node;
        let comparisons = node.rows * libm::log2(1.0 + node.rows / node.loops) / node.team;
        let sort_ms = if change.kind == Kind::Plan { COMPARISON_MS * comparisons } else { 0.0 };
        let added_ms = ((ratio - 1.0) * model.elapsed_ms).max(-0.99 * node.own.elapsed_ms.min(model.elapsed_ms));
        Ok((added_ms + sort_ms) * self.modelled.multiple)
    }

    /// The scenario with all that is known, and with a change.
    fn changed(&self, model: &Scenario, change: &Change) -> Result<Scenario> {
        let mut scenario = self.known.apply(model, self.loader)?;
        let mut postgres = change.postgres(self.assumed);
        if change.kind == Kind::Try {
            let (fitted, tried) = (scenario.scale.clone(), &self.tried.scenario);
            if self.tried.names_machine {
                scenario.device = DeviceOverrides::default();
            }
            scenario = self.tried.apply(&scenario, self.loader)?;
            // The user's factor is on the machine that gave the plan, which has a fitted factor of its own.
            let fitted_latency = if self.tried.latency_ms.is_none() { fitted.latency } else { 1.0 };
            scenario.scale.latency = fitted_latency * tried.scale.latency;
            scenario.scale.cpu = fitted.cpu * tried.scale.cpu;
            postgres = tried.postgres.clone();
        }
        if change.kind == Kind::Plan {
            let last = scenario.last_scan_mut();
            last.scan.kind = ScanKind::Bitmap;
            last.consumer = Consumer::default();
            last.workload.shape.direction = Direction::Forward;
        }
        Ok(Scenario { postgres: self.section(change.version, &postgres), ..scenario })
    }

    fn section(&self, version: u32, changed: &PostgresOverrides) -> PostgresOverrides {
        let mut section = self.server.section(version, changed);
        // The pool of a scan that is simulated in part must grow as much faster as the scan is shorter.
        let scale = tables::scale(self.modelled) / self.modelled.multiple;
        if version >= NEWEST && scale < 1.0 {
            let interval = self.server.postgres.worker_pool().launch_interval.scaled(scale);
            section.io_worker_launch_interval = Some(Nanos::from_f64(rounded(interval.as_f64(), 2)));
        }
        section
    }

    fn point(&self, scenario: &Scenario, change: &Change) -> Result<Point> {
        let policy = match change.kind {
            Kind::Plan => self.server.table_scan_policy(),
            _ => self.policy(change),
        };
        let mut arguments = Arguments { policies: vec![policy.into()], sets: Vec::new() };
        // The server's own policy keeps its keys.
        if policy != self.policy(&Change::none(self.server)) {
            arguments.sets.extend_from_slice(&self.known.for_policies);
            if change.kind == Kind::Try {
                arguments.sets.extend_from_slice(&self.tried.for_policies);
            }
        }
        let policies = arguments.listed_policies(self.loader)?;
        Scenario { policies, ..self.changed(scenario, change)? }.point(self.loader)
    }

    fn present_point(&self, scenario: &Scenario) -> Result<Point> {
        self.point(scenario, &Change::none(self.server))
    }

    /// The model as a scenario that runs from any folder, first on the present server and then on the newest.
    pub fn portable(&self, model: &Model, policies: &[String]) -> Result<String> {
        let now = Change::none(self.server);
        let present = self.policy(&now);
        // A scan without a stream is the same on any version.
        let version = if present == OFF { NEWEST } else { now.version };
        let mut scenario = self.changed(&model.scenario, &Change { version, ..now.clone() })?;
        let sweeps_version = version < NEWEST && scenario.postgres.io_workers.is_none();
        let first = Some(present).filter(|present| policies.iter().all(|policy| policy != present));
        let arguments = first.into_iter().chain(policies.iter().map(String::as_str));
        scenario.policies =
            arguments.map(|argument| PolicyEntry::from_argument(argument, self.loader)).collect::<Result<_>>()?;
        let share = tables::scale(self.modelled);
        let part = if share < 1.0 { format!(", scaled to {} of its size", rounded(share, 2)) } else { String::new() };
        let point = if sweeps_version { " at the first point" } else { "" };
        let description = format!(
            "A guess at the {}{part}. [scale] and [cpu] are fitted so that `{present}`{point} gives the plan's time.",
            printable(&self.modelled.node.title()).replace('\n', " ")
        );
        scenario.description = Some(description);
        Ok(match sweeps_version {
            true => scenario.to_toml_sweeping("postgres", "version", [version, NEWEST].into()),
            false => scenario.to_toml(),
        })
    }
}
