//! A policy against a baseline and the two references: what `review`, `hunt` and `tune` have in common.

mod saved_cases;

pub use saved_cases::{SCRIPT_FILES, Scripts};

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use enum_map::{Enum, EnumMap, enum_map};
use serde_json::Value as Json;

use super::coverage::{Coverage, Uncompared};
use super::{simulation, unmodelled, workloads};
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::base::units::Nanos;
use crate::engine::config::{Postgres, PostgresOverrides};
use crate::engine::{Detail, Outcome};
use crate::native::{InstalledChange, NeedsWholeServer, Server};
use crate::policy::builtin::CLAIRVOYANT;
use crate::postgres::hosted;
use crate::scenario::parse::distinct_names;
use crate::scenario::write::inline_toml;
use crate::scenario::{Arguments, Assignment, Document, Loader, OFF, Params, Point, PolicyEntry, Scenario, Sweep};
use crate::store::Measured;
use crate::store::cache::RunCache;

/// The four policies of an experiment, in the order in which its scenarios list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Side {
    Policy,
    Baseline,
    NoPrefetch,
    Reference,
}

impl Side {
    pub const ALL: [Self; 4] = [Self::Policy, Self::Baseline, Self::NoPrefetch, Self::Reference];
    pub const COMPARED: [Self; 2] = [Self::Policy, Self::Baseline];

    /// This side's item of a list that has one for each of a scenario's policies.
    pub fn of<T>(self, listed: &[T]) -> &T {
        &listed[self.into_usize()]
    }
}

/// It is set in every case if the two sides' counts of basic blocks cannot be compared.
const FREE_BLOCKS: &str = "cpu.per_hundred_basic_blocks=0";

#[derive(Clone)]
pub struct Experiment {
    pub entries: EnumMap<Side, PolicyEntry>,
    /// The argument of `--policy` that names each side.
    arguments: EnumMap<Side, String>,
    /// Arguments of `--set` that apply to every case.
    pub sets: Vec<Assignment>,
    /// The scenario in which only those have changed the defaults.
    pub bare: Scenario,
    loader: Arc<Loader>,
    /// The builds' changed files that are not run. With any of them, there is no verdict.
    pub unrun_changes: Vec<PathBuf>,
    /// Why the installed servers of two builds could not be run in their place, as what to do about it.
    pub without_servers: Option<Error>,
    /// The two build trees whose installed servers these are.
    pub trees: Option<Arc<InstalledChange>>,
    /// The settings that every case gives, and for which two whole servers have different defaults. With any of them,
    /// there is no verdict either.
    pub overridden_defaults: Vec<&'static str>,
    /// Their servers are run because the policy's stream returns blocks out of order.
    pub has_reordering_stream: bool,
    pub coverage: Arc<Coverage>,
    /// For the sides that do not depend on the policy under test, and for any whole server.
    pub cache: Option<Arc<RunCache>>,
}

impl Experiment {
    /// A `--set policy.KEY` changes only the policy under test. Two build trees whose change their streams alone cannot
    /// show stand for their installed servers.
    pub fn new(policy: &str, baseline: &str, sets: Vec<Assignment>, loader: Arc<Loader>) -> Result<Self> {
        let of_servers = || Self::of_servers([policy, baseline], sets.clone(), loader.clone());
        match Self::as_named(policy, baseline, sets.clone(), loader.clone(), None) {
            Ok(named) if named.unrun_changes.is_empty() || !named.compares_builds() => Ok(named),
            Ok(named) => Ok(of_servers().unwrap_or_else(|error| Self { without_servers: Some(error), ..named })),
            Err(error) => of_servers().map_err(|remedy| match Path::new(baseline).is_dir() {
                true => without_servers(error, &remedy),
                false => error,
            }),
        }
    }

    pub fn of_servers(trees: [&str; 2], sets: Vec<Assignment>, loader: Arc<Loader>) -> Result<Self> {
        let change = InstalledChange::between(trees.map(Path::new))?;
        let [policy, baseline] = change.servers.each_ref().map(|folder| folder.to_string_lossy().into_owned());
        Self::as_named(&policy, &baseline, sets, loader, Some(change))
    }

