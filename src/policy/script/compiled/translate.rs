//! From Rhai's syntax tree to closures. Each function here answers `None` for what only Rhai can run.
//!
//! Rhai counts one operation for each statement, each expression and each call of a function.

use rhai::{
    AST, ASTFlags, ASTNode, BinaryExpr, Expr, FlowControl, FnCallExpr, ImmutableString, OpAssignment, Position, Stmt,
};

use super::{Code, CompiledHook, Expression, Frame, Value, operators};
use crate::policy::script::fields::{QUESTIONS, READ_FIELDS};
use crate::policy::view::counters;

/// Helpers are compiled into their callers, so recursion and very large hooks are left to Rhai.
const MAX_DEPTH: usize = 8;
const MAX_NODES: usize = 1000;

/// Rhai counts one operation for the object of `this.field` or `s.field`, and one for getting at its field.
const FIELD_ACCESS: u64 = 2;

/// `fields` are those of `this`, in the order of their slots. The error is the place of the first thing that only
/// Rhai can run, if that has one.
pub fn compile(ast: &AST, hook: &str, fields: &[&str]) -> Result<CompiledHook, Position> {
    let mut translator = Translator {
        ast,
        fields,
        slots: fields.len(),
        nodes: 0,
        assignments: 0,
        sets_field: false,
        obstacle: Position::NONE,
    };
    let code = translator.function(hook, &[Binding::Context], true, 0).ok_or(translator.obstacle)?;
    let fields_to_save = if translator.sets_field { fields.len() } else { 0 };
    Ok(CompiledHook { code, slots: translator.slots, fields_to_save })
}

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// The hook's `s`.
    Context,
    Slot(usize),
}

/// What the code of one function can see.
struct Scope {
    /// The innermost last.
    names: Vec<(ImmutableString, Binding)>,
    has_this: bool,
    depth: usize,
}

impl Scope {
    fn find(&self, expression: &Expr) -> Option<Binding> {
        let Expr::Variable(variable, ..) = expression else { return None };
        let (_, name, namespace, _) = &**variable;
        let found = self.names.iter().rev().find(|(known, _)| known == name && namespace.is_empty());
        found.map(|(_, binding)| *binding)
    }
}

struct Translator<'a> {
    ast: &'a AST,
    fields: &'a [&'a str],
    slots: usize,
    nodes: usize,
    /// To local variables, so far.
    assignments: usize,
    sets_field: bool,
    obstacle: Position,
}

