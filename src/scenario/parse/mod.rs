//! From TOML and the command line to a typed [`Sweep`], with errors that point at the place.
//!
//! `node` keeps where each key was written, `arguments` and `axes` edit that tree, `check` holds it against the declared
//! settings, and `sections` and `policy` make the structs.

mod arguments;
mod axes;
mod check;
mod node;
mod policy;
mod sections;
mod spans;
pub(super) mod stored;
pub mod suite;

pub use arguments::{Arguments, Assignment, is_within};
pub use axes::Range;
pub use policy::distinct_names;
pub use sections::layout_names;
pub use spans::Spans;

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::builtin::{self, Embedded};
use super::keys::{CLIENT_METRIC, FORMAT, MACHINE_SECTIONS, PlotSettings, TopKeys};
use super::{Axes, Column, Loader, OFF, Scenario, Sweep, UNNAMED};
use crate::base::error::{Error, Result, Source, nearest, unknown};
use crate::base::input::text;
use crate::base::limits;
use crate::base::settings::kind_of;
use crate::engine::Metrics;
use crate::engine::config::Machine;
use arguments::{Tree, covers, section};
use node::{Entry, Node, Origin};
use policy::WrittenPolicy;
use sections::SectionParser;

/// The TOML of a scenario, not yet checked.
#[derive(Clone)]
pub struct Document(Node);

impl Document {
    /// A file, or the built-in scenario with that name.
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        match Embedded::find(builtin::SCENARIOS, name) {
            Some(embedded) if !path.is_file() => Node::parse(embedded.source(), None).map(Self),
            None if !path.exists() && name != "-" && !name.contains(['.', '/']) => Err(Error::new(format!(
                "there is no file `{name}`, and it is an {}",
                unknown("built-in scenario", name, &Embedded::names(builtin::SCENARIOS))
            ))),
            _ => match parse_file(path)? {
                root if root.entries().is_empty() => {
                    let name = &root.origin.input.source.name;
                    Err(Error::new(format!("{name}: the scenario is empty; to run the defaults, name no scenario")))
                }
                root => Ok(Self(root)),
            },
        }
    }

    /// Its paths are relative to the current folder.
    pub fn from_text(name: &str, text: &str) -> Result<Self> {
        Node::parse(Source { name: name.into(), text: text.into() }, Some(Path::new(""))).map(Self)
    }

    pub fn empty() -> Self {
        Self::from_text(UNNAMED, "").expect("no text is valid TOML")
    }

    pub(super) fn of_stored(tree: &Json) -> Self {
        Self(Node::from_json(tree, &Origin::generated(false)))
    }

    pub fn has(&self, section: &str) -> bool {
        self.0.get(section).is_some()
    }

    /// Answers whether it was there.
    pub fn remove(&mut self, section: &str) -> bool {
        self.0.take(section).is_some()
    }

    /// The word or number that a dotted key has.
    pub fn text(&self, key: &str) -> Option<String> {
        self.0.closest(key).text()
    }

    /// Gives a dotted key another default.
    pub fn set_default(&mut self, key: &str, value: &str) {
        if self.text(key).is_none() {
            let origin = self.0.origin.clone();
            self.0.set(key, &origin, Node::from_json(&value.into(), &origin));
        }
    }

    pub fn parse(self, arguments: &Arguments, loader: &Arc<Loader>) -> Result<Sweep> {
        let mut root = self.0;
        check::format(&root, "scenario", FORMAT)?;
        let (policies, unlisted) = policy::list(root.take("policy"), &arguments.policies)?;
        let mut swept = Vec::new();
        if let Some(table) = root.take("sweep") {
            axes::flatten(&table, "", &mut swept)?;
        }
        let is_for_unlisted =
            |entry: &mut Entry| unlisted.iter().any(|name| entry.key.starts_with(&format!("policy.{name}.")));
        let mut pinned: Vec<String> = swept.extract_if(.., is_for_unlisted).map(|entry| entry.key).collect();
        let mut tree = Tree { root, policies };
        let exceptions = apply(&arguments.sets, &mut tree, &mut swept, &mut pinned, loader)?;
        let listed = tree.policies.len();
        let has_statement = tree.root.get("statement").is_some() || swept.iter().any(|entry| entry.key == "statement");
        if !has_statement && !tree.policies.iter().any(|entry| entry.uses(OFF) || entry.name == OFF) {
            tree.policies.push(WrittenPolicy::from_argument(OFF)?);
        }
        let plot = tree.root.take("plot");
        let spans = Spans { tree, swept: axes::axes(&swept, &pinned)?, exceptions };
        check_runs(&spans)?;
        let axes = axes::labels(&spans.swept);
        let plot = plot_settings(plot, &axes, &pinned, spans.tree.root.get("client").is_some())?;

        let layouts = spans.swept.iter().flatten().filter(|swept| swept.key.ends_with("workload.layout"));
        let swept_layouts = layouts.flat_map(|swept| &swept.values).filter_map(Node::text).collect();
        let parser = SectionParser { loader, swept_layouts };
        let first = parser.scenario(&spans.at(&axes, 0, loader, |_| true)?).map_err(|error| axes.blame(0, error))?;
        let swept_sections: IndexSet<&str> = axes.keys().map(section).collect();
        let sections =
            swept_sections.iter().map(|name| spans.parse_section(name, &axes, &parser)).collect::<Result<_>>()?;
        let file = Path::new(&spans.tree.root.origin.input.source.name);
        let name = first.name.clone().unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
        Ok(Sweep { name, first, listed, axes, plot, loader: loader.clone(), sections, spans: Some(spans) })
    }
}

