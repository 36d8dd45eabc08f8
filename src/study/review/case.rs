//! One case of a review, with the results of all four policies.

use serde_json::{Map, Value as Json};

use crate::engine::Metrics;
use crate::scenario::node::value_text;
use crate::study::experiment::{BASELINE, NO_PREFETCH, POLICY};
use crate::study::statistics::ratio;

#[derive(Clone)]
pub struct Case {
    pub group: String,
    /// From 1.
    pub question: usize,
    /// The group's swept keys.
    pub params: Map<String, Json>,
    /// The whole scenario, without policies.
    pub tree: Json,
    /// In the experiment's order.
    pub metrics: Vec<Metrics>,
    pub one_read_ms: f64,
}

impl Case {
    pub fn label(&self) -> String {
        let param = |(key, value): (&String, &Json)| {
            let key = if key.starts_with("scale.") { key } else { key.rsplit('.').next().unwrap_or(key) };
            format!("{key}={}", value_text(value).replace([' ', '"'], ""))
        };
        let params: Vec<_> = self.params.iter().map(param).collect();
        if params.is_empty() { self.group.clone() } else { format!("{} ({})", self.group, params.join(", ")) }
    }

    /// The same case with the baseline in the policy's place.
    pub fn for_baseline(&self) -> Self {
        let mut case = self.clone();
        case.metrics[POLICY] = self.metrics[BASELINE].clone();
        case
    }

    pub fn own(&self) -> &Metrics {
        &self.metrics[POLICY]
    }

    /// The policy's time over that of another side.
    pub fn ratio_to(&self, side: usize) -> f64 {
        ratio(self.own().elapsed_ms, self.metrics[side].elapsed_ms)
    }

    /// The same against `off`, forgiving one read for each query that waits for the device.
    pub fn loss_to_off(&self) -> f64 {
        let off = &self.metrics[NO_PREFETCH];
        ratio(self.own().elapsed_ms - if off.heap_wait_ms > 0.0 { self.one_read_ms } else { 0.0 }, off.elapsed_ms)
    }

    pub fn wasted_pages(&self) -> u64 {
        self.own().wasted_heap_blocks + self.own().wasted_leaves
    }

    /// The heap pages that the scan had to read, and the index pages that it had to visit.
    pub fn useful_pages(&self) -> u64 {
        let off = &self.metrics[NO_PREFETCH];
        off.heap_blocks_read + off.index_hits + off.index_blocks_read
    }

    pub fn setting(&self, key: &str) -> &Json {
        key.split('.').fold(&self.tree, |node, key| &node[key])
    }
}
