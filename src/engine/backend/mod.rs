//! One server process. It is straight-line code that awaits the world.
//!
//! A backend computes on its own clock, which runs ahead of the world's. Before it touches anything that is shared it
//! calls [`Backend::catch_up`], which lets everything that is due earlier happen first. A lone backend handles those
//! events itself and is never suspended.
//!
//! Rare paths are awaited through `Box::pin`, which keeps their state out of the common ones' futures.

mod buffer_manager;
pub mod consumer;
mod host;
mod io_method;
mod scan;
pub mod session;
pub mod stream;
pub mod team;

use std::cell::{Cell, OnceCell, RefCell, RefMut};

use super::clock::{Clock, Wait, Work};
use super::config::{Cpu, Postgres, Setup};
use super::executor::Suspension;
use super::observe::{AccessLog, Counters, Detail, Observation, Timeline};
use super::world::buffers::BufferRing;
use super::world::reads::SystemCall;
use super::world::{BackendId, Process, ReadId, World};
use crate::base::error::{Error, Result};
use crate::base::random::Seed;
use crate::base::units::{Block, Nanos, TableId};

/// The clock is checked against this often enough that it cannot overflow.
const END_OF_TIME: Nanos = Nanos(1 << 61);

pub struct Backend<'a> {
    id: BackendId,
    table: TableId,
    world: &'a RefCell<World<'a>>,
    cpu: &'a Cpu,
    postgres: &'a Postgres,
    clock: Clock,
    /// The cores have been reserved for its computing up to this moment.
    scheduled_until: Nanos,
    /// Reads that it has defined and not submitted yet, and whether they follow version 19's rule for io_uring.
    staged: Vec<ReadId>,
    offloads_large_reads: bool,
    buffer_ring: Option<BufferRing>,
    counters: Counters,
    timeline: Option<Timeline>,
    pub access_log: Option<AccessLog>,
    /// What the last read that was reported to the policy took, and the policy's last reading of the clock.
    last_read_time: Nanos,
    last_clock_reading: Cell<Nanos>,
    jitter: Seed,
    failure: OnceCell<Error>,
}

/// What a backend leaves behind.
pub struct Report {
    pub counters: Counters,
    pub clock: Clock,
    pub timeline: Option<Timeline>,
    pub access_log: Option<AccessLog>,
}

impl Report {
    /// Adds a parallel worker's figures to its leader's.
    pub fn absorb(&mut self, worker: Self) {
        self.counters.absorb(&worker.counters);
        self.clock.absorb(&worker.clock);
    }
}

impl<'a> Backend<'a> {
    pub fn new(id: BackendId, table: TableId, setup: &'a Setup, world: &'a RefCell<World<'a>>) -> Self {
        Self {
            id,
            table,
            world,
            cpu: &setup.machine.cpu,
            postgres: &setup.postgres,
            clock: Clock::default(),
            scheduled_until: Nanos::ZERO,
            staged: Vec::new(),
            offloads_large_reads: false,
            buffer_ring: None,
            counters: Counters::default(),
            timeline: None,
            access_log: None,
            last_read_time: Nanos::ZERO,
            last_clock_reading: Cell::default(),
            jitter: setup.seed.named("jitter").nth(id.into()),
            failure: OnceCell::new(),
        }
    }

    pub fn watch(&mut self, detail: Detail, planned_rows: u64) {
        self.timeline = (detail != Detail::Counters).then(|| Timeline::new(planned_rows, detail));
        self.clock.log = (detail == Detail::Events).then(Vec::new);
    }

    /// The borrow must end before the next `await`.
    fn world(&self) -> RefMut<'a, World<'a>> {
        self.world.borrow_mut()
    }

    fn work(&self, work: Work, time: Nanos) {
        self.clock.work(work, time);
    }

    /// Reserves a core for what it has computed since the last call, and lets the world's events run up to its clock.
    #[inline]
    fn catch_up(&mut self) -> Suspension {
        Suspension::unless(self.advance_world())
    }

    fn advance_world(&mut self) -> bool {
        let (mut world, now) = (self.world(), self.clock.now());
        if world.cores.are_limited() {
            let start =
                world.cores.reserve(Process::Backend(self.id), self.scheduled_until, now - self.scheduled_until);
            self.clock.wait_until(Wait::Core, now + (start - self.scheduled_until));
        }
        self.scheduled_until = self.clock.now();
        world.advance_to(self.scheduled_until, self.id)
    }

    /// Sleeps until a `Resume` event, which the caller must have arranged. Returns the time of that event.
    async fn sleep(&mut self) -> Nanos {
        let is_next = self.world().run_until_resumed(self.id);
        Suspension::unless(is_next).await;
        let mut world = self.world();
        world.cores.note_wakeup(Process::Backend(self.id));
        self.scheduled_until = world.now();
        self.scheduled_until
    }

    /// Accounts for a system call that the world has already given a core.
    fn charge(&mut self, call: &SystemCall) {
        self.clock.wait_until(Wait::Core, call.start);
        self.work(Work::Io, call.cpu);
        self.scheduled_until = self.clock.now();
    }

    /// Inlined for the sake of [`Counters::record`].
    #[inline(always)]
    fn note(&mut self, observation: Observation) {
        self.counters.record(observation);
    }

    /// Reports a block switch to the observers. `ahead` is the look-ahead achieved, and `distance` is the policy's
    /// limit on it. Both are 0 without a stream, and a stopped stream has no distance.
    fn note_switch(&mut self, block: Block, ahead: u32, distance: Option<u32>) {
        self.note(Observation::Switch { ahead });
        if let Some(timeline) = &mut self.timeline {
            let in_flight = || self.world.borrow().device.use_by(self.id, self.clock.now()).own_residence;
            timeline.sample(self.counters.rows, ahead, distance, &self.clock, in_flight);
        }
        if let Some(log) = &mut self.access_log {
            log.note_switch(block);
        }
    }

    /// Returns an error if the policy has failed or the clock has run out.
    #[inline]
    fn check(&self) -> Result<()> {
        if self.failure.get().is_none() && self.clock.now() < END_OF_TIME { Ok(()) } else { Err(self.failure()) }
    }

    #[cold]
    fn failure(&self) -> Error {
        let out_of_time =
            || Error::new("the run would take over 70 years of simulated time; check its costs and units");
        self.failure.get().cloned().unwrap_or_else(out_of_time)
    }

    pub async fn finish(mut self) -> Result<Report> {
        self.check()?;
        self.catch_up().await;
        assert!(self.staged.is_empty(), "a staged read was never submitted");
        let world = self.world();
        let buffers = world.buffers.use_by(self.id);
        (self.counters.unused_blocks, self.counters.evictions) = (buffers.unused_blocks, buffers.evictions);
        self.counters.device = world.device.use_by(self.id, self.clock.now());
        if let Some(timeline) = &mut self.timeline {
            timeline.close(self.counters.rows, &mut self.clock, self.counters.device.own_residence);
        }
        Ok(Report { counters: self.counters, clock: self.clock, timeline: self.timeline, access_log: self.access_log })
    }
}
