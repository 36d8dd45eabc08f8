//! A policy against a baseline and the two references: what `review` and `hunt` have in common.

use std::sync::Arc;

use serde_json::Value as Json;

use super::workloads;
use crate::base::error::Result;
use crate::base::settings::same_word;
use crate::engine::{self, Detail, Outcome};
use crate::policy::builtin::CLAIRVOYANT;
use crate::scenario::builtin::{Embedded, MACHINES};
use crate::scenario::keys::FORMAT;
use crate::scenario::node::{Node, inline_toml, value_text};
use crate::scenario::policies::{OFF, PolicyEntry};
use crate::scenario::{self, Changes, Library, Point, Scenario, library};

/// The places of the four in [`Experiment::entries`], and in a point's policies.
pub const POLICY: usize = 0;
pub const BASELINE: usize = 1;
pub const NO_PREFETCH: usize = 2;
pub const REFERENCE: usize = 3;

#[derive(Clone)]
pub struct Experiment {
    pub entries: [PolicyEntry; 4],
    /// How `--policy` would name the first two.
    arguments: [String; 2],
    library: Arc<Library>,
}

impl Experiment {
    pub fn new(policy: &str, baseline: &str, library: Arc<Library>) -> Result<Self> {
        let [a, b, c, d] = [policy, baseline, OFF, CLAIRVOYANT].map(PolicyEntry::from_argument);
        let (mut entries, mut arguments) = ([a?, b?, c?, d?], [policy.to_owned(), baseline.to_owned()]);
        // Two different policies must not share a name.
        for side in [BASELINE, POLICY] {
            let clashes = |other: &PolicyEntry| {
                other.name == entries[side].name && other.node.to_json() != entries[side].node.to_json()
            };
            if entries[side + 1..].iter().any(clashes) {
                entries[side].name += ["-new", "-base"][side];
                arguments[side] = inline_toml(&entries[side].to_portable_json());
            }
        }
        let experiment = Self { entries, arguments, library };
        experiment.scenario(scenario::from_text(scenario::UNNAMED, "")?)?.point(0)?;
        Ok(experiment)
    }

    pub fn name(&self, side: usize) -> &str {
        &self.entries[side].name
    }

    /// The sides that are not the same policy as an earlier one.
    pub fn distinct(&self, sides: usize) -> impl Iterator<Item = usize> {
        (0..sides).filter(|side| (0..*side).all(|earlier| self.name(earlier) != self.name(*side)))
    }

    pub fn scenario(&self, root: Node) -> Result<Scenario> {
        let mut scenario =
            Scenario::new(root, &Changes { policies: vec![OFF.into()], ..Changes::default() }, self.library.clone())?;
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
        let lines = |table: &Json| -> String {
            table
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("{key} = {}\n", inline_toml(value)))
                .collect()
        };
        let (sections, top): (Vec<_>, Vec<_>) =
            case.as_object().into_iter().flatten().partition(|(_, value)| value.is_object());
        let head = [("format".to_owned(), FORMAT.into()), ("name".to_owned(), name.into())];
        let mut text = lines(&Json::Object(
            head.into_iter().chain(top.into_iter().map(|(k, v)| (k.clone(), v.clone()))).collect(),
        ));
        text.extend(sections.into_iter().map(|(section, table)| format!("\n[{section}]\n{}", lines(table))));
        text.extend(
            self.distinct(2).map(|side| format!("\n[[policy]]\n{}", lines(&self.entries[side].to_portable_json()))),
        );
        text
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

/// Runs these sides of a point on one workload.
pub fn play<const N: usize>(point: &Point, sides: [usize; N], repeat: u64, detail: Detail) -> Result<Vec<Outcome>> {
    let (setup, built) = (point.setup(repeat), workloads::build(point, repeat));
    sides.iter().map(|side| engine::simulate(&setup, &built, &point.policies[*side], detail)).collect()
}

/// The time of one read for each query, in milliseconds. Any policy that looks ahead can lose that much at a stop.
pub fn one_read_ms(point: &Point) -> f64 {
    let setup = point.setup(0);
    setup.machine.round_trip(setup.postgres.io_method).ms() * setup.consumer.queries.unwrap_or(1) as f64
}
