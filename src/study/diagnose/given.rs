//! The keys that the user has given with `--set` or `--try`.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::base::error::Result;
use crate::scenario::node::Entry;
use crate::scenario::{self, Changes, Library, Scenario};
use crate::study::experiment;

/// The plan says what these are.
const OF_THE_PLAN: [&str; 6] = ["workload", "scan", "consumer", "sweep", "client", "join"];

pub struct Given {
    /// As a part of a scenario.
    pub tree: Json,
    /// The same, each under its whole name.
    pub params: Map<String, Json>,
    /// The arguments that set a policy's keys.
    pub for_policies: Vec<String>,
    /// The mean time of a read on the storage, if that is among the keys.
    pub latency_ms: Option<f64>,
}

impl Given {
    pub fn new(flag: &str, arguments: &[String], library: &Arc<Library>) -> Result<Self> {
        let (mut root, mut params, mut for_policies) = (scenario::from_json(&json!({}))?, Map::new(), Vec::new());
        for argument in arguments {
            let Entry { key, key_origin, node } = scenario::assignment(flag, argument)?;
            let section = key.split('.').next().unwrap_or_default();
            if OF_THE_PLAN.contains(&section) {
                let cause = format!("the plan says what the scan is; {flag} is for the server and the machine");
                return Err(key_origin.error(cause));
            }
            params.insert(key.clone(), node.to_json());
            match section {
                "policy" => for_policies.push(argument.clone()),
                _ => scenario::assign(&mut root, &mut [], library, &key, &key_origin, node)?,
            }
        }
        let mut tree = experiment::portable(&root);
        let setup = Scenario::new(root, &Changes::default(), library.clone())?.point(0)?.setup(0);
        let names_storage = tree.get("machine").is_some() || tree["device"].get("latency").is_some();
        if let Some(version) = setup.postgres.version {
            tree["postgres"]["version"] = version.into();
        }
        let latency_ms = names_storage.then(|| setup.machine.device.latency.mean() / 1e6);
        Ok(Self { tree, params, for_policies, latency_ms })
    }

    pub fn postgres(&self) -> Map<String, Json> {
        self.tree["postgres"].as_object().cloned().unwrap_or_default()
    }

    pub fn latency_factor(&self) -> Option<f64> {
        self.tree["scale"]["latency"].as_f64()
    }

    /// Puts the keys into a scenario, except the server's, which depend on its version.
    pub fn write_to(&self, scenario: &mut Json) {
        for (section, value) in self.tree.as_object().into_iter().flatten().filter(|(key, _)| *key != "postgres") {
            let is_for_inner_side = section == "cache" && scenario.get("join").is_some();
            let target = if is_for_inner_side { &mut scenario["join"][0][section] } else { &mut scenario[section] };
            match value.as_object() {
                Some(keys) => keys.iter().for_each(|(key, value)| target[key] = value.clone()),
                None => *target = value.clone(),
            }
        }
    }
}
