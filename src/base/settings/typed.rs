//! The Rust types that settings have.

use super::{Kind, MINUS_ONE, Value};
use crate::base::units::Nanos;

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

/// The way back, for writing a scenario. `None` leaves the key out.
pub trait ToValue {
    fn to_value(&self) -> Option<Value>;
}

macro_rules! scalar {
    ($type:ty, $kind:expr, $pattern:pat => $result:expr, written as $variant:ident) => {
        impl ToValue for $type {
            fn to_value(&self) -> Option<Value> {
                Some(Value::$variant(self.clone().into()))
            }
        }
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

scalar!(u64, Kind::Count(0, u64::MAX), Value::Count(n) | Value::Size(n) | Value::Rate(n) => *n, written as Count);
scalar!(u32, Kind::Count(0, u32::MAX as u64), Value::Count(n) | Value::Size(n) => *n as u32, written as Count);
scalar!(f64, Kind::Number(f64::MIN, f64::MAX), Value::Number(number) => *number, written as Number);
scalar!(bool, Kind::Switch, Value::Switch(on) => *on, written as Switch);
scalar!(Nanos, Kind::Duration, Value::Duration(nanos) => *nanos, written as Duration);
scalar!(String, Kind::Text, Value::Text(text) => text.to_string(), written as Text);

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
    fn to_value(&self) -> Option<Value> {
        self.as_ref()?.to_value()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);

    fn from_value(value: &Value) -> Self {
        let Value::List(items) = value else { value.mismatch() };
        items.iter().map(T::from_value).collect()
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn to_value(&self) -> Option<Value> {
        Some(Value::List(self.iter().filter_map(T::to_value).collect()))
    }
}

/// A server setting that can be -1, for "never" or "automatic". That is `None` here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrMinusOne<T>(pub Option<T>);

impl<T: FromValue> FromValue for OrMinusOne<T> {
    const KIND: Kind = Kind::Either(&[T::KIND, MINUS_ONE]);

    fn from_value(value: &Value) -> Self {
        Self((*value != Value::Number(-1.0)).then(|| T::from_value(value)))
    }
}

impl<T: ToValue> ToValue for OrMinusOne<T> {
    fn to_value(&self) -> Option<Value> {
        self.0.as_ref().map_or(Some(Value::Number(-1.0)), T::to_value)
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
