//! How often look-ahead ran at each distance.

use super::figure::Figure;
use super::palette::{FAINT_INK, Palette};
use super::panel::{Panel, Side};
use super::scale::Scale;
use crate::base::format::percent;
use crate::study::cell::Cell;

pub fn draw(mut figure: Figure, policies: &[&str], cells: &[Cell], palette: &Palette) -> Figure {
    let streams: Vec<_> =
        policies.iter().zip(cells).filter(|(_, cell)| cell.mean(|m| m.lookahead_samples as f64) > 0.0).collect();
    let share = |cell: &Cell, k: usize| {
        cell.mean(|m| m.histogram.get(k).copied().unwrap_or(0) as f64) / cell.mean(|m| m.lookahead_samples as f64)
    };
    let hidden = policies.iter().zip(cells).filter(|(_, cell)| cell.runs.iter().any(|run| run.metrics.server_stream));
    let hidden: Vec<&str> = hidden.map(|(policy, _)| *policy).collect();
    if !hidden.is_empty() {
        figure.paragraph(
            &format!("Left out: {}. A built PostgreSQL keeps its distance private.", hidden.join(", ")),
            16.0,
            FAINT_INK,
        );
    }
    let Some(highest) = (0..16).rfind(|k| streams.iter().any(|(_, cell)| share(cell, *k) > 0.0)) else {
        if hidden.is_empty() {
            figure.paragraph("No policy looked ahead.", 16.0, FAINT_INK);
        }
        return figure;
    };
    let buckets = highest.max(3) + 1;
    let x = Scale::bands((0..buckets).map(|k| (1u32 << k).to_string()));
    let y = Scale::linear(0.0, 1.16, 3, percent);
    let blank =
        Panel::new((x, "distance limit (blocks; each bar goes up to the next)"), (y, "share of samples"), 120.0);
    let panel = |(policy, cell): &(&&str, &Cell)| {
        let mut panel = blank.clone();
        panel.title = format!("{policy} (mean limit {:.2})", cell.mean(|m| m.lookahead_distance));
        for (k, share) in (0..buckets).map(|k| (k as f64, share(cell, k))).filter(|(_, share)| *share > 0.0) {
            panel.bar([k - 0.4, k + 0.4], [0.0, share], palette.of(policy));
            let label = if share < 0.005 { "<1%".into() } else { percent(share) };
            panel.label((k, share), label, Side::Above, FAINT_INK);
        }
        panel
    };
    figure.small_multiples(streams.iter().map(panel).collect(), streams.len().min(2));
    figure
}
