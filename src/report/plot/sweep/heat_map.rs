//! A heat map for each policy.

use super::{Chart, Facet, PANELS_PER_PAGE, paginate, short_title};
use crate::base::units::{rounded, significant};
use crate::report::plot::colour_key::ColourKey;
use crate::report::plot::figure::Figure;
use crate::report::plot::palette::{FAINT_INK, INK, PAPER};
use crate::report::plot::panel::{Panel, Side};
use crate::report::plot::scale::{Scale, number};
use crate::report::plot::text::{TICK_SIZE, text_width};
use crate::study::grid::Axis;

/// Two or three significant digits.
fn cell_text(value: f64) -> String {
    if (0.1..1000.0).contains(&value) {
        significant(value, 2 + i32::from(value >= 1.0))
    } else {
        number(rounded(value, 2))
    }
}

pub fn pages(chart: &Chart, y_axis: &Axis, blank: &dyn Fn(&str) -> Figure) -> Vec<Figure> {
    let (grid, is_ratio) = (chart.grid, chart.is_speedup());
    let is_repeated = grid.results.scenario.first.repeats > 1;
    let policies: Vec<usize> = (0..grid.policies.len())
        .filter(|policy| !is_ratio || *policy != grid.baseline || grid.policies.len() == 1)
        .collect();
    let values = grid.points.keys().flat_map(|point| policies.iter().filter_map(|policy| chart.value(*point, *policy)));
    let strengths = values.map(|value| if is_ratio { value.mean.max(1.0 / value.mean) } else { value.mean });
    let extreme = strengths.fold(if is_ratio { 1.25 } else { 0.0 }, f64::max);
    let colours = ColourKey { is_ratio, extreme: if extreme > 0.0 { extreme } else { 1.0 } };
    let [x, y] = [chart.x, y_axis].map(|axis| Scale::bands(axis.labels.iter().cloned()));
    let (x_count, y_count) = (chart.x.labels.len(), y_axis.labels.len());
    let panels: Vec<_> =
        chart.facets.iter().flat_map(|facet| policies.iter().map(move |policy| (facet, *policy))).collect();
    let page = |(panels, page): (&[(&Facet, usize)], String)| {
        let mut figure = blank(&format!("{}{page}", chart.quantity()));
        colours.draw(&mut figure, &chart.quantity());
        let marks = [
            (is_ratio && is_repeated).then_some("~ marks a difference that is only noise"),
            grid.has_split_cell().then_some("* marks a mean of repeats of which only some collapsed"),
        ];
        marks.into_iter().flatten().for_each(|mark| figure.paragraph(mark, TICK_SIZE, FAINT_INK));
        let columns = if policies.len().is_multiple_of(3) && x_count <= 6 { 3 } else { panels.len().min(2) };
        let height = (28.0 * y_count as f64).clamp(130.0, if panels.len() == 1 { 400.0 } else { 250.0 });
        let blank = Panel::new((x.clone(), &chart.x.title()), (y.clone(), &short_title(y_axis)), height);
        let cell_width = figure.columns_for(&blank, columns).1 / x_count as f64;
        let has_room = cell_width >= text_width(if is_repeated { "~0.00" } else { "0.00" }, TICK_SIZE) + 2.0
            && height / y_count as f64 >= 14.0;
        let panel = |((first, facet), policy): &(&Facet, usize)| {
            let (mut panel, name) = (blank.clone(), grid.policies[*policy]);
            panel.title = if facet.is_empty() { name.to_owned() } else { format!("{name}: {facet}") };
            panel.has_grid = false;
            for (column, row) in (0..x_count).flat_map(|column| (0..y_count).map(move |row| (column, row))) {
                let point = first + column * chart.x.stride + row * y_axis.stride;
                let Some(value) = chart.value(point, *policy) else { continue };
                let (x, y) = (column as f64, row as f64);
                panel.bar([x - 0.5, x + 0.5], [y - 0.5, y + 0.5], colours.colour(value.mean));
                let mark = if grid.points[&point][*policy].outcomes().is_some() {
                    "*"
                } else if is_ratio && is_repeated && value.is_noise() {
                    "~"
                } else {
                    ""
                };
                if has_room {
                    let ink = if colours.strength(value.mean).abs() > 0.6 { PAPER } else { INK };
                    panel.label((x, y), format!("{mark}{}", cell_text(value.mean)), Side::On, ink);
                }
            }
            panel
        };
        figure.small_multiples(panels.iter().map(panel).collect(), columns);
        figure
    };
    paginate(&panels, PANELS_PER_PAGE).map(page).collect()
}
