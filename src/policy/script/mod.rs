//! Policies written in Rhai. A script defines any of the trait's methods, and inherits the rest from a built-in.

mod compiled;
mod fields;
mod hooks;
mod interpreter;
mod runner;
mod sandbox;
mod tokens;

use std::sync::Arc;

use rhai::{AST, Dynamic, Map, Scope};

use super::Policy;
use super::builtin::{self, Builtin};
use super::rules::Rules;
use crate::base::error::{Error, Result, Source, nearest, unknown};
use crate::base::settings::{Kind, Setting, Values};
use fields::QUESTIONS;
use hooks::HOOKS;
use tokens::{Tokens, at_word, locate};

/// These run once for a leaf or less often, so their speed hardly matters.
const RARE_HOOKS: [&str; 4] = ["initial_distance", "batch_limit", "on_queue_full", "should_yield"];

/// A script that has been checked. Rhai's values cannot cross threads, so each thread compiles it for itself.
pub struct Script {
    pub source: Source,
    pub base: &'static Builtin,
    /// From the script's `PARAMS`.
    pub parameters: Vec<Setting>,
    pub slow_hooks: Vec<SlowHook>,
}

/// A hook that runs for each block or read, and cannot be compiled.
pub struct SlowHook {
    pub name: &'static str,
    /// The line of the first thing in it that needs the interpreter.
    pub line: usize,
}

/// What the top level of a script has declared.
struct Declarations {
    ast: AST,
    base: Option<Dynamic>,
    parameters: Map,
    state: Map,
    constants: Option<sandbox::Constants>,
    /// The places of the [`QUESTIONS`] that the text mentions. The others need no answer.
    questions: Vec<usize>,
}

impl Declarations {
    /// The fields of `this`, in the order in which a map of Rhai's keeps them.
    fn fields(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.state.keys().chain(self.parameters.keys()).map(|name| name.as_str()).collect();
        names.sort_unstable();
        names
    }

    fn slow_hooks(&self) -> Vec<SlowHook> {
        // A hook that uses any other field is compiled, but leaves each call to the interpreter.
        let all_fields = self.state.iter().chain(&self.parameters);
        let plain = all_fields.filter(|(_, value)| value.is_int() || value.is_bool());
        let fields: Vec<&str> = plain.map(|(name, _)| name.as_str()).collect();
        let slow = |name: &'static str| {
            let obstacle = sandbox::with_engine(|_| compiled::compile(&self.ast, name, &fields)).err()?;
            Some(SlowHook { name, line: obstacle.line()? })
        };
        HOOKS.into_iter().filter(|name| !RARE_HOOKS.contains(name)).filter_map(slow).collect()
    }
}

impl Script {
    pub fn load(source: Source) -> Result<Self> {
        let declared = declarations(&source)?;
        let slow_hooks = declared.slow_hooks();
        let Declarations { ast, base, parameters, state, .. } = declared;
        if ast.iter_functions().next().is_none() && base.is_none() {
            return Err(Error::new(format!("{}: the script is empty; it has no hook and no `BASE`", source.name)));
        }
        check_functions(&source, &ast)?;
        let base = base.map_or("doubling".to_owned(), |name| name.to_string());
        let base = builtin::find(&base).map_err(|cause| at_word(&source, "BASE", cause))?;
        let parameter = |name: &str, default: &Dynamic| {
            let taken = Rules::SETTINGS.iter().chain(base.settings).map(|setting| setting.name).chain(["use", "name"]);
            if state.contains_key(name) || taken.into_iter().any(|taken| taken == name) {
                return Err(at_word(&source, name, format!("the name `{name}` is already in use")));
            }
            declare(name, default).ok_or_else(|| {
                at_word(&source, name, format!("`{name}` must be a float, a whole number from 0, a bool or a string"))
            })
        };
        let parameters = parameters.iter().map(|(name, default)| parameter(name, default)).collect::<Result<_>>()?;
        Ok(Self { source, base, parameters, slow_hooks })
    }

    pub fn instantiate(self: &Arc<Self>, values: &Values) -> Box<dyn Policy> {
        Box::new(runner::Runner::new(self, values))
    }
}

