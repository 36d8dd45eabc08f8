//! From TOML and the command line to checked values, with errors that point at the place.

mod build_rules;
pub mod builtin;
mod changes;
pub mod check;
mod clients;
pub mod draft;
mod entries;
mod joins;
pub mod keys;
pub mod library;
pub mod node;
mod point;
pub mod policies;
pub mod schema;
mod server;
pub mod suite;
pub mod sweep;
mod version;

pub use changes::{Assignment, Changes, assign};
pub use draft::Draft;
pub use entries::LISTS;
pub use library::Library;
pub use point::{OtherTable, Point, TableSpec};

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::base::error::{Error, Result, Source, unknown};
use crate::base::limits;
use crate::base::settings::Values;
use crate::engine::Metrics;
use builtin::Embedded;
use changes::{covers, policy_list};
use keys::{FORMAT, MACHINE_SECTIONS, PlotSettings, TopKeys};
use node::{Data, Entry, Node};
use point::PointInputs;
use policies::{OFF, PolicyEntry};
use sweep::{Axis, TOGETHER};
pub use version::first_version_with;

/// The name of a scenario that comes from no file.
pub const UNNAMED: &str = "defaults";

pub struct Scenario {
    pub name: String,
    pub repeats: u64,
    /// The listed policies, and after them `off` if it is not among them.
    pub policies: Vec<PolicyEntry>,
    pub listed: usize,
    pub axes: Vec<Axis>,
    /// The scenario's tree, without its policies, sweep and plot.
    pub root: Node,
    /// What `--set` has fixed within a swept key, such as one policy's `start`.
    exceptions: Vec<Entry>,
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
        _ => match library::parse_file(path)? {
            root if root.entries().is_empty() => {
                let name = &root.origin.document.source.name;
                Err(Error::new(format!("{name}: the scenario is empty; to run the defaults, name no scenario")))
            }
            root => Ok(root),
        },
    }
}

/// The tree of a scenario that the program has written itself.
pub fn from_text(name: &str, text: &str) -> Result<Node> {
    Node::parse(Source { name: name.into(), text: text.into() }, Some(Path::new("")))
}

