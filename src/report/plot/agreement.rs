//! Predicted against measured times.

use super::figure::Figure;
use super::palette::{FAINT_INK, Palette};
use super::panel::Panel;
use super::scale::{Scale, number};
use crate::study::calibrate::{Comparison, Errors, Evidence};

/// Shows the timed runs if there are any, and otherwise everything.
pub fn agreement(fitted: &[Comparison], held_out: &[Comparison]) -> Figure {
    let has_runs = fitted.iter().any(|point| point.evidence == Evidence::TimedRun);
    let fitted: Vec<&Comparison> =
        fitted.iter().filter(|point| !has_runs || point.evidence == Evidence::TimedRun).collect();
    let mut sets = vec![("fitted to all", fitted), ("fitted without the trace", held_out.iter().collect())];
    sets.retain(|(_, points)| !points.is_empty());
    let mut names: Vec<&str> = sets.iter().flat_map(|(_, points)| points).map(|point| point.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let palette = Palette::new(&names);
    let mut figure = Figure::new(
        900.0,
        "Predicted against measured",
        "The line is a perfect prediction, and the band is 20% either side of it",
    );
    figure.legend(names.iter().take(24).map(|name| (*name, palette.of(name))));
    let times = || sets.iter().flat_map(|(_, points)| points).flat_map(|point| [point.measured_ms, point.predicted_ms]);
    let (low, high) = (times().fold(f64::MAX, f64::min) / 1.5, times().fold(0.0, f64::max) * 1.5);
    let scale = Scale::logarithmic(low, high, number);
    let panel = |(title, points): &(&str, Vec<&Comparison>)| {
        let mut panel = Panel::new((scale.clone(), "measured (ms)"), (scale.clone(), "predicted (ms)"), 390.0);
        let band =
            [(low, low), (low, 1.2 * low), (high / 1.2, high), (high, high), (high, 0.8 * high), (low / 0.8, low)];
        panel.area(band.into(), FAINT_INK, 0.12);
        panel.line(vec![(low, low), (high, high)], FAINT_INK, 1.0);
        for point in points {
            panel.dot((point.measured_ms, point.predicted_ms), palette.of(&point.name), 3.0);
        }
        let median = Errors::of(points.iter().copied()).map_or(0.0, |errors| errors.median);
        panel.title = format!("{title}: median error {:.1}%", 100.0 * median);
        panel
    };
    figure.small_multiples(sets.iter().map(panel).collect(), sets.len());
    figure
}
