//! What a policy can see: no more than a real backend knows.

use std::time::Duration;

use crate::base::error::Error;
use crate::base::settings::choice;
use crate::base::units::{Block, Nanos, TableId};

/// A backend finds its first pins in a small array, and any more in a hash table.
pub const CHEAP_PINS: u32 = 8;

/// The stream's own variables, under their names in `read_stream.c`. The limits are set even while there is no stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamState {
    /// Version 18 calls it `distance`.
    pub readahead_distance: u32,
    /// The blocks in the queue. Forwarded pins are not among them.
    pub pinned_buffers: u32,
    pub pending_read_nblocks: u32,
    pub pending_read_blocknum: Block,
    /// Reads that the consumer has not reached, complete or not.
    pub ios_in_progress: u32,
    /// The server shows this as a distance of 0, and saves the distance elsewhere.
    pub stopped: bool,
    pub fast_path: bool,
    pub sequential: bool,
    /// Blocks given to the consumer since the stream was created or reset.
    pub delivered: u64,
    pub max_ios: u32,
    pub max_pinned_buffers: u32,
    pub io_combine_limit: u32,
    pub direct_io: bool,
    pub sync_method: bool,
    pub parallel_reads: u32,
}

choice! {
    /// The kind of scan that a stream serves.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum ScanType {
        /// An index scan.
        #[default]
        Index = "index",
        /// An index-only scan.
        IndexOnly = "index-only",
        /// A bitmap heap scan.
        Bitmap = "bitmap",
        /// A sequential scan.
        Sequential = "sequential",
    }
}

choice! {
    /// Why a scan has reset its stream.
    #[non_exhaustive]
    pub enum ResetReason {
        /// A nested loop has moved on to its next outer row.
        Rescan = "rescan",
        /// A merge join has gone back to its mark.
        Restore = "restore",
        /// The batch queue was full.
        QueueFull = "queue-full",
    }
}

/// How far the scan has come since it began or was last rescanned.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanState {
    pub table: TableId,
    pub entries: u64,
    pub switches: u64,
    pub block: Block,
    pub misses: u64,
    pub batch: u64,
    pub batches_ahead: u32,
    pub entries_left_in_batch: u64,
    pub max_batches: u32,
    pub tuple_bound: Option<u64>,
    pub drops: u64,
    pub kind: ScanType,
    /// The latest reset, and what the stream had when it came.
    pub reset_reason: Option<ResetReason>,
    pub discarded_blocks: u32,
    pub discarded_reads: u32,
    pub distance_before_reset: u32,
    pub delivered_before_reset: u64,
    /// Block switches in the whole run, which is how the clairvoyant reference finds its place.
    pub run_switches: u64,
}

impl ScanState {
    pub fn restart(&mut self) {
        *self = Self { entries: 0, switches: 0, misses: 0, batch: 0, ..*self };
    }

    pub fn forget_query(&mut self) {
        let Self { table, kind, max_batches, tuple_bound, run_switches, .. } = *self;
        *self = Self { table, kind, max_batches, tuple_bound, run_switches, ..Self::default() };
    }

    pub fn note_reset(&mut self, reason: ResetReason, stream: &StreamState) {
        self.reset_reason = Some(reason);
        self.discarded_blocks = stream.pinned_buffers + stream.pending_read_nblocks;
        self.discarded_reads = stream.ios_in_progress;
        self.distance_before_reset = stream.readahead_distance;
        self.delivered_before_reset = stream.delivered;
    }

    pub fn is_table_scan(&self) -> bool {
        match self.kind {
            ScanType::Bitmap | ScanType::Sequential => true,
            ScanType::Index | ScanType::IndexOnly => false,
        }
    }
}

/// What costs the backend CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostCall {
    Clock,
    ReadTime,
    Peek,
    /// The policy's own computing, beyond what `cpu.stream_block` covers.
    Operations(u64),
}

/// The backend, as far as a policy may question it. [`View`] pays before it asks.
pub trait Host {
    fn pay_for(&self, call: HostCall);
    fn clock_reading(&self) -> Nanos;
    fn last_read_time(&self) -> Nanos;
    fn is_cached(&self, table: TableId, block: Block) -> bool;
    /// Ends the run with an error.
    fn fail(&self, error: Error);
}

/// A policy's view of the stream and the scan. Counters are free; the clock and the buffer pool cost simulated CPU.
pub struct View<'a> {
    pub(crate) stream: &'a StreamState,
    pub(crate) scan: &'a ScanState,
    pub(crate) host: &'a dyn Host,
}

/// Declares the free counters once, for Rust policies and for scripts.
macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $part:ident.$field:ident;)*) => {
        impl View<'_> {
            $(
                $(#[$doc])*
                #[inline]
                pub fn $name(&self) -> $type {
                    self.$part.$field
                }
            )*
        }

        /// Each counter's name, with a way to read it.
        pub fn counters<T: From<Reading>>() -> Vec<(&'static str, Counter<T>)> {
            vec![$((stringify!($name), |stream, scan| Reading::from(Parts { stream, scan }.$part.$field).into())),*]
        }
    };
}

