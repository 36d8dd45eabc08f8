//! Turns each section of a tree into its field of a [`Scenario`].

use super::arguments::Tree;
use super::check;
use super::node::Node;
use super::policy::WrittenPolicy;
use crate::base::error::{Result, unknown};
use crate::base::settings::{FromValue, Setting, Value, same_word};
use crate::engine::config::Consumer;
use crate::scenario::keys::{ClientKeys, JoinConsumerKeys, ProbeFileKeys, SQL_KEYS, TRACE, TopKeys, TraceKeys};
use crate::scenario::statements::BuiltinStatement;
use crate::scenario::sweep::Change;
use crate::scenario::{
    ClientEntry, Entries, FileName, JoinEntry, Loader, ProbeSource, ScanSpec, Scenario, WorkloadSettings,
};
use crate::workload::Shape;
use crate::workload::layout::{Heap, Layout};

/// Besides the keys of [`TopKeys`]. [`SectionParser::change`] has an arm for each.
const SECTIONS: [&str; 13] = [
    "workload", "cache", "scale", "postgres", "device", "cpu", "kernel", "scan", "consumer", "join", "client",
    "measured", "policy",
];

pub struct SectionParser<'a> {
    pub loader: &'a Loader,
    /// The layouts of the whole sweep, any of whose keys may be present.
    pub swept_layouts: Vec<String>,
}

fn set<T: Clone + Send + Sync + 'static>(value: T, field: fn(&mut Scenario) -> &mut T) -> Change {
    Box::new(move |scenario| field(scenario).clone_from(&value))
}

impl SectionParser<'_> {
    pub fn scenario(&self, tree: &Tree) -> Result<Scenario> {
        let TopKeys { name, description, repeats, .. } = top_keys(&tree.root)?;
        let mut scenario = Scenario { name, description, repeats, ..Scenario::default() };
        for section in ["seed", "machine"].into_iter().chain(SQL_KEYS).chain(SECTIONS) {
            if section == "policy" || tree.root.get(section).is_some() {
                self.change(section, tree)?(&mut scenario);
            }
        }
        Ok(scenario)
    }

    /// The change that gives a scenario this section of the tree.
    pub fn change(&self, section: &str, tree: &Tree) -> Result<Change> {
        let (root, node) = (&tree.root, tree.root.closest(section));
        Ok(match section {
            "seed" => set(top_keys(root)?.seed, |scenario| &mut scenario.seed),
            "machine" => set(top_keys(root).map(|_| node.file_name())?, |scenario| &mut scenario.machine),
            "statement" => set(sql_file(root, section)?, |scenario| &mut scenario.statement),
            "setup" => set(sql_file(root, section)?, |scenario| &mut scenario.setup),
            "workload" => set(self.workload(node)?, |scenario| &mut scenario.main.workload),
            "cache" => set(check::section(node, &[])?, |scenario| &mut scenario.main.cache),
            "scan" => set(check::section(node, &[])?, |scenario| &mut scenario.main.scan),
            "consumer" => set(check::section(node, &[])?, |scenario| &mut scenario.main.consumer),
            "postgres" => set(check::section(node, &[])?, |scenario| &mut scenario.postgres),
            "device" => set(check::section(node, &[])?, |scenario| &mut scenario.device),
            "cpu" => set(check::section(node, &[])?, |scenario| &mut scenario.cpu),
            "kernel" => set(check::section(node, &[])?, |scenario| &mut scenario.kernel),
            "scale" => set(check::section(node, &[])?, |scenario| &mut scenario.scale),
            "measured" => set(Some(check::section(node, &[])?), |scenario| &mut scenario.measured),
            "join" => set(each(node.items(), |join| self.join(join))?, |scenario| &mut scenario.joins),
            "client" => set(each(node.items(), |client| self.client(client))?, |scenario| &mut scenario.clients),
            "policy" => set(each(&tree.policies, |entry| entry.parse(self.loader))?, |scenario| &mut scenario.policies),
            other => unreachable!("`{other}` passed the check of the top level's keys"),
        })
    }

    fn workload(&self, written: &Node) -> Result<WorkloadSettings> {
        let (mut node, names) = (written.clone(), layout_names());
        let name = match node.get("layout") {
            None if node.get("path").is_some() => TRACE,
            None => Layout::Sequential.word(),
            Some(chosen) => {
                let word = chosen.text().unwrap_or_default();
                let name = names.iter().find(|name| same_word(name, &word));
                name.ok_or_else(|| chosen.error(unknown("layout", &word, &names)))?
            }
        };
        let has_key =
            |layout: &str, key: &str| layout_settings(layout).into_iter().flatten().any(|own| own.name == key);
        for entry in written.entries().iter().filter(|entry| !has_key(name, &entry.key)) {
            let owners: Vec<&str> = names.iter().copied().filter(|layout| has_key(layout, &entry.key)).collect();
            if owners.iter().any(|owner| self.swept_layouts.iter().any(|swept| same_word(swept, owner))) {
                node.take(&entry.key);
            } else if !owners.is_empty() {
                let cause =
                    format!("`{}` does not apply to the layout \"{name}\", only to: {}", entry.key, owners.join(", "));
                return Err(entry.key_origin.error(cause));
            }
        }
        let mut values = check::table(&node, &layout_settings(name), &["layout"])?;
        let shape = Shape::from_values(&values);
        if name == TRACE {
            let (path, heap_pages) = (node.closest("path").file_name(), TraceKeys::from_values(&values).heap_pages);
            return Ok(WorkloadSettings { entries: Entries::Trace { path, heap_pages }, heap: Heap::default(), shape });
        }
        let heap = Heap::from_values(&values);
        values.push("layout", name.into());
        Ok(WorkloadSettings { entries: Entries::Generated(Layout::from_value(&Value::Table(values))), heap, shape })
    }

    /// The scan of a join or a client. One whose `workload` has no `layout` or `path` scans the top level's table.
    fn scan(&self, node: &Node, list: &str, consumer: Consumer) -> Result<ScanSpec> {
        let (scan, written) = (check::subsection(node, "scan")?, node.get("workload"));
        if let Some(own) = written.filter(|workload| workload.get("layout").or(workload.get("path")).is_some()) {
            return Ok(ScanSpec {
                cache: check::subsection(node, "cache")?,
                workload: self.workload(own)?,
                scan,
                consumer,
            });
        }
        let table_keys = written.into_iter().flat_map(Node::entries).filter(|entry| entry.key != "direction");
        if let Some(entry) = table_keys.chain(node.get("cache").into_iter().flat_map(Node::entries)).next() {
            let cause =
                format!("is for a table of the {list}'s own, which needs a `layout` or `path` in its `workload`");
            return Err(entry.key_origin.error(format!("`{}` {cause}", entry.key)));
        }
        let mut spec = ScanSpec { scan, consumer, ..ScanSpec::of(Entries::OfMainTable) };
        spec.workload.shape = check::subsection(node, "workload")?;
        Ok(spec)
    }

    fn join(&self, node: &Node) -> Result<JoinEntry> {
        let settings = check::section(node, &["workload", "cache", "scan", "consumer", "probes"])?;
        let JoinConsumerKeys { all_visible } = check::subsection(node, "consumer")?;
        let inner = self.scan(node, "join", Consumer { all_visible, ..Consumer::default() })?;
        let Some(written) = node.get("probes").filter(|probes| probes.get("path").is_some()) else {
            return Ok(JoinEntry { settings, probes: ProbeSource::Drawn(check::subsection(node, "probes")?), inner });
        };
        if let Some(other) = written.entries().iter().find(|other| other.key != "path") {
            return Err(other.key_origin.error(format!("probes that come from a file have no `{}`", other.key)));
        }
        check::section::<ProbeFileKeys>(written, &[])?;
        Ok(JoinEntry { settings, probes: ProbeSource::File(written.closest("path").file_name()), inner })
    }

    fn client(&self, node: &Node) -> Result<ClientEntry> {
        let ClientKeys { count } = check::section(node, &["policy", "workload", "cache", "scan", "consumer"])?;
        let query = self.scan(node, "client", check::subsection(node, "consumer")?)?;
        let policy = node.get("policy").map(|named| WrittenPolicy::new(named)?.parse(self.loader)).transpose()?;
        if policy.as_ref().is_some_and(|policy| policy.is_clairvoyant()) {
            return Err(node.closest("policy").error("`clairvoyant` can only be the policy under test"));
        }
        if policy.as_ref().is_some_and(|policy| policy.server().is_some()) {
            return Err(node
                .closest("policy")
                .error("a whole server runs every backend, so it cannot be one client's"));
        }
        Ok(ClientEntry { count, policy, query })
    }
}

