//! Policies: the five decisions of prefetching. A policy decides; the engine acts, enforces the limits and keeps the
//! score. Nothing here imports `workload`, so no policy can see the future.

pub mod builtin;
mod instance;
mod interface;
pub mod rules;
pub mod script;
pub mod view;

pub use instance::{Overrides, PolicyFactory, PolicyInstance, PolicySpec, ServerCode, WholeServer};
pub use interface::{Policy, Read, Version18};
pub use rules::{InFlight, QueueFull, Rules};
pub use view::View;
