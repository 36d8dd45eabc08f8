//! Where a statement's time went and what would help, or the same for a whole log.

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::Diagnosis;
use super::answer::Answer;
use super::cure::Cure;
use super::log::{Log, Refusal};
use crate::base::error::{Error, excerpt, printable};
use crate::base::format::{percent, plural, time, times};
use crate::postgres::plan::Plans;
use crate::report::page::{Page, TextTable};
use crate::store::FORMAT;
use crate::study::diagnose::census::Untimed;
use crate::study::diagnose::changes::Kind;
use crate::study::diagnose::cures::WORTHWHILE;
use crate::study::diagnose::{MOST_SIMULATED, Question, SHAPES_SHOWN, Study, for_each_statement};

/// Reads that were not simulated are mentioned if they take this share of a log's time.
const NOTABLE: f64 = 0.02;

pub fn page(diagnosis: &Diagnosis) -> Page {
    let mut page = Page::default();
    match &diagnosis.log {
        Some(log) => of_log(&mut page, log, diagnosis),
        None => diagnosis.answers.values().for_each(|answer| of_statement(&mut page, answer)),
    }
    page
}

/// The answers are worked out while they are written, so a long log's are never in memory together.
pub fn json<'a>(diagnosis: &'a Diagnosis, files: &'a [Plans], question: &'a Question) -> impl Serialize {
    #[derive(Serialize)]
    struct Whole<'a> {
        format: u64,
        statements: Answers<'a>,
        log: &'a Option<Log>,
    }
    Whole { format: FORMAT, statements: Answers { diagnosis, files, question }, log: &diagnosis.log }
}

struct Answers<'a> {
    diagnosis: &'a Diagnosis,
    files: &'a [Plans],
    question: &'a Question<'a>,
}

impl Serialize for Answers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut failure) = (serializer.serialize_seq(None)?, None);
        let written = for_each_statement(self.files, |number, statement| {
            let element = match self.diagnosis.answers.get(&number) {
                Some(answer) => list.serialize_element(answer),
                // A log has not kept this one, so it is worked out again.
                None => list.serialize_element(&Answer::of(&Study::new(&statement, self.question)?, self.question)),
            };
            element.map_err(|cause| Error::new(failure.insert(cause)))
        });
        written.map_err(|error| failure.unwrap_or_else(|| S::Error::custom(error)))?;
        list.end()
    }
}

fn sql_excerpt(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown: String = line.chars().take(180).collect();
    format!("{shown}{}", if shown.len() < line.len() { "…" } else { "" })
}

fn of_statement(page: &mut Page, answer: &Answer) {
    let measured = answer.measured_ms.map_or(String::new(), |ms| format!("{}, ", time(ms)));
    let blocks = plural(answer.blocks_read as u64, "block");
    page.heading(printable(&format!("{}, line {}: {measured}{blocks} read", answer.file, answer.line)));
    answer.text.iter().for_each(|text| page.paragraph(printable(&sql_excerpt(text))));
    page.items(answer.parts.iter().map(|part| {
        let share =
            answer.measured_ms.map_or(String::new(), |ms| format!("{} ({}), ", time(part.ms), percent(part.ms / ms)));
        (printable(&format!("{share}{}", part.node)), printable(&part.cause))
    }));
    let (read_less, simulated): (Vec<&Cure>, Vec<&Cure>) =
        answer.cures.iter().partition(|cure| cure.kind == Kind::ReadLess);
    page.items(read_less.iter().map(|cure| ("Read less".into(), printable(&cure.text))));
    match answer.measured_ms.filter(|_| answer.is_predicted) {
        _ if answer.blocks_read == 0.0 && answer.notes.is_empty() => page.paragraph(
            "No scan read a block, so no prefetching and no I/O setting would help. If the statement was slower \
             before, that run may have cached its data; explain it again when the cache is cold.",
        ),
        Some(measured_ms) if answer.blocks_read > 0.0 => cures(page, &simulated, measured_ms),
        _ => {}
    }
    notes(page, &answer.notes);
}

fn notes(page: &mut Page, notes: &[String]) {
    if !notes.is_empty() {
        page.paragraph(printable(&notes.join("\n")));
    }
}

fn cures(page: &mut Page, cures: &[&Cure], measured_ms: f64) {
    let is_within =
        |cure: &Cure, low: f64, high: f64| cure.likely_ms.is_some_and(|ms| (low..high).contains(&(ms / measured_ms)));
    if !cures.iter().any(|cure| is_within(cure, 0.0, WORTHWHILE)) {
        page.paragraph("Neither prefetching nor another I/O setting would clearly help.");
        // A row that only repeats the measured time would add nothing.
        let is_narrow = |cure: &Cure| cure.low_ms.zip(cure.high_ms).is_some_and(|(low, high)| high < 1.6 * low);
        if cures.iter().all(|cure| cure.kind == Kind::Patch && is_within(cure, 0.97, 1.03) && is_narrow(cure)) {
            return;
        }
    }
    let mut table = TextTable::new(["with", "likeliest", "speed-up", "range"], 1);
    // The patch does nothing for a table scan that version 19 does not.
    let repeats_upgrade = |cure: &Cure| {
        cures.iter().any(|other| {
            (other.kind, cure.kind) == (Kind::Upgrade, Kind::Patch)
                && other.likely_ms == cure.likely_ms
                && other.policy == cure.policy
        })
    };
    for cure in cures.iter().filter(|cure| !repeats_upgrade(cure)) {
        let Some(((likely, low), high)) = cure.likely_ms.zip(cure.low_ms).zip(cure.high_ms) else { continue };
        let range = format!("{} to {}", time(low), time(high));
        table.rows.push(vec![printable(&excerpt(&cure.label)), time(likely), times(measured_ms / likely), range]);
    }
    page.table(table);
    let helpful = cures.iter().filter(|cure| cure.kind == Kind::Setting || is_within(cure, 0.0, WORTHWHILE));
    let to_paste = |cure: &&Cure| format!("-- For {}:\n{}", printable(&excerpt(&cure.label)), cure.lines.join("\n"));
    let sql: Vec<String> = helpful.filter(|cure| !cure.lines.is_empty()).map(to_paste).collect();
    if !sql.is_empty() {
        page.code(sql.join("\n"));
    }
}

