//! The changes that are worth telling of, each with the statement's time under it.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::changes::{Change, Kind};
use super::outlook::Added;

/// A statement's time varies by about this factor from one run to the next. It is an estimate.
const NOISE: f64 = 1.05;
/// A change is worth making if its likeliest time is under this share of the time without it.
pub const WORTHWHILE: f64 = 0.9;
const MOST_SETTINGS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Cure {
    pub kind: Kind,
    pub text: String,
    pub policy: String,
    pub params: Map<String, Json>,
    pub likely_ms: Option<f64>,
    pub low_ms: Option<f64>,
    pub high_ms: Option<f64>,
    /// The text in two parts: a few words, and SQL to paste.
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl Cure {
    pub fn new(kind: Kind, label: String, lines: Vec<String>) -> Self {
        let text = [label.clone()].into_iter().chain(lines.iter().cloned()).collect::<Vec<_>>().join("\n");
        let (policy, params) = (String::new(), Map::new());
        Self { kind, text, policy, params, likely_ms: None, low_ms: None, high_ms: None, label, lines }
    }

    pub fn timed(self, measured_ms: f64, added: Added) -> Self {
        let [likely_ms, low_ms, high_ms] = times(measured_ms, added).map(Some);
        Self { likely_ms, low_ms, high_ms, ..self }
    }
}

/// The likeliest time, and the ends of its range.
pub fn times(measured_ms: f64, added: Added) -> [f64; 3] {
    let [likely, low, high] =
        [added.likely, added.low, added.high].map(|ms| (measured_ms + ms).max(0.005 * measured_ms));
    [likely, low / NOISE, high * NOISE]
}

/// The places of the changes to show, given each one's likeliest share of the present time. A change must beat the
/// present and each part of itself. `is_wanted` names those to show in any case.
pub fn worthwhile(changes: &[Change], shares: &[f64], is_wanted: impl Fn(&Change) -> bool) -> Vec<usize> {
    let beats = |place: usize, share: f64| shares[place] < WORTHWHILE * share;
    let mut kept: Vec<usize> = Vec::new();
    for (place, change) in changes.iter().enumerate() {
        // An upgrade, or another plan, must also beat the same settings on the present server or the version before.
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
            other.is_part_of(change) || is_lesser_step && other.tunings == change.tunings
        };
        let mut simpler = changes.iter().zip(shares).filter(|(other, _)| is_simpler(other));
        // Of two ways to tune the same step, the earlier needs no restart, so the later must beat it.
        let is_rival = |other: &&usize| {
            let other = &changes[**other];
            other.has_base_of(change) && other.tunings.len() == change.tunings.len()
        };
        let is_better = beats(place, 1.0)
            && simpler.all(|(_, share)| beats(place, *share))
            && kept.iter().filter(is_rival).all(|rival| beats(place, shares[*rival]));
        if is_better || is_wanted(change) {
            kept.push(place);
        }
    }
    // Only the best few ways to tune each step are shown.
    let all = kept.clone();
    kept.retain(|place| {
        let change = &changes[*place];
        let is_ahead = |other: &&usize| changes[**other].has_base_of(change) && shares[**other] < shares[*place];
        let most = if change.kind == Kind::Setting { MOST_SETTINGS } else { 1 };
        change.tunings.is_empty() || all.iter().filter(is_ahead).count() < most
    });
    kept
}
