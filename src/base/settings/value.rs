//! Values that have passed the check of their kind, on their way into a typed struct or out of one. Only a policy's
//! parameters stay in this form, since a script declares its own when the program runs.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::{FromValue, Kind, Setting};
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

/// A table's values, in the order of their settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(Vec<(&'static str, Value)>);

impl From<&'static str> for Value {
    fn from(word: &'static str) -> Self {
        Self::Text(word.into())
    }
}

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

    /// A field's type does not know its unit, but its kind does.
    fn with_unit_of(self, kind: &Kind) -> Self {
        match (self, kind) {
            (Self::Count(bytes), Kind::Size(..) | Kind::Memory(..)) => Self::Size(bytes),
            (Self::Count(rate), Kind::Rate) => Self::Rate(rate),
            (value, _) => value,
        }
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
        Self(settings.iter().filter_map(|setting| Some((setting.name, setting.default_value()?))).collect())
    }

    /// Takes a struct's fields in the order of its settings.
    pub fn of_fields(settings: &[Setting], fields: impl IntoIterator<Item = Option<Value>>) -> Self {
        let named =
            |(setting, field): (&Setting, Option<Value>)| Some((setting.name, field?.with_unit_of(&setting.kind)));
        Self(settings.iter().zip(fields).filter_map(named).collect())
    }

    pub fn without_defaults(mut self, settings: &[Setting]) -> Self {
        let is_default = |name: &str, value: &Value| {
            settings.iter().any(|setting| setting.name == name && setting.default_value().as_ref() == Some(value))
        };
        self.0.retain(|(name, value)| !is_default(name, value));
        self
    }

    pub fn push(&mut self, name: &'static str, value: Value) {
        self.0.push((name, value));
    }

    /// Takes the other's values, in place of any with the same names.
    pub fn extend(&mut self, other: Self) {
        for (name, value) in other.0 {
            match self.0.iter_mut().find(|(own, _)| *own == name) {
                Some((_, own)) => *own = value,
                None => self.push(name, value),
            }
        }
    }

    pub fn get<T: FromValue>(&self, name: &str) -> T {
        self.find(name).map_or_else(T::absent, T::from_value)
    }

    pub fn find(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keeps(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    pub fn durations_mut(&mut self) -> impl Iterator<Item = &mut Nanos> {
        self.0.iter_mut().filter_map(|(_, value)| if let Value::Duration(nanos) = value { Some(nanos) } else { None })
    }

    pub fn to_json(&self) -> Json {
        Json::Object(self.iter().map(|(name, value)| (name.to_owned(), value.to_json())).collect())
    }
}
