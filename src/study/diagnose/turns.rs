//! The settings on which an answer turns, although its plan does not show them.

use std::collections::HashSet;
use std::mem::discriminant;

use super::cures::predictable_ms;
use super::prediction::time_after;
use super::premises::Premise;
use super::study::Study;

/// A premise decides a change's effect if it moves the likeliest time by this factor.
const DECISIVE: f64 = 1.3;

/// A premise under which one of the shown changes has another effect.
pub struct Turn {
    pub premise: Premise,
    /// The change's place among the shown ones, and the statement's likeliest time with it.
    pub shown: usize,
    pub likely_ms: f64,
}

/// Of each kind of premise on which the answer turns, the one that is worst for the user, or else the best.
pub fn turns(study: &Study, shown: &[usize]) -> Vec<Turn> {
    let Some(elapsed_ms) = predictable_ms(study) else { return Vec::new() };
    let time = |premise, change: usize| time_after(elapsed_ms, study.added_under(premise, change).likely);
    let mut found: Vec<(f64, Turn)> = Vec::new();
    for (premise, _) in &study.server.others {
        for (place, change) in shown.iter().enumerate() {
            let likely_ms = time(Some(*premise), *change);
            let factor = likely_ms / time(None, *change);
            if factor.max(1.0 / factor) >= DECISIVE {
                let rank = if factor > 1.0 { likely_ms } else { -likely_ms };
                found.push((rank, Turn { premise: *premise, shown: place, likely_ms }));
            }
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut kinds = HashSet::new();
    found.into_iter().map(|(_, turn)| turn).filter(|turn| kinds.insert(discriminant(&turn.premise))).collect()
}
