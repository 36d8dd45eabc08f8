//! One point of a sweep: the scenario's tree, with that point's values in it, turned into what the engine runs.

use serde_json::{Map, Value as Json};
use xxhash_rust::xxh3::xxh3_64;

use super::keys::{MACHINE_SECTIONS, MeasuredKeys, SECTIONS, TopKeys, TraceKeys};
use super::library::Library;
use super::node::{Data, Node};
use super::policies::PolicyEntry;
use super::{check, server};
use crate::base::error::{Error, Result, unknown};
use crate::base::random::Seed;
use crate::base::settings::{Conflict, Setting, Value, Values, same_word};
use crate::base::{limits, memory};
use crate::engine::config::{
    Client, Consumer, Cpu, DeviceSettings, Join, KernelSettings, Machine, Postgres, Scale, ScanSettings,
};
use crate::engine::{self, Setup};
use crate::policy::PolicySpec;
use crate::policy::builtin::CLAIRVOYANT;
use crate::workload::layout::{Heap, LAYOUTS};
use crate::workload::{CacheSettings, Direction, IndexSpec};

const TRACE: &str = "trace";

#[derive(Clone, Debug)]
pub struct Point {
    setup: Setup,
    pub table: TableSpec,
    /// For each of the setup's joins, and each of its clients.
    pub join_tables: Vec<OtherTable>,
    pub client_tables: Vec<OtherTable>,
    pub policies: Vec<PolicySpec>,
    /// The most that one of its runs can take.
    pub memory_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct TableSpec {
    pub index: IndexSpec,
    pub cache: CacheSettings,
    /// Equal for tables whose index, or whose cache's settings, are the same.
    index_hash: u64,
    cache_hash: u64,
}

impl TableSpec {
    pub(super) fn new(index: IndexSpec, workload: &Values, cache: &Values) -> Self {
        let hash = |values: &Values| xxh3_64(format!("{values:?}").as_bytes());
        let index_hash = hash(workload) ^ index.trace().map_or(0, |trace| trace.digest);
        Self { index, cache: CacheSettings::from_values(cache), index_hash, cache_hash: hash(cache) }
    }
}

/// The table of a client or of a join's inner side: the top level's, or one of its own.
#[derive(Clone, Debug)]
pub enum OtherTable {
    Shared(Direction),
    Own(Box<TableSpec>),
}

impl OtherTable {
    pub fn own(&self) -> Option<&TableSpec> {
        if let Self::Own(table) = self { Some(table) } else { None }
    }

    pub fn own_mut(&mut self) -> Option<&mut TableSpec> {
        if let Self::Own(table) = self { Some(table) } else { None }
    }
}

impl Point {
    /// Every client does just what the top level does, under the same policy. No backend is then the one under test.
    pub fn has_equal_clients(&self) -> bool {
        let Setup { scan, consumer, joins, clients, .. } = &self.setup;
        let is_same_table = |table: &OtherTable| match table {
            OtherTable::Shared(direction) => *direction == self.table.index.direction(),
            OtherTable::Own(own) => (own.index_hash, own.cache_hash) == (self.table.index_hash, self.table.cache_hash),
        };
        let is_equal =
            |client: &Client| client.policy.is_none() && client.scan == *scan && client.consumer == *consumer;
        joins.is_empty()
            && clients.iter().any(|client| client.count > 0)
            && clients.iter().all(is_equal)
            && self.client_tables.iter().all(is_same_table)
    }

    pub fn setup(&self, repeat: u64) -> Setup {
        Setup { seed: self.seed(repeat), ..self.setup.clone() }
    }

    pub fn joins(&self) -> &[Join] {
        &self.setup.joins
    }

    pub fn seed(&self, repeat: u64) -> Seed {
        self.setup.seed.nth(repeat)
    }

    /// A text that differs between any two runs that could differ. There is none if a policy's code is unknown.
    pub fn describe_run(&self, policy: &PolicySpec, repeat: u64) -> Option<String> {
        let mut policies = self.setup.clients.iter().filter_map(|client| client.policy.as_ref()).chain([policy]);
        let hashes = |table: &TableSpec| format!("{:x} {:x}", table.index_hash, table.cache_hash);
        let others = self.join_tables.iter().chain(&self.client_tables).map(|table| match table {
            OtherTable::Shared(direction) => direction.word().to_owned(),
            OtherTable::Own(own) => hashes(own),
        });
        let tables: Vec<String> = others.chain([hashes(&self.table)]).collect();
        policies.all(|policy| policy.digest.is_some()).then(|| format!("{:?}", (&self.setup, tables, policy, repeat)))
    }

