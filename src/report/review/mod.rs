//! A design review as a mail, as JSON and as one self-contained page.

mod html;

pub use html::html;

use serde_json::{Value as Json, json};

use super::hunt;
use super::page::{Page, Table, shell_line};
use super::plot;
use crate::base::error::printable;
use crate::base::words::{capitalized, time, times};
use crate::store::outputs::{MARK, text_with_checksum};
use crate::study::experiment::Side;
use crate::study::review::{Case, Change, Highlight, Review, SERIOUS};

const MAIL_WIDTH: usize = 72;
/// A longer script goes to the end, so that the mail's first lines stay enough to decide on.
const SHORT_SCRIPT: usize = 7;
const SHORT_PATCH: usize = 20;

fn title(review: &Review) -> String {
    format!(
        "Design review: {} against {}",
        review.experiment.name(Side::Policy),
        review.experiment.name(Side::Baseline)
    )
}

fn summary(review: &Review) -> String {
    let (ratios, [standing, ..]) = (review.ratios(), review.standings());
    let verdict = match review.verdict() {
        Change::Better => "better",
        Change::Worse => "worse",
        Change::TradeOff => "a trade-off",
        Change::Same => "the same",
    };
    let others = review.answers.last().filter(|answer| ["worse", "trade-off"].contains(&answer.change));
    let others = others.map_or("", |_| " It also slows other backends in some cases.");
    let hunted = review.hunted_loss().filter(|loss| review.verdict() == Change::Better && loss.ratio > SERIOUS);
    let hunted = hunted
        .map_or(String::new(), |loss| format!(" Outside the suite, a hunt found a case at {}.", times(loss.ratio)));
    format!(
        "Verdict: {verdict}. {} The mean is {} the time of {}.{others}{hunted}",
        ratios.sentence(),
        times(standing.geometric_mean),
        standing.against
    )
}

fn seeds(highlight: &Highlight) -> String {
    let range = highlight.other_seeds.first().zip(highlight.other_seeds.last()).filter(|_| highlight.ratio > 1.0);
    range.map_or(String::new(), |(least, most)| {
        let mut ends = vec![times(*least), times(*most)];
        ends.dedup();
        format!(" It holds under {} other seeds, at {}.", highlight.other_seeds.len(), ends.join(" to "))
    })
}

/// Pictures are drawn only for HTML.
pub fn page(review: &Review) -> Page {
    let mut page = Page::default();
    page.heading(title(review));
    page.paragraph(summary(review));
    page.items([("The change".into(), review.difference.words.clone())]);
    page.items(review.difference.warnings.iter().map(|warning| ("Warning".into(), format!("{warning}."))));
    let patch = review.difference.patch.as_deref().unwrap_or_default();
    if (1..=SHORT_PATCH).contains(&patch.lines().count()) {
        page.code(patch.into());
    }
    let script = review.difference.script.as_deref().unwrap_or_default();
    let code: Vec<&str> =
        script.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("//")).collect();
    if (1..=SHORT_SCRIPT).contains(&code.len()) {
        page.code(code.join("\n"));
    }
    page.picture(plot::cases_by_group(&review.cases, review.experiment.name(Side::Baseline)));
    let extreme = |name: &str, case: Option<&Highlight>| {
        case.map(|case| (name.to_owned(), format!("{} in {}.{}", times(case.ratio), case.label, seeds(case))))
    };
    let hunted = review.hunt.as_ref().map(|_| match review.hunted_loss() {
        Some(loss) => ("A short hunt".into(), format!("found {}.{}", times(loss.ratio), seeds(loss))),
        None => ("A short hunt".into(), "found no loss that holds under other seeds.".into()),
    });
    page.items(
        [extreme("Best", review.wins.first()), extreme("Worst", review.losses.first()), hunted].into_iter().flatten(),
    );

    let losses: Vec<&Highlight> = review.losses.iter().chain(review.hunted_loss()).collect();
    for (heading, highlights) in [("Where it helps", review.wins.iter().collect()), ("Where it hurts", losses)] {
        page.heading(heading);
        if highlights.is_empty() {
            page.paragraph("Nowhere by more than 2%.");
        }
        for case in highlights {
            let [own, other] = case.times_ms.map(time);
            page.items([(
                capitalized(&case.label),
                format!("{}, {own} against {other}.{} {}", times(case.ratio), seeds(case), case.cause),
            )]);
            page.picture(plot::bare_look_ahead(&case.timelines));
            page.command(case.command.clone());
        }
    }
    answers(&mut page, review);
    confirmations(&mut page, review);
    if code.len() > SHORT_SCRIPT {
        page.heading("The script");
        page.code(script.into());
    }
    if patch.lines().count() > SHORT_PATCH {
        page.heading("The change to read_stream.c");
        page.code(patch.into());
    }
    shared_weaknesses(&mut page, review);
    page.paragraph(format!("These are simulated results, from prefetchsim {}.", env!("CARGO_PKG_VERSION")));
    page
}

