//! `combine_backward`: Nazir Bilal Yavuz's proposal of July 2026, which is in no release.
//!
//! Descending neighbours gather in the pending read too. Such a run is read upward like any other, in as many pieces
//! as it takes, and handed to the consumer from its highest block down.

use super::{Context, Source, Stream};
use crate::base::ring::Ring;
use crate::base::units::Block;
use crate::engine::backend::Halt;

#[derive(Default)]
pub struct DescendingRuns {
    /// The pending read is a descending run.
    pub is_pending: bool,
    /// The position and length of each run in the queue.
    queued: Ring<(usize, u32)>,
    /// The blocks that are left of the run at the queue's front.
    blocks_to_hand_out: u32,
}

impl DescendingRuns {
    pub fn begins_at(&self, position: usize) -> bool {
        self.queued.front().is_some_and(|(first, _)| *first == position)
    }

    /// Answers false while more of a run is to come. Until then it all counts as queued, and there is no look-ahead.
    pub fn hand_out(&mut self) -> bool {
        if self.blocks_to_hand_out == 0 {
            return true;
        }
        self.blocks_to_hand_out -= 1;
        self.blocks_to_hand_out == 0
    }
}

impl Stream {
    /// A run's second block settles its direction.
    #[inline(never)]
    pub(super) fn extend_downward(&mut self, block: Block) -> bool {
        let state = &mut self.state;
        let may_descend =
            (state.pending_read_nblocks == 1 || self.descending.is_pending) && self.forwarded_buffers.is_empty();
        let descends = may_descend && block + 1 == state.pending_read_blocknum;
        if descends {
            state.pending_read_blocknum = block;
            state.pending_read_nblocks += 1;
            self.descending.is_pending = true;
        }
        descends
    }

    /// Starts every piece, whatever the limits on reads and pins.
    #[cold]
    pub(super) fn start_descending_run(&mut self, cx: &mut Context<impl Source>, mut allowed: u32) -> Result<(), Halt> {
        self.descending.is_pending = false;
        self.descending.queued.push_back((self.buffers.end_position(), self.state.pending_read_nblocks));
        while self.state.pending_read_nblocks > 0 {
            if self.state.ios_in_progress == self.state.max_ios {
                // This finish must not move the distances, which is what a policy expects of a stopped stream.
                let was_stopped = std::mem::replace(&mut self.state.stopped, true);
                self.finish_oldest_read(cx)?;
                self.state.stopped = was_stopped;
            }
            self.start_piece(cx, allowed.clamp(1, self.state.pending_read_nblocks))?;
            allowed = self.allowed_blocks(cx);
        }
        Ok(())
    }

    #[cold]
    pub(super) fn reach_descending_run(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        let Some((first, blocks)) = self.descending.queued.pop_front() else { return Ok(()) };
        while self.ios.front().is_some_and(|read| read.buffer_index < first + blocks as usize) {
            self.finish_oldest_read(cx)?;
        }
        let last = first + blocks as usize - 1;
        for offset in 0..blocks as usize / 2 {
            let low = self.buffers[first + offset];
            self.buffers[first + offset] = std::mem::replace(&mut self.buffers[last - offset], low);
        }
        self.descending.blocks_to_hand_out = blocks;
        Ok(())
    }
}
