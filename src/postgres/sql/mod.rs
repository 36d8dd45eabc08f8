//! A scenario as SQL. It is made from the very tables, caches and probes that the engine is given.
//!
//! The entry at place `n` of an index has the key `k = 2n`, which leaves the odd keys for probes that match nothing.

mod caches;
mod merge;
mod plan;
mod query;
mod refusals;
pub mod settings;
mod table;

pub use query::Connection;
pub use table::RealTable;

use crate::base::error::{Error, Result};
use crate::engine::{self, Setup};
use crate::policy::PolicySpec;
use crate::workload::Workload;

/// All that a script makes lies in this schema, which it creates.
pub const SCHEMA: &str = "prefetchsim_case";

/// Adds the schemas of extensions that the database had already. Nothing after this changes a table.
const FINDING_EXTENSIONS: &str = "\
DO $$ BEGIN
  PERFORM set_config('search_path', current_schema || ', ' || string_agg(extnamespace::regnamespace::text, ', '), false)
  FROM pg_extension WHERE extname IN ('pg_buffercache', 'pg_prewarm', 'pageinspect') HAVING current_schema IS NOT NULL;
END $$;
";

pub struct Script {
    pub tables: Vec<RealTable>,
    /// The top level's, and then each client's.
    pub connections: Vec<Connection>,
}

impl Script {
    /// The error names what no server can be made to do.
    pub fn new(setup: &Setup, workload: &Workload, policy: &PolicySpec) -> Result<Self> {
        refusals::check(setup)?;
        let (sessions, caches) = engine::sessions(setup, workload, policy);
        let plans: Vec<_> = sessions.iter().flat_map(engine::Session::scans).collect();
        let table = |(id, cache)| {
            let scans: Vec<_> = plans.iter().copied().filter(|plan| plan.table == id).collect();
            RealTable::new(&scans, cache)
        };
        let mut tables = (0..).zip(caches).map(table).collect::<Result<Vec<_>>>()?;
        if tables.iter().map(RealTable::cached_pages).sum::<u64>() > setup.postgres.buffers() {
            return Err(cannot_build("cached pages that do not fit in `postgres.shared_buffers`"));
        }
        let connections =
            sessions.iter().map(|session| Connection::new(session, &mut tables)).collect::<Result<_>>()?;
        Ok(Self { tables, connections })
    }

    /// Its schema, the extensions that it needs, and its tables. Even a client that goes on after an error reaches no
    /// other table, because the search path stays empty unless the schema is new.
    pub fn creation(&self) -> Result<String> {
        let inspects = self.tables.iter().any(RealTable::has_partly_cached_index);
        let extensions = ["pg_buffercache", "pg_prewarm"].into_iter().chain(inspects.then_some("pageinspect"));
        let mut sql =
            format!("SET search_path = '';\nDO $$ BEGIN CREATE SCHEMA {SCHEMA}; SET search_path = {SCHEMA}; END $$;\n");
        sql.extend(extensions.map(|name| format!("CREATE EXTENSION IF NOT EXISTS {name};\n")));
        for table in &self.tables {
            sql += &table.creation()?;
        }
        Ok(format!("{sql}CHECKPOINT;\n{FINDING_EXTENSIONS}"))
    }

    /// Makes way for [`Self::listing_cached_pages`] where the tables have been used before.
    pub fn dropping_listed_pages(&self) -> String {
        self.tables.iter().map(|table| format!("DROP TABLE IF EXISTS {}_cached;\n", table.index_name())).collect()
    }

    /// Lists the cached pages of indexes that are partly cached. This reads them, so it comes before the caches are set.
    pub fn listing_cached_pages(&self) -> String {
        self.tables.iter().filter(|table| table.has_partly_cached_index()).map(RealTable::listing).collect()
    }

    /// Leaves in shared buffers just the pages that begin there.
    pub fn filling_buffers(&self) -> String {
        self.tables.iter().map(RealTable::eviction).chain(self.tables.iter().map(RealTable::warming)).collect()
    }

    /// All of it as one file for psql. `configuration` has the lines of postgresql.conf, and each session runs `settings`.
    pub fn text(&self, configuration: &[String], settings: &str, prefetches: &[bool]) -> Result<String> {
        let configuration: String = configuration.iter().map(|line| format!("--   {line}\n")).collect();
        let mut text = format!(
            "-- Run this with psql as a superuser, on PostgreSQL 18 or later, with these settings:\n{configuration}\
             -- All that it makes is in a new schema. To remove that: DROP SCHEMA {SCHEMA} CASCADE;\n\
             \\set ON_ERROR_STOP on\n\n\
             {}{}\n-- Before each run, set shared buffers:\n{}",
            self.creation()?,
            self.listing_cached_pages(),
            self.filling_buffers()
        );
        text += "-- Then empty the kernel's cache, as root: sync; echo 1 > /proc/sys/vm/drop_caches\n";
        text.extend(self.tables.iter().map(RealTable::warming_kernel));
        for (number, connection) in self.connections.iter().enumerate() {
            if number > 0 {
                text += &format!(
                    "\n-- Client {number} runs this at the same moment, in a session of its own:\nSET search_path = {SCHEMA};"
                );
            }
            let switches = if prefetches[number] { String::new() } else { connection.without_prefetching() };
            text += &format!("\n{settings}{switches}{}{}", connection.planner_settings, connection.explained(""));
        }
        Ok(text)
    }
}

fn cannot_build(what: impl std::fmt::Display) -> Error {
    Error::new(format!("a real server cannot be given {what}"))
}

/// A literal of `int[]`.
fn array<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
    format!("'{{{}}}'::int[]", list(values))
}

fn list<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}
