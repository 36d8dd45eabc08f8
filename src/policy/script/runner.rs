//! A script as a [`Policy`].

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rhai::{CallFnOptions, Dynamic, Map, Scope};

use super::sandbox::{self, Handle};
use super::words::at_word;
use super::{Declarations, Script, declarations};
use crate::base::error::{Error, Result, excerpt, nearest};
use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Value, Values};
use crate::policy::view::Snapshot;
use crate::policy::{InFlight, Policy, QueueFull, Read, View};

macro_rules! hooks {
    ($($hook:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        enum Hook { $($hook,)* }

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

/// The operations of one call that `cpu.stream_block` covers: enough for each of version 19's rules.
const FREE_OPERATIONS: u64 = 64;

/// Arrays are slow to measure, so maps inside them are checked only after this many calls.
const CALLS_BETWEEN_ARRAY_CHECKS: u64 = 64;

/// This thread's copy of a script.
struct Compiled {
    script: Arc<Script>,
    declarations: Declarations,
    defines: [bool; HOOKS.len()],
}

fn compiled(script: Arc<Script>) -> Result<Rc<Compiled>> {
    thread_local!(static COMPILED: RefCell<Vec<Rc<Compiled>>> = const { RefCell::new(Vec::new()) });
    COMPILED.with_borrow_mut(|known| {
        if let Some(found) = known.iter().find(|other| Arc::ptr_eq(&other.script, &script)) {
            return Ok(found.clone());
        }
        let declarations = declarations(&script.source)?;
        let defines = HOOKS.map(|hook| declarations.ast.iter_functions().any(|function| function.name == hook));
        known.push(Rc::new(Compiled { script, declarations, defines }));
        Ok(known[known.len() - 1].clone())
    })
}

pub struct Runner {
    /// The base policy is told of every event, so its state stays right whichever hooks the script replaces.
    base: Box<dyn Policy>,
    /// After the script's first failure this is the error, and only the base policy answers.
    compiled: Result<Rc<Compiled>>,
    this: Dynamic,
    fields: usize,
    context: Handle,
    /// Operations that the script may still spend beyond its allowance for each call.
    credit: i64,
    calls: u64,
}

impl Runner {
    pub fn new(script: Arc<Script>, values: &Values) -> Self {
        let base = (script.base.make)(values);
        let compiled = compiled(script.clone());
        let mut this = compiled.as_ref().map_or_else(|_| Map::new(), |found| found.declarations.state.clone());
        for (name, value) in script.parameters.iter().filter_map(|p| Some((p.name, values.find(p.name)?))) {
            let value = match value {
                Value::Count(count) => (*count as i64).into(),
                Value::Number(number) => (*number).into(),
                Value::Switch(on) => (*on).into(),
                text => text.text().to_owned().into(),
            };
            this.insert(name.into(), value);
        }
        // The values come from constants, and would stay read-only.
        let this: Map = this.into_iter().map(|(name, value)| (name, value.flatten_clone())).collect();
        let credit = 10 * limits::SCRIPT_OPERATIONS as i64;
        Self { base, compiled, fields: this.len(), this: this.into(), context: Handle::default(), credit, calls: 0 }
    }

    #[inline]
    fn call<T: Answer>(&mut self, hook: Hook, view: &View, read: Option<Read>, inherited: T) -> T {
        let answer = match &self.compiled {
            Ok(compiled) if !compiled.defines[hook as usize] => return inherited,
            Ok(compiled) => self.run(&compiled.clone(), HOOKS[hook as usize], view, read, inherited),
            Err(error) => Err(error.clone()),
        };
        answer.unwrap_or_else(|error| {
            view.host.fail(error.clone());
            self.compiled = Err(error);
            inherited
        })
    }

    fn run<T: Answer>(
        &mut self,
        compiled: &Compiled,
        name: &str,
        view: &View,
        read: Option<Read>,
        inherited: T,
    ) -> Result<T> {
        let source = &compiled.script.source;
        {
            let mut context = self.context.borrow_mut();
            context.counters = Snapshot { stream: *view.stream, scan: *view.scan };
            (context.read, context.inherited) = (read, inherited.to_script());
            (context.now, context.read_time) = (view.host.clock_reading(), view.host.last_read_time());
            context.pending_is_cached =
                view.pending() > 0 && view.host.is_cached(view.scan.table, view.stream.pending_first);
        }
        let mut options = CallFnOptions::new().eval_ast(false).bind_this_ptr(&mut self.this);
        options.tag = compiled.declarations.constants.clone().map(Dynamic::from);
        let (ast, arguments) = (&compiled.declarations.ast, (self.context.clone(),));
        let answer: Result<Dynamic> = sandbox::with_engine(|engine| {
            engine.call_fn_with_options(options, &mut Scope::new(), ast, name, arguments).map_err(|mut error| {
                let placed = error.unwrap_inner().position().or_else(error.position());
                let explained = sandbox::explain(source, std::mem::replace(&mut *error, "".into()));
                if placed.is_none() { at_word(source, name, explained.to_string()) } else { explained }
            })
        });
        // `this.typo += 1` makes the field, and then fails for a reason that is of no help.
        let answer = answer.map_err(|error| self.undeclared_field(compiled).unwrap_or(error))?;
        self.context.borrow_mut().asked.drain(..).for_each(|call| view.host.pay_for(call));
        view.charge(sandbox::OPERATIONS.get().saturating_sub(FREE_OPERATIONS));
        // If the script has stored `s`, that copy must keep its old values.
        if Rc::strong_count(&self.context) > 1 {
            std::mem::take(&mut self.context).borrow_mut().is_kept = true;
        }
        let blame = |cause: String| at_word(source, name, format!("`{name}` {cause}"));
        self.credit += limits::SCRIPT_MEAN_OPERATIONS as i64 - sandbox::OPERATIONS.get() as i64;
        if self.credit < 0 {
            return Err(blame(format!("averages over {} operations a call", limits::SCRIPT_MEAN_OPERATIONS)));
        }
        if self.this.as_map_ref().map_or(true, |this| this.len() != self.fields) {
            return Err(self.undeclared_field(compiled).unwrap_or_else(|| blame("replaced `this`".into())));
        }
        if let Some(field) = self.oversized_field() {
            return Err(blame(format!("let `this.{field}` grow past the limit of {} keys", sandbox::MAP_KEYS)));
        }
        T::from_script(&answer).ok_or_else(|| {
            let found = if answer.is_unit() { "nothing".into() } else { excerpt(&format!("{answer:?}")) };
            blame(format!("returned {found}, but must return {}", T::expected()))
        })
    }

    /// Rhai does not check a map's size when a key is assigned.
    fn oversized_field(&mut self) -> Option<String> {
        self.calls += 1;
        let checks_arrays = self.calls.is_multiple_of(CALLS_BETWEEN_ARRAY_CHECKS);
        let this = self.this.as_map_ref().ok()?;
        let mut suspects = this.iter().filter(|(_, value)| value.is_map() || checks_arrays && value.is_array());
        let is_oversized = |value| sandbox::with_engine(|engine| engine.ensure_data_size_within_limits(value).is_err());
        suspects.find(|(_, value)| is_oversized(*value)).map(|(name, _)| name.to_string())
    }

    fn undeclared_field(&self, compiled: &Compiled) -> Option<Error> {
        let Declarations { state, parameters, .. } = &compiled.declarations;
        let this = self.this.as_map_ref().ok()?;
        let name = this.keys().find(|name| !state.contains_key(*name) && !parameters.contains_key(*name))?;
        let declared: Vec<&str> = state.keys().chain(parameters.keys()).map(|name| name.as_str()).collect();
        let hint = nearest(name, &declared).map_or(String::new(), |meant| format!("; did you mean `{meant}`?"));
        Some(at_word(&compiled.script.source, name, format!("`this.{name}` is not declared in STATE{hint}")))
    }
}

/// What a hook may return.
trait Answer: Copy {
    fn expected() -> String;
    fn to_script(self) -> Dynamic;
    fn from_script(value: &Dynamic) -> Option<Self>;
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
}

impl Answer for u32 {
    fn expected() -> String {
        "a whole number from 0".into()
    }

    fn to_script(self) -> Dynamic {
        i64::from(self).into()
    }

    fn from_script(value: &Dynamic) -> Option<Self> {
        value.as_int().ok().filter(|number| *number >= 0).map(|number| number.try_into().unwrap_or(u32::MAX))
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
}

macro_rules! forward {
    ($($method:ident: $hook:ident -> $answer:ty;)*) => {$(
        fn $method(&mut self, view: &View) -> $answer {
            let inherited = self.base.$method(view);
            self.call(Hook::$hook, view, None, inherited)
        }
    )*};
}

impl Policy for Runner {
    forward! {
        initial_distance: InitialDistance -> u32;
        on_hit: OnHit -> u32;
        look_further: LookFurther -> bool;
        send_now: SendNow -> bool;
        read_in_backend: ReadInBackend -> bool;
        allow_fast_path: AllowFastPath -> bool;
        should_start: ShouldStart -> Option<bool>;
        should_drop: ShouldDrop -> Option<bool>;
        batch_limit: BatchLimit -> Option<u32>;
        on_queue_full: OnQueueFull -> Option<QueueFull>;
        should_yield: ShouldYield -> Option<bool>;
        on_in_flight: OnInFlight -> Option<InFlight>;
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        let inherited = self.base.on_read(view, read);
        self.call(Hook::OnRead, view, Some(read), inherited)
    }

    fn on_read_started(&mut self, view: &View, read: Read) {
        self.base.on_read_started(view, read);
        self.call(Hook::OnReadStarted, view, Some(read), ());
    }

    fn on_plain_read(&mut self, view: &View) {
        self.base.on_plain_read(view);
        self.call(Hook::OnPlainRead, view, None, ());
    }
}
