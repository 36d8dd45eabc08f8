//! Builds each workload once for all the runs that share it, and lets it go after the last.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::base::random::Seed;
use crate::engine::config::Join;
use crate::scenario::{Point, TableRef, TableSpec};
use crate::workload::{Cache, Index, IndexedTable, Workload};

/// Builds a workload that no other run shares.
pub fn build(point: &Point, repeat: u64) -> Workload {
    with_others(build_table(&point.table, point.seed(repeat)), point, repeat)
}

fn build_table(spec: &TableSpec, seed: Seed) -> IndexedTable {
    let index = spec.index.build(seed);
    IndexedTable { cache: spec.cache.build(&index, seed).into(), index: index.into() }
}

fn with_others(main: IndexedTable, point: &Point, repeat: u64) -> Workload {
    let build_all = |specs: &[TableRef], purpose: &str| {
        let table = |(number, table): (u64, &TableRef)| match table {
            TableRef::Shared(direction) => IndexedTable { index: main.index.walked(*direction).into(), ..main.clone() },
            TableRef::Own(spec) => build_table(spec, point.seed(repeat).named(purpose).nth(number)),
        };
        (0..).zip(specs).map(table).collect()
    };
    let inner_tables: Vec<IndexedTable> = build_all(&point.join_tables, "inner table");
    let planned =
        |(join, table): (&Join, IndexedTable)| if join.is_merge() { table.after_planning_merge_join() } else { table };
    let joined = point.setup.joins.iter().zip(inner_tables).map(planned).collect();
    Workload { joined, clients: build_all(&point.client_tables, "client's table"), main }
}

struct Slot<T> {
    uses_left: usize,
    value: Option<Arc<T>>,
}

struct Slots<T>(HashMap<u64, Mutex<Slot<T>>>);

impl<T> Slots<T> {
    fn new(uses: impl Iterator<Item = u64>) -> Self {
        let mut counts: HashMap<u64, usize> = HashMap::new();
        uses.for_each(|key| *counts.entry(key).or_default() += 1);
        Self(counts.into_iter().map(|(key, uses_left)| (key, Mutex::new(Slot { uses_left, value: None }))).collect())
    }

    fn take(&self, key: u64, build: impl FnOnce() -> T) -> Arc<T> {
        let mut slot = self.0[&key].lock().unwrap_or_else(PoisonError::into_inner);
        let value = slot.value.take().unwrap_or_else(|| Arc::new(build()));
        slot.uses_left -= 1;
        slot.value = (slot.uses_left > 0).then(|| value.clone());
        value
    }
}

pub struct Pool {
    indexes: Slots<Index>,
    caches: Slots<Cache>,
}

impl Pool {
    /// Takes the [`Point::workload_keys`] of every run to come.
    pub fn new(uses: impl Iterator<Item = [u64; 2]> + Clone) -> Self {
        Self { indexes: Slots::new(uses.clone().map(|keys| keys[0])), caches: Slots::new(uses.map(|keys| keys[1])) }
    }

    pub fn take(&self, point: &Point, repeat: u64) -> Workload {
        let ([index_key, cache_key], seed) = (point.workload_keys(repeat), point.seed(repeat));
        let index = self.indexes.take(index_key, || point.table.index.build(seed));
        let cache = self.caches.take(cache_key, || point.table.cache.build(&index, seed));
        with_others(IndexedTable { index, cache }, point, repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_built_once_and_dropped_after_its_last_use() {
        let (slots, mut builds) = (Slots::new([7, 7, 7].into_iter()), 0);
        let uses: Vec<_> = (0..3).map(|_| Arc::downgrade(&slots.take(7, || builds += 1)).strong_count()).collect();
        assert_eq!((builds, uses), (1, vec![2, 2, 1]));
    }
}
