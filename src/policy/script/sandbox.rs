//! The Rhai engine that scripts run in: no files, no real clock, bounded work, and one object to look at.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::Write;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use rhai::module_resolvers::DummyModuleResolver;
use rhai::{Dynamic, Engine, EvalAltResult, Map, Position};

use crate::base::error::{Error, Source, excerpt, printable, unknown};
use crate::base::limits;
use crate::base::units::Nanos;
use crate::policy::Read;
use crate::policy::view::{COUNTERS, HostCall, Reading, Snapshot};

/// A hook runs millions of times, so only the first lines that scripts print are shown.
const PRINTED_LINES: u32 = 200;

pub const MAP_KEYS: usize = 256;

/// A script's constant arrays and maps, which a call is given as its tag.
pub type Constants = Rc<Map>;

/// What a hook can find out, and what it has asked that must be paid for.
#[derive(Default)]
pub struct CallContext {
    pub counters: Snapshot,
    pub read: Option<Read>,
    pub inherited: Dynamic,
    pub now: Nanos,
    pub read_time: Nanos,
    pub pending_is_cached: bool,
    pub asked: Vec<HostCall>,
    /// The script has stored it from an earlier call, so the backend can no longer be asked.
    pub is_kept: bool,
}

/// The `s` of a hook.
pub type Handle = Rc<RefCell<CallContext>>;

type Getter = fn(&mut CallContext) -> Dynamic;

const FIELDS: &[(&str, Getter)] = &[
    ("inherited", |s| s.inherited.clone()),
    ("now", |s| s.ask(HostCall::Clock, (s.now.0 as i64).into())),
    ("read_time", |s| s.ask(HostCall::ReadTime, (s.read_time.0 as i64).into())),
    ("pending_is_cached", |s| s.ask(HostCall::Peek, s.pending_is_cached.into())),
];

type ReadGetter = fn(Read) -> Dynamic;

const READ_FIELDS: &[(&str, ReadGetter)] = &[
    ("first_block", |read| i64::from(read.first_block).into()),
    ("read_blocks", |read| i64::from(read.blocks).into()),
    ("waited", |read| read.waited.into()),
    ("in_backend", |read| read.in_backend.into()),
    ("attached", |read| read.attached.into()),
];

impl CallContext {
    fn ask(&mut self, call: HostCall, answer: Dynamic) -> Dynamic {
        self.asked.push(call);
        answer
    }
}

thread_local! {
    static ENGINE: Engine = engine();
    /// The operations of the latest call.
    pub static OPERATIONS: Cell<u64> = const { Cell::new(0) };
}

pub fn with_engine<T>(work: impl FnOnce(&Engine) -> T) -> T {
    ENGINE.with(work)
}

