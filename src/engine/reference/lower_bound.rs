//! A time that no policy can beat: the largest of the floors that the CPU and the device each set.

use super::DryRun;
use crate::base::units::{BLOCK_BYTES, Nanos, Relation};
use crate::engine::config::{IoMethod, Setup};
use crate::workload::Workload;

pub fn of(setup: &Setup, workload: &Workload, dry_run: &DryRun) -> Nanos {
    let m = &dry_run.metrics;
    let useful_cpu = Nanos((1e6 * (m.cpu_ms - m.io_cpu_ms - m.prefetch_cpu_ms)) as u64);
    // Where processes share the work, or read blocks for each other, only the rows' own cost is certain.
    if setup.scan.parallel_workers > 0 || !setup.clients.is_empty() {
        let phases = setup.consumer.cpu_phases.iter().flatten().map(|phase| phase.per_tuple);
        let in_joins = (!setup.joins.is_empty()).then_some(setup.machine.cpu.per_tuple);
        return phases.chain(in_joins).min().unwrap_or(setup.machine.cpu.per_tuple)
            * (m.rows / (1 + u64::from(setup.scan.parallel_workers)));
    }
    let (postgres, device) = (&setup.postgres, &setup.machine.device);
    let read_ahead = if postgres.direct_io { 0 } else { setup.machine.kernel.read_ahead / BLOCK_BYTES };
    let largest_read = u64::from(postgres.io_combine_limit).max(read_ahead);
    // Where two scans share a table, only the first counts, so that no block counts twice.
    let joined = setup.joins.iter().zip(&workload.joined).map(|(join, table)| join.has_own_table.then_some(table));
    let tables = [Some(&workload.main)].into_iter().chain(joined).zip(dry_run.logs.iter());
    // The blocks that must come from the device, and the fewest reads that cover them.
    let [(heap_blocks, heap_reads), (index_blocks, index_reads)] = [Relation::Heap, Relation::Index].map(|relation| {
        let (mut blocks, mut reads) = (0u64, 0u64);
        for (cache, log) in tables.clone().filter_map(|(table, log)| Some((&table?.cache, log))) {
            let in_kernel = cache.in_kernel(relation, false);
            let in_memory = |block| {
                cache.in_buffers(relation).contains(block) || (!postgres.direct_io && in_kernel.contains(block))
            };
            let mut covered = 0;
            for block in log.missed(relation).iter().filter(|block| !in_memory(*block)) {
                blocks += 1;
                if u64::from(block) >= covered {
                    reads += 1;
                    covered = u64::from(block) + largest_read;
                }
            }
        }
        (blocks, reads)
    });
    let (blocks, reads) = (heap_blocks + index_blocks, heap_reads + index_reads);
    let otherwise = if device.read_ahead_gap > 0 { Nanos::ZERO } else { Nanos::NEVER };
    let shortcut = device.sequential_latency.unwrap_or(otherwise).min(device.per_batched_read.unwrap_or(Nanos::NEVER));
    let latency = device.latency.least().min(shortcut);
    // Without the kernel's read-ahead, only the stream's heap reads and one of the backend's own can overlap. Reads
    // that a reset has abandoned are limited by the handles alone.
    let open_reads = if setup.resets_streams() { postgres.io_handles() } else { postgres.max_ios() };
    let from_backend = match postgres.io_method {
        _ if !postgres.direct_io => u32::MAX,
        IoMethod::Sync => 1,
        IoMethod::Worker => open_reads.min(postgres.worker_pool().max_workers) + 1,
        IoMethod::IoUring => open_reads + 1,
    };
    let drives = u64::from(device.drives);
    let slots = drives * u64::from(device.queue_depth);
    let by_depth = latency * reads.div_ceil(slots).max(heap_reads.div_ceil(from_backend.into()));
    // A cap delays only the following read, so each drive's last read does not count.
    let by_iops = device.iops.map_or(0.0, |iops| reads.saturating_sub(drives) as f64 / iops);
    let bytes = blocks.saturating_sub(drives * largest_read) * BLOCK_BYTES;
    let by_bandwidth = device.bandwidth.map_or(0.0, |rate| bytes as f64 / rate as f64);
    useful_cpu.max(by_depth).max(Nanos((1e9 * by_iops.max(by_bandwidth)) as u64))
}
