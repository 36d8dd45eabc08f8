//! Writes a scenario: as a file, as `--set` arguments, and with every key for stored results.

use serde_json::{Map, Value as Json, json};

use super::builtin::{Embedded, MACHINES};
use super::keys::{ClientKeys, FORMAT, LISTS, MACHINE_SECTIONS, SQL_KEYS, TOGETHER, TRACE, TopKeys};
use super::point::stored_postgres;
use super::{Entries, FileName, PolicyEntry, ProbeSource, ScanSpec, Scenario, Sweep};
use crate::base::error::Result;
use crate::base::settings::{FromValue, Kind, ToValue, Value, Values};

type Keys = Map<String, Json>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Only what differs from the defaults, with files named so that they are found from any folder.
    Portable,
    /// Every key, with files named as the user named them.
    Stored,
}

impl Style {
    /// The keys of a struct of settings. An enum whose tag decides them has all of them.
    fn keys<T: FromValue + ToValue>(self, section: &T) -> Keys {
        let Some(Value::Table(values)) = section.to_value() else { unreachable!("a section is a table") };
        match (self, T::KIND) {
            (Self::Portable, Kind::Table(settings)) => table(&values.without_defaults(settings)),
            _ => table(&values),
        }
    }

    fn file(self, file: &FileName) -> Json {
        if self == Self::Portable { file.portable() } else { file.written.clone() }.into()
    }

    fn add(self, parent: &mut Keys, name: &str, section: Keys) {
        if self == Self::Stored || !section.is_empty() {
            parent.insert(name.into(), section.into());
        }
    }

    /// A table always has its layout, its size and its heap's cache, which a reader should not have to look up.
    fn add_table(self, parent: &mut Keys, spec: &ScanSpec) {
        let (workload, mut shape) = (&spec.workload, self.keys(&spec.workload.shape));
        let mut keys = Keys::new();
        match &workload.entries {
            Entries::Generated(layout) => {
                keys.extend(self.keys(layout));
                keys.extend(Self::Stored.keys(&workload.heap));
            }
            Entries::Trace { path, heap_pages } => {
                keys.insert("layout".into(), TRACE.into());
                keys.insert("path".into(), self.file(path));
                keys.extend(heap_pages.map(|pages| ("heap_pages".into(), pages.into())));
            }
            Entries::OfMainTable => shape.retain(|key, _| key == "direction"),
        }
        keys.extend(shape);
        self.add(parent, "workload", keys);
        if spec.has_own_table() {
            let mut cache = Self::Stored.keys(&spec.cache);
            let changed = self.keys(&spec.cache);
            cache.retain(|key, _| key == "heap" || changed.contains_key(key));
            self.add(parent, "cache", cache);
        }
    }

    fn add_scan(self, parent: &mut Keys, spec: &ScanSpec) {
        self.add_table(parent, spec);
        self.add(parent, "scan", self.keys(&spec.scan));
        self.add(parent, "consumer", self.keys(&spec.consumer));
    }

    fn policy(self, entry: &PolicyEntry) -> Json {
        let used = if entry.script().is_some() { self.file(&entry.used) } else { entry.used.written.clone().into() };
        let mut keys = Keys::from_iter([("use".into(), used), ("name".into(), entry.name.clone().into())]);
        keys.extend(table(&if self == Self::Portable { entry.given_keys() } else { entry.all_keys() }));
        keys.into()
    }

