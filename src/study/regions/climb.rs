//! From a good case to its region's peak, and then to the plainest case that is as good.

use std::collections::HashSet;

use super::DISCARDED_COST;
use super::breed::Breeder;
use super::conditions::Conditions;
use super::knob::Knob;
use super::knobs::knobs_for;
use super::trial::{Bench, QueryKind, Sign, Trial};
use crate::base::error::Result;
use crate::base::random::Seed;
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

    /// Turns one knob at a time. Where none helps, it tries several at once, until `budget` block accesses are spent.
    /// Then it strips the case.
    pub fn peak(mut self, budget: u64, seed: Seed) -> Result<Trial> {
        let (random, given) = (seed.whole_generator(0), &self.bench.experiment.bare);
        let mut breeder = Breeder { random, conditions: self.conditions, given };
        while self.spent < budget {
            let mut has_gained = false;
            for knob in knobs_for(&self.best.case) {
                while self.spent < budget && self.step(knob)? {
                    has_gained = true;
                }
            }
            while self.spent < budget && !has_gained {
                let once = breeder.mutate(&self.best.case);
                has_gained = self.take_if_better(&breeder.mutate(&once))?;
                self.spent += DISCARDED_COST;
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
            has_gained |= self.take_if_better(&knob.turn(&self.best.case, notch))?;
        }
        Ok(has_gained)
    }

    fn take_if_better(&mut self, case: &Scenario) -> Result<bool> {
        let bar = (1.0 + LEAST_GAIN) * self.best.size(self.sign);
        Ok(QueryKind::of(case) == self.query
            && self.tried.insert(Trial::identity(case))
            && self.take_if_above(bar, case)?)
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

    /// Gives each key its plain value, and then the table its least size, if that keeps the effect. The settings go first,
    /// since they decide how ordinary the case is.
    fn strip(mut self) -> Result<Trial> {
        let bar = KEPT * self.best.size(self.sign);
        for knob in knobs_for(&self.best.case).iter().rev() {
            let own = knob.notch_of(&self.best.case);
            if let Some(plain) = knob.plain.filter(|plain| knob.applies_to(&self.best.case) && own != Some(*plain)) {
                self.take_if_above(bar, &knob.turn(&self.best.case, plain))?;
                self.conditions = self.best.conditions;
            }
        }
        if let Some(knob) = knobs_for(&self.best.case).iter().find(|knob| knob.is_table_size()) {
            while let Some(smaller) = knob.notch_of(&self.best.case)
                && smaller > 0
                && self.take_if_above(bar, &knob.turn(&self.best.case, smaller - 1))?
                && knob.notch_of(&self.best.case) == Some(smaller - 1)
            {}
        }
        Ok(self.best)
    }
}
