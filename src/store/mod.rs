//! Results on disk: whole writes, resuming, shards.

pub mod files;
pub mod folder;
pub mod journal;
mod merge;
mod results;
pub mod outputs;
pub mod shard;

pub use merge::merge;
pub use results::{ClientRun, FORMAT, Measured, Results, Run};