fn confirmations(page: &mut Page, review: &Review) {
    let hunted = review.hunted_loss().map(|loss| (hunt::FILE.to_owned(), loss));
    let cases: Vec<_> = review.saved_cases().chain(hunted).collect();
    if cases.is_empty() {
        return;
    }
    page.heading("To confirm on a real server");
    page.paragraph(
        "`review --out` saves these cases. In its folder, each command builds one case on throwaway servers and times it. \
         Name the folders of your own servers' programs. A prediction is for the case's machine, which may not be like yours.",
    );
    for (file, case) in cases {
        let label = capitalized(&case.label);
        match &case.confirmation {
            Ok(real) => {
                page.items([(
                    label,
                    format!(
                        "{} is predicted to take {} the time.",
                        review.experiment.name(Side::Policy),
                        times(case.ratio)
                    ),
                )]);
                page.command([vec!["prefetchsim".into(), "measure".into(), file], real.arguments.clone()].concat());
            }
            Err(error) => page.items([(label, format!("this cannot be confirmed, since {error}."))]),
        }
    }
}

fn answers(page: &mut Page, review: &Review) {
    page.heading("What the change does to each question");
    let baseline = review.experiment.name(Side::Baseline);
    page.items((1..).zip(&review.answers).map(|(number, answer): (u32, _)| {
        let weakness = match (answer.passed, answer.baseline_passed) {
            (false, true) => format!(" This is a weakness that {baseline} does not have. {}", answer.summary),
            (true, false) => format!(" It mends a weakness of {baseline}."),
            _ => String::new(),
        };
        let is_asked = review.cases.iter().any(|case| case.question == number as usize);
        let change = if is_asked { format!("{}. ", capitalized(answer.change)) } else { String::new() };
        (format!("{number}. {}", answer.question), format!("{change}{}{weakness}", answer.effect))
    }));
    let mut table = Table::new(["time over that of", "geometric mean", "worst"], 1);
    table
        .rows
        .extend(review.standings().map(|s| vec![s.against.to_owned(), times(s.geometric_mean), times(s.worst_ratio)]));
    // The baseline may be one of the references.
    table.rows.dedup();
    page.table(table);
}

fn shared_weaknesses(page: &mut Page, review: &Review) {
    let shared = (1..).zip(&review.answers).filter(|(_, answer): &(u32, _)| !answer.passed && !answer.baseline_passed);
    // The first sentence is a bare yes or no, and the rest is evidence that the JSON has.
    let gist = |summary: &str| {
        let mut sentences =
            summary.split_inclusive(". ").filter(|sentence| sentence.len() > 5 && !sentence.starts_with("None"));
        sentences.next().unwrap_or_default().trim().to_owned()
    };
    let items: Vec<_> =
        shared.map(|(number, answer)| (format!("{number}. {}", answer.question), gist(&answer.summary))).collect();
    if !items.is_empty() {
        page.heading(format!("Weaknesses that {} shares", review.experiment.name(Side::Baseline)));
        page.items(items);
    }
}

pub fn text(review: &Review) -> String {
    text_with_checksum(&page(review).text(MAIL_WIDTH))
}

pub fn json(review: &Review) -> Json {
    let highlight = |h: &Highlight| {
        json!({
            "case": h.label,
            "ratio": h.ratio,
            "other_seeds": h.other_seeds,
            "cause": h.cause,
            "command": shell_line(&h.command),
            "sql": h.confirmation.as_ref().map_or_else(|error| format!("-- {}\n", printable(&error.to_string())), |real| real.sql.clone()),
        })
    };
    let [baseline, off, clairvoyant] = review
        .standings()
        .map(|s| json!({ "geometric_mean": s.geometric_mean, "worst": s.worst_ratio, "worst_case": s.worst.label }));
    let case = |case: &Case| {
        json!({
            "case": case.label,
            "question": case.question,
            "elapsed_ms": case.own().elapsed_ms,
            "vs_baseline": case.ratio(),
            "vs_baseline_confirmed": case.confirmed(),
            "vs_baseline_after_one_read": case.after_one_read(Side::Baseline),
            "clients_vs_baseline": case.client_ms[Side::Policy].is_some().then(|| case.client_ratio(Side::Baseline)),
            "vs_off": case.ratio_to(Side::NoPrefetch),
            "vs_off_after_one_read": case.loss_to_off(),
            "vs_clairvoyant": case.ratio_to(Side::Reference),
            "lower_bound_ms": case.metrics[Side::Reference].lower_bound_ms,
            "wasted_pages": case.wasted_pages(),
            "peak_pinned": case.own().peak_pinned,
            "command": shell_line(&review.experiment.command(&case.tree)),
        })
    };
    let mut json = json!({
        "generator": MARK,
        "format": crate::store::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "policy": review.experiment.name(Side::Policy),
        "baseline": review.experiment.name(Side::Baseline),
        "verdict": review.verdict().word(),
        "summary": summary(review),
        "answers": review.answers,
        "against": { "baseline": baseline, "off": off, "clairvoyant": clairvoyant },
        "losses": review.losses.iter().map(highlight).collect::<Vec<_>>(),
        "wins": review.wins.iter().map(highlight).collect::<Vec<_>>(),
        "hunt": review.hunt.as_ref().map(|(worst, _)| hunt::json(&review.experiment, worst)),
        "cases": review.cases.iter().map(case).collect::<Vec<_>>(),
    });
    if let Some(patch) = &review.difference.patch {
        json["patch"] = patch.as_str().into();
    }
    if !review.difference.warnings.is_empty() {
        json["warnings"] = review.difference.warnings.clone().into();
    }
    json
}
