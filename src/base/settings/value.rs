//! Values that have passed the check of their kind.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::{FromValue, Key, Setting, ToValue};
use crate::base::units::{Nanos, size_text};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Count(u64),
    Integer(i64),
    Number(f64),
    Duration(Nanos),
    Size(u64),
    Rate(u64),
    Switch(bool),
    Text(Cow<'static, str>),
    List(Vec<Value>),
    Table(Values),
}

/// A table's values, in the order in which they were set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(Vec<(Cow<'static, str>, Value)>);

impl Value {
    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { self.mismatch() };
        text
    }

    pub fn table(&self) -> &Values {
        let Self::Table(values) = self else { self.mismatch() };
        values
    }

    pub(super) fn mismatch(&self) -> ! {
        unreachable!("{self:?} passed the check of a kind that does not suit its type")
    }

    /// In the form that a scenario would give it.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Count(count) => (*count).into(),
            Self::Integer(number) => (*number).into(),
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

    /// The defaults, but for the keys that are `given` as a user would type them. Other keys in `given` are ignored.
    pub fn parse(settings: &[Setting], given: &[(&str, &str)]) -> Result<Self, String> {
        let mut values = Self::default();
        for Setting { name, kind, default, .. } in settings {
            if let Some(text) = given.iter().find(|(key, _)| key == name).map(|(_, text)| *text).or(*default) {
                values.push(*name, kind.parse(text).map_err(|cause| format!("bad `{name}`: {cause}"))?);
            }
        }
        Ok(values)
    }

    pub fn push(&mut self, name: impl Into<Cow<'static, str>>, value: Value) {
        self.0.push((name.into(), value));
    }

    pub fn get<T: FromValue, S>(&self, key: Key<T, S>) -> T {
        self.find(key.name).map_or_else(T::absent, T::from_value)
    }

    pub fn set<T: ToValue, S>(&mut self, key: Key<T, S>, value: T) {
        self.remove(key.name);
        self.0.extend(value.to_value().map(|value| (key.name.into(), value)));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    /// Frees spare capacity, which adds up when a sweep keeps values for each of its points.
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

    pub fn longest_duration(&self) -> Nanos {
        let durations =
            self.0.iter().filter_map(|(_, value)| if let Value::Duration(nanos) = value { Some(*nanos) } else { None });
        durations.max().unwrap_or_default()
    }

    /// For keys that are known only when the program runs, such as a script's parameters.
    pub fn find(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_ref(), value))
    }

    pub fn to_json(&self) -> Json {
        Json::Object(self.iter().map(|(name, value)| (name.to_owned(), value.to_json())).collect())
    }
}
