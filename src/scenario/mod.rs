//! From TOML and the command line to checked values, with errors that point at the place.

pub mod builtin;
pub mod check;
pub mod keys;
pub mod library;
pub mod node;
mod point;
pub mod policies;
pub mod schema;
pub mod suite;
pub mod sweep;

pub use library::Library;
pub use point::Point;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use crate::base::error::{Error, Result, Source, unknown};
use crate::base::limits;
use crate::base::settings::Values;
use crate::engine::Metrics;
use crate::policy::Rules;
use builtin::Embedded;
use keys::{FORMAT, MACHINE_SECTIONS, PlotSettings, Top};
use node::{Data, Entry, Node, Origin};
use point::Draft;
use policies::{OFF, PolicyEntry};
use sweep::{Axis, TOGETHER};

const DEFAULT_POLICIES: [&str; 5] = [OFF, "doubling", "2d+1", "cost-model", "pg19"];

/// What the command line changes.
#[derive(Default)]
pub struct Changes {
    /// Replaces the scenario's list, but keeps the settings of an entry with the same name.
    pub policies: Vec<String>,
    /// `KEY=VALUE`.
    pub sets: Vec<String>,
}

pub struct Scenario {
    pub name: String,
    pub repeats: u64,
    /// The listed policies, and after them `off` if it is not among them.
    pub policies: Vec<PolicyEntry>,
    pub listed: usize,
    pub axes: Vec<Axis>,
    /// Without its policies, sweep and plot.
    pub root: Node,
    plot: Values,
    pub library: Arc<Library>,
}

/// The tree of a file, or of the built-in scenario with that name.
pub fn open(name: &str) -> Result<Node> {
    let path = Path::new(name);
    match Embedded::find(builtin::SCENARIOS, name) {
        Some(embedded) if !path.is_file() => library::parse_embedded(embedded),
        None if !path.exists() && name != "-" && !name.contains(['.', '/']) => Err(Error::new(format!(
            "there is no file `{name}`, and it is an {}",
            unknown("built-in scenario", name, &Embedded::names(builtin::SCENARIOS))
        ))),
        _ => library::parse_file(path),
    }
}

/// The tree of a scenario that the program has written itself.
pub fn from_text(name: &str, text: &str) -> Result<Node> {
    Node::parse(Source { name: name.into(), text: text.into() }, Some(Path::new("")))
}

impl Scenario {
    pub fn new(mut root: Node, changes: &Changes, library: Arc<Library>) -> Result<Self> {
        check::format(&root, "scenario", FORMAT)?;
        let (mut policies, unlisted) = policy_list(root.take("policy"), &changes.policies)?;
        let mut swept = Vec::new();
        if let Some(table) = root.take("sweep") {
            sweep::flatten(&table, "", &mut swept)?;
        }
        let is_for_unlisted = |key: &str| unlisted.iter().any(|name| key.starts_with(&format!("policy.{name}.")));
        let mut pinned: Vec<String> =
            swept.extract_if(.., |entry| is_for_unlisted(&entry.key)).map(|e| e.key).collect();
        for argument in &changes.sets {
            let Entry { key, key_origin, node } = assignment(argument)?;
            let swept_key = key.strip_prefix("sweep.");
            swept.retain(|entry| entry.key != swept_key.unwrap_or(&key));
            match swept_key {
                Some(key) => swept.push(Entry { key: key.into(), key_origin, node }),
                None => {
                    assign(&mut root, &mut policies, &library, &key, &key_origin, node)?;
                    pinned.push(key);
                }
            }
        }
        let axes = sweep::axes(&swept, &pinned)?;
        let listed = policies.len();
        if !policies.iter().any(|entry| entry.uses(OFF) || entry.name == OFF) {
            policies.push(PolicyEntry::from_argument(OFF)?);
        }
        let plot = plot_settings(root.take("plot"), &axes, &pinned)?;
        let top = |key: &str| {
            let setting = Top::SETTINGS.iter().find(|setting| setting.name == key);
            setting.zip(root.get(key)).map(|(setting, node)| check::value(node, &setting.kind, key)).transpose()
        };
        let file = &root.origin.document.source.name;
        let stem = Path::new(file).file_stem().map_or(file.clone(), |stem| stem.to_string_lossy().into_owned());
        let name = top("name")?.map_or(stem, |name| name.text().to_owned());
        let repeats = top("repeats")?.as_ref().map_or(1, crate::base::settings::FromValue::from_value);
        let runs = axes.iter().fold(repeats as f64 * listed as f64, |runs, axis| runs * axis[0].values.len() as f64);
        if runs > limits::RUNS as f64 {
            let cause =
                format!("points × repeats × policies come to {runs:.0} runs, over the limit of {}", limits::RUNS);
            return Err(axes.last().map_or(&root.closest("repeats").origin, |axis| &axis[0].key_origin).error(cause));
        }
        Ok(Self { name, repeats, policies, listed, axes, root, plot, library })
    }

