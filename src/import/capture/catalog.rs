//! What the server's catalogs say about the index, as pieces of SQL that the server has quoted.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde::Deserialize;

use super::psql::Psql;

#[derive(Deserialize)]
pub struct Server {
    version: u32,
    pub settings: HashMap<String, String>,
    /// Each installed extension's schema.
    extensions: Option<HashMap<String, String>>,
    indexes: Vec<Btree>,
}

#[derive(Deserialize)]
pub struct Btree {
    pub name: String,
    pub literal: String,
    table: String,
    pub table_literal: String,
    rank: u32,
    method: String,
    usable: bool,
    /// The planner's estimates.
    pub entries: f64,
    pub pages: f64,
    predicate: Option<String>,
    keys: Option<Vec<Key>>,
}

#[derive(Deserialize)]
struct Key {
    expression: String,
    descending: bool,
    nulls_first: bool,
    /// <, <=, =, >= and >.
    operators: [String; 5],
}

pub fn describe(psql: &Psql, index: &str) -> Result<(Server, Btree), String> {
    let mut json = String::new();
    psql.stream(include_str!("describe.sql"), |line| {
        json += line;
        ControlFlow::Continue(())
    })?;
    let mut server: Server =
        serde_json::from_str(&json).map_err(|cause| format!("unexpected answer from psql: {cause}"))?;
    if server.version < 160_000 {
        return Err(format!("the server is version {}, and capture needs 16 or later", server.version / 10_000));
    }
    if server.settings.get("block_size").is_some_and(|size| size != "8192") {
        return Err("the server's blocks are not 8 kB".into());
    }
    let mut found = std::mem::take(&mut server.indexes).into_iter();
    match (found.next(), found.next()) {
        (None, _) => Err(format!("there is no index `{index}` in this database; psql's \\di lists them")),
        (Some(a), Some(b)) if a.rank == b.rank => {
            Err(format!("`{index}` could be {} or {}; give the schema too", a.name, b.name))
        }
        (Some(found), _) if found.method != "btree" => {
            Err(format!("{} is a {} index, not a B-tree", found.name, found.method))
        }
        (Some(found), _) if !found.usable => {
            Err(format!("{} is partitioned or invalid; name a partition's index", found.name))
        }
        (Some(found), _) => Ok((server, found)),
    }
}

impl Server {
    pub fn schema_of(&self, extension: &str) -> Result<&str, String> {
        let schema = self.extensions.as_ref().and_then(|installed| installed.get(extension));
        schema.map(String::as_str).ok_or(format!("the extension {extension} is not installed in this database"))
    }
}

impl Btree {
    /// Makes the planner walk the index.
    pub const PLANNER: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; \
        SET enable_incremental_sort = off; SET max_parallel_workers_per_gather = 0;\n";

    /// The block and offset of each live row in the range, in index order or against it.
    pub fn ctid_query(&self, range: [bool; 2], backward: bool, limit: u64) -> String {
        let keys = self.keys.as_deref().unwrap_or_default();
        let bounds = [(range[0], 3, ":'from'"), (range[1], 1, ":'to'")].into_iter().filter(|(is_given, ..)| *is_given);
        let bounds = bounds
            .zip(keys.iter().take(1).cycle())
            .map(|((_, n, value), key)| format!("{} {} {value}", key.expression, key.operators[n]));
        let conditions: Vec<String> =
            self.predicate.iter().map(|p| format!("({p})")).chain(bounds).chain(["true".into()]).collect();
        let order = keys.iter().map(|key| {
            let operator = &key.operators[if key.descending == backward { 0 } else { 4 }];
            format!(
                "{} USING {operator} NULLS {}",
                key.expression,
                if key.nulls_first == backward { "LAST" } else { "FIRST" }
            )
        });
        let (conditions, order) = (conditions.join(" AND "), order.collect::<Vec<_>>().join(", "));
        format!(
            "SELECT {} FROM ONLY {} WHERE {conditions} ORDER BY {order} LIMIT {limit}",
            block_and_offset("ctid"),
            self.table
        )
    }
}

pub fn block_and_offset(tid: &str) -> String {
    format!("({tid}::text::point)[0]::int8, ({tid}::text::point)[1]::int8")
}
