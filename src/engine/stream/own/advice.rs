//! When `io_method = sync` tells the kernel of a read in advance. A sequential stretch soon gets no advice, and is
//! left to the kernel's own read-ahead.

use crate::base::units::Block;
use crate::policy::view::StreamState;

/// Both positions are kept across a reset.
#[derive(Default)]
pub struct Advice {
    /// The block after the last read.
    seq_blocknum: Option<Block>,
    /// Where the current sequential stretch began, until the consumer gets there.
    seq_until_processed: Option<Block>,
}

impl Advice {
    /// Whether the read that is about to start gets advice. It must be called for hits as well.
    pub fn is_due(&mut self, stream: &StreamState) -> bool {
        if stream.fast_path {
            true
        } else if self.seq_blocknum == Some(stream.pending_read_blocknum) {
            self.seq_until_processed.is_some()
        } else {
            self.seq_until_processed = Some(stream.pending_read_blocknum);
            stream.pinned_buffers > 0
        }
    }

    pub fn note_started(&mut self, block_after: Block) {
        self.seq_blocknum = Some(block_after);
    }

    pub fn note_finished(&mut self, first: Block) {
        self.seq_until_processed.take_if(|origin| *origin == first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequential_stretch_gets_advice_until_the_consumer_reaches_its_start() {
        let at = |pending_first, queued| StreamState {
            pending_read_blocknum: pending_first,
            pinned_buffers: queued,
            ..StreamState::default()
        };
        let mut advice = Advice::default();
        assert!(!advice.is_due(&at(10, 0)), "the consumer is about to read this block itself");
        advice.note_started(11);
        assert!(advice.is_due(&at(11, 1)));
        advice.note_started(13);
        advice.note_finished(10);
        assert!(!advice.is_due(&at(13, 2)));
        assert!(advice.is_due(&at(50, 2)));
    }
}