impl Arguments {
    /// The policies that they name, with their keys set, where there is no scenario.
    pub fn listed_policies(&self, loader: &Arc<Loader>) -> Result<Vec<super::PolicyEntry>> {
        Ok(Document::empty().parse(self, loader)?.listed_policies().into())
    }
}

/// Applies each `--set` to the tree or to the swept keys, and adds the keys that it fixes to `pinned`. Returns those that
/// lie within a key that is still swept.
fn apply(
    sets: &[Assignment],
    tree: &mut Tree,
    swept: &mut Vec<Entry>,
    pinned: &mut Vec<String>,
    loader: &Loader,
) -> Result<Vec<Entry>> {
    let mut exceptions = Vec::new();
    for Assignment { entry, .. } in sets {
        let swept_key = entry.key.strip_prefix("sweep.");
        let replaced = swept.extract_if(.., |other| covers(swept_key.unwrap_or(&entry.key), &other.key));
        pinned.extend(replaced.map(|other| other.key).filter(|replaced| Some(replaced.as_str()) != swept_key));
        match swept_key {
            Some(key) => swept.push(Entry { key: key.into(), ..entry.clone() }),
            None => {
                tree.assign(entry, loader)?;
                pinned.push(entry.key.clone());
                exceptions.push(entry.clone());
            }
        }
    }
    exceptions.retain(|set| swept.iter().any(|axis| axis.key != set.key && covers(&axis.key, &set.key)));
    Ok(exceptions)
}

fn check_runs(Spans { tree, swept, .. }: &Spans) -> Result<()> {
    let repeats: u64 = check::given(&tree.root, "repeats", kind_of(TopKeys::SETTINGS, "repeats"))?.unwrap_or(1);
    let points: f64 = swept.iter().map(|axis| axis[0].values.len() as f64).product();
    let runs = points * repeats as f64 * tree.policies.len() as f64;
    if runs <= limits::RUNS as f64 {
        return Ok(());
    }
    let cause =
        format!("points × repeats × policies, with `off`, come to {runs:.0} runs, over the limit of {}", limits::RUNS);
    Err(swept.last().map_or(&tree.root.closest("repeats").origin, |axis| &axis[0].key_origin).error(cause))
}

