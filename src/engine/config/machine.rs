//! The hardware and the kernel. `docs/machines.md` gives the source of each default.

use rand::{Rng, RngExt};

use super::Latency;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::{Kind, settings};
use crate::base::units::{BLOCK_BYTES, Extent, Nanos};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub device: DeviceSettings,
    pub cpu: Cpu,
    pub kernel: KernelSettings,
}

settings! {
    pub struct DeviceSettings with defaults, overridden by DeviceOverrides {
        /// The time of one 8 kB read at an idle device. Setting it drops the machine's `sequential_latency`.
        latency: Latency = "100us";
        /// The same for a read that begins where the last one in its relation ended, if that is cheaper.
        sequential_latency: Option<Nanos>;
        /// The drive reads ahead by itself through reads that ascend with gaps of up to so many blocks, and they then take
        /// only `sequential_latency`, whatever their size. It reads the gaps too, so `bandwidth` limits that.
        read_ahead_gap: u32 = "0", Kind::Blocks(0, 1 << 17);
        /// It begins to after this many such reads in a row.
        read_ahead_after: u32 = "64", Kind::Count(0, 1 << 20);
        /// Added for each further block of a combined read.
        per_block: Nanos = "0";
        /// Added for each other read that its drive is serving, for a device that saturates gradually.
        per_concurrent_read: Nanos = "0";
        /// Makes it a virtual disk that [answers in batches](model.md#the-world). A read that finds it busy takes this in
        /// place of `latency` or `sequential_latency`.
        per_batched_read: Option<Nanos>;
        /// Reads that a drive serves at once, or in one batch. Others wait their turn.
        queue_depth: u32 = "32", Kind::Count(1, 65_536);
        /// The most reads a second.
        iops: Option<f64>, Kind::Number(1.0, 1e9);
        /// The most bytes a second.
        bandwidth: Option<u64>, Kind::Rate;
        /// The drives that it is striped over, as in RAID 0. Each has an equal share of `iops` and `bandwidth`.
        drives: u32 = "1", Kind::Count(1, 64);
        /// The adjacent blocks that lie on one of those drives. Linux calls that the chunk size.
        stripe: u32 = "512kB", Kind::Blocks(1, 1 << 17);
        /// A longer read is split into requests of this many blocks, which are served side by side. Linux calls it `max_sectors_kb`.
        largest_request: Option<u32>, Kind::Blocks(1, 1 << 17);
        /// Random 8 kB reads a second from other processes, arriving at random times.
        background_iops: f64 = "0", Kind::Number(0.0, 1e7);
    }
}

/// Where the kernel cuts a read into requests, in blocks.
#[derive(Clone, Copy)]
pub struct RequestLimits {
    stripe: Option<u32>,
    largest: u32,
}

impl RequestLimits {
    #[inline(always)]
    pub fn split(self, read: Extent) -> impl Iterator<Item = Extent> {
        let mut first = read.first;
        std::iter::from_fn(move || {
            let in_stripe = self.stripe.map_or(u32::MAX, |stripe| stripe - first % stripe);
            let request = read.part(first, (read.end() - first).min(in_stripe).min(self.largest));
            first = request.end();
            (request.blocks > 0).then_some(request)
        })
    }
}

impl DeviceSettings {
    /// The largest `queue_depth`, for a device on which no read is to queue.
    pub const UNLIMITED_DEPTH: u32 = 65_536;

    pub(crate) fn request_limits(&self) -> RequestLimits {
        RequestLimits {
            stripe: (self.drives > 1).then_some(self.stripe),
            largest: self.largest_request.unwrap_or(u32::MAX),
        }
    }

    /// The same without batches. Caps keep the highest rates that those had.
    pub(crate) fn side_by_side(self) -> Self {
        let Some(per_read) = self.per_batched_read else { return self };
        let rate = |time: Nanos| (time > Nanos::ZERO).then(|| 1e9 / time.as_f64());
        let bandwidth = rate(self.per_block).map(|blocks| (blocks * BLOCK_BYTES as f64) as u64);
        Self {
            per_batched_read: None,
            iops: self.iops.into_iter().chain(rate(per_read)).reduce(f64::min),
            bandwidth: self.bandwidth.into_iter().chain(bandwidth).min(),
            ..self
        }
    }

