//! Little's law: stay as many blocks ahead as the consumer uses up during one read.

use std::collections::VecDeque;

use super::Builtin;
use crate::base::settings::{Kind, settings};
use crate::policy::{Policy, Read, View};

/// An estimate of its own computing for each read.
const READ_OPERATIONS: u64 = 30;

pub const POLICY: Builtin = Builtin {
    settings: Parameters::SETTINGS,
    ..Builtin::new("cost-model", "Measures latency and consumption, and starts each read just in time.", |values| {
        Box::new(CostModel { gain: Parameters::from_values(values).gain, ..CostModel::default() })
    })
};

settings! {
    struct Parameters {
        /// The distance over the bare minimum, as a margin for jitter.
        gain: f64 = "1.1", Kind::Number(0.1, 100.0);
    }
}

/// The weight of a new sample in the averages of latency and read size.
const WEIGHT: f64 = 1.0 / 8.0;
/// Consumption comes in lumps (leaves, combined reads), so it is averaged over about this many reads.
const CONSUMPTION_READS: f64 = 64.0;

/// Times are in seconds.
#[derive(Default)]
struct CostModel {
    gain: f64,
    /// When each open read was started.
    started: VecDeque<f64>,
    latency: Option<f64>,
    read_blocks: f64,
    /// Decaying sums of the consumer's own time, and of the blocks that it used in that time.
    busy: f64,
    consumed: f64,
    /// The time and the count of delivered blocks at the last read.
    last: Option<(f64, u64)>,
}

impl CostModel {
    /// Only a read that was waited for shows its latency. Any other shows an upper bound.
    fn measure_latency(&mut self, age: f64, waited: bool) {
        self.latency = match self.latency {
            None => Some(age),
            Some(latency) if waited || age < latency => Some(latency + WEIGHT * (age - latency)),
            unchanged => unchanged,
        };
    }

    /// Stalls are left out: a rate that included them would confirm the distance that caused them.
    fn measure_consumption(&mut self, now: f64, stalled: f64, delivered: u64) {
        if let Some((then, delivered_then)) = self.last.replace((now, delivered)) {
            let keep = 1.0 - 1.0 / CONSUMPTION_READS;
            self.busy = keep * self.busy + (now - then - stalled).max(0.0);
            self.consumed = keep * self.consumed + (delivered - delivered_then) as f64;
        }
    }
}

impl Policy for CostModel {
    fn initial_distance(&mut self, _: &View) -> u32 {
        self.last = None;
        1
    }

    /// The right distance does not depend on the hit ratio.
    fn on_hit(&mut self, view: &View) -> u32 {
        view.distance()
    }

    fn on_read_started(&mut self, view: &View, read: Read) {
        self.started.push_back(view.now().as_secs_f64());
        self.read_blocks += WEIGHT * (f64::from(read.blocks) - self.read_blocks);
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        view.charge(READ_OPERATIONS);
        let stalled = if read.waited { view.read_time().as_secs_f64() } else { 0.0 };
        let now = view.now().as_secs_f64();
        let started = self.started.pop_front().unwrap_or(now);
        if !read.attached {
            self.measure_latency(if read.in_backend { stalled } else { now - started }, read.waited);
        }
        self.measure_consumption(now, stalled, view.delivered());
        let latency = match self.latency {
            Some(latency) if self.busy > 0.0 => latency,
            _ => return 2 * view.distance(),
        };
        // The pending read lies within the distance, but is not under way yet.
        let wanted = self.gain * latency * self.consumed / self.busy + 2.0 * self.read_blocks;
        // The first samples are few, so growth is no faster than doubling.
        (wanted.ceil() as u32).min(2 * view.distance())
    }
}
