//! The Rhai engine that scripts run in: no files, no real clock, bounded work, and one object to look at.

use std::cell::{Cell, RefCell, RefMut};
use std::io::Write;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use corosensei::stack::DefaultStack;
use rhai::module_resolvers::DummyModuleResolver;
use rhai::{Dynamic, Engine, EvalAltResult, Map, Position};

use super::fields::{QUESTIONS, READ_FIELDS};
use super::tokens::{Tokens, locate};
use crate::base::error::{Error, Source, excerpt, printable, unknown};
use crate::base::limits;
use crate::policy::Read;
use crate::policy::view::{HostCall, Reading, ScanState, StreamState, counters};

/// A hook runs millions of times, so only the first lines that scripts print are shown.
const PRINTED_LINES: u32 = 200;

/// Scripts recurse, within limits that this leaves room for. A backend's own stack may be far smaller.
const STACK_BYTES: usize = 16 << 20;

const COMBINE_DISTANCE: &str = "combine_distance";
const NO_COMBINE_DISTANCE: &str = "this script's base has no combining distance; try `const BASE = \"pg19\";`";

pub const MAP_KEYS: usize = 256;

/// A script's constant arrays and maps, which a call is given as its tag.
pub type Constants = Rc<Map>;

/// What a hook can find out, and what it has asked that must be paid for.
#[derive(Default)]
pub struct CallContext {
    pub stream: StreamState,
    pub scan: ScanState,
    pub read: Option<Read>,
    pub inherited: Dynamic,
    /// The base policy's, if it has one. The hook may set it.
    pub combine_distance: Option<u32>,
    /// For each of the [`QUESTIONS`].
    pub answers: [Dynamic; QUESTIONS.len()],
    pub asked: Vec<HostCall>,
    /// The script has stored it from an earlier call, so the backend can no longer be asked.
    pub is_kept: bool,
}

/// The `s` of a hook.
pub type Handle = Rc<RefCell<CallContext>>;

impl From<Reading> for Dynamic {
    fn from(reading: Reading) -> Self {
        match reading {
            Reading::Count(count) => count.map_or(Self::UNIT, |count| (count as i64).into()),
            Reading::Flag(flag) => flag.into(),
            Reading::Word(word) => word.into(),
        }
    }
}

thread_local! {
    static ENGINE: Engine = engine();
    static STACK: RefCell<DefaultStack> = DefaultStack::new(STACK_BYTES).expect("there is memory for a stack").into();
    /// The operations of the latest call.
    pub static OPERATIONS: Cell<u64> = const { Cell::new(0) };
}

pub fn with_engine<T>(work: impl FnOnce(&Engine) -> T) -> T {
    STACK.with_borrow_mut(|stack| corosensei::on_stack(stack, || ENGINE.with(work)))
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
    register_fields(&mut engine);
    #[expect(deprecated, reason = "Rhai marks this as volatile, not as going away")]
    engine.on_var(|name, index, context| {
        if index > 0 || context.scope().contains(name) {
            return Ok(None);
        }
        let constants = context.tag().read_lock::<Constants>();
        Ok(constants.and_then(|constants| constants.get(name).cloned()))
    });
    engine
}

fn register_fields(engine: &mut Engine) {
    type Field = Result<Dynamic, Box<EvalAltResult>>;
    for (name, read) in counters::<Dynamic>() {
        engine.register_get(name, move |handle: &mut Handle| {
            let context = handle.borrow();
            read(&context.stream, &context.scan)
        });
    }
    for (name, field) in READ_FIELDS {
        engine.register_get(name, move |handle: &mut Handle| -> Field {
            let missing = || format!("`{name}` is known only in `on_read` and `on_read_started`").into();
            handle.borrow().read.map(|read| field(read).into()).ok_or_else(missing)
        });
    }
    engine.register_get("inherited", |handle: &mut Handle| -> Field {
        Ok(current(handle, "inherited")?.inherited.clone())
    });
    engine.register_get(COMBINE_DISTANCE, |handle: &mut Handle| -> Field {
        Ok(i64::from(current(handle, COMBINE_DISTANCE)?.combine_distance.ok_or(NO_COMBINE_DISTANCE)?).into())
    });
    engine.register_set(COMBINE_DISTANCE, |handle: &mut Handle, blocks: i64| -> Result<(), Box<EvalAltResult>> {
        let mut context = current(handle, COMBINE_DISTANCE)?;
        let most = context.stream.io_combine_limit.min(context.stream.max_pinned_buffers);
        *context.combine_distance.as_mut().ok_or(NO_COMBINE_DISTANCE)? = blocks.clamp(1, most.into()) as u32;
        Ok(())
    });
    for (number, question) in QUESTIONS.iter().enumerate() {
        engine.register_get(question.name, move |handle: &mut Handle| -> Field {
            let mut context = current(handle, question.name)?;
            context.asked.push(question.cost);
            Ok(context.answers[number].clone())
        });
    }
    // Rhai turns to the indexer for a field that has no getter.
    engine.register_indexer_get(|_: &mut Handle, name: &str| -> Field { Err(no_such_field(name).into()) });
}

fn no_such_field(name: &str) -> String {
    let names = counters::<Dynamic>().into_iter().map(|(name, _)| name).chain(["inherited", COMBINE_DISTANCE]);
    let names = names.chain(QUESTIONS.iter().map(|question| question.name));
    let names: Vec<&str> = names.chain(READ_FIELDS.iter().map(|(name, _)| *name)).collect();
    if names.contains(&name) {
        format!("`s` cannot be indexed; write `s.{name}`")
    } else {
        unknown("field", name, &names)
    }
}

/// The context, for a field that only the running call's own can give.
fn current<'a>(handle: &'a Handle, name: &str) -> Result<RefMut<'a, CallContext>, Box<EvalAltResult>> {
    let stale = || format!("`{name}` cannot be asked of a kept `s`; keep `s.{name}` itself").into();
    Some(handle.borrow_mut()).filter(|context| !context.is_kept).ok_or_else(stale)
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
    let is_assignment = || {
        let tokens = Tokens::of(source);
        tokens.index_at(position).is_some_and(|number| tokens.is_assigned(number))
    };
    let cause = match &error {
        EvalAltResult::ErrorTooManyOperations(_) => {
            format!("stopped after {} operations in one call; is this an endless loop?", limits::SCRIPT_OPERATIONS)
        }
        EvalAltResult::ErrorPropertyNotFound(name, _) => {
            format!("unknown field `{}`; the fields of `this` are those of STATE and PARAMS", excerpt(name))
        }
        EvalAltResult::ErrorDotExpr(..) if is_assignment() => {
            "this field cannot be set. Of the fields of `s`, only `s.combine_distance` can, to a whole number; a hook \
             returns its answer, such as the new distance"
                .into()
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
