//! Policies written in Rhai. A script defines any of the trait's methods, and inherits the rest from a built-in.

mod runner;
mod sandbox;

use std::sync::Arc;

use rhai::{AST, Dynamic, Map, Scope};

use super::Code;
use super::builtin::{self, Builtin};
use super::rules::Rules;
use crate::base::error::{Error, Result, Source, unknown};
use crate::base::settings::{Kind, Setting, Values};
use runner::HOOKS;

/// A script that has been checked. Rhai's values cannot cross threads, so each thread compiles it for itself.
pub struct Script {
    source: Source,
    pub base: &'static Builtin,
    /// From the script's `PARAMS`.
    pub parameters: Vec<Setting>,
}

/// What the top level of a script has declared.
struct Declarations {
    ast: AST,
    base: Option<Dynamic>,
    parameters: Map,
    state: Map,
}

impl Script {
    pub fn load(source: Source) -> Result<Self> {
        let Declarations { ast, base, parameters, state } = declarations(&source)?;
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
        Ok(Self { source, base, parameters })
    }

    pub fn instantiate(self: &Arc<Self>, values: &Values) -> Code {
        Code::of(runner::Runner::new(self.clone(), values))
    }
}

fn declarations(source: &Source) -> Result<Declarations> {
    sandbox::with_engine(|engine| {
        let mut scope = Scope::new();
        let ast = engine.compile(&source.text).map_err(|error| sandbox::locate(source, *error.0, error.1))?;
        engine.run_ast_with_scope(&mut scope, &ast).map_err(|error| sandbox::explain(source, *error))?;
        for (name, is_constant, _) in scope.iter_raw() {
            if !is_constant {
                let cause = format!("functions cannot see `{name}`; use `const`, or put it in `const STATE = #{{ }}`");
                return Err(at_word(source, name, cause));
            }
            if !["BASE", "PARAMS", "STATE"].contains(&name) && occurrences(source, name).count() == 1 {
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
        Ok(Declarations { ast, base: scope.get("BASE").cloned(), parameters: map("PARAMS")?, state: map("STATE")? })
    })
}

/// A function that is neither a hook nor called is a misspelt hook, which would otherwise do nothing.
fn check_functions(source: &Source, ast: &AST) -> Result<()> {
    let mut functions: Vec<_> = ast.iter_functions().collect();
    functions.sort_by_key(|function| function.name);
    for function in functions.iter().filter(|function| !function.name.starts_with("anon$")) {
        let name = function.name;
        if HOOKS.contains(&name) && function.params.len() != 1 {
            return Err(at_word(source, name, format!("`{name}` takes one argument, as in `fn {name}(s)`")));
        }
        if !HOOKS.contains(&name) && occurrences(source, name).count() == 1 {
            return Err(at_word(source, name, unknown("hook", name, &HOOKS)));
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

/// The offsets of `word` in the script's code.
fn occurrences<'a>(source: &'a Source, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let (text, is_name) = (&source.text, |c: char| c.is_alphanumeric() || c == '_');
    text.match_indices(word).map(|(at, _)| at).filter(move |at| {
        let before = text[..*at].rsplit('\n').next().unwrap_or_default();
        !before.contains("//") && !before.ends_with(is_name) && !text[at + word.len()..].starts_with(is_name)
    })
}

fn at_word(source: &Source, word: &str, cause: String) -> Error {
    match occurrences(source, word).next() {
        Some(at) => Error::at(source, at..at + word.len(), cause),
        None => Error::new(format!("{}: {cause}", source.name)),
    }
}
