//! From the plans of statements to where their time went, and to their times under each cure.
//!
//! `account` reads what a plan proves. `model` finds scenarios that give a scan's figures, and `outlook` runs them under
//! each of the `changes`. A `study` holds all that for one statement, and `answer`, `scans` and `log` say what follows.

mod account;
mod answer;
mod changes;
mod cures;
mod given;
mod heap;
mod log;
mod model;
mod outlook;
mod scans;
mod server;
mod study;

pub use answer::Answer;
pub use changes::Kind;
pub use cures::{Cure, WORTHWHILE};
pub use given::Given;
pub use log::Log;

use std::sync::Arc;

use serde::Serialize;

use crate::base::error::Result;
use crate::import::plan::Statement;
use crate::scenario::Library;
use scans::ScanDiagnosis;
use study::Study;

/// No more scans than this are simulated. Each takes some tenths of a second.
pub const MOST_SIMULATED: usize = 200;
/// More statements than this are answered together, as a log.
const MOST_APART: usize = 3;

pub struct Question<'a> {
    /// The policies to predict.
    pub policies: &'a [String],
    /// What the user knows of the server, and what they would like to change.
    pub known: Given,
    pub tried: Given,
    pub library: &'a Arc<Library>,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub statements: Vec<Answer>,
    pub scans: Vec<ScanDiagnosis>,
    pub log: Option<Log>,
}

/// There must be a statement. A log's page needs only the first of each shape, and `each_statement` asks for the others
/// too. `progress` gets the scans that are simulated, and the number that will be.
pub fn diagnose(
    statements: &[Statement],
    question: &Question,
    each_statement: bool,
    progress: &dyn Fn(usize, usize),
) -> Result<Diagnosis> {
    let mut studies: Vec<Study> =
        statements.iter().map(|statement| Study::new(statement, question)).collect::<Result<_>>()?;
    let (shapes, is_log) = (log::shapes(&studies), statements.len() > MOST_APART);
    let firsts = shapes.iter().map(|shape| shape.statements[0]);
    let others = shapes.iter().flat_map(|shape| &shape.statements[1..]).copied().filter(|_| each_statement || !is_log);
    let subjects = firsts
        .chain(others)
        .flat_map(|place| studies[place].subjects().into_iter().map(move |subject| (place, subject)));
    let subjects: Vec<_> = subjects.take(MOST_SIMULATED).collect();
    let count = subjects.len();
    for (done, (place, subject)) in subjects.into_iter().enumerate() {
        progress(done, count);
        studies[place].simulate(subject)?;
    }
    Ok(Diagnosis {
        statements: studies.iter().map(|study| Answer::of(study, question)).collect(),
        scans: studies.iter().flat_map(|study| scans::of(study, &answer::notes(study, &question.known))).collect(),
        log: is_log.then(|| Log::of(&studies, shapes, &question.tried)),
    })
}
