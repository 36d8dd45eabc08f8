//! All that a read stream may ask of the backend, as in the server's `bufmgr.c`.

use smallvec::SmallVec;

use super::BufferManager;
use crate::base::units::{Block, Extent, Nanos, Relation, SEGMENT_BLOCKS};
use crate::engine::backend::Halt;
use crate::engine::clock::{Limit, Wait};
use crate::engine::config::IoMethod;
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status, Tag};
use crate::policy::InFlight;
use crate::policy::view::{CHEAP_PINS, Host};

/// Batch mode submits its reads once this many have gathered.
const BATCH_READS: usize = 32;

/// Who is to perform a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadMode {
    /// The I/O method.
    Asynchronous,
    /// `READ_BUFFERS_SYNCHRONOUSLY`: the backend. Under `io_method = sync` it does so only when it waits for the read.
    Synchronous,
    /// The backend, at once under any method. Only a policy can ask for this.
    AtOnce,
}

/// The flags of [`BufferManager::start_read_buffers`], and the rules in which versions of the server differ. A policy
/// pays for its answers, so each is asked only when it matters.
pub trait ReadFlags {
    fn mode(&mut self, host: &dyn Host) -> ReadMode;

    fn in_flight(&mut self, host: &dyn Host) -> InFlight;

    /// `READ_BUFFERS_ISSUE_ADVICE`.
    fn issues_advice(&self) -> bool;

