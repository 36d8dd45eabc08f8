//! The reference that knows the future: which blocks will miss, and where the scan will stop.
//!
//! It runs on the same stream as any policy, so it obeys the same limits and pays the same costs. Knowing the outcome,
//! it also picks the best of several ways to use that knowledge. That makes it a strong reference, not an optimum.

use std::rc::Rc;

use super::DryRun;
use super::oracle::{Latitude, Oracle, Plan};
use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::engine::config::Setup;
use crate::engine::executor::session::Foresight;
use crate::engine::observe::Detail;
use crate::engine::run::{Outcome, PolicyUnderTest, run, run_within};
use crate::policy::builtin::{Fixed, Version19};
use crate::policy::rules::Start;
use crate::policy::view::CHEAP_PINS;
use crate::policy::{Overrides, PolicyInstance, PolicySpec, Rules};
use crate::workload::Workload;

#[derive(Clone, Copy)]
enum Candidate {
    Informed(Plan),
    /// A constant distance can win: it reads past a restore what the scan will need later, and it interacts differently
    /// with the kernel's read-ahead. So these are tried too.
    Constant(u32, Foresight),
    Version19,
}

fn candidates(setup: &Setup) -> Vec<Candidate> {
    // Pins cost CPU, so the longest reach is not always the best.
    let (max_pinned, combine_limit) = (setup.postgres.max_pinned(), setup.postgres.io_combine_limit);
    let shorter = [CHEAP_PINS - 1, 24, 80].into_iter().filter(|reach| *reach < max_pinned);
    let asynchronous = shorter.chain([max_pinned]).map(|reach| Plan { reach, ..Plan::default() });
    let eager = Plan { reach: max_pinned, eager: true, ..Plan::default() };
    let combining = [CHEAP_PINS - 1, combine_limit].map(|reach| Plan { reach, in_backend: true, eager: false });
    let mut all: Vec<Candidate> = asynchronous.chain([eager]).chain(combining).map(Candidate::Informed).collect();
    all.extend([Candidate::Version19, Candidate::Constant(32, Foresight::Stop)]);
    if setup.resets_streams() || setup.consumer.queries.is_some() {
        all.extend([32, max_pinned].map(|distance| Candidate::Constant(distance, Foresight::None)));
    }
    all
}

pub fn simulate(
    setup: &Setup,
    workload: &Workload,
    spec: &PolicySpec,
    dry_run: &DryRun,
    detail: Detail,
) -> Result<Outcome> {
    // Candidates rank by their time, and then by their order in the list, with no prefetching before all.
    let (mut best, mut best_rank) = (Candidate::Informed(Plan::default()), (dry_run.elapsed, 0));
    let mut best_outcome = None;
    let has_misses = dry_run.metrics.heap_reads > 0;
    let mut listed: Vec<(u32, Candidate)> =
        if has_misses { (1..).zip(candidates(setup)).collect() } else { Vec::new() };
    // One that has fallen behind the best so far is not run to its end, so the likeliest winner goes first.
    listed.sort_by_key(|(_, candidate)| !matches!(candidate, Candidate::Informed(plan) if plan.eager));
    let mut trials: Vec<Trial> = Vec::new();
    for (order, candidate) in listed {
        let (elapsed, outcome) = match trials.iter().find(|trial| trial.stands_for(candidate)) {
            Some(trial) => (trial.elapsed, None),
            None => {
                let latitude = Rc::default();
                let policy = candidate.policy(spec, dry_run, Rc::clone(&latitude));
                let outcome = run_within(best_rank.0, setup, workload, &policy, Detail::Counters)?;
                let elapsed = outcome.as_ref().map_or(Nanos::NEVER, |outcome| outcome.elapsed);
                trials.push(Trial { candidate, latitude, elapsed });
                (elapsed, outcome)
            }
        };
        if (elapsed, order) < best_rank {
            best = candidate;
            best_rank = (elapsed, order);
            best_outcome = outcome;
        }
    }
    match best_outcome {
        Some(outcome) if detail == Detail::Counters => Ok(outcome),
        _ => run(setup, workload, &best.policy(spec, dry_run, Rc::default()), detail),
    }
}

/// A candidate that has been run.
struct Trial {
    candidate: Candidate,
    latitude: Rc<Latitude>,
    /// `NEVER` if it fell behind.
    elapsed: Nanos,
}

impl Trial {
    /// `other` would take the same time, so it need not be run to be ranked.
    fn stands_for(&self, other: Candidate) -> bool {
        match (self.candidate, other) {
            (Candidate::Informed(plan), Candidate::Informed(other)) => self.latitude.covers(plan, other),
            _ => false,
        }
    }
}

impl Candidate {
    fn policy(self, spec: &PolicySpec, dry_run: &DryRun, latitude: Rc<Latitude>) -> PolicyUnderTest {
        let (spec, logs) = (spec.clone(), dry_run.logs.clone());
        let make = move |scan: usize| {
            let blind = |hooks, start| PolicyInstance::new(hooks, Rules { start, ..spec.rules }, Overrides::default());
            match self {
                Self::Informed(plan) => {
                    spec.instance(Box::new(Oracle::new(logs[scan].clone(), plan, latitude.clone())))
                }
                Self::Constant(distance, _) => blind(Box::new(Fixed { distance }), Start::Immediately),
                Self::Version19 => blind(Box::<Version19>::default(), Start::AfterSwitches(4)),
            }
        };
        let foresight = match self {
            Self::Informed(_) => Foresight::StopAndRestores,
            Self::Constant(_, foresight) => foresight,
            Self::Version19 => Foresight::Stop,
        };
        PolicyUnderTest { foresight, ..PolicyUnderTest::new(make) }
    }
}