impl Translator<'_> {
    /// The innermost node that fails is noted first.
    fn note_obstacle(&mut self, code: Option<Code>, position: Position) -> Option<Code> {
        if code.is_none() {
            self.obstacle = self.obstacle.or_else(position);
        }
        code
    }
    fn new_slot(&mut self) -> usize {
        self.slots += 1;
        self.slots - 1
    }

    fn count_node(&mut self) -> Option<()> {
        self.nodes += 1;
        (self.nodes <= MAX_NODES).then_some(())
    }

    /// The body of a function, whose value may be [`Value::RETURNING`].
    fn function(&mut self, name: &str, arguments: &[Binding], has_this: bool, depth: usize) -> Option<Code> {
        let mut named = self.ast.iter_fn_def().filter(|f| f.name == name && f.params.len() == arguments.len());
        let function = named.next().filter(|only| only.this_type.is_none() && named.next().is_none())?;
        let names = function.params.iter().cloned().zip(arguments.iter().copied()).collect();
        let mut scope = (depth < MAX_DEPTH).then_some(Scope { names, has_this, depth })?;
        Some(self.block(&body_of(self.ast, name, arguments.len()), &mut scope)?.plus(1))
    }

    fn block(&mut self, statements: &[Stmt], scope: &mut Scope) -> Option<Code> {
        let outer_names = scope.names.len();
        let steps = statements.iter().map(|statement| self.statement(statement, scope)).collect::<Option<_>>()?;
        scope.names.truncate(outer_names);
        Some(sequence(steps))
    }

    fn statement(&mut self, statement: &Stmt, scope: &mut Scope) -> Option<Code> {
        let code = self.try_statement(statement, scope);
        self.note_obstacle(code, statement.position())
    }

    fn try_statement(&mut self, statement: &Stmt, scope: &mut Scope) -> Option<Code> {
        self.count_node()?;
        let code = match statement {
            Stmt::Noop(_) => constant(Value::UNIT),
            Stmt::Expr(expression) => self.expression(expression, scope)?,
            Stmt::FnCall(call, _) => self.call(call, scope)?,
            Stmt::Block(block) => self.block(block.statements(), scope)?,
            Stmt::If(branches, _) => self.branch(branches, scope)?,
            Stmt::Assignment(assignment) => self.assignment(&assignment.0, &assignment.1, scope)?,
            Stmt::Var(declaration, ..) => {
                let (name, value, _) = &**declaration;
                let (value, slot) = (self.expression(value, scope)?, self.new_slot());
                scope.names.push((name.name.clone(), Binding::Slot(slot)));
                store(slot, value)
            }
            Stmt::Return(_, flags, _) if flags.contains(ASTFlags::BREAK) => return None,
            Stmt::Return(None, ..) => leave(constant(Value::UNIT)),
            Stmt::Return(Some(value), ..) => leave(self.expression(value, scope)?),
            _ => return None,
        };
        Some(code.plus(1))
    }

    fn branch(&mut self, branches: &FlowControl, scope: &mut Scope) -> Option<Code> {
        let condition = self.expression(&branches.expr, scope)?;
        let then = self.block(branches.body.statements(), scope)?;
        let otherwise = self.block(branches.branch.statements(), scope)?;
        Some(Code::computed(condition.operations, move |frame| {
            match condition.expression.evaluate(frame).condition() {
                Some(true) => then.count_and_evaluate(frame),
                Some(false) => otherwise.count_and_evaluate(frame),
                None => Value::DECLINED,
            }
        }))
    }

    fn assignment(&mut self, operator: &OpAssignment, sides: &BinaryExpr, scope: &mut Scope) -> Option<Code> {
        let value = self.expression(&sides.rhs, scope)?;
        let (slot, operations) = match (scope.find(&sides.lhs), dotted(&sides.lhs)) {
            (Some(Binding::Slot(slot)), _) => {
                self.assignments += 1;
                (slot, 1)
            }
            (_, Some((Expr::ThisPtr(_), field))) => {
                self.sets_field = true;
                (self.field(field, scope)?, FIELD_ACCESS)
            }
            _ => return None,
        };
        let Some((.., symbol)) = operator.get_op_assignment_info() else {
            return Some(store(slot, value).plus(operations));
        };
        // The right side runs first, and may itself change the target.
        let operand = self.new_slot();
        let result = operators::binary(symbol, load(slot), load(operand))?;
        Some(sequence(vec![store(operand, value), store(slot, result)]).plus(operations))
    }

    fn expression(&mut self, expression: &Expr, scope: &mut Scope) -> Option<Code> {
        let code = self.try_expression(expression, scope);
        self.note_obstacle(code, expression.position())
    }

    fn try_expression(&mut self, expression: &Expr, scope: &mut Scope) -> Option<Code> {
        self.count_node()?;
        let code = match expression {
            Expr::IntegerConstant(number, _) => constant((*number).into()),
            Expr::BoolConstant(flag, _) => constant((*flag).into()),
            Expr::Unit(_) => constant(Value::UNIT),
            Expr::Variable(..) => match scope.find(expression)? {
                Binding::Slot(slot) => load(slot),
                Binding::Context => return None,
            },
            Expr::Stmt(block) => self.block(block.statements(), scope)?,
            Expr::FnCall(call, _) => self.call(call, scope)?,
            Expr::And(terms, _) => self.chain(terms, false, scope)?,
            Expr::Or(terms, _) => self.chain(terms, true, scope)?,
            _ => match dotted(expression)? {
                (Expr::ThisPtr(_), Expr::MethodCall(call, _)) if scope.has_this => {
                    // One operation is for `this`, and one for gathering the arguments if there are any.
                    self.helper(call, true, scope)?.plus(1 + u64::from(!call.args.is_empty()))
                }
                (Expr::ThisPtr(_), field) => load(self.field(field, scope)?).plus(FIELD_ACCESS),
                (object, Expr::Property(property, _)) if scope.find(object)? == Binding::Context => {
                    context_field(&property.2)?.plus(FIELD_ACCESS)
                }
                _ => return None,
            },
        };
        Some(code.plus(1))
    }

    fn chain(&mut self, terms: &[Expr], ends_at: bool, scope: &mut Scope) -> Option<Code> {
        let terms = terms.iter().map(|term| self.expression(term, scope)).collect::<Option<Vec<_>>>()?;
        // A lone term would still have to be a bool.
        let terms = Some(terms).filter(|terms| terms.len() > 1)?;
        terms.into_iter().rev().reduce(|right, left| operators::short_circuit(left, right, ends_at))
    }

    fn field(&self, property: &Expr, scope: &Scope) -> Option<usize> {
        let Expr::Property(property, _) = property else { return None };
        self.fields.iter().position(|field| scope.has_this && *field == property.2.as_str())
    }

    fn call(&mut self, call: &FnCallExpr, scope: &mut Scope) -> Option<Code> {
        let assignments = self.assignments;
        let code = match &call.args[..] {
            _ if !call.namespace.is_empty() || call.capture_parent_scope => None,
            _ if self.ast.iter_fn_def().any(|function| function.name == call.name) => self.helper(call, false, scope),
            [only] => operators::unary(&call.name, self.expression(only, scope)?),
            [a, b] => operators::binary(&call.name, self.expression(a, scope)?, self.expression(b, scope)?),
            _ => None,
        };
        // Rhai reads a first argument that is a variable last, which matters only if another argument sets it.
        if self.assignments == assignments { code } else { None }
    }

    fn helper(&mut self, call: &FnCallExpr, has_this: bool, scope: &mut Scope) -> Option<Code> {
        let (mut steps, mut arguments) = (Vec::new(), Vec::new());
        for argument in &call.args {
            if scope.find(argument) == Some(Binding::Context) {
                steps.push(constant(Value::UNIT).plus(1));
                arguments.push(Binding::Context);
            } else {
                let slot = self.new_slot();
                steps.push(store(slot, self.expression(argument, scope)?));
                arguments.push(Binding::Slot(slot));
            }
        }
        // A helper cannot set its caller's variables.
        let assignments = self.assignments;
        let body = self.function(&call.name, &arguments, has_this, scope.depth + 1)?;
        self.assignments = assignments;
        steps.push(Code::computed(body.operations, move |frame| match body.expression.evaluate(frame) {
            Value::RETURNING => frame.returned,
            value => value,
        }));
        Some(sequence(steps))
    }
}

