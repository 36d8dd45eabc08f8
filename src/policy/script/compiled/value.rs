//! The values that a compiled hook can hold.

use rhai::Dynamic;

use crate::policy::view::Reading;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Integer,
    Bool,
    Unit,
    Returning,
    Declined,
}

/// Unlike an enum with fields, this is passed in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    kind: Kind,
    number: i64,
}

impl Value {
    pub const UNIT: Self = Self { kind: Kind::Unit, number: 0 };
    /// A `return` is on its way out of its function.
    pub(super) const RETURNING: Self = Self { kind: Kind::Returning, number: 0 };
    /// A value that only Rhai can hold, or a result that only Rhai can give.
    pub const DECLINED: Self = Self { kind: Kind::Declined, number: 0 };

    #[inline]
    pub fn integer(self) -> Option<i64> {
        (self.kind == Kind::Integer).then_some(self.number)
    }

    #[inline]
    pub fn condition(self) -> Option<bool> {
        (self.kind == Kind::Bool).then_some(self.number != 0)
    }

    /// Whether it is a value of the language, and no signal.
    #[inline]
    pub fn is_plain(self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Bool | Kind::Unit)
    }

    pub fn of(value: &Dynamic) -> Self {
        let plain = value.as_int().map(Self::from).or_else(|_| value.as_bool().map(Self::from));
        plain.unwrap_or(if value.is_unit() { Self::UNIT } else { Self::DECLINED })
    }

    pub fn to_dynamic(self) -> Option<Dynamic> {
        match self.kind {
            Kind::Integer => Some(self.number.into()),
            Kind::Bool => Some((self.number != 0).into()),
            Kind::Unit => Some(Dynamic::UNIT),
            Kind::Returning | Kind::Declined => None,
        }
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(number: i64) -> Self {
        Self { kind: Kind::Integer, number }
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(flag: bool) -> Self {
        Self { kind: Kind::Bool, number: flag.into() }
    }
}

impl From<Reading> for Value {
    #[inline]
    fn from(reading: Reading) -> Self {
        match reading {
            Reading::Count(count) => count.map_or(Self::UNIT, |count| (count as i64).into()),
            Reading::Flag(flag) => flag.into(),
            Reading::Word(_) => Self::DECLINED,
        }
    }
}
