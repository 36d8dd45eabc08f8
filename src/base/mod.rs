//! What every other folder builds on: units, errors, declared settings and repeatable chance.

pub mod block_set;
pub mod chance;
pub mod error;
pub mod limits;
pub mod settings;
pub mod units;
pub mod words;
