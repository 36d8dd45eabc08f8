//! The buffer manager: the boundary between a scan or its stream, and the backend.
//!
//! `read_buffers` has the few calls that a read stream makes, under the server's names. `plain` has the accesses that
//! a scan makes outside its stream. This file has the pins and the waits that both are made of.

mod plain;
mod read_buffers;

pub use read_buffers::{ReadFlags, ReadKind, ReadMode, ReadOperation};

use super::backend::{Backend, Halt, synchronous_wait};
use super::clock::{Bottleneck, Wait, Work};
use super::observe::{AccessLog, Counters, Observation};
use super::world::buffers::{Buffer, BufferRing, Status, Tag};
use crate::base::block_set::BlockSet;
use crate::base::error::Error;
use crate::base::random::Seed;
use crate::base::units::{Block, Extent, Nanos, Relation, TableId};
use crate::policy::view::CHEAP_PINS;

/// A table and its index as one scan has opened them, with the record of that scan's accesses.
#[derive(Default)]
pub struct OpenTable {
    pub id: TableId,
    pub heap_blocks: u64,
    pub ring: Option<BufferRing>,
    /// `scan.lost_races`, and the seed that picks their blocks.
    pub lost_races: Option<(f64, Seed)>,
    pub visited_leaves: BlockSet,
    pub counters: Counters,
    pub access_log: Option<Box<AccessLog>>,
}

/// One backend's calls on behalf of one scan.
pub struct BufferManager<'b, 'y> {
    backend: &'b mut Backend<'y>,
    table: &'b mut OpenTable,
}

impl<'b, 'y> BufferManager<'b, 'y> {
    #[inline]
    pub fn new(backend: &'b mut Backend<'y>, table: &'b mut OpenTable) -> Self {
        Self { backend, table }
    }

    /// `ReleaseBuffer`.
    #[inline(always)]
    pub fn release_buffer(&mut self, buffer: Buffer) {
        self.backend.process.unpin(buffer);
    }

    /// Inlined for the sake of [`Counters::record`].
    #[inline(always)]
    fn note(&mut self, observation: Observation) {
        self.table.counters.record(observation);
    }

    fn extent(&self, relation: Relation, first: Block, blocks: u32) -> Extent {
        Extent { table: self.table.id, relation, first, blocks }
    }

    #[inline(always)]
    fn status(&self, buffer: Buffer) -> Status {
        self.backend.process.world().buffers.status(buffer)
    }

    /// Distinct buffers that the backend has pinned, for any of its scans.
    #[inline]
    pub fn pins_held(&self) -> u32 {
        self.backend.process.buffer_user.pinned
    }

    /// Fails if the page needs a frame and every frame is pinned.
    #[inline(always)]
    fn try_pin(&mut self, relation: Relation, block: Block) -> Option<Buffer> {
        let (held, backend) = (self.pins_held(), &mut *self.backend);
        let ring = if relation == Relation::Heap { self.table.ring.as_mut() } else { None };
        let buffer = backend.process.pin(Tag::new(self.table.id, relation, block), ring)?;
        let cpu = &backend.cpu;
        if held >= CHEAP_PINS {
            backend.work(Work::Prefetch, cpu.extra_pin + Nanos(cpu.per_hundred_pins.0 * u64::from(held) / 100));
        }
        backend.work(Work::Buffers, cpu.buffer_hit);
        Some(buffer)
    }

    #[inline(always)]
    fn pin(&mut self, relation: Relation, block: Block) -> Result<Buffer, Halt> {
        loop {
            self.backend.process.catch_up()?;
            match self.try_pin(relation, block) {
                Some(buffer) => return Ok(buffer),
                None => self.wait_for_frame()?,
            }
        }
    }

    /// Abandoned reads keep their buffers for a while. If no read is running, PostgreSQL would fail too.
    #[cold]
    fn wait_for_frame(&mut self) -> Result<(), Halt> {
        self.submit_staged()?;
        let world = self.backend.process.catch_up()?;
        match world.any_read() {
            Some(read) => world.wait_for_read(read, |_| Wait::Hidden).map(drop),
            None if world.buffers.has_unpinned_frame() => Ok(()),
            None => {
                let cause = "no unpinned buffers available; raise `shared_buffers`, or run fewer backends";
                Err(self.backend.halt(Error::new(cause)))
            }
        }
    }

    #[inline(always)]
    pub fn submit_staged(&mut self) -> Result<(), Halt> {
        if self.backend.staged_reads() > 0 {
            let performed = self.backend.submit_staged()?;
            self.note(Observation::Stalls(performed));
        }
        Ok(())
    }

    /// For a backend that has found all of its I/O handles taken.
    #[cold]
    fn wait_for_handle(&mut self) -> Result<(), Halt> {
        self.submit_staged()?;
        self.backend.wait_for_handle()
    }

    /// Waits until nobody is reading the buffer. Answers whether the backend had to sleep.
    #[inline(always)]
    fn wait_for_buffer(&mut self, buffer: Buffer, cause: impl FnOnce(Bottleneck) -> Wait) -> Result<bool, Halt> {
        self.submit_staged()?;
        let world = self.backend.process.catch_up()?;
        match world.buffers.status(buffer) {
            Status::Reading(read) => world.wait_for_read(read, cause),
            Status::Invalid | Status::Valid => Ok(false),
        }
    }

    /// A synchronous access has found the page being read, by another backend or by a read that was abandoned.
    #[cold]
    fn wait_for_other_read(&mut self, buffer: Buffer, relation: Relation) -> Result<(), Halt> {
        let began = self.backend.now();
        let slept = self.wait_for_buffer(buffer, |_| synchronous_wait(relation))?;
        self.note(Observation::Stalls((slept && relation == Relation::Heap).into()));
        self.note(Observation::IoTime(self.backend.now() - began));
        Ok(())
    }

    /// Has the backend read pinned, invalid buffers itself. Returns the time that took.
    fn read_at_once(&mut self, extent: Extent, buffers: &[Buffer]) -> Result<Nanos, Halt> {
        let took = self.backend.read_at_once(extent, buffers)?;
        self.note(Observation::Read(extent));
        self.note(Observation::Stalls((extent.relation == Relation::Heap).into()));
        self.note(Observation::IoTime(took));
        Ok(took)
    }

    #[inline(always)]
    fn stage(&mut self, extent: Extent, buffers: &[Buffer], offloads_large_reads: bool) {
        self.backend.stage(extent, buffers, offloads_large_reads);
        self.note(Observation::Read(extent));
    }

    fn advise(&mut self, extent: Extent) -> Result<(), Halt> {
        self.note(Observation::Advice);
        self.backend.advise(extent)
    }
}
