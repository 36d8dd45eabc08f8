//! What is said of one statement.

use serde::Serialize;

use super::Question;
use super::account::parts::{self, Part};
use super::account::waste;
use super::changes::{Change, Kind};
use super::cures::{self, Cure};
use super::given::Given;
use super::heap::HeapReads;
use super::server::NEWEST;
use super::study::Study;
use crate::base::words::time;
use crate::engine::config::Postgres;
use crate::scenario::policies::OFF;

/// A range with ends this far apart is explained.
const WIDE: f64 = 2.5;
/// Scans that were not simulated are mentioned if their reads take this share of the time. With no other scan simulated,
/// or at the second share, the statement gets no prediction.
const NOTABLY_UNMODELLED: f64 = 0.1;
const MOSTLY_UNMODELLED: f64 = 0.5;

#[derive(Serialize)]
pub struct Answer {
    pub file: String,
    pub line: u64,
    pub measured_ms: Option<f64>,
    pub blocks_read: f64,
    pub parts: Vec<Part>,
    pub cures: Vec<Cure>,
    pub notes: Vec<String>,
    /// The note that explains the widest range, which is also among the others.
    #[serde(skip)]
    pub doubt: Option<String>,
    #[serde(skip)]
    pub text: Option<String>,
}

impl Answer {
    pub fn of(study: &Study, question: &Question) -> Self {
        let (statement, server) = (study.statement, &study.server);
        let heap_cause = |number: usize, blocks: f64, ms: f64| {
            let simulated = study.simulated(number);
            let scan = simulated.map_or(&statement.nodes[study.groups[number].0[0]], |found| found.subject.node);
            let models = simulated.map_or(&[][..], |found| &found.outlook.models);
            HeapReads { scan, blocks, ms, models }.cause(statement, server)
        };
        let shown = shown_changes(study);
        let waste = waste::sentences(statement, &study.groups, &study.reads).into_iter();
        let read_less = waste.map(|sentence| Cure::new(Kind::ReadLess, sentence, Vec::new()));
        let cures: Vec<Cure> = shown.iter().map(|place| cure(study, *place, &question.tried)).collect();
        let doubt = doubt(study, &shown, &cures);
        let notes =
            doubt.iter().cloned().chain(limit_of_trial(&question.tried)).chain(notes(study, &question.known)).collect();
        Self {
            file: statement.file.clone(),
            line: statement.line,
            measured_ms: statement.elapsed_ms,
            blocks_read: statement.blocks_read(),
            parts: parts::parts(statement, &study.groups, &study.reads, &heap_cause),
            cures: read_less.chain(cures).collect(),
            notes,
            doubt,
            text: statement.text.clone(),
        }
    }
}

/// The statement's time, if enough of it is modelled for a prediction.
pub fn predictable_ms(study: &Study) -> Option<f64> {
    let most = if study.simulated.is_empty() { NOTABLY_UNMODELLED } else { MOSTLY_UNMODELLED };
    study.statement.elapsed_ms.filter(|elapsed_ms| study.unmodelled_ms() <= most * elapsed_ms)
}

fn shown_changes(study: &Study) -> Vec<usize> {
    let share = |place: usize| predictable_ms(study).map_or(1.0, |ms| 1.0 + study.added(place).likely / ms);
    let shares: Vec<f64> = (0..study.changes.len()).map(share).collect();
    // Version 18 is the first whose table scans have reads under way, so an older server always gets its figure.
    let has_table_scan = study.simulated.iter().any(|found| !found.subject.node.walks_an_index());
    let is_wanted = |change: &Change| match change.kind {
        Kind::Patch | Kind::Try => change.tunings.is_empty(),
        Kind::Upgrade => change.tunings.is_empty() && change.version == 18 && has_table_scan,
        _ => false,
    };
    cures::worthwhile(&study.changes, &shares, is_wanted)
}

