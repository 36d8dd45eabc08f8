//! A script as a [`Policy`].

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use enum_map::EnumMap;

use super::compiled::{CompiledHook, Memory, Value, compile};
use super::hooks::{Answer, Hook};
use super::interpreter::Interpreter;
use super::tokens::at_word;
use super::{Declarations, Script, declarations, sandbox};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::Values;
use crate::policy::{InFlight, Policy, QueueFull, Read, View};

/// The operations of one call that `cpu.stream_block` covers: enough for each of version 19's rules.
const FREE_OPERATIONS: u64 = 64;

enum HookCode {
    Inherited,
    Compiled(CompiledHook),
    Interpreted,
}

/// This thread's copy of a script.
struct Program {
    script: Arc<Script>,
    declarations: Declarations,
    hooks: EnumMap<Hook, HookCode>,
    /// What the compiled hooks need.
    slots: usize,
}

impl Program {
    fn of(script: &Arc<Script>) -> Rc<Self> {
        thread_local!(static PROGRAMS: RefCell<Vec<Rc<Program>>> = const { RefCell::new(Vec::new()) });
        PROGRAMS.with_borrow_mut(|known| {
            if let Some(found) = known.iter().find(|other| Arc::ptr_eq(&other.script, script)) {
                return found.clone();
            }
            let program = Rc::new(Self::new(script.clone()));
            known.push(program.clone());
            program
        })
    }

    fn new(script: Arc<Script>) -> Self {
        let declarations = declarations(&script.source).expect("the script was checked when it was loaded");
        let (ast, fields) = (&declarations.ast, declarations.fields());
        let mut slots = 0;
        let hooks = EnumMap::from_fn(|hook: Hook| match sandbox::with_engine(|_| compile(ast, hook.name(), &fields)) {
            Ok(code) => {
                slots = code.slots.max(slots);
                HookCode::Compiled(code)
            }
            Err(_) if ast.iter_functions().any(|function| function.name == hook.name()) => HookCode::Interpreted,
            Err(_) => HookCode::Inherited,
        });
        Self { script, declarations, hooks, slots }
    }
}

pub struct Runner {
    /// The base policy is told of every event, so its state stays right whichever hooks the script replaces.
    base: Box<dyn Policy>,
    program: Rc<Program>,
    /// Holds the fields of `this` that are whole numbers or bools. The interpreter holds any others.
    memory: Memory,
    interpreter: Interpreter,
    /// Operations that the script may still spend beyond its allowance for each call.
    credit: i64,
    /// After the script's first failure only the base policy answers.
    has_failed: bool,
}

impl Runner {
    pub fn new(script: &Arc<Script>, values: &Values) -> Self {
        let program = Program::of(script);
        let interpreter = Interpreter::new(script, &program.declarations, values);
        let mut memory = Memory::default();
        memory.slots = vec![Value::UNIT; program.slots];
        interpreter.copy_fields_to(&mut memory.slots);
        let credit = 10 * limits::SCRIPT_OPERATIONS as i64;
        Self { base: (script.base.make)(values), program, memory, interpreter, credit, has_failed: false }
    }

    #[inline(always)]
    fn call<T: Answer>(&mut self, hook: Hook, view: &View, read: Option<Read>, inherited: T) -> T {
        let compiled = match &self.program.hooks[hook] {
            HookCode::Inherited => return inherited,
            _ if self.has_failed => return inherited,
            HookCode::Compiled(code) => {
                code.call(&mut self.memory, view, read, inherited.to_compiled(), T::from_compiled)
            }
            HookCode::Interpreted => None,
        };
        let Some((answer, operations)) = compiled.or_else(|| self.interpret(hook, view, read, inherited)) else {
            return inherited;
        };
        self.credit += limits::SCRIPT_MEAN_OPERATIONS as i64 - operations as i64;
        if operations > FREE_OPERATIONS || !self.memory.asked.is_empty() {
            self.pay(hook, view, operations);
        }
        answer
    }

    #[inline(never)]
    fn interpret<T: Answer>(&mut self, hook: Hook, view: &View, read: Option<Read>, inherited: T) -> Option<(T, u64)> {
        let Program { script, declarations, .. } = &*self.program;
        self.interpreter.copy_fields_from(&self.memory.slots);
        self.interpreter.swap_combine_distance(self.base.base_combine_distance().copied());
        let outcome: Result<_> = self.interpreter.call(&script.source, declarations, hook, view, read, inherited);
        self.interpreter.copy_fields_to(&mut self.memory.slots);
        self.interpreter.move_questions_to(&mut self.memory.asked);
        if let Some((own, set)) = self.base.base_combine_distance().zip(self.interpreter.swap_combine_distance(None)) {
            *own = set;
        }
        outcome.map_err(|error| self.fail(view, error)).ok()
    }

    fn pay(&mut self, hook: Hook, view: &View, operations: u64) {
        self.memory.asked.drain(..).for_each(|call| view.host.pay_for(call));
        view.charge(operations.saturating_sub(FREE_OPERATIONS));
        if self.credit < 0 {
            let cause = format!("`{}` averages over {} operations a call", hook.name(), limits::SCRIPT_MEAN_OPERATIONS);
            self.fail(view, at_word(&self.program.script.source, hook.name(), cause));
        }
    }

    fn fail(&mut self, view: &View, error: Error) {
        view.host.fail(error);
        self.has_failed = true;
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
