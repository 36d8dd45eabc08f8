//! From the plans of statements to where their time went, and to their times under each cure.
//!
//! `account` reads what a plan proves. `model` finds scenarios that give a scan's figures, and `prediction` runs them under
//! each of the `changes`. A `study` holds all that for one statement, and `cures` picks what is worth telling. The
//! `census` decides which statements of a log are studied.

pub mod account;
pub mod census;
pub mod changes;
pub mod cures;
pub mod model;
pub mod prediction;
pub mod premises;
pub mod server;
mod study;
pub mod turns;
mod user_keys;

pub use study::Study;
pub use user_keys::UserKeys;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::error::Result;
use crate::postgres::plan::{Plans, Statement};
use crate::scenario::Loader;
use census::Census;
use server::Servers;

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
    pub known: UserKeys,
    pub tried: UserKeys,
    pub loader: &'a Arc<Loader>,
    pub servers: Servers,
}

/// What a diagnosis is drawn from.
pub struct Findings<'a> {
    /// By the statement's number. A log has only those that were simulated, and the leaders of its first shapes.
    pub studies: BTreeMap<usize, Study<'a>>,
    /// The guesses at each simulated scan, as TOML. Scans are numbered from 1, among those that read a block.
    pub scenarios: Vec<(usize, Vec<String>)>,
    /// Only if the statements are answered together, as a log.
    pub census: Option<Census>,
}

/// A statement that is studied, with the number of its first scan that reads.
struct Chosen {
    statement: Statement,
    first_scan: usize,
}

/// Gives each statement with its number. The census has read the files, and has reported what is wrong with them.
pub fn for_each_statement(files: &[Plans], mut take: impl FnMut(usize, Statement) -> Result<()>) -> Result<()> {
    let mut numbers = 0..;
    let mut numbered = |statement| take(numbers.next().unwrap_or_default(), statement);
    files.iter().try_for_each(|file| file.for_each_statement(&mut Vec::new(), &mut numbered))
}

fn read_chosen(files: &[Plans], numbers: &BTreeSet<usize>) -> Result<BTreeMap<usize, Chosen>> {
    let (mut chosen, mut next_scan) = (BTreeMap::new(), 1);
    for_each_statement(files, |number, statement| {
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
pub fn diagnose<T>(
    files: &[Plans],
    census: Census,
    question: &Question,
    each_statement: bool,
    progress: &dyn Fn(usize, usize),
    conclude: impl FnOnce(Findings) -> T,
) -> Result<T> {
    let (shapes, statements) = (&census.shapes, census.statements);
    let is_log = statements > MOST_APART;
    let leaders = shapes.iter().map(|shape| &shape.statements[0]);
    let shown_in_full = if each_statement || !is_log { &shapes[..] } else { &[] };
    let others = shown_in_full.iter().flat_map(|shape| &shape.statements[1..]);
    let modelled_scans =
        leaders.clone().chain(others).flat_map(|member| (0..member.modelled_scans).map(|n| (member.number, n)));
    let modelled_scans: Vec<(usize, usize)> = modelled_scans.take(MOST_SIMULATED).collect();
    let mut numbers: BTreeSet<usize> = modelled_scans.iter().map(|(number, _)| *number).collect();
    if is_log {
        numbers.extend(leaders.take(SHAPES_SHOWN).map(|member| member.number));
    } else {
        numbers.extend(0..statements);
    }

    let chosen = read_chosen(files, &numbers)?;
    let mut studies = BTreeMap::new();
    for (number, chosen) in &chosen {
        studies.insert(*number, Study::new(&chosen.statement, question)?);
    }
    for (done, (number, modelled)) in modelled_scans.iter().enumerate() {
        progress(done, modelled_scans.len());
        let study = studies.get_mut(number).expect("its statement was chosen");
        study.simulate(study.modelled_scans().swap_remove(*modelled))?;
    }

    let mut scenarios = Vec::new();
    for (study, Chosen { statement, first_scan }) in studies.values().zip(chosen.values()) {
        for (number, scan) in (*first_scan..).zip(statement.reading_scans()) {
            let simulated = study.simulated.iter().find(|found| std::ptr::eq(found.modelled.node, scan));
            scenarios.extend(simulated.map(|found| (number, found.scenarios.clone())));
        }
    }
    Ok(conclude(Findings { studies, scenarios, census: is_log.then_some(census) }))
}
