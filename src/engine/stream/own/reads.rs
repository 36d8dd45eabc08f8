//! The two ends of one read: its start, and its finish when the consumer reaches it.

use super::{Context, InProgressIo, Source, Stream};
use crate::engine::backend::Halt;
use crate::engine::buffer_manager::{ReadKind, ReadOperation};
use crate::engine::observe::Observation;
use crate::engine::stream::context::FixedFlags;
use crate::engine::stream::held_back_by;
use crate::policy::Read;

impl Stream {
    /// Starts as much of the pending read as it can. Answers false if the backend is short of pins.
    #[inline(never)]
    pub(super) fn start_pending_read(&mut self, cx: &mut Context<impl Source>) -> Result<bool, Halt> {
        debug_assert!(self.state.pending_read_nblocks > 0, "there is no read to start");
        let allowed = self.allowed_blocks(cx);
        // Unless there is nothing to give the consumer, a shortage stops look-ahead here.
        if allowed < self.state.pending_read_nblocks && self.state.pinned_buffers > 0 {
            return Ok(false);
        }
        if self.descending.is_pending {
            self.start_descending_run(cx, allowed)?;
        } else {
            self.start_piece(cx, allowed)?;
        }
        Ok(true)
    }

    /// The pending blocks that the backend's share of pins allows. A shortage lowers the distance.
    #[inline]
    pub(super) fn allowed_blocks(&mut self, cx: &mut Context<impl Source>) -> u32 {
        let additional = cx.buffer_manager().additional_pin_limit(self.options.pin_limit);
        let state = &mut self.state;
        if additional >= state.pending_read_nblocks {
            return state.pending_read_nblocks;
        }
        let mut buffer_limit = additional.saturating_add(self.forwarded_buffers.len() as u32);
        if buffer_limit == 0 && state.pinned_buffers == 0 {
            // A stream that holds nothing may always pin one block.
            buffer_limit = 1;
        }
        if buffer_limit >= state.pending_read_nblocks {
            return state.pending_read_nblocks;
        }
        if !state.stopped {
            state.readahead_distance = state.readahead_distance.min(state.pinned_buffers + buffer_limit).max(1);
        }
        buffer_limit
    }

    /// Moves one hit, or one read of at most `wanted` blocks, from the pending read to the queue.
    #[inline(always)]
    pub(super) fn start_piece(&mut self, cx: &mut Context<impl Source>, wanted: u32) -> Result<(), Halt> {
        debug_assert!((1..=self.state.pending_read_nblocks).contains(&wanted), "only pending blocks can be read");
        debug_assert!(self.state.ios_in_progress < self.state.max_ios, "any block may miss, so it needs a free slot");
        let issues_advice = self.advice.as_mut().is_some_and(|advice| advice.is_due(&self.state));
        let flags = FixedFlags { issues_advice, is_synchronous: self.is_synchronous };
        let Some(operation) = cx.start_read_buffers(&self.state, &mut self.forwarded_buffers, wanted, flags)? else {
            self.enqueue(1);
            self.update_distance(cx, |policy, view| policy.hooks.on_hit(view));
            return Ok(());
        };

        // Remember to wait for it before its first block is handed out.
        let counts_as_wait = match operation.kind {
            ReadKind::Asynchronous => false,
            ReadKind::Attached => self.would_read_in_backend(cx),
            ReadKind::Performed(_) | ReadKind::Deferred => true,
        };
        self.ios.push_back(InProgressIo { buffer_index: self.buffers.end_position(), operation, counts_as_wait });
        self.state.ios_in_progress += 1;
        self.enqueue(operation.blocks);
        if let Some(advice) = self.advice.as_mut()
            && operation.kind == ReadKind::Deferred
        {
            advice.note_started(operation.first + operation.blocks);
        }
        cx.note(Observation::ReadOpened { blocks: operation.blocks, open: self.state.ios_in_progress });
        cx.ask(&self.state, |policy, view| policy.hooks.on_read_started(view, describe(&operation, false)));
        Ok(())
    }

    /// The server passes `READ_BUFFERS_SYNCHRONOUSLY` before it knows that the read will only be attached.
    #[cold]
    fn would_read_in_backend(&self, cx: &mut Context<impl Source>) -> bool {
        self.is_synchronous
            || self.state.fast_path && cx.ask(&self.state, |policy, view| policy.hooks.read_in_backend(view))
    }

    /// Queues the first of the pins that the buffer manager has left. The others stay forwarded.
    #[inline(always)]
    fn enqueue(&mut self, blocks: u32) {
        if let [only] = self.forwarded_buffers[..] {
            self.buffers.push_back(only);
            self.forwarded_buffers.clear();
        } else {
            self.forwarded_buffers.drain(..blocks as usize).for_each(|buffer| self.buffers.push_back(buffer));
        }
        self.state.pinned_buffers += blocks;
        self.state.pending_read_blocknum += blocks;
        self.state.pending_read_nblocks -= blocks;
    }

    /// Waits for the oldest open read, or abandons it. The policy hears of it either way.
    #[inline(always)]
    pub(super) fn finish_oldest_read(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        let Some(InProgressIo { operation, counts_as_wait, .. }) = self.ios.pop_front() else { return Ok(()) };
        let slept = if self.is_abandoning {
            cx.buffer_manager().abandon_read_buffers(&operation);
            false
        } else {
            cx.buffer_manager().wait_read_buffers(&operation, || held_back_by(&self.state, self.stop))?
        };
        let waited = slept || counts_as_wait;
        self.state.ios_in_progress -= 1;
        if let Some(advice) = &mut self.advice {
            advice.note_finished(operation.first);
        }
        cx.note(Observation::ReadReached { waited });
        self.update_distance(cx, |policy, view| policy.hooks.on_read(view, describe(&operation, waited)));
        Ok(())
    }
}

fn describe(operation: &ReadOperation, waited: bool) -> Read {
    Read {
        first_block: operation.first,
        blocks: operation.blocks,
        waited,
        in_backend: operation.is_synchronous(),
        attached: operation.kind == ReadKind::Attached,
    }
}
