//! A discrete-event simulator of I/O prefetch policies for PostgreSQL index scans.
//!
//! Implement [`Policy`], add it to a [`Simulator`], and run scenarios or a design review with it:
//!
//! ```
//! use prefetchsim::{Policy, Read, Simulator, View};
//!
//! struct Tripling;
//!
//! impl Policy for Tripling {
//!     fn on_read(&mut self, view: &View, _: Read) -> u32 {
//!         3 * view.distance()
//!     }
//! }
//!
//! let simulator = Simulator::new().with_policy("tripling", "doubling", || Tripling)?;
//! let runs = simulator.run_toml("policy = ['doubling', 'tripling']\nworkload.layout = 'periodic'")?;
//! assert!(runs[1].metrics.lookahead_distance > runs[0].metrics.lookahead_distance);
//! # Ok::<(), prefetchsim::Error>(())
//! ```

// Each module imports only from those after it.
mod simulator;

mod cli;

mod report;

mod study;

mod store;

mod postgres;

mod scenario;

mod engine;

mod policy;
mod workload;

mod native;

mod base;

pub use base::error::Error;
pub use engine::Metrics;
pub use policy::builtin::Version19;
pub use policy::view::{ResetReason, ScanType};
pub use policy::{InFlight, Policy, QueueFull, Read, View};
pub use report::review::Answer;
pub use scenario::Scenario;
pub use simulator::{Review, Simulator};
pub use store::{ClientRun, Run, ScanRun};

/// The types within a [`Scenario`]. Each struct has the keys of its section, as `docs/keys.md` lists them.
pub mod settings {
    pub use crate::base::settings::OrMinusOne;
    pub use crate::base::units::Nanos;
    pub use crate::engine::config::{
        Consumer, CpuOverrides, DeviceOverrides, IoMethod, KernelOverrides, Latency, PostgresOverrides, Scale,
        ScanKind, ScanSettings, StreamFlag, Visibility,
    };
    pub use crate::scenario::{Entries, FileName, ScanSpec, WorkloadSettings};
    pub use crate::workload::cache::{CacheState, Misses};
    pub use crate::workload::layout::{Heap, Layout};
    pub use crate::workload::{CacheSettings, Direction, Shape};
}