    /// The first of its keys that makes no sense for a disk that serves one read after another.
    pub(crate) fn key_against_batches(&self) -> Option<&'static str> {
        let keys = [
            ("drives", self.drives > 1),
            ("per_concurrent_read", self.per_concurrent_read > Nanos::ZERO),
            ("read_ahead_gap", self.read_ahead_gap > 0),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn with_latency_scaled(self, factor: f64) -> Self {
        Self {
            latency: self.latency.scaled(factor),
            sequential_latency: self.sequential_latency.map(|latency| latency.scaled(factor)),
            per_block: self.per_block.scaled(factor),
            per_concurrent_read: self.per_concurrent_read.scaled(factor),
            per_batched_read: self.per_batched_read.map(|time| time.scaled(factor)),
            ..self
        }
    }

    /// Of those that `scale.latency` multiplies.
    fn longest_duration(&self) -> Nanos {
        let latency = match &self.latency {
            Latency::Empirical { percentiles, .. } => percentiles.iter().map(|point| point.latency).max(),
            other => Some(Nanos::from_f64(other.mean())),
        };
        let of_read = latency.max(self.sequential_latency).max(self.per_batched_read).unwrap_or_default();
        of_read.max(self.per_block).max(self.per_concurrent_read)
    }

    /// The least time between the start of a read of this size and the start of the next on the same drive.
    pub fn spacing(&self, blocks: u32) -> Nanos {
        let by_iops = self.iops.map_or(0.0, |iops| 1e9 / iops);
        Nanos((by_iops.max(self.transfer_nanos(blocks)) * f64::from(self.drives)).ceil() as u64)
    }

    /// The time of so many blocks at the whole device's bandwidth.
    pub(crate) fn transfer(&self, blocks: u32) -> Nanos {
        Nanos::from_f64(self.transfer_nanos(blocks))
    }

    fn transfer_nanos(&self, blocks: u32) -> f64 {
        self.bandwidth.map_or(0.0, |rate| (u64::from(blocks) * BLOCK_BYTES) as f64 * 1e9 / rate as f64)
    }

    /// Random single-block reads a second, with every slot busy.
    pub fn capacity(&self) -> f64 {
        let depth = f64::from(self.queue_depth);
        let per_further_read = self.per_batched_read.unwrap_or(self.per_concurrent_read);
        let service = self.latency.mean() + (depth - 1.0) * per_further_read.as_f64();
        1e9 * f64::from(self.drives) / (service / depth).max(self.spacing(1).as_f64())
    }

    pub fn check(&self) -> Result<()> {
        self.latency.check()?;
        let conflict = self.per_batched_read.and(self.key_against_batches());
        Error::unless(conflict.is_none(), "device.per_batched_read", || {
            let key = conflict.unwrap_or_default();
            format!("a disk with `per_batched_read` serves one read after another, so it cannot have `{key}` too")
        })?;
        let (load, capacity) = (self.background_iops, self.capacity());
        Error::unless(load == 0.0 || load <= 0.95 * capacity, "device.background_iops", || {
            format!(
                "the device serves about {capacity:.0} reads a second; background traffic is limited to 95% of that"
            )
        })?;
        let slowest = self.per_concurrent_read * self.queue_depth;
        Error::unless(slowest <= Nanos(60_000_000_000), "device.per_concurrent_read", || {
            "with every slot busy this would add over 60 s to a read".into()
        })
    }
}

settings! {
    #[derive(Copy)]
    pub struct Cpu with defaults, overridden by CpuOverrides {
        /// For each index entry consumed, executor work included.
        per_tuple: Nanos = "100ns";
        /// Added to that in an index scan, which locks the page and follows a pointer for each entry.
        index_fetch: Nanos = "0";
        /// The same in a bitmap scan, which also sets and tests a bit for each entry.
        bitmap_fetch: Nanos = "0";
        /// For each row that passes `consumer.filter`, on top of that.
        per_output_row: Nanos = "0";
        /// For starting and ending each query.
        per_query: Nanos = "0";
        /// For each loop of a nested loop: the rescan, and the search within the pages of its descent.
        per_rescan: Nanos = "0";
        /// For each row that a merge join takes from either side: comparing it, and joining it if it matches.
        per_merged_row: Nanos = "0";
        /// For looking up, pinning and releasing a buffer.
        buffer_hit: Nanos = "300ns";
        /// Added to that for a heap page that the scan has not used lately, and so is not in the processor's cache.
        cold_page: Nanos = "0";
        /// Added at a scan's first visit to a heap page outside a ring, for the fault with which a new connection maps its buffer.
        /// It is 0 for a connection that has used the buffers before.
        map_buffer: Nanos = "0";
        /// For turning a whole leaf into a batch. A scan that matches part of a leaf pays that share.
        per_leaf: Nanos = "7us";
        /// Added to that at a scan's first visit to a leaf, which its process must still map and fetch from memory.
        cold_leaf: Nanos = "0";
        /// For each page of a bitmap: its entry, and its part in the sort.
        bitmap_page: Nanos = "100ns";
        /// For creating a stream.
        stream_setup: Nanos = "3us";
        /// For each block that goes through a stream.
        stream_block: Nanos = "25ns";
        /// The same on the stream's fast path.
        fast_path_block: Nanos = "10ns";
        /// For a hundred basic blocks of a PostgreSQL that counts them. A build's stream pays this in place of the last two, unless it is 0.
        per_hundred_basic_blocks: Nanos = "52ns";
        /// For each pin taken while the backend holds 8 or more.
        extra_pin: Nanos = "130ns";
        /// Added to that for every hundred pins that it holds, as the queue outgrows the processor's caches.
        per_hundred_pins: Nanos = "0";
        /// For each operation of a policy beyond what version 19's rules take, and each comparison in `recent_blocks`.
        policy_operation: Nanos = "1ns";
        /// A policy's reading of the clock is off by up to this.
        clock_jitter: Nanos = "100ns";
        /// For a policy's reading of the clock.
        clock_read: Nanos = "25ns";
        /// For a policy's look into the buffer pool.
        peek: Nanos = "100ns";
        /// For a read or advice system call.
        read_call: Nanos = "600ns";
        /// For copying a block out of the kernel's cache.
        copy_block: Nanos = "600ns";
        /// The standard deviation of that copy over its mean, when a read finds its data in the cache.
        copy_spread: f64 = "0.5", Kind::Number(0.0, 1.0);
        /// The share of those reads during which an interrupt, or another program, takes the core.
        interrupted_share: f64 = "0.002", Kind::Number(0.0, 1.0);
        /// The mean time for which it does.
        interruption: Nanos = "40us";
        /// For giving a block, or a large folio, its place in that cache, paid with the request that fetches it.
        cache_block: Nanos = "0";
        /// For the page faults of the first read into a shared buffer since the server started, paid by whoever fills it.
        /// It is 0 for a server that has used all of its buffers.
        fresh_buffer: Nanos = "0";
        /// For verifying a block that has been read, under `postgres.data_checksums`.
        checksum_block: Nanos = "0";
        /// For sending a request to the device, paid by the process that causes it.
        device_submit: Nanos = "4.2us";
        /// Added to that for each further block of the request.
        device_submit_block: Nanos = "0";
        /// Added to that at an idle device, and divided by n + 1 when n reads are there. Virtual machines have it.
        idle_device_submit: Nanos = "0";
        /// From the device's answer until a process that slept on it runs.
        device_wakeup: Nanos = "0";
        /// For an io_uring submission, on top of `read_call`.
        uring_submit: Nanos = "600ns";
        /// Taken from a computing backend when the device reports one of its io_uring reads, or one batch of them.
        uring_interrupt: Nanos = "0";
        /// For passing a buffered io_uring read to a kernel thread.
        uring_offload: Nanos = "1us";
        /// For putting a read on the workers' queue.
        worker_enqueue: Nanos = "500ns";
        /// For signalling an idle worker, paid by the backend.
        worker_signal: Nanos = "1.5us";
        /// From that signal until the worker, or a kernel thread, runs.
        worker_wakeup: Nanos = "1.5us";
        /// A worker's own time between one read and the next.
        worker_turnaround: Nanos = "500ns";
        /// Added to that if it must signal a backend that sleeps on the read.
        backend_signal: Nanos = "0";
        /// From the end of a worker's read until a backend that slept on it runs.
        backend_wakeup: Nanos = "1.5us";
        /// For starting a parallel worker or an I/O worker.
        process_start: Nanos = "2ms";
        /// I/O workers beyond `io_min_workers` that earlier work on the machine has left running in version 19's pool.
        leftover_io_workers: u32 = "0", Kind::Count(0, 31);
        /// Cores that backends, I/O workers and kernel threads share. By default each has its own.
        cores: Option<u32>, Kind::Count(1, 1024);
        /// With `cores`, for a core to go over from one process to another.
        context_switch: Nanos = "2.4us";
        /// With `cores`, for waking a core that was idle. A virtual machine's host has to do that.
        idle_core_wakeup: Nanos = "0";
        /// With `cores`, how long a backend keeps its core while others queue for it. The least is 20 us.
        time_slice: Nanos = "1.4ms";
        /// With `cores`, how long a process queues for a busy core before an idle one takes it over.
        migration_delay: Nanos = "0";
    }
}

impl Cpu {
    pub fn scaled(&self, factor: f64) -> Self {
        let mut values = self.to_values();
        values.durations_mut().for_each(|cost| *cost = cost.scaled(factor));
        Self::from_values(&values)
    }

