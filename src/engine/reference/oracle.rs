//! The policy that reads the log of a dry run, and so knows which blocks will miss.

use std::cell::Cell;
use std::rc::Rc;

use crate::engine::observe::{AccessLog, Cursor};
use crate::policy::{Policy, Read, View};

#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// Look ahead whenever a miss lies fewer than this many blocks from the consumer. Zero is no prefetching.
    pub reach: u32,
    pub in_backend: bool,
    /// Also look ahead while a read is open, so that pinning hits overlaps with it.
    pub eager: bool,
}

/// How far a plan could have differed, and still have given every answer that it gave in one run.
pub struct Latitude {
    least_reach: Cell<u64>,
    most_reach: Cell<u64>,
    eagerness_mattered: Cell<bool>,
}

impl Default for Latitude {
    fn default() -> Self {
        Self { least_reach: Cell::new(0), most_reach: Cell::new(u64::MAX), eagerness_mattered: Cell::new(false) }
    }
}

impl Latitude {
    /// Would a run under `other` take the very course that the one under `plan` took?
    pub fn covers(&self, plan: Plan, other: Plan) -> bool {
        (self.least_reach.get()..=self.most_reach.get()).contains(&other.reach.into())
            && (plan.eager == other.eager || !self.eagerness_mattered.get())
            && plan.in_backend == other.in_backend
    }
}

#[derive(Default)]
pub struct Oracle {
    log: Rc<AccessLog>,
    plan: Plan,
    /// All the oracles of one run share it.
    latitude: Rc<Latitude>,
    /// The block switch at which the stream began or was last reset.
    base: u64,
    miss_ahead: Cursor,
    miss_at_consumer: Cursor,
    interruption: Cursor,
}

impl Oracle {
    pub fn new(log: Rc<AccessLog>, plan: Plan, latitude: Rc<Latitude>) -> Self {
        Self { log, plan, latitude, ..Self::default() }
    }
    /// The block switch that look-ahead would ask for next.
    fn frontier(&self, view: &View) -> u64 {
        self.base + view.delivered() + u64::from(view.queued() + view.pending())
    }

    /// The first miss from the switch `from` on, unless a rescan or a restore lies between the switch `now` and it.
    fn next_miss(&mut self, now: u64, from: u64) -> Option<u64> {
        let miss = self.log.next_miss(from, &mut self.miss_ahead)?;
        (miss < self.log.next_interruption(now, &mut self.interruption)).then_some(miss)
    }

    /// Is a miss that lies `gap` blocks ahead within `distance`? That is the plan's reach, unless the stream has lowered it.
    fn reaches(&self, gap: u64, distance: u32) -> bool {
        let is_within = gap < u64::from(distance);
        if is_within {
            self.latitude.least_reach.update(|least| least.max(gap + 1));
        } else if distance >= self.plan.reach {
            self.latitude.most_reach.update(|most| most.min(gap));
        }
        is_within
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
        if view.pending() > 0 && self.log.extends_read(frontier) {
            return true;
        }
        let miss = self.next_miss(view.scan.run_switches, frontier);
        if miss.is_some_and(|miss| self.reaches(miss - consumer, view.distance())) {
            return true;
        }
        let could_overlap = view.open_reads() > 0;
        self.latitude.eagerness_mattered.update(|mattered| mattered || could_overlap);
        could_overlap && self.plan.eager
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
        Some(self.next_miss(now, now + 1).is_some_and(|miss| self.reaches(miss - now, self.plan.reach)))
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
