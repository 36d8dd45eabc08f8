//! What a hunt has found.

use serde_json::{Value as Json, json};

use super::page::{Page, shell_line};
use super::{attribution, coverage, regions};
use crate::base::format::{plural, times};
use crate::study::experiment::{Experiment, Side};
use crate::study::faults::Searched;
use crate::study::regions::{Region, Regions, Sign};

pub fn page(experiment: &Experiment, found: &Regions, searched: &Searched, are_saved: bool) -> Page {
    let mut page = Page::default();
    super::unrun::sentences(experiment).into_iter().for_each(|sentences| page.paragraph(sentences));
    let of_change =
        coverage::change_sentences(experiment, &experiment.coverage.of_change(), coverage::Reliance::None, usize::MAX);
    let of_code =
        coverage::search_sentence(searched).into_iter().chain(of_change).chain(coverage::cpu_sentence(experiment));
    let sentences: Vec<String> = of_code.collect();
    if !sentences.is_empty() {
        page.paragraph(sentences.join(" "));
    }
    page.items(coverage::file_items(experiment, searched));
    let [policy, baseline] = Side::COMPARED.map(|side| experiment.name(side));
    let Some(worst) = found.worst() else { return page };
    let ordinary = match found.largest(Sign::Loss) {
        _ if found.losses.is_empty() => " No loss of over 5% was found.".into(),
        _ if worst.counts_in_verdict() => String::new(),
        Some(loss) => {
            format!(" That case is contrived. At default or tuned settings the most is {}.", times(loss.ratio))
        }
        None => " That case is contrived. At default or tuned settings no loss of over 5% was found.".into(),
    };
    page.paragraph(format!(
        "In the worst case found, {policy} takes {} the time of {baseline}.{ordinary} The search tried over {}.",
        times(worst.ratio),
        plural(found.cases_tried, "case")
    ));
    if found.losses.is_empty() {
        page.command(experiment.command(worst.case()));
    }
    [Sign::Loss, Sign::Win].into_iter().for_each(|sign| regions::show(&mut page, experiment, found, sign, are_saved));
    page
}

pub fn worst_json(experiment: &Experiment, worst: &Region) -> Json {
    json!({
        "format": crate::store::FORMAT,
        "policy": experiment.name(Side::Policy),
        "baseline": experiment.name(Side::Baseline),
        "not_run": super::unrun::files(experiment),
        "ratio": worst.ratio,
        "ratio_after_allowance": worst.score,
        "conditions": worst.conditions().word(),
        "other_seeds": worst.other_seeds,
        "lucky_seed": worst.is_lucky(),
        "elapsed_ms": worst.measured[0].metrics.elapsed_ms,
        "baseline_elapsed_ms": worst.measured[1].metrics.elapsed_ms,
        "cause": attribution::sentences(&worst.cause),
        "scenario": worst.case().portable(),
        "command": shell_line(&experiment.command(worst.case())),
    })
}

/// The worst case, and all regions.
pub fn json(experiment: &Experiment, found: &Regions, searched: &Searched) -> Json {
    let mut json = found.worst().map_or(json!({}), |worst| worst_json(experiment, worst));
    json["cases_tried"] = found.cases_tried.into();
    json["regions"] = regions::all_json(experiment, found);
    coverage::add_json(&mut json, experiment, searched);
    json
}
