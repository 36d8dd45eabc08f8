//! From the plans of statements to where their time went, and to their times under each cure.
//!
//! `account` reads what a plan proves. `model` finds scenarios that give a scan's figures, and `outlook` runs them under
//! each of the `changes`. A `study` holds all that for one statement, and `answer` and `log` say what follows. The
//! `census` decides which statements of a log are studied.

mod account;
mod answer;
mod census;
mod changes;
mod cures;
mod given;
mod heap;
mod log;
mod model;
mod outlook;
mod server;
mod study;

pub use answer::Answer;
pub use census::Census;
pub use changes::Kind;
pub use cures::{Cure, WORTHWHILE};
pub use given::Given;
pub use log::Log;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::error::{Result, Source};
use crate::import::plan::{self, Statement};
use crate::scenario::{Draft, Library};
use server::Servers;
use study::Study;

/// No more scans than this are simulated. Each takes some tenths of a second.
pub const MOST_SIMULATED: usize = 200;
/// More statements than this are answered together, as a log.
const MOST_APART: usize = 3;
/// A log's page describes this many shapes.
pub const SHAPES_SHOWN: usize = 6;

pub struct Question<'a> {
    /// The policies to predict.
    pub policies: &'a [String],
    /// What the user knows of the server, and what they would like to change.
    pub known: Given,
    pub tried: Given,
    pub library: &'a Arc<Library>,
    pub servers: Servers,
}

pub struct Diagnosis {
    pub statements: usize,
    /// By the statement's number. A log has only those that were simulated, and the leaders of its first shapes.
    pub answers: BTreeMap<usize, Answer>,
    /// The guesses at each simulated scan. Scans are numbered from 1, among those that read a block.
    pub scenarios: Vec<(usize, Vec<Draft>)>,
    pub log: Option<Log>,
}

/// A statement that is studied, with the number of its first scan that reads.
struct Chosen {
    statement: Statement,
    first_scan: usize,
}

/// Gives each statement with its number. The census has read the sources, and has reported what is wrong with them.
fn for_each_statement(sources: &[Source], mut take: impl FnMut(usize, Statement) -> Result<()>) -> Result<()> {
    let mut numbers = 0..;
    sources.iter().try_for_each(|source| {
        plan::for_each_statement(source, &mut Vec::new(), |statement| {
            take(numbers.next().unwrap_or_default(), statement)
        })
    })
}

fn read_chosen(sources: &[Source], numbers: &BTreeSet<usize>) -> Result<BTreeMap<usize, Chosen>> {
    let (mut chosen, mut next_scan) = (BTreeMap::new(), 1);
    for_each_statement(sources, |number, statement| {
        let first_scan = next_scan;
        next_scan += statement.reading_scans().count();
        if numbers.contains(&number) {
            chosen.insert(number, Chosen { statement, first_scan });
        }
        Ok(())
    })?;
    Ok(chosen)
}

/// A log's page needs only the first statement of each shape, and `each_statement` asks for the others too. `progress`
/// gets the scans that are simulated, and the number that will be.
pub fn diagnose(
    sources: &[Source],
    census: Census,
    question: &Question,
    each_statement: bool,
    progress: &dyn Fn(usize, usize),
) -> Result<Diagnosis> {
    let Census { shapes, statements, .. } = census;
    let is_log = statements > MOST_APART;
    let leaders = shapes.iter().map(|shape| &shape.statements[0]);
    let others = shapes.iter().filter(|_| each_statement || !is_log).flat_map(|shape| &shape.statements[1..]);
    let subjects = leaders.clone().chain(others).flat_map(|member| (0..member.subjects).map(|n| (member.number, n)));
    let subjects: Vec<(usize, usize)> = subjects.take(MOST_SIMULATED).collect();
    let mut numbers: BTreeSet<usize> = subjects.iter().map(|(number, _)| *number).collect();
    if is_log {
        numbers.extend(leaders.take(SHAPES_SHOWN).map(|member| member.number));
    } else {
        numbers.extend(0..statements);
    }

    let chosen = read_chosen(sources, &numbers)?;
    let mut studies = BTreeMap::new();
    for (number, chosen) in &chosen {
        studies.insert(*number, Study::new(&chosen.statement, question)?);
    }
    for (done, (number, subject)) in subjects.iter().enumerate() {
        progress(done, subjects.len());
        let study = studies.get_mut(number).expect("its statement was chosen");
        study.simulate(study.subjects().swap_remove(*subject))?;
    }

    let mut scenarios = Vec::new();
    for (study, Chosen { statement, first_scan }) in studies.values().zip(chosen.values()) {
        for (number, scan) in (*first_scan..).zip(statement.reading_scans()) {
            let simulated = study.simulated.iter().find(|found| std::ptr::eq(found.subject.node, scan));
            scenarios.extend(simulated.map(|found| (number, found.scenarios.clone())));
        }
    }
    Ok(Diagnosis {
        statements,
        answers: studies.iter().map(|(number, study)| (*number, Answer::of(study, question))).collect(),
        scenarios,
        log: is_log.then(|| Log::of(&studies, shapes, &question.tried)),
    })
}

impl Diagnosis {
    /// Gives the answer for every statement in turn. Those that a log has not kept are worked out again.
    pub fn for_each_answer(
        &self,
        sources: &[Source],
        question: &Question,
        mut take: impl FnMut(&Answer) -> Result<()>,
    ) -> Result<()> {
        for_each_statement(sources, |number, statement| match self.answers.get(&number) {
            Some(answer) => take(answer),
            None => take(&Answer::of(&Study::new(&statement, question)?, question)),
        })
    }
}
