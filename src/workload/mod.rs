//! What a scan meets: the index entries in order, the heap page of each, and what is cached at the start.

mod btree;
pub mod cache;
pub mod distribution;
pub mod files;
pub mod hit_pattern;
mod index;
pub mod layout;
pub mod probes;
mod statement;
mod trace;

use std::sync::Arc;

pub use cache::{Cache, CacheSettings, KernelContents, Residency};
pub use index::{Direction, Index, IndexSpec, Shape};
pub use layout::Step;
pub use statement::{Statement, WholeCache};
pub use trace::Trace;

/// A table with its index, and what is cached of both.
#[derive(Clone)]
pub struct IndexedTable {
    pub index: Arc<Index>,
    pub cache: Arc<Cache>,
}

/// One repeat's tables, which every policy meets.
pub struct Workload {
    pub main: IndexedTable,
    /// For each `[[join]]`: its inner table, which may be the main one.
    pub joined: Vec<IndexedTable>,
    /// For each `[[client]]`: a table of its own, or the main one in the client's direction.
    pub clients: Vec<IndexedTable>,
}

impl IndexedTable {
    /// To cost a merge join, the planner looks up the inner index's first key (`get_actual_variable_range`). That reads
    /// the entry's heap page unless it is all-visible, which only a trace can deny.
    pub fn after_planning_merge_join(self) -> Self {
        let Some(all_visible) = self.index.trace().and_then(|trace| trace.all_visible.as_ref()) else { return self };
        let mut first = Vec::new();
        self.index.steps(0..1, &mut first);
        match first.iter().find(|step| !all_visible.contains(step.block)) {
            Some(step) => Self { cache: self.cache.with_heap_page(step.block).into(), ..self },
            None => self,
        }
    }
}
