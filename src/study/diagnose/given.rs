//! The keys that the user has given with `--set` or `--try`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use crate::base::error::Result;
use crate::engine::config::{DeviceSettings, Postgres, Scale};
use crate::scenario::draft::Section;
use crate::scenario::keys::TopKeys;
use crate::scenario::node::Entry;
use crate::scenario::{self, Assignment, Changes, Draft, Library, Scenario};
use crate::workload::CacheSettings;

/// The plan says what these are.
const OF_THE_PLAN: [&str; 6] = ["workload", "scan", "consumer", "sweep", "client", "join"];

/// A factor under `[scale]` must leave room for the fitted one, by which it is multiplied.
const FACTORS: RangeInclusive<f64> = 0.01..=100.0;

pub struct Given {
    /// As a part of a scenario.
    pub keys: Draft,
    /// The same, each under its whole name.
    pub params: Map<String, Json>,
    pub for_policies: Vec<Assignment>,
    /// The mean time of a read on the storage, if that is among the keys.
    pub latency_ms: Option<f64>,
}

impl Given {
    pub fn new(flag: &str, arguments: &[String], library: &Arc<Library>) -> Result<Self> {
        let (mut root, mut params, mut for_policies) = (Draft::default().tree()?, Map::new(), Vec::new());
        for assignment in Assignment::parse_all(flag, arguments)? {
            let Entry { key, key_origin, node } = assignment.entry.clone();
            if OF_THE_PLAN.contains(&assignment.section_and_key().0) {
                let cause = format!("the plan says what the scan is; {flag} is for the server and the machine");
                return Err(key_origin.error(cause));
            }
            let factor = node
                .text()
                .and_then(|text| text.parse::<f64>().ok())
                .filter(|_| assignment.section_and_key().0 == Scale::PATH[0]);
            if factor.is_some_and(|factor| !FACTORS.contains(&factor)) {
                return Err(node.origin.error(format!(
                    "expected a factor from {} to {}",
                    FACTORS.start(),
                    FACTORS.end()
                )));
            }
            params.insert(key.clone(), node.to_json());
            if assignment.is_for_policies() {
                for_policies.push(assignment);
            } else {
                scenario::assign(&mut root, &mut [], library, &key, &key_origin, node)?;
            }
        }
        let keys = Draft::portable(&root);
        let setup = Scenario::new(root, &Changes::default(), library.clone())?.point(0)?.setup(0);
        let names_storage = keys.has(TopKeys::machine) || keys.has(DeviceSettings::latency);
        let latency_ms = names_storage.then(|| setup.machine.device.latency.mean() / 1e6);
        Ok(Self { keys, params, for_policies, latency_ms })
    }

    pub fn postgres(&self) -> Draft {
        self.keys.only::<Postgres>()
    }

    /// Puts the keys into a scenario, except the server's, which depend on its version.
    pub fn write_to(&self, scenario: &mut Draft) {
        scenario.overlay(&self.keys.clone().without::<Postgres>().without::<CacheSettings>());
        scenario.edit_last_scan(|scan| _ = scan.overlay(&self.keys.only::<CacheSettings>()));
    }
}
