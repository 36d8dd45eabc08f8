//! The storage device: the latency of each read, the drive that serves it, and the reads of other programs.

use rand::RngExt;
use rand_distr::Exp1;

use super::ScanId;
use super::drive::{Drive, Request, Served};
use super::drive_read_ahead::DriveReadAhead;
use crate::base::block_map::BlockMap;
use crate::base::block_set::BlockSet;
use crate::base::random::Seed;
use crate::base::units::{Block, Extent, Nanos, Relation};
use crate::engine::config::DeviceSettings;
use crate::engine::observe::{DeviceRead, DeviceUse, LOG_LIMIT};

#[derive(Clone, Copy)]
pub struct Service {
    pub end: Nanos,
    /// Other requests delayed it by over a tenth of its own time.
    pub was_congested: bool,
    /// It is reported together with the request before it.
    pub joins_batch: bool,
}

/// The reads of programs other than the server, as a Poisson process.
struct Background {
    seed: Seed,
    drive_seed: Seed,
    mean_gap: f64,
    /// Traffic further back than this has no effect on the present.
    memory: Nanos,
    arrivals: u64,
    next: Nanos,
}

#[derive(Clone, Default)]
struct FileState {
    /// The block after its last read.
    head: Option<Block>,
    read_ahead: DriveReadAhead,
    /// The blocks at which a read has begun, and how many more have begun there. Most blocks are read once, and a bit
    /// for each stays in the processor's cache.
    read_once: BlockSet,
    read_again: BlockMap<u16>,
}

impl FileState {
    /// Numbers the reads that begin at one block from 1, so that each draws its own latency.
    #[inline]
    fn count_read(&mut self, block: Block) -> u16 {
        if self.read_once.insert(block) {
            return 1;
        }
        let again = self.read_again.get_mut(block);
        *again = again.wrapping_add(1);
        again.wrapping_add(1)
    }
}

pub struct Device {
    settings: DeviceSettings,
    seed: Seed,
    single_block_spacing: Nanos,
    drives: Vec<Drive>,
    files: Vec<FileState>,
    background: Option<Background>,
    /// Every request's time from arrival to end, summed.
    residence: u128,
    by_scan: Vec<DeviceUse>,
    pub log: Option<Vec<DeviceRead>>,
}

impl Device {
    pub fn new(settings: &DeviceSettings, seed: Seed, tables: usize, scans: usize) -> Self {
        let background = (settings.background_iops > 0.0).then(|| {
            let mean_gap = 1e9 / settings.background_iops;
            let memory = Nanos::from_f64((4096.0 * mean_gap).max(16.0 * settings.latency.mean()));
            let seed = seed.named("background");
            Background { seed, drive_seed: seed.named("drive"), mean_gap, memory, arrivals: 0, next: Nanos::ZERO }
        });
        Self {
            settings: settings.clone(),
            seed: seed.named("latency"),
            single_block_spacing: settings.spacing(1),
            drives: (0..settings.drives).map(|_| Drive::default()).collect(),
            files: vec![FileState::default(); tables * Relation::ALL.len()],
            background,
            residence: 0,
            by_scan: vec![DeviceUse::default(); scans],
            log: None,
        }
    }

    #[inline(always)]
    pub fn serves_in_batches(&self) -> bool {
        self.settings.per_batched_read.is_some()
    }

    /// The requests at the device at `now`.
    #[inline]
    pub fn occupancy(&mut self, now: Nanos) -> usize {
        if self.background.is_some() {
            self.admit_background(now);
        }
        self.drives.iter_mut().map(|drive| drive.occupancy(now)).sum()
    }

    #[inline(never)]
    pub fn read(&mut self, arrival: Nanos, extent: Extent, owner: ScanId) -> Service {
        if self.background.is_some() {
            self.admit_background(arrival);
        }
        if self.drives.len() == 1 && extent.blocks == 1 {
            return self.read_from(0, arrival, extent, owner);
        }
        self.read_in_parts(arrival, extent, owner)
    }

    /// The read ends with the last of its requests.
    #[inline(never)]
    fn read_in_parts(&mut self, arrival: Nanos, extent: Extent, owner: ScanId) -> Service {
        let mut whole = Service { end: arrival, was_congested: false, joins_batch: false };
        for request in self.settings.request_limits().split(extent) {
            let drive = ((request.first / self.settings.stripe) as usize + extent.file()) % self.drives.len();
            let part = self.read_from(drive, arrival, request, owner);
            whole.end = whole.end.max(part.end);
            whole.was_congested |= part.was_congested;
            if request.first == extent.first {
                whole.joins_batch = part.joins_batch;
            }
        }
        whole
    }

