//! One case of a review, with the results of all four policies.

use enum_map::{Enum, EnumMap};

use crate::engine::Metrics;
use crate::scenario::{Params, Scenario};
use crate::store::Measured;
use crate::study::experiment::{self, Side};
use crate::study::regions::{Conditions, NOTICEABLE};
use crate::study::statistics::{percentile, ratio};
use crate::study::suite::SuiteCase;

#[derive(Clone)]
pub struct Case {
    pub label: String,
    pub group: String,
    pub question: usize,
    pub params: Params,
    pub scenario: Scenario,
    pub conditions: Conditions,
    /// It is from a file, and not from the built-in suite.
    pub is_users: bool,
    /// They are all 0 for a side that it [has](Self::has) not.
    pub metrics: EnumMap<Side, Metrics>,
    /// See [`experiment::is_unjudged`]. It then counts as neither a win nor a loss.
    pub is_unjudged: bool,
    /// It has many equal backends, and `metrics` are those of the last to end.
    pub is_throughput: bool,
    /// The clients' mean time under each policy, if there are clients.
    pub client_ms: EnumMap<Side, Option<f64>>,
    pub one_read_ms: f64,
    /// These are run only if the case is a loss, for the backend itself or for its clients.
    pub other_seeds: Vec<TimeRatios>,
}

/// The time under the policy, over that under the baseline.
#[derive(Clone, Copy)]
pub struct TimeRatios {
    pub own: f64,
    pub clients: f64,
}

impl TimeRatios {
    pub fn of(measured: &[Measured]) -> Self {
        let [policy, baseline] = Side::COMPARED.map(|side| side.of(measured));
        let own = ratio(policy.metrics.elapsed_ms, baseline.metrics.elapsed_ms);
        Self { own, clients: client_ratio(mean_client_ms(policy), mean_client_ms(baseline)) }
    }
}

fn mean_client_ms(measured: &Measured) -> Option<f64> {
    let clients = Some(&measured.clients).filter(|clients| !clients.is_empty())?;
    Some(clients.iter().map(|client| client.metrics.elapsed_ms).sum::<f64>() / clients.len() as f64)
}

fn client_ratio(own_ms: Option<f64>, other_ms: Option<f64>) -> f64 {
    own_ms.zip(other_ms).map_or(1.0, |(own, other)| ratio(own, other))
}

impl Case {
    pub fn new(given: &SuiteCase, conditions: Conditions, measured: &[Measured], other_seeds: Vec<TimeRatios>) -> Self {
        Self {
            label: given.label(),
            group: given.group.clone(),
            question: given.question,
            params: given.params.clone(),
            scenario: given.scenario.clone(),
            conditions,
            is_users: given.is_users,
            client_ms: EnumMap::from_fn(|side: Side| measured.get(side.into_usize()).and_then(mean_client_ms)),
            metrics: EnumMap::from_fn(|side: Side| {
                measured.get(side.into_usize()).map(|own| own.metrics.clone()).unwrap_or_default()
            }),
            is_unjudged: experiment::is_unjudged(&given.point, measured),
            is_throughput: given.point.has_equal_clients,
            one_read_ms: experiment::one_read_ms(&given.point),
            other_seeds,
        }
    }

    /// The references cannot run a statement.
    pub fn has(&self, side: Side) -> bool {
        self.scenario.statement.is_none() || Side::COMPARED.contains(&side)
    }

    pub fn counts_in_verdict(&self) -> bool {
        self.is_users || self.conditions < Conditions::Contrived
    }

    /// The policy's time over the baseline's.
    pub fn ratio(&self) -> f64 {
        self.ratio_to(Side::Baseline)
    }

    /// The clients' time under the policy, over their time under that of another side.
    pub fn client_ratio(&self, side: Side) -> f64 {
        client_ratio(self.client_ms[Side::Policy], self.client_ms[side])
    }

    /// The case's ratio, or 1 for a loss that does not hold. It holds if every other seed loses too, and if their median
    /// is noticeable or has half of the loss.
    fn confirm(&self, found: f64, whose: fn(&TimeRatios) -> f64) -> f64 {
        let others: Vec<f64> = self.other_seeds.iter().map(whose).collect();
        let holds =
            || others.iter().all(|other| *other > 1.0) && percentile(&others, 50) > NOTICEABLE.min(found.sqrt());
        if !self.is_unjudged && (found <= 1.0 || others.is_empty() || holds()) { found } else { 1.0 }
    }

    pub fn confirmed(&self) -> f64 {
        self.confirm(self.ratio(), |ratios| ratios.own)
    }

    pub fn confirmed_for_clients(&self) -> f64 {
        self.confirm(self.client_ratio(Side::Baseline), |ratios| ratios.clients)
    }

    /// The same case with the baseline in the policy's place.
    pub fn for_baseline(&self) -> Self {
        let mut case = self.clone();
        case.metrics[Side::Policy] = self.metrics[Side::Baseline].clone();
        case.client_ms[Side::Policy] = self.client_ms[Side::Baseline];
        case
    }

    pub fn own(&self) -> &Metrics {
        &self.metrics[Side::Policy]
    }

    /// The policy's time over that of another side.
    pub fn ratio_to(&self, side: Side) -> f64 {
        ratio(self.own().elapsed_ms, self.metrics[side].elapsed_ms)
    }

    /// [`Self::ratio_to`], after taking off one read for each query that waits for the device.
    pub fn after_one_read(&self, side: Side) -> f64 {
        let waiting = if self.has(Side::NoPrefetch) { Side::NoPrefetch } else { Side::Baseline };
        let forgiven = if self.metrics[waiting].heap_wait_ms > 0.0 { self.one_read_ms } else { 0.0 };
        ratio(self.own().elapsed_ms - forgiven, self.metrics[side].elapsed_ms)
    }

    pub fn loss_to_off(&self) -> f64 {
        self.after_one_read(Side::NoPrefetch)
    }

    pub fn wasted_pages(&self) -> u64 {
        self.own().wasted_heap_blocks + self.own().wasted_leaves
    }

    /// A whole server does not always show this.
    pub fn known_waste(&self) -> Option<u64> {
        self.own().server.as_ref().is_none_or(|server| server.has_waste).then(|| self.wasted_pages())
    }

    pub fn known_pins(&self) -> Option<u64> {
        self.own().server.as_ref().is_none_or(|server| server.has_stream_counts).then(|| self.own().peak_pinned.into())
    }

    /// The heap pages that the scan had to read, and the index pages that it had to visit.
    pub fn useful_pages(&self) -> u64 {
        let off = &self.metrics[Side::NoPrefetch];
        off.heap_blocks_read + off.index_hits + off.index_blocks_read
    }
}
