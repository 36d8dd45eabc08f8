//! A design review as plain text, as JSON and as one self-contained page.

use serde_json::{Value as Json, json};

use super::page::{Page, Table, shell_line};
use super::{hunt, plot};
use crate::base::error::{Error, Result};
use crate::base::words::{time, times};
use crate::study::experiment::{BASELINE, NO_PREFETCH, POLICY, REFERENCE};
use crate::study::review::{Case, Highlight, Review};

const MAIL_WIDTH: usize = 72;

fn title(review: &Review) -> String {
    format!("Design review: {} against {}", review.experiment.name(POLICY), review.experiment.name(BASELINE))
}

fn footer() -> String {
    format!("These are simulated results, from prefetchsim {}.", env!("CARGO_PKG_VERSION"))
}

fn headline(highlight: &Highlight) -> String {
    let [own, other] = highlight.times_ms.map(time);
    format!("{} the baseline's time ({own} against {other}) in {}", times(highlight.ratio), highlight.label)
}

/// Each list of highlights under its heading, with what to say after it.
fn sections(review: &Review) -> Vec<(&'static str, Vec<&Highlight>, String)> {
    let none = |list: &[Highlight]| if list.is_empty() { "None by more than 2%.".into() } else { String::new() };
    let hunt = review.hunt.iter().map(|(worst, shown)| ("A short hunt", vec![shown], hunt::confirmation(worst)));
    let lists = [("Biggest losses", &review.losses), ("Biggest wins", &review.wins)];
    lists.into_iter().map(|(heading, list)| (heading, list.iter().collect(), none(list))).chain(hunt).collect()
}

pub fn page(review: &Review) -> Page {
    let mut page = Page::default();
    page.heading(title(review));
    page.paragraph(review.verdict());
    for (number, answer) in (1..).zip(&review.answers) {
        let mark = if answer.passed { "[ok]" } else { "[WEAK]" };
        page.paragraph(format!("{number}. {mark} {} {}", answer.question, answer.summary));
    }
    page.heading("Time over that of the others");
    let mut table = Table::new(["against", "geometric mean", "worst"], 1);
    table.rows = review
        .standings()
        .iter()
        .map(|s| vec![s.against.to_owned(), times(s.geometric_mean), times(s.worst_ratio)])
        .collect();
    page.table(table);
    page.items(
        review.standings().map(|standing| (format!("Worst against {}", standing.against), standing.worst.label())),
    );
    for (heading, highlights, remark) in sections(review) {
        page.heading(heading);
        for highlight in highlights {
            page.paragraph(format!("{}. {}", headline(highlight), highlight.cause));
            page.command(highlight.command.clone());
        }
        if !remark.is_empty() {
            page.paragraph(remark);
        }
    }
    page.paragraph(footer());
    page
}

pub fn text(review: &Review) -> String {
    page(review).text(MAIL_WIDTH)
}

pub fn json(review: &Review) -> Json {
    let highlights = |list: &[Highlight]| -> Json {
        list.iter()
            .map(|h| json!({ "case": h.label, "ratio": h.ratio, "cause": h.cause, "command": shell_line(&h.command) }))
            .collect()
    };
    let [baseline, off, clairvoyant] = review
        .standings()
        .map(|s| json!({ "geometric_mean": s.geometric_mean, "worst": s.worst_ratio, "worst_case": s.worst.label() }));
    let case = |case: &Case| {
        json!({
            "case": case.label(),
            "question": case.question,
            "elapsed_ms": case.own().elapsed_ms,
            "vs_baseline": case.ratio_to(BASELINE),
            "vs_off": case.ratio_to(NO_PREFETCH),
            "vs_off_after_one_read": case.loss_to_off(),
            "vs_clairvoyant": case.ratio_to(REFERENCE),
            "lower_bound_ms": case.metrics[REFERENCE].lower_bound_ms,
            "wasted_pages": case.wasted_pages(),
            "peak_pinned": case.own().peak_pinned,
            "command": shell_line(&review.experiment.command(&case.tree)),
        })
    };
    json!({
        "format": crate::store::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "policy": review.experiment.name(POLICY),
        "baseline": review.experiment.name(BASELINE),
        "verdict": review.verdict(),
        "answers": review.answers,
        "against": { "baseline": baseline, "off": off, "clairvoyant": clairvoyant },
        "losses": highlights(&review.losses),
        "wins": highlights(&review.wins),
        "hunt": review.hunt.as_ref().map(|(worst, _)| hunt::json(&review.experiment, worst)),
        "cases": review.cases.iter().map(case).collect::<Vec<_>>(),
    })
}

pub fn html(review: &Review) -> Result<String> {
    let shown = |highlight: &&Highlight| -> Result<Json> {
        let (svg, command) = (plot::bare_look_ahead(&highlight.timelines).svg()?, shell_line(&highlight.command));
        Ok(json!({ "headline": headline(highlight), "cause": highlight.cause, "command": command, "svg": svg }))
    };
    let section = |(heading, highlights, remark): (&str, Vec<&Highlight>, String)| -> Result<Json> {
        let highlights = highlights.iter().map(shown).collect::<Result<Json>>()?;
        Ok(json!({ "heading": heading, "remark": remark, "highlights": highlights }))
    };
    let mut context = json(review);
    context["title"] = title(review).into();
    context["footer"] = footer().into();
    context["sections"] = sections(review).into_iter().map(section).collect::<Result<Json>>()?;
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    templates.add_filter("times", times);
    templates.add_filter("time", time);
    // The name's ending turns escaping on.
    let page = templates.render_named_str("review.html", include_str!("page.html"), minijinja::value::Serde(&context));
    page.map_err(|cause| Error::new(format!("cannot make the review page: {cause}")))
}
