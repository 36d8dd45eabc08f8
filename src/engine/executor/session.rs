//! One connection's work: the top level of a scenario, or one client.

use std::ops::Range;
use std::sync::Arc;

use crate::base::random::Seed;
use crate::base::units::TableId;
use crate::engine::config::{Consumer, ScanSettings};
use crate::engine::observe::Detail;
use crate::policy::{PolicyInstance, ServerCode};
use crate::workload::Index;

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
    pub scan: ScanSettings,
    pub consumer: Consumer,
    pub index: Arc<Index>,
    pub table: TableId,
    /// Makes a new policy for each query.
    pub make_policy: Box<dyn Fn() -> PolicyInstance>,
    /// The stream that runs in place of ours.
    pub server: Option<Arc<ServerCode>>,
    pub foresight: Foresight,
    /// `seed` draws this session's keys. `table_seed` draws what all sessions on one table must agree on.
    pub seed: Seed,
    pub table_seed: Seed,
    pub detail: Detail,
    pub logs_accesses: bool,
}

impl Session {
    fn entries_in_range(&self) -> u64 {
        self.scan.entries_in_range(self.index.rows)
    }

    pub fn rows_per_scan(&self) -> u64 {
        self.consumer.entries_per_scan(self.entries_in_range())
    }

    /// The rows that the leader can expect to take.
    pub fn planned_rows(&self) -> u64 {
        self.consumer.planned_rows(self.entries_in_range()).div_ceil(1 + u64::from(self.scan.parallel_workers))
    }

    /// Repeated scans begin at random keys.
    pub fn key_range(&self, scan: u64) -> Range<u64> {
        let is_repeated = self.consumer.queries.is_some() || self.consumer.rescans.is_some();
        let starts = self.index.rows - self.scan.entries.unwrap_or(self.rows_per_scan()) + 1;
        let first = if is_repeated { self.seed.named("start keys").below(scan, starts) } else { 0 };
        first..self.scan.entries.map_or(self.index.rows, |entries| first + entries)
    }

    /// The row at which the consumer stops. One that does not stop asks until the scan ends.
    pub fn stop(&self) -> u64 {
        Some(self.rows_per_scan()).filter(|rows| *rows < self.entries_in_range()).unwrap_or(u64::MAX)
    }

    /// The rows up to the first restore, or else the stop.
    pub fn first_stretch(&self) -> u64 {
        self.consumer.restore_every.map_or(self.stop(), |every| every.min(self.rows_per_scan()))
    }
}
