//! What a hunt has found.

use serde_json::{Value as Json, json};

use super::causes;
use super::page::Page;
use crate::base::format::{time, times};
use crate::study::experiment::{Experiment, Scripts, Side};
use crate::study::hunt::{WorstCase, label};

/// The worst case is saved under this name.
pub const FILE: &str = "worst.toml";

/// Whether other seeds give the same.
pub fn confirmation(worst: &WorstCase) -> String {
    let (least, most) = (worst.other_scores[0], worst.other_scores[worst.other_scores.len() - 1]);
    let range = format!("{} other seeds give {} to {}", worst.other_scores.len(), times(least), times(most));
    if worst.is_lucky() { format!("Warning: this hangs on one lucky seed; {range}.") } else { format!("{range}.") }
}

pub fn scenario(experiment: &Experiment, worst: &WorstCase, scripts: Scripts) -> String {
    let header = format!(
        "# The first policy takes {} the time of the baseline.\n# {}\n",
        times(worst.ratio),
        confirmation(worst)
    );
    header + experiment.scenario_text(&label(&worst.case), &worst.case, scripts).as_str()
}

pub fn page(experiment: &Experiment, worst: &WorstCase) -> Page {
    let mut page = Page::default();
    super::unrun::sentences(experiment).into_iter().for_each(|sentences| page.paragraph(sentences));
    let [policy, baseline] = [Side::Policy, Side::Baseline].map(|side| experiment.name(side));
    let [own, other] = [&worst.policy, &worst.baseline].map(|measured| time(measured.metrics.elapsed_ms));
    let allowed = if worst.score < worst.ratio {
        format!(" With the allowance taken off, that is {}.", times(worst.score))
    } else {
        String::new()
    };
    let ratio = times(worst.ratio);
    page.paragraph(format!(
        "In the worst case found, {policy} takes {ratio} the time of {baseline}: {own} against {other}.{allowed} {}",
        confirmation(worst)
    ));
    page.items(
        experiment
            .compared()
            .zip([&worst.policy, &worst.baseline])
            .map(|(side, measured)| (experiment.name(side).to_owned(), causes::sentence(measured.into()))),
    );
    page.command(experiment.command(&worst.case));
    page
}

pub fn json(experiment: &Experiment, worst: &WorstCase) -> Json {
    json!({
        "format": crate::store::FORMAT,
        "policy": experiment.name(Side::Policy),
        "baseline": experiment.name(Side::Baseline),
        "not_run": super::unrun::files(experiment),
        "ratio": worst.ratio,
        "ratio_after_allowance": worst.score,
        "other_seeds": worst.other_scores,
        "lucky_seed": worst.is_lucky(),
        "elapsed_ms": worst.policy.metrics.elapsed_ms,
        "baseline_elapsed_ms": worst.baseline.metrics.elapsed_ms,
        "scenario": worst.case.portable(),
        "command": super::page::shell_line(&experiment.command(&worst.case)),
    })
}