counters! {
    /// The limit on blocks queued and pending. At least 1, also while the stream is stopped.
    distance: u32 = stream.readahead_distance;
    /// Pinned blocks that the consumer has not taken yet.
    queued: u32 = stream.pinned_buffers;
    /// Blocks in the pending read, collected but not started.
    pending: u32 = stream.pending_read_nblocks;
    /// Reads started that the consumer has not reached yet, complete or not.
    open_reads: u32 = stream.ios_in_progress;
    /// The stream has ended, paused or yielded, and only drains. PostgreSQL shows this as a distance of 0.
    stopped: bool = stream.stopped;
    /// The consumer's current call takes the fast path.
    fast_path: bool = stream.fast_path;
    /// The last block that look-ahead took follows the one before it in the heap.
    sequential: bool = stream.sequential;
    /// Blocks given to the consumer since the stream was created or reset.
    delivered: u64 = stream.delivered;
    /// The limit on open reads, from `effective_io_concurrency`.
    max_ios: u32 = stream.max_ios;
    /// The limit on the distance: `max_pinned_buffers`.
    max_pinned: u32 = stream.max_pinned_buffers;
    /// The most blocks in one read.
    io_combine_limit: u32 = stream.io_combine_limit;
    /// Reads bypass the kernel's cache and its read-ahead.
    direct_io: bool = stream.direct_io;
    /// `io_method` is "sync", so the backend performs each read when the consumer reaches it.
    sync_method: bool = stream.sync_method;
    /// The reads that the server's settings let run while the backend goes on. None under `sync` with direct I/O.
    parallel_reads: u32 = stream.parallel_reads;
    /// Entries consumed since the scan began or was rescanned.
    entries: u64 = scan.entries;
    /// Block switches since then, the current one included.
    switches: u64 = scan.switches;
    /// The heap block of the latest switch.
    block: u32 = scan.block;
    /// Heap blocks that the scan has read outside any stream since then.
    plain_reads: u64 = scan.misses;
    /// The consumer's batch, counted from 0 since then.
    batch: u64 = scan.batch;
    /// Batches loaded beyond the consumer's.
    batches_ahead: u32 = scan.batches_ahead;
    /// Entries that the consumer has left in its batch.
    entries_left_in_batch: u64 = scan.entries_left_in_batch;
    /// The limit on the batch queue, the consumer's batch included.
    max_batches: u32 = scan.max_batches;
    /// The LIMIT, if the executor has passed it down.
    tuple_bound: Option<u64> = scan.tuple_bound;
    /// The kind of scan.
    scan_kind: ScanType = scan.kind;
    /// Why the stream was last reset, if it has been in this query. It is set before the reset empties the stream.
    reset_reason: Option<ResetReason> = scan.reset_reason;
    /// The blocks, queued or pending, that the last reset threw away.
    discarded_blocks: u32 = scan.discarded_blocks;
    /// The open reads among those.
    discarded_reads: u32 = scan.discarded_reads;
    /// The distance when the last reset came.
    distance_before_reset: u32 = scan.distance_before_reset;
    /// The blocks that the consumer had taken by then, since the reset before it.
    delivered_before_reset: u64 = scan.delivered_before_reset;
}

impl View<'_> {
    /// The time since the run began. Costs `cpu.clock_read`.
    pub fn now(&self) -> Duration {
        self.host.pay_for(HostCall::Clock);
        Duration::from_nanos(self.host.clock_reading().0)
    }

    /// How long the backend spent waiting for, or performing, the read that `on_read` or `on_plain_read` reports.
    /// Costs two clock readings.
    pub fn read_time(&self) -> Duration {
        self.host.pay_for(HostCall::ReadTime);
        Duration::from_nanos(self.host.last_read_time().0)
    }

    /// Pays for the policy's own computing, at `cpu.policy_operation` each. Rules as light as version 19's are covered
    /// by `cpu.stream_block`, and need not call this. A script's operations are counted for it.
    pub fn charge(&self, operations: u64) {
        self.host.pay_for(HostCall::Operations(operations.min(u32::MAX.into())));
    }

    /// Is there a pending read whose first block is in shared buffers? Costs `cpu.peek`.
    pub fn pending_is_cached(&self) -> bool {
        self.host.pay_for(HostCall::Peek);
        self.peek_at_pending()
    }

    pub(crate) fn peek_at_pending(&self) -> bool {
        self.stream.pending_read_nblocks > 0 && self.host.is_cached(self.scan.table, self.stream.pending_read_blocknum)
    }
}

pub type Counter<T> = fn(&StreamState, &ScanState) -> T;

struct Parts<'a> {
    stream: &'a StreamState,
    scan: &'a ScanState,
}

pub enum Reading {
    Count(Option<u64>),
    Flag(bool),
    Word(&'static str),
}

impl From<ScanType> for Reading {
    fn from(kind: ScanType) -> Self {
        Self::Word(kind.word())
    }
}

impl From<Option<ResetReason>> for Reading {
    fn from(reason: Option<ResetReason>) -> Self {
        reason.map_or(Self::Count(None), |reason| Self::Word(reason.word()))
    }
}

impl From<bool> for Reading {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<u32> for Reading {
    fn from(count: u32) -> Self {
        Self::Count(Some(count.into()))
    }
}

impl From<u64> for Reading {
    fn from(count: u64) -> Self {
        Self::Count(Some(count))
    }
}

impl From<Option<u64>> for Reading {
    fn from(count: Option<u64>) -> Self {
        Self::Count(count)
    }
}
