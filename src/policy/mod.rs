//! Policies: the five decisions of prefetching. A policy decides; the engine acts, enforces the limits and keeps the
//! score. Nothing here imports `workload`, so no policy can see the future.

pub mod builtin;
mod code;
mod decider;
mod interface;
pub mod rules;
pub mod script;
pub mod view;

pub use code::Code;
pub use decider::{Decider, Maker, Overrides, PolicySpec};
pub use interface::{Policy, Read};
pub use rules::{InFlight, QueueFull, Rules};
pub use view::View;
