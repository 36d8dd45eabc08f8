//! Reading what other programs wrote: traces, recordings, measurements, and a running server.

pub mod capture;
pub mod conformance;
pub mod measurements;
pub mod text;
pub mod trace;