    pub fn points(&self) -> usize {
        self.axes.iter().map(|axis| axis[0].values.len()).product()
    }

    /// Each swept key with its value at this point. The last axis changes fastest.
    fn choices(&self, point: usize) -> impl Iterator<Item = (&sweep::Swept, &Node)> {
        let mut stride = self.points();
        self.axes.iter().flat_map(move |axis| {
            stride /= axis[0].values.len();
            let place = point / stride % axis[0].values.len();
            axis.iter().map(move |swept| (swept, &swept.values[place]))
        })
    }

    pub fn params(&self, point: usize) -> Map<String, Json> {
        self.choices(point).map(|(swept, value)| (swept.key.clone(), value.to_json())).collect()
    }

    /// The tree and the policies with this point's values put in.
    pub fn at(&self, point: usize) -> Result<(Node, Vec<PolicyEntry>)> {
        let (mut root, mut policies) = (self.root.clone(), self.policies.clone());
        for (swept, value) in self.choices(point) {
            assign(&mut root, &mut policies, &self.library, &swept.key, &swept.key_origin, value.clone())?;
        }
        Ok((root, policies))
    }

    pub fn point(&self, point: usize) -> Result<Point> {
        self.resolve(point, None)
    }

    /// The first point, with these keys changed.
    pub fn point_with<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Json)>) -> Result<Point> {
        let (mut root, policies) = self.at(0)?;
        for (key, value) in changes {
            root.set(key, &self.root.origin, self.root.with(Data::Scalar(value)));
        }
        self.resolve_tree(&root, &policies, None)
    }

    fn resolve(&self, point: usize, resolved: Option<&mut Map<String, Json>>) -> Result<Point> {
        let (root, policies) = self.at(point)?;
        self.resolve_tree(&root, &policies, resolved).map_err(|error| self.blame_point(point, error))
    }

    fn resolve_tree(
        &self,
        root: &Node,
        policies: &[PolicyEntry],
        resolved: Option<&mut Map<String, Json>>,
    ) -> Result<Point> {
        let layouts = self.axes.iter().flatten().filter(|swept| swept.key == "workload.layout");
        let swept_layouts: Vec<String> = layouts.flat_map(|swept| &swept.values).filter_map(Node::text).collect();
        Draft { root, policies, swept_layouts: &swept_layouts, library: &self.library }.resolve(resolved)
    }

    pub fn blame_point(&self, point: usize, error: Error) -> Error {
        if self.axes.is_empty() { error } else { error.note(format!("at {}", describe_params(&self.params(point)))) }
    }

    /// Every key with its value, those that are swept at their first.
    pub fn resolved(&self) -> Result<Json> {
        let mut resolved = Map::new();
        self.resolve(0, Some(&mut resolved))?;
        resolved.insert("name".into(), self.name.clone().into());
        if let Some(Json::Array(policies)) = resolved.get_mut("policy") {
            policies.truncate(self.listed);
        }
        let swept = self.axes.iter().flatten();
        // Otherwise the first machine's figures would seem to hold for all.
        for section in MACHINE_SECTIONS.iter().filter(|_| swept.clone().any(|swept| swept.key == "machine")) {
            resolved.insert((*section).into(), self.root.get(section).map_or(Json::Object(Map::new()), Node::to_json));
        }
        let mut sweep: Map<_, _> =
            swept.map(|s| (s.key.clone(), s.values.iter().map(Node::to_json).collect())).collect();
        let groups = self.axes.iter().filter(|axis| axis.len() > 1);
        let groups: Vec<Json> = groups.map(|axis| axis.iter().map(|swept| swept.key.clone()).collect()).collect();
        if !groups.is_empty() {
            sweep.insert(TOGETHER.into(), groups.into());
        }
        resolved.insert("sweep".into(), sweep.into());
        resolved.insert("plot".into(), self.plot.to_json());
        Ok(resolved.into())
    }
}

pub fn describe_params(params: &Map<String, Json>) -> String {
    params.iter().map(|(key, value)| format!("{key} = {}", node::value_text(value))).collect::<Vec<_>>().join(", ")
}

