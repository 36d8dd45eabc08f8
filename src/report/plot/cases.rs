//! Every case of a review, as its time over the baseline's.

use super::figure::Figure;
use super::palette::{BAD, FAINT_INK, GOOD, INK};
use super::panel::{Panel, Side};
use super::scale::Scale;
use super::text::TICK_SIZE;
use crate::base::format::times;
use crate::study::review::{Case, Change, Ratios};

const WIDTH: f64 = 900.0;
const ROW: f64 = 19.0;

pub fn cases_by_group(cases: &[Case], baseline: &str) -> Figure {
    let mut groups: Vec<&[Case]> = cases.chunk_by(|a, b| a.group == b.group).collect();
    groups.reverse();
    let mut figure = Figure::untitled(WIDTH);
    figure.legend([("faster", GOOD), ("within 5%, or not under other seeds", FAINT_INK), ("slower", BAD)]);
    let by_ratio = |a: &&Case, b: &&Case| a.confirmed().total_cmp(&b.confirmed());
    let extremes = [cases.iter().min_by(by_ratio), cases.iter().rev().max_by(by_ratio)];
    let ratios = || cases.iter().map(Case::ratio);
    let (low, high) = (ratios().fold(0.7, f64::min) / 1.15, ratios().fold(1.4, f64::max) * 1.15);
    let (x, rows) = (Scale::of_ratios(low, high), groups.len());
    let y = Scale::bands(groups.iter().map(|group| group[0].group.clone()));
    let title = format!("time over that of {baseline}, log scale");
    let mut panel = Panel::new((x, &title), (y, ""), ROW * rows.clamp(3, 200) as f64);
    panel.line(vec![(1.0, -0.5), (1.0, rows as f64 - 0.5)], INK, 1.0);
    let colour = |case: &Case| match Ratios(vec![case.confirmed()]).change() {
        Change::Better => GOOD,
        Change::Worse => BAD,
        _ => FAINT_INK,
    };
    let named: Vec<(&str, &Case)> = ["A", "B"]
        .into_iter()
        .zip(extremes)
        .filter_map(|(letter, case)| Some((letter, case.filter(|case| colour(case) != FAINT_INK)?)))
        .collect();
    for (row, group) in groups.iter().enumerate() {
        for (n, case) in group.iter().enumerate() {
            // Three lanes keep equal cases from hiding each other.
            let point = (case.ratio(), row as f64 + 0.2 * (n % 3) as f64 - 0.2);
            panel.dot(point, colour(case), 3.0);
            for (letter, _) in named.iter().filter(|(_, extreme)| std::ptr::eq(*extreme, case)) {
                panel.label(point, (*letter).into(), if case.ratio() < 1.0 { Side::Left } else { Side::Right }, INK);
            }
        }
    }
    figure.row(vec![panel]);
    for (letter, case) in named {
        figure.paragraph(&format!("{letter}: {} in {}", times(case.ratio()), case.label), TICK_SIZE, colour(case));
    }
    figure
}
