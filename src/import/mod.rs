//! Reading what other programs wrote: traces, recordings, measurements, and a running server.

pub mod capture;
pub mod conformance;
pub mod documents;
pub mod frames;

pub mod plan;
pub mod probes;
pub mod table;
pub mod text;
pub mod trace;
