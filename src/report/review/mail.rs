//! The review as a mail that a list would read: the verdict, the cases that decide it, and how to check them.

use super::{case_sentences, code_of, hunt_weight, summary, title, worst_against_off};
use crate::base::error::excerpt;
use crate::base::format::capitalized;
use crate::report::hunt;
use crate::report::page::Page;
use crate::study::experiment::Side;
use crate::study::review::{Change, Highlight, Review};

pub const WIDTH: usize = 72;
const MOST_LINES: usize = 80;
/// A longer script or patch is only attached.
const SHORT_CODE: usize = 12;
const TOPICS: [&str; 8] = [
    "cached and short queries",
    "depth",
    "thresholds",
    "early stops",
    "the kernel's read-ahead",
    "changes of phase",
    "I/O methods and costs",
    "other backends",
];

/// What a mail has room for.
#[derive(Clone, Copy)]
struct Room {
    /// The wins, and the losses of the suite.
    cases: usize,
    figures_of_questions: bool,
    code: bool,
    /// Texts that the user gave are shown whole.
    long_texts: bool,
}

const ROOMS: [Room; 5] = [
    Room { cases: 2, figures_of_questions: true, code: true, long_texts: true },
    Room { cases: 1, figures_of_questions: true, code: true, long_texts: true },
    Room { cases: 1, figures_of_questions: false, code: true, long_texts: true },
    Room { cases: 1, figures_of_questions: false, code: false, long_texts: true },
    Room { cases: 1, figures_of_questions: false, code: false, long_texts: false },
];

/// The fullest form that fits.
pub fn page(review: &Review) -> Page {
    let fits = |page: &Page| page.text(WIDTH).lines().count() < MOST_LINES;
    ROOMS.iter().map(|room| within(review, *room)).find(fits).unwrap_or_else(|| within(review, ROOMS[ROOMS.len() - 1]))
}

pub fn text(review: &Review) -> String {
    page(review).text(WIDTH)
}

fn within(review: &Review, room: Room) -> Page {
    let shortened = |text: &str| if room.long_texts { text.to_owned() } else { excerpt(text) };
    let mut page = Page::default();
    page.heading(title(review));
    page.paragraph(summary(review));
    page.items([("The change".into(), shortened(&super::difference::sentences(&review.experiment)))]);
    let code = code_of(review);
    if room.code && (1..=SHORT_CODE).contains(&code.lines().count()) {
        page.code(code);
    }

    let described =
        |file: &str, case: &Highlight| format!("{} ({file}). {}", shortened(&case.label), case_sentences(review, case));
    let mut cases = Vec::new();
    for (name, kind) in [("Best", "win"), ("Worst", "loss")] {
        let mut saved = review.saved_cases().filter(|(file, _)| file.starts_with(kind)).take(room.cases);
        cases.extend(saved.next().map(|(file, case)| (name.to_owned(), described(&file, case))));
        let counted = saved.filter(|(_, case)| case.counts_in_verdict());
        cases.extend(counted.map(|(file, case)| (format!("{name} of another kind"), described(&file, case))));
    }
    cases.extend(review.hunt.as_ref().map(|_| match review.hunted_loss() {
        Some((case, loss)) => ("Hunted".into(), format!("{} {}", described(hunt::FILE, case), hunt_weight(loss))),
        None => ("A short hunt".into(), "found no loss that holds under other seeds.".into()),
    }));
    cases.extend(worst_against_off(review).map(|text| ("Against no prefetching".into(), text)));
    page.items(cases);
    if review.verdict() != Change::Untested {
        page.items(questions(review, room));
    }
    how_to_check(&mut page, review);
    page
}

/// Questions with nothing to report share a line.
fn questions(review: &Review, room: Room) -> Vec<(String, String)> {
    let asked: Vec<_> =
        TOPICS.into_iter().zip(super::answers(review)).filter(|(_, answer)| answer.outcome.is_some()).collect();
    let line =
        |name: String, topics: Vec<&str>| (!topics.is_empty()).then(|| (name, format!("{}.", topics.join(", "))));
    let with = |change: Change| {
        asked.iter().filter(|(_, answer)| answer.outcome == Some(change)).map(|(topic, _)| *topic).collect()
    };
    let mut lines: Vec<(String, String)> = match room.figures_of_questions {
        true => {
            let changed = asked.iter().filter(|(_, answer)| answer.outcome != Some(Change::Same));
            changed
                .map(|(topic, answer)| (capitalized(topic), format!("{}. {}", answer.change, answer.effect)))
                .collect()
        }
        false => [("Better for", Change::Better), ("A trade-off for", Change::TradeOff), ("Worse for", Change::Worse)]
            .into_iter()
            .filter_map(|(name, change)| line(name.into(), with(change)))
            .collect(),
    };
    lines.extend(line("No change for".into(), with(Change::Same)));
    let baseline = excerpt(review.experiment.name(Side::Baseline));
    for (passed, name) in
        [(false, format!("A weakness that {baseline} lacks")), (true, format!("It mends a weakness of {baseline}"))]
    {
        let differing = asked.iter().filter(|(_, answer)| answer.passed == passed && answer.baseline_passed != passed);
        lines.extend(line(name, differing.map(|(topic, _)| *topic).collect()));
    }
    lines
}

fn how_to_check(page: &mut Page, review: &Review) {
    let attached: Vec<&str> = review.experiment.scripts().map(|(file, _)| file).chain(review.patch_file()).collect();
    let code = if attached.is_empty() { String::new() } else { format!(", with {}", attached.join(" and ")) };
    let simulated = format!("These are simulated results, from prefetchsim {}.", env!("CARGO_PKG_VERSION"));
    let hunted = review.hunted_loss().map(|(case, _)| (hunt::FILE.to_owned(), case));
    let mut cases: Vec<_> = review.saved_cases().filter(|(file, _)| file.ends_with("-1.toml")).chain(hunted).collect();
    // The largest loss is the case that a reader will want to check.
    cases.sort_by(|a, b| b.1.ratio.total_cmp(&a.1.ratio));
    let Some((first, _)) = cases.first() else { return page.paragraph(simulated) };
    let real = cases.iter().find_map(|(file, case)| Some((file, case.confirmation.as_ref().ok()?)));
    let timing = if real.is_some() { ", and the second times one on servers that you have built" } else { "" };
    page.paragraph(format!(
        "{simulated} The cases are attached{code}; review.html has the detail. {} simulates a case again{timing}.",
        if real.is_some() { "The first command" } else { "This command" }
    ));
    page.command(review.experiment.saved_case_command(first));
    if let Some((file, real)) = real {
        page.command([vec!["prefetchsim".into(), "measure".into(), file.clone()], real.arguments.clone()].concat());
    }
}
