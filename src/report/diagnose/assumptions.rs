//! What an answer assumes of the server, and where that decides it.

use indexmap::IndexSet;

use super::cure::Cure;
use crate::base::format::time;
use crate::engine::config::IoMethod;
use crate::postgres::plan::PREFETCH_SWITCH;
use crate::study::diagnose::premises::Premise;
use crate::study::diagnose::server::{NEWEST, Server};
use crate::study::diagnose::turns::Turn;

pub fn turn_sentence(turn: &Turn, cure: &Cure) -> String {
    let premise = match turn.premise {
        Premise::OldConcurrencyKept => "effective_io_concurrency stays at 1 after an upgrade".into(),
        Premise::Concurrency(reads) => format!("effective_io_concurrency is really {reads}"),
        Premise::Method(method) => format!("io_method is really {}", method.word()),
        Premise::IndexPrefetch(true) => "the server already has the patch".into(),
        Premise::IndexPrefetch(false) => "index prefetching was off for this plan".into(),
    };
    format!("If {premise}, the time with {} is about {}.", cure.label, time(turn.likely_ms))
}

fn how_to_tell(turn: &Turn) -> String {
    match turn.premise {
        Premise::Concurrency(_) | Premise::OldConcurrencyKept => "postgres.effective_io_concurrency".into(),
        Premise::Method(_) => "postgres.io_method".into(),
        Premise::IndexPrefetch(_) => format!("postgres.{PREFETCH_SWITCH} (EXPLAIN (IO) shows it)"),
    }
}

pub fn assumptions(server: &Server, turns: &[Turn]) -> String {
    let now = &server.postgres;
    let version = match server.version {
        _ if server.is_patched => "The plan is from a server with the index prefetching patch.".into(),
        18 if server.is_version_open => {
            "The plan could be from version 18 or 19, and 18 is assumed, without the patch.".into()
        }
        17 if server.is_version_open => "The plan is from version 17 or older, and 17 is assumed.".into(),
        16 => "The plan is taken to be from version 16 or older.".into(),
        NEWEST => format!("The plan is taken to be from version {NEWEST}, without the patch."),
        version => format!("The plan is taken to be from version {version}."),
    };
    let method = match now.worker_pool() {
        _ if server.version < 18 => String::new(),
        _ if now.io_method != IoMethod::Worker => format!("io_method = {}, ", now.io_method.word()),
        pool if server.version < NEWEST && server.known.io_workers.is_none() => {
            format!("{} I/O workers (version {NEWEST} adds more as needed), ", pool.min_workers)
        }
        pool if pool.min_workers == pool.max_workers => format!("{} I/O workers, ", pool.min_workers),
        pool => format!("{} to {} I/O workers, ", pool.min_workers, pool.max_workers),
    };
    let buffering = if now.direct_io { "direct" } else { "buffered" };
    let example = match server.version {
        18 if server.is_version_open => "version=19",
        17 if server.is_version_open => "version=16",
        _ => "effective_io_concurrency=32",
    };
    let open_keys: IndexSet<String> = turns.iter().map(how_to_tell).collect();
    let to_tell = match Vec::from_iter(open_keys).join(" and ") {
        keys if keys.is_empty() => format!("If any of that is wrong, use --set, as in --set postgres.{example}."),
        keys => format!("The ranges also cover other values of {keys}; give yours with --set."),
    };
    let rises = server.version < 18 && server.known.effective_io_concurrency.is_none();
    let concurrency = format!("{}{}", now.effective_io_concurrency, if rises { " (16 after an upgrade)" } else { "" });
    format!(
        "{version} Predictions start from {method}effective_io_concurrency = {concurrency} and {buffering} I/O. {to_tell}"
    )
}
