//! The observers. They listen to what the mechanisms report, and never steer them.

mod access_log;
mod counters;
mod fault;
mod loops;
mod marks;
mod metrics;
mod report;
mod server;
mod timeline;

pub use super::clock::{LOG_LIMIT, Limit, Wait};
pub use access_log::{AccessLog, Cursor};
pub use counters::{Counters, DeviceUse, ExplainCounters, IoStats, Mean, Observation};
pub use fault::{CallLog, CodeFault, Crossing, CrossingKind, LastMoments, Timeout};
pub use loops::{LoopProfile, TypicalSwitch};
pub use marks::{Mark, Marks};
pub use metrics::Metrics;
pub use report::Report;
pub use server::{ServerFigures, Unmodelled};
pub use timeline::{Detail, DeviceRead, Slice, Timeline};
