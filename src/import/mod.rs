//! Reading what other programs wrote: traces, recordings, measurements, and a running server.

pub mod capture;
pub mod conformance;
mod documents;
mod frames;
pub mod measurements;
pub mod plan;
pub mod probes;
mod table;
pub mod text;
pub mod trace;
