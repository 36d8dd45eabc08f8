//! What `postgres.version` means for the other keys of `[postgres]`.

use std::ops::RangeInclusive;

use super::node::Node;
use crate::base::error::Result;
use crate::base::settings::{OrMinusOne, Values};
use crate::engine::config::{IoMethod, Postgres};

/// The settings that not every version has, each with the versions that do.
const SETTINGS: [(&str, RangeInclusive<u32>); 9] = [
    (Postgres::io_combine_limit.name, 17..=19),
    (Postgres::io_method.name, 18..=19),
    (Postgres::io_max_combine_limit.name, 18..=19),
    (Postgres::io_max_concurrency.name, 18..=19),
    (Postgres::io_workers.name, 18..=18),
    (Postgres::io_min_workers.name, 19..=19),
    (Postgres::io_max_workers.name, 19..=19),
    (Postgres::io_worker_launch_interval.name, 19..=19),
    (Postgres::io_worker_idle_timeout.name, 19..=19),
];

/// The version that brought a key of `[postgres]`, unless all have it.
pub fn first_version_with(key: &str) -> Option<u32> {
    SETTINGS.into_iter().find(|(name, _)| *name == key).map(|(_, versions)| *versions.start())
}

fn lacked_by(version: u32) -> impl Iterator<Item = (&'static str, RangeInclusive<u32>)> {
    SETTINGS.into_iter().filter(move |(_, versions)| !versions.contains(&version))
}

/// Gives the keys that the user has not `written` that version's defaults, and refuses the keys that it lacks and the
/// values that it would not take.
pub fn apply(version: u32, values: &mut Values, written: &Node) -> Result<()> {
    // Versions without `io_method` read as "sync" does, so saying so is no mistake.
    let is_sync = values.get(Postgres::io_method) == IoMethod::Sync;
    for (key, versions) in lacked_by(version).filter(|(key, _)| !(is_sync && *key == Postgres::io_method.name)) {
        let Some(node) = written.get(key) else { continue };
        let history = match version < *versions.start() {
            true => format!("it came with version {}", versions.start()),
            false => "its pool has `io_min_workers` and `io_max_workers`".into(),
        };
        return Err(node.error(format!("version {version} has no `{key}`; {history}")));
    }
    let limits = [(17, Postgres::io_combine_limit, 32), (18, Postgres::io_workers, Postgres::MAX_IO_WORKERS)];
    for (_, key, most) in limits.into_iter().filter(|(limited, ..)| *limited == version) {
        if values.get(key) > most {
            return Err(written
                .closest(key.name)
                .error(format!("version {version} allows a `{}` of at most {most}", key.name)));
        }
    }
    if version >= 18 {
        if written.get(Postgres::io_max_combine_limit.name).is_none() {
            values.set(Postgres::io_max_combine_limit, Some(Postgres::DEFAULT_COMBINE_LIMIT));
        }
        if written.get(Postgres::io_max_concurrency.name).is_none() {
            values.set(Postgres::io_max_concurrency, OrMinusOne(None));
        }
    } else {
        values.set(Postgres::io_method, IoMethod::Sync);
        if written.get(Postgres::effective_io_concurrency.name).is_none() {
            values.set(Postgres::effective_io_concurrency, 1);
        }
    }
    if version < 17 {
        values.set(Postgres::io_combine_limit, 1);
    }
    Ok(())
}

/// A stored result lists only the settings that its version has, so that it can be run again.
pub fn remove_lacking(version: u32, values: &mut Values) {
    lacked_by(version).for_each(|(key, _)| values.remove(key));
}
