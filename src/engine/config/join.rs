//! A join, whose outer side is the rows of the scans before it.

use super::{Consumer, ScanKind, ScanSettings};
use crate::base::settings::{choice, settings};
use crate::workload::probes::Probes;

choice! {
    pub enum JoinKind {
        NestedLoop = "nested-loop",
        Merge = "merge",
    }
}

settings! {
    pub struct JoinSettings with defaults {
        /// A nested loop scans the inner index anew for each outer row. A merge join goes through it once.
        kind: JoinKind = "nested-loop";
        /// The merge join stops at each outer row's first match, and never goes back to a mark. The server does that for
        /// a semi-join, an anti-join or a unique inner side.
        skip_mark_restore: bool = "false";
    }
}

#[derive(Clone, Debug)]
pub struct Join {
    pub settings: JoinSettings,
    pub probes: Probes,
    pub has_own_table: bool,
    /// Those of the inner scan.
    pub scan: ScanSettings,
    pub consumer: Consumer,
    pub expected: JoinVolume,
}

/// What a join can be expected to do in a whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct JoinVolume {
    pub probes: f64,
    /// The entries that its inner scan returns, and those that it goes through for that.
    pub inner_rows: f64,
    pub entries_read: f64,
    pub output_rows: f64,
}

impl Join {
    pub fn is_merge(&self) -> bool {
        self.settings.kind == JoinKind::Merge
    }

    /// For `outer_rows` in all, which come from `outer_scans` queries or rescans.
    pub fn volume(&self, outer_rows: f64, outer_scans: f64, index_rows: u64) -> JoinVolume {
        let means = self.probes.means(index_rows);
        let taken = if self.settings.skip_mark_restore { means.taken.min(1.0) } else { means.taken };
        let output_rows = outer_rows * taken;
        let passed = (outer_rows * means.advance).min(outer_scans * index_rows as f64);
        let inner_rows = if self.is_merge() { passed.max(output_rows) } else { output_rows };
        let entries_read = if self.scan.kind == ScanKind::Bitmap { outer_rows * means.entries } else { inner_rows };
        JoinVolume { probes: outer_rows, inner_rows, entries_read, output_rows }
    }
}
