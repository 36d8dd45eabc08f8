//! A whole, unmodified server on the simulated machine.
//!
//! ```text
//! job:     a scenario or a statement as SQL and settings
//! tables:  the data folder that has its tables, from the cache  ->  folder:  a copy for this run
//! server:  its processes, as the engine's guest  --  wire:  their calls    client:  the sessions    files:  their I/O
//! ```

mod blocks;
mod client;
mod core;
mod files;
mod folder;
mod job;
mod process;
mod relations;
mod server;
mod tables;
mod wire;
mod workshop;

pub use workshop::clean_up;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexSet;

use super::throwaway::figures;
use crate::base::error::{Error, Result};
use crate::engine::observe::ServerFigures;
use crate::engine::{self, Detail, Metrics, Outcome, Setup};
use crate::policy::PolicySpec;
use crate::scenario::{OFF, PolicyEntry};
use crate::workload::Workload;
use client::Client;
use job::Job;
use server::RunningServer;
use tables::Tables;
use workshop::Workshop;

/// It replaces the limit on a run's real time.
pub const SECONDS_VARIABLE: &str = "PREFETCHSIM_SERVER_SECONDS";

/// Refuses what a whole server cannot be given, without starting one. Any other policy passes.
pub fn check(setup: &Setup, workload: &Workload, policy: &PolicySpec) -> Result<()> {
    policy.whole_server().map_or(Ok(()), |whole| Job::new(setup, workload, policy, whole).map(drop))
}

/// `policy` must be a whole server.
pub fn simulate(setup: &Setup, workload: &Workload, policy: &PolicySpec, detail: Detail) -> Result<Outcome> {
    let whole = policy.whole_server().expect("the policy is a whole server");
    let job = Job::new(setup, workload, policy, whole)?;
    // Our own scan without prefetching tells which blocks the query needs.
    let off = || engine::simulate(setup, workload, &PolicyEntry::built_in(OFF).spec(), Detail::Counters);
    let needed = job.script.is_some().then(off).transpose()?;
    let workshop = Workshop::shared()?;
    let tables = match (&job.script, &setup.statement) {
        (Some(script), _) => Tables::of_scenario(script)?,
        (None, statement) => Tables::of_statement(&statement.as_ref().expect("a job has one of the two").0),
    };
    let folder = tables::folder_for_run(&workshop, &whole.server, &tables)?;
    let time_limit = time_limit(folder.bytes, needed.as_ref())?;
    let _core = core::Core::claim();
    let server = Rc::new(RefCell::new(RunningServer::start(&workshop, &whole.server, folder, &job, time_limit)?));
    server.borrow_mut().logs_calls = detail == Detail::Calls;
    let outcome = engine::hosted::host(setup, server.clone(), detail);
    let mut server = server.borrow_mut();
    let blame = |cause: Error| cause.about(format!("the server in {}", whole.server.install.name));
    let mut outcome = outcome.map_err(|cause| blame(server.add_evidence(cause)))?;

    if whole.server.counts_blocks() {
        outcome.reached = server.blocks.reached().map_err(|cause| blame(Error::new(cause)))?;
    }

    // Backends that share a table read blocks for each other.
    let needed = needed.filter(|_| setup.clients.iter().all(|client| client.has_own_table));
    let needed: Vec<u64> = needed
        .iter()
        .flat_map(|off| [off].into_iter().chain(&off.clients))
        .map(|own| own.metrics.heap_blocks_read)
        .collect();
    let plans: IndexSet<&String> = server.plans.iter().collect();
    let plan: Vec<String> = plans.iter().flat_map(|plan| plan.lines()).map(String::from).collect();
    let all_metrics = [&mut outcome.metrics].into_iter().chain(outcome.clients.iter_mut().map(|own| &mut own.metrics));
    for (session, (metrics, client)) in all_metrics.zip(&server.clients).enumerate() {
        let mut figures = ServerFigures { plan: plan.clone(), ..ServerFigures::default() };
        if let Some(needed) = needed.get(session) {
            metrics.wasted_heap_blocks = metrics.heap_blocks_read.saturating_sub(*needed);
            figures.has_waste = true;
        }
        add_explained(metrics, &mut figures, &job, session, client).map_err(blame)?;
        if session == 0 {
            figures.unmodelled = server.files.unmodelled();
        }
        metrics.cache_overflowed = server.files.relations.overflow;
        (metrics.server_stream, metrics.server) = (true, Some(figures.into()));
        metrics.forget_unknown();
    }
    Ok(outcome)
}

/// Checks a scenario's plans, and takes the counters of EXPLAIN (IO) from them.
fn add_explained(
    metrics: &mut Metrics,
    known: &mut ServerFigures,
    job: &Job,
    session: usize,
    client: &Client,
) -> Result<()> {
    let Some(script) = &job.script else { return Ok(()) };
    let connection = &script.connections[session];
    let (explained, _) = figures::of_plans(&client.output, connection, job.explains_io)?;
    known.plan.clone_from(&connection.statements[0].nodes);
    if let Some(counts) = explained.counts {
        (metrics.stream_reads, metrics.stream_waits) = (counts.stream_reads, counts.stream_waits);
        metrics.peak_pinned = counts.peak_pinned;
        known.has_stream_counts = true;
    }
    if let Some(means) = explained.means {
        (metrics.mean_pinned, metrics.pin_capacity) = (means.mean_pinned, means.pin_capacity);
        (metrics.stream_read_size, metrics.mean_open_reads) = (means.stream_read_size, means.mean_open_reads);
        known.has_stream_means = true;
    }
    Ok(())
}

/// A minute, and more for large tables and long scans. A sound run takes a small part of that on a busy machine.
fn time_limit(table_bytes: u64, off: Option<&Outcome>) -> Result<Duration> {
    if let Ok(given) = std::env::var(SECONDS_VARIABLE) {
        let seconds = given.parse::<u32>().ok().filter(|seconds| *seconds > 0);
        let refusal = || Error::new(format!("{SECONDS_VARIABLE} is `{given}`; expected a whole number of seconds"));
        return seconds.map(|seconds| Duration::from_secs(seconds.into())).ok_or_else(refusal);
    }
    let backends = off.iter().flat_map(|off| [*off].into_iter().chain(&off.clients)).map(|backend| &backend.metrics);
    let steps: u64 = backends.map(|m| m.heap_hits + m.heap_blocks_read + m.index_hits + m.rows / 10).sum();
    Ok(Duration::from_secs(60 + table_bytes / 10_000_000 + steps / 5000))
}
