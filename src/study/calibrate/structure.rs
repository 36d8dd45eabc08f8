//! The traits of a machine that come in steps, and so are chosen by trying each.

use super::Known;
use super::measurements::Measurements;
use crate::engine::config::Machine;

const READ_AHEADS: [u64; 7] = [128 << 10, 256 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20, 8 << 20];

#[derive(Clone, Copy)]
pub enum Trait {
    KernelReadAhead {
        bytes: u64,
        large_folios: bool,
    },
    /// In blocks, like the gap of the next.
    LargestRequest(Option<u32>),
    DriveReadAhead {
        gap: u32,
        after: u32,
    },
    Drives(u32),
    Cores(Option<u32>),
    LeftoverWorkers(u32),
}

impl Trait {
    pub fn given_to(self, mut machine: Machine) -> Machine {
        let Machine { device, cpu, kernel } = &mut machine;
        match self {
            Self::KernelReadAhead { bytes, large_folios } => {
                (kernel.read_ahead, kernel.large_folios) = (bytes, large_folios)
            }
            Self::LargestRequest(blocks) => device.largest_request = blocks,
            Self::DriveReadAhead { gap, after } => (device.read_ahead_gap, device.read_ahead_after) = (gap, after),
            Self::Drives(drives) => device.drives = drives,
            Self::Cores(cores) => cpu.cores = cores,
            Self::LeftoverWorkers(workers) => cpu.leftover_io_workers = workers,
        }
        machine
    }
}

/// The alternatives for each trait that is not known, and that the measurements may reveal. Only whole queries do.
pub struct Choices {
    pub of_device: Vec<Vec<Trait>>,
    pub of_kernel: Vec<Vec<Trait>>,
    pub of_processes: Vec<Vec<Trait>>,
}

pub fn open_choices(measurements: &Measurements, known: Known, serves_in_batches: bool) -> Choices {
    let has_queries = measurements.has_queries();
    let has_device = has_queries && measurements.delay().is_none();
    // The model of fio's jobs does not scatter them over the device. Batches hide the drives that lie behind them.
    let has_open_device = has_device && measurements.fio.is_empty() && !serves_in_batches;
    let has_pool = measurements.runs.iter().any(|run| run.scenario.postgres.io_min_workers.is_some());
    let of_drive = [(0, 64), (32, 16), (64, 32), (64, 64)].map(|(gap, after)| Trait::DriveReadAhead { gap, after });
    let sizes = known.read_ahead.map_or(READ_AHEADS.to_vec(), |bytes| vec![bytes]);
    // Large folios can make up for a window that is too small, so the two are chosen together.
    let of_kernel = [true, false]
        .into_iter()
        .flat_map(|large_folios| sizes.iter().map(move |&bytes| Trait::KernelReadAhead { bytes, large_folios }));
    Choices {
        of_device: those_open([
            (has_open_device, of_drive.to_vec()),
            (has_open_device, [1, 2, 4, 8].map(Trait::Drives).to_vec()),
        ]),
        of_kernel: those_open([
            (has_device, of_kernel.collect()),
            (has_open_device, [None, Some(16), Some(64)].map(Trait::LargestRequest).to_vec()),
        ]),
        of_processes: those_open([
            (has_queries && known.cores.is_none(), [None, Some(4), Some(2)].map(Trait::Cores).to_vec()),
            (has_pool, [0, 1, 2].map(Trait::LeftoverWorkers).to_vec()),
        ]),
    }
}

fn those_open(choices: [(bool, Vec<Trait>); 2]) -> Vec<Vec<Trait>> {
    choices.into_iter().filter_map(|(is_open, alternatives)| is_open.then_some(alternatives)).collect()
}
