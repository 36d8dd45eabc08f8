//! What is known of a whole server's run, beyond the usual figures.

use serde::{Deserialize, Serialize};

/// The figures that need a stream's private variables.
pub(super) const PRIVATE: [&str; 6] =
    ["drained_calls", "ungets", "mean_distance", "lookahead_distance", "lookahead_samples", "histogram"];

/// The further figures that cannot be seen from outside a server.
const INTERNAL: [&str; 25] = [
    "resets",
    "pauses",
    "yields",
    "wasted_leaves",
    "io_time_ms",
    "wait_distance_ms",
    "wait_stopped_ms",
    "wait_pins_ms",
    "wait_slots_ms",
    "wait_ending_ms",
    "streams",
    "peak_batches",
    "skipped",
    "forwarded",
    "evictions",
    "achieved_distance",
    "hidden_handles_ms",
    "hidden_workers_ms",
    "hidden_device_ms",
    "closing_hits",
    "closing_blocks_read",
    "loops",
    "reset_hits",
    "reset_blocks_read",
    "lower_bound_ms",
];

/// Those that EXPLAIN (IO) gives. The means are known only if one stream did all the work.
const STREAM_COUNTS: [&str; 3] = ["stream_reads", "stream_waits", "peak_pinned"];
const STREAM_MEANS: [&str; 4] = ["mean_pinned", "pin_capacity", "stream_read_size", "mean_open_reads"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerFigures {
    /// As EXPLAIN prints it without costs. A statement such as VACUUM has none.
    pub plan: Vec<String>,
    /// Of the whole server. Only the top level has them.
    pub unmodelled: Unmodelled,
    pub has_stream_counts: bool,
    pub has_stream_means: bool,
    /// The blocks that the query needs are known.
    pub has_waste: bool,
}

/// I/O that takes no simulated time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unmodelled {
    /// Of tables, indexes and catalogs.
    pub blocks_written: u64,
    pub wal_blocks_written: u64,
    pub syncs: u64,
    /// Written to the temporary files of sorts and hashes, or read from them.
    pub temporary_blocks: u64,
    pub catalog_blocks_read: u64,
}

impl Unmodelled {
    /// Those that a verdict has to take account of. A session soon has the catalogs cached.
    pub fn writes(&self) -> [u64; 4] {
        [self.blocks_written, self.wal_blocks_written, self.syncs, self.temporary_blocks]
    }
}

impl ServerFigures {
    pub(super) fn unknown(&self) -> impl Iterator<Item = &'static str> {
        let unless = |is_known: bool, names: &'static [&'static str]| names.iter().copied().filter(move |_| !is_known);
        (PRIVATE.into_iter().chain(INTERNAL))
            .chain(unless(self.has_stream_counts, &STREAM_COUNTS))
            .chain(unless(self.has_stream_means, &STREAM_MEANS))
            .chain(unless(self.has_waste, &["wasted_heap_blocks"]))
    }
}
