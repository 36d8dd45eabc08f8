//! The rule keys: ready-made answers to the decisions that are not look-ahead, as the index prefetching patch has
//! given them. A built-in policy presets some, and a scenario may override any.

mod in_flight;
mod lifetime;
mod queue_full;
mod yielding;

pub use in_flight::InFlight;
pub use lifetime::{Start, gives_up};
pub use queue_full::QueueFull;
pub use yielding::YieldRule;

use crate::base::limits;
use crate::base::settings::{Kind, choice, settings};

choice! {
    pub enum OnReset {
        Wait = "wait",
        Abandon = "abandon",
    }
}

settings! {
    #[derive(Copy)]
    pub struct Rules with defaults, overridden by RuleOverrides {
        /// When an index scan creates its stream. Other scans have theirs from the start, unless this is "never".
        /// With "table-scans" only they have one, as in every release.
        start: Start = "second-batch";
        /// The stream's first distance, in place of the policy's own. A reset does not return to it.
        start_distance: Option<u32>, Kind::Count(1, limits::DISTANCE as u64);
        /// No stream is created under a tuple bound of at most this. The patch has used 10 and 20.
        bound_veto: u64 = "0", Kind::Count(0, 1_000_000_000);
        /// Drop the stream if, after 21 batches, look-ahead is still fewer than 7 entries ahead.
        give_up: bool = "false";
        /// Keep the distance within 1 + `ramp` × the blocks consumed from the stream. It imitates a slow start that was tried in the thread.
        ramp: Option<f64>, Kind::Number(0.0, limits::DISTANCE as f64);
        /// What a full batch queue does.
        queue_full: QueueFull = "pause";
        /// Pause when one request for a block would load a second leaf.
        throttle: bool = "false";
        /// When to yield. Both rules are our reconstructions; the patch's own trigger was not found.
        yield_rule: YieldRule = "never";
        /// For "v10", the batches ahead at which it yields. For "v11", the batches that are spared at the start.
        yield_batches: u32 = "2", Kind::Count(0, 1_000_000);
        /// What look-ahead does about a block that is already being read.
        in_flight: InFlight = "wait";
        /// Look-ahead passes over a block that is among this many that it gave last; the scan looks it up itself.
        recent_blocks: u32 = "0", Kind::Count(0, 1024);
        /// Under buffered io_uring, kernel threads take reads of 4 blocks or more, and the fifth in flight, as in 19.
        offload_large_reads: bool = "false";
        /// What resetting or closing the stream does about its open reads.
        on_reset: OnReset = "wait";
        /// Combine descending neighbours into one read too: a proposal of July 2026 that is in no release.
        combine_backward: bool = "false";
        /// Index leaves to read ahead, from their parent's downlinks. No server has this, so nothing validates it.
        leaf_distance: u32 = "0", Kind::Count(0, 1024);
    }
}
