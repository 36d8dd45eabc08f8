//! Declared settings. A key's name, type, range, default and description stand in one place, next to the code that
//! uses it; checking, writing, the JSON schema and the reference page are all derived from that declaration.

mod declare;
mod kind;
mod typed;
mod value;

pub use kind::{FRACTION, Kind, MINUS_ONE, same_word};
pub use typed::{FromValue, OrMinusOne, ToValue};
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
    /// For a field of type `T`.
    pub const fn of<T: FromValue>(
        name: &'static str,
        kind: Kind,
        default: Option<&'static str>,
        doc: &'static str,
    ) -> Self {
        Self { name, kind, default, required: default.is_none() && !T::IS_OPTIONAL, doc }
    }

    pub const fn without_defaults<const COUNT: usize>(settings: &[Self]) -> [Self; COUNT] {
        let mut optional = [settings[0]; COUNT];
        let mut index = 0;
        while index < COUNT {
            optional[index] = Self { default: None, required: false, ..settings[index] };
            index += 1;
        }
        optional
    }

    pub fn default_value(&self) -> Option<Value> {
        self.default.map(|text| self.kind.parse(text).expect("a declared default fits its own kind"))
    }
}

/// For reading a declared key from somewhere other than its section.
pub fn kind_of(settings: &[Setting], name: &str) -> Kind {
    settings.iter().find(|setting| setting.name == name).expect("the key is declared").kind
}

/// One form of a table whose tag decides its other keys.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub word: &'static str,
    pub doc: &'static str,
    pub settings: &'static [Setting],
}
