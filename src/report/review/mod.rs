//! A design review as a mail, as JSON and as one self-contained page.

mod answers;
mod difference;
mod html;
pub mod mail;

pub use answers::{Answer, answers};
pub use html::html;

use serde_json::{Value as Json, json};

use super::hunt;
use super::page::{Page, TextTable, shell_line};
use super::{attribution, plot, unrun};
use crate::base::format::{capitalized, percent, time, times};
use crate::store::seal::MARK;
use crate::study::experiment::Side;
use crate::study::review::{Case, Change, Highlight, Hunt, HuntedLoss, Oddity, Review};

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
        Change::Untested => "untested",
    };
    let unrun = unrun::sentences(&review.experiment).map_or(String::new(), |sentences| format!(" {sentences}"));
    let others = match answers(review).last().and_then(|answer| answer.outcome) {
        Some(Change::Worse | Change::TradeOff) => " It also slows other backends in some cases.",
        _ => "",
    };
    let hunted = review.hunted_loss().map_or(String::new(), |(case, _)| {
        format!(" Outside the suite, a hunt found a case at {}.", times(case.ratio))
    });
    format!(
        "Verdict: {verdict}.{unrun} {} The geometric mean is {} the time of {}.{others}{hunted}",
        answers::wins_and_losses(&ratios),
        times(standing.geometric_mean),
        standing.against
    )
}

/// A case's ratio and times, whether a loss holds, and the cause.
fn case_sentences(review: &Review, case: &Highlight) -> String {
    let [policy, baseline] = Side::COMPARED.map(|side| review.experiment.name(side));
    let [own, other] = case.times_ms.map(time);
    let seeds = match case.other_seeds[..] {
        [least, .., most] if case.ratio > 1.0 => {
            let range = match [least, most].map(|ratio| percent(ratio - 1.0)) {
                [_, high] if least < 1.01 => format!("up to {high}"),
                [low, high] if low == high => high,
                [low, high] => format!("{low} to {high}"),
            };
            format!(", and loses {range} under {} other seeds", case.other_seeds.len())
        }
        _ => String::new(),
    };
    format!(
        "{policy} takes {} the time of {baseline} ({own} against {other}){seeds}. {}",
        times(case.ratio),
        attribution::sentences(&case.cause)
    )
}

fn oddities(loss: &HuntedLoss) -> Vec<String> {
    let phrase = |oddity: &Oddity| match oddity {
        Oddity::Key(key) => (*key).into(),
        Oddity::Layout(layout) => format!("{layout} layout"),
        Oddity::SmallLoss => "under two reads' time lost".into(),
    };
    loss.oddities.iter().map(phrase).collect()
}

fn hunt_weight(loss: &HuntedLoss) -> String {
    match &oddities(loss)[..] {
        [] => "The case is an ordinary one, so it counts in full.".into(),
        oddities => format!(
            "The case is unusual ({}), so it has 1/{} of the weight of an ordinary one.",
            oddities.join(", "),
            1 + oddities.len()
        ),
    }
}

fn worst_against_off(review: &Review) -> Option<String> {
    let [baseline, off, _] = review.standings();
    let policy = review.experiment.name(Side::Policy);
    let of_baseline = off.worst.for_baseline().ratio_to(Side::NoPrefetch);
    (baseline.against != off.against && policy != off.against).then(|| {
        format!(
            "{policy} takes {} the time on average, and at worst {}, in {}. There {} takes {}.",
            times(off.geometric_mean),
            times(off.worst_ratio),
            off.worst.label,
            baseline.against,
            times(of_baseline)
        )
    })
}

/// The patch, or the script without its comments.
fn code_of(review: &Review) -> String {
    let script = review.experiment.entries[Side::Policy].script().map_or("", |script| &script.source.text);
    let code = script.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("//"));
    review.experiment.patch().unwrap_or(code.collect::<Vec<_>>().join("\n"))
}

/// All the detail. Pictures are drawn only for HTML.
pub fn page(review: &Review) -> Page {
    let mut page = Page::default();
    page.heading(title(review));
    page.paragraph(summary(review));
    page.items([("The change".into(), difference::sentences(&review.experiment))]);
    if review.experiment.unrun_changes.len() > unrun::NAMED {
        page.items([("Not run".into(), unrun::files(&review.experiment).join(", "))]);
    }
    let hunted = review.hunted_loss();
    page.picture(plot::cases_by_group(
        &review.cases,
        hunted.map(|(case, _)| case),
        review.experiment.name(Side::Baseline),
    ));
    page.items(worst_against_off(review).map(|text| ("Against no prefetching".into(), text)));
    for (heading, highlights) in [("Where it helps", &review.wins), ("Where it hurts", &review.losses)] {
        page.heading(heading);
        if highlights.is_empty() {
            page.paragraph("Nowhere in the suite by more than 2%.");
        }
        highlights.iter().for_each(|case| show_case(&mut page, review, case));
    }
    if review.hunt.is_some() {
        page.heading("What a short hunt found");
        match hunted {
            Some((case, loss)) => {
                show_case(&mut page, review, case);
                page.paragraph(format!(
                    "{} A hunt finds something against nearly any change, so the logarithm of its loss is divided by one \
                     plus the number of unusual things that its case needs.",
                    hunt_weight(loss)
                ));
            }
            None => page.paragraph("No loss that holds under other seeds."),
        }
    }
    show_answers(&mut page, review);
    confirmations(&mut page, review);
    for (file, script) in review.experiment.scripts() {
        page.heading(format!("The script {file}"));
        page.code(script);
    }
    if let Some(patch) = review.experiment.patch().filter(|patch| !patch.is_empty()) {
        page.heading("The change to read_stream.c");
        page.code(patch);
    }
    shared_weaknesses(&mut page, review);
    page.paragraph(format!("These are simulated results, from prefetchsim {}.", env!("CARGO_PKG_VERSION")));
    page
}

