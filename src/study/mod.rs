//! Many runs: sweeps, statistics, thresholds, reviews, hunts and calibration.

pub mod attribution;
pub mod best_point;
pub mod calibrate;
pub mod causes;
pub mod cell;
pub mod cliffs;
pub mod collapse;
pub mod coverage;
pub mod diagnose;
pub mod edges;
pub mod experiment;
pub mod faults;
mod frontier;
pub mod grid;
pub mod key_range;
pub mod latency;
pub mod measure;
pub mod regions;
pub mod review;
#[cfg(test)]
mod revision;
mod simulation;
pub mod statistics;
pub mod suite;
pub mod sweep;
pub mod threshold;
pub mod timelines;
pub mod tune;
pub mod unmodelled;
mod workloads;
