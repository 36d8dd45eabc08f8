//! An axis for plotters that is linear, logarithmic, stretched near 1 or banded as the data decide, with labels in their own unit.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use super::text::{TICK_SIZE, pixels, text_width, truncated};
use crate::base::spacing::Spacing;
use crate::base::units::{Nanos, Unit, rounded, size_text};

/// A longer tick label is cut short.
const LABEL_WIDTH: f64 = 190.0;
const MEGABYTE: f64 = 1024.0 * 1024.0;

#[derive(Clone)]
pub struct Scale {
    range: Range<f64>,
    spacing: Spacing,
    pub ticks: Vec<(f64, String)>,
}

/// Short, as for a tick: 150, 20k, 2.5M.
pub fn number(value: f64) -> String {
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = prefixes.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    format!("{}{prefix}", rounded(value / scale, 9))
}

/// The multiple of a unit in which ticks are round.
pub fn tick_unit(unit: Unit, largest: f64) -> f64 {
    if unit == Unit::Size { if largest >= 4.0 * MEGABYTE { MEGABYTE } else { 1024.0 } } else { 1.0 }
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Plain => number(value),
        Unit::Duration => Nanos::from_f64(value).to_string(),
        Unit::Size => size_text(value.round() as u64),
        Unit::Rate => format!("{}MB/s", rounded(value / 1e6, 9)),
    }
}

impl Scale {
    /// With at most `ticks` round ticks.
    pub fn linear(min: f64, max: f64, ticks: usize, label: impl Fn(f64) -> String) -> Self {
        // plotters never ends its search for ticks on a range that is empty or infinite.
        let range = min..if max - min > 1e-9 * max.abs().max(1e-3) { max.min(1e30) } else { min + min.abs().max(1.0) };
        let round = RangedCoordf64::from(range.clone()).key_points(ticks);
        Self { range, spacing: Spacing::Linear, ticks: round.into_iter().map(|at| (at, label(at))).collect() }
    }

    /// plotters would mark only the powers of ten, which are too few for a narrow range.
    pub fn logarithmic(min: f64, max: f64, label: impl Fn(f64) -> String) -> Self {
        let (min, max) = (min.max(1e-12), max.max(1.01 * min.max(1e-12)));
        let mantissas: &[f64] = if max / min > 300.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let decades = libm::log10(min).floor() as i32..=libm::log10(max).ceil().min(30.0) as i32;
        let round = decades.flat_map(|decade| mantissas.iter().map(move |m| m * 10f64.powi(decade)));
        let round: Vec<f64> = round.filter(|at| (0.999 * min..=1.001 * max).contains(at)).collect();
        let ticks = match round.len() {
            0..3 => Self::linear(min, max, 6, label).ticks,
            _ => round.into_iter().map(|at| (at, label(at))).collect(),
        };
        Self { range: min..max, spacing: Spacing::Log(0.0), ticks }
    }

    /// For one time over another.
    pub fn of_ratios(min: f64, max: f64) -> Self {
        let mut scale = Self::logarithmic(min, max, |ratio| format!("{}x", number(ratio)));
        if max / min < 20.0 {
            let fine: &[f64] = if max / min < 2.0 { &[0.9, 1.1] } else { &[] };
            let mut steps = [&[0.1, 0.2, 0.3, 0.5, 0.67, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0], fine].concat();
            steps.retain(|step| (min..max).contains(step));
            steps.sort_by(f64::total_cmp);
            scale.ticks = steps.into_iter().map(|step| (step, format!("{step}x"))).collect();
        }
        scale
    }

    /// For a key's values, with labels in its unit.
    pub fn spaced([min, max]: [f64; 2], spacing: Spacing, unit: Unit) -> Self {
        let size = tick_unit(unit, max);
        let label = |value: f64| quantity(value * size, unit);
        let round = match spacing {
            Spacing::Linear => Self::linear(min / size, max / size, 8, label).ticks,
            Spacing::Log(offset) => Self::logarithmic(min.max(offset) / size, max / size, label).ticks,
            Spacing::NearOne => {
                let shares = [0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1.0];
                let within = Vec::from_iter(shares.into_iter().filter(|share| (min..=max).contains(share)));
                match within.len() {
                    0..3 => Self::linear(min, max, 6, label).ticks,
                    _ => within.into_iter().map(|share| (share, label(share))).collect(),
                }
            }
        };
        Self { range: min..max, spacing, ticks: round.into_iter().map(|(at, label)| (at * size, label)).collect() }
    }

    /// Equal bands, whose centres are at 0, 1, 2 and so on.
    pub fn bands(labels: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<_> = labels.into_iter().enumerate().map(|(n, label)| (n as f64, label)).collect();
        Self { range: -0.5..ticks.len().max(1) as f64 - 0.5, spacing: Spacing::Linear, ticks }
    }

    pub fn has_names(&self) -> bool {
        self.ticks.iter().any(|(_, label)| label.starts_with(char::is_alphabetic))
    }

    pub fn widest_label(&self) -> f64 {
        let sample = self.ticks.iter().step_by(self.ticks.len().div_ceil(200).max(1));
        sample.map(|(_, label)| text_width(label, TICK_SIZE)).fold(0.0, f64::max).min(LABEL_WIDTH)
    }

    /// Keeps only ticks that lie `gap` apart on an axis of this length, since plotters lets labels collide.
    pub fn thinned(&self, length: f64, gap: f64) -> Self {
        let mut last = None;
        let has_room = |(value, _): &&(f64, String)| {
            let pixel = self.map(value, (0, pixels(length)));
            let is_clear = last.is_none_or(|last: i32| (pixel - last).abs() >= pixels(gap));
            last = if is_clear { Some(pixel) } else { last };
            is_clear
        };
        Self {
            range: self.range(),
            spacing: self.spacing,
            ticks: self.ticks.iter().filter(has_room).cloned().collect(),
        }
    }

    pub fn label(&self, tick: f64, room: f64) -> String {
        let found = self.ticks.iter().find(|(value, _)| *value == tick);
        found.map(|(_, label)| truncated(label, TICK_SIZE, room)).unwrap_or_default()
    }
}

impl Ranged for Scale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    /// Values outside the range stay at its edge.
    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let value = value.max(self.range.start).min(self.range.end);
        let [start, end, place] = [self.range.start, self.range.end, value].map(|value| self.spacing.place_of(value));
        RangedCoordf64::from(start..end).map(&place, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        self.ticks.iter().map(|(value, _)| *value).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
