//! Hooks of whole numbers and conditions, compiled to closures.
//!
//! A hook runs several times for each block, and Rhai's interpreter takes longer over one call than the engine does over
//! the block. So a hook without loops, floats, strings or collections is compiled. Rhai remains the definition of the
//! language: at anything unusual, such as an overflow or a value of the wrong type, the compiled hook declines and Rhai
//! runs the call. Both count the same operations, so no result depends on which of them ran.

mod operators;
#[cfg(test)]
mod tests;
mod translate;
mod value;

pub use translate::compile;
pub use value::Value;

use crate::policy::view::{HostCall, ScanState, StreamState};
use crate::policy::{Read, View};

/// What a script's calls work on, for one query.
#[derive(Default)]
pub struct Memory {
    /// The fields of `this`, in the order of their names, and after them the local variables.
    pub slots: Vec<Value>,
    /// The fields as they were before the running call.
    saved: Vec<Value>,
    /// What the running call has asked that must be paid for.
    pub asked: Vec<HostCall>,
}

/// One call.
struct Frame<'a> {
    view: &'a View<'a>,
    read: Option<Read>,
    inherited: Value,
    slots: &'a mut [Value],
    asked: &'a mut Vec<HostCall>,
    /// The value of the `return` that is under way.
    returned: Value,
    operations: u64,
}

/// The simplest expressions are told apart from the others, so that they need no call of their own.
enum Expression {
    Constant(Value),
    Slot(usize),
    Counter(fn(&StreamState, &ScanState) -> Value),
    Computed(Box<dyn Fn(&mut Frame) -> Value>),
}

impl Expression {
    #[inline(always)]
    fn evaluate(&self, frame: &mut Frame) -> Value {
        match self {
            Self::Constant(value) => *value,
            Self::Slot(slot) => frame.slots[*slot],
            Self::Counter(read) => read(frame.view.stream, frame.view.scan),
            Self::Computed(compute) => compute(frame),
        }
    }
}

/// An expression, with the operations that Rhai counts for the part of it that always runs.
struct Code {
    expression: Expression,
    operations: u64,
}

impl Code {
    fn computed(operations: u64, compute: impl Fn(&mut Frame) -> Value + 'static) -> Self {
        Self { expression: Expression::Computed(Box::new(compute)), operations }
    }

    fn plus(self, operations: u64) -> Self {
        Self { operations: self.operations + operations, ..self }
    }

    /// For code that runs only under some condition, and so is not counted by the code around it.
    #[inline(always)]
    fn count_and_evaluate(&self, frame: &mut Frame) -> Value {
        frame.operations += self.operations;
        self.expression.evaluate(frame)
    }
}

pub struct CompiledHook {
    code: Code,
    /// The slots that it needs.
    pub slots: usize,
    /// The fields to put back if it declines: all of them, or none if it sets none.
    fields_to_save: usize,
}

impl CompiledHook {
    /// Returns what `accept` makes of the answer, and the operations. If either declines, `memory` is as it was.
    #[inline]
    pub fn call<T>(
        &self,
        memory: &mut Memory,
        view: &View,
        read: Option<Read>,
        inherited: Value,
        accept: impl FnOnce(Value) -> Option<T>,
    ) -> Option<(T, u64)> {
        let Memory { slots, saved, asked } = memory;
        if self.fields_to_save > 0 {
            saved.clear();
            saved.extend_from_slice(&slots[..self.fields_to_save]);
        }
        let mut frame = Frame { view, read, inherited, slots, asked, returned: Value::UNIT, operations: 0 };
        let value = self.code.count_and_evaluate(&mut frame);
        let value = if value == Value::RETURNING { frame.returned } else { value };
        let answer = accept(value).map(|answer| (answer, frame.operations));
        if answer.is_none() {
            slots[..self.fields_to_save].copy_from_slice(&saved[..self.fields_to_save]);
            asked.clear();
        }
        answer
    }
}
