//! A heat map for each policy. A speed-up is white at 1, blue above and red below, on a logarithmic scale.

use super::{Chart, Facet, PANELS_PER_PAGE, SPEEDUP, paginate};
use crate::base::units::{rounded, significant};
use crate::report::plot::figure::{Align, Figure, MARGIN, text_width};
use crate::report::plot::palette::{FAINT_INK, INK, PAPER, diverging};
use crate::report::plot::panel::{Multiples, TICK_SIZE};
use crate::report::plot::scale::{Scale, number};
use crate::study::grid::Axis;

/// From a value to a position on the diverging colours, and back.
struct Colours {
    is_ratio: bool,
    /// The value with the strongest colour.
    extreme: f64,
}

impl Colours {
    fn position(&self, value: f64) -> f64 {
        if self.is_ratio { value.ln() / self.extreme.ln() } else { value / self.extreme }
    }

    fn draw_key(&self, figure: &mut Figure, quantity: &str) {
        const STEPS: u32 = 60;
        let (left, width, top) = (MARGIN + 24.0, 300.0, figure.bottom);
        let position = |along: f64| if self.is_ratio { 2.0 * along - 1.0 } else { along };
        for step in (0..STEPS).map(f64::from) {
            let [from, to] = [step, step + 1.0].map(|step| step / f64::from(STEPS));
            figure.rectangle(
                (left + width * from, top),
                (left + width * to, top + 12.0),
                diverging(position((from + to) / 2.0)),
            );
        }
        for along in [0.0, 0.25, 0.5, 0.75, 1.0] {
            let value = if self.is_ratio { self.extreme.powf(position(along)) } else { self.extreme * along };
            let label = number(rounded(value, 2)) + if self.is_ratio { "x" } else { "" };
            figure.text((left + width * along, top + 23.0), &label, Align::Centre, TICK_SIZE, FAINT_INK);
        }
        let hint = if self.is_ratio { ": red is slower, blue is faster" } else { "" };
        figure.label((left + width + 20.0, top + 6.0), &format!("{quantity}{hint}"), Align::Left);
        figure.bottom += 40.0;
    }
}

pub fn pages(chart: &Chart, y_axis: &Axis, blank: &dyn Fn(&str) -> Figure) -> Vec<Figure> {
    let (grid, is_ratio) = (chart.grid, chart.metric == SPEEDUP);
    let policies: Vec<usize> = (0..grid.policies.len())
        .filter(|policy| !is_ratio || *policy != grid.baseline || grid.policies.len() == 1)
        .collect();
    let values = grid.points.keys().flat_map(|point| policies.iter().filter_map(|policy| chart.value(*point, *policy)));
    let strengths = values.map(|value| if is_ratio { value.mean.max(1.0 / value.mean) } else { value.mean });
    let colours = Colours { is_ratio, extreme: strengths.fold(if is_ratio { 1.25 } else { 1e-9 }, f64::max) };
    let [x, y] = [chart.x, y_axis].map(|axis| Scale::bands(axis.labels.iter().cloned()));
    let (x_count, y_count) = (chart.x.labels.len(), y_axis.labels.len());
    let panels: Vec<_> =
        chart.facets.iter().flat_map(|facet| policies.iter().map(move |policy| (facet, *policy))).collect();
    let page = |(panels, page): (&[(&Facet, usize)], String)| {
        let mut figure = blank(&format!("{}{page}", chart.quantity()));
        colours.draw_key(&mut figure, &chart.quantity());
        if is_ratio && grid.results.repeats() > 1 {
            figure.paragraph("~ marks a difference that is only noise", TICK_SIZE, FAINT_INK);
        }
        let columns = if policies.len().is_multiple_of(3) && x_count <= 6 { 3 } else { panels.len().min(2) };
        let height = (28.0 * y_count as f64).clamp(130.0, if panels.len() == 1 { 400.0 } else { 250.0 });
        let layout =
            Multiples { count: panels.len(), columns, height, x: (&x, &chart.x.title()), y: (&y, &y_axis.title()) };
        for (panel, ((first, facet), policy)) in layout.lay_out(&mut figure).iter().zip(panels) {
            let has_room =
                panel.width / x_count as f64 >= text_width("0.00", 12.0) + 4.0 && height / y_count as f64 >= 14.0;
            for (column, row) in (0..x_count).flat_map(|column| (0..y_count).map(move |row| (column, row))) {
                let Some(value) = chart.value(first + column * chart.x.stride + row * y_axis.stride, *policy) else {
                    continue;
                };
                let position = colours.position(value.mean);
                panel.fill_cell(&mut figure, column, row, diverging(position));
                if has_room {
                    let label = if (0.1..1000.0).contains(&value.mean) {
                        significant(value.mean, 2 + i32::from(value.mean >= 1.0))
                    } else {
                        number(rounded(value.mean, 2))
                    };
                    let is_noise = is_ratio && grid.results.repeats() > 1 && value.includes_one();
                    figure.text(
                        panel.at(column as f64, row as f64),
                        &if is_noise { format!("~{label}") } else { label },
                        Align::Centre,
                        12.0,
                        if position.abs() > 0.6 { PAPER } else { INK },
                    );
                }
            }
            panel.draw_axes(&mut figure, false);
            let name = grid.policies[*policy];
            panel.title(&mut figure, &if facet.is_empty() { name.to_owned() } else { format!("{name}: {facet}") });
        }
        figure
    };
    paginate(&panels, PANELS_PER_PAGE).map(page).collect()
}