    fn as_named(
        policy: &str,
        baseline: &str,
        sets: Vec<Assignment>,
        loader: Arc<Loader>,
        trees: Option<InstalledChange>,
    ) -> Result<Self> {
        let mut arguments = enum_map! {
            Side::Policy => policy.to_owned(),
            Side::Baseline => baseline.to_owned(),
            Side::NoPrefetch => OFF.to_owned(),
            Side::Reference => CLAIRVOYANT.to_owned(),
        };
        let mut entries = enum_map! { side => PolicyEntry::from_argument(&arguments[side], &loader)? };
        let (own, sets): (Vec<_>, Vec<_>) = sets.into_iter().partition(Assignment::is_for_policies);
        if let Some(set) = sets.iter().find(|set| ["sweep", "repeats", "policy"].contains(&set.section())) {
            let cause = "the suite decides the sweeps, the repeats and the policies";
            return Err(Error::new(format!("--set {}: {cause}", set.text)));
        }
        if !own.is_empty() {
            let given = Arguments { policies: vec![policy.into()], sets: own };
            entries[Side::Policy] = given.listed_policies(&loader)?.swap_remove(0);
            arguments[Side::Policy] = inline_toml(&entries[Side::Policy].portable());
        }
        let named = entries.values().map(|entry| (entry.name.clone(), entry.portable()));
        let names = distinct_names(named, &Side::COMPARED.map(|side| arguments[side].clone()));
        for (side, name) in Side::COMPARED.into_iter().zip(names) {
            // A printed command lists only these two policies and might rename them differently, so it states their names.
            if entries[side].name != name {
                entries[side].name = name;
                arguments[side] = inline_toml(&entries[side].portable());
            }
        }
        let unrun_changes = match (entries[Side::Policy].build(), entries[Side::Baseline].build()) {
            (Some(own), other) => own.unrun_changes(other)?,
            (None, Some(baseline)) => baseline.unrun_changes(None)?,
            (None, None) => Vec::new(),
        };
        let servers = entries[Side::Policy].server().zip(entries[Side::Baseline].server());
        let mut coverage = Coverage::new(Side::COMPARED.map(|side| &entries[side]), trees.as_ref())?;
        let is_one_sided = coverage.uncompared.is_some() && entries.values().any(PolicyEntry::counts_blocks);
        let is_missing = is_one_sided && sets.iter().all(|set| set.text != FREE_BLOCKS);
        let sets = [sets, Assignment::parse_all("--set", &Vec::from_iter(is_missing.then(|| FREE_BLOCKS.to_owned())))?]
            .concat();
        let mut experiment = Self {
            overridden_defaults: servers.map(|(own, other)| differing_defaults(own, other)).unwrap_or_default(),
            entries,
            arguments,
            sets,
            bare: Scenario::default(),
            loader,
            unrun_changes,
            without_servers: None,
            trees: trees.map(Arc::new),
            has_reordering_stream: false,
            coverage: Arc::default(),
            cache: None,
        };
        let bare = experiment.sweep(Document::empty())?;
        bare.point(0)?;
        experiment.bare = bare.first;
        if experiment.has_build() && experiment.bare.cpu.per_hundred_basic_blocks == Some(Nanos::ZERO) {
            coverage.uncompared.get_or_insert(Uncompared::Free);
        }
        experiment.coverage = coverage.into();
        if experiment.bare.statement.is_some()
            && experiment.compared().any(|side| experiment.entries[side].server().is_none())
        {
            return Err(Error::new(
                "only whole servers can run a statement; name two bin folders, the second with --baseline",
            ));
        }
        Ok(experiment)
    }

    /// With some keys of the policy under test changed.
    pub fn with_keys(&self, keys: &Params) -> Result<Self> {
        let mut changed = self.clone();
        changed.entries[Side::Policy] = self.entries[Side::Policy].with_keys("--param", keys)?;
        changed.arguments[Side::Policy] = inline_toml(&changed.entries[Side::Policy].portable());
        Ok(changed)
    }

    /// Hardly any of a search's runs is asked for again, and they would crowd the suite's out of the cache. Those of a
    /// whole server are few and slow, and so are kept.
    pub fn for_search(&self) -> Self {
        Self { cache: self.cache.clone().filter(|_| self.has_server()), ..self.clone() }
    }

    /// With no prefetching as the baseline.
    pub fn against_off(&self) -> Self {
        let mut changed = self.for_search();
        changed.entries[Side::Baseline] = self.entries[Side::NoPrefetch].clone();
        changed.arguments[Side::Baseline] = OFF.into();
        changed
    }

