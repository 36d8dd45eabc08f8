//! Scenarios that give a scan's counters and times.
//!
//! A plan shows neither the table's layout nor the storage. So every layout, cache and kind of machine that could have
//! given the plan's figures becomes a model, with a weight for how likely it is.

mod fit;
mod guess;
mod machines;
mod scan;
mod tables;

pub use fit::{Fitter, Model};
pub use machines::Storage;
pub use scan::ModelledScan;
pub use tables::Arrangement;
