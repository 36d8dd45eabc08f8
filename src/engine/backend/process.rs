//! A backend's place in time: its own clock, and its way to the world.
//!
//! A backend computes on its own clock, which runs ahead of the world's. Whatever happens in the world at a certain
//! moment, such as a system call, must wait until everything that is due earlier has happened. The types enforce that:
//! the only way to a mutable [`World`] is the [`CaughtUp`] that [`Process::catch_up`] returns, and computing ends it.
//! The exceptions are the methods of [`Process`] that change the buffer pool, define a read, report a scan's position and
//! wake a backend. Whoever calls those must decide whether to catch up first.

use std::ops::{Deref, DerefMut};

use corosensei::Yielder;

use crate::base::units::{Block, Extent, Nanos, TableId};
use crate::engine::clock::{Clock, Wait, Work};
use crate::engine::observe::Timeline;
use crate::engine::world::buffers::{Buffer, BufferRing, BufferUser, Buffers, Tag};
use crate::engine::world::reads::SystemCall;
use crate::engine::world::{BackendId, ReadId, ScanId, World};

/// The run is over, and every backend returns from whatever it was doing. The one that ended it knows why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halt;

/// A backend hands the world to the scheduler, and gets it back at its next turn. It gets none if the run has halted.
pub type Handover = Yielder<Option<Box<World>>, Box<World>>;

/// What a backend needs to take turns with others.
pub struct Turns<'y> {
    pub handover: &'y Handover,
    /// It holds this while another backend has the real world, which saves a check at every access.
    pub empty_world: Box<World>,
}

pub struct Process<'y> {
    pub id: BackendId,
    /// The scan that it is running.
    pub scan: ScanId,
    pub clock: Clock,
    pub buffer_user: BufferUser,
    world: Box<World>,
    /// A lone backend never takes turns.
    turns: Option<Turns<'y>>,
}

impl<'y> Process<'y> {
    pub fn new(id: BackendId, world: Box<World>, turns: Option<Turns<'y>>) -> Self {
        let buffer_user = BufferUser { backend: id, ..BufferUser::default() };
        Self { id, scan: id, clock: Clock::default(), buffer_user, world, turns }
    }

    /// The process exits.
    pub fn into_world(mut self) -> Box<World> {
        self.world.release_core_at(self.clock.now(), self.id);
        self.world
    }

    /// For a run that has failed.
    pub fn timeline_until_now(&mut self) -> Timeline {
        Timeline::until_now(&mut self.clock, self.world.device.log.take().unwrap_or_default())
    }

    /// The world as it was at the last catch-up.
    #[inline]
    pub fn world(&self) -> &World {
        &self.world
    }

    /// Lets the world's events run up to its clock.
    #[inline(always)]
    pub fn catch_up(&mut self) -> Result<CaughtUp<'_, 'y>, Halt> {
        self.advance_world()?;
        if self.world.was_interrupted(self.id) {
            self.pay_for_interrupts()?;
        }
        if self.world.was_preempted(self.id) {
            self.make_up_for_lost_time()?;
        }
        Ok(CaughtUp(self))
    }

    #[inline(always)]
    fn advance_world(&mut self) -> Result<(), Halt> {
        if self.world.advance_to(self.clock.now(), self.id) { Ok(()) } else { self.suspend() }
    }

    #[inline(never)]
    fn pay_for_interrupts(&mut self) -> Result<(), Halt> {
        while self.world.was_interrupted(self.id) {
            self.clock.work(Work::Io, self.world.take_time_interrupted(self.id));
            self.advance_world()?;
        }
        Ok(())
    }

    /// It has computed as if it had its core throughout. What others have taken of that time is still to be done.
    #[inline(never)]
    fn make_up_for_lost_time(&mut self) -> Result<(), Halt> {
        while self.world.was_preempted(self.id) {
            let left = self.world.take_time_lost(self.id);
            self.wait_for_core()?;
            self.clock.wait_until(Wait::Core, self.clock.now() + left);
            self.advance_world()?;
        }
        Ok(())
    }

