//! The figures of a machine that are fitted to a scan's times, and the step from one guess at them to the next.

use crate::base::units::{BLOCK_BYTES, Nanos, rounded};
use crate::engine::Metrics;
use crate::scenario::Scenario;
use crate::workload::cache::Misses;

/// The time to copy a block from the kernel's cache, in nanoseconds.
const COPY_NANOS: [f64; 2] = [100.0, 12_000.0];

/// The time for each block at a device's cap, in nanoseconds: from 2 GB/s down to 2 MB/s.
const CAPPED_BLOCK_NANOS: [f64; 2] = [4e3, 4e6];
const ANY_FACTORS: [f64; 2] = [0.01, 100.0];
const DEVICE_SHARE: [f64; 2] = [0.02, 0.6];

/// Where the reads came from, which decides the parameter that is fitted to the I/O time.
#[derive(Clone, Copy)]
pub enum ReadsFrom {
    /// With the believable factors on its latency.
    Device([f64; 2]),
    /// A device with whatever latency the plan has, for a plan that fits nothing else.
    AnyDevice,
    /// A device whose throughput is the limit.
    CappedDevice,
    KernelCache,
    /// The device as it is, for the share of reads that the kernel's cache lacks.
    Both,
}

#[derive(Clone, Copy)]
pub struct Guess {
    source: ReadsFrom,
    /// The factor on the device's latency, the time of a block or a copy, or the share of reads that reach the device.
    pub parameter: f64,
    pub range: [f64; 2],
    /// The query's work on each row, in nanoseconds.
    per_row: f64,
    cpu_scale: f64,
    /// The guess before: its parameter, and the I/O time that it gave.
    last: Option<(f64, f64)>,
}

impl Guess {
    pub fn new(source: ReadsFrom) -> Self {
        let (range, parameter) = match source {
            ReadsFrom::Device(factors) => (factors, 1.0),
            ReadsFrom::AnyDevice => (ANY_FACTORS, 1.0),
            ReadsFrom::KernelCache => (COPY_NANOS, 1000.0),
            ReadsFrom::CappedDevice => (CAPPED_BLOCK_NANOS, 1e5),
            ReadsFrom::Both => (DEVICE_SHARE, 0.3),
        };
        Self { source, parameter, range, per_row: 0.0, cpu_scale: 1.0, last: None }
    }

    pub fn write_to(&self, scenario: &mut Scenario) {
        match self.source {
            ReadsFrom::Device(_) | ReadsFrom::AnyDevice => scenario.scale.latency = rounded(self.parameter, 3),
            ReadsFrom::CappedDevice => {
                let megabytes = rounded(1e3 * BLOCK_BYTES as f64 / self.parameter, 3);
                scenario.device.bandwidth = Some((megabytes * 1e6).round() as u64);
            }
            ReadsFrom::Both => {
                scenario.last_scan_mut().cache.misses = Misses::KernelShare(rounded(1.0 - self.parameter, 3))
            }
            ReadsFrom::KernelCache => {
                scenario.last_scan_mut().cache.misses = Misses::Kernel;
                scenario.cpu.copy_block = Some(Nanos::from_f64(self.parameter));
            }
        }
        scenario.cpu.per_output_row = Some(Nanos::from_f64(rounded(self.per_row, 3)));
        scenario.scale.cpu = rounded(self.cpu_scale, 3);
    }

    /// This guess gave `metrics`. The plan has `io_ms` of I/O time, and `excess_ms` more of the rest.
    pub fn improved(&self, metrics: &Metrics, io_ms: f64, excess_ms: f64) -> Self {
        let mut next = Self { last: Some((self.parameter, metrics.io_time_ms)), ..*self };
        // Time beyond the scan's ordinary costs is the query's work on each row. Less means a faster processor.
        let per_row = self.per_row + excess_ms * 1e6 / metrics.rows.max(1) as f64 / self.cpu_scale;
        next.per_row = per_row.clamp(0.0, 1e10);
        if per_row < 0.0 {
            let rest_ms = metrics.process_ms() - metrics.io_time_ms;
            next.cpu_scale = (self.cpu_scale * (1.0 + excess_ms / rest_ms).max(0.1)).clamp(0.6, 1.0);
        }
        // The I/O time is about linear in the parameter, so the secant finds it in a few steps.
        let secant = self.last.map(|(before, io_before)| (metrics.io_time_ms - io_before) / (self.parameter - before));
        let through_zero = metrics.io_time_ms.max(1e-6) / self.parameter;
        let slope = secant.filter(|slope| slope.is_finite() && *slope > 0.0).unwrap_or(through_zero);
        let [least, most] = self.range;
        next.parameter = (self.parameter + (io_ms - metrics.io_time_ms) / slope).clamp(least, most);
        next
    }

    /// Another step would change nothing that matters, as when a figure has reached the end of its range.
    pub fn is_near(&self, other: &Self) -> bool {
        let figures = |guess: &Self| [guess.parameter, guess.per_row, guess.cpu_scale];
        figures(self).into_iter().zip(figures(other)).all(|(own, other)| (own - other).abs() <= 0.005 * other)
    }
}