    fn offloads_large_reads(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadKind {
    /// Handed to the I/O method.
    Asynchronous,
    /// It shares a read that was running already.
    Attached,
    /// The backend has performed it, and took this long.
    Performed(Nanos),
    /// The backend will perform it when it waits for it, as under `io_method = sync`.
    Deferred,
}

/// `ReadBuffersOperation`: a read that has been started, and must be waited for or abandoned.
#[derive(Clone, Copy, Debug)]
pub struct ReadOperation {
    pub first: Block,
    pub blocks: u32,
    pub kind: ReadKind,
    first_buffer: Buffer,
}

impl ReadOperation {
    pub fn is_synchronous(&self) -> bool {
        matches!(self.kind, ReadKind::Performed(_) | ReadKind::Deferred)
    }
}

impl BufferManager<'_, '_> {
    /// `GetAdditionalPinLimit`, for a backend whose share of shared buffers is `pin_limit`.
    #[inline]
    pub fn additional_pin_limit(&self, pin_limit: u32) -> u32 {
        pin_limit.saturating_sub(self.pins_held().max(CHEAP_PINS))
    }

    /// `BufferGetBlockNumber`.
    pub fn block_of(&self, buffer: Buffer) -> Block {
        self.backend.process.world().buffers.block_of(buffer)
    }

    /// The page has been read.
    pub fn is_valid(&self, buffer: Buffer) -> bool {
        self.status(buffer) == Status::Valid
    }

    /// `RelationGetNumberOfBlocks`.
    pub fn heap_blocks(&self) -> u64 {
        self.table.heap_blocks
    }

    /// `pgaio_enter_batchmode`.
    #[inline]
    pub fn enter_batch_mode(&mut self) {
        self.backend.in_batch_mode = true;
    }

    /// `pgaio_exit_batchmode`.
    pub fn exit_batch_mode(&mut self) -> Result<(), Halt> {
        self.backend.in_batch_mode = false;
        self.submit_staged()
    }

    /// `StartReadBuffers`: deals with one hit, or starts one read of at most `wanted` heap blocks from `first` on.
    ///
    /// `buffers` comes with the pins that an earlier call has forwarded, and gains the new ones. The hit or the read
    /// takes those at its front, and the caller must forward any others.
    #[inline(always)]
    pub fn start_read_buffers(
        mut self,
        buffers: &mut Vec<Buffer>,
        first: Block,
        wanted: u32,
        flags: &mut impl ReadFlags,
    ) -> Result<Option<ReadOperation>, Halt> {
        if buffers.is_empty() {
            buffers.push(self.pin(Relation::Heap, first)?);
        }
        let first_buffer = buffers[0];
        let is_sync = self.backend.postgres.io_method == IoMethod::Sync;
        let mut status = self.status(first_buffer);
        if status != Status::Valid {
            if wanted > 1 {
                self.pin_following(buffers, first, wanted);
                // Under `sync` the server does not look again before it waits.
                if self.table.lost_races.is_some() && !is_sync {
                    self.lose_races(buffers);
                    status = self.status(first_buffer);
                }
            }
            if !is_sync && self.backend.lacks_handle() {
                self.wait_for_handle()?;
                status = self.status(first_buffer);
            }
        }
        match status {
            Status::Valid => {}
            Status::Reading(_) if !is_sync => match flags.in_flight(self.backend) {
                InFlight::Wait => _ = self.wait_for_buffer(first_buffer, |_| Wait::Hidden)?,
                InFlight::Attach => {
                    return Ok(Some(ReadOperation { first, blocks: 1, kind: ReadKind::Attached, first_buffer }));
                }
            },
            // Under `sync` nothing is under way before the consumer arrives, so a repeat is a second read.
            Status::Reading(_) | Status::Invalid => {
                let started = match buffers.len() {
                    // Most reads have one block. Saying so lets the compiler drop the loops for them.
                    1 => self.start_read(&[first_buffer], first, 1, flags),
                    _ => self.start_read(buffers, first, wanted, flags),
                };
                return started.map(Some);
            }
        }
        self.note(Observation::Hit(Relation::Heap));
        Ok(None)
    }

    /// Pins the blocks after the first, up to and including a cached one, or to the end of the file's segment.
    #[inline(never)]
    fn pin_following(&mut self, buffers: &mut Vec<Buffer>, first: Block, wanted: u32) {
        for offset in 1..wanted as usize {
            let block = first + offset as u32;
            if offset == buffers.len() && !block.is_multiple_of(SEGMENT_BLOCKS) {
                buffers.extend(self.try_pin(Relation::Heap, block));
            }
            if buffers.get(offset).is_none_or(|buffer| self.status(*buffer) == Status::Valid) {
                break;
            }
        }
    }

    /// A real backend can be overtaken between any two steps, and ours only where it waits. This makes up for that.
    #[cold]
    fn lose_races(&mut self, buffers: &[Buffer]) {
        for &buffer in buffers {
            let is_lost =
                self.table.lost_races.is_some_and(|(share, seed)| seed.unit(self.block_of(buffer).into()) < share);
            if is_lost && self.status(buffer) == Status::Invalid {
                self.backend.process.buffers().make_valid(buffer);
            }
        }
    }

    /// `AsyncReadBuffers`, or what `io_method = sync` does in its place.
    #[inline(always)]
    fn start_read(
        &mut self,
        buffers: &[Buffer],
        first: Block,
        wanted: u32,
        flags: &mut impl ReadFlags,
    ) -> Result<ReadOperation, Halt> {
        let first_buffer = buffers[0];
        let mode = flags.mode(self.backend);
        let defers = self.backend.postgres.io_method == IoMethod::Sync
            && (mode != ReadMode::AtOnce || self.status(first_buffer) != Status::Invalid);
        let joins = |buffer: &&Buffer| match self.status(**buffer) {
            Status::Invalid => true,
            Status::Reading(_) => defers,
            Status::Valid => false,
        };
        let following = buffers[1..].iter().take(wanted as usize - 1).take_while(joins).count();
        let extent = self.extent(Relation::Heap, first, 1 + following as u32);
        if buffers.len() > 1 + following {
            self.note(Observation::Forwarded);
        }
        let kind = if defers {
            if flags.issues_advice() {
                self.advise(extent)?;
            }
            ReadKind::Deferred
        } else {
            let buffers = &buffers[..=following];
            self.note_read_ahead(buffers);
            match mode {
                ReadMode::Asynchronous => self.hand_over(extent, buffers, flags.offloads_large_reads())?,
                ReadMode::Synchronous | ReadMode::AtOnce => ReadKind::Performed(self.read_at_once(extent, buffers)?),
            }
        };
        Ok(ReadOperation { first, blocks: extent.blocks, kind, first_buffer })
    }

    #[inline(always)]
    fn hand_over(&mut self, extent: Extent, buffers: &[Buffer], offloads_large_reads: bool) -> Result<ReadKind, Halt> {
        self.stage(extent, buffers, offloads_large_reads);
        if !self.backend.in_batch_mode {
            let began = self.backend.now();
            self.submit_staged()?;
            self.note(Observation::IoTime(self.backend.now() - began));
        } else if self.backend.staged_reads() == BATCH_READS {
            self.submit_staged()?;
        }
        Ok(ReadKind::Asynchronous)
    }

    /// Marks pages as read by a stream, so that they count as wasted unless a scan uses them.
    #[inline]
    fn note_read_ahead(&mut self, buffers: &[Buffer]) {
        let scan = self.backend.process.scan;
        self.backend.process.buffers().note_read_ahead(scan, buffers);
    }

    /// `WaitReadBuffers`. Answers whether the backend had to wait, or performed the read itself. `held_back_by` says
    /// what kept the stream from starting it sooner.
    #[inline(always)]
    pub fn wait_read_buffers(
        &mut self,
        read: &ReadOperation,
        held_back_by: impl FnOnce() -> Limit,
    ) -> Result<bool, Halt> {
        let began = self.backend.now();
        let waited = match read.kind {
            ReadKind::Performed(took) => {
                self.backend.last_read_time = took;
                return Ok(true);
            }
            ReadKind::Deferred => self.read_deferred(read).map(|()| true)?,
            ReadKind::Asynchronous | ReadKind::Attached => {
                let waited = self.status(read.first_buffer) != Status::Valid
                    && self.wait_for_buffer(
                        read.first_buffer,
                        #[inline(always)]
                        |below| Wait::Heap(held_back_by().or_queue(below)),
                    )?;
                if waited {
                    self.note(Observation::Stalls(1));
                    self.note(Observation::IoTime(self.backend.now() - began));
                }
                if read.kind == ReadKind::Attached {
                    self.note(Observation::Hit(Relation::Heap));
                }
                waited
            }
        };
        self.backend.last_read_time = self.backend.now() - began;
        Ok(waited)
    }

    /// `pgaio_wref_check_done`.
    pub fn has_read_ended(&mut self, read: &ReadOperation) -> Result<bool, Halt> {
        self.backend.process.catch_up()?;
        Ok(self.is_valid(read.first_buffer))
    }

    /// `AbandonReadBuffers`. A running read owns its buffers, so it goes on without the stream.
    pub fn abandon_read_buffers(&mut self, read: &ReadOperation) {
        self.backend.last_read_time = if let ReadKind::Performed(took) = read.kind { took } else { Nanos::ZERO };
    }

    /// Blocks that have been read meanwhile are hits, and each stretch of the others is one read.
    #[inline(never)]
    fn read_deferred(&mut self, read: &ReadOperation) -> Result<(), Halt> {
        let end = read.first + read.blocks;
        let mut next = read.first;
        while next < end {
            let buffers = (next..end).map(|block| self.pinned_buffer(block));
            let invalid: SmallVec<[Buffer; 16]> =
                buffers.take_while(|buffer| self.status(*buffer) == Status::Invalid).collect();
            let blocks = invalid.len() as u32;
            if blocks > 0 {
                self.note_read_ahead(&invalid);
                self.read_at_once(self.extent(Relation::Heap, next, blocks), &invalid)?;
            } else {
                let buffer = self.pinned_buffer(next);
                if self.status(buffer) != Status::Valid {
                    self.wait_for_other_read(buffer, Relation::Heap)?;
                }
                self.note(Observation::Hit(Relation::Heap));
            }
            next += blocks.max(1);
        }
        Ok(())
    }

    fn pinned_buffer(&self, block: Block) -> Buffer {
        self.busy_buffer(block).expect("a stream keeps a read's buffers pinned")
    }

    /// The buffer of a heap block that somebody has pinned or is reading.
    pub fn busy_buffer(&self, block: Block) -> Option<Buffer> {
        self.backend.process.world().buffers.buffer_of(Tag::new(self.table.id, Relation::Heap, block))
    }
}
