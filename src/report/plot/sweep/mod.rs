//! The plot of a sweep, chosen from its shape: lines for one axis, heat maps for two, and small multiples beyond.

mod heat_map;
mod lines;

use super::figure::Figure;
use super::palette::Palette;
use crate::scenario::Column;
use crate::scenario::keys::{PlotKind, PlotSettings};
use crate::study::cell::Cell;
use crate::study::grid::{Axis, Grid};
use crate::study::statistics::Estimate;

const PANELS_PER_PAGE: usize = 18;
pub const MAX_PAGES: usize = 8;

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
    fn is_speedup(&self) -> bool {
        Column::named(self.metric) == Some(Column::Speedup)
    }

    fn value(&self, point: usize, policy: usize) -> Option<Estimate> {
        let cells: &[Cell] = self.grid.points.get(&point)?;
        match self.is_speedup() {
            true => Some(cells[policy].speedup_over(&cells[self.grid.baseline])),
            false => cells[policy].named(self.metric),
        }
    }

    fn quantity(&self) -> String {
        match self.metric {
            _ if self.is_speedup() => format!("speed-up over {}", self.grid.policies[self.grid.baseline]),
            "time" | "elapsed_ms" => "elapsed time (ms)".into(),
            "client.time" | "client.elapsed_ms" => "the clients' time (ms)".into(),
            metric => metric
                .strip_suffix("_ms")
                .map_or(metric.into(), |name| format!("{name} (ms)"))
                .replace('_', " ")
                .replace('.', "'s "),
        }
    }
}

/// For where room is short. The server's settings are well known without their section.
fn short_title(axis: &Axis) -> String {
    axis.title().replace("postgres.", "")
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
    let named = |key: &Option<String>| {
        grid.axes.iter().position(|axis| key.as_ref().is_some_and(|key| axis.keys.contains(key)))
    };
    let longest_but = |taken: Option<usize>| {
        (0..grid.axes.len()).rev().filter(|axis| Some(*axis) != taken).max_by_key(|axis| grid.axes[*axis].labels.len())
    };
    let x = named(&settings.x).or(longest_but(named(&settings.y))).unwrap_or(0);
    let is_heat_map =
        |y: &usize| settings.kind.map_or(grid.axes[*y].labels.len() > 1, |kind| kind == PlotKind::HeatMap);
    let y = named(&settings.y).filter(|y| *y != x).or(longest_but(Some(x))).filter(is_heat_map);
    // Each combination of the other axes' values gets a panel.
    let (drawn, others): (Vec<_>, Vec<_>) = grid.axes.iter().enumerate().partition(|(n, _)| *n == x || Some(*n) == y);
    let firsts = grid.points.keys().filter(|point| drawn.iter().all(|(_, axis)| axis.place_of(**point) == 0));
    let title = |point: usize| {
        let value =
            |(_, axis): &(usize, &Axis)| format!("{} = {}", short_title(axis), axis.labels[axis.place_of(point)]);
        others.iter().map(value).collect::<Vec<_>>().join(", ")
    };
    let default = if y.is_some() && grid.policies.len() > 1 { Column::Speedup } else { Column::Time };
    let metric = settings.metric.as_deref().unwrap_or(default.heading());
    let chart = Chart {
        grid,
        settings,
        metric,
        x: &grid.axes[x],
        facets: firsts.map(|point| (*point, title(*point))).collect(),
    };
    match y {
        Some(y) => heat_map::pages(&chart, &grid.axes[y], blank),
        None => lines::pages(&chart, palette, blank),
    }
}
