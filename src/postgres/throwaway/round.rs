//! A script on a server: making its tables, and timing one round of its queries.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_128;

use super::cluster::{self, Cluster};
use super::figures::{self, Figures};
use super::session::Session;
use super::slow_disk::SlowDisk;
use super::{Scratch, page_cache, statistics};
use crate::base::error::{Error, Result};
use crate::base::units::Nanos;
use crate::engine::config::{IoMethod, Postgres};
use crate::native::Install;
use crate::postgres::sql::settings::{self, Load};
use crate::postgres::sql::{Connection, RealTable, SCHEMA, Script};

/// Each pass gives a buffer to one worker. After this many, each of three has had 96% of them.
const WORKER_PASSES: u64 = 8;
/// More would take too long.
const WARMED_SESSIONS: usize = 8;

/// How one policy is run on a server.
#[derive(Clone)]
pub struct Contender {
    /// For each connection, whether it prefetches.
    pub prefetches: Vec<bool>,
    /// The settings that its build has added, or that its keys change, with their values.
    pub settings: Vec<(&'static str, String)>,
}

/// A server, with the tables of the latest script.
pub struct Bench<'a> {
    /// The first prepares each round, and the others are the script's connections.
    sessions: Vec<Session>,
    cluster: Cluster<'a>,
    slow_disk: Option<Rc<SlowDisk>>,
    /// What the server has been given, so that it is neither restarted nor filled again without need.
    configuration: Vec<String>,
    creation: u128,
    /// The first file of each table's heap and index.
    files: Vec<[PathBuf; 2]>,
}

impl<'a> Bench<'a> {
    /// One for each server. With a `latency`, each of their reads lasts that long.
    pub fn create(scratch: &'a Scratch, installs: &'a [Install], latency: Option<Nanos>) -> Result<Vec<Self>> {
        let slow_disk = latency.map(|latency| SlowDisk::build(scratch, latency).map(Rc::new)).transpose()?;
        let bench = |(number, install)| {
            let (cluster, slow_disk) =
                (Cluster::create(scratch, install, format!("server-{number}"), &[])?, slow_disk.clone());
            Ok(Self {
                sessions: Vec::new(),
                cluster,
                slow_disk,
                configuration: Vec::new(),
                creation: 0,
                files: Vec::new(),
            })
        };
        (1..).zip(installs).map(bench).collect()
    }

    /// The disk space that one server needs.
    pub fn bytes(script: &Script) -> u64 {
        cluster::OWN_BYTES + script.tables.iter().map(RealTable::bytes).sum::<u64>()
    }

    /// Gives the server the script's settings, its tables and its connections.
    pub fn prepare(&mut self, postgres: &Postgres, script: &Script) -> Result<()> {
        let configuration = settings::configuration(postgres, Load::of(script), self.cluster.install.has_worker_pool)?;
        let restarts = configuration != self.configuration;
        if restarts {
            self.sessions.clear();
            self.configuration.clear();
            self.cluster.start(&configuration, self.slow_disk.as_deref())?;
            self.configuration = configuration;
        }
        self.fill(postgres, script, restarts).map_err(|error| self.cluster.blame(error))
    }

    fn fill(&mut self, postgres: &Postgres, script: &Script, has_restarted: bool) -> Result<()> {
        while self.sessions.len() <= script.connections.len() {
            let mut session = Session::open(&self.cluster)?;
            session.run(&format!("SET search_path = {SCHEMA};"))?;
            self.sessions.push(session);
        }
        let creation = script.creation()?;
        let digest = xxh3_128(creation.as_bytes());
        let rebuilds = std::mem::take(&mut self.creation) != digest;
        if rebuilds {
            self.sessions[0].run(&format!("DROP SCHEMA IF EXISTS {SCHEMA} CASCADE;\n{creation}"))?;
            self.files = script.tables.iter().map(|table| self.files_of(table)).collect::<Result<_>>()?;
        }
        self.creation = digest;
        self.sessions[0].run(&(script.dropping_listed_pages() + script.listing_cached_pages().as_str()))?;
        let takes_new_buffers = has_restarted || rebuilds && !self.cluster.install.has_worker_pool;
        if takes_new_buffers { self.use_every_buffer(postgres, script) } else { Ok(()) }
    }

    fn files_of(&mut self, table: &RealTable) -> Result<[PathBuf; 2]> {
        let mut file = |relation: &str| {
            let path = self.sessions[0].run(&format!("SELECT pg_relation_filepath('{relation}');"))?;
            Ok::<_, Error>(self.cluster.data.join(path.trim()))
        };
        Ok([file(&table.name)?, file(&table.index_name())?])
    }

    /// A process's first use of a buffer costs it two page faults, which can double the time of a read from the kernel's
    /// cache. A server that has been up for long is past that, so each process here is taken past it too.
    fn use_every_buffer(&mut self, postgres: &Postgres, script: &Script) -> Result<()> {
        // Version 18 uses an evicted buffer again at once, and later ones go on to the next.
        let pages = script.tables.iter().map(RealTable::pages).sum::<u64>();
        let buffers =
            if self.cluster.install.has_worker_pool { postgres.buffers() } else { pages.min(postgres.buffers()) };
        let name = &script.tables[0].name;
        let reading = |blocks: u64, concurrency: u32| {
            format!(
                "SET maintenance_io_concurrency = {concurrency};
                 DO $$ DECLARE used bigint := 0; BEGIN WHILE used < {blocks} LOOP
                   PERFORM pg_buffercache_evict_relation('{name}');
                   used := used + greatest(pg_prewarm('{name}'), 64);
                 END LOOP; END $$;"
            )
        };
        if postgres.io_method == IoMethod::Worker {
            self.sessions[0].run(&reading(WORKER_PASSES * buffers, 16))?;
        }
        // Without concurrency, a backend makes its reads itself.
        self.sessions[1..]
            .iter_mut()
            .take(WARMED_SESSIONS)
            .try_for_each(|session| session.run(&reading(buffers, 0)).map(drop))
    }

