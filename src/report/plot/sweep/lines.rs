//! A line for each policy, with a band for its confidence interval.

use super::{Chart, Facet, PANELS_PER_PAGE, paginate};
use crate::base::spacing::Spacing;
use crate::base::units::Unit;
use crate::report::plot::figure::Figure;
use crate::report::plot::palette::{FAINT_INK, Palette, line_weight};
use crate::report::plot::panel::Panel;
use crate::report::plot::scale::{Scale, number, quantity, tick_unit};
use crate::report::plot::text::TICK_SIZE;
use crate::study::statistics::Estimate;

/// Up to this many values, each has a marker and a tick of its own.
const FEW: usize = 24;

type Series = Vec<(f64, Estimate)>;

pub fn pages(chart: &Chart, palette: &Palette, blank: &dyn Fn(&str) -> Figure) -> Vec<Figure> {
    let (x, positions, x_spacing) = x_scale(chart);
    let series = |first: usize, policy: usize| {
        let points = positions
            .iter()
            .enumerate()
            .filter_map(|(n, x)| Some((*x, chart.value(first + n * chart.x.stride, policy)?)));
        let mut points: Series = points.collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        thinned(points)
    };
    let policies = &chart.grid.policies;
    let page = |(facets, page): (&[Facet], String)| {
        let panels: Vec<Vec<Series>> =
            facets.iter().map(|(first, _)| (0..policies.len()).map(|p| series(*first, p)).collect()).collect();
        let (y, y_spacing) = y_scale(chart, panels.iter().flatten().flatten().map(|(_, estimate)| estimate));
        let bands = if chart.grid.results.scenario.first.repeats > 1 { ", with 95% intervals" } else { "" };
        let mut figure = blank(&format!("{}{bands}{page}", chart.quantity()));
        figure.legend(policies.iter().map(|policy| (*policy, palette.of(policy))));
        if chart.grid.has_split_cell() {
            let key = "Where only some repeats collapsed, the band reaches from the lowest repeat to the highest.";
            figure.paragraph(key, TICK_SIZE, FAINT_INK);
        }
        let titled = |title: String, spacing: Spacing| match spacing {
            Spacing::Linear => title,
            Spacing::Log(_) => format!("{title}, log scale"),
            Spacing::NearOne => format!("{title}, stretched near 1"),
        };
        let (x_title, y_title) = (titled(chart.x.title(), x_spacing), titled(chart.quantity(), y_spacing));
        let columns = if facets.len() == 4 { 2 } else { facets.len().min(3) };
        let height = figure.width * if columns == 1 { 0.42 } else { 0.26 };
        let panel = |((_, title), lines): (&Facet, &Vec<Series>)| {
            let mut panel = Panel::new((x.clone(), &x_title), (y.clone(), &y_title), height);
            panel.title.clone_from(title);
            for (policy, line) in lines.iter().enumerate() {
                draw_series(&mut panel, line, palette.of(policies[policy]), line_weight(policy, policies.len()));
            }
            panel
        };
        figure.small_multiples(facets.iter().zip(&panels).map(panel).collect(), columns);
        figure
    };
    paginate(&chart.facets, PANELS_PER_PAGE).map(page).collect()
}

/// If there are more points than pixels, keeps the lowest and the highest of each stretch.
fn thinned(series: Series) -> Series {
    let extremes = |stretch: &[(f64, Estimate)]| {
        let by_mean = |a: &usize, b: &usize| stretch[*a].1.mean.total_cmp(&stretch[*b].1.mean);
        let kept = [(0..stretch.len()).min_by(by_mean), (0..stretch.len()).max_by(by_mean)];
        (0..stretch.len()).filter(|n| kept.contains(&Some(*n))).map(|n| stretch[n]).collect::<Series>()
    };
    series.chunks(series.len().div_ceil(2000).max(1)).flat_map(extremes).collect()
}

fn draw_series(panel: &mut Panel, series: &Series, colour: plotters::style::RGBColor, weight: f64) {
    let through = |part: fn(&Estimate) -> f64| series.iter().map(move |(x, estimate)| (*x, part(estimate)));
    if series.iter().any(|(_, estimate)| estimate.margin() > 0.0) {
        panel.area(through(|e| e.low).chain(through(|e| e.high).rev()).collect(), colour, 0.2);
    }
    panel.line(through(|e| e.mean).collect(), colour, 1.2 + 1.8 * weight);
    if series.len() <= FEW {
        through(|e| e.mean).for_each(|point| panel.dot(point, colour, 2.0 + 3.0 * weight));
    }
}

/// Also gives each value's place on the scale, and how those are spaced.
fn x_scale(chart: &Chart) -> (Scale, Vec<f64>, Spacing) {
    let labels = &chart.x.labels;
    let places = || (0..labels.len()).map(|n| n as f64).collect();
    let bands = || (Scale::bands(labels.iter().cloned()), places(), Spacing::Linear);
    let (numbers, unit) = match &chart.x.numbers {
        Some(numeric) if labels.len() > 2 => numeric,
        _ => return bands(),
    };
    let size = tick_unit(*unit, numbers.iter().copied().fold(0.0, f64::max));
    let numbers: Vec<f64> = numbers.iter().map(|number| number / size).collect();
    let mut sorted = numbers.clone();
    sorted.sort_by(f64::total_cmp);
    let (min, max) = (sorted[0], sorted[sorted.len() - 1]);
    let crowds_low = sorted[(sorted.len() - 1) / 2] - min < 0.3 * (max - min) && max >= 8.0 * min;
    let wants_log = chart.settings.log_x.unwrap_or(crowds_low);
    // A logarithm has no place for zero.
    if wants_log && min <= 0.0 && sorted == numbers {
        return bands();
    }
    let spacing = match Spacing::near_one(&numbers) {
        Some(near_one) if chart.settings.log_x.is_none() && *unit == Unit::Plain => near_one,
        _ if wants_log && min > 0.0 => Spacing::Log(0.0),
        _ => Spacing::Linear,
    };
    let label = |value| quantity(value * size, *unit);
    let [from, to] = [-0.02, 1.02].map(|share| spacing.part_way([min, max], share));
    let mut scale = match spacing {
        Spacing::Linear => Scale::linear(from, to, 10, label),
        Spacing::Log(_) => Scale::logarithmic(from, to, label),
        Spacing::NearOne => Scale::spaced([from, to], spacing, *unit),
    };
    if labels.len() <= FEW || chart.x.keys.len() > 1 {
        scale.ticks = numbers.iter().copied().zip(labels.iter().cloned()).collect();
        scale.ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    (scale, numbers, spacing)
}

fn y_scale<'a>(chart: &Chart, values: impl Iterator<Item = &'a Estimate> + Clone) -> (Scale, Spacing) {
    let min = values.clone().map(|estimate| estimate.mean).fold(f64::MAX, f64::min);
    let max = values.map(|estimate| estimate.high.min(2.0 * estimate.mean)).fold(0.0, f64::max);
    match min > 0.0 && chart.settings.log_y.unwrap_or(max > 15.0 * min) {
        true => (Scale::logarithmic(min / 1.25, max * 1.25, number), Spacing::Log(0.0)),
        false => (Scale::linear(0.0, 1.05 * max, 8, number), Spacing::Linear),
    }
}
