//! One case of a review, with the results of all four policies.

use serde_json::{Map, Value as Json};

use crate::engine::{Metrics, Outcome};
use crate::study::experiment::{self, BASELINE, NO_PREFETCH, POLICY};
use crate::study::statistics::{percentile, ratio};
use crate::study::suite::SuiteCase;

#[derive(Clone)]
pub struct Case {
    pub label: String,
    pub group: String,
    pub question: usize,
    pub params: Map<String, Json>,
    pub tree: Json,
    /// The metrics of the four policies, in the experiment's order.
    pub metrics: Vec<Metrics>,
    /// The clients' mean time under each policy, if there are clients.
    pub client_ms: Vec<f64>,
    pub one_read_ms: f64,
    /// [`Self::own_and_client_ratios`] under other seeds. These are run only if either ratio is a loss.
    pub other_seeds: Vec<[f64; 2]>,
}

impl Case {
    pub fn new(given: &SuiteCase, outcomes: Vec<Outcome>) -> Self {
        let mean = |clients: &[Outcome]| {
            clients.iter().map(|client| client.metrics.elapsed_ms).sum::<f64>() / clients.len() as f64
        };
        Self {
            label: given.label(),
            group: given.group.clone(),
            question: given.question,
            params: given.params.clone(),
            tree: given.tree.clone(),
            client_ms: outcomes
                .iter()
                .filter(|outcome| !outcome.clients.is_empty())
                .map(|outcome| mean(&outcome.clients))
                .collect(),
            metrics: outcomes.into_iter().map(|outcome| outcome.metrics).collect(),
            one_read_ms: experiment::one_read_ms(&given.point),
            other_seeds: Vec::new(),
        }
    }

    /// The policy's time over the baseline's.
    pub fn ratio(&self) -> f64 {
        self.ratio_to(BASELINE)
    }

    /// The clients' time under the policy, over their time under the policy at `side`.
    pub fn client_ratio(&self, side: usize) -> f64 {
        self.client_ms.get(side).map_or(1.0, |other| ratio(self.client_ms[POLICY], *other))
    }

    pub fn own_and_client_ratios(&self) -> [f64; 2] {
        [self.ratio(), self.client_ratio(BASELINE)]
    }

    /// A loss counts only if every other seed shows it too, and it is then capped at their median.
    fn confirm(&self, whose: usize) -> f64 {
        let (found, others) =
            (self.own_and_client_ratios()[whose], Vec::from_iter(self.other_seeds.iter().map(|both| both[whose])));
        match () {
            _ if found <= 1.0 || others.is_empty() => found,
            _ if others.iter().all(|other| *other > 1.0) => found.min(percentile(&others, 50)),
            _ => 1.0,
        }
    }

    pub fn confirmed(&self) -> f64 {
        self.confirm(0)
    }

    pub fn confirmed_for_clients(&self) -> f64 {
        self.confirm(1)
    }

    /// The same case with the baseline in the policy's place.
    pub fn for_baseline(&self) -> Self {
        let mut case = self.clone();
        case.metrics[POLICY] = self.metrics[BASELINE].clone();
        if let [own, baseline, ..] = &mut case.client_ms[..] {
            *own = *baseline;
        }
        case
    }

    pub fn own(&self) -> &Metrics {
        &self.metrics[POLICY]
    }

    /// The policy's time over that of another side.
    pub fn ratio_to(&self, side: usize) -> f64 {
        ratio(self.own().elapsed_ms, self.metrics[side].elapsed_ms)
    }

    /// [`Self::ratio_to`], after taking off one read for each query that waits for the device.
    pub fn after_one_read(&self, side: usize) -> f64 {
        let forgiven = if self.metrics[NO_PREFETCH].heap_wait_ms > 0.0 { self.one_read_ms } else { 0.0 };
        ratio(self.own().elapsed_ms - forgiven, self.metrics[side].elapsed_ms)
    }

    pub fn loss_to_off(&self) -> f64 {
        self.after_one_read(NO_PREFETCH)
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
