//! A cluster that exists only to time a scenario on, and leaves nothing behind.

mod cluster;
pub(super) mod figures;
mod page_cache;
mod round;
mod scratch;
mod session;
mod slow_disk;
mod statistics;

pub(super) use cluster::{Cluster, USER};
pub use figures::Figures;
pub use page_cache::read_ahead;
pub use round::{Bench, Contender};
pub use scratch::Scratch;
