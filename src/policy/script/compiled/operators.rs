//! Rhai's operators, and the few functions of its library that compiled hooks have.

use super::{Code, Value};

/// Rhai counts a call of its library as an operation, and an operator as none.
const LIBRARY_CALL: u64 = 1;

pub fn unary(name: &str, operand: Code) -> Option<Code> {
    match name {
        "!" => Some(map(operand, |value| Some((!value.condition()?).into()))),
        "-" => Some(map(operand, |value| Some(value.integer()?.checked_neg()?.into()))),
        "abs" => Some(map(operand, |value| Some(value.integer()?.checked_abs()?.into())).plus(LIBRARY_CALL)),
        _ => None,
    }
}

pub fn binary(name: &str, left: Code, right: Code) -> Option<Code> {
    Some(match name {
        "+" => of_integers(left, right, i64::checked_add),
        "-" => of_integers(left, right, i64::checked_sub),
        "*" => of_integers(left, right, i64::checked_mul),
        "/" => of_integers(left, right, i64::checked_div),
        "%" => of_integers(left, right, i64::checked_rem),
        "<<" => of_integers(left, right, |a, b| a.checked_shl(b.try_into().ok()?)),
        ">>" => of_integers(left, right, |a, b| a.checked_shr(b.try_into().ok()?)),
        "&" => of_integers(left, right, |a, b| Some(a & b)),
        "|" => of_integers(left, right, |a, b| Some(a | b)),
        "<" => of_integers(left, right, |a, b| Some(a < b)),
        "<=" => of_integers(left, right, |a, b| Some(a <= b)),
        ">" => of_integers(left, right, |a, b| Some(a > b)),
        ">=" => of_integers(left, right, |a, b| Some(a >= b)),
        "==" => equality(left, right, true),
        "!=" => equality(left, right, false),
        "min" => of_integers(left, right, |a, b| Some(a.min(b))).plus(LIBRARY_CALL),
        "max" => of_integers(left, right, |a, b| Some(a.max(b))).plus(LIBRARY_CALL),
        _ => return None,
    })
}

/// `&&` if `ends_at` is false, and `||` if it is true.
pub fn short_circuit(left: Code, right: Code, ends_at: bool) -> Code {
    Code::computed(left.operations, move |frame| match left.expression.evaluate(frame).condition() {
        Some(found) if found == ends_at => found.into(),
        Some(_) => right.count_and_evaluate(frame).condition().map_or(Value::DECLINED, Value::from),
        None => Value::DECLINED,
    })
}

fn map(operand: Code, apply: impl Fn(Value) -> Option<Value> + 'static) -> Code {
    Code::computed(operand.operations, move |frame| {
        apply(operand.expression.evaluate(frame)).unwrap_or(Value::DECLINED)
    })
}

fn combine(left: Code, right: Code, apply: impl Fn(Value, Value) -> Option<Value> + 'static) -> Code {
    Code::computed(left.operations + right.operations, move |frame| {
        let left = left.expression.evaluate(frame);
        apply(left, right.expression.evaluate(frame)).unwrap_or(Value::DECLINED)
    })
}

fn of_integers<T: Into<Value>>(left: Code, right: Code, apply: impl Fn(i64, i64) -> Option<T> + 'static) -> Code {
    combine(left, right, move |left, right| apply(left.integer()?, right.integer()?).map(T::into))
}

fn equality(left: Code, right: Code, wanted: bool) -> Code {
    combine(left, right, move |a, b| (a.is_plain() && b.is_plain()).then(|| ((a == b) == wanted).into()))
}
