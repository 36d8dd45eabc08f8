//! A policy against a baseline and the two references: what `review`, `hunt` and `tune` have in common.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::settings::same_word;
use crate::engine::config::Postgres;
use crate::engine::{self, Detail, Outcome};
use crate::policy::builtin::{self, CLAIRVOYANT};
use crate::scenario::builtin::{Embedded, MACHINES};
use crate::scenario::node::{Node, inline_toml, value_text};
use crate::scenario::policies::{OFF, PolicyEntry, name_apart};
use crate::scenario::{self, Changes, Library, Point, Scenario, library};

/// The positions of the four policies in [`Experiment::entries`] and in a point's policies.
pub const POLICY: usize = 0;
pub const BASELINE: usize = 1;
pub const NO_PREFETCH: usize = 2;
pub const REFERENCE: usize = 3;

#[derive(Clone)]
pub struct Experiment {
    pub entries: [PolicyEntry; 4],
    /// The arguments of `--policy` that name the policy and the baseline.
    arguments: [String; 2],
    /// Arguments of `--set` that apply to every case.
    sets: Vec<String>,
    library: Arc<Library>,
}

/// How the policy differs from the baseline.
pub struct Difference {
    pub words: String,
    pub script: Option<String>,
}

impl Experiment {
    /// A `--set policy.KEY` changes only the policy under test.
    pub fn new(policy: &str, baseline: &str, sets: &[String], library: Arc<Library>) -> Result<Self> {
        let [a, b, c, d] = [policy, baseline, OFF, CLAIRVOYANT].map(PolicyEntry::from_argument);
        let (mut entries, mut arguments) = ([a?, b?, c?, d?], [policy.to_owned(), baseline.to_owned()]);
        let (own, sets): (Vec<String>, Vec<String>) = sets.iter().cloned().partition(|set| set.starts_with("policy."));
        if let Some(set) = sets.iter().find(|set| ["sweep", "repeats", "policy"].iter().any(|key| set.starts_with(key)))
        {
            return Err(Error::new(format!("--set {set}: the suite decides the sweeps, the repeats and the policies")));
        }
        if !own.is_empty() {
            let changes = Changes { policies: vec![policy.into()], sets: own };
            entries[POLICY] =
                Scenario::new(scenario::from_json(&json!({}))?, &changes, library.clone())?.policies.swap_remove(0);
            arguments[POLICY] = inline_toml(&entries[POLICY].to_portable_json());
        }
        let as_given = entries.clone();
        name_apart(&mut entries, &arguments);
        // A printed command lists only these two policies and might rename them differently, so it states their names.
        for side in [POLICY, BASELINE].into_iter().filter(|side| entries[*side].name != as_given[*side].name) {
            arguments[side] = inline_toml(&entries[side].to_portable_json());
        }
        let experiment = Self { entries, arguments, sets, library };
        experiment.bare_scenario()?.point(0)?;
        Ok(experiment)
    }

    pub fn with_keys(&self, keys: &Map<String, Json>) -> Self {
        let mut changed = self.clone();
        let node = &mut changed.entries[POLICY].node;
        for (key, value) in keys {
            let origin = Node::word("--param", &format!("{key}={value}")).origin;
            node.set(key, &origin, Node::from_json(value, &origin));
        }
        changed
    }

    /// The scenario in which only `--set` has changed the defaults.
    pub fn bare_scenario(&self) -> Result<Scenario> {
        self.scenario(scenario::from_json(&json!({}))?)
    }

