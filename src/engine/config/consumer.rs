//! The executor node above the scan.

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::{FRACTION, FromValue, Kind, ToValue, Value, settings};
use crate::base::units::Nanos;
use crate::workload::IndexSpec;

/// The heap pages that an index-only scan need not visit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// This share of them, chosen at random.
    Fraction(f64),
    /// Those that the trace marks.
    Traced,
}

impl FromValue for Visibility {
    const KIND: Kind = Kind::Either(&[FRACTION, Kind::Choice(&["trace"])]);

    fn from_value(value: &Value) -> Self {
        if let Value::Number(fraction) = value { Self::Fraction(*fraction) } else { Self::Traced }
    }
}

impl ToValue for Visibility {
    fn to_value(&self) -> Option<Value> {
        Some(if let Self::Fraction(fraction) = self { Value::Number(*fraction) } else { "trace".into() })
    }
}

settings! {
    /// A stretch of the scan with its own cost for each entry.
    pub struct CpuPhase {
        /// Entries in this phase. After the last phase the first comes again.
        rows: u64, Kind::Count(1, limits::ROWS);
        /// In place of `cpu.per_tuple`.
        per_tuple: Nanos;
    }
}

settings! {
    /// `[consumer]`: the executor node above the scan.
    pub struct Consumer with defaults {
        /// A LIMIT on the rows that pass the filter, for each query or rescan. With joins, it counts outer rows.
        limit: Option<u64>, Kind::Count(1, limits::ROWS);
        /// Pass the LIMIT down to the scan, where a policy can see it.
        tuple_bound: bool = "false";
        /// Stop after this many entries with no warning, as a merge join does when its other side ends.
        stop_after: Option<u64>, Kind::Count(1, limits::ROWS);
        /// The share of rows that pass a filter, evenly spaced.
        filter: f64 = "1", Kind::Number(1e-9, 1.0);
        /// Makes it an index-only scan, with this share of the heap pages all-visible.
        all_visible: Option<Visibility>;
        /// Makes it a merge join's inner side, which restores its mark after every this many new entries.
        restore_every: Option<u64>, Kind::Count(1, limits::ROWS);
        /// Entries between the mark and the restore, which are then returned again.
        restore_back: u64 = "1", Kind::Count(1, limits::ROWS);
        /// Makes it a nested loop's inner side, scanned this many times from random keys.
        rescans: Option<u64>, Kind::Count(1, limits::SCANS);
        /// Runs this many queries from random keys, each with a new scan. The caches carry over.
        queries: Option<u64>, Kind::Count(1, limits::SCANS);
        /// CPU cost that changes along the scan.
        cpu_phases: Option<Vec<CpuPhase>>;
    }
}

impl Consumer {
    /// Index entries that one scan passes over before it stops.
    pub(crate) fn entries_per_scan(&self, rows: u64) -> u64 {
        let to_limit = self.limit.map_or(rows, |limit| self.entries_for(limit));
        to_limit.min(self.stop_after.unwrap_or(rows)).min(rows)
    }

    /// The entries that it takes for this many to pass the filter.
    pub(crate) fn entries_for(&self, passing: u64) -> u64 {
        // The allowance keeps 3 / 0.1 from rounding up to 31.
        (passing as f64 / self.filter * (1.0 - 1e-13)).ceil() as u64
    }

    /// How many of a scan's first `entries` pass the filter.
    pub(crate) fn passing(&self, entries: u64) -> u64 {
        (entries as f64 * self.passing_share()) as u64
    }

    /// The filter, with an allowance that keeps 30 x 0.1 from rounding down to 2.
    pub(crate) fn passing_share(&self) -> f64 {
        self.filter * (1.0 + 2e-13)
    }

    pub(crate) fn scans(&self) -> u64 {
        self.queries.unwrap_or(1) * self.rescans.unwrap_or(1)
    }

    fn restores_per_scan(&self, rows: u64) -> u64 {
        self.restore_every.map_or(0, |every| (self.entries_per_scan(rows) - 1) / every)
    }

    /// Entries consumed in the whole run.
    pub(crate) fn planned_rows(&self, rows: u64) -> u64 {
        let repeated = self.restores_per_scan(rows).saturating_mul(self.restore_back);
        self.entries_per_scan(rows).saturating_add(repeated).saturating_mul(self.scans())
    }

    pub(super) fn check(&self, index: &IndexSpec, entries: u64) -> Result<()> {
        Error::unless(!self.tuple_bound || self.limit.is_some(), "consumer.tuple_bound", || {
            "a tuple bound needs a `limit` to pass down".into()
        })?;
        Error::unless(self.restore_back <= self.restore_every.unwrap_or(1), "consumer.restore_back", || {
            "`restore_back` needs a `restore_every` at least as large".into()
        })?;
        let recorded = index.trace().is_some_and(|trace| trace.all_visible.is_some());
        Error::unless(
            recorded || !matches!(self.all_visible, Some(Visibility::Traced)),
            "consumer.all_visible",
            || "\"trace\" needs a trace with an `all_visible` column, as `prefetchsim capture` writes".into(),
        )?;
        let key = match (self.queries, self.rescans) {
            (Some(_), _) => "consumer.queries",
            (_, Some(_)) => "consumer.rescans",
            _ => "consumer.restore_every",
        };
        let scans = self.scans().saturating_mul(1 + self.restores_per_scan(entries));
        Error::unless(scans <= limits::SCANS && self.planned_rows(entries) <= limits::ROWS, key, || {
            format!("a run is limited to {} entries, and {} queries, rescans and restores", limits::ROWS, limits::SCANS)
        })
    }
}
