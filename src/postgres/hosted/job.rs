//! A scenario or a statement as a whole server is given it: its tables, its settings and each session's SQL.

use std::sync::Arc;

use super::client::{Purpose, Request};
use super::files::LARGE_OBJECTS;
use super::relations::listing;
use crate::base::error::{Error, Result};
use crate::base::random::Seed;
use crate::engine::config::{IoMethod, Postgres};
use crate::engine::hosted::guest::IndexShape;
use crate::engine::{self, Session, Setup};
use crate::policy::{PolicySpec, WholeServer};
use crate::postgres::sql::settings::{self, Load};
use crate::postgres::sql::{SCHEMA, Script};
use crate::scenario::OFF;
use crate::scenario::write::value_text;
use crate::workload::files::sql::Command;
use crate::workload::{Cache, Statement, WholeCache, Workload};

/// A policy's keys may change these. Compiling takes time that has no count, and WAL is written without its zeros.
const DEFAULTS: [&str; 3] = ["jit = off", "wal_init_zero = off", "huge_pages = off"];

/// They cannot change these. Only the user can connect, nothing else works on the tables, and the counts are kept.
const FIXED: [&str; 10] = [
    "listen_addresses = ",
    "unix_socket_directories = .",
    "unix_socket_permissions = 0700",
    "port = 5432",
    "dynamic_shared_memory_type = mmap",
    "logging_collector = off",
    "log_destination = stderr",
    "autovacuum = off",
    "track_counts = on",
    "superuser_reserved_connections = 0",
];

/// The backend then sets the caches by itself, so no I/O worker is started for that.
const READING_ALONE: &str = "SET LOCAL maintenance_io_concurrency = 0; SET LOCAL effective_io_concurrency = 0;\n";

/// Each of the first I/O workers has put off the launch of a further one, which would not be so in a server that has
/// been up for long.
const RESTING: &str = "SELECT pg_sleep_for(
    current_setting('io_worker_launch_interval')::interval * current_setting('io_min_workers')::int)";

/// What the kernel's cache begins with.
#[derive(Clone)]
pub enum Caches {
    /// For each table, the names of its heap and its index.
    OfScenario(Vec<([String; 2], Arc<Cache>)>),
    /// For all tables and for all indexes, with the size of shared buffers.
    Whole { of_kinds: [WholeCache; 2], buffers: u64 },
}

#[derive(Clone)]
pub struct SessionScript {
    pub preparation: Vec<Request>,
    pub timed: Vec<Request>,
    pub has_implied_merge: bool,
}

pub struct Job {
    /// Each is `name = value`, and a later one wins.
    pub configuration: Vec<String>,
    /// The top level's comes first. It is prepared last, and sets the caches.
    pub sessions: Vec<SessionScript>,
    pub caches: Caches,
    pub indexes: Vec<IndexShape>,
    /// A statement has none.
    pub script: Option<Script>,
    pub explains_io: bool,
    pub seed: Seed,
}

impl Job {
    pub fn new(setup: &Setup, workload: &Workload, policy: &PolicySpec, whole: &WholeServer) -> Result<Self> {
        let mut job = match &setup.statement {
            Some((statement, caches)) => Self::of_statement(statement, *caches, setup),
            None => Self::of_scenario(setup, workload, policy, whole)?,
        };
        let load = job.script.as_ref().map_or(Load { connections: 1, parallel_workers: 0 }, Load::of);
        job.configuration = configuration(setup, load, whole)?;
        if whole.server.install.has_worker_pool {
            job.sessions[0].preparation.push(Request::new(RESTING, Purpose::Effect));
        }
        job.sessions[0].preparation.push(Request::new(listing(), Purpose::Listing));
        Ok(job)
    }

