//! What fio does, on the simulated machine: direct reads through io_uring at a constant depth.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::config::{Machine, Setup};
use super::io::kernel::Kernel;
use crate::base::units::{Extent, Nanos};
use crate::workload::Cache;

const READS: u32 = 2000;

/// Means over the reads, in nanoseconds.
pub struct Load {
    pub time_per_read: f64,
    pub submission: f64,
}

pub fn run(machine: &Machine, blocks: u32, depth: u32, sequential: bool) -> Load {
    let mut setup = Setup { machine: machine.clone(), ..Setup::default() };
    setup.postgres.direct_io = true;
    let cache = Cache::of_heap_pages([].into_iter().collect());
    let mut kernel = Kernel::new(&setup, &cache, [0, 0]);
    let (mut now, mut submitting, mut ends) = (Nanos::ZERO, Nanos::ZERO, BinaryHeap::new());
    // The first reads only fill the queue.
    let (warm_up, mut warm_at) = (2 * depth, Nanos::ZERO);
    for read in 0..warm_up + READS {
        if ends.len() == depth as usize
            && let Some(Reverse(end)) = ends.pop()
            && end > now
        {
            now = end + machine.cpu.device_wakeup;
        }
        if read == warm_up {
            (warm_at, submitting) = (now, Nanos::ZERO);
        }
        let request =
            kernel.read(now + machine.cpu.uring_submit, Extent::heap(read * (blocks + u32::from(!sequential)), blocks));
        submitting += request.submitted - now;
        now = request.submitted;
        ends.push(Reverse(request.ready));
    }
    Load {
        time_per_read: (now - warm_at).as_f64() / f64::from(READS),
        submission: submitting.as_f64() / f64::from(READS),
    }
}
