//! The events of a run, and their totals.

use crate::base::units::{Extent, Nanos, Relation};

#[derive(Clone, Copy)]
pub enum Event {
    Query,
    Rows(u64),
    Hit(Relation),
    /// A read operation, by whoever performs it.
    Read(Extent),
    /// Time that EXPLAIN would count as I/O.
    IoTime(Nanos),
    Stall,
    StreamCreated {
        max_pinned: u32,
    },
    /// The consumer asks the stream for a block. The distance is 0 if the stream is stopped.
    Call {
        distance: u32,
    },
    /// Look-ahead asks for a block.
    BlockRequested {
        distance: u32,
    },
    /// Entries that look-ahead passed over.
    Skipped(u32),
    Unget,
    Forwarded,
    Advice,
    ReadOpened {
        blocks: u32,
        open: u32,
    },
    ReadReached {
        waited: bool,
    },
    /// The stream hands over a block, which `queued` includes.
    Delivered {
        queued: u32,
    },
    ReadAhead {
        blocks: u32,
    },
    ReadAheadUsed,
    Reset {
        calls: u64,
    },
    Pause,
    Yield,
    BatchesHeld(u32),
    LeavesDropped(u32),
}

/// A sum and the number of its terms.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    sum: u64,
    pub samples: u64,
}

impl Mean {
    #[inline]
    fn add(&mut self, value: u32) {
        self.sum += u64::from(value);
        self.samples += 1;
    }

    pub fn value(&self) -> f64 {
        self.sum as f64 / self.samples.max(1) as f64
    }
}

/// The pairs are indexed by [`Relation`].
#[derive(Default)]
pub struct Counters {
    pub queries: u64,
    pub rows: u64,
    pub hits: [u64; 2],
    pub reads: [u64; 2],
    pub blocks_read: [u64; 2],
    pub io_time: Nanos,
    pub stalls: u64,
    pub streams: u64,
    pub capacity: u32,
    pub call_distance: Mean,
    pub drained_calls: u64,
    pub lookahead_distance: Mean,
    pub histogram: [u64; 16],
    pub skipped: u64,
    pub ungets: u64,
    pub forwarded: u64,
    pub advice_calls: u64,
    pub stream_read_blocks: Mean,
    pub open_reads: Mean,
    pub stream_waits: u64,
    pub pinned: Mean,
    pub max_pinned: u32,
    pub unused_blocks: u64,
    pub resets: u64,
    pub pauses: u64,
    pub yields: u64,
    pub max_batches: u32,
    pub dropped_leaves: u64,
}

impl Counters {
    #[inline(always)]
    pub fn count(&mut self, event: Event) {
        match event {
            Event::Query => self.queries += 1,
            Event::Rows(rows) => self.rows += rows,
            Event::Hit(relation) => self.hits[relation as usize] += 1,
            Event::Read(extent) => {
                self.reads[extent.relation as usize] += 1;
                self.blocks_read[extent.relation as usize] += u64::from(extent.blocks);
            }
            Event::IoTime(time) => self.io_time += time,
            Event::Stall => self.stalls += 1,
            Event::StreamCreated { max_pinned } => (self.streams, self.capacity) = (self.streams + 1, max_pinned),
            Event::Call { distance: 0 } => self.drained_calls += 1,
            Event::Call { distance } => self.call_distance.add(distance),
            Event::BlockRequested { distance } => {
                self.lookahead_distance.add(distance);
                self.histogram[(distance | 1).ilog2() as usize % 16] += 1;
            }
            Event::Skipped(entries) => self.skipped += u64::from(entries),
            Event::Unget => self.ungets += 1,
            Event::Forwarded => self.forwarded += 1,
            Event::Advice => self.advice_calls += 1,
            Event::ReadOpened { blocks, open } => {
                self.stream_read_blocks.add(blocks);
                self.open_reads.add(open);
            }
            Event::ReadReached { waited } => self.stream_waits += u64::from(waited),
            Event::Delivered { queued } => {
                self.pinned.add(queued);
                self.max_pinned = self.max_pinned.max(queued);
            }
            Event::ReadAhead { blocks } => self.unused_blocks += u64::from(blocks),
            Event::ReadAheadUsed => self.unused_blocks -= 1,
            Event::Reset { calls } => (self.resets, self.drained_calls) = (self.resets + 1, self.drained_calls + calls),
            Event::Pause => self.pauses += 1,
            Event::Yield => self.yields += 1,
            Event::BatchesHeld(batches) => self.max_batches = self.max_batches.max(batches),
            Event::LeavesDropped(leaves) => self.dropped_leaves += u64::from(leaves),
        }
    }
}
