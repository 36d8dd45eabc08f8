//! Short-lived records, each known by a number that is used again once it is free.

use std::ops::{Index, IndexMut};

/// A freed record stays as it was until its number is taken again, so a look-up has nothing to check.
pub struct Pool<T> {
    records: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { records: Vec::new(), free: Vec::new() }
    }
}

impl<T> Pool<T> {
    #[inline(always)]
    pub fn insert(&mut self, record: T) -> u32 {
        let Some(id) = self.free.pop() else {
            std::hint::cold_path();
            self.records.push(record);
            return self.records.len() as u32 - 1;
        };
        self[id] = record;
        id
    }

    #[inline]
    pub fn free(&mut self, id: u32) {
        self.free.push(id);
    }

    pub fn is_empty(&self) -> bool {
        self.free.len() == self.records.len()
    }

    /// Freed records are among them.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.records)
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.records[id as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.records[id as usize]
    }
}
