//! The changes that are worth telling of.

use super::changes::{Change, Kind, Tuning};
use super::study::Study;
use crate::postgres::plan::Phase;

/// A change is worth making if its likeliest time is under this share of the time without it.
pub const WORTHWHILE: f64 = 0.9;
const MOST_SETTINGS: usize = 3;
/// Scans that were not simulated are mentioned if their reads take this share of the time. With no other scan simulated,
/// or at the second share, the statement gets no prediction.
pub const NOTABLY_UNMODELLED: f64 = 0.1;
const MOSTLY_UNMODELLED: f64 = 0.5;

/// The share of a statement's time, or of a log's, that may be in reads that were not simulated.
pub fn most_unmodelled(has_simulated_scan: bool) -> f64 {
    if has_simulated_scan { MOSTLY_UNMODELLED } else { NOTABLY_UNMODELLED }
}

/// The statement's time, if enough of it is modelled for a prediction.
pub fn predictable_ms(study: &Study) -> Option<f64> {
    let most = most_unmodelled(!study.simulated.is_empty());
    let unmodelled_ms = study.unmodelled_ms() + study.statement.phases[Phase::Nested].read_ms;
    study.statement.elapsed_ms().filter(|elapsed_ms| study.adds_up() && unmodelled_ms <= most * elapsed_ms)
}

pub fn shown_changes(study: &Study) -> Vec<usize> {
    let share = |index: usize| predictable_ms(study).map_or(1.0, |ms| 1.0 + study.added(index).likely / ms);
    let shares: Vec<f64> = (0..study.changes.len()).map(share).collect();
    // Version 18 is the first whose table scans have reads under way, so an older server always gets its figure.
    let has_table_scan = study.simulated.iter().any(|found| !found.modelled.node.walks_an_index());
    let is_wanted = |change: &Change| match change.kind {
        Kind::Patch | Kind::Try => change.tunings.is_empty(),
        Kind::Upgrade => change.tunings.is_empty() && change.version == 18 && has_table_scan,
        _ => false,
    };
    worthwhile(&study.changes, &shares, is_wanted)
}

/// The places of the changes to show, given each one's likeliest share of the present time. A change must beat the
/// present and each part of itself. `is_wanted` names those to show in any case.
pub fn worthwhile(changes: &[Change], shares: &[f64], is_wanted: impl Fn(&Change) -> bool) -> Vec<usize> {
    let beats = |index: usize, share: f64| shares[index] < WORTHWHILE * share;
    let mut kept: Vec<usize> = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        // An upgrade, or another plan, must also beat its settings on the present server or the version before.
        let is_simpler = |other: &Change| {
            let is_lesser_step = match change.kind {
                Kind::Plan => other.kind == Kind::Setting,
                Kind::Upgrade | Kind::Patch => {
                    [Kind::Setting, Kind::Upgrade].contains(&other.kind)
                        && !other.has_base_of(change)
                        && other.version <= change.version
                }
                _ => false,
            };
            other.is_part_of(change)
                || is_lesser_step && other.tunings.iter().all(|tuning| change.tunings.contains(tuning))
        };
        let mut simpler = changes.iter().zip(shares).filter(|(other, _)| is_simpler(other));
        // Of two ways to tune the same step, the earlier is easier to get, so the later must beat it.
        let is_rival = |other: &&usize| {
            let other = &changes[**other];
            has_rivals(change) && other.has_base_of(change) && other.tunings.len() == change.tunings.len()
        };
        let is_better = beats(index, 1.0)
            && simpler.all(|(_, share)| beats(index, *share))
            && kept.iter().filter(is_rival).all(|rival| beats(index, shares[*rival]));
        if is_better || is_wanted(change) {
            kept.push(index);
        }
    }
    // Only the best few ways to tune each step are shown.
    let all = kept.clone();
    kept.retain(|index| {
        let change = &changes[*index];
        let is_ahead = |other: &&usize| {
            has_rivals(change)
                && has_rivals(&changes[**other])
                && changes[**other].has_base_of(change)
                && shares[**other] < shares[*index]
        };
        let most = if change.kind == Kind::Setting { MOST_SETTINGS } else { 1 };
        change.tunings.is_empty() || all.iter().filter(is_ahead).count() < most
    });
    kept
}

/// `sync` alone needs no further process, which is a reason of its own to tell of it.
fn has_rivals(change: &Change) -> bool {
    change.kind != Kind::Setting || change.tunings != [Tuning::Sync]
}
