//! Time, sizes and block numbers.

use std::fmt::{self, Display};
use std::ops::{Add, AddAssign, Mul, Sub};

use enum_map::Enum;

use super::limits;

pub const BLOCK_BYTES: u64 = 8192;

/// A page's number within its relation.
pub type Block = u32;

/// The highest block number; PostgreSQL keeps the next for "invalid".
pub const LAST_BLOCK: Block = u32::MAX - 1;

/// A relation is stored in files of 1 GB, and no read spans two.
pub const SEGMENT_BLOCKS: Block = 131_072;
pub const HEAP_BLOCKS_PER_MAP_PAGE: Block = 32_672;

/// A table's number within a run.
pub type TableId = u16;

/// The parts of a table that a scan reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Relation {
    Heap,
    Index,
    /// The visibility map.
    Map,
}

impl Relation {
    pub const ALL: [Self; 3] = [Self::Heap, Self::Index, Self::Map];

    /// Numbers the relations of all tables in one sequence.
    pub fn file(self, table: TableId) -> usize {
        usize::from(table) * Self::ALL.len() + self as usize
    }
}

/// Consecutive blocks of one relation.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub table: TableId,
    pub relation: Relation,
    pub first: Block,
    pub blocks: u32,
}

impl Extent {
    pub fn file(&self) -> usize {
        self.relation.file(self.table)
    }

    /// Other blocks of the same relation.
    pub fn part(&self, first: Block, blocks: u32) -> Self {
        Self { first, blocks, ..*self }
    }

    pub fn end(&self) -> Block {
        self.first + self.blocks
    }
}

/// A moment or a duration on the simulated clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const MILLISECOND: Self = Self(1_000_000);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn from_f64(nanos: f64) -> Self {
        // A processor converts signed numbers in one instruction, and 292 years are enough.
        Self(((nanos + 0.5) as i64).max(0) as u64)
    }

    pub(crate) fn as_f64(self) -> f64 {
        self.0 as f64
    }

    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self::from_f64(self.as_f64() * factor)
    }

    pub(crate) fn ms(self) -> f64 {
        self.as_f64() / 1e6
    }

    /// The time from `earlier` to `self`, or zero if there is none.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl<N: Into<u64>> Mul<N> for Nanos {
    type Output = Self;
    fn mul(self, times: N) -> Self {
        Self(self.0 * times.into())
    }
}

/// Exact, in the form that [`parse_duration`] reads.
impl Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("s", 1e9), ("ms", 1e6), ("us", 1e3)];
        let (unit, scale) = units.into_iter().find(|(_, scale)| self.as_f64() >= *scale).unwrap_or(("ns", 1.0));
        write!(f, "{}{unit}", self.as_f64() / scale)
    }
}

/// A plain number, with `_` between digits allowed.
pub fn parse_number(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

/// Splits "1.5 ms" into a non-negative number and its unit.
fn number_and_unit(text: &str) -> Result<(f64, &str), String> {
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
    match parse_number(number) {
        Some(value) if value < 0.0 => Err("it cannot be negative".into()),
        Some(value) => Ok((value, &text[number.len()..])),
        None if number.contains(',') => Err("a comma is ambiguous; write decimals with a point".into()),
        None => Err("it is not a number followed by a unit".into()),
    }
}

pub fn parse_duration(text: &str) -> Result<Nanos, String> {
    let (number, unit) = number_and_unit(text)?;
    let scale = match unit.to_lowercase().as_str() {
        "" if number == 0.0 => 0.0,
        "" => return Err("it has no unit; add ns, us, ms or s, as in \"100us\"".into()),
        "ns" | "nsec" => 1.0,
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" => 1e3,
        "ms" | "msec" => 1e6,
        "s" | "sec" => 1e9,
        _ => return Err(format!("`{unit}` is not a unit of time; use ns, us, ms or s")),
    };
    let nanos = number * scale;
    if nanos > limits::DURATION_SECONDS as f64 * 1e9 {
        Err(format!("it is over the limit of {} s", limits::DURATION_SECONDS))
    } else if nanos > 0.0 && nanos < 0.5 {
        Err("it is below the clock's resolution of 1 ns".into())
    } else {
        Ok(Nanos::from_f64(nanos))
    }
}

/// A server's time setting: milliseconds unless it has a unit, which may be as large as a day.
pub fn parse_interval(text: &str) -> Result<Nanos, String> {
    let (number, unit) = number_and_unit(text)?;
    let units = [("", 1e6), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 6e10), ("h", 3.6e12), ("d", 8.64e13)];
    let Some((_, scale)) = units.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name)) else {
        return parse_duration(text);
    };
    let nanos = Some(number * scale).filter(|nanos| *nanos <= f64::from(i32::MAX) * 1e6);
    nanos.map(Nanos::from_f64).ok_or("it is over PostgreSQL's limit of 24 days".into())
}