    /// If the two are different builds, the difference of the files that are run.
    pub fn patch(&self) -> Option<String> {
        if let Some(trees) = &self.trees {
            return Some(trees.patch.clone());
        }
        let [own, baseline] = Side::COMPARED.map(|side| &self.entries[side]);
        if own.used == baseline.used { None } else { Some(own.build()?.patch_against(baseline.build()?)) }
    }

    pub fn loader(&self) -> &Loader {
        &self.loader
    }

    pub fn warn(&self, warning: String) {
        self.loader.warn(warning);
    }

    pub fn name(&self, side: Side) -> &str {
        &self.entries[side].name
    }

    /// The policy, and the baseline unless it is the same.
    pub fn compared(&self) -> impl Iterator<Item = Side> {
        Side::COMPARED.into_iter().filter(|side| *side == Side::Policy || self.name(*side) != self.name(Side::Policy))
    }

    /// A group of a suite, with `--set` applied.
    pub fn sweep(&self, group: Document) -> Result<Sweep> {
        group.parse(&Arguments { policies: vec![OFF.into()], sets: self.sets.clone() }, &self.loader)
    }

    /// A case that the program has made, with `--set` applied.
    pub fn case(&self, scenario: &Scenario) -> Result<Scenario> {
        Ok(self.with_worker_pool(scenario.with_sets(&self.sets, &self.loader)?))
    }

    /// The case with one of its keys left out.
    pub fn case_without(&self, case: &Scenario, left_out: &str) -> Result<Scenario> {
        self.parse_keys(case.flat_keys().iter().filter(|(key, _)| key != left_out), &[])
    }

    /// The case that has these keys, with `--set` applied.
    pub fn case_of(&self, keys: &[(String, Json)]) -> Result<Scenario> {
        Ok(self.with_worker_pool(self.parse_keys(keys.iter(), &self.sets)?))
    }

    fn parse_keys<'k>(&self, keys: impl Iterator<Item = &'k (String, Json)>, last: &[Assignment]) -> Result<Scenario> {
        let texts: Vec<String> = keys.map(|(key, value)| format!("{key}={}", inline_toml(value))).collect();
        let sets = [&Assignment::parse_all("--set", &texts)?, last].concat();
        Ok(Document::empty().parse(&Arguments { policies: vec![OFF.into()], sets }, &self.loader)?.first)
    }

    /// Settles a case's kind of worker pool. The user's choice wins over the case's. If neither has one, version 19's
    /// stream gets that version's pool.
    pub fn with_worker_pool(&self, mut case: Scenario) -> Scenario {
        let (chosen, postgres) = (&self.bare.postgres, &mut case.postgres);
        let names_pool = |keys: &PostgresOverrides| keys.io_workers.is_some() || keys.dynamic_pool_key().is_some();
        if chosen.io_workers.is_some() {
            postgres.io_min_workers = None;
            postgres.io_max_workers = None;
            postgres.io_worker_launch_interval = None;
            postgres.io_worker_idle_timeout = None;
        } else if names_pool(chosen) {
            postgres.io_workers = None;
        }
        let has_stream_of_19 = Side::COMPARED.iter().any(|side| self.entries[*side].is_of_version_19());
        let lacks_pool =
            |side: &Side| self.entries[*side].server().is_some_and(|server| !server.install.has_worker_pool);
        if has_stream_of_19
            && !Side::COMPARED.iter().any(lacks_pool)
            && !names_pool(postgres)
            && postgres.version.is_none()
        {
            postgres.io_min_workers = Some(Postgres::DEFAULT_MIN_WORKERS);
        }
        Scenario { policies: Vec::new(), ..case }
    }

    /// The case under the policy of each side.
    pub fn point(&self, case: &Scenario) -> Result<Point> {
        Scenario { policies: self.entries.values().cloned().collect(), ..case.clone() }.resolve(&self.loader)
    }

    /// What each of these sides measures on one workload, which is built only if a side has to run.
    pub fn measure(&self, point: &Point, sides: &[Side], repeat: u64) -> Result<Vec<Measured>> {
        let _turn = memory::wait_for_turn(point.memory_bytes);
        let workload = LazyCell::new(|| workloads::build(point, repeat));
        let measure = |side: &Side| {
            let policy = side.of(&point.policies);
            let run =
                || simulation::simulate(&point.setup(repeat), &workload, policy, Detail::Counters).map(Measured::from);
            let cache = self.cache.as_ref().filter(|_| *side != Side::Policy || policy.whole_server().is_some());
            // The cache does not keep which blocks have run.
            let cache = cache.filter(|_| !self.entries[*side].counts_blocks());
            match cache.and_then(|cache| Some((cache, point.describe_run(policy, repeat)?))) {
                Some((cache, inputs)) => cache.get_or_run(&inputs, run),
                // Such a case can show a loss, but is not simulated well enough to show that there is none.
                None if point.setup.scan.is_for_faults() => run(),
                None => run().inspect(|measured| self.coverage.note(*side, &measured.reached)),
            }
        };
        sides.iter().map(|side| Ok(judged(point, measure(side)?))).collect()
    }

    /// `watched` is what the two have measured in a run of their first repeat that came from no cache.
    pub fn check_repeats(&self, point: &Point, watched: &[Measured]) -> Result<()> {
        let measured = self.measure(point, &Side::COMPARED, 0)?;
        let check = |side: Side| {
            simulation::check_repeats(side.of(&point.policies), &side.of(&measured).metrics, &side.of(watched).metrics)
        };
        Side::COMPARED.into_iter().try_for_each(check)
    }

    /// Refuses a case that a whole server cannot be given.
    pub fn check_can_run(&self, point: &Point) -> Result<()> {
        let (setup, workload) = (point.setup(0), workloads::build(point, 0));
        self.compared().try_for_each(|side| hosted::check(&setup, &workload, side.of(&point.policies)))
    }

    pub fn argument(&self, side: Side) -> &str {
        &self.arguments[side]
    }

    /// A side is a built or an installed PostgreSQL.
    pub fn has_build(&self) -> bool {
        self.compared().any(|side| self.entries[side].is_native())
    }

    pub fn compares_builds(&self) -> bool {
        Side::COMPARED.iter().all(|side| self.entries[*side].build().is_some())
    }

    /// The policy is a build's stream, and no server is run.
    pub fn is_of_builds_stream(&self) -> bool {
        self.entries[Side::Policy].build().is_some() && !self.has_server()
    }

    pub fn has_server(&self) -> bool {
        Side::COMPARED.iter().any(|side| self.entries[*side].server().is_some())
    }

    /// A part of the difference between the two is not run.
    pub fn is_untested(&self) -> bool {
        !self.unrun_changes.is_empty() || !self.overridden_defaults.is_empty()
    }
}