/// The policies to run, and the names of the scenario's that the command line has left out.
fn policy_list(node: Option<Node>, chosen: &[String]) -> Result<(Vec<PolicyEntry>, Vec<String>)> {
    let from_argument = PolicyEntry::from_argument;
    let own: Vec<PolicyEntry> = match &node {
        Some(Node { data: Data::List(items), .. }) => items.iter().map(PolicyEntry::new).collect::<Result<_>>()?,
        Some(single) => vec![PolicyEntry::new(single)?],
        None => Vec::new(),
    };
    let keep_or_make = |name: &str| {
        let made = from_argument(name);
        let is_same = |entry: &&PolicyEntry| {
            entry.name == name || (entry.uses(name) && made.as_ref().is_ok_and(|m| m.name == entry.name))
        };
        own.iter().find(is_same).cloned().map_or(made.clone(), Ok)
    };
    let mut policies: Vec<PolicyEntry> = match (chosen, &own[..]) {
        ([], []) => DEFAULT_POLICIES.into_iter().map(from_argument).collect::<Result<_>>()?,
        ([], _) => own.clone(),
        _ => chosen.iter().map(|name| keep_or_make(name)).collect::<Result<_>>()?,
    };
    // A script that shares its name with another policy, as pg19.rhai does, goes by its path.
    let names: Vec<String> = policies.iter().map(|entry| entry.name.clone()).collect();
    for (entry, argument) in policies.iter_mut().zip(chosen) {
        if Path::new(argument).is_file() && names.iter().filter(|name| **name == entry.name).count() > 1 {
            entry.name.clone_from(argument);
        }
    }
    for (place, entry) in policies.iter().enumerate() {
        if place == limits::POLICIES {
            return Err(entry.node.error(format!("a scenario is limited to {} policies", limits::POLICIES)));
        }
        if policies[..place].iter().any(|earlier| earlier.name == entry.name) {
            return Err(entry
                .node
                .closest("use")
                .error(format!("two policies are called `{}`; give one a `name`", entry.name)));
        }
    }
    let unlisted =
        own.into_iter().map(|entry| entry.name).filter(|name| policies.iter().all(|kept| kept.name != *name));
    let unlisted = unlisted.collect();
    Ok((policies, unlisted))
}

fn assignment(argument: &str) -> Result<Entry> {
    let Some((key, _)) = argument.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
        return Err(Error::new(format!("--set {argument}: expected KEY=VALUE, as in --set scan.max_batches=8")));
    };
    let node = Node::from_argument("--set", argument, key.len() + 1)?;
    Ok(Entry { key: key.trim().replace('"', ""), key_origin: node.origin.within(0..key.len()), node })
}

/// `policy.KEY` is for every policy that has the key, and `policy.NAME.KEY` for one.
fn assign(
    root: &mut Node,
    policies: &mut [PolicyEntry],
    library: &Library,
    key: &str,
    origin: &Origin,
    value: Node,
) -> Result<()> {
    if key.split('.').count() > limits::NESTING || ["policy", "sweep"].contains(&key) {
        return Err(origin.error("this is not a key that can be set; try `policy.KEY` or `sweep.KEY`"));
    }
    let Some(path) = key.strip_prefix("policy.") else {
        root.set(key, origin, value);
        return Ok(());
    };
    let own_key = |entry: &PolicyEntry| path.strip_prefix(entry.name.as_str())?.strip_prefix('.');
    if let Some((entry, key)) =
        policies.iter_mut().filter_map(|e| own_key(e).map(|key| (e, key))).min_by_key(|(_, k)| k.len())
    {
        entry.node.set(key, origin, value);
        return Ok(());
    }
    let mut is_taken = Rules::SETTINGS.iter().any(|setting| path.split('.').next() == Some(setting.name));
    for entry in policies.iter_mut() {
        if entry.takes(path, library)? {
            entry.node.set(path, origin, value.clone());
            is_taken = true;
        }
    }
    if is_taken {
        return Ok(());
    }
    let (first, _) = path.split_once('.').unwrap_or((path, ""));
    let names =
        policies.iter().map(|entry| entry.name.as_str()).chain(Rules::SETTINGS.iter().map(|setting| setting.name));
    Err(origin.error(unknown("policy or policy key", first, &names.collect::<Vec<_>>())))
}

fn plot_settings(node: Option<Node>, axes: &[Axis], pinned: &[String]) -> Result<Values> {
    let Some(node) = node else { return Ok(Values::defaults(PlotSettings::SETTINGS)) };
    let values = check::table(&[&node], &[PlotSettings::SETTINGS], &[])?;
    let fields = Metrics::default().fields();
    let metrics =
        fields.iter().filter(|(_, value)| value.is_number()).map(|(name, _)| name.as_str()).chain(["speedup"]);
    let swept: Vec<&str> = axes.iter().flatten().map(|swept| &swept.key).chain(pinned).map(String::as_str).collect();
    for (key, what, known) in
        [("metric", "metric", metrics.collect()), ("x", "swept key", swept.clone()), ("y", "swept key", swept)]
    {
        if let Some(word) = values.get::<Option<String>>(key).filter(|word| !known.contains(&word.as_str())) {
            return Err(node.closest(key).error(unknown(what, &word, &known)));
        }
    }
    Ok(values)
}
