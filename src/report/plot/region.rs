//! A region's ratio along the key that bounds it most narrowly.

use super::figure::Figure;
use super::palette::{BAD, FAINT_INK, GOOD, INK};
use super::panel::Panel;
use super::scale::Scale;
use crate::base::spacing::Spacing;
use crate::base::units::Unit;
use crate::report::regions::is_share;
use crate::study::regions::{Region, Sign};

pub fn region_curve(region: &Region, baseline: &str) -> Option<Figure> {
    let curve = region.curve.as_ref()?;
    let (values, ratios): (Vec<f64>, Vec<f64>) = curve.points.iter().copied().unzip();
    let ends = [values[0], values[values.len() - 1]];
    let spacing = match is_share(&curve.key) {
        true => Spacing::near_one(&values).unwrap_or(Spacing::Linear),
        false => Spacing::between(ends[0], ends[1], true),
    };
    let low = ratios.iter().copied().fold(0.9, f64::min) / 1.08;
    let high = ratios.iter().copied().fold(1.1, f64::max) * 1.08;
    let (x, y) = (Scale::spaced(ends, spacing, Unit::Plain), Scale::of_ratios(low, high));
    let mut panel = Panel::new((x, &curve.key), (y, &format!("time over that of {baseline}")), 170.0);

    let colour = if region.sign() == Sign::Loss { BAD } else { GOOD };
    // The shade ends halfway to the first value that is outside.
    let halfway = |inside: f64, outside: Option<&f64>| {
        outside.map_or(inside, |outside| spacing.part_way([inside, *outside], 0.5))
    };
    let [first, last] = curve.within;
    let left = halfway(first, values.iter().rfind(|value| **value < first));
    let right = halfway(last, values.iter().find(|value| **value > last));
    panel.area(vec![(left, low), (right, low), (right, high), (left, high)], colour, 0.12);
    panel.line(vec![(ends[0], 1.0), (ends[1], 1.0)], FAINT_INK, 1.0);
    panel.line(curve.points.clone(), INK, 1.5);
    for point in &curve.points {
        panel.dot(*point, if (first..=last).contains(&point.0) { colour } else { INK }, 3.0);
    }
    let mut figure = Figure::untitled(900.0);
    figure.legend([("the region; every other key is as at its peak", colour)]);
    figure.row(vec![panel]);
    Some(figure)
}
