//! The things that may make one policy slower than another, and how each is taken out of a run.

use serde::Serialize;

use crate::base::units::{BLOCK_BYTES, Nanos};
use crate::engine::config::{IoMethod, Latency, ScanKind};
use crate::engine::{Metrics, Setup};

/// From the most specific to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Suspect {
    UnusedReads,
    Restores,
    CountedCode,
    Bookkeeping,
    HandOffs,
    Combining,
    KernelReadAhead,
    Calls,
    Pins,
    Workers,
    OtherBackends,
    Cores,
    DeviceQueue,
    Latency,
}

use Suspect::*;

/// All but the last, which explains nearly anything.
pub const SPECIFIC: [Suspect; 13] = [
    UnusedReads,
    Restores,
    CountedCode,
    Bookkeeping,
    HandOffs,
    Combining,
    KernelReadAhead,
    Calls,
    Pins,
    Workers,
    OtherBackends,
    Cores,
    DeviceQueue,
];

impl Suspect {
    /// Could it account for a notable part of the gap? This only saves runs: the experiment decides.
    pub fn is_plausible(self, setup: &Setup, slow: &Metrics, fast: &Metrics) -> bool {
        let is_notable = |ms: f64| ms > 0.1 * (slow.elapsed_ms - fast.elapsed_ms);
        let has_more = |count: fn(&Metrics) -> u64| count(slow) as f64 > 1.05 * count(fast) as f64;
        // A whole server's streams cannot be seen from outside, so they cannot rule anything out.
        let may_reset = slow.resets > 0 || slow.server.is_some();
        let may_have_stream = slow.stream_reads > 0 || slow.server.is_some();
        match self {
            UnusedReads => {
                has_more(|m| m.wasted_heap_blocks + m.wasted_leaves)
                    || slow.resets > 0 && is_notable(slow.prefetch_cpu_ms)
            }
            Restores => {
                may_reset && (setup.consumer.restore_every.is_some() || setup.joins.iter().any(|join| join.is_merge()))
            }
            CountedCode | Bookkeeping => is_notable(slow.prefetch_cpu_ms - fast.prefetch_cpu_ms),
            HandOffs => setup.postgres.io_method != IoMethod::Sync && may_have_stream,
            Combining => fast.stream_read_size > 1.2 * slow.stream_read_size.max(1.0),
            KernelReadAhead => !setup.postgres.direct_io && has_more(|m| m.device_reads),
            Calls => is_notable(slow.io_cpu_ms - fast.io_cpu_ms),
            Pins => is_notable(slow.wait_pins_ms),
            Workers => is_notable(slow.wait_workers_ms + slow.hidden_workers_ms),
            OtherBackends => !setup.clients.is_empty(),
            Cores => setup.machine.cpu.cores.is_some() && may_have_stream,
            DeviceQueue => is_notable(slow.wait_device_ms + slow.hidden_device_ms),
            Self::Latency => slow.device_reads > 0,
        }
    }

    pub fn remove(self, setup: &mut Setup, rows: u64) {
        let Setup { machine, postgres, scan, consumer, joins, clients, .. } = setup;
        let (cpu, device) = (&mut machine.cpu, &mut machine.device);
        let make_free = |costs: &mut [&mut Nanos]| costs.iter_mut().for_each(|cost| **cost = Nanos::ZERO);
        match self {
            UnusedReads => {
                let of_clients = clients.iter_mut().map(|client| (&mut client.scan, &client.consumer));
                for (scan, consumer) in of_clients.chain([(scan, &*consumer)]) {
                    let needed = consumer.entries_per_scan(scan.entries_in_range(rows));
                    if scan.kind == ScanKind::Index && needed < rows {
                        scan.entries = Some(needed);
                    }
                }
                joins.iter_mut().for_each(|join| join.probes = join.probes.without_unused_entries());
            }
            Restores => {
                consumer.restore_every = None;
                joins
                    .iter_mut()
                    .filter(|join| join.is_merge())
                    .for_each(|join| join.probes = join.probes.without_repeats());
            }
            CountedCode => cpu.per_hundred_basic_blocks = Nanos::ZERO,
            Bookkeeping => make_free(&mut [
                &mut cpu.per_hundred_basic_blocks,
                &mut cpu.stream_setup,
                &mut cpu.stream_block,
                &mut cpu.fast_path_block,
                &mut cpu.extra_pin,
                &mut cpu.per_hundred_pins,
                &mut cpu.policy_operation,
                &mut cpu.clock_read,
                &mut cpu.peek,
            ]),
            HandOffs => make_free(&mut [
                &mut cpu.worker_enqueue,
                &mut cpu.worker_signal,
                &mut cpu.worker_wakeup,
                &mut cpu.worker_turnaround,
                &mut cpu.backend_signal,
                &mut cpu.backend_wakeup,
                &mut cpu.uring_submit,
                &mut cpu.uring_offload,
                &mut cpu.context_switch,
                &mut cpu.idle_core_wakeup,
                &mut cpu.migration_delay,
            ]),
            Combining => postgres.io_combine_limit = 1,
            KernelReadAhead => machine.kernel.read_ahead = BLOCK_BYTES,
            Calls => make_free(&mut [
                &mut cpu.read_call,
                &mut cpu.device_submit,
                &mut cpu.device_submit_block,
                &mut cpu.idle_device_submit,
                &mut cpu.uring_interrupt,
            ]),
            Pins => postgres.shared_buffers *= 16,
            Workers if postgres.has_dynamic_pool() => {
                (postgres.io_min_workers, postgres.io_max_workers) = (Some(32), Some(32))
            }
            Workers => postgres.io_workers = postgres.io_workers.max(32),
            OtherBackends => clients.clear(),
            Cores => cpu.cores = None,
            DeviceQueue => {
                (device.iops, device.bandwidth, device.per_batched_read) = (None, None, None);
                (device.queue_depth, device.per_concurrent_read, device.background_iops) = (65_536, Nanos::ZERO, 0.0);
            }
            Self::Latency => {
                DeviceQueue.remove(setup, rows);
                let device = &mut setup.machine.device;
                (device.latency, device.sequential_latency, device.per_block) =
                    (Latency::Constant(Nanos(1)), None, Nanos::ZERO);
            }
        }
    }
}
