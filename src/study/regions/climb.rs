//! From a good case to its region's peak, and then to the plainest case that is as good.

use std::collections::HashSet;

use super::conditions::Conditions;
use super::knob::Knob;
use super::knobs::KNOBS;
use super::trial::{Bench, QueryKind, Sign, Trial};
use crate::base::error::Result;
use crate::scenario::Scenario;

/// A step must add this share to the size, so that the climb does not follow noise.
const LEAST_GAIN: f64 = 0.005;
/// A plainer case is taken if it keeps this share of the peak's size.
const KEPT: f64 = 0.97;

pub struct Climb<'a> {
    bench: &'a Bench<'a>,
    sign: Sign,
    /// It stays within these, and with its kind of query, so that two climbs do not end at one peak.
    conditions: Conditions,
    query: QueryKind,
    best: Trial,
    tried: HashSet<u64>,
    spent: u64,
}

impl<'a> Climb<'a> {
    pub fn from(start: Trial, sign: Sign, bench: &'a Bench) -> Self {
        let (conditions, query) = (start.conditions, QueryKind::of(&start.case));
        Self { bench, sign, conditions, query, tried: [Trial::identity(&start.case)].into(), best: start, spent: 0 }
    }

    /// Turns one knob at a time, until none helps or `budget` block accesses are spent. Then it strips the case.
    pub fn peak(mut self, budget: u64) -> Result<Trial> {
        let mut has_gained = true;
        while std::mem::take(&mut has_gained) {
            for knob in KNOBS.iter() {
                while self.spent < budget && self.step(knob)? {
                    has_gained = true;
                }
            }
        }
        self.strip()
    }

    fn step(&mut self, knob: &Knob) -> Result<bool> {
        if !knob.applies_to(&self.best.case) {
            return Ok(false);
        }
        let own = if knob.is_ordered { knob.notch_of(&self.best.case) } else { None };
        let mut has_gained = false;
        for notch in (0..knob.notches.len()).filter(|notch| own.is_none_or(|own| own.abs_diff(*notch) <= 2)) {
            let (case, bar) = (knob.turn(&self.best.case, notch), (1.0 + LEAST_GAIN) * self.best.size(self.sign));
            if QueryKind::of(&case) == self.query && self.tried.insert(Trial::identity(&case)) {
                has_gained |= self.take_if_above(bar, &case)?;
            }
        }
        Ok(has_gained)
    }

    fn take_if_above(&mut self, bar: f64, case: &Scenario) -> Result<bool> {
        let trial = self.bench.prepare(case).filter(|trial| trial.conditions <= self.conditions);
        let Some(mut trial) = trial else { return Ok(false) };
        let is_above = self.bench.beats(&mut trial, self.sign, bar)?;
        self.spent += trial.cost;
        if is_above {
            self.best = trial;
        }
        Ok(is_above)
    }

    /// Gives each key its plain value, and then each size its least, if that keeps the effect. The settings go first,
    /// since they decide how ordinary the case is.
    fn strip(mut self) -> Result<Trial> {
        let bar = KEPT * self.best.size(self.sign);
        for knob in KNOBS.iter().rev() {
            let own = knob.notch_of(&self.best.case);
            if let Some(plain) = knob.plain.filter(|plain| knob.applies_to(&self.best.case) && own != Some(*plain)) {
                self.take_if_above(bar, &knob.turn(&self.best.case, plain))?;
                self.conditions = self.best.conditions;
            }
        }
        for knob in KNOBS.iter().rev().filter(|knob| knob.is_size) {
            while let Some(smaller) = knob.notch_of(&self.best.case).filter(|own| Some(*own) != knob.plain)
                && smaller > 0
                && self.take_if_above(bar, &knob.turn(&self.best.case, smaller - 1))?
                && knob.notch_of(&self.best.case) == Some(smaller - 1)
            {}
        }
        Ok(self.best)
    }
}