fn engine() -> Engine {
    let mut engine = Engine::new();
    engine
        .set_module_resolver(DummyModuleResolver)
        .set_max_operations(limits::SCRIPT_OPERATIONS)
        .set_max_call_levels(32)
        .set_max_expr_depths(64, 64)
        .set_max_string_size(4096)
        .set_max_array_size(4096)
        .set_max_map_size(MAP_KEYS)
        .set_fail_on_invalid_map_property(true)
        .disable_symbol("eval")
        .disable_symbol("curry")
        .disable_symbol("import")
        .on_progress(|operations| {
            OPERATIONS.set(operations);
            None
        })
        .on_print(print)
        .on_debug(|text, _, _| print(text))
        .register_type_with_name::<Handle>("CallContext");
    let no_clock = || Err::<(), Box<EvalAltResult>>("a script has no real clock; `s.now` is the simulated one".into());
    engine.register_fn("timestamp", no_clock);
    engine.register_fn("sleep", move |_: i64| no_clock()).register_fn("sleep", move |_: f64| no_clock());
    for (name, read) in COUNTERS {
        engine.register_get(*name, |handle: &mut Handle| match read(&handle.borrow().counters) {
            Reading::Count(count) => count.map_or(Dynamic::UNIT, |count| (count as i64).into()),
            Reading::Flag(flag) => flag.into(),
        });
    }
    for (name, read) in FIELDS {
        engine.register_get(*name, move |handle: &mut Handle| -> Result<Dynamic, Box<EvalAltResult>> {
            let stale = || format!("`{name}` cannot be asked of a kept `s`; keep `s.{name}` itself").into();
            Some(handle.borrow_mut()).filter(|context| !context.is_kept).map(|mut s| read(&mut s)).ok_or_else(stale)
        });
    }
    #[expect(deprecated, reason = "Rhai marks this as volatile, not as going away")]
    engine.on_var(|name, index, context| {
        let constants =
            context.tag().read_lock::<Constants>().filter(|_| index == 0 && !context.scope().contains(name));
        Ok(constants.and_then(|constants| constants.get(name).cloned()))
    });
    for (name, field) in READ_FIELDS {
        engine.register_get(*name, move |handle: &mut Handle| -> Result<Dynamic, Box<EvalAltResult>> {
            let missing = || format!("`{name}` is known only in `on_read` and `on_read_started`").into();
            handle.borrow().read.map(field).ok_or_else(missing)
        });
    }
    engine
}

fn print(text: &str) {
    static PRINTED: AtomicU32 = AtomicU32::new(0);
    if PRINTED.load(Ordering::Relaxed) < PRINTED_LINES {
        PRINTED.fetch_add(1, Ordering::Relaxed);
        // A closed standard error is no reason to stop a run.
        let _ = writeln!(std::io::stderr(), "{}", printable(text));
    }
}

/// Shows the innermost cause of a failed call, at its line.
pub fn explain(source: &Source, error: EvalAltResult) -> Error {
    let (error, position) = innermost(error, Position::NONE);
    let cause = match &error {
        EvalAltResult::ErrorTooManyOperations(_) => {
            format!("stopped after {} operations in one call; is this an endless loop?", limits::SCRIPT_OPERATIONS)
        }
        EvalAltResult::ErrorDotExpr(text, _)
            if text.contains("getter is not registered") && text.contains("CallContext") =>
        {
            let names = COUNTERS.iter().map(|(name, _)| *name).chain(FIELDS.iter().map(|(name, _)| *name));
            let names = names.chain(READ_FIELDS.iter().map(|(name, _)| *name));
            unknown("field", text.split('\'').nth(1).unwrap_or_default(), &names.collect::<Vec<_>>())
        }
        EvalAltResult::ErrorPropertyNotFound(name, _) => {
            format!("unknown field `{}`; the fields of `this` are those of STATE and PARAMS", excerpt(name))
        }
        EvalAltResult::ErrorDotExpr(text, _) if text.contains("setter is not registered") => {
            "the fields of `s` cannot be set; a hook returns its answer, such as the new distance".into()
        }
        EvalAltResult::ErrorUnboundThis(_) => "a helper that uses `this` must be called as `this.helper(s)`".into(),
        EvalAltResult::ErrorRuntime(cause, _) => cause.to_string(),
        other => other.to_string(),
    };
    locate(source, cause, position)
}

fn innermost(mut error: EvalAltResult, outer: Position) -> (EvalAltResult, Position) {
    let position = error.take_position().or_else(outer);
    match error {
        EvalAltResult::ErrorInFunctionCall(_, _, inner, _) => innermost(*inner, position),
        error => (error, position),
    }
}

pub fn locate(source: &Source, cause: impl Display, position: Position) -> Error {
    let Some(line) = position.line() else { return Error::new(format!("{}: {cause}", source.name)) };
    let line_start: usize = source.text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let column = source.text[line_start..].char_indices().nth(position.position().unwrap_or(1) - 1);
    let at = line_start + column.map_or(0, |(offset, _)| offset);
    Error::at(source, at..at + 1, cause)
}
