//! The server that made a plan, from the plan itself and from what the user has said.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::user_keys::UserKeys;
use crate::base::error::Result;
use crate::base::units::BLOCK_BYTES;
use crate::engine::config::{IoMethod, Postgres, PostgresOverrides};
use crate::policy::builtin::stream_of_version;
use crate::postgres::plan::{Node, ScanNode, Statement};
use crate::scenario::write::value_text;
use crate::scenario::{Assignment, Loader, OFF, Scenario, first_version_with};

/// The policy of version 19's stream, which the patch gives to index scans.
pub const PATCH: &str = "pg19";
pub const NEWEST: u32 = 19;

const PREFETCH_SWITCH: &str = "enable_indexscan_prefetch";

pub struct Server {
    pub version: u32,
    pub is_version_open: bool,
    pub is_patched: bool,
    prefetches_all_indexes: bool,
    /// The keys of `[postgres]` that are known. The others have the version's defaults.
    pub known: PostgresOverrides,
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
    pub fn of(&self, statement: &Statement, given: &UserKeys, loader: &Arc<Loader>) -> Result<Arc<Server>> {
        const KEPT: usize = 32;
        let (clues, mut known) = (Clues::of(statement), self.0.borrow_mut());
        if let Some((_, server)) = known.iter().find(|(other, _)| *other == clues) {
            return Ok(server.clone());
        }
        let server = Arc::new(Server::of(&clues, given, loader)?);
        known.insert(0, (clues, server.clone()));
        known.truncate(KEPT);
        Ok(server)
    }
}

impl Server {
    fn of(clues: &Clues, given: &UserKeys, loader: &Arc<Loader>) -> Result<Self> {
        let mut stated_keys = listed_settings(clues, loader)?;
        stated_keys.update(&given.scenario.postgres);
        let stated = stated_keys.settle(loader)?;
        let mut known = from_capacity(clues, &stated);
        known.update(&stated_keys);
        let names_aio = known.io_workers.or(known.io_max_combine_limit).is_some()
            || known.io_max_concurrency.is_some()
            || known.io_method.is_some_and(|method| method != IoMethod::Sync);
        let (oldest, newest) = clues.versions.clone().into_inner();
        let version = match stated.version {
            Some(version) => version,
            None if stated.has_dynamic_pool() => NEWEST,
            None if newest < 18 && names_aio => 18,
            None if newest < 18 && known.io_combine_limit.is_some() => 17,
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
        server.postgres = server.section(version, &PostgresOverrides::default()).settle(loader)?;
        Ok(server)
    }

    /// `[postgres]` for this server, or for an upgraded one, with some keys changed.
    pub fn section(&self, version: u32, changed: &PostgresOverrides) -> PostgresOverrides {
        let mut section = PostgresOverrides::default();
        for layer in [&self.known, changed] {
            section.update(layer);
            // Version 19 has no `io_workers`, so a number of workers stands for a pool of that size.
            if version >= NEWEST
                && let Some(workers) = section.io_workers.take()
            {
                section.io_min_workers = Some(workers.min(Postgres::MAX_IO_WORKERS));
                section.io_max_workers = section.io_min_workers;
            }
        }
        // No plan shows `io_max_combine_limit`, but a server that is known to make larger reads must have raised it.
        if version >= 18 && section.io_max_combine_limit.is_none() {
            section.io_max_combine_limit =
                self.known.io_combine_limit.filter(|size| *size > Postgres::DEFAULT_COMBINE_LIMIT);
        }
        // Before version 18, "sync" was no choice, so it does not carry over.
        if self.version < 18 {
            section.io_method = changed.io_method;
        }
        PostgresOverrides { version: Some(version), ..section }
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
    pub fn version_with(&self, tried: &UserKeys) -> u32 {
        let keys = &tried.scenario.postgres;
        let needed =
            keys.to_values().iter().filter_map(|(key, _)| first_version_with(key)).fold(self.version, u32::max);
        keys.version.unwrap_or(needed)
    }

    /// Does the scan have reads under way while it works?
    pub fn looks_ahead(&self, scan: &Node) -> bool {
        match scan.scan {
            Some(ScanNode::Sequential) => self.version >= 18,
            Some(_) => self.own_policy(scan, self.version) != OFF,
            None => false,
        }
    }
}

/// The settings of EXPLAIN (SETTINGS) that the model has.
fn listed_settings(clues: &Clues, loader: &Loader) -> Result<PostgresOverrides> {
    let listed = |name: &str| Some(format!("postgres.{name}={}", value_text(clues.settings.get(name)?)));
    let keys: Vec<String> =
        ["effective_io_concurrency", "io_combine_limit", "io_method"].into_iter().filter_map(listed).collect();
    Ok(Scenario::default().with_sets(&Assignment::parse_all("the plan's Settings", &keys)?, loader)?.postgres)
}

/// A stream's capacity is (effective_io_concurrency + 1) × io_combine_limit, or else the backend's share of pins.
fn from_capacity(clues: &Clues, stated: &Postgres) -> PostgresOverrides {
    let mut shown = PostgresOverrides::default();
    let Some((capacity, scan)) = clues.capacity else { return shown };
    let read_size = u64::from(stated.io_combine_limit);
    if capacity % read_size != 0 {
        shown.shared_buffers = (capacity < 32_768).then(|| ((capacity + 1) * stated.process_slots() - 1) * BLOCK_BYTES);
    } else if scan != Some(ScanNode::Sequential) && (2..=1001).contains(&(capacity / read_size)) {
        // A sequential scan's capacity also depends on its ring of buffers.
        shown.effective_io_concurrency = Some((capacity / read_size - 1) as u32);
    }
    shown
}