/// Says how to get two trees' servers, if those could get past the error.
fn without_servers(error: Error, remedy: &Error) -> Error {
    match error.fact::<NeedsWholeServer>() {
        Some(_) => error.note(format!("to review the two whole servers, {remedy}")),
        None => error,
    }
}

fn differing_defaults(own: &Server, other: &Server) -> Vec<&'static str> {
    let names = Postgres::SETTINGS.iter().map(|setting| setting.name).filter(|name| name.contains("io_"));
    let differs =
        |name: &&str| own.install.default_of(name).zip(other.install.default_of(name)).is_some_and(|(a, b)| a != b);
    names.filter(differs).collect()
}

/// One side's first repeat, with its timelines.
pub fn watch(point: &Point, side: Side) -> Result<Outcome> {
    simulation::simulate_alone(point, side.of(&point.policies), 0, Detail::Slices)
}

/// Equal backends are judged by their total throughput, which is their work over the time of the last to end. So that
/// one stands for the run.
pub fn judged(point: &Point, mut measured: Measured) -> Measured {
    if point.has_equal_clients {
        for client in std::mem::take(&mut measured.clients) {
            if client.metrics.elapsed_ms > measured.metrics.elapsed_ms {
                measured.metrics = client.metrics;
            }
        }
    }
    measured
}

/// The two sides differ so much in I/O that takes no time that their times cannot be compared.
pub fn is_unjudged(point: &Point, measured: &[Measured]) -> bool {
    let read_ms = point.setup.machine.device.latency.mean() / 1e6;
    unmodelled::differs_much(Side::COMPARED.map(|side| &side.of(measured).metrics), read_ms)
}

/// The time of one read for each query, in milliseconds. Any policy that looks ahead can lose that much when a scan
/// stops early.
pub fn one_read_ms(point: &Point) -> f64 {
    let setup = &point.setup;
    setup.round_trip().ms() * setup.consumer.queries.unwrap_or(1) as f64
}
