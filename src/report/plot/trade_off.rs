//! The mean of each of `tune`'s trials against its worst case.

use super::figure::{Align, Figure, Point, text_width};
use super::palette::{BAD, FAINT_INK, GOOD, INK};
use super::panel::{Multiples, TICK_SIZE};
use super::scale::{Scale, number};
use crate::scenario::node::value_text;
use crate::study::tune::{Trial, Tuning};

pub fn trade_off(tuning: &Tuning, policy: &str, baseline: &str) -> Figure {
    let keys = tuning.best.params.keys().cloned().collect::<Vec<_>>().join(", ");
    let subtitle =
        format!("Simulated: time over that of {baseline}, in the {} cases that were tuned on", tuning.best.score.cases);
    let mut figure = Figure::new(900.0, &format!("{policy}: the mean against the worst case, by {keys}"), &subtitle);
    figure.legend(
        [("chosen", GOOD), ("other trials", FAINT_INK)].into_iter().chain(tuning.limit.map(|_| ("the limit", BAD))),
    );
    let scale = |values: Vec<f64>| {
        let (low, high) =
            values.iter().fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(*value), high.max(*value)));
        let margin = (0.1 * (high - low)).max(0.002);
        (
            [low - margin, high + margin],
            Scale::linear(low - margin, high + margin, 6.0, false, |ratio| format!("{}x", number(ratio))),
        )
    };
    let (_, x) = scale(tuning.trials.iter().map(|trial| trial.score.worst).chain(tuning.limit).collect());
    let ([bottom, top], y) = scale(tuning.trials.iter().map(|trial| trial.score.geometric_mean).collect());
    let layout = Multiples { count: 1, columns: 1, height: 380.0, x: (&x, "worst case"), y: (&y, "geometric mean") };
    let panel = layout.lay_out(&mut figure).remove(0);
    panel.draw_axes(&mut figure, true);
    tuning
        .limit
        .into_iter()
        .for_each(|limit| figure.line(vec![panel.at(limit, bottom), panel.at(limit, top)], BAD, 1.5));
    let at = |trial: &Trial| panel.at(trial.score.worst, trial.score.geometric_mean);
    tuning.trials.iter().for_each(|trial| figure.dot(at(trial), FAINT_INK, 4.0));
    figure.dot(at(&tuning.best), GOOD, 7.0);
    // A label that would cover an earlier one is left out.
    let mut taken: Vec<(Point, f64)> = Vec::new();
    for trial in [&tuning.best].into_iter().chain(&tuning.trials) {
        let ((x, y), label) = (at(trial), trial.params.values().map(value_text).collect::<Vec<_>>().join(", "));
        let width = text_width(&label, TICK_SIZE);
        if taken.iter().all(|((left, middle), other)| {
            (y - middle).abs() > TICK_SIZE || x > left + other + 8.0 || x + width + 8.0 < *left
        }) {
            figure.text((x + 8.0, y - 9.0), &label, Align::Left, TICK_SIZE, INK);
            taken.push(((x, y), width));
        }
    }
    figure
}
