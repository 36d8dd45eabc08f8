//! The figures of one run, under the names that results keep.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::server::PRIVATE;
use super::{Counters, ServerFigures};
use crate::base::units::Nanos;
use crate::base::units::Relation::{Heap, Index, Map};
use crate::engine::clock::{Bottleneck, Limit, Times, Wait, Work};

/// What one run measured. Times are milliseconds of simulated time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct Metrics {
    /// `cpu_ms + heap_wait_ms + hidden_wait_ms + index_wait_ms`.
    pub elapsed_ms: f64,
    /// The backend's own computing.
    pub cpu_ms: f64,
    /// Waits for heap blocks. The `wait_*_ms` figures split it by cause.
    pub heap_wait_ms: f64,
    /// Waits that EXPLAIN omits: inside look-ahead, for a core, or for another process of a parallel scan.
    pub hidden_wait_ms: f64,
    /// Waits for index pages.
    pub index_wait_ms: f64,
    /// Entries consumed.
    pub rows: u64,
    /// Buffer hits on heap pages.
    pub heap_hits: u64,
    /// Heap blocks read.
    pub heap_blocks_read: u64,
    /// Read operations on the heap.
    pub heap_reads: u64,
    /// Buffer hits on index pages, the descent from the root and the visibility map included.
    pub index_hits: u64,
    /// Index pages read.
    pub index_blocks_read: u64,
    /// Times that the consumer had to wait for a heap read, or to perform one itself.
    pub stalls: u64,
    /// Calls made at distance 0, those inside resets included: the "stalls" of July 2025.
    #[serde(deserialize_with = "null_as_default")]
    pub drained_calls: u64,
    /// Resets of the stream, the closing one left out.
    #[serde(deserialize_with = "null_as_default")]
    pub resets: u64,
    /// Pauses for a full batch queue or the throttle.
    #[serde(deserialize_with = "null_as_default")]
    pub pauses: u64,
    /// Yields.
    #[serde(deserialize_with = "null_as_default")]
    pub yields: u64,
    /// Blocks put back because the limit on reads or pins was reached.
    #[serde(deserialize_with = "null_as_default")]
    pub ungets: u64,
    /// The distance limit at the consumer's calls, zeros left out (July 2025).
    #[serde(deserialize_with = "null_as_default")]
    pub mean_distance: f64,
    /// The mean distance limit each time that look-ahead asks for a block (February 2026).
    #[serde(deserialize_with = "null_as_default")]
    pub lookahead_distance: f64,
    /// The number of those samples.
    #[serde(deserialize_with = "null_as_default")]
    pub lookahead_samples: u64,
    /// Element k counts those samples from 2^k up to 2^(k+1).
    #[serde(deserialize_with = "null_as_default")]
    pub histogram: Vec<u64>,
    /// Blocks really queued: the `avg` of EXPLAIN (IO).
    #[serde(deserialize_with = "null_as_default")]
    pub mean_pinned: f64,
    /// Reads at the device, averaged over time: iostat's `aqu-sz`.
    pub mean_queue_depth: f64,
    /// Heap blocks that the stream read and the consumer never used.
    #[serde(deserialize_with = "null_as_default")]
    pub wasted_heap_blocks: u64,
    /// Leaves that look-ahead loaded and that were dropped before the consumer reached them.
    #[serde(deserialize_with = "null_as_default")]
    pub wasted_leaves: u64,
    /// Queries over the elapsed time.
    pub queries_per_second: f64,
    /// What EXPLAIN shows under `I/O Timings`: submitting and waiting, without hidden waits.
    #[serde(deserialize_with = "null_as_default")]
    pub io_time_ms: f64,
    /// The part of `cpu_ms` spent on system calls, hand-offs, copies and checksums.
    pub io_cpu_ms: f64,
    /// The part of `cpu_ms` spent on the stream, on pins beyond 8, and on what the policy asks.
    pub prefetch_cpu_ms: f64,
    /// Heap waits for reads that the backend performed itself.
    pub wait_synchronous_ms: f64,
    /// Heap waits while only the distance held look-ahead back.
    #[serde(deserialize_with = "null_as_default")]
    pub wait_distance_ms: f64,
    /// Heap waits while the stream had paused or yielded, or drained a full batch queue.
    #[serde(deserialize_with = "null_as_default")]
    pub wait_stopped_ms: f64,
    /// Heap waits at the limit on pins.
    #[serde(deserialize_with = "null_as_default")]
    pub wait_pins_ms: f64,
    /// Heap waits at the limit on open reads.
    #[serde(deserialize_with = "null_as_default")]
    pub wait_slots_ms: f64,
    /// Heap waits while every worker was busy.
    pub wait_workers_ms: f64,
    /// Heap waits while reads queued at the device.
    pub wait_device_ms: f64,
    /// Heap waits after look-ahead had reached the end, or while the stream was reset or closed.
    #[serde(deserialize_with = "null_as_default")]
    pub wait_ending_ms: f64,
    /// Streams created.
    #[serde(deserialize_with = "null_as_default")]
    pub streams: u64,
    /// Reads that a stream opened, attached ones included: the `count` of EXPLAIN (IO).
    #[serde(deserialize_with = "null_as_default")]
    pub stream_reads: u64,
    /// Those that were waited for: its `waits`, and the "stalls" of February 2026.
    #[serde(deserialize_with = "null_as_default")]
    pub stream_waits: u64,
    /// Their mean size in blocks: its `size`.
    #[serde(deserialize_with = "null_as_default")]
    pub stream_read_size: f64,
    /// Open reads just after each was opened: its `in-progress`.
    #[serde(deserialize_with = "null_as_default")]
    pub mean_open_reads: f64,
    /// The most blocks queued: its `max`.
    #[serde(deserialize_with = "null_as_default")]
    pub peak_pinned: u32,
    /// The stream's `max_pinned_buffers`: its `capacity`.
    #[serde(deserialize_with = "null_as_default")]
    pub pin_capacity: u32,
    /// The most batches held at once.
    #[serde(deserialize_with = "null_as_default")]
    pub peak_batches: u32,
    /// Entries that look-ahead passed over as repeats or all-visible.
    #[serde(deserialize_with = "null_as_default")]
    pub skipped: u64,
    /// Reads cut short by a block that was cached or being read.
    #[serde(deserialize_with = "null_as_default")]
    pub forwarded: u64,
    /// Advice calls under `sync`.
    pub advice_calls: u64,
    /// Pages evicted from shared buffers.
    #[serde(deserialize_with = "null_as_default")]
    pub evictions: u64,
    /// More was to be cached at the start than shared buffers hold. The rest began in the kernel's cache.
    pub cache_overflowed: bool,
    /// A time that no policy can beat. Only `clairvoyant` has it.
    pub lower_bound_ms: Option<f64>,
    /// The blocks that look-ahead had really taken, queued or pending, averaged over the block switches.
    #[serde(default, deserialize_with = "null_as_default")]
    pub achieved_distance: f64,
    /// This backend's own requests at the device, averaged over time.
    #[serde(default)]
    pub own_queue_depth: f64,
    /// The requests that it caused at the device, the kernel's read-ahead included.
    #[serde(default)]
    pub device_reads: u64,
    /// The blocks in those.
    #[serde(default)]
    pub device_blocks_read: u64,
    /// The part of `hidden_wait_ms` spent waiting for a core.
    #[serde(default)]
    pub hidden_core_ms: f64,
    /// The part spent waiting for other processes of a parallel scan.
    #[serde(default)]
    pub hidden_parallel_ms: f64,
    /// The part spent at `io_max_concurrency`, while nothing below was saturated.
    #[serde(default, deserialize_with = "null_as_default")]
    pub hidden_handles_ms: f64,
    /// The same while every worker was busy.
    #[serde(default, deserialize_with = "null_as_default")]
    pub hidden_workers_ms: f64,
    /// The same while reads queued at the device.
    #[serde(default, deserialize_with = "null_as_default")]
    pub hidden_device_ms: f64,
    /// The part of `heap_hits` that came from closing the stream, after EXPLAIN has printed its plan.
    #[serde(default, deserialize_with = "null_as_default")]
    pub closing_hits: u64,
    /// The same for `heap_blocks_read`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub closing_blocks_read: u64,
    /// The most I/O workers that the pool had.
    #[serde(default)]
    pub peak_io_workers: u32,
    /// Times that a scan began or was rescanned: EXPLAIN's `loops`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub loops: u64,
    /// The part of `heap_hits` that came from the resets of rescans and restores. EXPLAIN shows it in the scan's parent.
    #[serde(default, deserialize_with = "null_as_default")]
    pub reset_hits: u64,
    /// The same for `heap_blocks_read`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub reset_blocks_read: u64,
    /// The stream was that of a built PostgreSQL. The figures that need its private variables are then null in results,
    /// and 0 here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_stream: bool,
    /// For the run of a whole server, of which more figures are null.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) server: Option<Box<ServerFigures>>,
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.server_stream {
            return Self::serialize(self, serializer);
        }
        let mut fields = self.fields();
        fields.insert("server_stream".into(), true.into());
        fields.extend(self.server.iter().map(|server| ("server".into(), serde_json::json!(server))));
        fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Metrics {
    /// `own_time` is the part of the run's `whole_time` that these counters are about.
    pub(crate) fn new(counters: &Counters, times: &Times, own_time: Nanos, whole_time: Nanos) -> Self {
        let elapsed = whole_time.as_f64().max(1.0);
        let heap_wait = |limit| times.waited(Wait::Heap(limit)).ms();
        let handles = [Bottleneck::Nowhere, Bottleneck::Workers, Bottleneck::Device].map(Wait::Handle);
        let hidden = [Wait::Hidden, Wait::Core, Wait::Team].into_iter().chain(handles);
        let [hidden_handles_ms, hidden_workers_ms, hidden_device_ms] = handles.map(|wait| times.waited(wait).ms());
        Self {
            elapsed_ms: own_time.ms(),
            cpu_ms: times.cpu().ms(),
            heap_wait_ms: times.heap_wait().ms(),
            hidden_wait_ms: hidden.fold(Nanos::ZERO, |sum, wait| sum + times.waited(wait)).ms(),
            index_wait_ms: times.waited(Wait::Index).ms(),
            rows: counters.rows,
            heap_hits: counters.hits[Heap],
            heap_blocks_read: counters.blocks_read[Heap],
            heap_reads: counters.reads[Heap],
            index_hits: counters.hits[Index] + counters.hits[Map],
            index_blocks_read: counters.blocks_read[Index] + counters.blocks_read[Map],
            stalls: counters.stalls,
            drained_calls: counters.drained_calls,
            resets: counters.resets,
            pauses: counters.pauses,
            yields: counters.yields,
            ungets: counters.ungets,
            mean_distance: counters.call_distance.value(),
            lookahead_distance: counters.lookahead_distance.value(),
            lookahead_samples: counters.lookahead_distance.samples,
            histogram: counters.histogram.to_vec(),
            mean_pinned: counters.io.pinned.value(),
            mean_queue_depth: counters.device.residence / elapsed,
            wasted_heap_blocks: counters.unused_blocks,
            wasted_leaves: counters.dropped_leaves
                + counters.prefetched_leaves.saturating_sub(counters.prefetched_leaves_used),
            queries_per_second: counters.queries as f64 * 1e9 / elapsed,
            io_time_ms: counters.io.time.ms(),
            io_cpu_ms: times.worked(Work::Io).ms(),
            prefetch_cpu_ms: times.worked(Work::Prefetch).ms(),
            wait_synchronous_ms: heap_wait(Limit::Synchronous),
            wait_distance_ms: heap_wait(Limit::Distance),
            wait_stopped_ms: heap_wait(Limit::Stopped),
            wait_pins_ms: heap_wait(Limit::Pins),
            wait_slots_ms: heap_wait(Limit::Slots),
            wait_workers_ms: heap_wait(Limit::Workers),
            wait_device_ms: heap_wait(Limit::Device),
            wait_ending_ms: heap_wait(Limit::Ending),
            streams: counters.streams,
            stream_reads: counters.io.read_blocks.samples,
            stream_waits: counters.io.waits,
            stream_read_size: counters.io.read_blocks.value(),
            mean_open_reads: counters.io.open_reads.value(),
            peak_pinned: counters.io.max_pinned,
            pin_capacity: counters.capacity,
            peak_batches: counters.max_batches.max(1),
            skipped: counters.skipped,
            forwarded: counters.forwarded,
            advice_calls: counters.advice_calls,
            evictions: counters.evictions,
            achieved_distance: counters.achieved.value(),
            own_queue_depth: counters.device.own_residence / elapsed,
            device_reads: counters.device.requests,
            device_blocks_read: counters.device.blocks,
            hidden_core_ms: times.waited(Wait::Core).ms(),
            hidden_parallel_ms: times.waited(Wait::Team).ms(),
            hidden_handles_ms,
            hidden_workers_ms,
            hidden_device_ms,
            closing_hits: counters.closing_hits,
            closing_blocks_read: counters.closing_blocks_read,
            loops: counters.loops,
            reset_hits: counters.reset_hits,
            reset_blocks_read: counters.reset_blocks_read,
            server_stream: counters.has_opaque_stream,
            ..Self::default()
        }
    }

    /// The time of all its processes together, which is more than `elapsed_ms` for a parallel scan.
    pub(crate) fn process_ms(&self) -> f64 {
        self.cpu_ms + self.heap_wait_ms + self.hidden_wait_ms + self.index_wait_ms
    }

    /// The heap waits of a whole server that the limits of its own streams have caused.
    pub(crate) fn wait_look_ahead_ms(&self) -> f64 {
        let seen = self.wait_synchronous_ms + self.wait_workers_ms + self.wait_device_ms;
        if self.server.is_some() { (self.heap_wait_ms - seen).max(0.0) } else { 0.0 }
    }

    /// The `hit` of a scan's `Buffers` in EXPLAIN, which leaves out the resets and the closing of its stream.
    pub(crate) fn explained_hits(&self) -> u64 {
        self.heap_hits.saturating_add(self.index_hits).saturating_sub(self.closing_hits).saturating_sub(self.reset_hits)
    }

    /// The same for `read`.
    pub(crate) fn explained_reads(&self) -> u64 {
        let all = self.heap_blocks_read.saturating_add(self.index_blocks_read);
        all.saturating_sub(self.closing_blocks_read).saturating_sub(self.reset_blocks_read)
    }

    /// Every figure by name, in the order of the results. One that is not known is null.
    pub(crate) fn fields(&self) -> serde_json::Map<String, serde_json::Value> {
        let Ok(serde_json::Value::Object(mut fields)) = Self::serialize(self, serde_json::value::Serializer) else {
            unreachable!("a struct of numbers serializes as an object")
        };
        fields.shift_remove("server");
        self.server.iter().flat_map(|server| server.unknown()).for_each(|name| fields[name] = serde_json::Value::Null);
        if fields.shift_remove("server_stream").is_some() {
            // A version 19 stream reports its capacity.
            for name in PRIVATE.into_iter().chain((self.pin_capacity == 0).then_some("pin_capacity")) {
                fields[name] = serde_json::Value::Null;
            }
        }
        fields
    }

    /// Leaves it as it would be read from a file.
    pub(crate) fn forget_unknown(&mut self) {
        *self = serde_json::from_value(serde_json::json!(self)).expect("it reads what it writes");
    }

    /// A numeric figure by its name.
    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        if name == "elapsed_ms" { Some(self.elapsed_ms) } else { self.fields().get(name)?.as_f64() }
    }
}
