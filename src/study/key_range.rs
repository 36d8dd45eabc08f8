//! `KEY=LOW..HIGH`: the stretch of a numeric key that a search may try.

use std::str::FromStr;

use serde_json::Value as Json;

use crate::base::settings::Value;
use crate::base::spacing::Spacing;
use crate::base::units::{BLOCK_BYTES, Nanos, Unit, parse_number, quantity, rounded};

const MOST_DIGITS: usize = 12;

#[derive(Clone, Debug)]
pub struct KeyRange {
    pub key: String,
    /// In the unit's base: nanoseconds, bytes, or bytes a second.
    pub ends: [f64; 2],
    pub unit: Unit,
    /// The key takes no fractions. Only its kind can tell, so whoever knows that sets it.
    pub is_whole: bool,
}

impl FromStr for KeyRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || "expected KEY=LOW..HIGH, such as cache.heap=0.5..0.999 or device.latency=20us..5ms".to_owned();
        let (key, range) = text.split_once('=').ok_or_else(form)?;
        let (low, high) = range.trim().trim_matches(['"', '\'']).split_once("..").ok_or_else(form)?;
        if key.trim().is_empty() || high.starts_with('.') {
            return Err(form());
        }
        let ((low, low_unit), (high, unit)) = (end_of_range(low)?, end_of_range(high)?);
        if low_unit != unit && low != 0.0 {
            return Err("the two ends need the same kind of unit".into());
        }
        if low >= high || !(high - low).is_finite() {
            return Err("the first end must be below the second".into());
        }
        Ok(Self { key: key.trim().into(), ends: [low, high], unit, is_whole: false })
    }
}

fn end_of_range(text: &str) -> Result<(f64, Unit), String> {
    let percent = text.trim().strip_suffix('%').and_then(parse_number);
    let share = percent.map(|percent| (rounded(percent / 100.0, 12), Unit::Plain));
    share.or(quantity(text)).ok_or(format!("`{}` is not a number, a duration, a size or a rate", text.trim()))
}

impl KeyRange {
    pub fn has_whole_ends(&self) -> bool {
        self.unit == Unit::Plain && self.ends.iter().all(|end| end.fract() == 0.0)
    }

    pub fn spacing(&self) -> Spacing {
        Spacing::between(self.ends[0], self.ends[1], self.is_whole)
    }

    /// The number with the fewest digits that lies at this share of the range, give or take `tolerance`.
    pub fn number(&self, share: f64, tolerance: f64) -> f64 {
        let ([low, high], spacing) = (self.ends, self.spacing());
        if share <= 0.0 || share >= 1.0 {
            return if share <= 0.0 { low } else { high };
        }
        let [least, exact, most] = [-tolerance, 0.0, tolerance].map(|off| spacing.part_way(self.ends, share + off));
        let with_digits = |digits: usize| {
            let in_units_of = |size: f64| rounded(exact / size, digits).round() * size;
            match self.unit {
                Unit::Size if exact >= 1e8 => in_units_of(f64::from(1 << 20)),
                Unit::Size => in_units_of(BLOCK_BYTES as f64),
                Unit::Plain if spacing == Spacing::NearOne => rounded(1.0 - rounded(1.0 - exact, digits), 12),
                Unit::Plain if !self.is_whole => rounded(exact, digits),
                Unit::Plain | Unit::Duration | Unit::Rate => in_units_of(1.0),
            }
        };
        let shortest = (1..MOST_DIGITS).map(with_digits).find(|number| (least..=most).contains(number));
        shortest.unwrap_or(with_digits(MOST_DIGITS)).clamp(low, high)
    }

    /// At most `count` numbers from end to end.
    pub fn numbers(&self, count: u32) -> Vec<f64> {
        let step = 1.0 / f64::from(count - 1);
        let mut numbers: Vec<f64> = (1..count - 1).map(|n| self.number(f64::from(n) * step, 0.4 * step)).collect();
        numbers.insert(0, self.ends[0]);
        numbers.push(self.ends[1]);
        numbers.dedup();
        numbers
    }

    /// As a scenario would give it.
    pub fn written(&self, number: f64) -> Json {
        match self.unit {
            Unit::Plain if self.is_whole => (number as i64).into(),
            Unit::Plain => number.into(),
            Unit::Duration => Value::Duration(Nanos::from_f64(number)).to_json(),
            Unit::Size => Value::Size(number as u64).to_json(),
            Unit::Rate => Value::Rate(number as u64).to_json(),
        }
    }
}