fn declarations(source: &Source) -> Result<Declarations> {
    sandbox::with_engine(|engine| {
        let mut scope = Scope::new();
        let ast = engine.compile(&source.text).map_err(|error| locate(source, *error.0, error.1))?;
        let tokens = Tokens::of(source);
        tokens.refuse_durations()?;
        engine.run_ast_with_scope(&mut scope, &ast).map_err(|error| sandbox::explain(source, *error))?;
        for (name, is_constant, _) in scope.iter_raw() {
            if !is_constant {
                let cause = format!("functions cannot see `{name}`; use `const`, or put it in `const STATE = #{{ }}`");
                return Err(at_word(source, name, cause));
            }
            let uses = tokens.occurrences(name);
            let is_misuse = |index: &&usize| {
                !tokens.is_field(**index) && (["PARAMS", "STATE"].contains(&name) || tokens.is_assigned(**index))
            };
            if let Some(index) = uses.iter().skip(1).find(is_misuse) {
                let cause = format!("`{name}` is a constant; declare a field in STATE or PARAMS, and use `this.FIELD`");
                return Err(tokens.error(*index, cause));
            }
            if !["BASE", "PARAMS", "STATE"].contains(&name) && uses.len() == 1 {
                return Err(at_word(source, name, unknown("declaration", name, &["BASE", "PARAMS", "STATE"])));
            }
        }
        let map = |name: &str| match scope.get(name) {
            None => Ok(Map::new()),
            Some(value) => {
                let cause = || at_word(source, name, format!("`{name}` must be a map, such as #{{ factor: 2 }}"));
                value.clone().try_cast().ok_or_else(cause)
            }
        };
        // This puts the constants' values into the functions, which could not otherwise see them.
        let ast = engine.optimize_ast(&scope, ast, rhai::OptimizationLevel::Simple);
        // That step leaves out arrays and maps, so they are looked up while the script runs.
        let tables = scope
            .iter()
            .filter(|(name, _, value)| (value.is_array() || value.is_map()) && !["PARAMS", "STATE"].contains(name));
        let constants =
            Some(tables.map(|(name, _, value)| (name.into(), value)).collect::<Map>()).filter(|all| !all.is_empty());
        let (base, constants) = (scope.get("BASE").cloned(), constants.map(Into::into));
        let questions =
            (0..QUESTIONS.len()).filter(|index| !tokens.occurrences(QUESTIONS[*index].name).is_empty()).collect();
        Ok(Declarations { ast, base, parameters: map("PARAMS")?, state: map("STATE")?, constants, questions })
    })
}

/// A function that is neither a hook nor called is a misspelt hook, which would otherwise do nothing.
fn check_functions(source: &Source, ast: &AST) -> Result<()> {
    let tokens = Tokens::of(source);
    let mut functions: Vec<_> = ast.iter_functions().collect();
    functions.sort_by_key(|function| function.name);
    for function in functions.iter().filter(|function| !function.name.starts_with("anon$")) {
        let name = function.name;
        if HOOKS.contains(&name) && function.params.len() != 1 {
            return Err(at_word(source, name, format!("`{name}` takes one argument, as in `fn {name}(s)`")));
        }
        if !HOOKS.contains(&name) && !tokens.is_function_used(name) {
            // By spelling, `on_miss` is nearest to `on_hit`, which is its opposite.
            let meant = nearest(&name.replace("miss", "read"), &HOOKS);
            let cause = meant.map(|meant| format!("unknown hook `{name}`; did you mean `{meant}`?"));
            return Err(at_word(source, name, cause.unwrap_or_else(|| unknown("hook", name, &HOOKS))));
        }
    }
    Ok(())
}

fn declare(name: &str, default: &Dynamic) -> Option<Setting> {
    let kind = match default {
        _ if default.is_int() => Kind::Count(0, 1 << 53),
        _ if default.is_float() => Kind::Number(-1e15, 1e15),
        _ if default.is_bool() => Kind::Switch,
        _ if default.is_string() => Kind::Text,
        _ => return None,
    };
    // Settings are static; a script is loaded once in a process.
    let (name, default): (&str, &str) = (name.to_owned().leak(), default.to_string().leak());
    kind.parse(default).ok()?;
    Some(Setting { name, kind, default: Some(default), required: false, doc: "A parameter of the script." })
}
