//! Declared settings. A key's name, type, range, default and description stand in one place, next to the code that
//! uses it; checking, the JSON schema and the reference page are all derived from that declaration.

mod kind;
mod value;

pub use kind::{FRACTION, Kind, MINUS_ONE, same_word};
pub use value::{Automatic, FromValue, Value, Values};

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

/// Declares a struct whose fields are scenario keys: `name: Type = "default", Kind;`.
macro_rules! settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[doc = $doc:literal])+ $field:ident: $type:ty $(= $default:literal)?, $kind:expr;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl $name {
            pub const SETTINGS: &'static [$crate::base::settings::Setting] = &[$({
                let default = $crate::base::settings::settings!(@default $($default)?);
                $crate::base::settings::Setting {
                    name: stringify!($field),
                    kind: $kind,
                    default,
                    required: default.is_none() && !<$type as $crate::base::settings::FromValue>::OPTIONAL,
                    doc: concat!($($doc),+),
                }
            }),*];

            pub fn from_values(values: &$crate::base::settings::Values) -> Self {
                Self { $($field: values.get(stringify!($field)),)* }
            }
        }

        impl $crate::base::settings::FromValue for $name {
            fn from_value(value: &$crate::base::settings::Value) -> Self {
                Self::from_values(value.table())
            }
        }
    };
    (@default $default:literal) => { Some($default) };
    (@default) => { None::<&str> };
}

/// Declares an enum whose variants are the words that a key accepts.
macro_rules! choice {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            pub(crate) const KIND: $crate::base::settings::Kind = $crate::base::settings::Kind::Choice(&[$($word),*]);

            #[allow(dead_code, reason = "not every choice is printed")]
            pub(crate) fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl $crate::base::settings::FromValue for $name {
            fn from_value(value: &$crate::base::settings::Value) -> Self {
                match value.text() {
                    $($word => Self::$variant,)*
                    other => unreachable!("`{other}` passed the check of its kind"),
                }
            }
        }
    };
}

pub(crate) use {choice, settings};
