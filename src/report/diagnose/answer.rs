//! What is said of one statement.

use serde::Serialize;

use super::assumptions::{assumptions, turn_sentence};
use super::cure::Cure;
use super::heap::HeapReads;
use super::notes::{self, doubt, limit_of_trial};
use super::parts::{self, Part};
use super::waste;
use crate::scenario::OFF;
use crate::study::diagnose::changes::Kind;
use crate::study::diagnose::cures::{predictable_ms, shown_changes};
use crate::study::diagnose::server::NEWEST;
use crate::study::diagnose::turns::turns;
use crate::study::diagnose::{Question, Study, UserKeys};

#[derive(Serialize)]
pub struct Answer {
    pub file: String,
    pub line: u64,
    pub measured_ms: Option<f64>,
    pub blocks_read: f64,
    pub parts: Vec<Part>,
    pub cures: Vec<Cure>,
    pub notes: Vec<String>,
    /// Those of the notes that also hold for other statements of its server.
    #[serde(skip)]
    pub general_notes: Vec<String>,
    #[serde(skip)]
    pub is_predicted: bool,
    #[serde(skip)]
    pub text: Option<String>,
}

impl Answer {
    pub fn of(study: &Study, question: &Question) -> Self {
        let (statement, server) = (study.statement, &study.server);
        let heap_cause = |number: usize, blocks: f64, ms: f64| {
            let simulated = study.simulated(number);
            let scan = simulated.map_or(&statement.nodes[study.groups[number].0[0]], |found| found.modelled.node);
            let models = simulated.map_or(&[][..], |found| &found.prediction.models);
            HeapReads { scan, blocks, ms, models }.cause(statement, server)
        };
        let shown = shown_changes(study);
        let waste = waste::sentences(statement, &study.groups, &study.reads).into_iter();
        let read_less = waste.map(|sentence| Cure::new(Kind::ReadLess, sentence, Vec::new()));
        let cures: Vec<Cure> = shown.iter().map(|index| cure(study, *index, &question.tried)).collect();
        let is_predicted = predictable_ms(study).is_some();
        let turns = turns(study, &shown);
        let mut general_notes = Vec::from_iter(limit_of_trial(&question.tried));
        general_notes.extend(notes::general(study, &question.known));
        general_notes.extend((!study.simulated.is_empty() && is_predicted).then(|| assumptions(server, &turns)));
        let mut notes = Vec::from_iter(notes::refusal(study).or_else(|| doubt(study, &shown, &cures)));
        notes.extend(turns.iter().map(|turn| turn_sentence(turn, &cures[turn.shown])));
        notes.extend(general_notes.iter().cloned());
        Self {
            file: statement.file.clone(),
            line: statement.line,
            measured_ms: statement.elapsed_ms(),
            blocks_read: statement.blocks_read(),
            parts: parts::parts(statement, &study.groups, &study.reads, &heap_cause),
            cures: read_less.chain(cures).collect(),
            notes,
            general_notes,
            is_predicted,
            text: statement.text.clone(),
        }
    }
}

pub fn cure(study: &Study, index: usize, tried: &UserKeys) -> Cure {
    let (change, server) = (&study.changes[index], &study.server);
    let main_scan = study.simulated.first().map(|found| found.modelled.node);
    let own_policy = match main_scan {
        _ if change.kind == Kind::Plan => server.table_scan_policy(),
        Some(scan) => server.own_policy(scan, change.version),
        None => OFF,
    };
    let has_only_table_scans =
        main_scan.is_some() && study.simulated.iter().all(|found| !found.modelled.node.walks_an_index());
    let patch =
        if has_only_table_scans && server.version < NEWEST { "version 19, patched or not" } else { "the patch" };
    let label = change.label(server, patch);
    let cure = Cure {
        policy: change.policy.clone().unwrap_or(own_policy.into()),
        params: if change.kind == Kind::Try { tried.params.clone() } else { change.params(server) },
        ..Cure::new(change.kind, label, change.lines(server))
    };
    match predictable_ms(study) {
        Some(measured_ms) => cure.timed(measured_ms, study.added(index)),
        None => cure,
    }
}
