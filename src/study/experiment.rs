//! A policy against a baseline and the two references: what `review`, `hunt` and `tune` have in common.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::sync::Arc;

use enum_map::{Enum, EnumMap, enum_map};
use serde_json::{Map, Value as Json};

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::engine::config::Postgres;
use crate::engine::{self, Detail, Outcome};
use crate::policy::builtin::{self, CLAIRVOYANT};
use crate::scenario::draft::dotted;
use crate::scenario::keys::TopKeys;
use crate::scenario::node::{Node, inline_toml, value_text};
use crate::scenario::policies::{OFF, PolicyEntry, name_apart};
use crate::scenario::{Assignment, Changes, Draft, Library, Point, Scenario};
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

/// The copies of the policy's script and of the baseline's.
pub const SCRIPT_FILES: [&str; 2] = ["change.rhai", "baseline.rhai"];

/// Where a saved case finds its scripts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scripts {
    /// The user's own files, so that the case follows their edits.
    InPlace,
    /// Copies in its folder, so that it runs for anybody who is sent them.
    Beside,
}

#[derive(Clone)]
pub struct Experiment {
    pub entries: EnumMap<Side, PolicyEntry>,
    /// The argument of `--policy` that names each side.
    arguments: EnumMap<Side, String>,
    /// Arguments of `--set` that apply to every case.
    sets: Vec<Assignment>,
    library: Arc<Library>,
    /// Either stream is version 19's, so a case that names no worker pool gets that version's.
    has_growing_pool: bool,
    /// The builds' changed files that are not run. With any of them, there is no verdict.
    pub unrun_changes: Vec<PathBuf>,
    /// For the sides that do not depend on the policy under test.
    pub cache: Option<Arc<RunCache>>,
}

/// How the policy differs from the baseline.
pub struct Difference {
    pub words: String,
    pub script: Option<String>,
    /// If both are builds, the difference of their `read_stream.c` files.
    pub patch: Option<String>,
}

impl Experiment {
    /// A `--set policy.KEY` changes only the policy under test.
    pub fn new(policy: &str, baseline: &str, sets: Vec<Assignment>, library: Arc<Library>) -> Result<Self> {
        let mut arguments = enum_map! {
            Side::Policy => policy.to_owned(),
            Side::Baseline => baseline.to_owned(),
            Side::NoPrefetch => OFF.to_owned(),
            Side::Reference => CLAIRVOYANT.to_owned(),
        };
        let mut entries = enum_map! { side => PolicyEntry::from_argument(&arguments[side])? };
        let (own, sets): (Vec<_>, Vec<_>) = sets.into_iter().partition(Assignment::is_for_policies);
        if let Some(set) = sets.iter().find(|set| matches!(set.section_and_key(), ("sweep" | "repeats" | "policy", _)))
        {
            let cause = "the suite decides the sweeps, the repeats and the policies";
            return Err(Error::new(format!("--set {}: {cause}", set.text)));
        }
        if !own.is_empty() {
            let changes = Changes { policies: vec![policy.into()], sets: own };
            entries[Side::Policy] = Draft::default().scenario(&changes, &library)?.policies.swap_remove(0);
            arguments[Side::Policy] = inline_toml(&entries[Side::Policy].to_portable_json());
        }
        let as_given = entries.clone();
        name_apart(entries.as_mut_slice(), &Side::COMPARED.map(|side| arguments[side].clone()));
        // A printed command lists only these two policies and might rename them differently, so it states their names.
        for side in Side::COMPARED {
            if entries[side].name != as_given[side].name {
                arguments[side] = inline_toml(&entries[side].to_portable_json());
            }
        }
        let has_growing_pool =
            entries[Side::Policy].is_of_version_19(&library)? || entries[Side::Baseline].is_of_version_19(&library)?;
        let unrun_changes = match (entries[Side::Policy].build(&library)?, entries[Side::Baseline].build(&library)?) {
            (Some(own), other) => own.unrun_changes(other.as_deref())?,
            (None, Some(baseline)) => baseline.unrun_changes(None)?,
            (None, None) => Vec::new(),
        };
        let experiment = Self { entries, arguments, sets, library, has_growing_pool, unrun_changes, cache: None };
        experiment.bare_scenario()?.point(0)?;
        Ok(experiment)
    }

    pub fn with_keys(&self, keys: &Map<String, Json>) -> Self {
        let mut changed = self.clone();
        let node = &mut changed.entries[Side::Policy].node;
        for (key, value) in keys {
            let origin = Node::word("--param", &format!("{key}={value}")).origin;
            node.set(key, &origin, Node::from_json(value, &origin));
        }
        changed.arguments[Side::Policy] = inline_toml(&changed.entries[Side::Policy].to_portable_json());
        changed
    }

    /// The scenario in which only `--set` has changed the defaults.
    pub fn bare_scenario(&self) -> Result<Scenario> {
        self.scenario(Draft::default().tree()?)
    }