pub fn from_json(tree: &Json) -> Result<Node> {
    Ok(Node::from_json(tree, &from_text(UNNAMED, "")?.origin))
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
        let mut exceptions = Vec::new();
        for assignment in &changes.sets {
            let Entry { key, key_origin, node } = assignment.entry.clone();
            let swept_key = key.strip_prefix("sweep.");
            let replaced = swept.extract_if(.., |entry| covers(swept_key.unwrap_or(&key), &entry.key));
            pinned.extend(replaced.map(|entry| entry.key).filter(|replaced| Some(replaced.as_str()) != swept_key));
            match swept_key {
                Some(key) => swept.push(Entry { key: key.into(), key_origin, node }),
                None => {
                    assign(&mut root, &mut policies, &library, &key, &key_origin, node.clone())?;
                    pinned.push(key.clone());
                    exceptions.push(Entry { key, key_origin, node });
                }
            }
        }
        exceptions.retain(|set| swept.iter().any(|axis| axis.key != set.key && covers(&axis.key, &set.key)));
        let axes = sweep::axes(&swept, &pinned)?;
        let listed = policies.len();
        if !policies.iter().any(|entry| entry.uses(OFF) || entry.name == OFF) {
            policies.push(PolicyEntry::from_argument(OFF)?);
        }
        let plot = plot_settings(root.take("plot"), &axes, &pinned, root.get("client").is_some())?;
        let file = &root.origin.document.source.name;
        let stem = Path::new(file).file_stem().map_or(file.clone(), |stem| stem.to_string_lossy().into_owned());
        let name = check::given(&root, TopKeys::name)?.flatten().unwrap_or(stem);
        let repeats = check::given(&root, TopKeys::repeats)?.unwrap_or(1);
        let runs =
            axes.iter().fold(repeats as f64 * policies.len() as f64, |runs, axis| runs * axis[0].values.len() as f64);
        if runs > limits::RUNS as f64 {
            let cause = format!(
                "points × repeats × policies, with `off`, come to {runs:.0} runs, over the limit of {}",
                limits::RUNS
            );
            return Err(axes.last().map_or(&root.closest("repeats").origin, |axis| &axis[0].key_origin).error(cause));
        }
        Ok(Self { name, repeats, policies, listed, axes, root, exceptions, plot, library })
    }

    /// A scenario that was stored with results, or read from recorded timings.
    pub fn of_json(tree: &Json, library: &Arc<Library>) -> Result<Self> {
        Self::new(from_json(tree)?, &Changes::default(), library.clone())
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
        for Entry { key, key_origin, node } in &self.exceptions {
            assign(&mut root, &mut policies, &self.library, key, key_origin, node.clone())?;
        }
        Ok((root, policies))
    }

    pub fn point(&self, point: usize) -> Result<Point> {
        self.resolve(point, None)
    }

    /// The first point, with these keys changed.
    pub fn point_with(&self, changes: &Draft) -> Result<Point> {
        let (mut root, policies) = self.at(0)?;
        for (key, value) in changes.params() {
            root.set(&key, &self.root.origin, self.root.with(Data::Scalar(value)));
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
        let layouts = self.axes.iter().flatten().filter(|swept| swept.key.ends_with("workload.layout"));
        let swept_layouts: Vec<String> = layouts.flat_map(|swept| &swept.values).filter_map(Node::text).collect();
        PointInputs { root, policies, swept_layouts: &swept_layouts, library: &self.library }.resolve(resolved)
    }

    pub fn blame_point(&self, point: usize, error: Error) -> Error {
        if self.axes.is_empty() { error } else { error.note(format!("at {}", describe_params(&self.params(point)))) }
    }

    /// Every key with its value. A swept key has its first value.
    pub fn resolved(&self) -> Result<Json> {
        let mut resolved = Map::new();
        self.resolve(0, Some(&mut resolved))?;
        resolved.insert("name".into(), self.name.clone().into());
        if let Some(Json::Array(policies)) = resolved.get_mut("policy") {
            policies.truncate(self.listed);
        }
        let swept = self.axes.iter().flatten();
        // If the machine is swept, list only what the user wrote. The first machine's figures do not hold for the
        // others.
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

/// The text of a scenario file with this tree.
fn file_text(tree: &Json) -> String {
    let line = |(key, value): (&String, &Json)| format!("{key} = {}\n", node::inline_toml(value));
    let lines = |table: &Json| String::from_iter(table.as_object().into_iter().flatten().map(line));
    let (mut top, mut sections) = (format!("format = {FORMAT}\n"), String::new());
    for (key, value) in tree.as_object().into_iter().flatten().filter(|(key, _)| *key != "format") {
        match value {
            Json::Object(_) => sections += &format!("\n[{key}]\n{}", lines(value)),
            Json::Array(items) => sections.extend(items.iter().map(|item| format!("\n[[{key}]]\n{}", lines(item)))),
            _ => top += &line((key, value)),
        }
    }
    top + sections.as_str()
}

pub fn describe_params(params: &Map<String, Json>) -> String {
    params.iter().map(|(key, value)| format!("{key} = {}", node::value_text(value))).collect::<Vec<_>>().join(", ")
}

/// The `[plot]` section of a scenario as results store it.
pub fn stored_plot_settings(resolved: &Json) -> Result<PlotSettings> {
    let root = from_json(&json!({ "plot": resolved.get("plot").unwrap_or(&json!({})) }))?;
    Ok(PlotSettings::from_values(&check::table(&[root.closest("plot")], &[PlotSettings::SETTINGS], &[])?))
}

fn plot_settings(node: Option<Node>, axes: &[Axis], pinned: &[String], has_client: bool) -> Result<Values> {
    let Some(node) = node else { return Ok(Values::defaults(PlotSettings::SETTINGS)) };
    let values = check::table(&[&node], &[PlotSettings::SETTINGS], &[])?;
    let fields = Metrics::default().fields();
    let numeric = fields.iter().filter(|(_, value)| value.is_number()).map(|(name, _)| name);
    let metrics: Vec<String> =
        numeric.flat_map(|name| [name.clone(), format!("{}{name}", keys::CLIENT_METRIC)]).collect();
    let metrics = metrics.iter().map(String::as_str).chain(["speedup"]);
    let swept: Vec<&str> = axes.iter().flatten().map(|swept| &swept.key).chain(pinned).map(String::as_str).collect();
    let is_of_clients = values.get(PlotSettings::metric).is_some_and(|metric| metric.starts_with(keys::CLIENT_METRIC));
    if is_of_clients && !has_client && !swept.iter().any(|key| key.starts_with("client")) {
        return Err(node
            .closest("metric")
            .error("this is a metric of the clients, and the scenario has no [[client]]"));
    }
    let named = [
        (PlotSettings::metric, "metric", metrics.collect()),
        (PlotSettings::x, "swept key", swept.clone()),
        (PlotSettings::y, "swept key", swept),
    ];
    for (key, what, known) in named {
        let node = node.closest(key.name);
        if let Some(word) = values.get(key).filter(|word| !known.contains(&word.as_str())) {
            return Err(node.error(unknown(what, &word, &known)));
        }
    }
    Ok(values)
}
