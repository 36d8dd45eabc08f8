//! Results on disk: whole writes, resuming, shards, and the cache of runs.

pub mod cache;
pub mod files;
pub mod folder;
pub mod journal;
mod merge;
pub mod outputs;
mod results;
pub mod seal;
pub mod shard;

pub use merge::merge;
pub use results::{ClientRun, FORMAT, Measured, Results, Run, ScanRun};
