//! Results on disk: whole writes, resuming, shards.

pub mod files;
pub mod folder;
pub mod journal;
mod merge;
pub mod outputs;
mod results;
pub mod shard;

pub use merge::merge;
pub use results::{ClientRun, FORMAT, Measured, Results, Run};
