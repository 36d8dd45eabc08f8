//! What each change would do to one scan, over all the models that fit it.

use super::changes::Change;
use super::model::{Arrangement, Fitter, Model, Storage};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::study::statistics::weighted_percentile;

/// A range leaves out models with this share of the weight at each end.
const UNLIKELY: f64 = 0.04;

/// The simulator's own error, as the logarithm of a factor. It is small where reads are slow, since the device then sets
/// the pace. The two others are fitted to the first machine's recorded queries, so that ranges hold four times in five.
/// Guesses at an unknown machine already differ by some of the error.
const SLOW_READ_MS: f64 = 0.2;
const ERROR_IF_SLOW: f64 = 0.1;
const ERROR_ON_UNKNOWN_MACHINE: f64 = 0.25;
const ERROR_ON_NAMED_MACHINE: f64 = 0.35;

/// No change is taken to leave less than this share of a statement's time.
const LEAST_REMAINING: f64 = 0.005;

/// A statement's time after a change.
pub fn time_after(measured_ms: f64, added_ms: f64) -> f64 {
    (measured_ms + added_ms).max(LEAST_REMAINING * measured_ms)
}

/// Milliseconds that a change adds. A gain is negative.
#[derive(Clone, Copy, Debug, Default)]
pub struct Added {
    pub likely: f64,
    pub low: f64,
    pub high: f64,
}

impl Added {
    pub fn exactly(ms: f64) -> Self {
        Self { likely: ms, low: ms, high: ms }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { likely: self.likely + other.likely, low: self.low + other.low, high: self.high + other.high }
    }

    /// Its range covers the other's too.
    pub fn covering(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), ..self }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { likely: self.likely * factor, low: self.low * factor, high: self.high * factor }
    }
}

pub struct Prediction {
    pub models: Vec<Model>,
    /// For each change, what each model says that it adds.
    added_ms: Vec<Vec<f64>>,
    /// The part of the statement's time that the models stand for.
    present_ms: f64,
    error: f64,
}

impl Prediction {
    /// None if no model fits.
    pub fn of(fitter: &Fitter, changes: &[Change]) -> Result<Option<Self>> {
        let models = fitter.models()?;
        if models.is_empty() {
            return Ok(None);
        }
        let effects: Vec<Option<Change>> = changes.iter().map(|change| fitter.effect(change)).collect();
        let mut distinct: Vec<&Change> = Vec::new();
        for effect in effects.iter().flatten() {
            distinct.extend((!distinct.contains(&effect)).then_some(effect));
        }
        let each = |n: usize| fitter.added_ms(&models[n % models.len()], distinct[n / models.len()]);
        let found = try_each(distinct.len() * models.len(), each)?;
        let of_effect =
            |effect: &Option<Change>| match distinct.iter().position(|other| Some(*other) == effect.as_ref()) {
                Some(index) => found[index * models.len()..][..models.len()].to_vec(),
                None => vec![0.0; models.len()],
            };
        let added_ms = effects.iter().map(of_effect).collect();
        let Fitter { modelled, known, .. } = fitter;
        let error = match known.latency_ms {
            _ if modelled.block_ms() >= SLOW_READ_MS => ERROR_IF_SLOW,
            Some(_) => ERROR_ON_NAMED_MACHINE,
            None => ERROR_ON_UNKNOWN_MACHINE,
        };
        Ok(Some(Self { present_ms: models[0].elapsed_ms * modelled.multiple, models, added_ms, error }))
    }

    /// The likeliest figure is the mean of the middle half, which one odd model cannot move.
    pub fn added(&self, change: usize) -> Added {
        let mut weighted: Vec<(f64, f64)> = self.of_models(change).map(|(ms, model)| (ms, model.weight)).collect();
        weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let at = |share: f64| weighted_percentile(&weighted, share);
        let likely = (25..=75).map(|percent| at(f64::from(percent) / 100.0)).sum::<f64>() / 51.0;
        if weighted.iter().all(|(ms, _)| *ms == 0.0) {
            return Added::default();
        }
        // The spread of the models and the simulator's error are independent, so their squares add up.
        let likely_ms = self.present_ms + likely;
        let factor = |end: f64| libm::exp(libm::hypot(libm::log((self.present_ms + end) / likely_ms), self.error));
        let [low_ms, high_ms] = [likely_ms / factor(at(UNLIKELY)), likely_ms * factor(at(1.0 - UNLIKELY))];
        Added { likely, low: low_ms - self.present_ms, high: high_ms - self.present_ms }
    }

    fn of_models(&self, change: usize) -> impl Iterator<Item = (f64, &Model)> {
        self.added_ms[change].iter().copied().zip(&self.models)
    }

    /// What a wide range depends on.
    pub fn doubt(&self, change: usize) -> Option<Doubt> {
        let by_time = |a: &(f64, &Model), b: &(f64, &Model)| a.0.total_cmp(&b.0);
        let (best, worst) = (self.of_models(change).min_by(by_time)?.1, self.of_models(change).max_by(by_time)?.1);
        // The widest gap between two models that agree on one thing is owed to the other.
        let gap = |agree: fn(&Model, &Model) -> bool| {
            let pairs = self.of_models(change).flat_map(|a| self.of_models(change).map(move |b| (a, b)));
            pairs.filter(|(a, b)| agree(a.1, b.1)).map(|(a, b)| a.0 - b.0).fold(0.0, f64::max)
        };
        let is_storage = gap(|a, b| a.table == b.table) >= gap(|a, b| a.storage == b.storage);
        if best.storage != worst.storage && (is_storage || best.table == worst.table) {
            Some(Doubt::Storage([best.storage, worst.storage]))
        } else {
            (best.table != worst.table).then_some(Doubt::Table([best.table, worst.table]))
        }
    }
}

/// What a range depends on, with the premise that gives its low end and the one that gives its high end.
pub enum Doubt {
    Storage([Storage; 2]),
    Table([Arrangement; 2]),
}