    fn of_scenario(setup: &Setup, workload: &Workload, policy: &PolicySpec, whole: &WholeServer) -> Result<Self> {
        let (script, explains_io) = (Script::new(setup, workload, policy)?, whole.server.install.explains_io());
        script.tables.iter().try_for_each(|table| table.check_pages())?;
        let (planned, caches) = engine::sessions(setup, workload, policy);
        let names: Vec<String> = whole.settings.iter().map(|(name, _)| format!("'{name}'")).collect();
        // The policy's keys win over the scenario's SQL. Each reading of the clock is slow to simulate.
        let mut own_settings = "RESET track_io_timing;\n".to_owned();
        own_settings.extend((!names.is_empty()).then(|| {
            let changed = format!("source = 'session' AND name IN ({})", names.join(", "));
            format!("SELECT set_config(name, reset_val, false) FROM pg_settings WHERE {changed};\n")
        }));
        let mut sessions = Vec::new();
        for ((connection, session), prefetches) in script.connections.iter().zip(&planned).zip(prefetches(setup)?) {
            let switches = if prefetches { String::new() } else { connection.without_prefetching() };
            let settings =
                format!("SET search_path = {SCHEMA};\n{}{own_settings}{switches}", connection.planner_settings);
            // Planning it once reads what a backend then keeps, such as an index's metapage.
            let preparation = [settings, format!("EXPLAIN {}", connection.statements[0].sql)];
            let timed = connection.each_explained(if explains_io { ", IO, FORMAT JSON" } else { ", FORMAT JSON" });
            sessions.push(SessionScript {
                preparation: preparation.map(|sql| Request::new(sql, Purpose::Effect)).into(),
                timed: timed.map(|sql| Request::new(sql, Purpose::Output)).collect(),
                has_implied_merge: session.implied_joins.merge.is_some(),
            });
        }
        let filling = format!("{READING_ALONE}{}{}", script.listing_cached_pages(), script.filling_buffers());
        sessions[0].preparation.push(Request::new(filling, Purpose::Effect));
        let names = script.tables.iter().map(|table| [table.name.clone(), table.index_name()]);
        Ok(Self {
            configuration: Vec::new(),
            sessions,
            indexes: (0..caches.len()).map(|table| index_shape(&planned, table)).collect(),
            caches: Caches::OfScenario(names.zip(caches).collect()),
            script: Some(script),
            explains_io,
            seed: setup.seed,
        })
    }

    fn of_statement(statement: &Statement, of_kinds: [WholeCache; 2], setup: &Setup) -> Self {
        let request = |command: &Command| Request {
            place: Some((statement.name.clone(), command.line)),
            ..Request::new(&command.text, Purpose::Effect)
        };
        // Planning reads what a backend then keeps. Without an option of its own, EXPLAIN would take ANALYZE for one.
        let plan = |command: &Command| Request::new(format!("EXPLAIN (COSTS OFF) {}", command.text), Purpose::WarmUp);
        let preparation = (statement.preparation.iter().map(request))
            .chain(statement.timed.iter().map(plan))
            .chain([Request::new(filling_whole(of_kinds), Purpose::Effect)]);
        let (preparation, timed) = (preparation.collect(), statement.timed.iter().map(request).collect());
        Self {
            configuration: Vec::new(),
            sessions: vec![SessionScript { preparation, timed, has_implied_merge: false }],
            caches: Caches::Whole { of_kinds, buffers: setup.postgres.buffers() },
            indexes: Vec::new(),
            script: None,
            explains_io: false,
            seed: setup.seed,
        }
    }
}

/// For each connection. A server has one heuristic, so a client has either that or none.
fn prefetches(setup: &Setup) -> Result<Vec<bool>> {
    let mut all = vec![true];
    for client in &setup.clients {
        if let Some(own) = client.policy.as_ref().filter(|own| own.name != OFF) {
            return Err(Error::new(format!("on a whole server, a client cannot have the policy `{}`", own.name)));
        }
        all.extend(std::iter::repeat_n(client.policy.is_none(), client.count as usize));
    }
    Ok(all)
}

