//! A policy against a baseline and the two references: what `review`, `hunt` and `tune` have in common.

use std::cell::LazyCell;
use std::sync::Arc;

use enum_map::{Enum, EnumMap, enum_map};
use serde_json::{Map, Value as Json, json};

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::settings::same_word;
use crate::engine::config::Postgres;
use crate::engine::{self, Detail, Outcome};
use crate::policy::builtin::{self, CLAIRVOYANT};
use crate::scenario::builtin::{Embedded, MACHINES};
use crate::scenario::node::{Data, Entry, Node, inline_toml, value_text};
use crate::scenario::policies::{OFF, PolicyEntry, name_apart};
use crate::scenario::{self, Changes, Library, Point, Scenario, library};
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
    sets: Vec<String>,
    library: Arc<Library>,
    /// Either stream is version 19's, so a case that names no worker pool gets that version's.
    has_growing_pool: bool,
    /// For the sides that do not depend on the policy under test.
    pub cache: Option<Arc<RunCache>>,
}

/// How the policy differs from the baseline.
pub struct Difference {
    pub words: String,
    pub script: Option<String>,
    /// If both are builds, the difference of their `read_stream.c` files.
    pub patch: Option<String>,
    /// What the comparison of builds leaves out.
    pub warnings: Vec<String>,
}

