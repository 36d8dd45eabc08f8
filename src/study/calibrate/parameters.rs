//! The figures of a machine that calibration may move, and what is believed of each before any measurement.

use crate::base::units::{Nanos, rounded};
use crate::engine::config::{Cpu, Latency, Machine};

pub struct Parameter {
    pub section: &'static str,
    pub key: &'static str,
    /// Times are in nanoseconds, and rates are per second. The measurements suggest another for most of the device's.
    pub prior: f64,
    /// The factor by which machines differ from that: one standard deviation.
    pub spread: f64,
    /// What a profile should say if nothing measures it, where that is not the key's default.
    pub estimate: Option<f64>,
    pub set: fn(&mut Machine, f64),
    /// Formats a value for the profile.
    pub toml: fn(f64) -> String,
}

/// A few tables can hardly tell the cost of a leaf from that of its rows. Left free, these would take up the tables'
/// noise, and mislead on an index with other leaves.
const LEAF: f64 = 1.2;
/// The server's and the kernel's own code, which differs with the processor's speed.
const CODE: f64 = 2.0;
/// What depends on the memory, or on the query above the scan.
const MEMORY: f64 = 3.0;
/// What a virtual machine makes many times dearer: waking a process or a device, and missing the TLB.
const VIRTUAL: f64 = 4.0;
const DEVICE: f64 = 5.0;

fn duration(nanos: f64) -> String {
    format!("\"{}\"", Nanos::from_f64(nanos))
}

const fn device(key: &'static str, prior: f64, set: fn(&mut Machine, f64)) -> Parameter {
    Parameter { section: "device", key, prior, spread: DEVICE, estimate: None, set, toml: duration }
}

pub const LATENCY: usize = 0;
pub const LATENCY_SPREAD: usize = 1;
pub const SEQUENTIAL: usize = 2;
pub const PER_BLOCK: usize = 3;
pub const PER_CONCURRENT_READ: usize = 4;
pub const PER_BATCHED_READ: usize = 5;
pub const IOPS: usize = 6;
pub const BANDWIDTH: usize = 7;

/// It is fitted only where reads end in batches. Otherwise each read has one, and it passes for a cost of submitting.
pub const INTERRUPT: &str = "uring_interrupt";

/// The device's parameters come first, in the order of the constants above. `stock` holds the default machine's costs.
///
/// The priors are round figures from the sources of `docs/machines.md`, or estimates. They are not the stock costs,
/// because those are themselves fitted with them.
pub fn all(stock: &Cpu) -> Vec<Parameter> {
    let defaults = Machine::default().cpu;
    macro_rules! cpu {
        ($($key:ident = $prior:literal within $spread:ident),*) => {
            [$(Parameter {
                section: "cpu",
                key: stringify!($key),
                prior: f64::from($prior),
                spread: $spread,
                estimate: (stock.$key != defaults.$key).then_some(stock.$key.as_f64()),
                set: |machine, nanos| machine.cpu.$key = Nanos::from_f64(nanos),
                toml: duration,
            }),*]
        };
    }
    let cpu = cpu!(
        per_tuple = 50 within MEMORY,
        index_fetch = 30 within CODE,
        bitmap_fetch = 30 within CODE,
        per_query = 500_000 within MEMORY,
        per_rescan = 2500 within CODE,
        per_merged_row = 200 within CODE,
        per_leaf = 7000 within LEAF,
        cold_leaf = 3000 within LEAF,
        bitmap_page = 100 within CODE,
        buffer_hit = 200 within CODE,
        cold_page = 200 within MEMORY,
        map_buffer = 300 within MEMORY,
        stream_block = 25 within CODE,
        fast_path_block = 10 within CODE,
        extra_pin = 100 within CODE,
        per_hundred_pins = 20 within VIRTUAL,
        read_call = 600 within CODE,
        copy_block = 600 within CODE,
        cache_block = 500 within MEMORY,
        fresh_buffer = 1500 within MEMORY,
        checksum_block = 1000 within CODE,
        device_submit = 3000 within MEMORY,
        device_submit_block = 200 within MEMORY,
        idle_device_submit = 3000 within VIRTUAL,
        device_wakeup = 5000 within VIRTUAL,
        uring_submit = 600 within MEMORY,
        uring_interrupt = 2000 within VIRTUAL,
        uring_offload = 2000 within MEMORY,
        worker_enqueue = 500 within CODE,
        worker_signal = 1500 within VIRTUAL,
        worker_wakeup = 4000 within VIRTUAL,
        worker_turnaround = 700 within MEMORY,
        backend_signal = 3000 within VIRTUAL,
        backend_wakeup = 4000 within VIRTUAL,
        context_switch = 2400 within MEMORY,
        idle_core_wakeup = 8000 within VIRTUAL,
        migration_delay = 500_000 within MEMORY,
        time_slice = 1_400_000 within CODE,
        process_start = 4_000_000 within MEMORY
    );
    of_device().into_iter().chain(cpu).collect()
}

fn of_device() -> [Parameter; 8] {
    [
        device("latency", 1e5, |machine, mean| {
            machine.device.latency = machine.device.latency.scaled(mean / machine.device.latency.mean());
        }),
        Parameter {
            spread: 1.6,
            toml: |cv| cv.to_string(),
            ..device("latency.cv", 0.25, |machine, cv| {
                let mean = Nanos::from_f64(machine.device.latency.mean());
                machine.device.latency = Latency::log_normal(mean, cv.min(10.0));
            })
        },
        Parameter {
            spread: MEMORY,
            ..device("sequential_latency", 1e5, |machine, nanos| {
                machine.device.sequential_latency = Some(Nanos::from_f64(nanos))
            })
        },
        device("per_block", 1500.0, |machine, nanos| machine.device.per_block = Nanos::from_f64(nanos)),
        device("per_concurrent_read", 500.0, |machine, nanos| {
            machine.device.per_concurrent_read = Nanos::from_f64(nanos)
        }),
        device("per_batched_read", 10_000.0, |machine, nanos| {
            machine.device.per_batched_read = Some(Nanos::from_f64(nanos))
        }),
        Parameter {
            toml: |iops| format!("{iops:.0}"),
            ..device("iops", 1e6, |machine, iops| machine.device.iops = Some(iops.round().max(1.0)))
        },
        Parameter {
            toml: |rate| format!("\"{}MB/s\"", rounded(rate.max(1e6) / 1e6, 3)),
            ..device("bandwidth", 7e9, |machine, rate| machine.device.bandwidth = Some(rate.max(1e6) as u64))
        },
    ]
}

pub fn number_of(parameters: &[Parameter], key: &str) -> usize {
    parameters.iter().position(|parameter| parameter.key == key).expect("it is a parameter")
}

/// `value` gives each parameter by its number, or `None` to leave it as it is.
pub fn machine_with(blank: &Machine, parameters: &[Parameter], value: impl Fn(usize) -> Option<f64>) -> Machine {
    let mut machine = blank.clone();
    for (n, parameter) in parameters.iter().enumerate() {
        value(n).into_iter().for_each(|value| (parameter.set)(&mut machine, value));
    }
    machine
}
