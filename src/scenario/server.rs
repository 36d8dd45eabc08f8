//! The `[postgres]` section's keys that depend on each other.

use super::node::Node;
use super::{Library, version};
use crate::base::error::Result;
use crate::base::settings::{OrMinusOne, Values};
use crate::engine::config::Postgres;

/// Leaves the values as the server would have them, and returns that server. `written` is the section as the user wrote
/// it.
pub fn settle(values: &mut Values, written: &Node, library: &Library) -> Result<Postgres> {
    let Some(version) = values.get(Postgres::version) else { return settle_dependent_keys(values, written) };
    version::apply(version, values, written)?;
    let wanted_read_size = values.get(Postgres::io_combine_limit);
    let postgres = settle_dependent_keys(values, written)?;
    if postgres.io_combine_limit < wanted_read_size && written.get(Postgres::io_max_combine_limit.name).is_none() {
        library.warn(format!(
            "version {version} keeps `io_combine_limit` at {} until `io_max_combine_limit` is raised too",
            postgres.io_combine_limit
        ));
    }
    version::remove_lacking(version, values);
    Ok(postgres)
}

fn settle_dependent_keys(values: &mut Values, written: &Node) -> Result<Postgres> {
    let postgres = Postgres::from_values(values);
    if postgres.io_max_concurrency.0.is_none() {
        values.set(Postgres::io_max_concurrency, OrMinusOne(Some(postgres.io_handles())));
    }
    if let Some(cap) = postgres.io_max_combine_limit {
        values.set(Postgres::io_combine_limit, postgres.io_combine_limit.min(cap));
    }
    if let Some(list) = &postgres.debug_io_direct {
        let (node, list) = (written.closest("debug_io_direct"), list.to_lowercase());
        let words: Vec<&str> = list.split(',').map(str::trim).collect();
        if words.iter().any(|word| !["", "data", "wal", "wal_init"].contains(word)) {
            return Err(node.error("`debug_io_direct` is a list of data, wal and wal_init, and may be empty"));
        }
        if written.get("direct_io").is_some() && postgres.direct_io != words.contains(&"data") {
            return Err(node.error("`debug_io_direct` and `direct_io` disagree; set only one"));
        }
        values.set(Postgres::direct_io, words.contains(&"data"));
    }
    let settled = Postgres::from_values(values);
    if !postgres.has_dynamic_pool() {
        return Ok(settled);
    }
    if let Some(fixed) = written.get("io_workers") {
        let key = Postgres::POOL_KEYS.into_iter().find(|key| written.get(key).is_some()).unwrap_or_default();
        return Err(fixed.error(format!("`io_workers` is version 18's pool and `{key}` is version 19's; set only one")));
    }
    let pool = postgres.worker_pool();
    values.remove(Postgres::io_workers.name);
    values.set(Postgres::io_min_workers, Some(pool.min_workers));
    values.set(Postgres::io_max_workers, Some(pool.max_workers));
    values.set(Postgres::io_worker_launch_interval, Some(pool.launch_interval));
    values.set(Postgres::io_worker_idle_timeout, Some(OrMinusOne(pool.idle_timeout)));
    Ok(settled)
}
