//! The server's tables and indexes, as the engine numbers them.

use std::collections::HashMap;

use enum_map::{EnumMap, enum_map};
use serde::Deserialize;

use super::files::LARGE_OBJECTS;
use super::job::Caches;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Relation, TableId};
use crate::engine::hosted::StoredTable;
use crate::workload::Cache;

/// It answers with a list of [`Listed`].
pub fn listing() -> String {
    format!(
        "\
SELECT coalesce(json_agg(listed ORDER BY oid), '[]') FROM (
  SELECT oid::int8, relname AS name, relkind = 'i' AS is_index, pg_relation_filepath(oid) AS path,
    pg_relation_size(oid) / 8192 AS blocks, pg_relation_size(oid, 'vm') / 8192 AS map_blocks,
    pg_relation_size(oid, 'fsm') / 8192 AS free_space_blocks
  FROM pg_class WHERE (oid >= 16384 OR oid IN {LARGE_OBJECTS:?}) AND pg_relation_filepath(oid) IS NOT NULL) listed"
    )
}

#[derive(Deserialize)]
struct Listed {
    oid: u64,
    name: String,
    is_index: bool,
    path: String,
    blocks: u64,
    map_blocks: u64,
    free_space_blocks: u64,
}

#[derive(Default)]
pub struct Relations {
    /// The last is for the files that the timed statements make.
    pub tables: Vec<StoredTable>,
    /// More was to be cached than shared buffers hold.
    pub overflow: bool,
    /// By the path of a fork's first file.
    forks: HashMap<String, (TableId, Relation)>,
    indexes: HashMap<u64, TableId>,
}

impl Relations {
    pub fn new(listing: &str, caches: &Caches) -> Result<Self> {
        let listed: Vec<Listed> = serde_json::from_str(listing)
            .map_err(|cause| Error::new(format!("its list of relations cannot be read: {cause}")))?;
        if listed.len() > limits::SERVER_RELATIONS {
            return Err(Error::new(format!("a run is limited to {} tables and indexes", limits::SERVER_RELATIONS)));
        }
        let mut relations = Self::default();
        match caches {
            Caches::OfScenario(tables) => {
                for (names, cache) in tables {
                    let table = relations.add_table(StoredTable { blocks: EnumMap::default(), cache: cache.clone() });
                    listed.iter().filter(|own| names.contains(&own.name)).for_each(|own| relations.place(own, table));
                }
            }
            Caches::Whole { of_kinds: [heap, index], buffers } => {
                let of_kind = |own: &Listed| if own.is_index { index } else { heap };
                let cached = listed.iter().filter(|own| of_kind(own).is_in_buffers);
                relations.overflow = cached.map(|own| own.blocks).sum::<u64>() > *buffers;
                for own in &listed {
                    // What has not fitted has at least passed through the kernel. A table's maps go with its indexes.
                    let [of_own, of_maps] = [of_kind(own), index]
                        .map(|cache| cache.is_in_kernel || cache.is_in_buffers && relations.overflow);
                    let main = if own.is_index { Relation::Index } else { Relation::Heap };
                    let cache = Cache::of_kernel(enum_map! { fork => if fork == main { of_own } else { of_maps } });
                    let table = relations.add_table(StoredTable { blocks: EnumMap::default(), cache: cache.into() });
                    relations.place(own, table);
                    let free_space = if own.is_index { Relation::Map } else { Relation::Index };
                    relations.place_fork(format!("{}_fsm", own.path), table, free_space, own.free_space_blocks);
                }
            }
        }
        // All that is in a new file has just been written.
        relations.add_table(StoredTable {
            blocks: EnumMap::default(),
            cache: Cache::of_kernel(enum_map! { _ => true }).into(),
        });
        Ok(relations)
    }

    fn add_table(&mut self, table: StoredTable) -> TableId {
        self.tables.push(table);
        (self.tables.len() - 1) as TableId
    }

    fn place(&mut self, listed: &Listed, table: TableId) {
        if listed.is_index {
            self.indexes.insert(listed.oid, table);
            self.place_fork(listed.path.clone(), table, Relation::Index, listed.blocks);
        } else {
            self.place_fork(listed.path.clone(), table, Relation::Heap, listed.blocks);
            self.place_fork(format!("{}_vm", listed.path), table, Relation::Map, listed.map_blocks);
        }
    }

    fn place_fork(&mut self, path: String, table: TableId, relation: Relation, blocks: u64) {
        self.tables[usize::from(table)].blocks[relation] = blocks;
        self.forks.insert(path, (table, relation));
    }

    pub fn table_of_index(&self, oid: u64) -> Option<TableId> {
        self.indexes.get(&oid).copied()
    }

    pub fn fork(&self, path: &str) -> (TableId, Relation) {
        self.forks.get(path).copied().unwrap_or(((self.tables.len() - 1) as TableId, Relation::Heap))
    }
}
