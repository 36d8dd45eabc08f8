//! The plans of a file that cannot be used, and which of their faults the user is told of.

use crate::base::error::Error;

/// So many statements that are left out are named one by one.
const NAMED: usize = 10;

/// Marks the fault of what is surely a plan, and not some prose that quotes a node.
pub struct Damaged;

/// Marks the fault of a plan without actual figures. That is no fault beside plans that have run.
pub struct Estimated;

#[derive(Default)]
pub struct Faults {
    /// The first few, and the number of the others.
    named: Vec<String>,
    unnamed: usize,
    damaged_plans: usize,
    first_damaged: Option<Error>,
    first_estimated: Option<Error>,
    first_other: Option<Error>,
}

impl Faults {
    pub fn add(&mut self, fault: Error) {
        if fault.fact::<Estimated>().is_some() {
            self.first_estimated.get_or_insert(fault);
            return;
        }
        if self.named.len() < NAMED {
            self.named.push(fault.to_string());
        } else {
            self.unnamed += 1;
        }
        if fault.fact::<Damaged>().is_some() {
            self.damaged_plans += 1;
            self.first_damaged.get_or_insert(fault);
        } else {
            self.first_other.get_or_insert(fault);
        }
    }

    pub fn damaged_plans(&self) -> usize {
        self.damaged_plans
    }

    /// The one to name if the whole file is refused.
    pub fn gravest(self) -> Option<Error> {
        self.first_damaged.or(self.first_other).or(self.first_estimated)
    }

    /// What to say if the file's other statements are used.
    pub fn warnings(&self, file: &str) -> impl Iterator<Item = String> {
        let rest = (self.unnamed > 0).then(|| format!("{file}: {} more statements are left out", self.unnamed));
        self.named.iter().map(|fault| format!("{fault}. That statement is left out")).chain(rest)
    }
}