fn show_case(page: &mut Page, review: &Review, case: &Highlight) {
    page.items([(capitalized(&case.label), case_sentences(review, case))]);
    page.picture(plot::bare_look_ahead(&case.timelines));
    page.command(case.command.clone());
}

fn confirmations(page: &mut Page, review: &Review) {
    let hunted = review.hunted_loss().map(|(case, _)| (hunt::FILE.to_owned(), case));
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
                        "{} is predicted to take {} the time of {}.",
                        review.experiment.name(Side::Policy),
                        times(case.ratio),
                        review.experiment.name(Side::Baseline)
                    ),
                )]);
                page.command([vec!["prefetchsim".into(), "measure".into(), file], real.arguments.clone()].concat());
            }
            Err(error) => page.items([(label, format!("this cannot be confirmed, since {error}."))]),
        }
    }
}

fn show_answers(page: &mut Page, review: &Review) {
    page.heading("What the change does to each question");
    let baseline = review.experiment.name(Side::Baseline);
    page.items((1..).zip(answers(review)).map(|(number, answer): (u32, _)| {
        let weakness = match (answer.passed, answer.baseline_passed) {
            (false, true) => format!(" This is a weakness that {baseline} does not have. {}", answer.summary),
            (true, false) => format!(" It mends a weakness of {baseline}."),
            _ => String::new(),
        };
        let change = answer.outcome.map_or(String::new(), |change| format!("{}. ", capitalized(change.word())));
        (format!("{number}. {}", answer.question), format!("{change}{}{weakness}", answer.effect))
    }));
    let mut table = TextTable::new(["time over that of", "worst case", "geometric mean", "worst"], 2);
    table.rows.extend(
        review
            .standings()
            .map(|s| vec![s.against.to_owned(), s.worst.label.clone(), times(s.geometric_mean), times(s.worst_ratio)]),
    );
    // The baseline may be one of the references.
    table.rows.dedup();
    page.table(table);
}

fn shared_weaknesses(page: &mut Page, review: &Review) {
    let shared = (1..).zip(answers(review)).filter(|(_, answer): &(u32, _)| !answer.baseline_passed);
    let items: Vec<_> = shared
        .filter_map(|(number, answer)| Some((format!("{number}. {}", answer.question), answer.weakness?)))
        .collect();
    if !items.is_empty() {
        page.heading(format!("Weaknesses that {} shares", review.experiment.name(Side::Baseline)));
        page.items(items);
    }
}

pub fn json(review: &Review) -> Json {
    let highlight = |h: &Highlight| {
        json!({
            "case": h.label,
            "ratio": h.ratio,
            "other_seeds": h.other_seeds,
            "cause": attribution::sentences(&h.cause),
            "experiments": h.cause.trials(),
            "command": shell_line(&h.command),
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
            "command": shell_line(&review.experiment.command(&case.scenario)),
        })
    };
    let of_hunt = |found: &Hunt| {
        let mut json = hunt::json(&review.experiment, &found.worst);
        json["cause"] = attribution::sentences(&found.shown.cause).into();
        json["counts_as"] = json!(found.loss.as_ref().map(|loss| loss.counts_as));
        json["unusual"] = json!(found.loss.as_ref().map(oddities));
        json
    };
    let mut json = json!({
        "generator": MARK,
        "format": crate::store::FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "policy": review.experiment.name(Side::Policy),
        "baseline": review.experiment.name(Side::Baseline),
        "verdict": review.verdict().word(),
        "summary": summary(review),
        "answers": answers(review),
        "against": { "baseline": baseline, "off": off, "clairvoyant": clairvoyant },
        "losses": review.losses.iter().map(highlight).collect::<Vec<_>>(),
        "wins": review.wins.iter().map(highlight).collect::<Vec<_>>(),
        "hunt": review.hunt.as_ref().map(of_hunt),
        "cases": review.cases.iter().map(case).collect::<Vec<_>>(),
    });
    if let Some(patch) = review.experiment.patch() {
        json["patch"] = patch.as_str().into();
    }
    if !review.experiment.unrun_changes.is_empty() {
        json["not_run"] = unrun::files(&review.experiment).into();
    }
    json
}