    fn scenario(self, scenario: &Scenario) -> Keys {
        let is_built_in = Embedded::find(MACHINES, &scenario.machine.written).is_some();
        let mut top = self.keys(&TopKeys {
            format: FORMAT,
            name: scenario.name.clone(),
            description: scenario.description.clone(),
            seed: scenario.seed,
            repeats: scenario.repeats,
            machine: if is_built_in {
                scenario.machine.written.clone()
            } else {
                value_text(&self.file(&scenario.machine))
            },
            statement: scenario.statement.as_ref().map(|named| match scenario.has_own_sql() {
                true => value_text(&self.file(named)),
                false => named.written.clone(),
            }),
            setup: scenario.setup.as_ref().map(|file| value_text(&self.file(file))),
        });
        self.add_scan(&mut top, &scenario.main);
        if scenario.statement.is_some() {
            top.retain(|section, _| !["workload", "scan", "consumer"].contains(&section.as_str()));
        }
        self.add(&mut top, "postgres", table(&scenario.postgres.to_values()));
        self.add(&mut top, "device", table(&scenario.device.to_values()));
        self.add(&mut top, "cpu", table(&scenario.cpu.to_values()));
        self.add(&mut top, "kernel", table(&scenario.kernel.to_values()));
        self.add(&mut top, "scale", self.keys(&scenario.scale));
        let joins = scenario.joins.iter().map(|join| {
            let mut keys = Keys::from_iter([("kind".into(), join.settings.kind.word().into())]);
            keys.extend(self.keys(&join.settings));
            self.add_scan(&mut keys, &join.inner);
            if let Some(Json::Object(consumer)) = keys.get_mut("consumer") {
                consumer.retain(|key, _| key == "all_visible");
            }
            match &join.probes {
                ProbeSource::Drawn(probes) => self.add(&mut keys, "probes", self.keys(probes)),
                ProbeSource::File(file) => _ = keys.insert("probes".into(), json!({ "path": self.file(file) })),
            }
            Json::Object(keys)
        });
        let clients = scenario.clients.iter().map(|client| {
            let mut keys = self.keys(&ClientKeys { count: client.count });
            self.add_scan(&mut keys, &client.query);
            keys.extend(client.policy.as_ref().map(|entry| ("policy".into(), self.policy(entry))));
            Json::Object(keys)
        });
        let policies = scenario.policies.iter().map(|entry| self.policy(entry));
        let lists: [(_, Vec<Json>); 3] =
            [("join", joins.collect()), ("client", clients.collect()), ("policy", policies.collect())];
        top.extend(
            lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name.into(), list.into())),
        );
        top.extend(scenario.measured.as_ref().map(|measured| ("measured".into(), self.keys(measured).into())));
        top
    }
}

fn table(values: &Values) -> Keys {
    values.iter().map(|(name, value)| (name.to_owned(), value.to_json())).collect()
}

impl PolicyEntry {
    /// The entry as a scenario anywhere on this machine could list it.
    pub fn portable(&self) -> Json {
        Style::Portable.policy(self)
    }
}

impl Scenario {
    /// The keys that are not at their defaults.
    pub(crate) fn portable(&self) -> Keys {
        Style::Portable.scenario(self)
    }

    /// The same by their dotted names.
    pub(crate) fn flat_keys(&self) -> Vec<(String, Json)> {
        flat_keys(&self.portable())
    }

    /// The arguments that make the default scenario into this one.
    pub(crate) fn set_arguments(&self) -> Vec<String> {
        let argument = |(key, value): &(String, Json)| match SQL_KEYS.contains(&key.as_str()) {
            true => [format!("--{key}"), value_text(value)],
            false => ["--set".into(), format!("{key}={}", value_text(value))],
        };
        self.flat_keys().iter().flat_map(argument).collect()
    }

    /// Those that name the user's own SQL, as no file may.
    pub(crate) fn sql_arguments(&self) -> Vec<String> {
        let files = SQL_KEYS.into_iter().zip([&self.statement, &self.setup]).filter(|_| self.has_own_sql());
        files.filter_map(|(key, file)| Some([format!("--{key}"), file.as_ref()?.portable()])).flatten().collect()
    }

    /// The text of a scenario file that runs it from any folder.
    pub fn to_toml(&self) -> String {
        file_text(&self.portable())
    }

    /// The same, with one key swept in place of its value.
    pub(crate) fn to_toml_sweeping(&self, section: &str, key: &str, values: Json) -> String {
        let mut tree = self.portable();
        tree.get_mut(section).and_then(Json::as_object_mut).and_then(|keys| keys.shift_remove(key));
        tree.insert("sweep".into(), json!({ format!("{section}.{key}"): values }));
        file_text(&tree)
    }
}

