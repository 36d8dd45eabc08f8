//! The reference that knows the future: which blocks will miss, and where the scan will stop.
//!
//! It runs on the same stream as any policy, so it obeys the same limits and pays the same costs. Knowing the outcome,
//! it also picks the best of several ways to use that knowledge. That makes it a strong reference, not an optimum.

use std::rc::Rc;

use super::backend::Backend;
use super::clock::Work;
use super::config::Setup;
use super::observe::{Detail, Future};
use super::{Outcome, consumer, run};
use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::policy::rules::Start;
use crate::policy::view::CHEAP_PINS;
use crate::policy::{Code, Decider, Overrides, Policy, PolicySpec, Read, Rules, View};
use crate::workload::Workload;

/// A run without prefetching, which shows the future.
pub struct Rehearsal {
    pub future: Rc<Future>,
    /// The CPU time that no policy can avoid.
    pub useful_cpu: Nanos,
    elapsed: Nanos,
}

impl Rehearsal {
    pub fn of(setup: &Setup, workload: Workload) -> Result<Self> {
        let rules = Rules { start: Start::Never, ..Rules::default() };
        let mut backend = Backend::new(setup, workload, &rules);
        backend.future = Some(Future::default());
        let decider = || Decider::new(Code::default(), rules.clone(), Overrides::default());
        let Backend { future, clock, .. } = consumer::run(setup, workload.index, backend, &decider, false)?;

        Ok(Self {
            future: Rc::new(future.unwrap_or_default()),
            useful_cpu: clock.worked(Work::Tuples) + clock.worked(Work::Buffers) + clock.worked(Work::Leaves),
            elapsed: clock.now(),
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Plan {
    /// Look ahead whenever a miss lies fewer than this many blocks from the consumer. Zero is no prefetching.
    reach: u32,
    in_backend: bool,
    /// Also look ahead while a read is open, so that pinning hits overlaps with it.
    eager: bool,
}

pub fn simulate(
    setup: &Setup,
    workload: Workload,
    spec: &PolicySpec,
    rehearsal: &Rehearsal,
    detail: Detail,
) -> Result<Outcome> {
    let follow = |plan: Plan, detail: Detail| {
        let make = || Code::of(Oracle { future: rehearsal.future.clone(), plan, base: 0 });
        run(setup, workload, spec, &make, true, detail)
    };
    // Pins cost CPU, so the longest reach is not always the best.
    let max_pinned = setup.postgres.max_pinned();
    let shorter = [CHEAP_PINS - 1, 24, 80].into_iter().filter(|reach| *reach < max_pinned);
    let asynchronous = shorter.chain([max_pinned]).map(|reach| Plan { reach, ..Plan::default() });
    let eager = Plan { reach: max_pinned, eager: true, ..Plan::default() };
    let combining =
        [CHEAP_PINS - 1, setup.postgres.io_combine_limit].map(|reach| Plan { reach, in_backend: true, eager: false });
    let mut best = (rehearsal.elapsed.ms(), Plan::default(), None);
    for plan in asynchronous.chain([eager]).chain(combining).filter(|_| rehearsal.future.has_heap_misses()) {
        let outcome = follow(plan, Detail::Counters)?;
        if outcome.metrics.elapsed_ms < best.0 {
            best = (outcome.metrics.elapsed_ms, plan, Some(outcome));
        }
    }
    match best {
        (_, _, Some(outcome)) if detail == Detail::Counters => Ok(outcome),
        (_, plan, _) => follow(plan, detail),
    }
}

struct Oracle {
    future: Rc<Future>,
    plan: Plan,
    /// The block switch at which the stream began or was last reset.
    base: u64,
}

impl Oracle {
    /// The block switch that look-ahead would ask for next.
    fn frontier(&self, view: &View) -> u64 {
        self.base + view.delivered() + u64::from(view.queued() + view.pending())
    }

    /// Does a miss lie in `from..before`, with no rescan or restore since the switch `now`?
    fn sees_miss(&self, now: u64, from: u64, before: u64) -> bool {
        self.future.next_miss(from).is_some_and(|miss| miss < before && miss < self.future.next_interruption(now))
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
        let extends_read = view.pending() > 0 && self.future.extends_read(frontier);
        let overlaps = self.plan.eager && view.open_reads() > 0;
        extends_read
            || overlaps
            || self.sees_miss(view.scan.run_switches, frontier, consumer + u64::from(view.distance()))
    }

    fn send_now(&mut self, view: &View) -> bool {
        !self.future.extends_read(self.frontier(view))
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
        Some(idle && self.future.next_miss(now).is_none_or(|miss| miss > now + 4 * u64::from(view.max_pinned())))
    }
}
