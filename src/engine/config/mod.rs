//! The settings of one run, other than its workload and its policy.

mod consumer;
mod implied_joins;
mod join;
mod latency;
mod machine;
mod postgres;
mod scan;

pub use consumer::{Consumer, Visibility};
pub use implied_joins::{ImpliedJoins, ImpliedMerge, Restore};
pub use join::{Join, JoinKind, JoinSettings, JoinVolume};
pub use latency::{Latency, Percentile, Spread};
pub use machine::{
    Cpu, CpuOverrides, DeviceOverrides, DeviceSettings, KernelOverrides, KernelSettings, Machine, RequestLimits, Scale,
};
pub use postgres::{IoMethod, PoolSettings, Postgres, PostgresOverrides};
pub use scan::{ScanKind, ScanSettings, StreamFlag};

use std::sync::Arc;

use crate::base::random::Seed;
use crate::base::units::Nanos;
use crate::policy::PolicySpec;
use crate::workload::{Statement, WholeCache};

#[derive(Clone, Debug)]
pub struct Setup {
    pub machine: Machine,
    pub postgres: Postgres,
    pub scan: ScanSettings,
    pub consumer: Consumer,
    pub joins: Vec<Join>,
    pub clients: Vec<Client>,
    /// SQL in place of the scan, which only a whole server can run, with the caches of its tables and of its indexes.
    pub statement: Option<(Arc<Statement>, [WholeCache; 2])>,
    pub seed: Seed,
}

/// Other backends, which start at the same moment as the top-level one.
#[derive(Clone, Debug)]
pub struct Client {
    pub count: u32,
    /// By default, the policy under test.
    pub policy: Option<PolicySpec>,
    pub has_own_table: bool,
    pub scan: ScanSettings,
    pub consumer: Consumer,
}

impl Setup {
    /// The machine's CPU costs, as this server incurs them.
    pub fn costs(&self) -> Cpu {
        let cpu = self.machine.cpu;
        Cpu { checksum_block: cpu.checksum_block * u32::from(self.postgres.data_checksums), ..cpu }
    }

    /// The mean time of one read through the stream at an idle device, from its submission until the backend has it.
    pub fn round_trip(&self) -> Nanos {
        let cpu = self.costs();
        let hand_off = match self.postgres.io_method {
            IoMethod::Worker => cpu.worker_enqueue + cpu.worker_signal + cpu.worker_wakeup + cpu.backend_wakeup,
            IoMethod::IoUring => cpu.uring_submit,
            IoMethod::Sync => Nanos::ZERO,
        };
        let submission = cpu.read_call + cpu.device_submit + cpu.idle_device_submit;
        let latency = Nanos::from_f64(self.machine.device.latency.mean());
        hand_off + submission + latency + cpu.device_wakeup + cpu.checksum_block
    }

    /// The top level has rescans or restores.
    pub fn resets_streams(&self) -> bool {
        self.consumer.rescans.or(self.consumer.restore_every).is_some() || !self.joins.is_empty()
    }
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            machine: Machine::default(),
            postgres: Postgres::default(),
            scan: ScanSettings::default(),
            consumer: Consumer::default(),
            joins: Vec::new(),
            clients: Vec::new(),
            statement: None,
            seed: Seed(1),
        }
    }
}
