//! How much a hunt's loss counts in the verdict. A hunt finds something against nearly any change, so a loss counts
//! for less with each unusual thing that its case needs.

use super::change::NOTICEABLE;
use crate::engine::config::Scale;
use crate::scenario::{ScanSpec, Scenario};
use crate::study::experiment::one_read_ms;
use crate::study::hunt::WorstCase;
use crate::workload::Shape;
use crate::workload::cache::CacheState;
use crate::workload::hit_pattern::HitPattern;
use crate::workload::layout::Layout;

/// The keys of a case that few servers change, or that stand for a rare kind of table or machine. Scans, joins, LIMITs,
/// caches and the built-in machines are ordinary. Any key of `[postgres]` that a case sets is unusual.
fn unusual_keys(case: &Scenario) -> Vec<&'static str> {
    let mut keys: Vec<&str> = case.postgres.to_values().iter().map(|(key, _)| key).collect();
    // An experiment gives the pool this size by itself.
    keys.retain(|key| *key != "io_min_workers");
    let has_scan = |is_such: fn(&ScanSpec) -> bool| is_such(&case.main) || is_such(case.last_scan());
    let others = [
        (
            "workload.items_per_leaf",
            has_scan(|scan| scan.workload.shape.items_per_leaf != Shape::default().items_per_leaf),
        ),
        ("cpu.per_tuple", case.cpu.per_tuple.is_some()),
        ("scale.cpu", case.scale.cpu != Scale::default().cpu),
        ("scale.latency", case.scale.latency != Scale::default().latency),
        ("cache.heap.pattern", has_scan(|scan| matches!(scan.cache.heap, CacheState::Pattern(HitPattern::Table(_))))),
    ];
    keys.extend(others.into_iter().filter(|(_, is_unusual)| *is_unusual).map(|(key, _)| key));
    keys
}

/// Was it made to break a heuristic?
fn is_contrived(layout: &Layout) -> bool {
    matches!(layout, Layout::MissPattern(_) | Layout::Periodic(_) | Layout::Cyclic(_))
}

/// Something unusual about a case.
pub enum Oddity {
    Key(&'static str),
    Layout(&'static str),
    /// It loses less than the time of two reads.
    SmallLoss,
}

pub struct HuntedLoss {
    pub oddities: Vec<Oddity>,
    /// The ratio of a case of the suite that would count as much.
    pub counts_as: f64,
}

impl HuntedLoss {
    /// None unless it holds under other seeds. `given` has the keys that the user set for every case.
    pub fn of(worst: &WorstCase, given: &Scenario) -> Option<Self> {
        let size = worst.holding_loss().filter(|size| *size > NOTICEABLE)?;
        let chosen_by_user = unusual_keys(given);
        let keys = unusual_keys(&worst.case).into_iter().filter(|key| !chosen_by_user.contains(key));
        let layouts = [&worst.case.main, worst.case.last_scan()].into_iter().filter_map(ScanSpec::layout);
        let contrived = layouts.filter(|layout| is_contrived(layout)).take(1);
        let mut oddities: Vec<Oddity> =
            keys.map(Oddity::Key).chain(contrived.map(|layout| Oddity::Layout(layout.word()))).collect();
        let lost_ms = worst.policy.metrics.elapsed_ms - worst.baseline.metrics.elapsed_ms;
        if lost_ms < 2.0 * one_read_ms(&worst.point) {
            oddities.push(Oddity::SmallLoss);
        }
        Some(Self { counts_as: libm::pow(size, 1.0 / (1 + oddities.len()) as f64), oddities })
    }
}
