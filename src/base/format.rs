//! Numbers as a reader wants them.

use super::units::significant;

/// Milliseconds, in the unit that suits them.
pub fn time(ms: f64) -> String {
    let (scale, unit) = time_unit(ms);
    format!("{} {unit}", significant(ms * scale, 3))
}

/// The factor from milliseconds to the unit that suits `ms`.
pub fn time_unit(ms: f64) -> (f64, &'static str) {
    match ms {
        10_000.0.. => (1e-3, "s"),
        0.1.. | 0.0 => (1.0, "ms"),
        _ => (1e3, "us"),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn times(factor: f64) -> String {
    match factor {
        ..0.01 => format!("{}x", significant(factor, 1)),
        ..10.0 => format!("{factor:.2}x"),
        _ => format!("{}x", significant(factor, 3)),
    }
}

/// A mean of counts, whole if it is.
pub fn count(mean: f64) -> String {
    if mean.fract() == 0.0 || mean >= 100.0 { format!("{mean:.0}") } else { format!("{mean:.1}") }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn or_none(value: Option<u64>) -> String {
    value.map_or("none".into(), |value| value.to_string())
}

/// The name of one of a join's `scans`, of which the outer is at place 0.
pub fn scan_name(number: usize, scans: usize) -> String {
    match number {
        0 => "outer scan".into(),
        _ if scans == 2 => "inner scan".into(),
        _ => format!("inner scan {number}"),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ratio_is_rounded_to_zero() {
        assert_eq!([0.0042, 0.05, 1.0, 13.46].map(times), ["0.004x", "0.05x", "1.00x", "13.5x"]);
    }
}