    pub fn difference(&self) -> Result<Difference> {
        let resolved = self.bare_scenario()?.resolved()?["policy"].take();
        let ([own, base], entry) = ([POLICY, BASELINE].map(|side| &resolved[side]), &self.entries[POLICY]);
        let keys = own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| !["use", "name"].contains(&key.as_str()) && base[key] != **value);
        let keys: Vec<String> = keys.map(|(key, value)| format!("{key} = {}", inline_toml(value))).collect();
        let (script, used) = (entry.script(&self.library)?, value_text(&own["use"]));
        let code = match (&script, builtin::find(&used)) {
            _ if own["use"] == base["use"] && keys.is_empty() => "none; the two are the same policy.".into(),
            _ if own["use"] == base["use"] => format!("{used} with other keys."),
            (Some(script), _) => format!("the script {used}, on top of {}.", script.base.name),
            (None, Ok(builtin)) => format!("the built-in policy {}. {}", builtin.name, builtin.doc),
            (None, Err(_)) => format!("the policy {used}."),
        };
        let listed = |lead: &str, all: &[String]| {
            if all.is_empty() { String::new() } else { format!(" {lead} {}.", all.join(", ")) }
        };
        let words = [code, listed("It has", &keys), listed("Every case has", &self.sets)].concat();
        Ok(Difference { words, script: script.map(|script| script.source.text.clone()) })
    }

    pub fn name(&self, side: usize) -> &str {
        &self.entries[side].name
    }

    /// The first `sides` positions, without those whose policy repeats an earlier one.
    pub fn distinct(&self, sides: usize) -> impl Iterator<Item = usize> {
        (0..sides).filter(|side| (0..*side).all(|earlier| self.name(earlier) != self.name(*side)))
    }

    pub fn scenario(&self, mut root: Node) -> Result<Scenario> {
        // The user's choice between the two kinds of worker pool wins over a case's.
        let pools = [&["io_workers"][..], &Postgres::POOL_KEYS];
        let is_set = |keys: &[&str]| {
            self.sets.iter().any(|set| keys.iter().any(|key| set.starts_with(&format!("postgres.{key}"))))
        };
        if let Some(mut postgres) = root.take("postgres") {
            let displaced =
                [1, 0].into_iter().zip(pools).filter(|(other, _)| is_set(pools[*other])).flat_map(|(_, keys)| keys);
            displaced.for_each(|key| drop(postgres.take(key)));
            root.set("postgres", &postgres.origin.clone(), postgres);
        }
        let mut scenario = Scenario::new(
            root,
            &Changes { policies: vec![OFF.into()], sets: self.sets.clone() },
            self.library.clone(),
        )?;
        (scenario.policies, scenario.listed) = (self.entries.to_vec(), self.entries.len());
        Ok(scenario)
    }

    /// The words of a command that runs this case, from the folder that the experiment was started in.
    pub fn command(&self, case: &Json) -> Vec<String> {
        let policies = self.distinct(2).flat_map(|side| ["--policy".into(), self.arguments[side].clone()]);
        let sets = flat_keys(case)
            .into_iter()
            .flat_map(|(key, value)| ["--set".into(), format!("{key}={}", value_text(&value))]);
        ["prefetchsim".into(), "run".into()].into_iter().chain(policies).chain(sets).collect()
    }

    /// A scenario file that runs this case.
    pub fn scenario_text(&self, name: &str, case: &Json) -> String {
        let mut tree = case.clone();
        tree["name"] = name.into();
        tree["policy"] = self.distinct(2).map(|side| self.entries[side].to_portable_json()).collect();
        scenario::file_text(&tree)
    }
}

/// A case's tree, with its files named so that they are found from anywhere.
pub fn portable(root: &Node) -> Json {
    let mut case = root.to_json();
    for pointer in ["/machine", "/workload/path"] {
        let node = root.closest(&pointer[1..].replace('/', "."));
        let is_built_in = |text: &str| Embedded::names(MACHINES).iter().any(|name| same_word(name, text));
        let is_file = node.origin.document.folder.is_some() && node.text().is_some_and(|text| !is_built_in(&text));
        if let Some(value) = case.pointer_mut(pointer).filter(|_| is_file && library::path_of(node).exists()) {
            *value = library::absolute_path_of(node).into();
        }
    }
    case
}

/// `section.key` and its value, for every key of a case.
fn flat_keys(case: &Json) -> Vec<(String, Json)> {
    let flatten = |(name, value): (&String, &Json)| match value.as_object() {
        Some(section) => section.iter().map(|(key, value)| (format!("{name}.{key}"), value.clone())).collect(),
        None => vec![(name.clone(), value.clone())],
    };
    case.as_object().into_iter().flatten().flat_map(flatten).collect()
}

/// Simulates the policies at these positions on the same workload.
pub fn simulate(point: &Point, sides: &[usize], repeat: u64, detail: Detail) -> Result<Vec<Outcome>> {
    let (setup, built) = (point.setup(repeat), workloads::build(point, repeat));
    sides.iter().map(|side| engine::simulate(&setup, &built, &point.policies[*side], detail)).collect()
}

/// The time of one read for each query, in milliseconds. Any policy that looks ahead can lose that much when a scan
/// stops early.
pub fn one_read_ms(point: &Point) -> f64 {
    let setup = point.setup(0);
    setup.machine.round_trip(setup.postgres.io_method).ms() * setup.consumer.queries.unwrap_or(1) as f64
}
