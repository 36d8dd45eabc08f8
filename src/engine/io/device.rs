//! The storage device: first come, first served, with a number of slots and caps on the rate of starts.
//!
//! Reads must arrive in the order of time. Nothing later can then overtake one, so its end is known on arrival.

use super::timetable::Timetable;
use crate::base::chance::Seed;
use crate::base::units::{Block, Extent, Nanos};
use crate::engine::clock::LOG_LIMIT;
use crate::engine::config::DeviceSettings;
use crate::engine::observe::DeviceRead;

/// Other processes' reads, as a Poisson process.
struct Background {
    seed: Seed,
    mean_gap: f64,
    /// Traffic further back than this has no effect on the present.
    memory: Nanos,
    arrivals: u64,
    next: Nanos,
}

pub struct Device<'a> {
    settings: &'a DeviceSettings,
    seed: Seed,
    single_block_spacing: Nanos,
    /// When each read at the device will end.
    ends: Timetable,
    /// The earliest start that the caps allow.
    next_start: Nanos,
    /// For each relation, the block after its last read.
    heads: [Option<Block>; 2],
    background: Option<Background>,
    /// The last read spent longer waiting for the device than a tenth of its own service.
    pub congested: bool,
    /// Every read's time from arrival to end, summed.
    residence: u128,
    pub log: Option<Vec<DeviceRead>>,
}

impl<'a> Device<'a> {
    pub fn new(settings: &'a DeviceSettings, seed: Seed) -> Self {
        let background = (settings.background_iops > 0.0).then(|| {
            let mean_gap = 1e9 / settings.background_iops;
            let memory = Nanos::from_f64((4096.0 * mean_gap).max(16.0 * settings.latency.mean()));
            Background { seed: seed.named("background"), mean_gap, memory, arrivals: 0, next: Nanos::ZERO }
        });
        Self {
            settings,
            seed: seed.named("latency"),
            single_block_spacing: settings.spacing(1),
            ends: Timetable::default(),
            next_start: Nanos::ZERO,
            heads: [None; 2],
            background,
            congested: false,
            residence: 0,
            log: None,
        }
    }

    /// The reads at the device at `now`.
    #[inline(always)]
    pub fn occupancy(&mut self, now: Nanos) -> usize {
        if self.background.is_some() {
            self.admit_background(now);
        }
        self.ends.forget_until(now);
        self.ends.len()
    }

    /// Returns the moment at which the read ends.
    #[inline(always)]
    pub fn read(&mut self, arrival: Nanos, extent: Extent) -> Nanos {
        self.occupancy(arrival);
        let settings = self.settings;
        let mut latency =
            settings.latency.draw(|| self.seed.bits(u64::from(extent.first) << 1 | extent.relation as u64));
        if let Some(sequential) = settings.sequential_latency
            && self.heads[extent.relation as usize].replace(extent.end()) == Some(extent.first)
        {
            latency = latency.min(sequential);
        }
        let service = latency + settings.per_block * (extent.blocks - 1);
        let end = self.serve(arrival, service, extent.blocks);
        self.congested = (end - arrival - service).0 > service.0 / 10;
        if let Some(log) = self.log.as_mut().filter(|log| log.len() < LOG_LIMIT) {
            log.push(DeviceRead { extent, arrival, end });
        }
        end
    }

    #[inline(always)]
    fn serve(&mut self, arrival: Nanos, service: Nanos, blocks: u32) -> Nanos {
        let (present, slots) = (self.ends.len(), self.settings.queue_depth as usize);
        let slot_free = if present < slots { arrival } else { self.ends.nth(present - slots) };
        let start = slot_free.max(self.next_start);
        self.next_start = start + if blocks == 1 { self.single_block_spacing } else { self.settings.spacing(blocks) };
        let end = start + service + self.settings.per_concurrent_read * present.min(slots - 1) as u64;
        self.ends.insert(end);
        self.residence += u128::from((end - arrival).0);
        end
    }

    #[inline(never)]
    fn admit_background(&mut self, now: Nanos) {
        let Some(mut traffic) = self.background.take() else { return };
        traffic.next = traffic.next.max(now.since(traffic.memory));
        while traffic.next <= now {
            let draws = traffic.seed.nth(traffic.arrivals);
            self.ends.forget_until(traffic.next);
            self.serve(traffic.next, self.settings.latency.draw(|| draws.bits(0)), 1);
            traffic.arrivals += 1;
            traffic.next += Nanos::from_f64((-traffic.mean_gap * libm::log(1.0 - draws.unit(1))).min(4e18));
        }
        self.background = Some(traffic);
    }

    /// The number of reads at the device, integrated over time up to `now`.
    pub fn queue_integral(&self, now: Nanos) -> f64 {
        self.residence.saturating_sub(self.ends.time_left(now)) as f64
    }
}
