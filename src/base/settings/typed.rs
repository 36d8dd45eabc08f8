//! The Rust types that settings have, and keys that know theirs.

use std::marker::PhantomData;

use super::{Kind, MINUS_ONE, Value};
use crate::base::units::Nanos;

/// The name of a setting, with its type `T` and the struct `S` that has it. `settings!` declares one for each field, as
/// in `Postgres::io_workers`.
pub struct Key<T, S = ()> {
    pub name: &'static str,
    pub kind: Kind,
    value: PhantomData<(T, S)>,
}

// A derive would ask the same of `T` and `S`.
impl<T, S> Clone for Key<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Key<T, S> {}

impl<T: FromValue, S> Key<T, S> {
    /// Keys are constants, so a kind that does not suit the type fails the build.
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        assert!(kind.is_within(&T::KIND), "a setting's kind allows values that its type cannot hold");
        Self { name, kind, value: PhantomData }
    }
}

/// A type that a setting can have.
pub trait FromValue: Sized {
    /// All that a user may write for it. A setting can narrow this, as by a range.
    const KIND: Kind;
    const IS_OPTIONAL: bool = false;

    /// The value must have passed the check of a kind within `KIND`.
    fn from_value(value: &Value) -> Self;

    fn absent() -> Self {
        unreachable!("a required key passed the check without a value")
    }
}

/// A type whose settings the program can fill in itself. `None` leaves the key out.
pub trait ToValue {
    fn to_value(self) -> Option<Value>;
}

macro_rules! scalar {
    ($type:ty, $kind:expr, $pattern:pat => $result:expr) => {
        impl FromValue for $type {
            const KIND: Kind = $kind;

            fn from_value(value: &Value) -> Self {
                match value {
                    $pattern => $result,
                    _ => value.mismatch(),
                }
            }
        }
    };
}

scalar!(u64, Kind::Count(0, u64::MAX), Value::Count(n) | Value::Size(n) | Value::Rate(n) => *n);
scalar!(u32, Kind::Count(0, u32::MAX as u64), Value::Count(n) | Value::Size(n) => *n as u32);
scalar!(f64, Kind::Number(f64::MIN, f64::MAX), Value::Number(number) => *number);
scalar!(bool, Kind::Switch, Value::Switch(on) => *on);
scalar!(Nanos, Kind::Duration, Value::Duration(nanos) => *nanos);
scalar!(String, Kind::Text, Value::Text(text) => text.to_string());

impl ToValue for u32 {
    fn to_value(self) -> Option<Value> {
        Some(Value::Count(self.into()))
    }
}

impl ToValue for u64 {
    fn to_value(self) -> Option<Value> {
        Some(Value::Count(self))
    }
}

impl ToValue for f64 {
    fn to_value(self) -> Option<Value> {
        Some(Value::Number(self))
    }
}

impl ToValue for bool {
    fn to_value(self) -> Option<Value> {
        Some(Value::Switch(self))
    }
}

impl ToValue for Nanos {
    fn to_value(self) -> Option<Value> {
        Some(Value::Duration(self))
    }
}

impl<T: FromValue> FromValue for Option<T> {
    const KIND: Kind = T::KIND;
    const IS_OPTIONAL: bool = true;

    fn from_value(value: &Value) -> Self {
        Some(T::from_value(value))
    }

    fn absent() -> Self {
        None
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(self) -> Option<Value> {
        self?.to_value()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);

    fn from_value(value: &Value) -> Self {
        let Value::List(items) = value else { value.mismatch() };
        items.iter().map(T::from_value).collect()
    }
}

/// A server setting that can be -1, for "never" or "automatic". That is `None` here.
#[derive(Clone, Copy, Debug)]
pub struct OrMinusOne<T>(pub Option<T>);

impl<T: FromValue> FromValue for OrMinusOne<T> {
    const KIND: Kind = Kind::Either(&[T::KIND, MINUS_ONE]);

    fn from_value(value: &Value) -> Self {
        Self((*value != Value::Number(-1.0)).then(|| T::from_value(value)))
    }
}

impl<T: ToValue> ToValue for OrMinusOne<T> {
    fn to_value(self) -> Option<Value> {
        self.0.map_or(Some(Value::Number(-1.0)), T::to_value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_suits_only_a_type_that_holds_all_its_values() {
        let or_automatic = Kind::Either(&[Kind::Count(1, 64), MINUS_ONE]);
        assert!(or_automatic.is_within(&OrMinusOne::<u32>::KIND) && !or_automatic.is_within(&u32::KIND));
        assert!(Kind::Size(0, 8 << 40).is_within(&u64::KIND) && !Kind::Size(0, 8 << 40).is_within(&u32::KIND));
        assert!(Kind::Interval.is_within(&Nanos::KIND) && !Kind::Count(0, 1).is_within(&f64::KIND));
        let words = Kind::Choice(&["cold", "os", "cached"]);
        assert!(Kind::Choice(&["cold", "cached"]).is_within(&words) && !Kind::Choice(&["Cold"]).is_within(&words));
    }
}
