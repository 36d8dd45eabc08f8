//! What the mechanisms report, and the totals of that.

use enum_map::EnumMap;

use crate::base::units::{Extent, Nanos, Relation};

#[derive(Clone, Copy)]
pub enum Observation {
    Query,
    /// A scan or a rescan begins.
    Loop,
    Rows(u64),
    /// A block switch, with the blocks that look-ahead had taken by then.
    Switch {
        ahead: u32,
    },
    Hit(Relation),
    /// A read operation, by whoever performs it.
    Read(Extent),
    /// Time that EXPLAIN would count as I/O.
    IoTime(Nanos),
    /// Heap reads that the consumer waited for, or that the backend performed.
    Stalls(u32),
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
    Reset {
        calls: u64,
    },
    /// What a server's stream has counted for EXPLAIN (IO) since it last reported.
    StreamStatistics {
        io: IoStats,
        capacity: u32,
    },
    Pause,
    Yield,
    BatchesHeld(u32),
    LeavesDropped(u32),
    LeafPrefetched,
    PrefetchedLeafUsed,
}

/// A sum and the number of its terms.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    sum: u128,
    pub samples: u64,
}

impl Mean {
    pub fn of(sum: u64, samples: u64) -> Self {
        Self { sum: sum.into(), samples }
    }

    fn add(&mut self, value: u32) {
        self.sum += u128::from(value);
        self.samples += 1;
    }

    pub fn value(&self) -> f64 {
        self.sum as f64 / self.samples.max(1) as f64
    }
}

impl std::ops::AddAssign for Mean {
    fn add_assign(&mut self, other: Self) {
        self.sum += other.sum;
        self.samples += other.samples;
    }
}

/// The counters of EXPLAIN (IO), with its `I/O Timings`.
#[derive(Clone, Copy, Default)]
pub struct IoStats {
    pub pinned: Mean,
    pub max_pinned: u32,
    pub read_blocks: Mean,
    pub open_reads: Mean,
    pub waits: u64,
    pub time: Nanos,
}

impl IoStats {
    fn absorb(&mut self, other: &Self) {
        self.pinned += other.pinned;
        self.max_pinned = self.max_pinned.max(other.max_pinned);
        self.read_blocks += other.read_blocks;
        self.open_reads += other.open_reads;
        self.waits += other.waits;
        self.time += other.time;
    }
}

/// What one scan has asked of the device.
#[derive(Clone, Copy, Default)]
pub struct DeviceUse {
    pub requests: u64,
    pub blocks: u64,
    /// The number of its requests at the device, integrated over time; and the same for everybody's.
    pub own_residence: f64,
    pub residence: f64,
}

/// What EXPLAIN would print now.
pub struct ExplainCounters {
    io: IoStats,
    hits: u64,
    blocks_read: u64,
}

#[derive(Default)]
pub struct Counters {
    pub has_opaque_stream: bool,
    pub queries: u64,
    pub loops: u64,
    pub rows: u64,
    pub hits: EnumMap<Relation, u64>,
    pub reads: EnumMap<Relation, u64>,
    pub blocks_read: EnumMap<Relation, u64>,
    pub closing_hits: u64,
    pub closing_blocks_read: u64,
    pub reset_hits: u64,
    pub reset_blocks_read: u64,
    pub stalls: u64,
    pub streams: u64,
    pub capacity: u32,
    pub io: IoStats,
    pub device: DeviceUse,
    pub achieved: Mean,
    pub call_distance: Mean,
    pub drained_calls: u64,
    pub lookahead_distance: Mean,
    pub histogram: [u64; 16],
    pub skipped: u64,
    pub ungets: u64,
    pub forwarded: u64,
    pub advice_calls: u64,
    pub unused_blocks: u64,
    pub evictions: u64,
    pub resets: u64,
    pub pauses: u64,
    pub yields: u64,
    pub max_batches: u32,
    pub dropped_leaves: u64,
    pub prefetched_leaves: u64,
    pub prefetched_leaves_used: u64,
}

