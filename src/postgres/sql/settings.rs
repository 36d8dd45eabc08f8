//! A scenario's `[postgres]` section, as a server of some version takes it.

use super::Script;
use crate::base::error::{Error, Result};
use crate::base::units::BLOCK_BYTES;
use crate::engine::Setup;
use crate::engine::config::{IoMethod, Postgres};

/// The server's reserve for superusers, and the connection that controls a run.
const SPARE_CONNECTIONS: u64 = 4;
/// Most scenarios need no more, so a sweep seldom has to restart the server for another size.
const SMALLEST_POOL: u64 = 384 << 20;
const DEFAULT_WORKER_PROCESSES: u32 = 8;

/// What runs at one time.
#[derive(Clone, Copy)]
pub struct Load {
    pub connections: u64,
    pub parallel_workers: u32,
}

impl Load {
    pub fn of(script: &Script) -> Self {
        let parallel_workers = script.connections.iter().map(|connection| connection.parallel_workers).sum();
        Self { connections: script.connections.len() as u64, parallel_workers }
    }
}

/// The lines of postgresql.conf. Version 19 has a pool of workers that sizes itself, and no `io_workers`.
pub fn configuration(postgres: &Postgres, load: Load, has_worker_pool: bool) -> Result<Vec<String>> {
    let Load { connections, parallel_workers } = load;
    // One more connection controls the run.
    if connections >= postgres.max_connections {
        let needed = connections + 1;
        return Err(Error::new(format!("the run needs {needed} connections; raise `postgres.max_connections`")));
    }
    let mut lines = vec![
        format!("io_method = {}", postgres.io_method.word()),
        format!("io_max_combine_limit = {}", postgres.io_combine_limit.max(Postgres::DEFAULT_COMBINE_LIMIT)),
        format!("io_max_concurrency = {}", postgres.io_handles()),
        format!("shared_buffers = {}", postgres.buffers()),
        format!("max_connections = {}", postgres.max_connections),
    ];
    if parallel_workers >= DEFAULT_WORKER_PROCESSES {
        // The launcher of logical replication takes one place.
        lines.push(format!("max_worker_processes = {}", parallel_workers + 1));
        lines.push(format!("max_parallel_workers = {parallel_workers}"));
    }
    lines.extend(postgres.direct_io.then(|| "debug_io_direct = data".into()));
    if postgres.io_method == IoMethod::Worker {
        lines.extend(workers(postgres, has_worker_pool)?);
    }
    Ok(lines)
}

/// Those that need no restart.
pub fn of_session(postgres: &Postgres) -> String {
    let Postgres { effective_io_concurrency, io_combine_limit, .. } = postgres;
    format!("SET effective_io_concurrency = {effective_io_concurrency}; SET io_combine_limit = {io_combine_limit};\n")
}

fn workers(postgres: &Postgres, has_worker_pool: bool) -> Result<Vec<String>> {
    let pool = postgres.worker_pool();
    if pool.max_workers > Postgres::MAX_IO_WORKERS {
        Err(Error::new(format!(
            "a server has at most {} I/O workers, and `postgres.io_workers` asks for more",
            Postgres::MAX_IO_WORKERS
        )))
    } else if has_worker_pool {
        let idle_timeout = pool.idle_timeout.map_or(-1.0, |timeout| timeout.ms().ceil());
        Ok(vec![
            format!("io_min_workers = {}", pool.min_workers),
            format!("io_max_workers = {}", pool.max_workers),
            format!("io_worker_launch_interval = {}", pool.launch_interval.ms().ceil()),
            format!("io_worker_idle_timeout = {idle_timeout}"),
        ])
    } else if pool.min_workers == pool.max_workers {
        Ok(vec![format!("io_workers = {}", pool.max_workers)])
    } else {
        Err(Error::new("the scenario has version 19's worker pool, and the server has not; set `postgres.io_workers`"))
    }
}

/// Every buffer is used before a run, which takes time. This leaves no more of them than can make a difference: every page
/// fits, a sequential scan takes no ring, and no scan is short of pins.
pub fn shrink_shared_buffers(setup: &mut Setup, script: &Script) {
    let pages: u64 = script.tables.iter().map(|table| table.pages()).sum();
    // Fewer connections give each a larger share of pins.
    let max_connections = setup.postgres.max_connections.min(script.connections.len() as u64 + SPARE_CONNECTIONS);
    let small = Postgres { max_connections, ..setup.postgres.clone() };
    let streams = 1 + setup.joins.len() as u64;
    // Each scan holds a few pins beside its stream's.
    let pins = streams * u64::from(small.max_pinned() + 8).max(small.io_handles().into());
    let buffers = (4 * pages + 1024).max(pins * small.process_slots());
    let shared_buffers = (buffers * BLOCK_BYTES).max(SMALLEST_POOL);
    // A scenario that is short of pins must stay so.
    let has_enough_pins = u64::from(setup.postgres.pin_share()) >= pins;
    if has_enough_pins && shared_buffers < setup.postgres.shared_buffers {
        setup.postgres = Postgres { shared_buffers, ..small };
    }
}
