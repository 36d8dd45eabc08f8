//! The types that a setting can have, and how a word or number becomes a value of one.

use super::{Setting, Value, Variant};
use crate::base::error::nearest;
use crate::base::units::{self, BLOCK_BYTES, size_text};

/// Ranges include both ends.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Count(u64, u64),
    /// A whole number that may be negative.
    Integer(i64, i64),
    /// A count of blocks, which may be given as a size.
    Blocks(u64, u64),
    Number(f64, f64),
    Duration,
    /// A duration as postgresql.conf writes it.
    Interval,
    Size(u64, u64),
    /// A size, which may be given as a number of blocks.
    Memory(u64, u64),
    /// Bytes a second.
    Rate,
    Switch,
    /// Words that turn a switch on.
    On(&'static [&'static str]),
    Choice(&'static [&'static str]),
    Text,
    List(&'static Kind),
    Table(&'static [Setting]),
    /// A table in which one key names the variant, and so the other keys.
    Tagged(&'static str, &'static [Variant]),
    Either(&'static [Kind]),
}

/// What postgresql.conf writes for "never" or "automatic".
pub const MINUS_ONE: Kind = Kind::Number(-1.0, -1.0);
pub const FRACTION: Kind = Kind::Number(0.0, 1.0);

/// Words match whatever their case and their separators: `IO_URING`, `log-normal`.
pub fn same_word(a: &str, b: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        word.chars().filter(|c| !matches!(c, '-' | '_' | ' ')).map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

impl Kind {
    /// Reads a scalar. The error is a clause that says what is wrong with it.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        let expected = || format!("expected {}", self.description());
        match *self {
            Self::Count(min, max) => {
                let count = whole_number(text).filter(|count| (min..=max).contains(count));
                count.map(Value::Count).ok_or_else(expected)
            }
            Self::Integer(min, max) => {
                let exact =
                    units::parse_number(text).filter(|number| number.fract() == 0.0).map(|number| number as i64);
                exact.filter(|number| (min..=max).contains(number)).map(Value::Integer).ok_or_else(expected)
            }
            Self::Blocks(min, max) => {
                let from_size = || units::parse_size(text).ok().filter(|bytes| bytes.is_multiple_of(BLOCK_BYTES));
                let blocks = whole_number(text).or_else(|| Some(from_size()? / BLOCK_BYTES));
                blocks.filter(|blocks| (min..=max).contains(blocks)).map(Value::Count).ok_or_else(expected)
            }
            Self::Number(min, max) => {
                let number = match text.trim().strip_suffix('%') {
                    Some(percent) if max <= 1.0 => units::parse_number(percent).map(|percent| percent / 100.0),
                    _ => units::parse_number(text),
                };
                number.filter(|number| (min..=max).contains(number)).map(Value::Number).ok_or_else(expected)
            }
            Self::Duration => units::parse_duration(text).map(Value::Duration),
            Self::Interval => units::parse_interval(text).map(Value::Duration),
            Self::Size(min, max) => {
                let bytes = units::parse_size(text)?;
                (min..=max).contains(&bytes).then_some(Value::Size(bytes)).ok_or_else(expected)
            }
            Self::Memory(min, max) => match whole_number(text).map(|blocks| blocks.saturating_mul(BLOCK_BYTES)) {
                Some(bytes) => (min..=max).contains(&bytes).then_some(Value::Size(bytes)).ok_or_else(expected),
                None => Self::Size(min, max).parse(text),
            },
            Self::Rate => {
                let rate = units::parse_rate(text)?;
                (1_000_000..=1 << 50).contains(&rate).then_some(Value::Rate(rate)).ok_or_else(expected)
            }
            Self::Switch => match text.trim().to_lowercase().as_str() {
                "true" | "t" | "on" | "yes" | "1" => Ok(Value::Switch(true)),
                "false" | "f" | "off" | "no" | "0" => Ok(Value::Switch(false)),
                _ => Err(expected()),
            },
            Self::On(words) => Self::Choice(words).parse(text).map(|_| Value::Switch(true)),
            Self::Choice(words) => match words.iter().find(|word| same_word(word, text)) {
                Some(word) => Ok(Value::Text((*word).into())),
                None => Err(nearest(text, words).map_or_else(expected, |word| format!("did you mean \"{word}\"?"))),
            },
            Self::Text if text.contains(char::is_control) => Err("it holds a control character".into()),
            Self::Text => Ok(Value::Text(text.to_owned().into())),
            Self::Either(kinds) => match kinds.iter().filter(|kind| kind.is_scalar()).collect::<Vec<_>>()[..] {
                [only @ Self::Duration] => only.parse(text),
                ref scalars => scalars.iter().find_map(|kind| kind.parse(text).ok()).ok_or_else(expected),
            },
            Self::List(_) | Self::Table(_) | Self::Tagged(..) => Err(expected()),
        }
    }

    /// Can a type that is made from `other` hold every value of this kind? Words and keys must be in the same order.
    pub const fn is_within(&self, other: &Self) -> bool {
        use Kind::*;
        match (self, other) {
            (Either([]), _) | (Choice([]), Choice(_)) | (Table([]), Table([])) | (Tagged(_, []), Tagged(..)) => true,
            (Either([first, rest @ ..]), _) => first.is_within(other) && Either(rest).is_within(other),
            (_, Either([first, rest @ ..])) => self.is_within(first) || self.is_within(&Either(rest)),
            (Count(_, max) | Blocks(_, max) | Size(_, max) | Memory(_, max), Count(_, most)) => *max <= *most,
            (Number(min, max), Number(least, most)) => *least <= *min && *max <= *most,
            (Choice([word, words @ ..]), Choice([next, rest @ ..])) if is_same_text(word, next) => {
                Choice(words).is_within(&Choice(rest))
            }
            (Choice(_), Choice([_, rest @ ..])) => self.is_within(&Choice(rest)),
            (List(item), List(other)) => item.is_within(other),
            (Table([key, keys @ ..]), Table([next, rest @ ..])) => {
                is_same_text(key.name, next.name)
                    && key.kind.is_within(&next.kind)
                    && Table(keys).is_within(&Table(rest))
            }
            (Tagged(tag, [variant, variants @ ..]), Tagged(other_tag, [next, rest @ ..])) => {
                is_same_text(tag, other_tag)
                    && is_same_text(variant.word, next.word)
                    && Table(variant.settings).is_within(&Table(next.settings))
                    && Tagged(tag, variants).is_within(&Tagged(other_tag, rest))
            }
            _ => matches!(
                (self, other),
                (Duration | Interval, Duration) | (Switch | On(_), Switch) | (Text, Text) | (Rate, Count(_, u64::MAX))
            ),
        }
    }

    fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Table(_) | Self::Tagged(..))
    }

    pub fn description(&self) -> String {
        let quoted = |words: &mut dyn Iterator<Item = &str>| words.map(|w| format!("\"{w}\"")).collect::<Vec<_>>();
        match *self {
            Self::Count(min, max) => format!("a whole number from {min} to {max}"),
            Self::Integer(min, max) => format!("a whole number from {min} to {max}"),
            Self::Blocks(min, max) => format!("{min} to {max} blocks, as a number or a size"),
            Self::Number(min, max) if min == max => min.to_string(),
            Self::Interval => "a duration, or a number of milliseconds".into(),
            Self::Number(min, max) => format!("a number from {min} to {max}"),
            Self::Duration => "a duration".into(),
            Self::Size(min, max) => format!("a size from {} to {}", size_text(min), size_text(max)),
            Self::Memory(min, max) => format!("{}, or that in 8 kB blocks", Self::Size(min, max).description()),
            Self::Rate => "a rate of at least 1MB/s".into(),
            Self::Switch => "true or false (on or off)".into(),
            Self::Choice(words) | Self::On(words) => quoted(&mut words.iter().copied()).join(", "),
            Self::Text => "text".into(),
            Self::List(item) => format!("a list, each item {}", item.description()),
            Self::Table(settings) => {
                format!("a table of {}", settings.iter().map(|setting| setting.name).collect::<Vec<_>>().join(", "))
            }
            Self::Tagged(tag, variants) => {
                format!(
                    "a table whose {tag} is {}",
                    quoted(&mut variants.iter().map(|variant| variant.word)).join(", ")
                )
            }
            Self::Either(kinds) => kinds.iter().map(Self::description).collect::<Vec<_>>().join("; or "),
        }
    }
}

/// `==` on strings cannot be used in a constant.
const fn is_same_text(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([first, a_rest @ ..], [other, b_rest @ ..]) = (a, b)
        && *first == *other
    {
        (a, b) = (a_rest, b_rest);
    }
    a.is_empty() && b.is_empty()
}

/// Takes `1e6` and `1_000_000` as well.
fn whole_number(text: &str) -> Option<u64> {
    let exact = |number: &f64| number.fract() == 0.0 && (0.0..9e15).contains(number);
    text.trim().parse().ok().or_else(|| units::parse_number(text).filter(exact).map(|number| number as u64))
}
