//! What a backend leaves behind.

use super::{AccessLog, Counters, Timeline};
use crate::engine::clock::Clock;

pub struct Report {
    pub counters: Counters,
    pub clock: Clock,
    pub timeline: Option<Timeline>,
    pub access_log: Option<AccessLog>,
}

impl Report {
    /// Adds a parallel worker's figures to its leader's.
    pub fn absorb(&mut self, worker: Self) {
        self.counters.absorb(&worker.counters);
        self.clock.absorb(&worker.clock);
    }
}
