//! What holds whenever the stream hands a block to its consumer. Tests check it at every block, and a release build
//! checks nothing here, like a server without assertions.

use super::{Context, Source, Stream};

impl Stream {
    #[inline(always)]
    pub(super) fn check_invariants(&self, cx: &Context<impl Source>) {
        // A descending run is started whatever the limits, and counts as queued until its last block is handed out.
        if cfg!(debug_assertions) && !cx.rules().combine_backward {
            self.check_queue();
            self.check_pins();
        }
    }

    fn check_queue(&self) {
        let state = &self.state;
        // The policy decides by the counts, and the consumer takes from the rings.
        assert_eq!(state.pinned_buffers as usize, self.buffers.len());
        assert_eq!(state.ios_in_progress as usize, self.ios.len());

        // The server has `max_ios` slots for reads, and each read has at least one block in the queue.
        assert!(state.ios_in_progress <= state.max_ios);
        assert!(state.ios_in_progress <= state.pinned_buffers);

        // A read that lay behind the consumer would have had its blocks handed out before anybody waited for them.
        let queue = self.buffers.front_position()..self.buffers.end_position();
        assert!(self.ios.front().is_none_or(|oldest| queue.contains(&oldest.buffer_index)));

        // One system call takes the whole pending read.
        assert!(state.pending_read_nblocks <= state.io_combine_limit);
    }

    fn check_pins(&self) {
        let state = &self.state;
        // Each pending block will need a pin, so starting the pending read can never exceed the limit.
        assert!(state.pinned_buffers + state.pending_read_nblocks <= state.max_pinned_buffers);

        // Forwarded pins belong to the first pending blocks. Only starting those blocks brings them into the queue,
        // so any other would leak.
        assert!(self.forwarded_buffers.len() <= state.pending_read_nblocks as usize);

        // With no distance a running stream would never ask for another block.
        assert!(state.readahead_distance >= 1);
    }
}
