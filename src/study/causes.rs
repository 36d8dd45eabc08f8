//! What limited a run, worked out from its counters.

use crate::engine::Metrics;

/// Waits of this share of the time show that the reads do not keep up, if at least [`BUSY`] are running on average.
const SATURATED: f64 = 0.08;
const BUSY: f64 = 0.7;

/// With fewer blocks than this ahead on average, the stream is hardly ahead of its consumer.
pub const HARDLY_AHEAD: f64 = 4.0;

/// Where a run's time can go. Together these are all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Cpu,
    Cores,
    Synchronous,
    Distance,
    Stopped,
    Pins,
    Slots,
    Handles,
    Workers,
    Device,
    Ending,
    Leaves,
    RunningReads,
    Parallel,
    /// Any limit of a whole server's own streams.
    LookAhead,
}

use Cause::*;

impl Cause {
    const ALL: [Self; 15] = [
        Cpu,
        Cores,
        Synchronous,
        Distance,
        Stopped,
        Pins,
        Slots,
        Handles,
        Workers,
        Device,
        Ending,
        Leaves,
        RunningReads,
        Parallel,
        LookAhead,
    ];

    /// All causes: the one that limits the run, and then the rest by their time.
    pub fn ranked(m: &Metrics) -> [Self; 15] {
        let mut causes = Self::ALL;
        causes.sort_by(|a, b| b.time(m).total_cmp(&a.time(m)));
        if causes[0] == Cpu && causes[1].hides_computing(m) {
            causes.swap(0, 1);
        }
        causes
    }

    /// True if reads run nearly all the time and the scan still waits for them. Faster computing would then only mean
    /// longer waits.
    fn hides_computing(self, m: &Metrics) -> bool {
        let is_overlapped = matches!(self, Distance | LookAhead | Pins | Slots | Handles | Workers | Device);
        // A statement may compute in one phase and wait in another. Its runs have no figure for waste.
        let is_one_scan = m.server.as_ref().is_none_or(|server| server.has_waste);
        is_overlapped && is_one_scan && self.time(m) >= SATURATED * m.process_ms() && m.own_queue_depth >= BUSY
    }

    pub fn time(self, m: &Metrics) -> f64 {
        match self {
            Cpu => m.cpu_ms,
            Cores => m.hidden_core_ms,
            Synchronous => m.wait_synchronous_ms,
            Distance => m.wait_distance_ms,
            Stopped => m.wait_stopped_ms,
            Pins => m.wait_pins_ms,
            Slots => m.wait_slots_ms,
            Handles => m.hidden_handles_ms,
            Workers => m.wait_workers_ms + m.hidden_workers_ms,
            Device => m.wait_device_ms + m.hidden_device_ms,
            Ending => m.wait_ending_ms,
            Leaves => m.index_wait_ms,
            Parallel => m.hidden_parallel_ms,
            LookAhead => m.wait_look_ahead_ms(),
            RunningReads => {
                let for_handles = m.hidden_handles_ms + m.hidden_workers_ms + m.hidden_device_ms;
                m.hidden_wait_ms - for_handles - m.hidden_core_ms - m.hidden_parallel_ms
            }
        }
    }

    /// The cause whose time in `m` most exceeds its time in `better`.
    pub fn of_gap(m: &Metrics, better: &Metrics) -> Self {
        let excess = |cause: &Self| cause.time(m) - cause.time(better);
        Self::ALL.into_iter().max_by(|a, b| excess(a).total_cmp(&excess(b))).unwrap_or(Cpu)
    }
}