/// Leaves in shared buffers all of the tables, all of the indexes, both or neither. A table's maps go with the indexes.
fn filling_whole([heap, index]: [WholeCache; 2]) -> String {
    let [heap, index] = [heap.is_in_buffers, index.is_in_buffers];
    format!(
        "{READING_ALONE}\
SELECT set_config('search_path', string_agg(extnamespace::regnamespace::text, ', '), true)
  FROM pg_extension WHERE extname IN ('pg_buffercache', 'pg_prewarm');
SELECT pg_buffercache_evict_all(), setseed(0);
SELECT count(pg_prewarm(oid, 'buffer', fork))
  FROM (SELECT * FROM pg_class WHERE oid >= 16384 OR oid IN {LARGE_OBJECTS:?} ORDER BY oid) relation, unnest('{{main,vm,fsm}}'::text[]) fork
  WHERE CASE WHEN relkind = 'i' OR fork <> 'main' THEN {index} ELSE {heap} END AND pg_relation_size(oid, fork) > 0;"
    )
}

/// Where several scans use an index, the one with the longest ranges stands for them.
fn index_shape(sessions: &[Session], table: usize) -> IndexShape {
    let mut shapes = Vec::new();
    for session in sessions {
        let outer = &session.outer;
        let is_repeated = outer.consumer.queries.is_some() || session.implied_joins.nested_loop.is_some();
        // A restore can go through a leaf again.
        let range = outer.scan.entries.filter(|_| session.implied_joins.merge.is_none());
        shapes.push((
            outer,
            range.map_or(f64::INFINITY, |entries| entries as f64),
            is_repeated || outer.scan.from.is_some(),
        ));
        shapes.extend(session.joins.iter().map(|(join, inner)| match join.is_merge() {
            true => (inner, f64::INFINITY, false),
            false => (inner, join.probes.means(inner.index.rows).entries, true),
        }));
    }
    let of_table = shapes.into_iter().filter(|(plan, ..)| usize::from(plan.table) == table);
    let (plan, range_entries, has_random_starts) = of_table.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a scan uses it");
    IndexShape {
        inner_levels: plan.index.descent(0).count() as u64,
        leaves: plan.index.batches(),
        leaf_entries: plan.index.rows as f64 / plan.index.batches() as f64,
        range_entries,
        has_random_starts,
    }
}

fn configuration(setup: &Setup, load: Load, whole: &WholeServer) -> Result<Vec<String>> {
    let install = &whole.server.install;
    if setup.postgres.io_method == IoMethod::IoUring && !whole.server.has_io_uring {
        return Err(Error::new(format!("{} has no io_uring; configure it with --with-liburing", install.name)));
    }
    if setup.postgres.is_older_than(18) {
        return Err(Error::new("a whole server cannot be given a `postgres.version` before 18"));
    }
    let mut postgres = setup.postgres.clone();
    if postgres.has_dynamic_pool() {
        // A server that has just started has none left over, so they are asked for.
        postgres.io_min_workers = Some(postgres.worker_pool().min_workers + setup.machine.cpu.leftover_io_workers);
    }
    let Postgres { effective_io_concurrency, io_combine_limit, .. } = postgres;
    let mut lines: Vec<String> = DEFAULTS.map(String::from).into();
    lines.extend(settings::configuration(&postgres, load, install.has_worker_pool)?);
    lines.push(format!("effective_io_concurrency = {effective_io_concurrency}"));
    lines.push(format!("io_combine_limit = {io_combine_limit}"));
    // Version 19 would read the processor's own counter, and so the real time.
    let clock = install.has_clock_source.then_some("timing_clock_source = system");
    let fixed: Vec<&str> = FIXED.into_iter().chain(clock).collect();
    for (name, value) in whole.settings.iter() {
        if fixed.iter().any(|line| line.split(' ').next().is_some_and(|own| own.eq_ignore_ascii_case(name))) {
            return Err(Error::new(format!("`{name}` cannot be changed for a server on the simulated machine")));
        }
        lines.push(format!("{name} = {}", value_text(&value.to_json())));
    }
    lines.extend(fixed.into_iter().map(String::from));
    Ok(lines)
}
