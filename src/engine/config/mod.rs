//! The settings of one run, other than its workload and its policy.

mod consumer;
mod latency;
mod machine;
mod postgres;

pub use consumer::{Consumer, Visibility};
pub use latency::{Latency, Percentile};
pub use machine::{Cpu, DeviceSettings, KernelSettings, Machine, Scale};
pub use postgres::{IoMethod, Postgres, ScanSettings};

use crate::base::chance::Seed;
use crate::base::settings::Values;

#[derive(Clone, Debug)]
pub struct Setup {
    pub machine: Machine,
    pub postgres: Postgres,
    pub scan: ScanSettings,
    pub consumer: Consumer,
    pub seed: Seed,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            machine: Machine::default(),
            postgres: Postgres::from_values(&Values::defaults(Postgres::SETTINGS)),
            scan: ScanSettings::from_values(&Values::defaults(ScanSettings::SETTINGS)),
            consumer: Consumer::from_values(&Values::defaults(Consumer::SETTINGS)),
            seed: Seed(1),
        }
    }
}
