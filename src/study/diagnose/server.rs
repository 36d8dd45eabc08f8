//! The server that made a plan, from the plan itself and from what the user has said.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::premises::Premise;
use super::user_keys::UserKeys;
use crate::base::error::Result;
use crate::base::units::BLOCK_BYTES;
use crate::engine::config::{IoMethod, Postgres, PostgresOverrides};
use crate::policy::builtin::stream_of_version;
use crate::postgres::plan::{Node, PREFETCH_SWITCH, Plans, ScanNode, Statement};
use crate::scenario::write::value_text;
use crate::scenario::{Assignment, Loader, OFF, Scenario, first_version_with};

/// The policy of version 19's stream, which the patch gives to index scans.
pub const PATCH: &str = "pg19";
pub const NEWEST: u32 = 19;

#[derive(Clone)]
pub struct Server {
    pub version: u32,
    pub is_version_open: bool,
    pub is_patched: bool,
    prefetches_all_indexes: bool,
    /// The keys of `[postgres]` that are known. The others have the version's defaults.
    pub known: PostgresOverrides,
    pub postgres: Postgres,
    /// The server as it would be under each other premise.
    pub others: Vec<(Premise, Server)>,
}

/// All that a plan shows of its server.
#[derive(PartialEq)]
struct Clues {
    settings: Map<String, Json>,
    versions: RangeInclusive<u32>,
    has_index_stream: bool,
    /// Another plan of its file has an index stream. It is false if the file may have switched that off in between.
    file_prefetches: Option<bool>,
    /// A stream's capacity, its kind of scan, and its reads in progress, rounded up.
    stream: Option<(u64, Option<ScanNode>, u64)>,
}

fn has_index_stream(statement: &Statement) -> bool {
    statement.nodes.iter().any(|node| node.walks_an_index() && node.stream.is_some())
}

impl Clues {
    fn of(statement: &Statement, file_prefetches: Option<bool>) -> Self {
        let open_reads = |node: &Node| node.stream.map_or(0, |stream| stream.open_reads.ceil() as u64);
        let streams =
            statement.nodes.iter().filter_map(|node| Some((node.pin_capacity? as u64, node.scan, open_reads(node))));
        Self {
            settings: statement.settings.clone(),
            versions: statement.versions.clone(),
            has_index_stream: has_index_stream(statement),
            file_prefetches: file_prefetches.filter(|_| statement.versions.contains(&NEWEST)),
            stream: streams.max_by_key(|(.., open_reads)| *open_reads),
        }
    }
}

pub struct Servers {
    /// The files in which a plan shows the patch, with their [`Clues::file_prefetches`].
    patched_files: HashMap<String, bool>,
    /// Those of the latest statements. A log's statements nearly all have the same few.
    latest: RefCell<Vec<(Clues, Arc<Server>)>>,
}

impl Servers {
    pub fn new(files: &[Plans]) -> Result<Self> {
        let mut patched_files = HashMap::new();
        for file in files.iter().filter(|file| file.mentions("Prefetch")) {
            let mut shows_patch = false;
            file.for_each_statement(&mut Vec::new(), |statement| {
                shows_patch |= has_index_stream(&statement);
                Ok(())
            })?;
            patched_files.extend(shows_patch.then(|| (file.name().to_owned(), !file.mentions(PREFETCH_SWITCH))));
        }
        Ok(Self { patched_files, latest: RefCell::default() })
    }

