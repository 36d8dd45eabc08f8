//! What is said of a statement, or of a whole log: where the time went, what was waste, and what would help.

mod answer;
mod assumptions;
mod cure;
mod heap;
mod log;
mod notes;
mod page;
mod parts;
mod phases;
mod waste;

pub use page::{json, page};

use std::collections::BTreeMap;

use crate::study::diagnose::{Findings, Question};
use answer::Answer;
use log::Log;

pub struct Diagnosis {
    statements: usize,
    /// By the statement's number, for those that were studied.
    answers: BTreeMap<usize, Answer>,
    log: Option<Log>,
    /// The guesses at each simulated scan, by its number.
    pub scenarios: Vec<(usize, Vec<String>)>,
}

impl Diagnosis {
    pub fn of(Findings { studies, scenarios, census }: Findings, statements: usize, question: &Question) -> Self {
        Self {
            statements,
            answers: studies.iter().map(|(number, study)| (*number, Answer::of(study, question))).collect(),
            log: census.map(|census| Log::of(&studies, census, &question.tried)),
            scenarios,
        }
    }
}