    /// Runs every connection's queries once, all beginning at the same moment.
    pub fn round(&mut self, postgres: &Postgres, script: &Script, contender: &Contender) -> Result<Vec<Figures>> {
        self.time_queries(postgres, script, contender).map_err(|error| self.cluster.blame(error))
    }

    fn time_queries(&mut self, postgres: &Postgres, script: &Script, contender: &Contender) -> Result<Vec<Figures>> {
        self.set_caches(script)?;
        self.shrink_worker_pool(postgres)?;
        let (install, sessions) = (self.cluster.install, &mut self.sessions[1..]);
        let mut queries = Vec::new();
        for ((session, connection), prefetches) in
            sessions.iter_mut().zip(&script.connections).zip(&contender.prefetches)
        {
            let own = contender
                .settings
                .iter()
                .map(|(name, value)| format!("SET {name} = '{}';\n", value.replace('\'', "''")));
            let switches: String = if *prefetches { own.collect() } else { connection.without_prefetching() };
            let switches = settings::of_session(postgres) + switches.as_str();
            queries.push(TimedQueries::new(session, script, connection, &switches, install.explains_io())?);
        }
        let switch = |is_slow| self.slow_disk.as_ref().map_or(Ok(()), |disk| disk.switch(is_slow));
        switch(true)?;
        queries.iter_mut().for_each(|queries| queries.session.begin());
        let outputs = queries.iter_mut().map(|queries| queries.session.finish()).collect::<Result<Vec<_>>>()?;
        switch(false)?;
        queries.into_iter().zip(outputs).map(|(queries, output)| queries.figures(&output)).collect()
    }

    fn set_caches(&mut self, script: &Script) -> Result<()> {
        self.sessions[0].run(&script.filling_buffers())?;
        for (table, [heap, index]) in script.tables.iter().zip(&self.files) {
            // The slow disk's data comes from the kernel's cache, so that the real disk adds nothing to its delay.
            let is_slow = self.slow_disk.is_some();
            page_cache::set(heap, &if is_slow { page_cache::WHOLE.into() } else { table.heap_in_kernel() })?;
            page_cache::set(index, if is_slow || table.has_index_in_kernel() { page_cache::WHOLE } else { &[] })?;
        }
        Ok(())
    }

    /// Sends away the workers that an earlier round has launched.
    fn shrink_worker_pool(&mut self, postgres: &Postgres) -> Result<()> {
        const COUNT: &str = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'io worker';";
        let (pool, control) = (postgres.worker_pool(), &mut self.sessions[0]);
        let least = pool.min_workers.to_string();
        if postgres.io_method != IoMethod::Worker
            || pool.min_workers == pool.max_workers
            || control.run(COUNT)?.trim() == least
        {
            return Ok(());
        }
        control.run(&format!("ALTER SYSTEM SET io_max_workers = {least};\nSELECT pg_reload_conf();"))?;
        for _ in 0..1000 {
            if control.run(COUNT)?.trim() == least {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        control.run("ALTER SYSTEM RESET io_max_workers;\nSELECT pg_reload_conf(), pg_sleep(0.02);").map(drop)
    }
}

/// One connection's part in a round.
struct TimedQueries<'a> {
    session: &'a mut Session,
    script: &'a Script,
    connection: &'a Connection,
    explains_io: bool,
    all_blocks_before: u64,
    index_blocks_before: u64,
}

impl<'a> TimedQueries<'a> {
    /// Leaves the session with its queries loaded.
    fn new(
        session: &'a mut Session,
        script: &'a Script,
        connection: &'a Connection,
        switches: &str,
        explains_io: bool,
    ) -> Result<Self> {
        let all_blocks_before = statistics::all_blocks(session)?;
        session.run(&format!("BEGIN;\n{}{switches}", connection.planner_settings))?;
        let index_blocks_before = statistics::index_blocks(session, script, connection)?;
        session.load(&connection.explained(if explains_io { ", IO, FORMAT JSON" } else { ", FORMAT JSON" }))?;
        Ok(Self { session, script, connection, explains_io, all_blocks_before, index_blocks_before })
    }

    fn figures(self, plans: &str) -> Result<Figures> {
        let (figures, planned_blocks) = figures::of_plans(plans, self.connection, self.explains_io)?;
        let index_blocks = statistics::index_blocks(self.session, self.script, self.connection)?;
        let index_blocks_read = index_blocks.saturating_sub(self.index_blocks_before);
        // That takes back the settings too.
        self.session.run("ROLLBACK;")?;
        // Only the plan has the reads of parallel workers.
        let all_blocks = match self.connection.parallel_workers {
            0 => statistics::all_blocks(self.session)? - self.all_blocks_before,
            _ => planned_blocks,
        };
        Ok(Figures { heap_blocks_read: all_blocks.saturating_sub(index_blocks_read), index_blocks_read, ..figures })
    }
}
