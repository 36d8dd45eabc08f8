//! A scenario: what is simulated, as a plain struct.
//!
//! ```text
//! TOML and --set  --parse-->  Sweep  -->  Scenario  --point-->  Point, which the engine runs
//!                                            \------write-->  TOML, --set arguments and stored results
//! ```
//!
//! Spans and untyped values end in `parse`. A study makes a scenario, or changes a field of one.

pub mod builtin;
mod column;
pub mod keys;
mod loader;
pub mod parse;
mod point;
mod policy;
pub mod schema;
pub mod statements;
mod stored;
mod sweep;
pub mod write;

pub use column::Column;
pub use loader::{FileName, Loader};
pub use parse::{Arguments, Assignment, Document};
pub use point::{Point, TableRef, TableSpec, first_version_with};
pub use policy::{Code, CustomPolicy, OFF, PolicyEntry};
pub use stored::StoredScenario;
pub use sweep::{Axes, Axis, Params, Sweep};

use crate::engine::config::{
    Consumer, CpuOverrides, DeviceOverrides, JoinSettings, KernelOverrides, PostgresOverrides, Scale, ScanSettings,
};
use crate::workload::layout::{Heap, Layout};
use crate::workload::probes::ProbeSettings;
use crate::workload::{CacheSettings, Shape};
use keys::{MeasuredKeys, TopKeys};

/// The name of a scenario that comes from no file.
pub const UNNAMED: &str = "defaults";

/// One point of a scenario file, with a field for each of its sections.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// The title of tables and plots.
    pub name: Option<String>,
    /// What the scenario is about.
    pub description: Option<String>,
    /// Decides the layout, the cached pages and the latencies.
    pub seed: u64,
    /// Runs under each policy, each with its own seed.
    pub repeats: u64,
    /// A built-in machine or a profile file.
    pub machine: FileName,
    /// The top level's `[workload]`, `[cache]`, `[scan]` and `[consumer]`.
    pub main: ScanSpec,
    /// `[postgres]`, over the defaults of its version.
    pub postgres: PostgresOverrides,
    /// `[device]`, over the machine's.
    pub device: DeviceOverrides,
    /// `[cpu]`, over the machine's.
    pub cpu: CpuOverrides,
    /// `[kernel]`, over the machine's.
    pub kernel: KernelOverrides,
    /// `[scale]`.
    pub scale: Scale,
    /// A built-in statement or a file of SQL, in place of the table and the query; and the file that makes its tables.
    pub(crate) statement: Option<FileName>,
    pub(crate) setup: Option<FileName>,
    pub(crate) joins: Vec<JoinEntry>,
    pub(crate) clients: Vec<ClientEntry>,
    pub(crate) policies: Vec<PolicyEntry>,
    pub(crate) measured: Option<MeasuredKeys>,
}

/// One scan, with the table that it reads and the node that takes its rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ScanSpec {
    /// `[workload]`.
    pub workload: WorkloadSettings,
    /// `[cache]`.
    pub cache: CacheSettings,
    /// `[scan]`.
    pub scan: ScanSettings,
    /// `[consumer]`.
    pub consumer: Consumer,
}

/// `[workload]`: a table and its index.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WorkloadSettings {
    /// Where the entries come from.
    pub entries: Entries,
    /// The size of a generated table. A trace has its own.
    pub heap: Heap,
    /// The index's leaves, and the direction of the scan.
    pub shape: Shape,
}

/// The source of an index's entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entries {
    /// A generated layout.
    Generated(Layout),
    /// A real index.
    Trace {
        /// The trace file.
        path: FileName,
        /// The table's size. By default, its highest block + 1.
        heap_pages: Option<u64>,
    },
    /// For a join or a client: the top level's table and cache. Only the direction is its own.
    OfMainTable,
}

/// A `[[join]]`, whose outer side is the rows of the scans before it.
#[derive(Clone, Debug, PartialEq)]
pub struct JoinEntry {
    pub settings: JoinSettings,
    pub probes: ProbeSource,
    /// Of its consumer, only `all_visible` counts.
    pub inner: ScanSpec,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProbeSource {
    Drawn(ProbeSettings),
    File(FileName),
}

/// A `[[client]]`: other backends beside the top-level one.
#[derive(Clone, Debug)]
pub struct ClientEntry {
    pub count: u32,
    /// By default, the policy under test.
    pub policy: Option<PolicyEntry>,
    pub query: ScanSpec,
}

impl Default for Entries {
    fn default() -> Self {
        Self::Generated(Layout::Sequential)
    }
}

impl Default for Scenario {
    /// Every key at its default, and no policy.
    fn default() -> Self {
        let TopKeys { name, description, seed, repeats, machine, .. } = TopKeys::default();
        Self {
            name,
            description,
            seed,
            repeats,
            machine: machine.as_str().into(),
            main: ScanSpec::default(),
            postgres: PostgresOverrides::default(),
            device: DeviceOverrides::default(),
            cpu: CpuOverrides::default(),
            kernel: KernelOverrides::default(),
            scale: Scale::default(),
            statement: None,
            setup: None,
            joins: Vec::new(),
            clients: Vec::new(),
            policies: Vec::new(),
            measured: None,
        }
    }
}

impl Scenario {
    pub(crate) fn of(main: ScanSpec) -> Self {
        Self { main, ..Self::default() }
    }

    /// Every client does just what the top level does, under the same policy. No backend is then the one under test.
    pub(crate) fn has_equal_clients(&self) -> bool {
        let main = &self.main;
        let is_equal = |ClientEntry { policy, query, .. }: &ClientEntry| {
            let is_same_table = match query.has_own_table() {
                true => query.workload == main.workload && query.cache == main.cache,
                false => query.workload.shape.direction == main.workload.shape.direction,
            };
            policy.is_none() && is_same_table && query.scan == main.scan && query.consumer == main.consumer
        };
        self.joins.is_empty() && self.clients.iter().any(|client| client.count > 0) && self.clients.iter().all(is_equal)
    }

    /// One of its policies is a whole server.
    pub(crate) fn has_server(&self) -> bool {
        self.policies.iter().any(|entry| entry.server().is_some())
    }

    /// It names SQL of the user's, as only a command line may.
    pub(crate) fn has_own_sql(&self) -> bool {
        self.statement.as_ref().is_some_and(|named| statements::BuiltinStatement::find(&named.written).is_none())
    }

    /// The inner side of the last join, or else the only scan.
    pub(crate) fn last_scan(&self) -> &ScanSpec {
        self.joins.last().map_or(&self.main, |join| &join.inner)
    }

    pub(crate) fn last_scan_mut(&mut self) -> &mut ScanSpec {
        self.joins.last_mut().map_or(&mut self.main, |join| &mut join.inner)
    }
}

impl ScanSpec {
    pub(crate) fn of(entries: Entries) -> Self {
        Self { workload: WorkloadSettings { entries, ..WorkloadSettings::default() }, ..Self::default() }
    }

    pub(crate) fn generated(layout: Layout, rows: u64, rows_per_page: u64) -> Self {
        let mut spec = Self::of(Entries::Generated(layout));
        spec.workload.heap = Heap { rows, rows_per_page, noise: None };
        spec
    }

    pub(crate) fn layout(&self) -> Option<&Layout> {
        if let Entries::Generated(layout) = &self.workload.entries { Some(layout) } else { None }
    }

    pub(crate) fn has_own_table(&self) -> bool {
        self.workload.entries != Entries::OfMainTable
    }
}
