//! One run: a world and the backends in it. No files, threads or printing.
//!
//! ```text
//! hosted/           a whole, real server in place of the next three layers
//! executor/         the nodes that take rows, and the scans; each scan has its own table, stream, policy and counters
//! stream/           the read stream: ours, driven by a policy, or that of a built PostgreSQL
//! buffer_manager/   the server's calls for pinning and reading pages
//! backend/          one process: its clock, its I/O handles, and its turn on the thread
//! world/            shared buffers -> I/O method -> kernel cache -> device;  cores;  the event queue
//! ```
//!
//! Each layer imports only from those below it.

mod backend;
mod buffer_manager;
mod clock;
pub mod config;
mod executor;
mod footprint;
pub mod hosted;
pub mod load_test;
pub mod observe;
mod reference;
pub mod replay;
mod run;
mod stream;
#[cfg(test)]
mod tests;
mod world;

pub use config::Setup;
pub use executor::session::{ScanPlan, Session};
pub use footprint::footprint;
pub use observe::{Detail, Metrics, Timeline};
pub use run::{Outcome, sessions};

use crate::base::error::{Error, Result};
use crate::policy::{PolicyFactory, PolicySpec};
use crate::workload::Workload;

/// Raise this with any change that moves a simulated figure, so that results of two models are never mixed. The test in
/// `study/revision.rs` fails until you do.
pub const MODEL_REVISION: u32 = 12;

/// Runs the top-level backend under `policy`, beside the setup's clients. A whole server is for [`hosted`] to run.
pub fn simulate(setup: &Setup, workload: &Workload, policy: &PolicySpec, detail: Detail) -> Result<Outcome> {
    match &policy.factory {
        PolicyFactory::WholeServer(_) => {
            Err(Error::new(format!("this cannot be done with a whole server, as `{}` is", policy.name)))
        }
        PolicyFactory::Policy(_) | PolicyFactory::Server(_) => {
            run::run(setup, workload, &run::PolicyUnderTest::of(policy), detail)
        }
        PolicyFactory::Clairvoyant => reference::simulate(setup, workload, policy, detail),
    }
}
