//! The product as users meet it: through the command line and the public library. One binary, so that it links once.

mod support;

mod adaptive;
mod bad_input;
mod browser;
mod builds;
mod calibration;
mod clients;
mod closed_forms;
mod command_line;
mod compatibility;
mod diagnose;
mod docs;
mod findings;
mod fuzz;
mod inputs;
mod joins;
mod kernel;
mod measure;
mod measures;
mod mechanisms;
mod outputs;
mod patched_server;
mod properties;
mod proposal;
mod real_build;
mod recordings;
mod review;
mod scripts;
mod server;
mod storage;
mod sweeps;
mod traces;
mod verdict;
mod version_19;
mod versions;
