//! The macros that declare settings.

/// Declares a struct whose fields are scenario keys, each as `name: Type = "default", Kind;`. The default is optional,
/// and so is the kind, which narrows what the type allows.
///
/// `with defaults` implements `Default`. `overridden by Name` also declares a struct in which every field is optional,
/// for keys whose defaults depend on something else, such as the machine.
macro_rules! settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident $(with $defaults:ident)? $(, overridden by $overrides:ident)? {
        $($(#[doc = $doc:literal])+ $field:ident: $type:ident $(<$argument:ty>)? $(= $default:literal)? $(, $kind:expr)?;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        $vis struct $name {
            $($(#[doc = $doc])+ pub $field: $type $(<$argument>)?,)*
        }

        const _: () = {
            use $crate::base::settings::{FromValue, Setting, ToValue, Value, Values, settings};

            impl $name {
                pub(crate) const SETTINGS: &'static [Setting] = &[$(
                    Setting::of::<$type $(<$argument>)?>(
                        stringify!($field),
                        settings!(@either $($kind)?; <$type $(<$argument>)?>::KIND),
                        settings!(@either $(Some($default))?; None),
                        concat!($($doc),+),
                    )
                ),*];

                pub(crate) fn from_values(values: &Values) -> Self {
                    Self { $($field: values.get(stringify!($field)),)* }
                }

                #[allow(clippy::wrong_self_convention, reason = "only some sections are `Copy`")]
                pub(crate) fn to_values(&self) -> Values {
                    Values::of_fields(Self::SETTINGS, [$(self.$field.to_value()),*])
                }
            }

            $(settings!(@check $type $(<$argument>)?; $($kind)?);)*

            impl FromValue for $name {
                const KIND: $crate::base::settings::Kind = $crate::base::settings::Kind::Table(Self::SETTINGS);

                fn from_value(value: &Value) -> Self {
                    Self::from_values(value.table())
                }
            }

            impl ToValue for $name {
                fn to_value(&self) -> Option<Value> {
                    Some(Value::Table(self.to_values()))
                }
            }
        };

        $crate::base::settings::settings!(@default $name $($defaults)?);
        $crate::base::settings::settings!(
            @overrides $vis $name [$($overrides)?] $($(#[doc = $doc])+ $field: $type $(<$argument>)?;)*
        );
    };

    (@check $type:ty;) => {};
    (@check $type:ty; $kind:expr) => {
        assert!($kind.is_within(&<$type>::KIND), "a setting's kind allows values that its type cannot hold")
    };

    (@either $given:expr; $otherwise:expr) => { $given };
    (@either ; $otherwise:expr) => { $otherwise };

    (@default $name:ident) => {};
    (@default $name:ident defaults) => {
        impl Default for $name {
            fn default() -> Self {
                static DEFAULT: std::sync::LazyLock<$name> =
                    std::sync::LazyLock::new(|| $name::from_values(&$crate::base::settings::Values::defaults($name::SETTINGS)));
                DEFAULT.clone()
            }
        }
    };

    (@overrides $vis:vis $name:ident [] $($fields:tt)*) => {};
    (@overrides $vis:vis $name:ident [$overrides:ident]
        $($(#[doc = $doc:literal])+ $field:ident: $type:ident $(<$argument:ty>)?;)*
    ) => {
        /// The keys of this section that are given. Those that are `None` keep their defaults.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        $vis struct $overrides {
            $($(#[doc = $doc])+ pub $field: $crate::base::settings::settings!(@optional $type $(<$argument>)?),)*
        }

        const _: () = {
            use $crate::base::settings::{FromValue, Kind, Setting, ToValue, Value, Values};

            impl $overrides {
                pub(crate) const SETTINGS: &'static [Setting] =
                    &Setting::without_defaults::<{ $name::SETTINGS.len() }>($name::SETTINGS);

                pub(crate) fn to_values(&self) -> Values {
                    Values::of_fields(Self::SETTINGS, [$(self.$field.to_value()),*])
                }

                pub(crate) fn over(&self, mut defaults: $name) -> $name {
                    $(if let Some(value) = &self.$field {
                        defaults.$field = value.clone().into();
                    })*
                    defaults
                }

                /// Takes the keys that the other gives, and keeps the rest.
                #[allow(dead_code, reason = "only some sections are given in layers")]
                pub(crate) fn update(&mut self, other: &Self) {
                    $(if other.$field.is_some() {
                        self.$field.clone_from(&other.$field);
                    })*
                }
            }

            impl FromValue for $overrides {
                const KIND: Kind = Kind::Table(Self::SETTINGS);

                fn from_value(value: &Value) -> Self {
                    Self { $($field: value.table().get(stringify!($field)),)* }
                }
            }
        };
    };
    (@optional Option<$argument:ty>) => { Option<$argument> };
    (@optional $type:ty) => { Option<$type> };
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
            fn to_value(&self) -> Option<$crate::base::settings::Value> {
                Some(self.word().into())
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

/// Declares an enum for a table in which one key, the tag, says what the other keys are. A variant that has other keys
/// holds their settings struct.
macro_rules! variants {
    ($(#[$meta:meta])* $vis:vis enum $name:ident by $tag:literal {
        $($(#[doc = $doc:literal])* $variant:ident $(($keys:ident))? = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $vis enum $name {
            $($(#[doc = $doc])* $variant $(($keys))?,)*
        }

        const _: () = {
            use $crate::base::settings::{FromValue, Kind, ToValue, Value, Values, Variant, settings};

            impl $name {
                pub(crate) const VARIANTS: &'static [Variant] = &[$(
                    Variant { word: $word, doc: concat!($($doc),*), settings: settings!(@either $($keys::SETTINGS)?; &[]) }
                ),*];

                pub(crate) fn word(&self) -> &'static str {
                    match self {
                        $(Self::$variant { .. } => $word,)*
                    }
                }
            }

            impl FromValue for $name {
                const KIND: Kind = Kind::Tagged($tag, Self::VARIANTS);

                fn from_value(value: &Value) -> Self {
                    match value.table().find($tag).map(Value::text) {
                        $(Some($word) => Self::$variant $(($keys::from_value(value)))?,)*
                        other => unreachable!("{other:?} passed the check of its kind"),
                    }
                }
            }

            impl ToValue for $name {
                fn to_value(&self) -> Option<Value> {
                    let mut values = Values::default();
                    values.push($tag, self.word().into());
                    match self {
                        $(Self::$variant $((keys @ $keys { .. }))? => { $(values.extend($keys::to_values(keys));)? })*
                    }
                    Some(Value::Table(values))
                }
            }
        };
    };
}

pub(crate) use {choice, settings, variants};
