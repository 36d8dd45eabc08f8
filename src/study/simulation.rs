//! One run, under a policy of any kind.

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::format::time;
use crate::base::memory;
use crate::engine::{self, Detail, Metrics, Outcome, Setup};
use crate::policy::PolicySpec;
use crate::postgres::hosted;
use crate::scenario::Point;
use crate::workload::Workload;

pub fn simulate(setup: &Setup, workload: &Workload, policy: &PolicySpec, detail: Detail) -> Result<Outcome> {
    if policy.whole_server().is_some() {
        return hosted::simulate(setup, workload, policy, detail);
    } else if setup.statement.is_some() {
        let cause = format!("only a whole server can run a statement, and `{}` is none", policy.name);
        return Err(Error::new(format!("{cause}; give --policy the bin folder of an installed PostgreSQL")));
    }
    engine::simulate(setup, workload, policy, detail)
}

/// One repeat of a point under one of its policies, on a workload of its own.
pub fn simulate_alone(point: &Point, policy: &PolicySpec, repeat: u64, detail: Detail) -> Result<Outcome> {
    let _turn = memory::wait_for_turn(point.memory_bytes);
    simulate(&point.setup(repeat), &workloads::build(point, repeat), policy, detail)
}

/// Adds the words of the command that meets the error again.
pub fn with_command(error: Error, command: &[String]) -> Error {
    let line = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
    error.note(format!("to see it again: {line}"))
}

/// Two runs of one case must agree in every figure. Only the user's own server can break that.
pub fn check_repeats(policy: &PolicySpec, first: &Metrics, again: &Metrics) -> Result<()> {
    if first == again {
        return Ok(());
    }
    let (fields, other_fields) = (first.fields(), again.fields());
    let difference = match fields.iter().find(|(name, value)| other_fields[*name] != **value) {
        Some((name, value)) => format!("`{name}` was {value} and then {}", other_fields[name]),
        None => format!("it took {} both times, but its plan or its writes differed", time(first.elapsed_ms)),
    };
    Err(Error::new(format!(
        "`{}` does not repeat: {difference}. The server or the SQL depends on something that is not simulated, such as a \
         process's number, the processor's own counter or a strong random number",
        policy.name
    )))
}
