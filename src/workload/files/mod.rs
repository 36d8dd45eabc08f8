//! The files that describe a real workload.

pub mod probes;
pub mod sql;
pub mod trace;
mod trace_columns;
mod trace_values;
