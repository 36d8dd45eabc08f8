//! What a hunt has found.

use serde_json::{Value as Json, json};

use super::page::Page;
use crate::base::words::{time, times};
use crate::study::contest::{BASELINE, Contest, POLICY};
use crate::study::diagnosis;
use crate::study::hunt::Prey;

/// Whether other seeds give the same.
pub fn confirmation(prey: &Prey) -> String {
    let (least, most) = (prey.other_scores[0], prey.other_scores[prey.other_scores.len() - 1]);
    let range = format!("{} other seeds give {} to {}", prey.other_scores.len(), times(least), times(most));
    if prey.is_lucky() { format!("Warning: this hangs on one lucky seed; {range}.") } else { format!("{range}.") }
}

pub fn scenario(contest: &Contest, prey: &Prey) -> String {
    let name = format!("{} against {}", contest.name(POLICY), contest.name(BASELINE));
    let header =
        format!("# The first policy takes {} the time of the baseline.\n# {}\n", times(prey.ratio), confirmation(prey));
    format!("{header}{}", contest.scenario_text(&name, &prey.case))
}

pub fn page(contest: &Contest, prey: &Prey) -> Page {
    let mut page = Page::default();
    let [policy, baseline] = [POLICY, BASELINE].map(|side| contest.name(side));
    let [own, other] = [0, 1].map(|side| time(prey.metrics[side].elapsed_ms));
    let allowed = if prey.score < prey.ratio {
        format!(" With the allowance taken off, that is {}.", times(prey.score))
    } else {
        String::new()
    };
    let ratio = times(prey.ratio);
    page.paragraph(format!(
        "At worst, {policy} takes {ratio} the time of {baseline}: {own} against {other}.{allowed} {}",
        confirmation(prey)
    ));
    page.items(
        contest.distinct(2).map(|side| (contest.name(side).to_owned(), diagnosis::sentence(&prey.metrics[side], None))),
    );
    page.command(contest.command(&prey.case));
    page
}

pub fn json(contest: &Contest, prey: &Prey) -> Json {
    json!({
        "format": crate::store::FORMAT,
        "policy": contest.name(POLICY),
        "baseline": contest.name(BASELINE),
        "ratio": prey.ratio,
        "ratio_after_allowance": prey.score,
        "other_seeds": prey.other_scores,
        "lucky_seed": prey.is_lucky(),
        "elapsed_ms": prey.metrics[0].elapsed_ms,
        "baseline_elapsed_ms": prey.metrics[1].elapsed_ms,
        "scenario": prey.case,
        "command": super::page::shell_line(&contest.command(&prey.case)),
    })
}