pub fn cure(study: &Study, place: usize, tried: &Given) -> Cure {
    let (change, server) = (&study.changes[place], &study.server);
    let main_scan = study.simulated.first().map(|found| found.subject.node);
    let own_policy = match main_scan.filter(|_| change.kind != Kind::Plan) {
        Some(scan) => server.own_policy(scan, change.version),
        None if change.kind == Kind::Plan => server.table_scan_policy(),
        None => OFF,
    };
    let has_only_table_scans =
        main_scan.is_some() && study.simulated.iter().all(|found| !found.subject.node.walks_an_index());
    let patch =
        if has_only_table_scans && server.version < NEWEST { "version 19, patched or not" } else { "the patch" };
    let label = change.label(server, patch);
    let cure = Cure {
        policy: change.policy.clone().unwrap_or(own_policy.into()),
        params: if change.kind == Kind::Try { tried.params.clone() } else { change.params(server) },
        ..Cure::new(change.kind, label, change.lines(server))
    };
    match predictable_ms(study) {
        Some(measured_ms) => cure.timed(measured_ms, study.added(place)),
        None => cure,
    }
}

/// Explains the widest range, if that is wide.
fn doubt(study: &Study, shown: &[usize], cures: &[Cure]) -> Option<String> {
    let widths = shown.iter().zip(cures).filter_map(|(place, cure)| Some((*place, cure, cure.high_ms? / cure.low_ms?)));
    let (place, cure, _) = widths.filter(|(.., width)| *width >= WIDE).max_by(|a, b| a.2.total_cmp(&b.2))?;
    let outlooks = study.simulated.iter().map(|found| &found.outlook);
    let width = |outlook: &super::outlook::Outlook| outlook.added(place).high - outlook.added(place).low;
    let doubt = outlooks.max_by(|a, b| width(a).total_cmp(&width(b)))?.doubt(place)?;
    Some(format!("The range for {} {doubt}", cure.label))
}

fn limit_of_trial(tried: &Given) -> Option<String> {
    let note = "A change of shared_buffers is not predicted to change what is cached, since a plan cannot show that. Only \
                its limit on pins is simulated.";
    tried.keys.has(Postgres::shared_buffers).then(|| note.into())
}

/// What the answer rests on, and what it leaves out.
pub fn notes(study: &Study, known: &Given) -> Vec<String> {
    let statement = study.statement;
    let mut notes = Vec::new();
    if statement.blocks_read() == 0.0 {
        return notes;
    }
    if statement.elapsed_ms.is_none() {
        return vec!["The plan has no times, so nothing can be predicted. Explain it again with TIMING ON.".into()];
    }
    notes.extend(contradiction(study, known));
    for subject in &study.unfitted {
        notes.push(format!(
            "No table that can be simulated gives the figures of the {}, so no change to it is predicted. `capture --query` \
             takes the real table.",
            subject.node.title()
        ));
    }
    if predictable_ms(study).is_some_and(|ms| study.unmodelled_ms() > NOTABLY_UNMODELLED * ms) {
        notes.push(format!(
            "{} of reads were not simulated, and are taken to stay as they are.",
            time(study.unmodelled_ms())
        ));
    }
    if study.simulated.iter().any(|found| found.subject.node.orders_by_distance) {
        notes.push(
            "The index with `Order By` is no B-tree. It is simulated as one, as its rows came at an even pace.".into(),
        );
    }
    if !statement.has_io_timings {
        notes.push(
            "The plan does not say how long its reads took, so their times are only probable. Set track_io_timing = on.".into(),
        );
    }
    if !statement.times_are_exact() {
        notes.push("The nodes have no times, so each one's share is estimated from its rows and buffers.".into());
    }
    notes.extend((!study.simulated.is_empty()).then(|| study.server.assumptions()));
    notes
}

fn contradiction(study: &Study, known: &Given) -> Option<String> {
    let (latency_ms, found) = known.latency_ms.zip(study.simulated.first())?;
    let (subject, likeliest) = (&found.subject, found.outlook.models.first()?);
    found.outlook.models.iter().all(|model| !model.is_plain_device).then(|| {
        format!(
            "The plan's reads took {} each, which contradicts the {} of the machine that you named. So they are taken to \
             have come from {}.",
            time(subject.block_ms()),
            time(latency_ms),
            likeliest.storage
        )
    })
}
