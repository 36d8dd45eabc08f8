//! The timelines of a run, each with the backend and the scan that it is of.

use crate::base::format::scan_name;
use crate::engine::{self, Timeline};

pub struct NamedTimeline {
    pub policy: String,
    /// The client's number, from 1. The top-level backend has none.
    pub client: Option<usize>,
    /// With joins, the scan's place among the backend's, and their number.
    pub scan: Option<(usize, usize)>,
    pub timeline: Timeline,
}

impl NamedTimeline {
    pub fn take_all(policy: &str, outcome: &mut engine::Outcome) -> Vec<Self> {
        let scans = outcome.scans.len();
        let named = |client, scan, timeline| Self { policy: policy.into(), client, scan, timeline };
        let own = outcome.timelines.drain(..).enumerate();
        let own = own.map(|(number, timeline)| named(None, (scans > 0).then_some((number, scans)), timeline));
        let clients = (1..)
            .zip(&mut outcome.clients)
            .filter_map(|(number, client)| client.timelines.pop().map(|timeline| named(Some(number), None, timeline)));
        own.chain(clients).collect()
    }

    pub fn scan_name(&self) -> Option<String> {
        self.scan.map(|(number, scans)| scan_name(number, scans))
    }

    pub fn backend_name(&self) -> String {
        self.client.map_or(self.policy.clone(), |number| format!("client {number} beside {}", self.policy))
    }

    pub fn name(&self) -> String {
        [Some(self.backend_name()), self.scan_name()].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