    #[inline(always)]
    fn read_from(&mut self, drive: usize, arrival: Nanos, extent: Extent, owner: ScanId) -> Service {
        let (settings, file) = (&self.settings, &mut self.files[extent.file()]);
        let mut latency = settings.latency.draw(
            #[inline(always)]
            || {
                let times_read = file.count_read(extent.first);
                self.seed
                    .generator(u64::from(times_read) << 48 | (extent.file() as u64) << 32 | u64::from(extent.first))
            },
        );
        if let Some(sequential) = settings.sequential_latency
            && file.head.replace(extent.end()) == Some(extent.first)
        {
            latency = latency.min(sequential);
        }
        let transfer = settings.per_block * (extent.blocks - 1);
        let mut alone = latency + transfer;
        let mut is_read_ahead = false;
        if settings.read_ahead_gap > 0
            && let Some(ready) = file.read_ahead.ready_at(settings, arrival, extent, arrival + alone)
        {
            alone = ready.since(arrival).max(settings.sequential_latency.unwrap_or_default().min(alone));
            is_read_ahead = true;
        }
        let spacing = if extent.blocks == 1 { self.single_block_spacing } else { settings.spacing(extent.blocks) };
        let request = Request { arrival, alone, transfer, spacing, is_read_ahead, owner: Some(owner) };
        let Served { end, joins_batch } = self.serve(drive, request);
        let used = &mut self.by_scan[usize::from(owner)];
        used.requests += 1;
        used.blocks += u64::from(extent.blocks);
        // A signed number converts in one instruction.
        used.own_residence += (end - arrival).0.cast_signed() as f64;
        if let Some(log) = self.log.as_mut().filter(|log| log.len() < LOG_LIMIT) {
            log.push(DeviceRead { extent, arrival, end });
        }
        Service { end, was_congested: end.since(arrival + alone).0 > alone.0 / 10, joins_batch }
    }

    /// One of the two 4 kB pages of `block`. The second follows on from the first. Each takes as long as a block.
    #[cold]
    pub fn read_page(&mut self, arrival: Nanos, block: Extent, is_first: bool, owner: ScanId) -> Service {
        if !is_first {
            self.files[block.file()].head = Some(block.first);
            self.by_scan[usize::from(owner)].blocks -= 1;
        }
        self.read(arrival, block, owner)
    }

    #[inline(always)]
    fn serve(&mut self, drive: usize, request: Request) -> Served {
        let served = self.drives[drive].serve(&self.settings, request);
        self.residence += u128::from((served.end - request.arrival).0);
        served
    }

    #[inline(never)]
    fn admit_background(&mut self, now: Nanos) {
        let Some(mut traffic) = self.background.take() else { return };
        traffic.next = traffic.next.max(now.since(traffic.memory));
        while traffic.next <= now {
            let mut draws = traffic.seed.whole_generator(traffic.arrivals);
            let gap: f64 = draws.sample(Exp1);
            let drive = traffic.drive_seed.below(traffic.arrivals, self.drives.len() as u64) as usize;
            let alone = self.settings.latency.draw(|| draws);
            let (arrival, spacing) = (traffic.next, self.single_block_spacing);
            self.serve(
                drive,
                Request { arrival, alone, transfer: Nanos::ZERO, spacing, is_read_ahead: false, owner: None },
            );
            traffic.arrivals += 1;
            traffic.next += Nanos::from_f64((traffic.mean_gap * gap).min(4e18));
        }
        self.background = Some(traffic);
    }

    /// A request that waits for the rest of its batch is still in flight.
    pub fn note_held_back(&mut self, owner: ScanId, time: Nanos) {
        self.residence += u128::from(time.0);
        self.by_scan[usize::from(owner)].own_residence += time.as_f64();
    }

    /// What a scan has asked of the device up to `now`.
    pub fn use_by(&self, scan: ScanId, now: Nanos) -> DeviceUse {
        let mut used = self.by_scan[usize::from(scan)];
        let mut residence = self.residence;
        for (end, owner) in self.drives.iter().flat_map(Drive::requests) {
            residence -= u128::from(end.since(now).0);
            if *owner == Some(scan) {
                used.own_residence -= end.since(now).as_f64();
            }
        }
        DeviceUse { residence: residence as f64, ..used }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::config::{Latency, Machine};

    /// The ends of five reads that arrive together.
    fn ends(queue_depth: u32, iops: Option<f64>) -> [u64; 5] {
        let latency = Latency::Constant(Nanos(1000));
        let mut device =
            Device::new(&DeviceSettings { latency, queue_depth, iops, ..Machine::default().device }, Seed(1), 1, 1);
        let read = |first| Extent { table: 0, relation: Relation::Heap, first, blocks: 1 };
        [0, 2, 4, 6, 8].map(|first| device.read(Nanos::ZERO, read(first), 0).end.0)
    }

    #[test]
    fn reads_wait_for_a_slot_and_for_the_cap_on_their_rate() {
        assert_eq!(ends(2, None), [1000, 1000, 2000, 2000, 3000]);
        assert_eq!(ends(32, Some(1e7)), [1000, 1100, 1200, 1300, 1400]);
    }

    #[test]
    fn each_drive_of_a_striped_device_has_its_share_of_the_caps() {
        let latency = Latency::Constant(Nanos(1000));
        let striped = DeviceSettings { latency, iops: Some(1e7), drives: 2, stripe: 4, ..Machine::default().device };
        let mut device = Device::new(&striped, Seed(1), 1, 1);
        let mut end = |(first, blocks)| {
            device.read(Nanos::ZERO, Extent { table: 0, relation: Relation::Heap, first, blocks }, 0).end.0
        };
        // The last read has a part on each drive.
        assert_eq!([(0, 1), (1, 1), (4, 1), (8, 1), (14, 4)].map(&mut end), [1000, 1200, 1000, 1400, 1600]);
    }
}
