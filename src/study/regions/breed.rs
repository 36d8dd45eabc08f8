//! New cases for the search: at random, or near those that it has kept.

use rand::{Rng, RngExt};

use super::conditions::Conditions;
use super::knob::Knob;
use super::knobs::knobs_for;
use crate::scenario::Scenario;

/// A knob is left as it is if this many draws all fall outside the conditions.
const DRAWS: usize = 4;

/// Makes cases whose conditions are at most as unusual as its own.
pub struct Breeder<'a, R> {
    pub random: R,
    pub conditions: Conditions,
    /// The keys that the user has set for every case.
    pub given: &'a Scenario,
}

impl<R: Rng> Breeder<'_, R> {
    pub fn random_case(&mut self, plain: &Scenario) -> Scenario {
        // Most contrived values lie on knobs of their own, which no everyday case turns.
        let least_chance = if self.conditions == Conditions::Contrived { 0.15 } else { 0.0 };
        let mut case = plain.clone();
        for knob in knobs_for(plain) {
            if self.random.random_bool(knob.chance.max(least_chance)) {
                self.try_to_turn(&mut case, knob, None);
            }
        }
        case
    }

    /// Turns one to four knobs, an ordered one mostly by a step or two.
    pub fn mutate(&mut self, parent: &Scenario) -> Scenario {
        let mut case = parent.clone();
        let mut turns = 1 + (0..3).take_while(|_| self.random.random_bool(0.5)).count();
        let knobs = knobs_for(parent);
        for _ in 0..knobs.len() {
            let knob = &knobs[self.random.random_range(0..knobs.len())];
            let near = if knob.is_ordered && self.random.random_bool(0.6) { knob.notch_of(&case) } else { None };
            turns -= usize::from(self.try_to_turn(&mut case, knob, near));
            if turns == 0 {
                break;
            }
        }
        case
    }

    /// Gives a case about a third of another's values.
    pub fn cross(&mut self, parent: &Scenario, other: &Scenario) -> Scenario {
        let mut case = parent.clone();
        for knob in knobs_for(parent) {
            if self.random.random_bool(0.35)
                && let Some(notch) = knob.notch_of(other)
                && knob.notch_of(&case).is_some_and(|own| own != notch)
            {
                case = self.within_conditions(knob.turn(&case, notch)).unwrap_or(case);
            }
        }
        case
    }

    fn within_conditions(&self, case: Scenario) -> Option<Scenario> {
        (Conditions::of(&case, self.given) <= self.conditions).then_some(case)
    }

    /// Answers whether it has changed the case.
    fn try_to_turn(&mut self, case: &mut Scenario, knob: &Knob, near: Option<usize>) -> bool {
        if !knob.applies_to(case) {
            return false;
        }
        let (own, notches) = (knob.notch_of(case), knob.notches.len());
        for _ in 0..DRAWS {
            let choices = near.map_or(0..notches, |near| near.saturating_sub(2)..notches.min(near + 3));
            let notch = self.random.random_range(choices);
            if let Some(turned) = self.within_conditions(knob.turn(case, notch)) {
                *case = turned;
                return own != Some(notch);
            }
        }
        false
    }
}