/// Bytes in a unit such as "MB" or "MiB", where a plain prefix is a power of `plain_base`.
fn unit_bytes(unit: &str, plain_base: f64) -> Result<f64, String> {
    if unit.ends_with('b') && unit.starts_with(char::is_uppercase) {
        return Err(format!("`{unit}` could mean bits; write B for bytes"));
    }
    let lower = unit.to_lowercase();
    let (prefix, base) = match lower.strip_suffix("ib") {
        Some(prefix) => (Some(prefix), 1024.0),
        None => (lower.strip_suffix('b'), plain_base),
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|known| Some(*known) == prefix);
    power.map(|power| base.powi(power as i32)).ok_or(format!("`{unit}` is not a unit of size; use kB, MB, GB or TB"))
}

/// As in postgresql.conf, a kB is 1024 bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    match number_and_unit(text)? {
        (0.0, "") => Ok(0),
        (_, "") => Err("it has no unit; add kB, MB, GB or TB, as in \"4GB\"".into()),
        (number, unit) => Ok((number * unit_bytes(unit, 1024.0)?).round() as u64),
    }
}

/// Bytes a second. As on data sheets, MB/s is decimal and MiB/s binary.
pub fn parse_rate(text: &str) -> Result<u64, String> {
    let (number, unit) = number_and_unit(text)?;
    let unit = unit.strip_suffix("/s").or(unit.strip_suffix("/S"));
    let unit = unit.ok_or("it needs a unit such as MB/s or MiB/s, as in \"500MB/s\"")?;
    Ok((number * unit_bytes(unit, 1000.0)?).round() as u64)
}

/// What a number measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Plain,
    Duration,
    Size,
    Rate,
}

/// A value as a number in its base unit, if it is one.
pub fn quantity(text: &str) -> Option<(f64, Unit)> {
    (parse_number(text).map(|number| (number, Unit::Plain)))
        .or_else(|| Some((parse_duration(text).ok()?.as_f64(), Unit::Duration)))
        .or_else(|| Some((parse_size(text).ok()? as f64, Unit::Size)))
        .or_else(|| Some((parse_rate(text).ok()? as f64, Unit::Rate)))
}

/// Exact, in the form that [`parse_size`] reads.
pub fn size_text(bytes: u64) -> String {
    let units = [("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)];
    let whole = units.into_iter().find(|(_, scale)| bytes > 0 && bytes.is_multiple_of(*scale));
    let (unit, scale) = whole.unwrap_or(("B", 1));
    format!("{}{unit}", bytes / scale)
}

/// `value` to about `digits` significant digits, without an exponent.
pub fn significant(value: f64, digits: i32) -> String {
    let magnitude = if value == 0.0 { digits - 1 } else { libm::log10(value.abs()).floor() as i32 };
    format!("{value:.*}", (digits - 1 - magnitude).clamp(0, 9) as usize)
}

/// `value` rounded to `digits` significant digits.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for text in ["100us", "100 µs", "100 μs", "0.1ms", "1e5ns", " 100 US ", "100_000ns"] {
            assert_eq!(parse_duration(text), Ok(Nanos(100_000)), "{text}");
        }
        for text in ["100", "-1ms", "1m", "0,1ms", "nan ms", "1e99s", "0.1ns", ""] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary_and_rates_follow_their_prefix() {
        for text in ["4GB", "4 GB", "4GiB", "4096MB", "4gb"] {
            assert_eq!(parse_size(text), Ok(4 << 30), "{text}");
        }
        assert_eq!(parse_rate("560MB/s"), Ok(560_000_000));
        assert_eq!(parse_rate("125 MiB/s"), Ok(125 << 20));
        assert!(parse_rate("10Gb/s").is_err());
    }

    #[test]
    fn printed_values_read_back_exactly() {
        for nanos in [0, 1, 999, 1_001, 123_456_789, 59_999_999_999] {
            assert_eq!(parse_duration(&Nanos(nanos).to_string()), Ok(Nanos(nanos)));
        }
        for bytes in [0, 1, 8192, 3 << 30, (1 << 30) + 1024] {
            assert_eq!(parse_size(&size_text(bytes)), Ok(bytes));
        }
    }
}