    /// A side's policy, with every key filled in.
    pub fn resolved(&self, side: Side) -> Result<Json> {
        Ok(self.bare_scenario()?.resolved()?["policy"][side.into_usize()].take())
    }

    pub fn difference(&self) -> Result<Difference> {
        let (own, base) = (self.resolved(Side::Policy)?, self.resolved(Side::Baseline)?);
        let entry = &self.entries[Side::Policy];
        let keys = own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| !["use", "name"].contains(&key.as_str()) && base[key] != **value);
        let keys: Vec<String> = keys.map(|(key, value)| format!("{key} = {}", inline_toml(value))).collect();
        let (script, used) = (entry.script(&self.library)?, value_text(&own["use"]));
        let build = entry.build(&self.library)?;
        let base_build = self.entries[Side::Baseline].build(&self.library)?;
        let both = build.as_deref().zip(base_build.as_deref()).filter(|_| own["use"] != base["use"]);
        let patch = both.map(|(own, base)| own.patch_against(base));
        let code = match (&script, builtin::find(&used)) {
            _ if own["use"] == base["use"] && keys.is_empty() => "none; the two are the same policy.".into(),
            _ if own["use"] == base["use"] => format!("{used} with other keys."),
            _ if patch.as_deref() == Some("") => format!("the build in {used}, whose read_stream.c is the baseline's."),
            _ if build.is_some() && base_build.is_some() => format!("the read_stream.c of the build in {used}."),
            _ if build.is_some() => format!("the read_stream.c of the build in {used}, and nothing else of that tree."),
            (Some(script), _) => format!("the script {used}, on top of {}.", script.base.name),
            (None, Ok(builtin)) => format!("the built-in policy {}. {}", builtin.name, builtin.doc),
            (None, Err(_)) => format!("the policy {used}."),
        };
        let listed = |lead: &str, all: &[String]| {
            if all.is_empty() { String::new() } else { format!(" {lead} {}.", all.join(", ")) }
        };
        let base_script = self.entries[Side::Baseline].script(&self.library)?.filter(|_| own["use"] != base["use"]);
        let of_baseline = base_script
            .map_or(String::new(), |script| format!(" The baseline is a script on top of {}.", script.base.name));
        let sets: Vec<String> = self.sets.iter().map(|set| set.text.clone()).collect();
        let words = [code, listed("It has", &keys), of_baseline, listed("Every case has", &sets)].concat();
        Ok(Difference { words, script: script.map(|script| script.source.text.clone()), patch })
    }

    pub fn name(&self, side: Side) -> &str {
        &self.entries[side].name
    }

    /// The policy, and the baseline unless it is the same.
    pub fn compared(&self) -> impl Iterator<Item = Side> {
        Side::COMPARED.into_iter().filter(|side| *side == Side::Policy || self.name(*side) != self.name(Side::Policy))
    }

    pub fn scenario(&self, mut root: Node) -> Result<Scenario> {
        // The user's choice between the two kinds of worker pool wins over a case's.
        let (fixed_pool, dynamic_pool) = (&[Postgres::io_workers.name][..], &Postgres::POOL_KEYS[..]);
        let is_set = |keys: &[&str]| {
            let mut given = self.sets.iter().map(Assignment::section_and_key);
            given.any(|given| matches!(given, ("postgres", Some(key)) if keys.contains(&key)))
        };
        if let Some(mut postgres) = root.take("postgres") {
            let rivals = [(fixed_pool, dynamic_pool), (dynamic_pool, fixed_pool)];
            let displaced = rivals.into_iter().filter(|(chosen, _)| is_set(chosen)).flat_map(|(_, other)| other);
            displaced.for_each(|key| drop(postgres.take(key)));
            root.set("postgres", &postgres.origin.clone(), postgres);
        }
        let mut scenario = Scenario::new(
            root,
            &Changes { policies: vec![OFF.into()], sets: self.sets.clone() },
            self.library.clone(),
        )?;
        let is_pool_key = |key: &str| fixed_pool.iter().chain(dynamic_pool).any(|own| key.ends_with(own));
        let written = scenario.root.get("postgres").into_iter().flat_map(Node::entries).map(|entry| &entry.key);
        let swept = scenario.axes.iter().flatten().map(|swept| &swept.key);
        if self.has_growing_pool && !written.chain(swept).any(|key| is_pool_key(key) || key == "postgres") {
            let origin = scenario.root.origin.clone();
            let workers = Node::from_json(&Postgres::DEFAULT_MIN_WORKERS.into(), &origin);
            scenario.root.set(&dotted(Postgres::io_min_workers), &origin, workers);
        }
        scenario.policies = self.entries.values().cloned().collect();
        scenario.listed = self.entries.len();
        Ok(scenario)
    }

    /// What each of these sides measures on one workload, which is built only if a side has to run.
    pub fn measure(&self, point: &Point, sides: &[Side], repeat: u64) -> Result<Vec<Measured>> {
        let _turn = memory::wait_for_turn(point.memory_bytes);
        let workload = LazyCell::new(|| workloads::build(point, repeat));
        let measure = |side: &Side| {
            let policy = side.of(&point.policies);
            let run =
                || engine::simulate(&point.setup(repeat), &workload, policy, Detail::Counters).map(Measured::from);
            let cache = self.cache.as_ref().filter(|_| *side != Side::Policy);
            match cache.and_then(|cache| Some((cache, point.describe_run(policy, repeat)?))) {
                Some((cache, inputs)) => cache.get_or_run(&inputs, run),
                None => run(),
            }
        };
        sides.iter().map(|side| Ok(judged(point, measure(side)?))).collect()
    }

    /// The words of a command that runs this case, from the folder that the experiment was started in.
    pub fn command(&self, case: &Draft) -> Vec<String> {
        [self.run_command(None), case.set_arguments()].concat()
    }

    /// What `measure` needs beside a saved case. The servers' folders are placeholders.
    pub fn server_arguments(&self) -> Vec<String> {
        let policies =
            self.compared().filter(|_| self.has_build()).flat_map(|side| ["--policy", &self.arguments[side]]);
        let servers = self.compared().filter(|side| !self.entries[*side].uses(OFF));
        let mut servers: Vec<_> =
            servers.map(|side| if side == Side::Policy { "CHANGED/bin" } else { "BASELINE/bin" }).collect();
        servers.extend(servers.is_empty().then_some("BASELINE/bin"));
        policies.chain(servers.into_iter().flat_map(|server| ["--server", server])).map(String::from).collect()
    }

    /// A scenario file that runs this case.
    pub fn scenario_text(&self, name: &str, case: &Draft, scripts: Scripts) -> String {
        let mut tree = case.clone().with(TopKeys::name, name);
        if self.has_build() {
            let command =
                shlex::try_join(self.run_command(Some("THIS_FILE")).iter().map(String::as_str)).unwrap_or_default();
            let hint =
                format!("# Only the command line can name a built PostgreSQL:\n#   {}\n", command.replace('\n', " "));
            return hint + tree.file_text().as_str();
        }
        let entry = |side: Side| {
            let mut entry = self.entries[side].to_portable_json();
            if scripts == Scripts::Beside && self.script_of(side).is_some() {
                entry["use"] = (*side.of(&SCRIPT_FILES)).into();
            }
            entry
        };
        tree.set_policies(self.compared().map(entry));
        tree.file_text()
    }

    /// The words of the command that runs a saved case.
    pub fn saved_case_command(&self, file: &str) -> Vec<String> {
        if self.has_build() {
            self.run_command(Some(file))
        } else {
            ["prefetchsim", "run", file].map(String::from).into()
        }
    }

    fn script_of(&self, side: Side) -> Option<String> {
        Some(self.entries[side].script(&self.library).ok()??.source.text.clone())
    }

    /// The text of each script that is compared, with the name of its copy beside the saved cases.
    pub fn scripts(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.compared().filter_map(|side| Some((*side.of(&SCRIPT_FILES), self.script_of(side)?)))
    }

    fn has_build(&self) -> bool {
        self.compared().any(|side| matches!(self.entries[side].build(&self.library), Ok(Some(_))))
    }

    fn run_command(&self, scenario: Option<&str>) -> Vec<String> {
        let policies = self.compared().flat_map(|side| ["--policy", &self.arguments[side]]);
        ["prefetchsim", "run"].into_iter().chain(scenario).chain(policies).map(String::from).collect()
    }

    /// Adds the command that runs a case to an error in it.
    pub fn blame(&self, case: &Draft, repeat: u64, error: Error) -> Error {
        let mut case = case.clone();
        case.set_some(TopKeys::repeats, (repeat > 0).then_some(repeat + 1));
        let command = shlex::try_join(self.command(&case).iter().map(String::as_str)).unwrap_or_default();
        error.note(format!("to see it again: {command}"))
    }
}

/// One side's first repeat, with its timelines.
pub fn watch(point: &Point, side: Side) -> Result<Outcome> {
    let _turn = memory::wait_for_turn(point.memory_bytes);
    engine::simulate(&point.setup(0), &workloads::build(point, 0), side.of(&point.policies), Detail::Slices)
}

/// Equal backends are judged by their total throughput, which is their work over the time of the last to end. So that
/// one stands for the run.
pub fn judged(point: &Point, mut measured: Measured) -> Measured {
    if point.has_equal_clients() {
        for client in std::mem::take(&mut measured.clients) {
            if client.metrics.elapsed_ms > measured.metrics.elapsed_ms {
                measured.metrics = client.metrics;
            }
        }
    }
    measured
}

/// The time of one read for each query, in milliseconds. Any policy that looks ahead can lose that much when a scan
/// stops early.
pub fn one_read_ms(point: &Point) -> f64 {
    let setup = point.setup(0);
    setup.machine.round_trip(setup.postgres.io_method).ms() * setup.consumer.queries.unwrap_or(1) as f64
}
