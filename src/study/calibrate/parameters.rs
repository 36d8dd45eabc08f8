//! The figures of a machine that calibration may move.

use crate::base::units::{Nanos, rounded};
use crate::engine::config::{Cpu, Machine};

pub struct Parameter {
    pub section: &'static str,
    pub key: &'static str,
    /// Where the search starts if the measurements suggest nothing. Times are in nanoseconds, and rates are per second.
    pub prior: f64,
    /// How far it may lie from that, beside the other parameters.
    pub latitude: f64,
    /// What a profile should say if nothing measures it, where that is not the key's default.
    pub estimate: Option<f64>,
    pub set: fn(&mut Machine, f64),
    /// Formats a value for the profile.
    pub toml: fn(f64) -> String,
}

/// A few tables can hardly tell the cost of a leaf from that of its rows. Left free, these would take up the tables'
/// noise, and mislead on an index with other leaves.
const LEAF_COSTS: [&str; 2] = ["per_leaf", "cold_leaf"];
const LEAF_LATITUDE: f64 = 0.1;

fn duration(nanos: f64) -> String {
    format!("\"{}\"", Nanos::from_f64(nanos))
}

const fn device(key: &'static str, prior: f64, set: fn(&mut Machine, f64)) -> Parameter {
    Parameter { section: "device", key, prior, latitude: 1.0, estimate: None, set, toml: duration }
}

pub const LATENCY: usize = 0;
pub const SEQUENTIAL: usize = 1;
pub const PER_BLOCK: usize = 2;
pub const PER_CONCURRENT_READ: usize = 3;
pub const IOPS: usize = 4;
pub const BANDWIDTH: usize = 5;

/// The device's parameters come first, in the order of the constants above. `typical` holds the default machine's
/// costs.
pub fn all(typical: &Cpu) -> Vec<Parameter> {
    let defaults = Machine::default().cpu;
    // Fitting multiplies a value, so a cost that is zero by default needs another starting value.
    macro_rules! cpu {
        ($($key:ident $(= $start:literal)?),*) => {
            [$(Parameter {
                section: "cpu",
                key: stringify!($key),
                prior: typical.$key.as_f64() $(.max($start))?,
                latitude: if LEAF_COSTS.contains(&stringify!($key)) { LEAF_LATITUDE } else { 1.0 },
                estimate: (typical.$key != defaults.$key).then_some(typical.$key.as_f64()),
                set: |machine, nanos| machine.cpu.$key = Nanos::from_f64(nanos),
                toml: duration,
            }),*]
        };
    }
    let device = [
        device("latency", 1e5, |machine, mean| {
            machine.device.latency = machine.device.latency.scaled(mean / machine.device.latency.mean());
        }),
        device("sequential_latency", 1e5, |machine, nanos| {
            machine.device.sequential_latency = Some(Nanos::from_f64(nanos))
        }),
        device("per_block", 1500.0, |machine, nanos| machine.device.per_block = Nanos::from_f64(nanos)),
        device("per_concurrent_read", 500.0, |machine, nanos| {
            machine.device.per_concurrent_read = Nanos::from_f64(nanos)
        }),
        Parameter {
            toml: |iops| format!("{iops:.0}"),
            ..device("iops", 1e6, |machine, iops| machine.device.iops = Some(iops.round().max(1.0)))
        },
        Parameter {
            toml: |rate| format!("\"{}MB/s\"", rounded(rate.max(1e6) / 1e6, 3)),
            ..device("bandwidth", 7e9, |machine, rate| machine.device.bandwidth = Some(rate.max(1e6) as u64))
        },
    ];
    let cpu = cpu!(
        per_tuple,
        index_fetch = 20.0,
        per_query = 300_000.0,
        per_rescan = 1500.0,
        per_merged_row = 100.0,
        per_leaf,
        cold_leaf = 3000.0,
        buffer_hit,
        cold_page = 150.0,
        stream_block,
        fast_path_block,
        extra_pin,
        per_hundred_pins = 20.0,
        read_call,
        copy_block,
        cache_block = 300.0,
        checksum_block = 1000.0,
        device_submit,
        device_submit_block = 300.0,
        idle_device_submit = 3000.0,
        device_wakeup = 8000.0,
        uring_submit,
        uring_offload,
        worker_enqueue,
        worker_signal,
        worker_wakeup,
        worker_turnaround,
        backend_signal = 5000.0,
        backend_wakeup,
        context_switch,
        idle_core_wakeup = 8000.0,
        migration_delay = 500_000.0,
        time_slice,
        process_start
    );
    assert!(cpu.iter().all(|parameter| parameter.prior > 0.0), "a cost of zero needs a starting value");
    device.into_iter().chain(cpu).collect()
}
