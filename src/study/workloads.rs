//! Builds each workload once for all the runs that share it, and lets it go after the last.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::scenario::Point;
use crate::workload::{Cache, Index, Workload};

pub struct Built {
    index: Arc<Index>,
    cache: Arc<Cache>,
}

impl Built {
    /// For one use, with no pool.
    pub fn new(point: &Point, repeat: u64) -> Self {
        let index = point.index.build(point.seed(repeat));
        Self { cache: point.cache.build(&index, point.seed(repeat)).into(), index: index.into() }
    }

    pub fn workload(&self) -> Workload<'_> {
        Workload { index: &self.index, cache: &self.cache }
    }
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

    pub fn take(&self, point: &Point, repeat: u64) -> Built {
        let ([index_key, cache_key], seed) = (point.workload_keys(repeat), point.seed(repeat));
        let index = self.indexes.take(index_key, || point.index.build(seed));
        Built { cache: self.caches.take(cache_key, || point.cache.build(&index, seed)), index }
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
