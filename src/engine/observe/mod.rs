//! The observers. They listen to what the mechanisms report, and never steer them.

mod counters;
mod future;
mod metrics;
mod timeline;

pub use super::clock::Wait;
pub use counters::{Counters, Event};
pub use future::Future;
pub use metrics::Metrics;
pub use timeline::{Detail, DeviceRead, Slice, Timeline};
