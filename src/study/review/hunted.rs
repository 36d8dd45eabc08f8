//! How much a hunt's loss counts in the verdict. A hunt finds something against nearly any change, so a loss counts
//! for less with each unusual thing that its case needs.

use serde_json::Value as Json;

use super::change::NOTICEABLE;
use crate::scenario::node::value_at;
use crate::study::experiment::one_read_ms;
use crate::study::hunt::WorstCase;

/// Keys that few servers change, or that stand for a rare kind of table or machine. Scans, joins, LIMITs, caches and the
/// built-in machines are ordinary.
const UNUSUAL_KEYS: [&str; 11] = [
    "postgres.io_method",
    "postgres.direct_io",
    "postgres.io_workers",
    "postgres.io_max_workers",
    "postgres.effective_io_concurrency",
    "postgres.shared_buffers",
    "workload.items_per_leaf",
    "cpu.per_tuple",
    "scale.cpu",
    "scale.latency",
    "cache.heap.pattern",
];
/// Layouts that were made to break a heuristic.
const CONTRIVED_LAYOUTS: [&str; 3] = ["miss-pattern", "periodic", "cyclic"];

pub struct HuntedLoss {
    /// What is unusual about its case.
    pub oddities: Vec<String>,
    /// The ratio of a case of the suite that would count as much.
    pub counts_as: f64,
}

impl HuntedLoss {
    /// None unless it holds under other seeds. `given` has the keys that the user set for every case.
    pub fn of(worst: &WorstCase, given: &Json) -> Option<Self> {
        let size = worst.holding_loss().filter(|size| *size > NOTICEABLE)?;
        let tables = [&worst.case, &worst.case["join"][0]];
        let is_chosen =
            |key: &&str| value_at(given, key).is_null() && tables.iter().any(|table| !value_at(table, key).is_null());
        let mut oddities: Vec<String> =
            UNUSUAL_KEYS.into_iter().filter(is_chosen).map(|key| key.trim_start_matches("postgres.").into()).collect();
        let is_contrived = |layout: &&str| tables.iter().any(|table| table["workload"]["layout"] == *layout);
        oddities.extend(CONTRIVED_LAYOUTS.into_iter().find(is_contrived).map(|layout| format!("{layout} layout")));
        let lost_ms = worst.policy.metrics.elapsed_ms - worst.baseline.metrics.elapsed_ms;
        oddities.extend((lost_ms < 2.0 * one_read_ms(&worst.point)).then(|| "under two reads' time lost".into()));
        Some(Self { counts_as: libm::pow(size, 1.0 / (1 + oddities.len()) as f64), oddities })
    }
}
