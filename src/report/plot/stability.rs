//! Where a policy's distance holds, and where it collapses.

use super::figure::Figure;
use super::palette::{INK, diverging};
use super::panel::Panel;
use super::scale::Scale;
use crate::study::threshold::{HeadStart, StabilityMap, Threshold};

pub fn stability_map(maps: &[StabilityMap], periods: &[u64], thresholds: &[Threshold], max_pinned: u64) -> Figure {
    let subtitle = format!(
        "Simulated: one miss in every period, a stream from the first entry, the distance capped at {max_pinned}"
    );
    let mut figure = Figure::new(900.0, "Where look-ahead stays up", &subtitle);
    let colour = |holds: bool| diverging(if holds { 0.8 } else { -0.3 });
    figure.legend([
        ("stable", colour(true)),
        ("collapsed to 1", colour(false)),
        ("Vondra's line: the rule alone", INK),
    ]);
    let x = Scale::bands(periods.iter().map(u64::to_string));
    for (head_start, title) in
        [(HeadStart::ColdPrefix, "cold prefix (misses)"), (HeadStart::StartDistance, "starting distance (blocks)")]
    {
        let maps: Vec<_> = maps.iter().filter(|map| map.head_start == head_start).collect();
        if maps.is_empty() {
            continue;
        }
        let y = Scale::bands(maps.iter().take(1).flat_map(|map| &map.values).map(u64::to_string));
        let panel = |map: &&StabilityMap| {
            let mut panel = Panel::new((x.clone(), "miss period (blocks)"), (y.clone(), title), 240.0);
            panel.title = map.policy.clone();
            panel.has_grid = false;
            for (row, cells) in map.holds.iter().enumerate() {
                for (column, holds) in cells.iter().enumerate() {
                    let band = |n: usize| [n as f64 - 0.47, n as f64 + 0.47];
                    panel.bar(band(column), band(row), colour(*holds));
                }
            }
            let arithmetic = |(column, period): (usize, &u64)| {
                let found = thresholds.iter().find(|found| found.policy == map.policy && found.period == *period)?;
                Some((column as f64, row_of(found.arithmetic_distance?, &map.values)?))
            };
            let line: Vec<_> = if head_start == HeadStart::StartDistance {
                periods.iter().enumerate().filter_map(arithmetic).collect()
            } else {
                Vec::new()
            };
            line.iter().for_each(|point| panel.dot(*point, INK, 3.0));
            panel.line(line, INK, 1.5);
            panel
        };
        figure.small_multiples(maps.iter().map(panel).collect(), maps.len().min(2));
    }
    figure
}

/// Where a distance lies among the rows, if it is within them.
fn row_of(distance: u64, rows: &[u64]) -> Option<f64> {
    let above = rows.iter().position(|row| *row >= distance)?;
    let span = rows[above] - rows[above.saturating_sub(1)];
    Some(above as f64 - (rows[above] - distance) as f64 / span.max(1) as f64)
}
