//! A scenario that a study writes or edits. It is changed through declared keys, as in
//! `draft.set(Postgres::io_workers, 8)`, so a misspelt key or a value of the wrong type does not compile. Ranges and
//! conflicts are checked when it becomes a [`Scenario`], just as a user's file is.

mod portable;
mod values;

pub use values::{Cached, Layout, Verbatim, Written};

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use super::keys::{ClientKeys, TopKeys};
use super::node::Node;
use super::{Changes, Library, Point, Scenario, check, from_json};
use crate::base::error::Result;
use crate::base::settings::{FromValue, Key};
use crate::engine::config::{Consumer, Cpu, DeviceSettings, JoinSettings, Postgres, Scale, ScanSettings};
use crate::workload::hit_pattern::{Bursts, Periodic};
use crate::workload::layout::Heap;
use crate::workload::probes::ProbeSettings;
use crate::workload::{CacheSettings, Shape};

/// A struct of settings, with the tables that lead to it from the top of a scenario, a join or a client.
pub trait Section {
    const PATH: &'static [&'static str];
}

macro_rules! sections {
    ($($section:ty = $path:expr,)*) => {
        $(impl Section for $section { const PATH: &'static [&'static str] = &$path; })*
    };
}

sections! {
    TopKeys = [],
    JoinSettings = [],
    ClientKeys = [],
    Heap = ["workload"],
    Shape = ["workload"],
    Periodic = ["workload"],
    CacheSettings = ["cache"],
    Bursts = ["cache", "heap"],
    ScanSettings = ["scan"],
    Consumer = ["consumer"],
    ProbeSettings = ["probes"],
    Postgres = ["postgres"],
    DeviceSettings = ["device"],
    Cpu = ["cpu"],
    Scale = ["scale"],
}

/// A key's whole name, as `--set` takes it.
pub fn dotted<T, S: Section>(key: Key<T, S>) -> String {
    [S::PATH, &[key.name]].concat().join(".")
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Draft(Json);

impl Default for Draft {
    fn default() -> Self {
        Self(json!({}))
    }
}

impl Draft {
    pub fn set<T, S: Section>(&mut self, key: Key<T, S>, value: impl Written<T>) -> &mut Self {
        self.table_mut::<S>()[key.name] = value.written();
        self
    }

    /// `None` leaves the key as it is.
    pub fn set_some<T, S: Section>(&mut self, key: Key<T, S>, value: Option<impl Written<T>>) -> &mut Self {
        if let Some(value) = value { self.set(key, value) } else { self }
    }

    pub fn with<T, S: Section>(mut self, key: Key<T, S>, value: impl Written<T>) -> Self {
        self.set(key, value);
        self
    }

    /// A key that is not written has no value here, even if it has a default.
    pub fn get<T: FromValue, S: Section>(&self, key: Key<T, S>) -> Option<T> {
        let table = from_json(&json!({ key.name: self.table::<S>().get(key.name)? })).ok()?;
        check::given(&table, key).ok()?
    }

    pub fn has<T, S: Section>(&self, key: Key<T, S>) -> bool {
        self.table::<S>().get(key.name).is_some()
    }

    pub fn remove<T, S: Section>(&mut self, key: Key<T, S>) -> &mut Self {
        if self.has(key) {
            self.table_mut::<S>().as_object_mut().and_then(|table| table.shift_remove(key.name));
        }
        self
    }

    /// The name and value of each key that is written in a section.
    pub fn entries<S: Section>(&self) -> impl Iterator<Item = (&String, &Json)> {
        self.table::<S>().as_object().into_iter().flatten()
    }

    /// A draft with this section alone.
    pub fn only<S: Section>(&self) -> Self {
        let mut part = Self::default();
        self.entries::<S>().for_each(|(key, value)| part.table_mut::<S>()[key] = value.clone());
        part
    }

    pub fn without<S: Section>(mut self) -> Self {
        const { assert!(S::PATH.len() == 1) };
        self.0.as_object_mut().and_then(|top| top.shift_remove(S::PATH[0]));
        self
    }

    /// Takes over all the other's keys, and keeps the rest of each section.
    pub fn overlay(&mut self, other: &Self) -> &mut Self {
        for (name, value) in other.0.as_object().into_iter().flatten() {
            match value.as_object() {
                Some(keys) => keys.iter().for_each(|(key, value)| self.0[name][key] = value.clone()),
                None => self.0[name] = value.clone(),
            }
        }
        self
    }

    fn table<S: Section>(&self) -> &Json {
        S::PATH.iter().fold(&self.0, |table, name| &table[name])
    }

    fn table_mut<S: Section>(&mut self) -> &mut Json {
        S::PATH.iter().fold(&mut self.0, |table, name| &mut table[name])
    }

    pub fn of_table(layout: Layout, rows: u64, rows_per_page: u64) -> Self {
        Self(json!({ "workload": layout.keys() })).with(Heap::rows, rows).with(Heap::rows_per_page, rows_per_page)
    }

    pub fn layout_name(&self) -> Option<&str> {
        self.table::<Heap>()["layout"].as_str()
    }

    /// The inner side of the first join.
    pub fn join(&self) -> Option<Self> {
        Some(Self(self.0.get("join")?.get(0)?.clone()))
    }

    pub fn with_join(mut self, inner: Self) -> Self {
        self.0["join"] = json!([inner]);
        self
    }

    /// Edits the inner side if there is a join, and otherwise the only scan.
    pub fn edit_last_scan(&mut self, edit: impl FnOnce(&mut Self)) {
        let Some(mut inner) = self.join() else { return edit(self) };
        edit(&mut inner);
        self.0["join"][0] = inner.0;
    }

    pub fn has_client(&self) -> bool {
        self.0.get("client").is_some()
    }

    pub fn with_client(mut self, client: Self) -> Self {
        self.0["client"] = json!([client]);
        self
    }

    /// Each is an entry of `[[policy]]`.
    pub fn set_policies(&mut self, entries: impl IntoIterator<Item = Json>) {
        self.0["policy"] = entries.into_iter().collect();
    }

    pub fn sweep<T, S: Section>(&mut self, key: Key<T, S>, values: impl IntoIterator<Item = impl Written<T>>) {
        let name = dotted(key);
        self.remove(key).0["sweep"][name] = values.into_iter().map(Written::written).collect();
    }

    /// Each value under its key's whole name.
    pub fn params(&self) -> Map<String, Json> {
        portable::flat_keys(&self.0).into_iter().collect()
    }

    pub fn tree(&self) -> Result<Node> {
        from_json(&self.0)
    }

    pub fn scenario(&self, changes: &Changes, library: &Arc<Library>) -> Result<Scenario> {
        Scenario::new(self.tree()?, changes, library.clone())
    }

    /// Its first point, under the default policies.
    pub fn point(&self, library: &Arc<Library>) -> Result<Point> {
        self.scenario(&Changes::default(), library)?.point(0)
    }

    pub fn file_text(&self) -> String {
        super::file_text(&self.0)
    }
}
