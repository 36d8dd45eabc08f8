//! The reference that knows the future: which blocks will miss, and where the scan will stop.
//!
//! It runs on the same stream as any policy, so it obeys the same limits and pays the same costs. Knowing the outcome,
//! it also picks the best of several ways to use that knowledge. That makes it a strong reference, not an optimum.

use std::rc::Rc;

use super::DryRun;
use crate::base::error::Result;
use crate::engine::config::Setup;
use crate::engine::executor::session::Foresight;
use crate::engine::observe::{AccessLog, Cursor, Detail};
use crate::engine::run::{Outcome, PolicyUnderTest, run, run_within};
use crate::policy::builtin::{Fixed, Version19};
use crate::policy::rules::Start;
use crate::policy::view::CHEAP_PINS;
use crate::policy::{Overrides, Policy, PolicyInstance, PolicySpec, Read, Rules, View};
use crate::workload::Workload;

#[derive(Clone, Copy, Default)]
struct Plan {
    /// Look ahead whenever a miss lies fewer than this many blocks from the consumer. Zero is no prefetching.
    reach: u32,
    in_backend: bool,
    /// Also look ahead while a read is open, so that pinning hits overlaps with it.
    eager: bool,
}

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
    // Candidates rank by their time, and then by their place in the list, with no prefetching before all.
    let (mut best, mut best_rank, mut best_outcome) =
        (Candidate::Informed(Plan::default()), (dry_run.elapsed, 0), None);
    let mut listed: Vec<(u32, Candidate)> = (1..).zip(candidates(setup)).collect();
    // One that has fallen behind the best so far is not run to its end, so the likeliest winner goes first.
    listed.sort_by_key(|(_, candidate)| !matches!(candidate, Candidate::Informed(plan) if plan.eager));
    for (order, candidate) in listed.into_iter().filter(|_| dry_run.metrics.heap_reads > 0) {
        let outcome = run_within(best_rank.0, setup, workload, &candidate.policy(spec, dry_run), Detail::Counters)?;
        if let Some(outcome) = outcome.filter(|outcome| (outcome.elapsed, order) < best_rank) {
            best = candidate;
            best_rank = (outcome.elapsed, order);
            best_outcome = Some(outcome);
        }
    }
    match best_outcome {
        Some(outcome) if detail == Detail::Counters => Ok(outcome),
        _ => run(setup, workload, &best.policy(spec, dry_run), detail),
    }
}

impl Candidate {
    fn policy(self, spec: &PolicySpec, dry_run: &DryRun) -> PolicyUnderTest {
        let (spec, logs) = (spec.clone(), dry_run.logs.clone());
        let make = move |scan: usize| {
            let blind =
                |hooks, start| PolicyInstance::new(hooks, Rules { start, ..spec.rules.clone() }, Overrides::default());
            match self {
                Self::Informed(plan) => {
                    spec.instance(Box::new(Oracle { log: logs[scan].clone(), plan, ..Oracle::default() }))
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

#[derive(Default)]
struct Oracle {
    log: Rc<AccessLog>,
    plan: Plan,
    /// The block switch at which the stream began or was last reset.
    base: u64,
    miss_ahead: Cursor,
    miss_at_consumer: Cursor,
    interruption: Cursor,
}

impl Oracle {
    /// The block switch that look-ahead would ask for next.
    fn frontier(&self, view: &View) -> u64 {
        self.base + view.delivered() + u64::from(view.queued() + view.pending())
    }

    /// Does a miss lie in `from..before`, with no rescan or restore since the switch `now`?
    fn sees_miss(&mut self, now: u64, from: u64, before: u64) -> bool {
        let miss = self.log.next_miss(from, &mut self.miss_ahead);
        miss.is_some_and(|miss| miss < before && miss < self.log.next_interruption(now, &mut self.interruption))
    }
}

impl Policy for Oracle {
    fn initial_distance(&mut self, view: &View) -> u32 {
        self.base = view.scan.run_switches;
        self.plan.reach
    }

    fn on_hit(&mut self, _: &View) -> u32 {
        self.plan.reach
    }

    fn on_read(&mut self, _: &View, _: Read) -> u32 {
        self.plan.reach
    }

    fn look_further(&mut self, view: &View) -> bool {
        let (frontier, consumer) = (self.frontier(view), self.base + view.delivered());
        let extends_read = view.pending() > 0 && self.log.extends_read(frontier);
        let overlaps = self.plan.eager && view.open_reads() > 0;
        extends_read
            || overlaps
            || self.sees_miss(view.scan.run_switches, frontier, consumer + u64::from(view.distance()))
    }

    fn send_now(&mut self, view: &View) -> bool {
        !self.log.extends_read(self.frontier(view))
    }

    fn read_in_backend(&mut self, _: &View) -> bool {
        self.plan.in_backend
    }

    /// A miss that is due now gains nothing from a stream.
    fn should_start(&mut self, view: &View) -> Option<bool> {
        let now = view.scan.run_switches;
        Some(self.sees_miss(now, now + 1, now + u64::from(self.plan.reach)))
    }

    fn should_drop(&mut self, view: &View) -> Option<bool> {
        let now = view.scan.run_switches;
        let idle = view.open_reads() == 0 && view.queued() + view.pending() <= 1;
        Some(
            idle && self
                .log
                .next_miss(now, &mut self.miss_at_consumer)
                .is_none_or(|miss| miss > now + 4 * u64::from(view.max_pinned())),
        )
    }
}
