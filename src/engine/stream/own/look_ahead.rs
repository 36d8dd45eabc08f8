//! Takes blocks from the source, gathers neighbours, and decides when to start them.

use super::{Context, Next, Source, Stream};
use crate::base::units::Block;
use crate::engine::backend::Halt;
use crate::engine::observe::Observation;

impl Stream {
    #[inline(always)]
    pub(super) fn look_ahead(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        let batch_mode = self.options.batch_mode && !self.state.fast_path;
        if batch_mode {
            cx.buffer_manager().enter_batch_mode();
        }
        self.fill_queue(cx)?;
        if batch_mode {
            cx.buffer_manager().exit_batch_mode()?;
        }
        Ok(())
    }

    /// The body of `read_stream_look_ahead`.
    #[inline(always)]
    fn fill_queue(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        while self.should_look_ahead(cx) {
            if self.should_issue_now(cx) {
                if !self.start_pending_read(cx)? {
                    return Ok(());
                }
                continue;
            }

            let Some(block) = self.get_block(cx)? else { break };

            // Can we merge it with the pending read?
            if self.extend_pending_read(cx, block) {
                continue;
            }

            // The pending read must be started before another can be built.
            while self.state.pending_read_nblocks > 0 {
                if !self.start_pending_read(cx)? || self.state.ios_in_progress == self.state.max_ios {
                    self.unget_block(cx, block);
                    return Ok(());
                }
            }

            self.state.pending_read_blocknum = block;
            self.state.pending_read_nblocks = 1;
        }

        // With nothing queued the consumer needs the pending read next, however short it is.
        let can_start = self.state.pending_read_nblocks > 0 && self.state.ios_in_progress < self.state.max_ios;
        if can_start && (self.state.pinned_buffers == 0 || self.should_issue_now(cx)) {
            self.start_pending_read(cx)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn should_look_ahead(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        let ahead = state.pinned_buffers + state.pending_read_nblocks;
        if state.stopped || state.ios_in_progress >= state.max_ios || ahead >= state.max_pinned_buffers {
            return false;
        }
        ahead == 0 || cx.ask(state, |policy, view| policy.hooks.look_further(view))
    }

    #[inline(always)]
    fn should_issue_now(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        if state.pending_read_nblocks == 0 {
            return false;
        }
        let cannot_grow = state.pending_read_nblocks == state.io_combine_limit || state.stopped;
        cannot_grow || cx.ask(state, |policy, view| policy.hooks.send_now(view))
    }

    #[inline(always)]
    fn get_block(&mut self, cx: &mut Context<impl Source>) -> Result<Option<Block>, Halt> {
        cx.note(Observation::BlockRequested { distance: self.state.readahead_distance });
        if self.buffered_blocknum.is_some() {
            return Ok(self.buffered_blocknum.take());
        }
        match cx.next_block(&self.state)? {
            Next::Block(block) => Ok(Some(block)),
            Next::Stop(stop) => {
                self.set_stop(Some(stop));
                Ok(None)
            }
        }
    }

    fn unget_block(&mut self, cx: &mut Context<impl Source>, block: Block) {
        debug_assert!(
            self.buffered_blocknum.is_none(),
            "there is room for one block, so a second would lose the first"
        );
        self.buffered_blocknum = Some(block);
        cx.note(Observation::Unget);
    }

    /// Adds `block` to the pending read if it is a neighbour.
    #[inline(always)]
    fn extend_pending_read(&mut self, cx: &Context<impl Source>, block: Block) -> bool {
        let state = &mut self.state;
        state.sequential = false;
        if block == state.pending_read_blocknum + state.pending_read_nblocks && !self.descending.is_pending {
            state.sequential = true;
            if state.pending_read_nblocks > 0 {
                state.pending_read_nblocks += 1;
                return true;
            }
        }
        cx.rules().combine_backward && self.extend_downward(block)
    }
}
