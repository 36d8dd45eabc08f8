//! How much a hunt's loss counts in the verdict. A hunt finds something against nearly any change, so a loss counts
//! for less with each unusual thing that its case needs.

use indexmap::IndexSet;

use super::change::NOTICEABLE;
use crate::base::settings::Key;
use crate::engine::config::{Cpu, Postgres, Scale};
use crate::scenario::Draft;
use crate::scenario::draft::{Section, dotted};
use crate::study::experiment::one_read_ms;
use crate::study::hunt::WorstCase;
use crate::workload::{CacheSettings, Shape};

/// The keys of a case that few servers change, or that stand for a rare kind of table or machine. Scans, joins, LIMITs,
/// caches and the built-in machines are ordinary. Any key of `[postgres]` that a case sets is unusual.
fn unusual_keys(case: &Draft) -> Vec<String> {
    fn written<T, S: Section>(case: &Draft, key: Key<T, S>) -> Option<String> {
        case.has(key).then(|| dotted(key))
    }
    let of_server = case.entries::<Postgres>().map(|(name, _)| name.clone());
    let pattern = format!("{}.pattern", dotted(CacheSettings::heap));
    let others = [
        written(case, Shape::items_per_leaf),
        written(case, Cpu::per_tuple),
        written(case, Scale::cpu),
        written(case, Scale::latency),
        case.params().contains_key(&pattern).then_some(pattern),
    ];
    // An experiment gives the pool this size by itself.
    of_server.filter(|name| name != Postgres::io_min_workers.name).chain(others.into_iter().flatten()).collect()
}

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
    pub fn of(worst: &WorstCase, given: &Draft) -> Option<Self> {
        let size = worst.holding_loss().filter(|size| *size > NOTICEABLE)?;
        let tables: Vec<Draft> = [worst.case.clone()].into_iter().chain(worst.case.join()).collect();
        let chosen_by_user = unusual_keys(given);
        let keys: IndexSet<String> = tables.iter().flat_map(unusual_keys).collect();
        let mut oddities: Vec<String> = keys.into_iter().filter(|key| !chosen_by_user.contains(key)).collect();
        let is_contrived = |layout: &&str| tables.iter().any(|table| table.layout_name() == Some(layout));
        oddities.extend(CONTRIVED_LAYOUTS.into_iter().find(is_contrived).map(|layout| format!("{layout} layout")));
        let lost_ms = worst.policy.metrics.elapsed_ms - worst.baseline.metrics.elapsed_ms;
        oddities.extend((lost_ms < 2.0 * one_read_ms(&worst.point)).then(|| "under two reads' time lost".into()));
        Some(Self { counts_as: libm::pow(size, 1.0 / (1 + oddities.len()) as f64), oddities })
    }
}
