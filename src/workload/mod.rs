//! What a scan meets: the index entries in order, the heap page of each, and what is cached at the start.

pub mod cache;
mod hit_pattern;
mod index;
pub mod layout;
mod trace;

pub use cache::{Cache, CacheSettings};
pub use index::{Index, IndexSpec};
pub use layout::Step;
pub use trace::Trace;

/// One repeat's table, index and caches, shared by every policy.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub index: &'a Index,
    pub cache: &'a Cache,
}
