//! One connection's work: the top level of a scenario, or one client.

use std::sync::Arc;

use crate::base::random::Seed;
use crate::base::units::TableId;
use crate::engine::config::{Consumer, Join, ScanSettings};
use crate::engine::observe::Detail;
use crate::policy::{PolicyInstance, ServerCode};
use crate::workload::Index;
use crate::workload::probes::Probe;

/// How far a policy knows its scan's future. Only the clairvoyant reference knows any of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Foresight {
    None,
    /// Look-ahead ends where the consumer will stop.
    Stop,
    /// It also ends at each restore.
    StopAndRestores,
}

pub struct Session {
    pub outer: ScanPlan,
    pub joins: Vec<(Join, ScanPlan)>,
    /// The stream that runs in place of ours.
    pub server: Option<Arc<ServerCode>>,
    /// Draws this session's keys.
    pub seed: Seed,
}

pub struct ScanPlan {
    pub scan: ScanSettings,
    pub consumer: Consumer,
    pub index: Arc<Index>,
    pub table: TableId,
    /// Makes a new policy for each query.
    pub make_policy: Box<dyn Fn() -> PolicyInstance>,
    pub foresight: Foresight,
    /// Draws what all scans of one table must agree on.
    pub table_seed: Seed,
    /// The rows that the leader can expect to take in the whole run.
    pub planned_rows: u64,
    pub detail: Detail,
    pub logs_accesses: bool,
}

impl Session {
    /// What the outer scan is asked for its `number`th time. Repeated scans begin at random keys.
    pub fn outer_probe(&self, number: u64) -> Probe {
        let ScanPlan { scan, consumer, index, .. } = &self.outer;
        let taken = consumer.entries_per_scan(scan.entries_in_range(index.rows));
        let is_repeated = consumer.queries.is_some() || consumer.rescans.is_some();
        let starts = index.rows - scan.entries.unwrap_or(taken) + 1;
        let first = if is_repeated { self.seed.named("start keys").below(number, starts) } else { 0 };
        Probe { first, entries: scan.entries.unwrap_or(index.rows - first), taken }
    }
}
