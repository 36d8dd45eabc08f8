//! The mean of each of `tune`'s trials against its worst case.

use super::figure::Figure;
use super::palette::{BAD, FAINT_INK, GOOD, INK};
use super::panel::{Panel, Side};
use super::scale::{Scale, number};
use crate::scenario::write::value_text;
use crate::study::tune::{Trial, Tuning};

pub fn trade_off(tuning: &Tuning, policy: &str, baseline: &str) -> Figure {
    let keys = tuning.best.params.keys().collect::<Vec<_>>().join(", ");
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
            Scale::linear(low - margin, high + margin, 8, |ratio| format!("{}x", number(ratio))),
        )
    };
    // Without a limit only the winner is hunted, which would make it look worse than the others.
    let worst = |trial: &Trial| if tuning.limit.is_some() { trial.worst() } else { trial.score.worst };
    let (_, x) = scale(tuning.trials.iter().map(worst).chain(tuning.limit).collect());
    let ([bottom, top], y) = scale(tuning.trials.iter().map(|trial| trial.score.geometric_mean).collect());
    let mut panel = Panel::new((x, "worst case"), (y, "geometric mean"), 380.0);
    if let Some(limit) = tuning.limit {
        panel.line(vec![(limit, bottom), (limit, top)], BAD, 1.5);
    }
    let at = |trial: &Trial| (worst(trial), trial.score.geometric_mean);
    tuning.trials.iter().for_each(|trial| panel.dot(at(trial), FAINT_INK, 4.0));
    panel.dot(at(&tuning.best), GOOD, 7.0);
    for trial in [&tuning.best].into_iter().chain(&tuning.trials) {
        let values: Vec<_> = trial.params.iter().map(|(_, value)| value_text(value)).collect();
        panel.label(at(trial), values.join(", "), Side::Right, INK);
    }
    figure.row(vec![panel]);
    figure
}