impl Experiment {
    /// A `--set policy.KEY` changes only the policy under test.
    pub fn new(policy: &str, baseline: &str, sets: &[String], library: Arc<Library>) -> Result<Self> {
        let mut arguments = enum_map! {
            Side::Policy => policy.to_owned(),
            Side::Baseline => baseline.to_owned(),
            Side::NoPrefetch => OFF.to_owned(),
            Side::Reference => CLAIRVOYANT.to_owned(),
        };
        let mut entries = enum_map! { side => PolicyEntry::from_argument(&arguments[side])? };
        let (own, sets): (Vec<String>, Vec<String>) = sets.iter().cloned().partition(|set| set.starts_with("policy."));
        if let Some(set) = sets.iter().find(|set| ["sweep", "repeats", "policy"].iter().any(|key| set.starts_with(key)))
        {
            return Err(Error::new(format!("--set {set}: the suite decides the sweeps, the repeats and the policies")));
        }
        if !own.is_empty() {
            let changes = Changes { policies: vec![policy.into()], sets: own };
            entries[Side::Policy] =
                Scenario::new(scenario::from_json(&json!({}))?, &changes, library.clone())?.policies.swap_remove(0);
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
        let experiment = Self { entries, arguments, sets, library, has_growing_pool, cache: None };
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
        self.scenario(scenario::from_json(&json!({}))?)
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
        let mut warnings: Vec<String> =
            [&build, &base_build].into_iter().flatten().filter_map(|build| build.staleness()).collect();
        warnings.dedup();
        warnings.extend(both.and_then(|(own, base)| own.simulated_differences(base)));
        warnings.iter().for_each(|warning| self.library.warn(warning.clone()));
        let code = match (&script, builtin::find(&used)) {
            _ if own["use"] == base["use"] && keys.is_empty() => "none; the two are the same policy.".into(),
            _ if own["use"] == base["use"] => format!("{used} with other keys."),
            _ if patch.as_deref() == Some("") => format!("the build in {used}, whose read_stream.c is the baseline's."),
            _ if build.is_some() => format!("the read_stream.c of the build in {used}."),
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
        let words = [code, listed("It has", &keys), of_baseline, listed("Every case has", &self.sets)].concat();
        Ok(Difference { words, script: script.map(|script| script.source.text.clone()), patch, warnings })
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
        let (fixed_pool, dynamic_pool) = (&["io_workers"][..], &Postgres::POOL_KEYS[..]);
        let is_set = |keys: &[&str]| {
            self.sets.iter().any(|set| keys.iter().any(|key| set.starts_with(&format!("postgres.{key}"))))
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
            scenario.root.set("postgres.io_min_workers", &origin, workers);
        }
        scenario.policies = self.entries.values().cloned().collect();
        scenario.listed = self.entries.len();
        Ok(scenario)
    }

    /// What each of these sides measures on one workload, which is built only if a side has to run.
    pub fn measure(&self, point: &Point, sides: &[Side], repeat: u64) -> Result<Vec<Measured>> {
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
    pub fn command(&self, case: &Json) -> Vec<String> {
        [self.run_command(None), set_arguments(case)].concat()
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
    pub fn scenario_text(&self, name: &str, case: &Json, scripts: Scripts) -> String {
        let mut tree = case.clone();
        tree["name"] = name.into();
        if self.has_build() {
            let command =
                shlex::try_join(self.run_command(Some("THIS_FILE")).iter().map(String::as_str)).unwrap_or_default();
            let hint =
                format!("# Only the command line can name a built PostgreSQL:\n#   {}\n", command.replace('\n', " "));
            return hint + scenario::file_text(&tree).as_str();
        }
        let entry = |side: Side| {
            let mut entry = self.entries[side].to_portable_json();
            if scripts == Scripts::Beside && self.script_of(side).is_some() {
                entry["use"] = (*side.of(&SCRIPT_FILES)).into();
            }
            entry
        };
        tree["policy"] = self.compared().map(entry).collect();
        scenario::file_text(&tree)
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
    pub fn blame(&self, case: &Json, repeat: u64, error: Error) -> Error {
        let mut case = case.clone();
        if repeat > 0 {
            case["repeats"] = (repeat + 1).into();
        }
        let command = shlex::try_join(self.command(&case).iter().map(String::as_str)).unwrap_or_default();
        error.note(format!("to see it again: {command}"))
    }
}

/// A case's tree, with its files named so that they are found from anywhere.
pub fn portable(root: &Node) -> Json {
    let mut case = root.to_json();
    name_files_absolutely(root, &mut case);
    case
}

fn name_files_absolutely(node: &Node, json: &mut Json) {
    if let Data::List(items) = &node.data {
        items.iter().enumerate().for_each(|(place, item)| name_files_absolutely(item, &mut json[place]));
    }
    for Entry { key, node, .. } in node.entries() {
        let is_built_in = |text: &str| Embedded::names(MACHINES).iter().any(|name| same_word(name, text));
        let is_file = ["machine", "path"].contains(&key.as_str())
            && node.origin.document.folder.is_some()
            && node.text().is_some_and(|text| !is_built_in(&text));
        if is_file && library::path_of(node).exists() {
            json[key] = library::absolute_path_of(node).into();
        }
        name_files_absolutely(node, &mut json[key]);
    }
}

/// The `--set` arguments that make the default scenario into this case.
pub fn set_arguments(case: &Json) -> Vec<String> {
    flat_keys(case)
        .into_iter()
        .flat_map(|(key, value)| ["--set".into(), format!("{key}={}", value_text(&value))])
        .collect()
}

/// The dotted name and the value of every key of a case, so that each fits on a line of a mail.
fn flat_keys(case: &Json) -> Vec<(String, Json)> {
    let has_keys = |entry: &Json| entry.as_object().is_some_and(|keys| !keys.is_empty());
    let mut keys = Vec::new();
    for (name, value) in case.as_object().into_iter().flatten() {
        let mut add = |prefix: &str, table: &Json| {
            keys.extend(flat_keys(table).into_iter().map(|(key, value)| (format!("{prefix}.{key}"), value)));
        };
        let is_numbered = scenario::LISTS.contains(&name.as_str());
        match value {
            table if has_keys(table) => add(name, table),
            Json::Array(entries) if is_numbered && entries.iter().all(has_keys) => match &entries[..] {
                [only] => add(name, only),
                _ => (1..).zip(entries).for_each(|(number, entry)| add(&format!("{name}.{number}"), entry)),
            },
            _ => keys.push((name.clone(), value.clone())),
        }
    }
    keys
}

/// One side's first repeat, with its timelines.
pub fn watch(point: &Point, side: Side) -> Result<Outcome> {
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
