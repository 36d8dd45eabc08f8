//! Axes: from a value to a place, with round ticks in the value's own unit.

use crate::base::units::{Nanos, rounded, size_text};
use crate::scenario::sweep::Unit;

#[derive(Clone)]
pub struct Scale {
    min: f64,
    max: f64,
    log: bool,
    pub ticks: Vec<(f64, String)>,
}

/// Short, as for a tick: 1500, 20k, 2.5M.
pub fn number(value: f64) -> String {
    let prefixes = [(1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")];
    let (_, scale, prefix) = prefixes.into_iter().find(|(from, ..)| value.abs() >= *from).unwrap_or((0.0, 1.0, ""));
    format!("{}{prefix}", rounded(value / scale, 4))
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Plain => number(value),
        Unit::Duration => Nanos::from_f64(rounded(value, 4)).to_string(),
        Unit::Size => size_text(value as u64),
        Unit::Rate => format!("{}MB/s", number(value / 1e6)),
    }
}

impl Scale {
    /// With about `ticks` round ticks. `widen` takes the ends out to the next.
    pub fn linear(min: f64, max: f64, ticks: f64, widen: bool, label: impl Fn(f64) -> String) -> Self {
        let max = if max - min > 1e-9 * max.abs() { max } else { min + min.abs().max(1.0) };
        let rough = (max - min) / ticks;
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|m| m * decade)
            .find(|step| *step >= 0.999 * rough)
            .unwrap_or(10.0 * decade);
        let (min, max) =
            if widen { ((min / step).floor() * step, (max / step - 1e-9).ceil() * step) } else { (min, max) };
        let multiples = (min / step - 1e-9).ceil() as i64..=(max / step + 1e-9).floor() as i64;
        Self {
            min,
            max,
            log: false,
            ticks: multiples.take(50).map(|n| n as f64 * step).map(|at| (at, label(at))).collect(),
        }
    }

    pub fn logarithmic(min: f64, max: f64, label: impl Fn(f64) -> String) -> Self {
        let (min, max) = (min.max(1e-12), max.max(2.0 * min.max(1e-12)));
        let mantissas: &[f64] = if max / min > 300.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let decades = min.log10().floor() as i32..=max.log10().ceil().min(30.0) as i32;
        let round = decades.flat_map(|decade| mantissas.iter().map(move |m| m * 10f64.powi(decade)));
        let ticks = round.filter(|at| (0.999 * min..=1.001 * max).contains(at)).map(|at| (at, label(at))).collect();
        Self { min, max, log: true, ticks }
    }

    /// Equal bands, whose centres are at 0, 1, 2 and so on.
    pub fn bands(labels: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<_> = labels.into_iter().enumerate().map(|(n, label)| (n as f64, label)).collect();
        Self { min: -0.5, max: ticks.len() as f64 - 0.5, log: false, ticks }
    }

    /// From 0 at the low end to 1 at the high end. Values outside stay at the edge.
    pub fn place(&self, value: f64) -> f64 {
        let place = match self.log {
            true => (value.max(self.min) / self.min).ln() / (self.max / self.min).ln(),
            false => (value - self.min) / (self.max - self.min),
        };
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }

    pub fn without_labels(&self) -> Self {
        Self { ticks: self.ticks.iter().map(|(at, _)| (*at, String::new())).collect(), ..self.clone() }
    }
}
