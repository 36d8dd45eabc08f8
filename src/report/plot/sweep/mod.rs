//! The plot of a sweep, chosen from its shape: lines for one axis, heat maps for two, and small multiples beyond.

mod heat_map;
mod lines;

use super::figure::Figure;
use super::palette::Palette;
use crate::scenario::keys::{PlotKind, PlotSettings};
use crate::study::grid::{Axis, Cell, Grid};
use crate::study::statistics::Estimate;

const PANELS_PER_PAGE: usize = 18;
pub const MAX_PAGES: usize = 8;
const SPEEDUP: &str = "speedup";

/// The first point of a small multiple, and its title.
type Facet = (usize, String);

/// What is plotted, and against what.
struct Chart<'a> {
    grid: &'a Grid<'a>,
    settings: &'a PlotSettings,
    metric: &'a str,
    x: &'a Axis,
    facets: Vec<Facet>,
}

impl Chart<'_> {
    fn value(&self, point: usize, policy: usize) -> Option<Estimate> {
        let cells: &[Cell] = self.grid.points.get(&point)?;
        Some(match self.metric {
            SPEEDUP => cells[policy].speedup_over(&cells[self.grid.baseline]),
            metric => cells[policy].named(metric),
        })
    }

    fn quantity(&self) -> String {
        match self.metric {
            SPEEDUP => format!("speed-up over {}", self.grid.policies[self.grid.baseline]),
            "elapsed_ms" => "elapsed time (ms)".into(),
            "client.elapsed_ms" => "the clients' time (ms)".into(),
            metric => metric
                .strip_suffix("_ms")
                .map_or(metric.into(), |name| format!("{name} (ms)"))
                .replace('_', " ")
                .replace('.', "'s "),
        }
    }
}

/// Cuts panels into pages, each with the words that say which page it is.
fn paginate<T>(panels: &[T], per_page: usize) -> impl Iterator<Item = (&[T], String)> {
    let pages = panels.len().div_ceil(per_page);
    panels.chunks(per_page).take(MAX_PAGES).enumerate().map(move |(page, panels)| {
        let note = if pages > MAX_PAGES { format!(" (only the first {MAX_PAGES} are drawn)") } else { String::new() };
        (panels, if pages > 1 { format!(", page {} of {pages}{note}", page + 1) } else { String::new() })
    })
}

pub fn pages(grid: &Grid, settings: &PlotSettings, palette: &Palette, blank: &dyn Fn(&str) -> Figure) -> Vec<Figure> {
    let is_chosen = |axis: &Axis, key: &Option<String>| key.as_ref().is_some_and(|key| axis.keys.contains(key));
    let mut axes: Vec<&Axis> = grid.axes.iter().collect();
    axes.sort_by_key(|axis| {
        (!is_chosen(axis, &settings.x), is_chosen(axis, &settings.y), std::cmp::Reverse(axis.labels.len()))
    });
    if let Some(chosen) = axes.iter().skip(1).position(|axis| is_chosen(axis, &settings.y)) {
        axes[1..=chosen + 1].rotate_right(1);
    }
    let y = axes.get(1).copied().filter(|y| settings.kind.map_or(y.labels.len() > 1, |kind| kind == PlotKind::HeatMap));
    let (drawn, others) = axes.split_at(1 + usize::from(y.is_some()));
    let firsts = grid.points.keys().filter(|point| drawn.iter().all(|axis| axis.place_of(**point) == 0));
    let title = |point: usize| {
        let short = |axis: &Axis| axis.keys[0].rsplit('.').next().unwrap_or_default().to_owned();
        others
            .iter()
            .map(|axis| format!("{} = {}", short(axis), axis.labels[axis.place_of(point)]))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let default = if y.is_some() && grid.policies.len() > 1 { SPEEDUP } else { "elapsed_ms" };
    let metric = settings.metric.as_deref().unwrap_or(default);
    let chart =
        Chart { grid, settings, metric, x: axes[0], facets: firsts.map(|point| (*point, title(*point))).collect() };
    match y {
        Some(y) => heat_map::pages(&chart, y, blank),
        None => lines::pages(&chart, palette, blank),
    }
}