fn of_log(page: &mut Page, log: &Log, diagnosis: &Diagnosis) {
    let answers = &diagnosis.answers;
    let read_ms: f64 = log.shapes.iter().map(|shape| shape.read_ms).sum();
    let (statements, shapes) =
        (plural(diagnosis.statements as u64, "statement"), plural(log.shapes.len() as u64, "shape"));
    let totals = format!(": {}, with {} lost to reads", time(log.measured_ms), time(read_ms));
    page.heading(format!("{statements} of {shapes}{}", if log.measured_ms > 0.0 { &totals } else { "" }));
    for (number, shape) in (1..).zip(&log.shapes).take(SHAPES_SHOWN).filter(|(_, shape)| shape.read_ms > 0.0) {
        let first = &answers[&shape.statements[0].number];
        let runs = plural(shape.statements.len() as u64, "run");
        let name = format!("{number}. {} of {} in reads, {runs}", time(shape.read_ms), time(shape.measured_ms));
        let mut items = vec![(name, first.text.as_deref().map_or("Its SQL is not in the file.".into(), sql_excerpt))];
        let part = first.parts.iter().find(|part| part.blocks_read > 0.0 && !part.is_counted_elsewhere);
        items.extend(
            part.map(|part| (format!("   {}, line {}, {}", first.file, first.line, part.node), part.cause.clone())),
        );
        items.extend(own_cure(first).map(|text| ("   For this one".into(), text)));
        page.items(items.into_iter().map(|(name, text)| (printable(&name), printable(&text))));
    }
    let rest = log.shapes.get(SHAPES_SHOWN..).unwrap_or_default();
    if !rest.is_empty() {
        let lost = time(rest.iter().map(|shape| shape.read_ms).sum());
        page.paragraph(format!("The other {} lost {lost} to reads.", plural(rest.len() as u64, "shape")));
    }
    untimed(page, &log.untimed);
    // The leading statement's general notes stand for all.
    let general_notes = answers[&log.shapes[0].statements[0].number].general_notes.clone();
    if let Some(refusal) = log.refusal {
        page.paragraph(match refusal {
            Refusal::Untimed => {
                "Without those times nothing is predicted. Explain the statements again with TIMING ON."
            }
            Refusal::Unaccounted => {
                "The figures of the first shape's plan do not add up to its time, so nothing is predicted."
            }
            Refusal::Unmodelled => "Too much of the time is in reads that were not simulated, so nothing is predicted.",
        });
        return notes(page, &general_notes);
    }
    page.heading("The whole log's time");
    cures(page, &log.cures.iter().map(|found| &found.cure).collect::<Vec<_>>(), log.measured_ms);
    let harmful = log.cures.iter().filter(|found| !found.hurts.is_empty());
    let harms: Vec<(String, String)> = harmful
        .map(|found| {
            let harm = |(shape, factor): &(usize, f64)| {
                let line = log.shapes[*shape].leader.line;
                format!("shape {} (line {line}) would take {} as long", shape + 1, times(*factor))
            };
            let worst: Vec<String> = found.hurts.iter().take(2).map(harm).collect();
            let count = plural(found.hurts.len() as u64, "shape");
            (format!("With {}", found.cure.label), format!("{count} would be slower: {}.", worst.join(", and ")))
        })
        .collect();
    let mut remarks =
        Vec::from_iter(harms.is_empty().then(|| "None of these is likely to slow a shape down.".to_owned()));
    page.items(harms);
    if log.unmodelled_ms > NOTABLE * log.measured_ms {
        remarks.push(format!(
            "{} of reads are taken to stay as they are: they are not modelled, or lie beyond the {MOST_SIMULATED} scans that are simulated.",
            time(log.unmodelled_ms)
        ));
    }
    remarks.extend(general_notes);
    notes(page, &remarks);
}

fn untimed(page: &mut Page, untimed: &Untimed) {
    if untimed.statements > 0 {
        let statements = plural(untimed.statements as u64, "statement");
        let blocks = plural(untimed.blocks_read as u64, "block");
        page.paragraph(format!("The file has no times for {statements}, which read {blocks}."));
    }
}

/// The first cure that is this statement's alone.
fn own_cure(answer: &Answer) -> Option<String> {
    let cure = answer.cures.first().filter(|cure| cure.kind <= Kind::Plan)?;
    Some(match cure.likely_ms.zip(answer.measured_ms) {
        Some((likely, measured)) => {
            format!("With {} it would likely be {} as fast.", cure.label, times(measured / likely))
        }
        None => cure.text.clone(),
    })
}