    #[inline(never)]
    pub fn wait_for_core(&mut self) -> Result<(), Halt> {
        while !self.world.claim_core(self.id) {
            self.await_resumption()?;
        }
        self.clock.wait_until(Wait::Core, self.world.now());
        Ok(())
    }

    /// Sleeps until a `Resume` event, which the caller must have arranged. `cause` is asked on waking.
    #[inline(always)]
    pub fn sleep(&mut self, cause: impl FnOnce(&World) -> Wait) -> Result<(), Halt> {
        self.world.release_core_at(self.clock.now(), self.id);
        self.await_resumption()?;
        self.clock.wait_until(cause(self.world()), self.world.now());
        // An interrupt costs a sleeper nothing beyond its wake-up.
        self.world.take_time_interrupted(self.id);
        if self.world.has_limited_cores() { self.wait_for_core() } else { Ok(()) }
    }

    #[inline(always)]
    fn await_resumption(&mut self) -> Result<(), Halt> {
        if self.world.run_until_resumed(self.id) { Ok(()) } else { self.suspend() }
    }

    #[inline(never)]
    fn suspend(&mut self) -> Result<(), Halt> {
        let Turns { handover, empty_world } = self.turns.take().expect("a lone backend is deadlocked");
        let world = handover.suspend(std::mem::replace(&mut self.world, empty_world)).ok_or(Halt)?;
        self.turns = Some(Turns { handover, empty_world: std::mem::replace(&mut self.world, world) });
        Ok(())
    }
}

/// The few changes that have no moment of their own, and so need no catch-up. Others see them from the last one on.
impl Process<'_> {
    #[inline]
    pub fn buffers(&mut self) -> &mut Buffers {
        &mut self.world.buffers
    }

    #[inline(always)]
    pub fn pin(&mut self, tag: Tag, ring: Option<&mut BufferRing>) -> Option<Buffer> {
        self.world.buffers.pin(&mut self.buffer_user, tag, ring)
    }

    #[inline(always)]
    pub fn unpin(&mut self, buffer: Buffer) {
        self.world.buffers.unpin(&mut self.buffer_user, buffer);
    }

    #[inline(always)]
    pub fn define_read(&mut self, extent: Extent, buffers: &[Buffer]) -> ReadId {
        self.world.stage(self.id, self.scan, extent, buffers)
    }

    pub fn report_scan_position(&mut self, table: TableId, block: Block) {
        self.world.scan_positions[usize::from(table)] = block;
    }

    pub fn spare_from_preemption(&mut self) {
        self.world.spare_from_preemption(self.id);
    }

    /// Resumes a sleeping backend `delay` after this one's own present.
    pub fn wake(&mut self, sleeper: BackendId, delay: Nanos) {
        let moment = self.clock.now() + delay;
        self.world.resume_at(moment, sleeper);
    }
}

/// The world, at the very moment that the backend has reached.
pub struct CaughtUp<'p, 'y>(&'p mut Process<'y>);

impl CaughtUp<'_, '_> {
    pub fn id(&self) -> BackendId {
        self.0.id
    }

    /// A backend wakes at the world's present, so it is still caught up.
    #[inline(always)]
    pub fn sleep(&mut self, cause: impl FnOnce(&World) -> Wait) -> Result<(), Halt> {
        self.0.sleep(cause)
    }

    #[inline]
    pub fn work(self, work: Work, time: Nanos) {
        self.0.clock.work(work, time);
    }

    #[inline]
    pub fn pay_for(self, call: &SystemCall) {
        self.work(Work::Io, call.cpu);
    }
}

impl Deref for CaughtUp<'_, '_> {
    type Target = World;

    #[inline]
    fn deref(&self) -> &World {
        self.0.world()
    }
}

impl DerefMut for CaughtUp<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0.world
    }
}
