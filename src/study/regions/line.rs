//! The cases along one knob through a region's peak, and how far the region reaches among them.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use serde_json::Value as Json;

use super::NOTICEABLE;
use super::knob::{Knob, Notch};
use super::trial::{Bench, Sign, Trial};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::study::edges::search::{Past, Tally};
use crate::study::statistics::percentile;

/// A curve has at least this many points.
const LEAST_POINTS: usize = 5;

#[derive(Clone)]
pub enum Extent {
    Value(Json),
    Range {
        ends: [f64; 2],
        /// The key has no value beyond that end, or the effect is there without the key too.
        is_open: [bool; 2],
        /// The effect was still there at the highest value that the search has for the key.
        reaches_highest: bool,
    },
}

/// The ratio along one key.
pub struct Curve {
    pub key: String,
    /// Each value with the ratio under the median seed.
    pub points: Vec<(f64, f64)>,
    /// The values that belong to the region.
    pub within: [f64; 2],
    /// The longest stretch in which a loss has turned into a win, or a win into a loss.
    pub reversal: Option<Extent>,
}

pub struct Line<'a> {
    pub key: String,
    knob: &'a Knob,
    cases: Vec<(Notch, Trial)>,
    peak: usize,
    /// The place of the plain value, if that is another than the peak's.
    plain: Option<usize>,
    bench: &'a Bench<'a>,
    sign: Sign,
    /// The size from which a case is in the region.
    bar: f64,
    /// By case and seed.
    ratios: Mutex<HashMap<(usize, u64), f64>>,
}

impl<'a> Line<'a> {
    /// It has the values that are valid, and as ordinary as the peak.
    pub fn through(peak: &Trial, knob: &'a Knob, bench: &'a Bench, sign: Sign, bar: f64) -> Option<Self> {
        let own = knob.notch_of(&peak.case)?;
        let case_at = |notch: usize| {
            let trial = if notch == own { peak.clone() } else { bench.prepare(&knob.turn(&peak.case, notch))? };
            // The user's `--set`, or another key, may have undone the turn.
            let value = knob.value_in(&trial.case)?;
            let is_turned = notch == own || value.written == knob.notches[notch].written;
            (is_turned && trial.conditions <= peak.conditions).then_some((notch, (value, trial)))
        };
        let (notches, cases): (Vec<usize>, Vec<_>) = (0..knob.notches.len()).filter_map(case_at).unzip();
        let place_of = |notch: usize| notches.iter().position(|other| *other == notch);
        (cases.len() > 1).then_some(Self {
            key: knob.key_in(&peak.case),
            knob,
            peak: place_of(own)?,
            plain: knob.plain.filter(|plain| *plain != own).and_then(place_of),
            cases,
            bench,
            sign,
            bar,
            ratios: Mutex::default(),
        })
    }

    pub fn len(&self) -> usize {
        self.cases.len()
    }

    pub fn can_be_drawn(&self) -> bool {
        self.knob.is_ordered && self.cases.iter().filter(|(notch, _)| notch.number.is_some()).count() >= LEAST_POINTS
    }

