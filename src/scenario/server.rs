//! The `[postgres]` section's keys that depend on each other.

use super::node::Node;
use crate::base::error::Result;
use crate::base::settings::{Value, Values};
use crate::engine::config::Postgres;

/// Leaves the values as the server would have them. `written` is the section as the user wrote it.
pub fn settle(values: &mut Values, written: &Node) -> Result<()> {
    let postgres = Postgres::from_values(values);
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
