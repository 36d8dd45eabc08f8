//! One connection's work: the top level of a scenario, or one client.

use std::sync::Arc;

use crate::base::block_set::BlockSet;
use crate::base::random::Seed;
use crate::base::units::{Block, TableId};
use crate::engine::config::{Consumer, ImpliedJoins, Join, ScanSettings, Visibility};
use crate::engine::observe::Detail;
use crate::policy::{PolicyInstance, ServerCode};
use crate::workload::Index;
use crate::workload::probes::{Probe, ProbeCursor};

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
    /// The joins whose inner side is `outer`.
    pub implied_joins: ImpliedJoins,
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
    /// The server has a stream for this kind of scan.
    pub can_stream: bool,
    /// Draws what all scans of one table must agree on.
    pub table_seed: Seed,
    /// The rows that the leader can expect to take in the whole run.
    pub planned_rows: u64,
    pub detail: Detail,
    pub logs_accesses: bool,
}

/// The heap pages that an index-only scan need not visit.
pub enum AllVisible<'a> {
    Fraction(f64, Seed),
    Listed(&'a BlockSet),
}

impl AllVisible<'_> {
    #[inline]
    pub fn contains(&self, block: Block) -> bool {
        match self {
            Self::Fraction(fraction, seed) => seed.unit(block.into()) < *fraction,
            Self::Listed(pages) => pages.contains(block),
        }
    }
}

impl ScanPlan {
    /// `None` unless it is an index-only scan.
    pub fn all_visible(&self) -> Option<AllVisible<'_>> {
        Some(match self.consumer.all_visible? {
            Visibility::Fraction(fraction) => AllVisible::Fraction(fraction, self.table_seed.named("all-visible")),
            Visibility::Traced => AllVisible::Listed(self.index.trace()?.all_visible.as_ref()?),
        })
    }
}

impl Session {
    /// The outer first.
    pub fn scans(&self) -> impl Iterator<Item = &ScanPlan> {
        [&self.outer].into_iter().chain(self.joins.iter().map(|(_, inner)| inner))
    }

    /// One for each join.
    pub fn probe_cursors(&self) -> Vec<ProbeCursor> {
        let cursor = |(number, (join, inner)): (u64, &(Join, ScanPlan))| {
            let (entries, seed) = (inner.scan.entries_in_range(inner.index.rows), self.seed.named("probes"));
            ProbeCursor::new(join.probes.clone(), entries, join.is_merge(), seed.nth(number))
        };
        (0..).zip(&self.joins).map(cursor).collect()
    }

    /// What the outer scan is asked for its `number`th time. Repeated scans begin at random keys, unless they are told where.
    pub fn outer_probe(&self, number: u64) -> Probe {
        let ScanPlan { scan, consumer, index, .. } = &self.outer;
        let taken = consumer.entries_per_scan(scan.entries_in_range(index.rows));
        let is_repeated = consumer.queries.is_some() || self.implied_joins.nested_loop.is_some();
        let starts = index.rows - scan.entries.unwrap_or(taken) + 1;
        let usual_first = || if is_repeated { self.seed.named("start keys").below(number, starts) } else { 0 };
        let first = scan.first_entry(index.rows).unwrap_or_else(usual_first);
        Probe { first, entries: scan.entries.unwrap_or(index.rows - first), taken }
    }
}
