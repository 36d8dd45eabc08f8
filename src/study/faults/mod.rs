//! The faults of native code: cases that are made to bring one out, and what is then found out about it.
//!
//! ```text
//! cases  ->  search: the first that fails  ->  shrink: the smallest that fails alike  ->  its last moments
//! ```

mod cases;
mod search;
mod shrink;

pub use search::{FoundBySearch, Searched, SharedFaults, search};

use super::experiment::{Experiment, Side};
use super::simulation::simulate_alone;
use crate::base::error::{Error, Result};
use crate::engine::observe::CodeFault;
use crate::engine::{Detail, Outcome};
use crate::scenario::{PolicyEntry, Scenario};

/// The fact of an error that has come up in the last repeat of this case.
pub struct FailedCase {
    pub experiment: Experiment,
    pub case: Scenario,
}

pub struct Fault {
    pub policy: PolicyEntry,
    /// With its [`LastMoments`](crate::engine::observe::LastMoments).
    pub error: Error,
    /// It is the last of its repeats that fails.
    pub case: Scenario,
    /// The words of the command that runs the case.
    pub command: Vec<String>,
    /// The policy that it was compared with, and whether that finishes the case.
    pub other: Option<(String, bool)>,
}

fn run_side(experiment: &Experiment, case: &Scenario, side: Side, detail: Detail) -> Result<Outcome> {
    let point = experiment.point(case)?;
    simulate_alone(&point, side.of(&point.policies), case.repeats - 1, detail)
}

fn other_than(side: Side) -> Side {
    if side == Side::Policy { Side::Baseline } else { Side::Policy }
}

/// An error that a scenario can cause, such as too few buffers, is a fault if the other side does not meet it.
fn is_fault(experiment: &Experiment, case: &Scenario, side: Side, error: &Error) -> bool {
    error.fact::<CodeFault>().is_some() || run_side(experiment, case, other_than(side), Detail::Counters).is_ok()
}

/// There is none unless the case has failed through a fault of a build or a server.
pub fn investigate(FailedCase { experiment, case }: &FailedCase) -> Option<Fault> {
    let failure = |side: Side| Some((side, run_side(experiment, case, side, Detail::Counters).err()?));
    let natives = experiment.compared().filter(|side| experiment.entries[*side].is_native());
    let (side, error) = natives.filter_map(failure).find(|(side, error)| is_fault(experiment, case, *side, error))?;
    let case = shrink::smallest_like(experiment, case.clone(), side, &error);
    let other = experiment.compared().find(|other| *other != side);
    let finishes = |other: Side| run_side(experiment, &case, other, Detail::Counters).is_ok();
    Some(Fault {
        policy: experiment.entries[side].clone(),
        error: run_side(experiment, &case, side, Detail::Calls).err().unwrap_or(error),
        other: other.map(|other| (experiment.name(other).into(), finishes(other))),
        command: experiment.command(&case),
        case,
    })
}
