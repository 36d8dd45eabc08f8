//! What `tune` has found.

use serde_json::{Value as Json, json};

use super::page::{Page, TextTable};
use super::{hunt, regions};
use crate::base::format::{capitalized, plural, times};
use crate::store::seal::MARK;
use crate::study::experiment::{Experiment, Side};
use crate::study::regions::Sign;
use crate::study::tune::{Score, Tuning};

pub fn page(experiment: &Experiment, tuning: &Tuning) -> Page {
    let (mut page, best) = (Page::default(), &tuning.best.params);
    let [policy, baseline] = [Side::Policy, Side::Baseline].map(|side| experiment.name(side));
    super::unrun::sentences(experiment).into_iter().for_each(|sentences| page.paragraph(sentences));
    page.paragraph(match tuning.limit {
        None => format!("{policy} does best with {best}. Times are relative to those of {baseline}."),
        Some(limit) if tuning.meets_limit() => {
            format!("With no case found over {} the time of {baseline}, {policy} does best with {best}.", times(limit))
        }
        Some(limit) if tuning.best.worst() <= limit => {
            format!(
                "{policy} does best with {best}, but a held-out case then takes over {} the time of {baseline}.",
                times(limit)
            )
        }
        Some(limit) => {
            format!("No trial keeps every case within {} the time of {baseline}. The nearest has {best}.", times(limit))
        }
    });
    if tuning.best.score.geometric_mean > 0.995 {
        page.paragraph(format!("On average that is no faster than {baseline}."));
    }
    let summary = |score: &Score| {
        let Score { geometric_mean, worst, worst_case, cases } = score;
        format!(
            "{geometric_mean:.3}x over {}, and at worst {} in {worst_case}.",
            plural(*cases as u64, "case"),
            times(*worst)
        )
    };
    let held_out = tuning.held_out.as_ref().map_or("none, as the suite is too small.".into(), summary);
    page.items([("Tuned on".into(), summary(&tuning.best.score)), ("Held out".into(), held_out)]);
    if let Some(found) = &tuning.hunt {
        let hunted = match found.largest(Sign::Loss) {
            Some(loss) => format!("the largest loss at default or tuned settings is {}.", times(loss.ratio)),
            None => "no loss of over 5% at default or tuned settings.".into(),
        };
        let of_region = |named: regions::Named| {
            (capitalized(&named.name()), regions::headline(named.region, regions::Needs::Chief))
        };
        let largest_win = regions::named(found, Sign::Win).find(|named| named.region.counts_in_verdict());
        let listed = regions::named(found, Sign::Loss).chain(largest_win).map(of_region);
        page.items([("Hunted".into(), hunted)].into_iter().chain(listed));
        if let Some(loss) = found.largest(Sign::Loss) {
            page.command(tuning.tuned.command(loss.case()));
        }
    }
    let mut table = TextTable::new(["trial", "geometric mean", "worst", "worst hunted"], 1);
    table.rows.extend(tuning.trials.iter().map(|trial| {
        vec![
            trial.params.to_string(),
            format!("{:.3}x", trial.score.geometric_mean),
            times(trial.score.worst),
            trial.hunted.map_or(String::new(), times),
        ]
    }));
    page.table(table);
    page
}

pub fn json(experiment: &Experiment, tuning: &Tuning) -> Json {
    json!({
        "generator": MARK,
        "format": crate::store::FORMAT,
        "policy": experiment.name(Side::Policy),
        "baseline": experiment.name(Side::Baseline),
        "not_run": super::unrun::files(experiment),
        "best": tuning.best.params,
        "meets_limit": tuning.meets_limit() && (tuning.limit.is_none() || experiment.unrun_changes.is_empty()),
        "tuned_on": tuning.best.score,
        "held_out": tuning.held_out,
        "hunt": tuning.hunt.as_ref().and_then(|found| Some(hunt::worst_json(&tuning.tuned, found.worst()?))),
        "regions": tuning.hunt.as_ref().map_or(json!([]), |found| regions::all_json(&tuning.tuned, found)),
        "trials": tuning.trials,
    })
}
