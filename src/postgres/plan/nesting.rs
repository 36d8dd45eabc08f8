//! A statement that a function has run is logged before its caller, whose figures include it. It must count only once.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::LOGGED;
use super::statement::{Phase, Statement};
use super::usage::Usage;

/// How a log says what ran a statement. The first also ends `PL/pgSQL function`.
pub const CONTEXTS: [&str; 2] = ["SQL function ", "SQL statement \""];
/// The lines of a plan's context, as a list.
pub const CONTEXT: &str = "Context";
/// A caller that is not among so many later statements is taken not to have been logged.
const CHANCES: u32 = 50;

struct Nested {
    usage: Usage,
    process: Option<u64>,
    functions: Vec<String>,
    chances: u32,
}

/// The nested statements whose callers have not come yet, by the depth of their contexts.
#[derive(Default)]
pub struct Unclaimed(BTreeMap<usize, Vec<Nested>>);

impl Unclaimed {
    /// `statement` is the next in the log, and was made from `plan`.
    pub fn settle(&mut self, statement: &mut Statement, plan: &Json) {
        let process = plan[LOGGED].as_u64();
        let context: Vec<&str> = plan[CONTEXT].as_array().into_iter().flatten().filter_map(Json::as_str).collect();
        let sql = statement.text.as_deref().map(str::to_lowercase);
        for (_, deeper) in self.0.range_mut(context.len() + 1..) {
            // Where a log does not tell its sessions apart, a caller's own statements are the largest that fit into it.
            deeper.sort_by(|a, b| b.usage.elapsed_ms.total_cmp(&a.usage.elapsed_ms));
            deeper.retain_mut(|nested| {
                let is_named = sql.as_ref().is_none_or(|sql| nested.functions.iter().any(|name| sql.contains(name)));
                let may_be_own = process.zip(nested.process).is_none_or(|(caller, nested)| caller == nested);
                nested.chances -= 1;
                !(may_be_own && take_out(statement, nested.usage, is_named)) && nested.chances > 0
            });
        }
        // In a session, a context belongs to a notice or an error.
        if !context.is_empty() && plan.get(LOGGED).is_some() {
            let usage = Usage { elapsed_ms: statement.execution_ms.unwrap_or(0.0), ..statement.stated };
            let functions = context.iter().filter_map(|line| function_in(line)).collect();
            self.0.entry(context.len()).or_default().push(Nested { usage, process, functions, chances: CHANCES });
        }
    }
}

fn function_in(context: &str) -> Option<String> {
    let name = context.split_once(CONTEXTS[0])?.1.split(['(', ' ']).next()?;
    Some(name.rsplit('.').next()?.trim_matches('"').to_lowercase())
}

/// Answers whether the caller had room for it. A scan's figures are its own unless the SQL names the function.
fn take_out(caller: &mut Statement, nested: Usage, is_named: bool) -> bool {
    let may_have_triggers = caller.nodes.iter().any(|node| node.modifies_a_table());
    let time = Usage { elapsed_ms: nested.elapsed_ms, ..Usage::default() };
    let mut nodes = caller.nodes.iter_mut().filter(|node| is_named || node.scan.is_none());
    let (holder, taken) = match nodes.find(|node| node.own.holds(nested)) {
        Some(node) => (&mut node.own, nested),
        None if caller.phases[Phase::Triggers].holds(nested) => (&mut caller.phases[Phase::Triggers], nested),
        // No line of a plan has the buffers of an AFTER trigger.
        None if caller.phases[Phase::Triggers].holds(time) => (&mut caller.phases[Phase::Triggers], time),
        None if (is_named || may_have_triggers) && caller.phases[Phase::Outside].holds(time) => {
            (&mut caller.phases[Phase::Outside], time)
        }
        None => return false,
    };
    *holder = holder.less(taken);
    caller.phases[Phase::Nested] = caller.phases[Phase::Nested].plus(taken);
    true
}