fn top_keys(root: &Node) -> Result<TopKeys> {
    check::section(root, &[&SECTIONS[..], &["sweep", "plot"]].concat())
}

/// SQL runs with the user's rights, so a scenario that has come by mail must not bring any.
fn sql_file(root: &Node, key: &str) -> Result<Option<FileName>> {
    let node = top_keys(root).map(|_| root.closest(key))?;
    let file = node.file_name();
    if node.origin.input.is_command_line || key == "statement" && BuiltinStatement::find(&file.written).is_some() {
        return Ok(Some(file));
    }
    let cause = format!("a file of SQL would be run, so only the command line can name it; use --{key}");
    Err(node.error(if key == "setup" { cause } else { format!("this is no built-in statement, and {cause}") }))
}

fn each<Item, T>(items: &[Item], parse: impl Fn(&Item) -> Result<T>) -> Result<Vec<T>> {
    items.iter().map(parse).collect()
}

pub fn layout_names() -> Vec<&'static str> {
    Layout::VARIANTS.iter().map(|layout| layout.word).chain([TRACE]).collect()
}

fn layout_settings(name: &str) -> [&'static [Setting]; 3] {
    match Layout::VARIANTS.iter().find(|layout| layout.word == name) {
        Some(layout) if Layout::takes_noise(name) => [Heap::SETTINGS, Shape::SETTINGS, layout.settings],
        Some(layout) => [Heap::WITHOUT_NOISE, Shape::SETTINGS, layout.settings],
        None => [TraceKeys::SETTINGS, Shape::SETTINGS, &[]],
    }
}