fn plot_settings(node: Option<Node>, axes: &Axes, pinned: &[String], has_client: bool) -> Result<PlotSettings> {
    let Some(node) = node else { return Ok(PlotSettings::default()) };
    let plot: PlotSettings = check::section(&node, &[])?;
    let swept: Vec<&str> = axes.keys().chain(pinned.iter().map(String::as_str)).collect();
    let is_of_clients = plot.metric.as_ref().is_some_and(|metric| metric.starts_with(CLIENT_METRIC));
    if is_of_clients && !has_client && !swept.iter().any(|key| key.starts_with("client")) {
        return Err(node
            .closest("metric")
            .error("this is a metric of the clients, and the scenario has no [[client]]"));
    }
    plot.metric
        .iter()
        .try_for_each(|metric| check_metric(metric).map_err(|cause| node.closest("metric").error(cause)))?;
    for (key, word) in [("x", &plot.x), ("y", &plot.y)] {
        if let Some(word) = word.as_deref().filter(|word| !swept.contains(word)) {
            return Err(node.closest(key).error(unknown("swept key", word, &swept)));
        }
    }
    Ok(plot)
}

fn check_metric(metric: &str) -> Result<(), String> {
    let (of_clients, fields) = (metric.strip_prefix(CLIENT_METRIC), Metrics::default().fields());
    let word = of_clients.unwrap_or(metric);
    let names: Vec<&str> =
        fields.iter().filter(|(_, value)| value.is_number()).map(|(name, _)| name.as_str()).collect();
    match Column::named(word) {
        Some(Column::Speedup) if of_clients.is_some() => Err("the clients have no speed-up; try `client.time`".into()),
        Some(_) => Ok(()),
        None if names.contains(&word) => Ok(()),
        None => {
            let (headings, all) =
                (Column::ALL.map(Column::heading), [&Column::ALL.map(Column::heading), &names[..]].concat());
            Err(match nearest(word, &all) {
                Some(_) => unknown("metric", word, &all),
                None => unknown("metric", word, &headings) + ", or a metric that `--format csv` prints",
            })
        }
    }
}

impl Scenario {
    /// With these `--set` arguments, none of which is for the policies or the sweep.
    pub(crate) fn with_sets(&self, sets: &[Assignment], loader: &Loader) -> Result<Self> {
        if sets.is_empty() { Ok(self.clone()) } else { self.written_and_parsed(sets, loader) }
    }

    /// A field can hold any value of its type, so the parser is given what the program has put there.
    pub(super) fn check_ranges(&self, loader: &Loader) -> Result<()> {
        self.written_and_parsed(&[], loader).map(drop)
    }

    fn written_and_parsed(&self, sets: &[Assignment], loader: &Loader) -> Result<Self> {
        let mut keys = self.portable();
        keys.shift_remove("policy");
        // Any build that a client names has come from the command line.
        let mut tree = Tree { root: Node::from_json(&keys.into(), &Origin::generated(true)), policies: Vec::new() };
        sets.iter().try_for_each(|set| tree.assign(&set.entry, loader))?;
        let parsed = SectionParser { loader, swept_layouts: Vec::new() }.scenario(&tree)?;
        Ok(Self { policies: self.policies.clone(), ..parsed })
    }
}

pub(super) fn profile(source: Source) -> Result<Machine> {
    let root = Node::parse(source, None)?;
    check::format(&root, "profile", FORMAT)?;
    check::known_keys(&root, &[&["format", "name", "description"][..], &MACHINE_SECTIONS].concat())?;
    if MACHINE_SECTIONS.iter().all(|section| root.get(section).is_none()) {
        return Err(root.error("a profile needs a [device], [cpu] or [kernel] section"));
    }
    Ok(Machine {
        device: check::subsection(&root, "device")?,
        cpu: check::subsection(&root, "cpu")?,
        kernel: check::subsection(&root, "kernel")?,
    })
}

fn parse_file(path: &Path) -> Result<Node> {
    Node::parse(text::read(path, limits::SOURCE_BYTES)?, Some(path.parent().unwrap_or(Path::new(""))))
}
