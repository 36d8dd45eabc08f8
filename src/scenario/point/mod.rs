//! A scenario as the engine runs it: with its files loaded, its defaults settled and its keys checked against each other.

mod joins;
mod postgres;
mod statement;

pub use postgres::first_version_with;
pub(super) use postgres::stored_postgres;

use xxhash_rust::xxh3::xxh3_64;

use super::{ClientEntry, Entries, Loader, PolicyEntry, ScanSpec, Scenario};
use crate::base::error::{Error, Result};
use crate::base::random::Seed;
use crate::base::{limits, memory};
use crate::engine::config::{Client, Machine};
use crate::engine::{self, Setup};
use crate::policy::PolicySpec;
use crate::workload::{CacheSettings, Direction, IndexSpec, Shape};

#[derive(Clone, Debug)]
pub struct Point {
    /// With the scenario's own seed, from which each repeat's is derived.
    pub setup: Setup,
    pub table: TableSpec,
    /// For each of the setup's joins, and each of its clients.
    pub join_tables: Vec<TableRef>,
    pub client_tables: Vec<TableRef>,
    pub policies: Vec<PolicySpec>,
    /// See [`Scenario::has_equal_clients`].
    pub has_equal_clients: bool,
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

/// The table of a client or of a join's inner side: the top level's, or one of its own.
#[derive(Clone, Debug)]
pub enum TableRef {
    Shared(Direction),
    Own(Box<TableSpec>),
}

impl TableRef {
    pub fn own(&self) -> Option<&TableSpec> {
        if let Self::Own(table) = self { Some(table) } else { None }
    }

    pub fn own_mut(&mut self) -> Option<&mut TableSpec> {
        if let Self::Own(table) = self { Some(table) } else { None }
    }
}

impl Point {
    pub fn setup(&self, repeat: u64) -> Setup {
        Setup { seed: self.seed(repeat), ..self.setup.clone() }
    }

    pub fn seed(&self, repeat: u64) -> Seed {
        self.setup.seed.nth(repeat)
    }

    /// A text that differs between any two runs that could differ. There is none if a policy's code is unknown.
    pub fn describe_run(&self, policy: &PolicySpec, repeat: u64) -> Option<String> {
        let mut policies = self.setup.clients.iter().filter_map(|client| client.policy.as_ref()).chain([policy]);
        let hashes = |table: &TableSpec| format!("{:x} {:x}", table.index_hash, table.cache_hash);
        let others = self.join_tables.iter().chain(&self.client_tables).map(|table| match table {
            TableRef::Shared(direction) => direction.word().to_owned(),
            TableRef::Own(own) => hashes(own),
        });
        let tables: Vec<String> = others.chain([hashes(&self.table)]).collect();
        policies.all(|policy| policy.digest.is_some()).then(|| format!("{:?}", (&self.setup, tables, policy, repeat)))
    }

    /// Runs with equal keys can share what has been built: first the index, then the cache.
    pub fn workload_keys(&self, repeat: u64) -> [u64; 2] {
        let seeded = self.table.index.depends_on_seed();
        let index = if seeded { self.seed(repeat).nth(self.table.index_hash).0 } else { self.table.index_hash };
        [index, self.seed(repeat).nth(index).nth(self.table.cache_hash).0]
    }
}

impl ScanSpec {
    fn table(&self, loader: &Loader) -> Result<TableRef> {
        let (workload, shape) = (&self.workload, self.workload.shape);
        let (index, identity) = match &workload.entries {
            Entries::OfMainTable => return Ok(TableRef::Shared(shape.direction)),
            Entries::Generated(layout) => {
                (IndexSpec::generated(layout.clone(), workload.heap, shape)?, format!("{workload:?}"))
            }
            Entries::Trace { path, heap_pages } => {
                let trace = loader.trace(path)?;
                if !trace.leaves.is_empty() && shape.items_per_leaf != Shape::default().items_per_leaf {
                    loader.warn("the trace names its own leaves, so `items_per_leaf` has no effect".into());
                }
                let identity = format!("{:?}", (trace.digest, heap_pages, shape));
                (IndexSpec::traced(trace, *heap_pages, shape)?, identity)
            }
        };
        self.cache.check(&index)?;
        let [index_hash, cache_hash] = [identity, format!("{:?}", self.cache)].map(|text| xxh3_64(text.as_bytes()));
        Ok(TableRef::Own(Box::new(TableSpec { index, cache: self.cache.clone(), index_hash, cache_hash })))
    }
}

impl Scenario {
    /// For a scenario that the program has made or changed, whose values the parser has not seen.
    pub(crate) fn point(&self, loader: &Loader) -> Result<Point> {
        self.check_ranges(loader)?;
        self.resolve(loader)
    }

