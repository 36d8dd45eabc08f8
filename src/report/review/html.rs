//! The review as one page that needs no network, with a table of all cases that can be sorted and filtered.

use html_escape::encode_text;

use crate::base::error::Result;
use crate::base::format::{time, times};
use crate::report::page::shell_line;
use crate::scenario::parse::suite::QUESTIONS;
use crate::store::seal::MARK;
use crate::study::experiment::Side;
use crate::study::review::{Case, Review};

pub fn html(review: &Review, request: &super::Request) -> Result<String> {
    let (title, policy) = (super::title(review), encode_text(review.experiment.name(Side::Policy)));
    let questions: String = (1..=QUESTIONS).map(|number| format!("<option>{number}</option>")).collect();
    let headings = ["question", "time", "vs baseline", "vs off", "vs clairvoyant", "wasted", "pins"];
    Ok(format!(
        include_str!("page.html"),
        mark = MARK,
        title = encode_text(&title),
        style = include_str!("style.css"),
        body = super::page(review, request).html()?,
        policy = policy,
        questions = questions,
        headings = headings.map(|heading| format!("<th><button>{heading}</button></th>")).concat(),
        rows = review.cases.iter().map(|case| row(review, case)).collect::<String>(),
        script = include_str!("cases.js"),
    ))
}

fn row(review: &Review, case: &Case) -> String {
    let ratio = |side: Side| {
        if !case.has(side) {
            return "<td data-value=\"0\"></td>".into();
        }
        let ratio = case.ratio_to(side);
        let class = if ratio > 1.1 {
            " class=\"slower\""
        } else if ratio < 0.9 {
            " class=\"faster\""
        } else {
            ""
        };
        format!("<td data-value=\"{ratio}\"{class}>{}</td>", times(ratio))
    };
    let shown = |count: Option<u64>| count.map_or(String::new(), |count| count.to_string());
    format!(
        "<tr><td class=\"words\"><details><summary>{}</summary><code>{}</code></details></td><td>{}</td>\
         <td data-value=\"{}\">{}</td>{}<td>{}</td><td>{}</td></tr>\n",
        encode_text(&case.label),
        encode_text(&shell_line(&review.experiment.command(&case.scenario))),
        shown(Some(case.question as u64).filter(|question| *question > 0)),
        case.own().elapsed_ms,
        time(case.own().elapsed_ms),
        [Side::Baseline, Side::NoPrefetch, Side::Reference].map(ratio).concat(),
        shown(case.known_waste()),
        shown(case.known_pins()),
    )
}
