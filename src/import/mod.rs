//! Reading what other programs wrote: traces, recordings, measurements, and a running server.

pub mod conformance;
pub mod text;
pub mod trace;
