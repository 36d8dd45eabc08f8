//! What fio does, on the simulated machine: direct reads through io_uring at a constant depth.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::config::Machine;
use super::world::batches::Batches;
use super::world::device::Device;
use crate::base::random::Seed;
use crate::base::units::{Extent, Nanos, Relation};

const READS: u32 = 2000;

/// Means over the reads, in nanoseconds.
pub struct Load {
    pub time_per_read: f64,
    pub submission: f64,
}

pub fn run(machine: &Machine, blocks: u32, depth: u32, sequential: bool) -> Load {
    let (cpu, mut device) = (&machine.cpu, Device::new(&machine.device, Seed(1), 1, 1));
    let (mut now, mut submitting, mut ends) = (Nanos::ZERO, Nanos::ZERO, BinaryHeap::new());
    let mut batches = Batches::new();
    // The first reads only fill the queue.
    let (warm_up, mut warm_at) = (2 * depth, Nanos::ZERO);
    for read in 0..warm_up + READS {
        if read >= depth {
            let end = match ends.pop() {
                Some(Reverse(end)) => end,
                None => oldest_end(&mut batches),
            };
            if end > now {
                now = end + cpu.device_wakeup + cpu.idle_core_wakeup * u32::from(cpu.cores.is_some());
            }
        }
        if read == warm_up {
            warm_at = now;
            submitting = Nanos::ZERO;
        }
        let submission = cpu.uring_submit + cpu.read_call + cpu.submission(blocks, device.occupancy(now));
        submitting += submission;
        now += submission;
        let first = read * (blocks + u32::from(!sequential));
        let service = device.read(now, Extent { table: 0, relation: Relation::Heap, first, blocks }, 0);
        match device.serves_in_batches() {
            true => batches.add((), service),
            false => ends.push(Reverse(service.end)),
        }
    }
    Load {
        time_per_read: (now - warm_at).as_f64() / f64::from(READS),
        submission: submitting.as_f64() / f64::from(READS),
    }
}

/// Takes the oldest read. If its batch has not ended, the caller waits for that, so no other read can join it.
fn oldest_end(batches: &mut Batches<()>) -> Nanos {
    let end = batches.next_end().expect("a read is in flight");
    batches.take_reported(end);
    end
}
