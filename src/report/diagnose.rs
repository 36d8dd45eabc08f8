//! What limited each scan of a plan, and what would help.

use super::page::{Page, Table};
use crate::base::words::{plural, time, times};
use crate::scenario::node::value_text;
use crate::study::diagnose::{Diagnosis, Prediction};

pub fn page(diagnoses: &[Diagnosis]) -> Page {
    let mut page = Page::default();
    if diagnoses.is_empty() {
        page.paragraph("No scan read a block, so no prefetching and no I/O setting would help.");
    }
    let mut slowest_first: Vec<&Diagnosis> = diagnoses.iter().collect();
    slowest_first.sort_by(|a, b| b.measured_ms.unwrap_or(0.0).total_cmp(&a.measured_ms.unwrap_or(0.0)));
    for diagnosis in slowest_first {
        let measured = diagnosis.measured_ms.map_or(String::new(), |ms| format!(": {}", time(ms)));
        page.heading(format!("{} ({}, line {}){measured}", diagnosis.node, diagnosis.file, diagnosis.line));
        page.items([("Limited by".into(), diagnosis.limited_by.clone())]);
        if let Some(measured) = diagnosis.measured_ms.filter(|_| !diagnosis.predictions.is_empty()) {
            if !diagnosis.anything_helps() {
                page.paragraph("Nothing here would clearly help: neither prefetching nor another I/O setting.");
            }
            let mut table = Table::new(["with", "time", "speed-up"], 1);
            table.rows.extend(diagnosis.predictions.iter().map(|prediction| {
                let (low, high) = (prediction.low_ms, prediction.high_ms);
                let speedup = format!("{} to {}", times(measured / high), times(measured / low));
                vec![remedy(diagnosis, prediction), format!("{} to {}", time(low), time(high)), speedup]
            }));
            page.table(table);
            let cases = plural(diagnosis.scenarios.len() as u64, "combination");
            page.paragraph(format!(
                "The ranges cover {cases} of layout, cache and machine that could have given this plan."
            ));
        }
        diagnosis.notes.iter().for_each(|note| page.paragraph(note));
    }
    page
}

fn remedy(diagnosis: &Diagnosis, prediction: &Prediction) -> String {
    let policy = match prediction.policy.as_str() {
        present if present == diagnosis.present_policy => prediction.params.is_empty().then_some("no change"),
        "pg19" if diagnosis.present_policy == "off" => Some("the patch"),
        "pg19" => Some("version 19"),
        other => Some(other),
    };
    let settings = prediction
        .params
        .iter()
        .map(|(key, value)| format!("{} = {}", key.trim_start_matches("postgres."), value_text(value)));
    policy.map(String::from).into_iter().chain(settings).collect::<Vec<_>>().join(", ")
}
