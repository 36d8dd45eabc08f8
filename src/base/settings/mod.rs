//! Declared settings. A key's name, type, range, default and description stand in one place, next to the code that
//! uses it; checking, the JSON schema and the reference page are all derived from that declaration.

mod declare;
mod kind;
mod typed;
mod value;

pub use kind::{FRACTION, Kind, MINUS_ONE, same_word};
pub use typed::{FromValue, Key, OrMinusOne, ToValue};
pub use value::{Value, Values};

pub(crate) use declare::{choice, settings, variants};

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    /// As a user would type it. Without one the key is optional, unless `required`.
    pub default: Option<&'static str>,
    pub required: bool,
    pub doc: &'static str,
}

impl Setting {
    pub fn default_value(&self) -> Option<Value> {
        self.default.map(|text| self.kind.parse(text).expect("a declared default fits its own kind"))
    }
}

/// Values that are each in range but do not go together.
#[derive(Debug)]
pub struct Conflict {
    /// The dotted key to point at.
    pub key: &'static str,
    pub cause: String,
}

impl Conflict {
    pub fn unless(holds: bool, key: &'static str, cause: impl FnOnce() -> String) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { key, cause: cause() }) }
    }
}