/// Rhai shows a function's statements only to a walk.
fn body_of(ast: &AST, name: &str, parameters: usize) -> Vec<Stmt> {
    let mut body = Vec::new();
    let mut function = ast.clone_functions_only();
    function.retain_functions(|_, _, found, count| found == name && count == parameters);
    function.walk(&mut |path: &[ASTNode]| {
        if let [ASTNode::Stmt(statement)] = path {
            body.push((*statement).clone());
        }
        true
    });
    body
}

/// The two sides of `object.member`.
fn dotted(expression: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::Dot(sides, flags, _) = expression else { return None };
    (!flags.contains(ASTFlags::NEGATED)).then_some((&sides.lhs, &sides.rhs))
}

fn context_field(name: &str) -> Option<Code> {
    if let Some((_, read)) = counters().into_iter().find(|(known, _)| *known == name) {
        return Some(Code { expression: Expression::Counter(read), operations: 0 });
    }
    if let Some((_, field)) = READ_FIELDS.iter().find(|(known, _)| *known == name) {
        return Some(Code::computed(0, |frame| frame.read.map_or(Value::DECLINED, |read| field(read).into())));
    }
    if let Some(question) = QUESTIONS.iter().find(|question| question.name == name) {
        return Some(Code::computed(0, |frame| {
            frame.asked.push(question.cost);
            (question.answer)(frame.view).into()
        }));
    }
    (name == "inherited").then(|| Code::computed(0, |frame| frame.inherited))
}

fn constant(value: Value) -> Code {
    Code { expression: Expression::Constant(value), operations: 0 }
}

fn load(slot: usize) -> Code {
    Code { expression: Expression::Slot(slot), operations: 0 }
}

/// Passes a plain value on to `keep`.
fn with_value(value: Code, keep: impl Fn(&mut Frame, Value) -> Value + 'static) -> Code {
    Code::computed(value.operations, move |frame| {
        let value = value.expression.evaluate(frame);
        if value.is_plain() { keep(frame, value) } else { Value::DECLINED }
    })
}

fn store(slot: usize, value: Code) -> Code {
    with_value(value, move |frame, value| {
        frame.slots[slot] = value;
        Value::UNIT
    })
}

fn leave(value: Code) -> Code {
    with_value(value, |frame, value| {
        frame.returned = value;
        Value::RETURNING
    })
}

/// Its value is that of the last step, or of the first that returns or declines.
fn sequence(mut steps: Vec<Code>) -> Code {
    let last = steps.pop().unwrap_or(constant(Value::UNIT));
    if steps.is_empty() {
        return last;
    }
    Code::computed(0, move |frame| {
        for step in &steps {
            let value = step.count_and_evaluate(frame);
            if !value.is_plain() {
                return value;
            }
        }
        last.count_and_evaluate(frame)
    })
}
