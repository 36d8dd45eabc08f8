//! A time that no policy can beat: the largest of the floors that the CPU and the device each set.

use super::clairvoyant::Rehearsal;
use super::config::{IoMethod, Setup};
use crate::base::units::{BLOCK_BYTES, Nanos, Relation};
use crate::workload::Workload;

pub fn of(setup: &Setup, workload: Workload, rehearsal: &Rehearsal) -> Nanos {
    let (postgres, device) = (&setup.postgres, &setup.machine.device);
    let read_ahead = if postgres.direct_io { 0 } else { setup.machine.kernel.read_ahead / BLOCK_BYTES };
    let largest_read = u64::from(postgres.io_combine_limit).max(read_ahead);
    // The blocks that must come from the device, and the fewest reads that cover them.
    let [(heap_blocks, heap_reads), (index_blocks, index_reads)] = [Relation::Heap, Relation::Index].map(|relation| {
        let in_memory = |block| match postgres.direct_io {
            true => workload.cache.in_buffers(relation).contains(block),
            false => workload.cache.in_kernel(relation, block),
        };
        let (mut blocks, mut reads, mut covered) = (0u64, 0u64, 0);
        for block in rehearsal.future.missed(relation).iter().filter(|block| !in_memory(*block)) {
            blocks += 1;
            if u64::from(block) >= covered {
                (reads, covered) = (reads + 1, u64::from(block) + largest_read);
            }
        }
        (blocks, reads)
    });
    let (blocks, reads) = (heap_blocks + index_blocks, heap_reads + index_reads);
    let latency = device.latency.least().min(device.sequential_latency.unwrap_or(Nanos::NEVER));
    // Without the kernel's read-ahead, only the stream's reads and one of the backend's own can overlap.
    let from_backend = match postgres.io_method {
        _ if !postgres.direct_io => u32::MAX,
        IoMethod::Sync => 1,
        IoMethod::Worker => postgres.max_ios().min(postgres.io_workers) + 1,
        IoMethod::IoUring => postgres.max_ios() + 1,
    };
    let by_depth = latency * reads.div_ceil(device.queue_depth.min(from_backend).into());
    // A cap delays the read after, so the last is free.
    let by_iops = device.iops.map_or(0.0, |iops| reads.saturating_sub(1) as f64 / iops);
    let bytes = blocks.saturating_sub(largest_read) * BLOCK_BYTES;
    let by_bandwidth = device.bandwidth.map_or(0.0, |rate| bytes as f64 / rate as f64);
    // Index pages are never prefetched.
    let by_backend = rehearsal.useful_cpu + if postgres.direct_io { latency * index_blocks } else { Nanos::ZERO };
    by_backend.max(by_depth).max(Nanos((1e9 * by_iops.max(by_bandwidth)) as u64))
}