impl Counters {
    /// The match disappears only if this is inlined into each caller, which saves 7 to 10% of a run.
    #[inline(always)]
    pub fn record(&mut self, observation: Observation) {
        match observation {
            Observation::Query => self.queries += 1,
            Observation::Loop => self.loops += 1,
            Observation::Rows(rows) => self.rows += rows,
            Observation::Switch { ahead } => self.achieved.add(ahead),
            Observation::Hit(relation) => self.hits[relation] += 1,
            Observation::Read(extent) => {
                self.reads[extent.relation] += 1;
                self.blocks_read[extent.relation] += u64::from(extent.blocks);
            }
            Observation::IoTime(time) => self.io.time += time,
            Observation::Stalls(stalls) => self.stalls += u64::from(stalls),
            Observation::StreamCreated { max_pinned } => {
                self.streams += 1;
                self.capacity = self.capacity.max(max_pinned);
            }
            Observation::Call { distance: 0 } => self.drained_calls += 1,
            Observation::Call { distance } => self.call_distance.add(distance),
            Observation::BlockRequested { distance } => {
                self.lookahead_distance.add(distance);
                self.histogram[(distance | 1).ilog2() as usize % 16] += 1;
            }
            Observation::Skipped(entries) => self.skipped += u64::from(entries),
            Observation::Unget => self.ungets += 1,
            Observation::Forwarded => self.forwarded += 1,
            Observation::Advice => self.advice_calls += 1,
            Observation::ReadOpened { blocks, open } => {
                self.io.read_blocks.add(blocks);
                self.io.open_reads.add(open);
            }
            Observation::ReadReached { waited } => self.io.waits += u64::from(waited),
            Observation::Delivered { queued } => {
                self.io.pinned.add(queued);
                self.io.max_pinned = self.io.max_pinned.max(queued);
            }
            Observation::Reset { calls } => {
                self.resets += 1;
                self.drained_calls += calls;
            }
            Observation::StreamStatistics { io, capacity } => {
                self.io.absorb(&io);
                self.capacity = self.capacity.max(capacity);
            }
            Observation::Pause => self.pauses += 1,
            Observation::Yield => self.yields += 1,
            Observation::BatchesHeld(batches) => self.max_batches = self.max_batches.max(batches),
            Observation::LeavesDropped(leaves) => self.dropped_leaves += u64::from(leaves),
            Observation::LeafPrefetched => self.prefetched_leaves += 1,
            Observation::PrefetchedLeafUsed => self.prefetched_leaves_used += 1,
        }
    }

    pub fn explained(&self, forwarded_hits: u64) -> ExplainCounters {
        let heap = Relation::Heap;
        ExplainCounters { io: self.io, hits: self.hits[heap] + forwarded_hits, blocks_read: self.blocks_read[heap] }
    }

    /// Takes the closing reset out of EXPLAIN's counters again, and notes its part in the totals.
    pub fn after_closing(&mut self, printed: ExplainCounters) {
        let now = self.explained(0);
        self.io = printed.io;
        self.closing_hits += now.hits.saturating_sub(printed.hits);
        self.closing_blocks_read += now.blocks_read - printed.blocks_read;
    }

    /// Notes the part of a rescan's or a restore's reset in the totals. EXPLAIN shows that under the scan's parent.
    pub fn after_reset(&mut self, before: ExplainCounters) {
        let now = self.explained(0);
        self.reset_hits += now.hits.saturating_sub(before.hits);
        self.reset_blocks_read += now.blocks_read - before.blocks_read;
    }

    /// Adds a parallel worker's or another scan's counters as EXPLAIN does: sums, and the largest of each peak.
    pub fn absorb(&mut self, other: &Self) {
        macro_rules! add {
            ($($($field:ident).+),*) => { $(self.$($field).+ += other.$($field).+;)* };
        }
        add!(rows, closing_hits, closing_blocks_read, stalls, streams, achieved, call_distance, drained_calls);
        add!(lookahead_distance, skipped, ungets, forwarded, advice_calls, unused_blocks, evictions, resets, pauses);
        add!(yields, dropped_leaves, prefetched_leaves, prefetched_leaves_used, loops, reset_hits, reset_blocks_read);
        self.io.absorb(&other.io);
        add!(device.requests, device.blocks, device.own_residence);
        for relation in Relation::ALL {
            self.hits[relation] += other.hits[relation];
            self.reads[relation] += other.reads[relation];
            self.blocks_read[relation] += other.blocks_read[relation];
        }
        self.histogram.iter_mut().zip(other.histogram).for_each(|(sum, count)| *sum += count);
        self.capacity = self.capacity.max(other.capacity);
        self.max_batches = self.max_batches.max(other.max_batches);
    }
}
