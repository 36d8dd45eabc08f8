//! One run: a world and the backends in it. No files, threads or printing.
//!
//! ```text
//! backend/   consumer <- scan <- read stream      each backend is an `async fn`, with its own policy and counters
//! world/     shared buffers -> I/O method -> kernel cache -> device;  cores;  the event queue
//! ```
//!
//! `executor` polls the backends in the order that the world's events dictate.

mod backend;
mod clock;
pub mod config;
mod executor;
pub mod load_test;
pub mod observe;
mod reference;
pub mod replay;
mod run;
mod world;

pub use config::Setup;
pub use observe::{Detail, Metrics, Timeline};
pub use run::Outcome;

use crate::base::error::Result;
use crate::policy::{PolicyFactory, PolicySpec};
use crate::workload::Workload;

/// Raise this with any change that moves a simulated figure, so that results of two models are never mixed.
pub const MODEL_REVISION: u32 = 2;

/// Runs the top-level backend under `policy`, beside the setup's clients.
pub fn simulate(setup: &Setup, workload: &Workload, policy: &PolicySpec, detail: Detail) -> Result<Outcome> {
    match &policy.factory {
        PolicyFactory::Policy(make) => {
            let make = |_| policy.instance(make());
            run::run(setup, workload, &run::PolicyUnderTest::new(&make), detail)
        }
        PolicyFactory::Clairvoyant => reference::simulate(setup, workload, policy, detail),
    }
}