    pub fn of(&self, statement: &Statement, given: &UserKeys, loader: &Arc<Loader>) -> Result<Arc<Server>> {
        const KEPT: usize = 32;
        let clues = Clues::of(statement, self.patched_files.get(&statement.file).copied());
        let mut known = self.latest.borrow_mut();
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
        let mut known = from_stream(clues, &stated);
        known.update(&stated_keys);
        let names_aio = known.io_workers.or(known.io_max_combine_limit).is_some()
            || known.io_max_concurrency.is_some()
            || known.io_method.is_some_and(|method| method != IoMethod::Sync);
        let (oldest, newest) = clues.versions.clone().into_inner();
        let switch = clues.settings.get(PREFETCH_SWITCH).map(|value| value == "on");
        let shows_patch = switch.is_some() || clues.has_index_stream || clues.file_prefetches.is_some();
        let is_patched =
            given.index_prefetch == Some(true) || shows_patch && stated.version.is_none_or(|version| version == NEWEST);
        let version = match stated.version {
            Some(version) => version,
            None if stated.has_dynamic_pool() || is_patched => NEWEST,
            None if newest < 18 && names_aio => 18,
            None if newest < 18 && known.io_combine_limit.is_some() => 17,
            None if newest < 18 => newest,
            None => oldest,
        };
        // Under EXPLAIN (IO), an index scan that prefetches says so itself.
        let index_prefetch = given.index_prefetch.or(switch).or(clues.stream.map(|_| false));
        let mut server = Self {
            version,
            is_version_open: stated.version.is_none() && version != NEWEST && oldest != newest,
            is_patched,
            prefetches_all_indexes: is_patched && index_prefetch.or(clues.file_prefetches) == Some(true),
            known,
            postgres: stated,
            others: Vec::new(),
        };
        server.settle(loader)?;
        let mut premises = Vec::new();
        // EXPLAIN (SETTINGS) would have listed another concurrency.
        if server.known.effective_io_concurrency.is_none() && clues.settings.is_empty() {
            premises.extend(Premise::concurrencies(version));
        }
        let names_workers = server.known.io_workers.or(server.known.io_min_workers).or(server.known.io_max_workers);
        if version >= 18 && server.known.io_method.is_none() && names_workers.is_none() {
            premises.extend(Premise::methods());
        }
        if version == NEWEST && index_prefetch.is_none() {
            premises.push(Premise::IndexPrefetch(!server.prefetches_all_indexes));
        }
        let others = premises.into_iter().map(|premise| Ok((premise, server.under(premise, loader)?)));
        server.others = others.collect::<Result<_>>()?;
        Ok(server)
    }

    fn settle(&mut self, loader: &Arc<Loader>) -> Result<()> {
        self.postgres = self.section(self.version, &PostgresOverrides::default()).settle(loader)?;
        Ok(())
    }

    fn under(&self, premise: Premise, loader: &Arc<Loader>) -> Result<Self> {
        let mut other = self.clone();
        match premise {
            Premise::Concurrency(reads) => other.known.effective_io_concurrency = Some(reads),
            Premise::OldConcurrencyKept => other.known.effective_io_concurrency = Some(1),
            Premise::Method(method) => other.known.io_method = Some(method),
            Premise::IndexPrefetch(is_on) => other.prefetches_all_indexes = is_on,
        }
        other.settle(loader).map(|()| other)
    }

    /// Its stream had about as many reads in progress as `effective_io_concurrency` allows.
    pub fn is_at_cap(&self, scan: &Node) -> bool {
        let cap = f64::from(self.postgres.effective_io_concurrency);
        scan.stream.is_some_and(|stream| (0.9 * cap..=cap).contains(&stream.open_reads))
    }

    /// The scan may have a stream that the plan does not show.
    pub fn may_prefetch(&self, scan: &Node) -> bool {
        self.others.iter().any(|(_, other)| other.looks_ahead(scan))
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
fn from_stream(clues: &Clues, stated: &Postgres) -> PostgresOverrides {
    let mut shown = PostgresOverrides::default();
    let Some((capacity, scan, open_reads)) = clues.stream else { return shown };
    let read_size = u64::from(stated.io_combine_limit);
    let mut concurrency = Some(open_reads).filter(|reads| *reads > u64::from(stated.effective_io_concurrency));
    if capacity % read_size != 0 {
        shown.shared_buffers = (capacity < 32_768).then(|| ((capacity + 1) * stated.process_slots() - 1) * BLOCK_BYTES);
    } else if let Some(reads) = (capacity / read_size).checked_sub(1).filter(|reads| *reads >= open_reads.max(1))
        // A sequential scan's capacity also depends on its ring of buffers, so its reads must confirm it.
        && (scan != Some(ScanNode::Sequential) || reads == open_reads)
    {
        concurrency = Some(reads);
    }
    shown.effective_io_concurrency = concurrency.filter(|reads| *reads <= 1000).map(|reads| reads as u32);
    shown
}
