//! Many runs: sweeps, statistics, thresholds, reviews, hunts and calibration.

pub mod calibrate;
pub mod cliffs;
pub mod grid;
pub mod statistics;
pub mod sweep;
pub mod threshold;
pub mod workloads;