    /// Runs with equal keys can share what has been built: first the index, then the cache.
    pub fn workload_keys(&self, repeat: u64) -> [u64; 2] {
        let seeded = self.table.index.layout().is_some_and(|layout| layout.seeded);
        let index = if seeded { self.seed(repeat).nth(self.table.index_hash).0 } else { self.table.index_hash };
        [index, self.seed(repeat).nth(index).nth(self.table.cache_hash).0]
    }
}

/// The inputs from which a point is resolved.
pub struct PointInputs<'a> {
    pub root: &'a Node,
    pub policies: &'a [PolicyEntry],
    /// The layouts of the whole sweep, any of whose keys may be present.
    pub swept_layouts: &'a [String],
    pub library: &'a Library,
}

impl PointInputs<'_> {
    /// Fills `resolved`, if there is one, with every key's value.
    pub fn resolve(&self, mut resolved: Option<&mut Map<String, Json>>) -> Result<Point> {
        let root = self.root;
        let sections: Vec<&str> = SECTIONS
            .iter()
            .map(|(name, _)| *name)
            .chain(["workload", "policy", "join", "client", "sweep", "measured"])
            .collect();
        let top_values = check::table(&[root], &[TopKeys::SETTINGS], &sections)?;
        let top = TopKeys::from_values(&top_values);
        let profile = self.library.machine(root.get("machine"), &top.machine)?;
        let (index, workload) = self.workload(root)?;
        if let Some(resolved) = &mut resolved {
            resolved.extend(top_values.iter().map(|(key, value)| (key.to_owned(), value.to_json())));
            resolved.insert("workload".into(), workload.to_json());
        }
        let section = |name: &str, settings: &[Setting]| -> Result<Values> {
            let inherited = profile.get(name).filter(|_| MACHINE_SECTIONS.contains(&name));
            check::table(&root.get(name).into_iter().chain(inherited).collect::<Vec<_>>(), &[settings], &[])
        };
        let cache_values = section("cache", CacheSettings::SETTINGS)?;
        let scale = section("scale", Scale::SETTINGS)?;
        let mut postgres = section("postgres", Postgres::SETTINGS)?;
        let server = server::settle(&mut postgres, root.closest("postgres"), self.library)?;
        let mut device = section("device", DeviceSettings::SETTINGS)?;
        // A user who sets only `latency` means every read, so the machine's faster sequential reads no longer apply.
        let is_given = |key: &str| root.get("device").is_some_and(|own| own.get(key).is_some());
        if is_given(DeviceSettings::latency.name) && !is_given(DeviceSettings::sequential_latency.name) {
            device.set(DeviceSettings::sequential_latency, None);
        }
        let (cpu, kernel) = (section("cpu", Cpu::SETTINGS)?, section("kernel", KernelSettings::SETTINGS)?);
        let (scan, consumer) = (section("scan", ScanSettings::SETTINGS)?, section("consumer", Consumer::SETTINGS)?);
        if let Some(resolved) = &mut resolved {
            let names = ["cache", "scale", "postgres", "device", "cpu", "kernel", "scan", "consumer"];
            let values = [&cache_values, &scale, &postgres, &device, &cpu, &kernel, &scan, &consumer];
            resolved.extend(names.map(String::from).into_iter().zip(values.map(Values::to_json)));
        }
        let (cache, scale) = (CacheSettings::from_values(&cache_values), Scale::from_values(&scale));
        let scaled_cpu = cpu.with_durations_scaled(scale.cpu);
        let scaled_device = DeviceSettings::from_values(&device).with_latency_scaled(scale.latency);
        locate(root, scale.check(scaled_cpu.longest_duration(), scaled_device.longest_duration()))?;
        let mut setup = Setup {
            postgres: server,
            machine: Machine {
                device: scaled_device,
                cpu: Cpu::from_values(&scaled_cpu),
                kernel: KernelSettings::from_values(&kernel),
            },
            scan: ScanSettings::from_values(&scan),
            consumer: Consumer::from_values(&consumer),
            joins: Vec::new(),
            clients: Vec::new(),
            seed: Seed(top.seed),
        };
        locate(
            root,
            cache.check(&index).and(setup.machine.device.check()).and(setup.scan.check(&index, &setup.consumer)),
        )?;
        let table = TableSpec::new(index, &workload, &cache_values);
        let join_tables = self.joins(&table, &mut setup, resolved.as_deref_mut())?;
        let client_tables = self.clients(&table, &mut setup, resolved.as_deref_mut())?;
        let TableSpec { index, cache, .. } = &table;
        let joined_rows: f64 = setup.joins.iter().map(|join| join.expected.inner_rows).sum();
        let rows = setup.consumer.planned_rows(setup.scan.entries_in_range(index.rows())) + joined_rows as u64;
        if let Some(entry) = self.policies.iter().find(|entry| entry.uses(CLAIRVOYANT))
            && rows > limits::FORESEEN_ROWS
        {
            let cause = format!("`clairvoyant` is limited to {} entries in a run", limits::FORESEEN_ROWS);
            return Err(entry.node.closest("use").error(cause));
        }
        let other_caches = join_tables.iter().chain(&client_tables).filter_map(|other| Some(&other.own()?.cache));
        if setup.postgres.direct_io && other_caches.chain([cache]).any(CacheSettings::relies_on_kernel) {
            self.library
                .warn("direct I/O bypasses the kernel's cache, so with it \"os\" is the same as \"cold\"".into());
        }
        if let Some(node) = root.get("measured") {
            let values = check::table(&[node], &[MeasuredKeys::SETTINGS], &[])?;
            resolved.iter_mut().for_each(|resolved| _ = resolved.insert("measured".into(), values.to_json()));
        }
        let mut entries = resolved.is_some().then(Vec::new);
        let policies =
            self.policies.iter().map(|entry| entry.resolve(self.library, entries.as_mut())).collect::<Result<_>>()?;
        if let Some(resolved) = resolved {
            resolved.insert("policy".into(), entries.into());
        }
        let [joined, clients] = [&join_tables, &client_tables]
            .map(|others| others.iter().map(|other| &other.own().unwrap_or(&table).index).collect::<Vec<_>>());
        let foresees = self.policies.iter().any(|entry| entry.uses(CLAIRVOYANT));
        let memory_bytes = engine::footprint(&setup, &table.index, &joined, &clients, foresees);
        memory::check("a run", memory_bytes).map_err(|cause| {
            let name = &root.origin.document.source.name;
            Error::new(format!("{name}: {cause}; try smaller tables, fewer backends or a LIMIT"))
        })?;
        Ok(Point { setup, table, join_tables, client_tables, policies, memory_bytes })
    }

    /// The `workload` of the top level, a join or a client.
    pub(super) fn workload(&self, parent: &Node) -> Result<(IndexSpec, Values)> {
        let mut node = parent.get("workload").cloned().unwrap_or_else(|| parent.with(Data::Table(Vec::new())));
        let names = layout_names();
        let name = match node.get("layout") {
            None if node.get("path").is_some() => TRACE,
            None => names[0],
            Some(chosen) => {
                let word = chosen.text().unwrap_or_default();
                let name = names.iter().find(|name| same_word(name, &word));
                name.ok_or_else(|| chosen.error(unknown("layout", &word, &names)))?
            }
        };
        let has_key =
            |layout: &str, key: &str| layout_settings(layout).concat().iter().any(|setting| setting.name == key);
        for entry in node.entries().to_vec().iter().filter(|entry| !has_key(name, &entry.key)) {
            let owners: Vec<&str> = names.iter().copied().filter(|layout| has_key(layout, &entry.key)).collect();
            if owners.iter().any(|owner| self.swept_layouts.iter().any(|swept| same_word(swept, owner))) {
                node.take(&entry.key);
            } else if !owners.is_empty() {
                let cause =
                    format!("`{}` does not apply to the layout \"{name}\", only to: {}", entry.key, owners.join(", "));
                return Err(entry.key_origin.error(cause));
            }
        }
        let mut values = check::table(&[&node], &layout_settings(name), &["layout"])?;
        values.push("layout", Value::Text(name.into()));
        let index = match LAYOUTS.iter().find(|layout| layout.name == name) {
            Some(layout) => IndexSpec::generated(layout, &values),
            None => {
                let trace = self.library.trace(node.closest("path"))?;
                if !trace.leaves.is_empty() && node.get("items_per_leaf").is_some() && self.swept_layouts.is_empty() {
                    self.library.warn("the trace names its own leaves, so `items_per_leaf` has no effect".into());
                }
                IndexSpec::traced(trace, values.get(TraceKeys::heap_pages), &values)
            }
        };
        Ok((locate(parent, index)?, values))
    }
}

/// Points at the key within `parent` that a conflict names.
pub(super) fn locate<T>(parent: &Node, checked: Result<T, Conflict>) -> Result<T> {
    checked.map_err(|Conflict { key, cause }| parent.closest(key).error(cause))
}

pub fn layout_names() -> Vec<&'static str> {
    LAYOUTS.iter().map(|layout| layout.name).chain([TRACE]).collect()
}

fn layout_settings(name: &str) -> [&'static [Setting]; 3] {
    match LAYOUTS.iter().find(|layout| layout.name == name) {
        Some(layout) => [Heap::SETTINGS, IndexSpec::SETTINGS, layout.settings],
        None => [TraceKeys::SETTINGS, IndexSpec::SETTINGS, &[]],
    }
}
