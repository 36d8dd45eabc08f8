//! The server that made a plan, from the plan itself and from what the user has said.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::given::Given;
use crate::base::error::Result;
use crate::base::units::BLOCK_BYTES;
use crate::engine::config::{IoMethod, Postgres};
use crate::import::plan::{Node, ScanNode, Statement};
use crate::policy::builtin::stream_of_version;
use crate::scenario::draft::Verbatim;
use crate::scenario::policies::OFF;
use crate::scenario::{Draft, Library, first_version_with};

/// The policy of version 19's stream, which the patch gives to index scans.
pub const PATCH: &str = "pg19";
pub const NEWEST: u32 = 19;

const PREFETCH_SWITCH: &str = "enable_indexscan_prefetch";

pub struct Server {
    pub version: u32,
    is_version_open: bool,
    pub is_patched: bool,
    prefetches_all_indexes: bool,
    /// The keys of `[postgres]` that are known. The others have the version's defaults.
    known: Draft,
    pub postgres: Postgres,
}

/// All that a plan shows of its server.
#[derive(PartialEq)]
struct Clues {
    settings: Map<String, Json>,
    versions: RangeInclusive<u32>,
    has_index_stream: bool,
    /// A stream's capacity, and its kind of scan.
    capacity: Option<(u64, Option<ScanNode>)>,
}

impl Clues {
    fn of(statement: &Statement) -> Self {
        Self {
            settings: statement.settings.clone(),
            versions: statement.versions.clone(),
            has_index_stream: statement.nodes.iter().any(|node| node.walks_an_index() && node.stream.is_some()),
            capacity: statement.nodes.iter().find_map(|node| Some((node.pin_capacity? as u64, node.scan))),
        }
    }
}

/// The servers of the latest statements. A log's statements nearly all have the same few.
#[derive(Default)]
pub struct Servers(RefCell<Vec<(Clues, Arc<Server>)>>);

impl Servers {
    pub fn of(&self, statement: &Statement, given: &Given, library: &Arc<Library>) -> Result<Arc<Server>> {
        const KEPT: usize = 32;
        let (clues, mut known) = (Clues::of(statement), self.0.borrow_mut());
        if let Some((_, server)) = known.iter().find(|(other, _)| *other == clues) {
            return Ok(server.clone());
        }
        let server = Arc::new(Server::of(&clues, given, library)?);
        known.insert(0, (clues, server.clone()));
        known.truncate(KEPT);
        Ok(server)
    }
}

impl Server {
    fn of(clues: &Clues, given: &Given, library: &Arc<Library>) -> Result<Self> {
        let stated_keys = listed_settings(clues).overlay(&given.postgres()).clone();
        let stated = resolve(&stated_keys, library)?;
        let known = from_capacity(clues, &stated).unwrap_or_default().overlay(&stated_keys).clone();
        let is_new_in_18 = |key: &str| key != Postgres::io_method.name && first_version_with(key) == Some(18);
        let names_aio = known.entries::<Postgres>().any(|(key, _)| is_new_in_18(key))
            || known.has(Postgres::io_method) && stated.io_method != IoMethod::Sync;
        let (oldest, newest) = clues.versions.clone().into_inner();
        let version = match stated.version {
            Some(version) => version,
            None if stated.has_dynamic_pool() => NEWEST,
            None if newest < 18 && names_aio => 18,
            None if newest < 18 && known.has(Postgres::io_combine_limit) => 17,
            None if newest < 18 => newest,
            None => oldest,
        };
        let switch = clues.settings.get(PREFETCH_SWITCH);
        let mut server = Self {
            version,
            is_version_open: stated.version.is_none() && version != NEWEST && oldest != newest,
            is_patched: switch.is_some() || clues.has_index_stream,
            prefetches_all_indexes: switch.is_some_and(|value| value == "on"),
            known,
            postgres: stated,
        };
        server.postgres = resolve(&server.section(version, &Draft::default()), library)?;
        Ok(server)
    }

    /// `[postgres]` for this server, or for an upgraded one, with some keys changed.
    pub fn section(&self, version: u32, changed: &Draft) -> Draft {
        let mut section = Draft::default();
        for layer in [&self.known, changed] {
            section.overlay(layer);
            // Version 19 has no `io_workers`, so a number of workers stands for a pool of that size.
            if let Some(workers) = layer.get(Postgres::io_workers).filter(|_| version >= NEWEST) {
                let size = workers.min(Postgres::MAX_IO_WORKERS);
                section.remove(Postgres::io_workers);
                section.set(Postgres::io_min_workers, size).set(Postgres::io_max_workers, size);
            }
        }
        // No plan shows `io_max_combine_limit`, but a server that is known to make larger reads must have raised it.
        let read_size =
            self.known.get(Postgres::io_combine_limit).filter(|size| *size > Postgres::DEFAULT_COMBINE_LIMIT);
        if version >= 18 && !section.has(Postgres::io_max_combine_limit) {
            section.set_some(Postgres::io_max_combine_limit, read_size);
        }
        // Before version 18, "sync" was no choice, so it does not carry over.
        if self.version < 18 && !changed.has(Postgres::io_method) {
            section.remove(Postgres::io_method);
        }
        section.with(Postgres::version, version)
    }