    /// For values that are known to be within their ranges.
    pub(crate) fn resolve(&self, loader: &Loader) -> Result<Point> {
        if self.statement.is_some() || self.setup.is_some() {
            return self.resolve_statement(loader);
        }
        let machine = self.scale.apply(self.unscaled_machine(loader)?)?;
        let TableRef::Own(table) = self.main.table(loader)? else {
            return Err(Error::of_key("workload", "the top level needs a layout or a trace"));
        };
        let setup = Setup {
            machine,
            postgres: self.postgres.settle(loader)?,
            scan: self.main.scan.clone(),
            consumer: self.main.consumer.clone(),
            joins: Vec::new(),
            clients: Vec::new(),
            statement: None,
            seed: Seed(self.seed),
        };
        setup.machine.device.check()?;
        setup.scan.check(&table.index, &setup.consumer)?;
        let mut point = Point {
            setup,
            table: *table,
            join_tables: Vec::new(),
            client_tables: Vec::new(),
            policies: self.policies.iter().map(PolicyEntry::spec).collect(),
            has_equal_clients: self.has_equal_clients(),
            memory_bytes: 0,
        };
        for (number, join) in (1..).zip(&self.joins) {
            point.add_join(join, loader).map_err(|error| error.within("join", number))?;
        }
        for (number, client) in (1..).zip(&self.clients) {
            point.add_client(client, loader).map_err(|error| error.within("client", number))?;
        }
        if point.setup.postgres.direct_io && point.tables().any(|table| table.cache.relies_on_kernel()) {
            loader.warn("direct I/O bypasses the kernel's cache, so with it \"os\" is the same as \"cold\"".into());
        }
        // Every policy must meet the table that a server can build.
        if self.has_server() && point.cut_leaves() {
            loader.warn(format!(
                "a real index has at most {} entries on a leaf, so every policy gets that",
                limits::REAL_LEAF_ENTRIES
            ));
        }
        // A whole server does not tell us of its page faults, so no policy beside it pays for any.
        if self.has_server() {
            point.setup.machine.cpu = point.setup.machine.cpu.without_page_faults();
        }
        point.check_size(self.policies.iter().position(PolicyEntry::is_clairvoyant))?;
        Ok(point)
    }

    pub(super) fn unscaled_machine(&self, loader: &Loader) -> Result<Machine> {
        let mut profile = Machine::clone(&*loader.machine(&self.machine)?);
        // A user who sets only `latency` means every read, so the machine's faster kinds of read no longer apply.
        if self.device.latency.is_some() {
            profile.device.sequential_latency = None;
        }
        let is_against_batches = self.device.over(Machine::default().device).key_against_batches().is_some();
        if self.device.per_batched_read.is_none() && (self.device.latency.is_some() || is_against_batches) {
            profile.device = profile.device.side_by_side();
        }
        Ok(Machine {
            device: self.device.over(profile.device),
            cpu: self.cpu.over(profile.cpu),
            kernel: self.kernel.over(profile.kernel),
        })
    }
}

impl Point {
    /// The top level's, and those that joins and clients have of their own.
    pub fn tables(&self) -> impl Iterator<Item = &TableSpec> {
        self.join_tables.iter().chain(&self.client_tables).filter_map(TableRef::own).chain([&self.table])
    }

    /// Gives each index no more entries on a leaf than a real one has. Answers whether any had more.
    pub fn cut_leaves(&mut self) -> bool {
        let others = self.join_tables.iter_mut().chain(&mut self.client_tables).filter_map(TableRef::own_mut);
        let mut has_cut = false;
        for table in others.chain([&mut self.table]) {
            if table.index.cut_leaves(limits::REAL_LEAF_ENTRIES) {
                table.index_hash = Seed(table.index_hash).named("cut leaves").0;
                has_cut = true;
            }
        }
        has_cut
    }

    fn index_of<'a>(&'a self, table: &'a TableRef) -> &'a IndexSpec {
        &table.own().unwrap_or(&self.table).index
    }

    fn add_client(&mut self, entry: &ClientEntry, loader: &Loader) -> Result<()> {
        let (ScanSpec { scan, consumer, .. }, table) = (&entry.query, entry.query.table(loader)?);
        scan.check(self.index_of(&table), consumer)?;
        self.setup.clients.push(Client {
            count: entry.count,
            policy: entry.policy.as_ref().map(PolicyEntry::spec),
            has_own_table: table.own().is_some(),
            scan: scan.clone(),
            consumer: consumer.clone(),
        });
        self.client_tables.push(table);
        let (mut backends, mut pages) = (1 + u64::from(self.setup.scan.parallel_workers), 0);
        for (client, table) in self.setup.clients.iter().zip(&self.client_tables) {
            backends += u64::from(client.count) * (1 + u64::from(client.scan.parallel_workers));
            pages += table.own().map_or(0, |own| u64::from(client.count) * own.index.heap_pages());
        }
        Error::unless(backends <= limits::BACKENDS && pages <= limits::PAGES, "count", || {
            format!(
                "a run is limited to {} backends, and the clients' own tables to {} pages",
                limits::BACKENDS,
                limits::PAGES
            )
        })
    }

    /// `clairvoyant` is that policy's place among the point's.
    fn check_size(&mut self, clairvoyant: Option<usize>) -> Result<()> {
        let Setup { scan, consumer, joins, .. } = &self.setup;
        let joined_rows: f64 = joins.iter().map(|join| join.expected.inner_rows).sum();
        let rows = consumer.planned_rows(scan.entries_in_range(self.table.index.rows())) + joined_rows as u64;
        if let Some(position) = clairvoyant
            && rows > limits::FORESEEN_ROWS
        {
            let cause = format!("`clairvoyant` is limited to {} entries in a run", limits::FORESEEN_ROWS);
            return Err(Error::of_key("use", cause).within("policy", position + 1));
        }
        let [joined, clients] = [&self.join_tables, &self.client_tables]
            .map(|tables| tables.iter().map(|table| self.index_of(table)).collect::<Vec<_>>());
        self.memory_bytes = engine::footprint(&self.setup, &self.table.index, &joined, &clients, clairvoyant.is_some());
        memory::check("a run", self.memory_bytes).map_err(|cause| {
            Error::of_key("workload.rows", format!("{cause}; try smaller tables, fewer backends or a LIMIT"))
        })
    }
}
