//! What every other folder builds on: units, errors, input, declared settings and keyed random numbers.

pub mod block_map;
pub mod block_set;
pub mod error;
pub mod format;
pub mod input;
pub mod limits;
pub mod memory;
pub mod parallel;
pub mod random;
pub mod ring;
pub mod settings;
pub mod spacing;
pub mod units;
