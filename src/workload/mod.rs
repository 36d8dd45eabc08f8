//! What a scan meets: the index entries in order, the heap page of each, and what is cached at the start.

pub mod cache;
mod distribution;
mod hit_pattern;
mod index;
pub mod layout;
pub mod probes;
mod trace;

use std::sync::Arc;

pub use cache::{Cache, CacheSettings, KernelContents, Residency};
pub use index::{Direction, Index, IndexSpec, Shape};
pub use layout::Step;
pub use trace::Trace;

/// A table with its index, and what is cached of both.
#[derive(Clone)]
pub struct Table {
    pub index: Arc<Index>,
    pub cache: Arc<Cache>,
}

/// One repeat's tables, which every policy meets.
pub struct Workload {
    pub main: Table,
    /// For each `[[join]]`: its inner table, which may be the main one.
    pub joined: Vec<Table>,
    /// For each `[[client]]`: a table of its own, or the main one in the client's direction.
    pub clients: Vec<Table>,
}