impl Sweep {
    /// Every key with its value. A swept key has its first value.
    pub(super) fn stored(&self) -> Result<Json> {
        let first =
            Scenario { name: Some(self.name.clone()), policies: self.listed_policies().into(), ..self.first.clone() };
        let mut tree = Style::Stored.scenario(&first);
        tree["postgres"] = stored_postgres(&self.point(0)?.setup.postgres).to_json();
        // If the machine is swept, only what the user wrote holds for all of them.
        if self.axes.keys().all(|key| key != "machine") {
            let machine = first.unscaled_machine(&self.loader)?;
            let sections = [machine.device.to_values(), machine.cpu.to_values(), machine.kernel.to_values()];
            MACHINE_SECTIONS.into_iter().zip(sections).for_each(|(name, values)| tree[name] = values.to_json());
        }
        let (mut sweep, mut groups) = (Keys::new(), Vec::new());
        for axis in self.axes.iter() {
            for key in axis.keys() {
                sweep.insert(key.into(), axis.steps.iter().filter_map(|step| step.get(key).cloned()).collect());
            }
            if axis.keys().count() > 1 {
                groups.push(axis.keys().collect::<Json>());
            }
        }
        if !groups.is_empty() {
            sweep.insert(TOGETHER.into(), groups.into());
        }
        tree.insert("sweep".into(), sweep.into());
        tree.insert("plot".into(), self.plot.to_values().to_json());
        Ok(tree.into())
    }

    /// What its results depend on. Every point must have been resolved, so that all its files have been read.
    pub fn identity(&self) -> Result<Json> {
        let mut stored = self.stored()?;
        for cosmetic in ["name", "description", "plot"] {
            stored[cosmetic] = Json::Null;
        }
        // The stored keys are those of the first point, which need not use every key that is written.
        let written = self.spans.as_ref().map(|spans| spans.swept_sections(&self.axes));
        let clients = self.first.clients.iter().filter_map(|client| client.policy.as_ref());
        let given: Vec<Json> =
            self.first.policies.iter().chain(clients).map(|entry| entry.given_keys().to_json()).collect();
        Ok(json!([stored, written, given, self.loader.digests()]))
    }
}

fn file_text(tree: &Keys) -> String {
    let line = |(key, value): (&String, &Json)| {
        let key = if key.contains('.') { format!("\"{key}\"") } else { key.clone() };
        format!("{key} = {}\n", inline_toml(value))
    };
    let lines = |table: &Json| String::from_iter(table.as_object().into_iter().flatten().map(line));
    let (mut top, mut sections) = (format!("format = {FORMAT}\n"), String::new());
    for (key, value) in tree {
        match value {
            Json::Object(_) => sections += &format!("\n[{key}]\n{}", lines(value)),
            Json::Array(items) => sections.extend(items.iter().map(|item| format!("\n[[{key}]]\n{}", lines(item)))),
            _ => top += &line((key, value)),
        }
    }
    top + sections.as_str()
}

/// The dotted name and the value of every key, so that each fits on a line of a mail.
fn flat_keys(table: &Keys) -> Vec<(String, Json)> {
    let filled = |value: &'_ Json| value.as_object().is_some_and(|keys| !keys.is_empty());
    let mut keys = Vec::new();
    for (name, value) in table {
        let mut add = |prefix: &str, inner: &Json| {
            let inner_keys = inner.as_object().into_iter().flat_map(flat_keys);
            keys.extend(inner_keys.map(|(key, value)| (format!("{prefix}.{key}"), value)));
        };
        match value {
            inner if filled(inner) => add(name, inner),
            Json::Array(entries) if LISTS.contains(&name.as_str()) && entries.iter().all(filled) => {
                match &entries[..] {
                    [only] => add(name, only),
                    _ => (1..).zip(entries).for_each(|(number, entry)| add(&format!("{name}.{number}"), entry)),
                }
            }
            _ => keys.push((name.clone(), value.clone())),
        }
    }
    keys
}

/// A value as TOML on one line, with a string's quotes left off at the top.
pub fn value_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        other => inline_toml(other),
    }
}

pub fn inline_toml(value: &Json) -> String {
    toml::Value::try_from(value).map_or_else(|_| value.to_string(), |value| value.to_string())
}
