//! What the server's catalogs say about the index, as pieces of SQL that the server has quoted.

use std::collections::HashMap;

use serde::Deserialize;

use super::database::Database;

#[derive(Deserialize)]
pub struct Server {
    pub version: u32,
    pub settings: HashMap<String, String>,
    /// Each installed extension's schema.
    extensions: Option<HashMap<String, String>>,
    pub table: CatalogEntry,
}

#[derive(Deserialize)]
pub struct CatalogEntry {
    pub name: String,
    pub literal: String,
    pub pages: u64,
    pub toast_pages: u64,
    /// Its tablespace's `effective_io_concurrency`.
    pub io_concurrency: Option<u64>,
}

/// Which of an index's entries are wanted.
#[derive(Default)]
pub struct KeyRange {
    /// The name by which the conditions know the table.
    pub alias: String,
    pub conditions: Vec<String>,
    /// Take only this many rows, from the range's end.
    pub last: Option<u64>,
}

#[derive(Deserialize)]
pub struct Btree {
    pub name: String,
    pub literal: String,
    pub table: String,
    pub table_literal: String,
    rank: u32,
    method: String,
    usable: bool,
    /// The planner's estimates.
    entries: f64,
    pages: f64,
    predicate: Option<String>,
    keys: Option<Vec<Key>>,
}

#[derive(Deserialize)]
struct Key {
    expression: String,
    descending: bool,
    nulls_first: bool,
    /// The operator class's <, <=, =, >= and >.
    operators: [String; 5],
}

impl Server {
    pub fn describe(database: &Database, table: &str) -> Result<Self, String> {
        let server: Self = database.with("table", table).json(include_str!("server.sql"))?;
        if server.version < 160_000 {
            return Err(format!("the server is version {}, and capture needs 16 or later", server.version / 10_000));
        }
        if server.settings.get("block_size").is_some_and(|size| size != "8192") {
            return Err("the server's blocks are not 8 kB".into());
        }
        Ok(server)
    }

    pub fn schema_of(&self, extension: &str) -> Result<&str, String> {
        let schema = self.extensions.as_ref().and_then(|installed| installed.get(extension));
        schema.map(String::as_str).ok_or(format!("the extension {extension} is not installed in this database"))
    }
}

impl Btree {
    /// Makes the planner walk the index.
    pub const PLANNER: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; \
        SET enable_incremental_sort = off; SET max_parallel_workers_per_gather = 0;\n";

    pub fn find(database: &Database, name: &str) -> Result<Self, String> {
        match Self::of_any_method(database, name)? {
            found if found.method != "btree" => {
                Err(format!("{} is a {} index, not a B-tree", found.name, found.method))
            }
            found => Ok(found),
        }
    }

    /// None if it is another kind of index.
    pub fn find_if_btree(database: &Database, name: &str) -> Result<Option<Self>, String> {
        Ok(Some(Self::of_any_method(database, name)?).filter(|found| found.method == "btree"))
    }

    fn of_any_method(database: &Database, name: &str) -> Result<Self, String> {
        let mut found = database.with("index", name).json::<Vec<Self>>(include_str!("indexes.sql"))?.into_iter();
        match (found.next(), found.next()) {
            (None, _) => Err(format!("there is no index `{name}` in this database; psql's \\di lists them")),
            (Some(a), Some(b)) if a.rank == b.rank => {
                Err(format!("`{name}` could be {} or {}; give the schema too", a.name, b.name))
            }
            (Some(found), _) if !found.usable => {
                Err(format!("{} is partitioned or invalid; name a partition's index", found.name))
            }
            (Some(found), _) => Ok(found),
        }
    }

    /// The estimate leaves out two pages, the metapage and the root.
    pub fn entries_per_leaf(&self) -> Option<u64> {
        (self.entries > 0.0).then(|| (self.entries / (self.pages - 2.0).max(1.0)).ceil() as u64)
    }

    fn keys(&self) -> &[Key] {
        self.keys.as_deref().unwrap_or_default()
    }

    pub fn has_several_keys(&self) -> bool {
        self.keys().len() > 1
    }

    /// The range between the psql variables `from` and `to`. Either may be missing.
    pub fn key_range(&self, given: [bool; 2]) -> KeyRange {
        let bounds = [(given[0], 3, ":'from'"), (given[1], 1, ":'to'")].into_iter().filter(|(is_given, ..)| *is_given);
        let conditions = bounds
            .zip(self.keys().iter().take(1).cycle())
            .map(|((_, n, value), key)| format!("{} {} {value}", key.expression, key.operators[n]));
        KeyRange { conditions: conditions.collect(), ..KeyRange::default() }
    }

    /// The block and offset of each live row in the range, in index order or against it.
    pub fn ctid_query(&self, range: &KeyRange, backward: bool, limit: u64) -> String {
        let keys = self.keys();
        let conditions: Vec<String> = self
            .predicate
            .iter()
            .chain(&range.conditions)
            .map(|part| format!("({part})"))
            .chain(["true".into()])
            .collect();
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
            "SELECT {} FROM ONLY {} {} WHERE {conditions} ORDER BY {order} LIMIT {limit}",
            block_and_offset("ctid"),
            self.table,
            range.alias
        )
    }
}

pub fn block_and_offset(tid: &str) -> String {
    format!("({tid}::text::point)[0]::int8 AS tid_block, ({tid}::text::point)[1]::int8 AS tid_offset")
}
