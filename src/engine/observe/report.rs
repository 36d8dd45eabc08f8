//! What a scan leaves behind.

use super::{AccessLog, Counters, Timeline};
use crate::base::units::Nanos;
use crate::engine::clock::Times;
use crate::native::CodeAddress;

#[derive(Default)]
pub struct Report {
    pub counters: Counters,
    pub times: Times,
    /// The part of the leader's time that went on this scan.
    pub elapsed: Nanos,
    pub timeline: Option<Timeline>,
    pub access_log: Option<AccessLog>,
    /// The basic blocks that the backend's stream has run. Only its first scan has them.
    pub reached: Vec<CodeAddress>,
}

impl Report {
    /// Adds a parallel worker's figures to its leader's. The elapsed time stays the leader's.
    pub fn add_worker(&mut self, worker: &Self) {
        self.counters.absorb(&worker.counters);
        self.times.absorb(&worker.times);
        self.reached.extend(&worker.reached);
    }

    /// The figures of a whole backend. Its outer scan comes first.
    pub fn sum(scans: &[Self]) -> Self {
        let mut whole = Self::default();
        for scan in scans {
            whole.add_worker(scan);
            whole.elapsed += scan.elapsed;
        }
        let outer = &scans[0].counters;
        whole.counters.queries = outer.queries;
        whole.counters.has_opaque_stream = outer.has_opaque_stream;
        whole.counters.device.residence = outer.device.residence;
        whole
    }
}
