//! The storage device: first come, first served, with a number of slots and caps on the rate of starts.
//!
//! Requests arrive in the order of time and none overtakes another, so a request's end is known on its arrival.

use std::collections::VecDeque;

use rand::RngExt;
use rand_distr::Exp1;

use super::BackendId;
use super::events::insert_in_order;
use crate::base::block_map::BlockMap;
use crate::base::random::Seed;
use crate::base::units::{Block, Extent, Nanos, Relation};
use crate::engine::config::DeviceSettings;
use crate::engine::observe::{DeviceRead, DeviceUse, LOG_LIMIT};

#[derive(Clone, Copy)]
pub struct Service {
    pub end: Nanos,
    /// Other requests delayed it by over a tenth of its own time.
    pub was_congested: bool,
}

/// The reads of programs other than the server, as a Poisson process.
struct Background {
    seed: Seed,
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
    /// How often a read has begun at each block, so that each draws its own latency.
    times_read: BlockMap<u16>,
}

pub struct Device {
    settings: DeviceSettings,
    seed: Seed,
    single_block_spacing: Nanos,
    /// The requests at the device in the order of their ends, each with the backend that caused it.
    present: VecDeque<(Nanos, Option<BackendId>)>,
    last_arrival: Nanos,
    /// The earliest start that the caps allow.
    next_start: Nanos,
    files: Vec<FileState>,
    background: Option<Background>,
    /// Every request's time from arrival to end, summed.
    residence: u128,
    by_backend: Vec<DeviceUse>,
    pub log: Option<Vec<DeviceRead>>,
}

impl Device {
    pub fn new(settings: &DeviceSettings, seed: Seed, tables: usize, backends: usize) -> Self {
        let background = (settings.background_iops > 0.0).then(|| {
            let mean_gap = 1e9 / settings.background_iops;
            let memory = Nanos::from_f64((4096.0 * mean_gap).max(16.0 * settings.latency.mean()));
            Background { seed: seed.named("background"), mean_gap, memory, arrivals: 0, next: Nanos::ZERO }
        });
        Self {
            settings: settings.clone(),
            seed: seed.named("latency"),
            single_block_spacing: settings.spacing(1),
            present: VecDeque::new(),
            last_arrival: Nanos::ZERO,
            next_start: Nanos::ZERO,
            files: vec![FileState::default(); tables * Relation::ALL.len()],
            background,
            residence: 0,
            by_backend: vec![DeviceUse::default(); backends],
            log: None,
        }
    }

    /// The requests at the device at `now`.
    pub fn occupancy(&mut self, now: Nanos) -> usize {
        if self.background.is_some() {
            self.admit_background(now);
        }
        self.forget_until(now);
        self.present.len()
    }

    fn forget_until(&mut self, now: Nanos) {
        while self.present.pop_front_if(|(end, _)| *end <= now).is_some() {}
    }

    pub fn read(&mut self, arrival: Nanos, extent: Extent, owner: BackendId) -> Service {
        self.occupancy(arrival);
        let (settings, file) = (&self.settings, &mut self.files[extent.file()]);
        let mut latency = settings.latency.draw(|| {
            let times_read = file.times_read.get_mut(extent.first);
            *times_read = times_read.wrapping_add(1);
            self.seed.generator(u64::from(*times_read) << 48 | (extent.file() as u64) << 32 | u64::from(extent.first))
        });
        if let Some(sequential) = settings.sequential_latency
            && file.head.replace(extent.end()) == Some(extent.first)
        {
            latency = latency.min(sequential);
        }
        let alone = latency + settings.per_block * (extent.blocks - 1);
        let end = self.serve(arrival, alone, extent.blocks, Some(owner));
        let used = &mut self.by_backend[usize::from(owner)];
        used.requests += 1;
        used.blocks += u64::from(extent.blocks);
        used.own_residence += (end - arrival).as_f64();
        if let Some(log) = self.log.as_mut().filter(|log| log.len() < LOG_LIMIT) {
            log.push(DeviceRead { extent, arrival, end });
        }
        Service { end, was_congested: (end - arrival - alone).0 > alone.0 / 10 }
    }

    fn serve(&mut self, arrival: Nanos, alone: Nanos, blocks: u32, owner: Option<BackendId>) -> Nanos {
        assert!(arrival >= self.last_arrival, "a request reached the device out of order");
        self.last_arrival = arrival;
        let (present, slots) = (self.present.len(), self.settings.queue_depth as usize);
        let slot_free = if present < slots { arrival } else { self.present[present - slots].0 };
        let start = slot_free.max(self.next_start);
        self.next_start = start + if blocks == 1 { self.single_block_spacing } else { self.settings.spacing(blocks) };
        let end = start + alone + self.settings.per_concurrent_read * present.min(slots - 1) as u64;
        insert_in_order(&mut self.present, end, owner);
        self.residence += u128::from((end - arrival).0);
        end
    }

    fn admit_background(&mut self, now: Nanos) {
        let Some(mut traffic) = self.background.take() else { return };
        traffic.next = traffic.next.max(now.since(traffic.memory));
        while traffic.next <= now {
            let mut draws = traffic.seed.generator(traffic.arrivals);
            let gap: f64 = draws.sample(Exp1);
            self.forget_until(traffic.next);
            self.serve(traffic.next, self.settings.latency.draw(|| draws), 1, None);
            traffic.arrivals += 1;
            traffic.next += Nanos::from_f64((traffic.mean_gap * gap).min(4e18));
        }
        self.background = Some(traffic);
    }

    /// What a backend has asked of the device up to `now`.
    pub fn use_by(&self, backend: BackendId, now: Nanos) -> DeviceUse {
        let mut used = self.by_backend[usize::from(backend)];
        let mut residence = self.residence;
        for (end, owner) in &self.present {
            residence -= u128::from(end.since(now).0);
            if *owner == Some(backend) {
                used.own_residence -= end.since(now).as_f64();
            }
        }
        DeviceUse { residence: residence as f64, ..used }
    }
}
