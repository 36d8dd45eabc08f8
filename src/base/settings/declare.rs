//! The macros that declare settings.

/// Declares a struct whose fields are scenario keys, each as `name: Type = "default", Kind;`. The default is optional,
/// and so is the kind, which narrows what the type allows.
macro_rules! settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[doc = $doc:literal])+ $field:ident: $type:ty $(= $default:literal)? $(, $kind:expr)?;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        #[allow(non_upper_case_globals, reason = "a key has its field's name")]
        const _: () = {
            use $crate::base::settings::{FromValue, Key, Setting, Value, Values, settings};

            impl $name {
                $(pub const $field: Key<$type, Self> = Key::new(stringify!($field), settings!(@kind $type $(, $kind)?));)*

                pub const SETTINGS: &'static [Setting] = &[$({
                    let default = settings!(@default $($default)?);
                    Setting {
                        name: stringify!($field),
                        kind: settings!(@kind $type $(, $kind)?),
                        default,
                        required: default.is_none() && !<$type>::IS_OPTIONAL,
                        doc: concat!($($doc),+),
                    }
                }),*];

                pub fn from_values(values: &Values) -> Self {
                    Self { $($field: values.get(Self::$field),)* }
                }
            }

            // Using each key here makes `cargo check` evaluate it, and so run its check.
            $(let _ = $name::$field.name;)*

            impl FromValue for $name {
                const KIND: $crate::base::settings::Kind = $crate::base::settings::Kind::Table(Self::SETTINGS);

                fn from_value(value: &Value) -> Self {
                    Self::from_values(value.table())
                }
            }
        };
    };
    (@kind $type:ty, $kind:expr) => { $kind };
    (@kind $type:ty) => { <$type>::KIND };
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
            pub(crate) fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl $crate::base::settings::ToValue for $name {
            fn to_value(self) -> Option<$crate::base::settings::Value> {
                Some($crate::base::settings::Value::Text(self.word().into()))
            }
        }

        impl $crate::base::settings::FromValue for $name {
            const KIND: $crate::base::settings::Kind = $crate::base::settings::Kind::Choice(&[$($word),*]);

            fn from_value(value: &$crate::base::settings::Value) -> Self {
                match value.text() {
                    $($word => Self::$variant,)*
                    other => unreachable!("`{other}` passed the check of its kind"),
                }
            }
        }
    };
}

/// Declares an enum for a table in which one key, the tag, says what the other keys are. Each variant holds the
/// settings struct of its own name.
macro_rules! variants {
    ($vis:vis enum $name:ident by $tag:literal { $($variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Debug)]
        $vis enum $name {
            $($variant($variant),)*
        }

        impl $crate::base::settings::FromValue for $name {
            const KIND: $crate::base::settings::Kind =
                $crate::base::settings::Kind::Tagged($tag, &[$(($word, $variant::SETTINGS)),*]);

            fn from_value(value: &$crate::base::settings::Value) -> Self {
                match value.table().find($tag).map(|word| word.text()) {
                    $(Some($word) => Self::$variant($variant::from_values(value.table())),)*
                    other => unreachable!("{other:?} passed the check of its kind"),
                }
            }
        }
    };
}

pub(crate) use {choice, settings, variants};