    /// The policy that stands for what this scan does on a server of that version.
    pub fn own_policy(&self, scan: &Node, version: u32) -> &'static str {
        let has_no_stream = scan.walks_an_index() && scan.stream.is_none() && !self.prefetches_all_indexes;
        if has_no_stream { OFF } else { stream_of_version(version) }
    }

    pub fn table_scan_policy(&self) -> &'static str {
        stream_of_version(self.version)
    }

    /// The oldest version, from the present one on, that has the keys that the user would like to change.
    pub fn version_with(&self, tried: &Given) -> u32 {
        let needed = tried.keys.entries::<Postgres>().filter_map(|(key, _)| first_version_with(key));
        tried.keys.get(Postgres::version).flatten().unwrap_or_else(|| needed.fold(self.version, u32::max))
    }

    /// Does the scan have reads under way while it works?
    pub fn looks_ahead(&self, scan: &Node) -> bool {
        match scan.scan {
            Some(ScanNode::Sequential) => self.version >= 18,
            Some(_) => self.own_policy(scan, self.version) != OFF,
            None => false,
        }
    }

    pub fn assumptions(&self) -> String {
        let now = &self.postgres;
        let version = match self.version {
            _ if self.is_patched => "The plan is from a server with the index prefetching patch.".into(),
            18 if self.is_version_open => "The plan could be from version 18 or 19, and 18 is assumed.".into(),
            17 if self.is_version_open => "The plan is from version 17 or older, and 17 is assumed.".into(),
            16 => "The plan is taken to be from version 16 or older.".into(),
            version => format!("The plan is taken to be from version {version}."),
        };
        let method = match now.worker_pool() {
            _ if self.version < 18 => String::new(),
            _ if now.io_method != IoMethod::Worker => format!("io_method = {}, ", now.io_method.word()),
            pool if self.version < NEWEST && !self.known.has(Postgres::io_workers) => {
                format!("{} I/O workers (version {NEWEST} adds more as needed), ", pool.min_workers)
            }
            pool if pool.min_workers == pool.max_workers => format!("{} I/O workers, ", pool.min_workers),
            pool => format!("{} to {} I/O workers, ", pool.min_workers, pool.max_workers),
        };
        let buffering = if now.direct_io { "direct" } else { "buffered" };
        let example = match self.version {
            18 if self.is_version_open => "version=19",
            17 if self.is_version_open => "version=16",
            _ => "effective_io_concurrency=32",
        };
        format!(
            "{version} Predictions start from {method}effective_io_concurrency = {} and {buffering} I/O. If any of \
             that is wrong, use --set, as in --set postgres.{example}.",
            now.effective_io_concurrency
        )
    }
}

fn resolve(section: &Draft, library: &Arc<Library>) -> Result<Postgres> {
    Ok(section.point(library)?.setup(0).postgres)
}

/// The settings of EXPLAIN (SETTINGS) that the model has.
fn listed_settings(clues: &Clues) -> Draft {
    let listed = |name: &str| clues.settings.get(name).cloned().map(Verbatim);
    Draft::default()
        .set_some(Postgres::effective_io_concurrency, listed(Postgres::effective_io_concurrency.name))
        .set_some(Postgres::io_combine_limit, listed(Postgres::io_combine_limit.name))
        .set_some(Postgres::io_method, listed(Postgres::io_method.name))
        .clone()
}

/// A stream's capacity is (effective_io_concurrency + 1) × io_combine_limit, or else the backend's share of pins.
fn from_capacity(clues: &Clues, stated: &Postgres) -> Option<Draft> {
    let (capacity, scan) = clues.capacity?;
    let read_size = u64::from(stated.io_combine_limit);
    if capacity % read_size != 0 {
        let buffers = (capacity + 1) * stated.process_slots() - 1;
        return (capacity < 32_768)
            .then(|| Draft::default().with(Postgres::shared_buffers, Verbatim::size(buffers * BLOCK_BYTES)));
    }
    // A sequential scan's capacity also depends on its ring of buffers.
    let is_telling = scan != Some(ScanNode::Sequential) && (2..=1001).contains(&(capacity / read_size));
    is_telling.then(|| Draft::default().with(Postgres::effective_io_concurrency, (capacity / read_size - 1) as u32))
}