    fn ratio(&self, place: usize, seed: u64) -> Result<f64> {
        let known = || self.ratios.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ratio) = known().get(&(place, seed)) {
            return Ok(*ratio);
        }
        let Trial { case, point, .. } = &self.cases[place].1;
        let ratio = self.bench.run_and_score(case, point, seed)?;
        known().insert((place, seed), ratio);
        Ok(ratio)
    }

    /// A bound need not be as sure as the peak, so it gets about half the seeds.
    fn seeds(&self, place: usize) -> u64 {
        (self.cases[place].1.seeds / 2) | 1
    }

    fn median_ratio(&self, place: usize) -> Result<f64> {
        let ratios = (0..self.seeds(place)).map(|seed| self.ratio(place, seed)).collect::<Result<Vec<_>>>()?;
        Ok(percentile(&ratios, 50))
    }

    fn is_inside(&self, ratio: f64) -> bool {
        self.sign.size_of(ratio) > self.bar
    }

    /// The places that belong to the region. Values without an order give either the peak alone, or all.
    pub fn stretch(&self) -> Result<RangeInclusive<usize>> {
        let (peak, last) = (self.peak, self.len() - 1);
        if !self.knob.is_ordered {
            let is_outside = try_each(self.len(), |n| Ok(n != peak && !self.is_inside(self.median_ratio(n)?)))?;
            let are_most_outside = 2 * is_outside.iter().filter(|is_outside| **is_outside).count() >= last;
            let is_needed =
                are_most_outside || self.knob.is_setting() || self.plain.is_some_and(|plain| is_outside[plain]);
            return Ok(if is_needed { peak..=peak } else { 0..=last });
        }
        let is_outside = |place: usize, seed: u64| Ok(Some(!self.is_inside(self.ratio(place, seed)?)));
        let first_outside = |within: RangeInclusive<usize>, past: Past, nearest: usize| {
            Tally::new(within, past, self.seeds(peak), &is_outside).half(nearest)
        };
        let below = if peak > 0 { first_outside(0..=peak - 1, Past::Below, peak - 1)? } else { None };
        let above = if peak < last { first_outside(peak + 1..=last, Past::Above, peak + 1)? } else { None };
        Ok(below.map_or(0, |below| below + 1)..=above.map_or(last, |above| above - 1))
    }

    /// The share of its places that a stretch covers. Values without an order count as a half.
    pub fn share(&self, stretch: &RangeInclusive<usize>) -> f64 {
        if self.knob.is_ordered { stretch.clone().count() as f64 / self.len() as f64 } else { 0.5 }
    }

    /// What a region with this stretch needs of the key, if anything.
    pub fn need(&self, stretch: RangeInclusive<usize>) -> Option<Extent> {
        let (first, last) = (*stretch.start(), *stretch.end());
        match self.plain.filter(|plain| stretch.contains(plain)) {
            // The effect is there at the default too, but it does not reach its peak there.
            Some(plain) if self.knob.is_assumed_plain() => {
                Some(self.extent(if plain < self.peak { plain + 1..=last } else { first..=plain - 1 }))
            }
            Some(plain) if self.cases[plain].0.written.is_null() && !self.knob.is_size => None,
            _ => (stretch.clone().count() < self.len()).then(|| self.extent(stretch)),
        }
    }

    fn extent(&self, stretch: RangeInclusive<usize>) -> Extent {
        let notches: Vec<&Notch> = self.cases[stretch].iter().map(|(notch, _)| notch).collect();
        let mut numbers = notches.iter().filter_map(|notch| notch.number);
        match (numbers.next(), numbers.next_back()) {
            (Some(low), high) if notches.len() > 1 => {
                let (high, last) = (high.unwrap_or(low), notches[notches.len() - 1]);
                let is_lowest = self.knob.notches[0].number == Some(low) && low <= 1.0;
                Extent::Range {
                    ends: [low, high],
                    is_open: [is_lowest, last.written.is_null()],
                    reaches_highest: self
                        .knob
                        .notches
                        .iter()
                        .filter_map(|notch| notch.number)
                        .all(|other| other <= high),
                }
            }
            _ => Extent::Value(notches[0].written.clone()),
        }
    }

    /// Runs every place, and so also gives a surer stretch.
    pub fn curve(&self) -> Result<(Curve, RangeInclusive<usize>)> {
        let ratios = try_each(self.len(), |place| self.median_ratio(place))?;
        let is_inside = |place: &usize| self.is_inside(ratios[*place]);
        let first = (0..self.peak).rev().take_while(is_inside).last().unwrap_or(self.peak);
        let last = (self.peak + 1..self.len()).take_while(is_inside).last().unwrap_or(self.peak);

        let is_reversed = |place: usize| -self.sign.size_of(ratios[place]) > libm::log(NOTICEABLE);
        let places: Vec<usize> = (0..self.len()).collect();
        let runs = places.chunk_by(|a, b| is_reversed(*a) == is_reversed(*b));
        let reversed = runs.filter(|run| is_reversed(run[0]) && run.len() > 1).max_by_key(|run| run.len());

        let point = |place: usize| Some((self.cases[place].0.number?, ratios[place]));
        let inside: Vec<f64> = (first..=last).filter_map(point).map(|(value, _)| value).collect();
        let curve = Curve {
            key: self.key.clone(),
            points: (0..self.len()).filter_map(point).collect(),
            within: [inside[0], inside[inside.len() - 1]],
            reversal: reversed.map(|run| self.extent(run[0]..=run[run.len() - 1])),
        };
        Ok((curve, first..=last))
    }
}
