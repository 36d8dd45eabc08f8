//! Results on disk: whole writes, resuming, shards.

pub mod files;
pub mod folder;
mod journal;
mod results;
pub mod shard;

pub use results::{FORMAT, Results, Run};
