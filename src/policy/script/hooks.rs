//! The functions that a script may define, and what they return.

use enum_map::Enum;
use rhai::Dynamic;

use super::compiled;
use crate::base::settings::{FromValue, Kind};
use crate::policy::{InFlight, QueueFull};

macro_rules! hooks {
    ($($hook:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Enum)]
        pub enum Hook { $($hook,)* }

        impl Hook {
            pub fn name(self) -> &'static str {
                match self { $(Self::$hook => $name,)* }
            }
        }

        pub const HOOKS: [&str; [$($name),*].len()] = [$($name),*];
    };
}

hooks! {
    InitialDistance = "initial_distance",
    OnHit = "on_hit",
    OnRead = "on_read",
    OnReadStarted = "on_read_started",
    OnPlainRead = "on_plain_read",
    LookFurther = "look_further",
    SendNow = "send_now",
    ReadInBackend = "read_in_backend",
    AllowFastPath = "allow_fast_path",
    ShouldStart = "should_start",
    ShouldDrop = "should_drop",
    BatchLimit = "batch_limit",
    OnQueueFull = "on_queue_full",
    ShouldYield = "should_yield",
    OnInFlight = "on_in_flight",
}

/// What a hook may return.
pub trait Answer: Copy {
    fn expected() -> String;
    fn to_script(self) -> Dynamic;
    fn from_script(value: &Dynamic) -> Option<Self>;

    fn to_compiled(self) -> compiled::Value {
        compiled::Value::DECLINED
    }

    fn from_compiled(_: compiled::Value) -> Option<Self> {
        None
    }
}

impl Answer for () {
    fn expected() -> String {
        "anything".into()
    }

    fn to_script(self) -> Dynamic {
        Dynamic::UNIT
    }

    fn from_script(_: &Dynamic) -> Option<Self> {
        Some(())
    }

    fn to_compiled(self) -> compiled::Value {
        compiled::Value::UNIT
    }

    fn from_compiled(value: compiled::Value) -> Option<Self> {
        value.is_plain().then_some(())
    }
}

impl Answer for u32 {
    fn expected() -> String {
        "a whole number from 0".into()
    }

    fn to_script(self) -> Dynamic {
        i64::from(self).into()
    }

    fn from_script(value: &Dynamic) -> Option<Self> {
        Self::from_compiled(compiled::Value::of(value))
    }

    fn to_compiled(self) -> compiled::Value {
        i64::from(self).into()
    }

    fn from_compiled(value: compiled::Value) -> Option<Self> {
        value.integer().filter(|number| *number >= 0).map(|number| number.try_into().unwrap_or(u32::MAX))
    }
}

impl Answer for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn to_script(self) -> Dynamic {
        self.into()
    }

    fn from_script(value: &Dynamic) -> Option<Self> {
        value.as_bool().ok()
    }

    fn to_compiled(self) -> compiled::Value {
        self.into()
    }

    fn from_compiled(value: compiled::Value) -> Option<Self> {
        value.condition()
    }
}

macro_rules! word_answer {
    ($($choice:ty),*) => {$(
        impl Answer for $choice {
            fn expected() -> String {
                Kind::description(&Self::KIND)
            }

            fn to_script(self) -> Dynamic {
                self.word().into()
            }

            fn from_script(value: &Dynamic) -> Option<Self> {
                Self::KIND.parse(&value.as_immutable_string_ref().ok()?).ok().as_ref().map(Self::from_value)
            }
        }
    )*};
}

word_answer!(QueueFull, InFlight);

impl<T: Answer> Answer for Option<T> {
    fn expected() -> String {
        format!("{}, or () to leave it to the rule keys", T::expected())
    }

    fn to_script(self) -> Dynamic {
        self.map_or(Dynamic::UNIT, T::to_script)
    }

    fn from_script(value: &Dynamic) -> Option<Self> {
        if value.is_unit() { Some(None) } else { T::from_script(value).map(Some) }
    }

    fn to_compiled(self) -> compiled::Value {
        self.map_or(compiled::Value::UNIT, T::to_compiled)
    }

    fn from_compiled(value: compiled::Value) -> Option<Self> {
        if value == compiled::Value::UNIT { Some(None) } else { T::from_compiled(value).map(Some) }
    }
}
