//! A call of a hook in Rhai's own interpreter, with the checks that Rhai does not make.

use std::rc::Rc;

use rhai::{CallFnOptions, Dynamic, Map, Scope};

use super::fields::QUESTIONS;
use super::hooks::{Answer, Hook};
use super::sandbox::{self, Handle};
use super::tokens::at_word;
use super::{Declarations, Script, compiled};
use crate::base::error::{Error, Result, Source, excerpt, nearest};
use crate::base::settings::{Value, Values};
use crate::policy::view::HostCall;
use crate::policy::{Read, View};

/// Arrays are slow to measure, so maps inside them are checked only after this many calls.
const CALLS_BETWEEN_ARRAY_CHECKS: u64 = 64;

pub struct Interpreter {
    this: Dynamic,
    fields: usize,
    context: Handle,
    calls: u64,
}

impl Interpreter {
    pub fn new(script: &Script, declarations: &Declarations, values: &Values) -> Self {
        let mut this = declarations.state.clone();
        this.extend(declarations.parameters.clone());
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
        Self { fields: this.len(), this: this.into(), context: Handle::default(), calls: 0 }
    }

    pub fn copy_fields_to(&self, slots: &mut [compiled::Value]) {
        let Ok(this) = self.this.as_map_ref() else { return };
        slots.iter_mut().zip(this.values()).for_each(|(slot, field)| *slot = compiled::Value::of(field));
    }

    pub fn copy_fields_from(&mut self, slots: &[compiled::Value]) {
        let Ok(mut this) = self.this.as_map_mut() else { return };
        for (slot, field) in slots.iter().zip(this.values_mut()) {
            if let Some(value) = slot.to_dynamic() {
                *field = value;
            }
        }
    }

    /// Lends the base policy's combining distance to the next call, or takes it back from the last.
    pub fn swap_combine_distance(&mut self, blocks: Option<u32>) -> Option<u32> {
        self.renew_context();
        std::mem::replace(&mut self.context.borrow_mut().combine_distance, blocks)
    }

    /// If the script has stored `s`, that copy must keep its old values.
    fn renew_context(&mut self) {
        if Rc::strong_count(&self.context) > 1 {
            let kept = std::mem::take(&mut self.context);
            kept.borrow_mut().is_kept = true;
            self.context.borrow_mut().combine_distance = kept.borrow().combine_distance;
        }
    }

    /// What the latest call has asked that must be paid for.
    pub fn move_questions_to(&mut self, asked: &mut Vec<HostCall>) {
        asked.append(&mut self.context.borrow_mut().asked);
    }

    /// Returns the answer, and the operations that it took.
    pub fn call<T: Answer>(
        &mut self,
        source: &Source,
        declarations: &Declarations,
        hook: Hook,
        view: &View,
        read: Option<Read>,
        inherited: T,
    ) -> Result<(T, u64)> {
        self.prepare_context(declarations, view, read, inherited.to_script());
        let name = hook.name();
        let mut options = CallFnOptions::new().eval_ast(false).bind_this_ptr(&mut self.this);
        options.tag = declarations.constants.clone().map(Dynamic::from);
        let (ast, arguments) = (&declarations.ast, (self.context.clone(),));
        let answer: Result<Dynamic> = sandbox::with_engine(|engine| {
            engine.call_fn_with_options(options, &mut Scope::new(), ast, name, arguments).map_err(|mut error| {
                let placed = error.unwrap_inner().position().or_else(error.position());
                let explained = sandbox::explain(source, std::mem::replace(&mut *error, "".into()));
                if placed.is_none() { at_word(source, name, explained.to_string()) } else { explained }
            })
        });
        // `this.typo += 1` makes the field, and then fails for a reason that is of no help.
        let answer = answer.map_err(|error| self.undeclared_field(source, declarations).unwrap_or(error))?;
        let blame = |cause: String| at_word(source, name, format!("`{name}` {cause}"));
        if self.this.as_map_ref().map_or(true, |this| this.len() != self.fields) {
            return Err(self.undeclared_field(source, declarations).unwrap_or_else(|| blame("replaced `this`".into())));
        }
        if let Some(field) = self.oversized_field() {
            return Err(blame(format!("let `this.{field}` grow past the limit of {} keys", sandbox::MAP_KEYS)));
        }
        let Some(answer) = T::from_script(&answer) else {
            let found = if answer.is_unit() { "nothing".into() } else { excerpt(&format!("{answer:?}")) };
            return Err(blame(format!("returned {found}, but must return {}", T::expected())));
        };
        Ok((answer, sandbox::OPERATIONS.get()))
    }

    fn prepare_context(&mut self, declarations: &Declarations, view: &View, read: Option<Read>, inherited: Dynamic) {
        self.renew_context();
        let mut context = self.context.borrow_mut();
        context.stream = *view.stream;
        context.scan = *view.scan;
        context.read = read;
        context.inherited = inherited;
        for question in &declarations.questions {
            context.answers[*question] = (QUESTIONS[*question].answer)(view).into();
        }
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

    fn undeclared_field(&self, source: &Source, declarations: &Declarations) -> Option<Error> {
        let Declarations { state, parameters, .. } = declarations;
        let this = self.this.as_map_ref().ok()?;
        let name = this.keys().find(|name| !state.contains_key(*name) && !parameters.contains_key(*name))?;
        let declared: Vec<&str> = state.keys().chain(parameters.keys()).map(|name| name.as_str()).collect();
        let hint = nearest(name, &declared).map_or(String::new(), |meant| format!("; did you mean `{meant}`?"));
        Some(at_word(source, name, format!("`this.{name}` is not declared in STATE{hint}")))
    }
}