    /// The costs in a server and a connection that have used every buffer before.
    pub(crate) fn without_page_faults(self) -> Self {
        Self { fresh_buffer: Nanos::ZERO, map_buffer: Nanos::ZERO, ..self }
    }

    fn longest_duration(&self) -> Nanos {
        self.to_values().durations_mut().map(|cost| *cost).max().unwrap_or_default()
    }

    /// One block's copy out of the kernel's cache: a least time, an exponential tail, and now and then an interruption.
    #[inline]
    pub fn noisy_copy(&self, mut draws: impl Rng) -> Nanos {
        let is_interrupted = draws.random_bool(self.interrupted_share);
        let tail = -libm::log(1.0 - draws.random::<f64>());
        let copying = self.copy_block.as_f64() * (1.0 + self.copy_spread * (tail - 1.0));
        Nanos::from_f64(if is_interrupted { copying + self.interruption.as_f64() * tail } else { copying })
    }

    /// For sending one request to a device that has `present` others.
    pub fn submission(&self, blocks: u32, present: usize) -> Nanos {
        let idle = self.idle_device_submit.0;
        let idle = if idle == 0 { 0 } else { idle / (present as u64 + 1) };
        self.device_submit + self.device_submit_block * (blocks - 1) + Nanos(idle)
    }
}

settings! {
    /// `[scale]`: for asking whether an answer survives wrong figures.
    pub struct Scale with defaults {
        /// Multiplies every figure in `[cpu]`.
        cpu: f64 = "1", Kind::Number(0.001, 100.0);
        /// Multiplies the device's latencies, but not its caps.
        latency: f64 = "1", Kind::Number(0.0001, 10_000.0);
    }
}

impl Scale {
    pub(crate) fn apply(&self, mut machine: Machine) -> Result<Machine> {
        let check = |key: &str, factor: f64, longest: Nanos| {
            Error::unless(factor <= 1.0 || longest.0 <= limits::DURATION_SECONDS * 1_000_000_000, key, || {
                format!(
                    "this factor makes a duration {longest}, which is over the limit of {} s",
                    limits::DURATION_SECONDS
                )
            })
        };
        if self.cpu != 1.0 {
            machine.cpu = machine.cpu.scaled(self.cpu);
            check("scale.cpu", self.cpu, machine.cpu.longest_duration())?;
        }
        if self.latency != 1.0 {
            machine.device = machine.device.with_latency_scaled(self.latency);
            check("scale.latency", self.latency, machine.device.longest_duration())?;
        }
        Ok(machine)
    }
}

settings! {
    pub struct KernelSettings with defaults, overridden by KernelOverrides {
        /// The largest read-ahead window; "0" turns read-ahead off, and Linux then reads one 4 kB page at a time.
        read_ahead: u64 = "128kB", KernelSettings::READ_AHEAD;
        /// Also read ahead above any cached stretch, which serves interleaved streams. Linux always does.
        context_read_ahead: bool = "true";
        /// Read-ahead fills the cache in pieces of up to 2 MB, and so keeps going through a scan that skips most blocks.
        /// XFS has them since Linux 5.18, and ext4 since 6.16.
        large_folios: bool = "true";
        /// The most kernel threads that serve one backend's io_uring. By default four for each of `cpu.cores`, or else 64.
        uring_threads: Option<u32>, Kind::Count(1, 4096);
    }
}

impl KernelSettings {
    pub const READ_AHEAD: Kind = Kind::Size(0, 64 << 20);
}
