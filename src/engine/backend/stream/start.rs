//! The start of one read, or the discovery that none is needed.

use super::{Context, OpenRead, ReadKind, Source, Stream};
use crate::base::units::{Extent, Relation, SEGMENT_BLOCKS};
use crate::engine::backend::Backend;
use crate::engine::clock::Wait;
use crate::engine::config::IoMethod;
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status};
use crate::policy::InFlight;
use crate::policy::view::CHEAP_PINS;

/// Batch mode submits its reads once this many have gathered.
const BATCH_READS: usize = 32;

impl Stream {
    /// Starts the front of the pending read. Answers false if the backend is short of pins.
    pub(super) async fn start_pending(&mut self, cx: &mut Context<'_, impl Source>) -> bool {
        let wanted = self.allowed_blocks(&cx.backend);
        if wanted < self.state.pending && self.state.queued > 0 {
            return false;
        }
        if self.descending.is_pending {
            Box::pin(self.start_descending_run(cx, wanted)).await;
        } else {
            self.start_piece(cx, wanted.max(1)).await;
        }
        true
    }

    /// The pending blocks that the backend's share of pins allows. A shortage lowers the distance.
    pub(super) fn allowed_blocks(&mut self, backend: &Backend) -> u32 {
        let state = &mut self.state;
        let spare = self.options.pin_share.saturating_sub(backend.pins_held().max(CHEAP_PINS));
        let allowance = spare.saturating_add(self.forwarded.len() as u32);
        if allowance >= state.pending {
            return state.pending;
        }
        if !state.stopped {
            state.distance = state.distance.min(state.queued + allowance).max(1);
        }
        allowance
    }

    /// `StartReadBuffers`: deals with one hit, or one read of at most `wanted` blocks.
    pub(super) async fn start_piece(&mut self, cx: &mut Context<'_, impl Source>, wanted: u32) {
        let advises = self.advice.as_mut().is_some_and(|advice| advice.is_due(&self.state));
        let is_sync = cx.backend.postgres.io_method == IoMethod::Sync;
        let first = match self.forwarded.pop_front() {
            Some(buffer) => buffer,
            None => cx.backend.pin(Relation::Heap, self.state.pending_first).await,
        };
        let mut status = cx.backend.status(first);
        if status != Status::Valid {
            self.pin_following(&mut cx.backend, wanted);
            if !is_sync && cx.backend.lacks_handle() {
                Box::pin(cx.backend.wait_for_handle()).await;
                status = cx.backend.status(first);
            }
        }
        match status {
            Status::Valid => {}
            Status::Reading(_) if !is_sync => match cx.ask(&self.state, |policy, view| policy.in_flight(view)) {
                InFlight::Wait => _ = Box::pin(cx.backend.wait_for_buffer(first, |_| Wait::Hidden)).await,
                InFlight::Attach => {
                    let read = self.queue_read(first, 1, ReadKind::Attached);
                    return self.note_open(cx, read);
                }
            },
            // Under `sync` nothing is under way before the consumer arrives, so a repeat is a second read.
            _ => return self.open_read(cx, first, wanted, advises).await,
        }
        self.enqueue(first);
        cx.backend.note(Observation::Hit(Relation::Heap));
        self.update_distance(cx, |policy, view| policy.hooks.on_hit(view));
    }

    /// Pins the blocks after the first, up to and including a cached one, or to the end of the file's segment.
    fn pin_following(&mut self, backend: &mut Backend, wanted: u32) {
        for (place, block) in (self.state.pending_first + 1..self.state.pending_first + wanted).enumerate() {
            if place == self.forwarded.len() && !block.is_multiple_of(SEGMENT_BLOCKS) {
                self.forwarded.extend(backend.try_pin(Relation::Heap, block));
            }
            if self.forwarded.get(place).is_none_or(|buffer| backend.status(*buffer) == Status::Valid) {
                break;
            }
        }
    }

    async fn open_read(&mut self, cx: &mut Context<'_, impl Source>, first: Buffer, wanted: u32, advises: bool) {
        let postgres = cx.backend.postgres;
        let in_backend = cx.ask(&self.state, |policy, view| policy.hooks.read_in_backend(view));
        // Under `sync` even the fast path only advises, and reads in the next call.
        let defers = postgres.io_method == IoMethod::Sync
            && (!in_backend || self.state.fast_path || cx.backend.status(first) != Status::Invalid);
        let backend = &mut cx.backend;
        let joins = |buffer: &&Buffer| match backend.status(**buffer) {
            Status::Invalid => true,
            Status::Reading(_) => defers,
            Status::Valid => false,
        };
        let blocks = 1 + self.forwarded.iter().take(wanted as usize - 1).take_while(joins).count() as u32;
        let extent = backend.extent(Relation::Heap, self.state.pending_first, blocks);
        let mut read = self.queue_read(first, blocks, ReadKind::Deferred);
        if !self.forwarded.is_empty() {
            backend.note(Observation::Forwarded);
        }
        if defers {
            self.advice.iter_mut().for_each(|advice| advice.note_started(extent));
            if advises {
                backend.advise(extent).await;
            }
        } else if in_backend || postgres.effective_io_concurrency == 0 {
            self.note_read_ahead(backend, read.position, extent);
            read.kind = ReadKind::Performed(Box::pin(backend.read_in_backend(extent)).await);
        } else {
            self.note_read_ahead(backend, read.position, extent);
            backend.stage(extent, cx.policy.rules.offload_large_reads);
            if !self.options.batch_mode || backend.staged.len() == BATCH_READS {
                let began = backend.clock.now();
                backend.submit_staged().await;
                if !self.options.batch_mode {
                    backend.note(Observation::IoTime(backend.clock.now() - began));
                }
            }
            read.kind = ReadKind::Asynchronous;
        }
        self.note_open(cx, read);
    }

    /// Marks queued blocks as read by the stream, so that any that the consumer never uses count as wasted.
    pub(super) fn note_read_ahead(&self, backend: &Backend, position: u64, extent: Extent) {
        let (buffers, first) = (&mut backend.world().buffers, (position - self.front_position) as usize);
        (first..first + extent.blocks as usize)
            .for_each(|place| buffers.note_read_ahead(backend.id, self.queue[place]));
    }

    fn enqueue(&mut self, buffer: Buffer) {
        self.queue.push_back(buffer);
        self.state.queued += 1;
        self.state.pending_first += 1;
        self.state.pending -= 1;
    }

    /// Moves a read's blocks from the pending read to the queue.
    fn queue_read(&mut self, first: Buffer, blocks: u32, kind: ReadKind) -> OpenRead {
        let position = self.front_position + self.queue.len() as u64;
        let read = OpenRead { position, first: self.state.pending_first, blocks, kind };
        self.enqueue(first);
        for _ in 1..blocks {
            let buffer = self.forwarded.pop_front().expect("a read's blocks are pinned");
            self.enqueue(buffer);
        }
        read
    }

    fn note_open(&mut self, cx: &mut Context<impl Source>, read: OpenRead) {
        self.reads.push_back(read);
        self.state.open += 1;
        cx.backend.note(Observation::ReadOpened { blocks: read.blocks, open: self.state.open });
        cx.ask(&self.state, |policy, view| policy.hooks.on_read_started(view, read.describe(false)));
    }
}
