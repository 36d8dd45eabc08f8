//! Values that have passed the check of their kind.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::Setting;
use crate::base::units::{Nanos, size_text};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Count(u64),
    Number(f64),
    Duration(Nanos),
    Size(u64),
    Rate(u64),
    Switch(bool),
    Text(Cow<'static, str>),
    List(Vec<Value>),
    Table(Values),
}

/// A table's values, in the order of their declaration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(Vec<(Cow<'static, str>, Value)>);

impl Value {
    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { mismatch(self) };
        text
    }

    pub fn table(&self) -> &Values {
        let Self::Table(values) = self else { mismatch(self) };
        values
    }

    /// In the form that a scenario would give it.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Count(count) => (*count).into(),
            Self::Number(number) => (*number).into(),
            Self::Duration(nanos) => nanos.to_string().into(),
            Self::Size(bytes) => size_text(*bytes).into(),
            Self::Rate(rate) => format!("{}MB/s", *rate as f64 / 1e6).into(),
            Self::Switch(on) => (*on).into(),
            Self::Text(text) => text.as_ref().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Table(values) => values.to_json(),
        }
    }
}

impl Values {
    pub fn defaults(settings: &[Setting]) -> Self {
        Self(settings.iter().filter_map(|setting| Some((setting.name.into(), setting.default_value()?))).collect())
    }

    pub fn push(&mut self, name: impl Into<Cow<'static, str>>, value: Value) {
        self.0.push((name.into(), value));
    }

    pub fn set(&mut self, name: &'static str, value: Value) {
        self.remove(name);
        self.push(name, value);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    /// For values that are kept for each point of a sweep.
    pub fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    pub fn with_durations_scaled(mut self, factor: f64) -> Self {
        for (_, value) in &mut self.0 {
            if let Value::Duration(nanos) = value {
                *nanos = nanos.scaled(factor);
            }
        }
        self
    }

    pub fn find(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn get<T: FromValue>(&self, name: &str) -> T {
        self.find(name).map_or_else(T::absent, T::from_value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_ref(), value))
    }

    pub fn to_json(&self) -> Json {
        Json::Object(self.iter().map(|(name, value)| (name.to_owned(), value.to_json())).collect())
    }
}

/// Turns a checked value into the type of the field that declared it.
pub trait FromValue: Sized {
    const OPTIONAL: bool = false;

    fn from_value(value: &Value) -> Self;

    fn absent() -> Self {
        unreachable!("a required key passed the check without a value")
    }
}

fn mismatch(value: &Value) -> ! {
    unreachable!("a field's type does not fit its declared kind: {value:?}")
}

macro_rules! scalar {
    ($type:ty: $pattern:pat => $result:expr) => {
        impl FromValue for $type {
            fn from_value(value: &Value) -> Self {
                match value {
                    $pattern => $result,
                    other => mismatch(other),
                }
            }
        }
    };
}

scalar!(u64: Value::Count(n) | Value::Size(n) | Value::Rate(n) => *n);
scalar!(u32: Value::Count(n) => *n as u32);
scalar!(f64: Value::Number(number) => *number);
scalar!(bool: Value::Switch(on) => *on);
scalar!(Nanos: Value::Duration(nanos) => *nanos);
scalar!(String: Value::Text(text) => text.to_string());

impl<T: FromValue> FromValue for Option<T> {
    const OPTIONAL: bool = true;

    fn from_value(value: &Value) -> Self {
        Some(T::from_value(value))
    }

    fn absent() -> Self {
        None
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Self {
        let Value::List(items) = value else { mismatch(value) };
        items.iter().map(T::from_value).collect()
    }
}

/// A server setting that can be -1, which is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Automatic<T>(pub Option<T>);

impl<T: FromValue> FromValue for Automatic<T> {
    fn from_value(value: &Value) -> Self {
        Self((*value != Value::Number(-1.0)).then(|| T::from_value(value)))
    }
}
