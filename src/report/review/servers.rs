//! What a review of whole servers adds: the groups that move, the plans, and the cases that cannot be judged.

use indexmap::IndexMap;

use crate::base::format::{plural, times};
use crate::report::page::Page;
use crate::report::server::{plan_of, show_plans, unmodelled_io};
use crate::study::experiment::Side;
use crate::study::regions::NOTICEABLE;
use crate::study::review::{Case, Review};
use crate::study::unmodelled;

/// A sentence names this many groups.
const NAMED: usize = 10;

/// Each group with the ratio that is furthest from 1.
pub fn groups_that_move(review: &Review) -> Option<String> {
    let size = |ratio: f64| ratio.max(1.0 / ratio);
    let mut groups: IndexMap<&str, f64> = IndexMap::new();
    for case in review.cases.iter().filter(|case| review.experiment.has_server() && size(case.confirmed()) > NOTICEABLE)
    {
        let furthest = groups.entry(&case.group).or_insert(1.0);
        if size(case.confirmed()) > size(*furthest) {
            *furthest = case.confirmed();
        }
    }
    groups.sort_by(|_, a, _, b| size(*b).total_cmp(&size(*a)));
    let named: Vec<String> =
        groups.iter().take(NAMED).map(|(group, ratio)| format!("{group} ({})", times(*ratio))).collect();
    let rest = match groups.len().saturating_sub(NAMED) {
        0 => "no other group".into(),
        more => plural(more as u64, "other group"),
    };
    (!named.is_empty()).then(|| format!(" It moves {}, and {rest}.", named.join(", ")))
}

fn has_other_plan(case: &&Case) -> bool {
    let [own, baseline] = Side::COMPARED.map(|side| &case.metrics[side]);
    case.scenario.statement.is_some() && plan_of(own) != plan_of(baseline)
}

/// What a reader must know beside the verdict. Each sentence has a space before it.
pub fn caveats(review: &Review) -> String {
    let mut text = String::new();
    let unjudged: Vec<&Case> = review.cases.iter().filter(|case| case.is_unjudged).collect();
    if let Some(case) = unjudged.first() {
        let [own, baseline] = Side::COMPARED.map(|side| {
            let counts = unmodelled_io(unmodelled::of(&case.metrics[side])).unwrap_or("none".into());
            format!("{} has {counts}", review.experiment.name(side))
        });
        text += &format!(
            " In {} the two differ much in writes, syncs or temporary files, which are not timed, so those are left \
             out. In {}, {own}; {baseline}.",
            plural(unjudged.len() as u64, "case"),
            case.label
        );
    }
    let replanned: Vec<&Case> = review.cases.iter().filter(has_other_plan).collect();
    text.extend(replanned.first().map(|case| {
        format!(" The two plans differ in {}, such as {}.", plural(replanned.len() as u64, "case"), case.label)
    }));
    text
}

/// The plans of the user's own statement, or else those of the first case in which they differ.
pub fn plans(page: &mut Page, review: &Review) {
    let of_own_statement = review.cases.first().filter(|_| review.experiment.bare.statement.is_some());
    if let Some(case) = review.cases.iter().find(has_other_plan).or(of_own_statement) {
        show_plans(page, Side::COMPARED.into_iter().map(|side| (review.experiment.name(side), &case.metrics[side])));
    }
}

/// For a review of one statement, what its first case does that takes no time.
pub fn untimed(review: &Review) -> Option<(String, String)> {
    let case = review.cases.first().filter(|_| review.experiment.bare.statement.is_some())?;
    let counts = unmodelled_io(unmodelled::of(case.own()))?;
    Some(("Counted but not timed".into(), format!("{counts}, in {}.", case.label)))
}
