//! The `[postgres]` section's keys that depend on each other.

use super::node::Node;
use crate::base::error::Result;
use crate::base::settings::{Value, Values};
use crate::engine::config::Postgres;

/// Leaves the values as the server would have them. `written` is the section as the user wrote it.
pub fn settle(values: &mut Values, written: &Node) -> Result<()> {
    let is_automatic = matches!(values.find("io_max_concurrency"), Some(Value::Number(_)));
    if is_automatic {
        values.set("io_max_concurrency", Value::Count(1));
    }
    if let Some(Value::Text(_)) = values.find("direct_io") {
        values.set("direct_io", Value::Switch(true));
    }
    let postgres = Postgres::from_values(values);
    if is_automatic {
        values.set("io_max_concurrency", Value::Count(postgres.pin_share().clamp(1, 64).into()));
    }
    if let Some(cap) = postgres.io_max_combine_limit {
        values.set("io_combine_limit", Value::Count(postgres.io_combine_limit.min(cap).into()));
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
        values.set("direct_io", Value::Switch(words.contains(&"data")));
    }
    if !postgres.has_dynamic_pool() {
        return Ok(());
    }
    if let Some(fixed) = written.get("io_workers") {
        let key = Postgres::POOL_KEYS.into_iter().find(|key| written.get(key).is_some()).unwrap_or_default();
        return Err(fixed.error(format!("`io_workers` is version 18's pool and `{key}` is version 19's; set only one")));
    }
    let pool = postgres.worker_pool();
    values.remove("io_workers");
    values.set("io_min_workers", Value::Count(pool.min_workers.into()));
    values.set("io_max_workers", Value::Count(pool.max_workers.into()));
    values.set("io_worker_launch_interval", Value::Duration(pool.launch_interval));
    values.set("io_worker_idle_timeout", pool.idle_timeout.map_or(Value::Number(-1.0), Value::Duration));
    Ok(())
}

/// From values that have been settled.
pub fn postgres(values: &Values) -> Postgres {
    let mut values = values.clone();
    if values.find("io_workers").is_none() {
        values.push("io_workers", Value::Count(values.get("io_min_workers")));
    }
    Postgres::from_values(&values)
}
