//! Takes keys out of a failing case and lowers its numbers, for as long as it fails in the same way.

use serde_json::Value as Json;

use super::{is_fault, run_side};
use crate::base::error::Error;
use crate::engine::Detail;
use crate::engine::config::Postgres;
use crate::engine::observe::Timeout;
use crate::scenario::Scenario;
use crate::scenario::parse::is_within;
use crate::study::experiment::{Experiment, Side};

type Keys = Vec<(String, Json)>;

/// The effort, in runs of a small case on a stream alone. A clock would not repeat.
const BUDGET: i64 = 10_000;
const ROWS_FOR_A_RUN: u64 = 1500;
const RUN_OF_SERVER: i64 = 300;
/// A run that hangs takes seconds on a stream alone, and over a minute on a server.
const HANGS_TRIED: i64 = 5;
/// A smaller table has other pages cached, so a fault that needs luck is tried under this many further seeds.
const OTHER_SEEDS: u64 = 20;

struct Shrinker<'a> {
    experiment: &'a Experiment,
    side: Side,
    symptom: String,
    budget: i64,
}

pub fn smallest_like(experiment: &Experiment, mut case: Scenario, side: Side, error: &Error) -> Scenario {
    let is_too_slow = experiment.has_server() && error.fact::<Timeout>().is_some();
    let mut shrinker =
        Shrinker { experiment, side, symptom: symptom(error), budget: if is_too_slow { 0 } else { BUDGET } };
    for other_seeds in [0, OTHER_SEEDS] {
        while let Some(smaller) = shrinker.pass(&case, other_seeds) {
            case = smaller;
        }
    }
    case
}

/// The fault in words, without its numbers.
fn symptom(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().chars().filter(|letter| letter.is_alphabetic()).collect()
}

fn keys_of(case: &Scenario) -> Keys {
    // The experiment gives each case its pool of workers again.
    let is_usual_pool =
        |key: &str, value: &Json| key == "postgres.io_min_workers" && *value == Postgres::DEFAULT_MIN_WORKERS;
    case.flat_keys()
        .into_iter()
        .filter(|(key, value)| key != "seed" && key != "repeats" && !is_usual_pool(key, value))
        .collect()
}

fn size_of(case: &Scenario) -> (usize, u64) {
    let keys = keys_of(case);
    let amount = |(_, value): &(String, Json)| value.as_u64().or(value.as_array().map(|items| items.len() as u64));
    (keys.len(), keys.iter().filter_map(amount).sum())
}

/// From the smallest.
fn smaller_values(value: &Json) -> Vec<Json> {
    if let Some(items) = value.as_array() {
        return (0..items.len()).map(|left_out| [&items[..left_out], &items[left_out + 1..]].concat().into()).collect();
    }
    let number = value.as_u64().unwrap_or(0);
    let mut smaller = vec![number / 16, number / 4, number / 2, number * 7 / 8];
    smaller.dedup();
    smaller.into_iter().filter(|own| (1..number).contains(own)).map(Json::from).collect()
}

/// The ways to make do with less of a key, or of the section that has this name.
fn reductions(keys: &Keys, name: &str) -> Vec<Keys> {
    // A layout takes its own keys with it.
    let is_of_layout =
        |key: &str| name.strip_suffix("layout").is_some_and(|table| key.starts_with(table) && !key.contains(".rows"));
    let rest: Keys = keys.iter().filter(|(key, _)| !is_within(key, name) && !is_of_layout(key)).cloned().collect();
    let value = keys.iter().find(|(key, _)| key == name).map(|(_, value)| value);
    let lowered =
        value.into_iter().flat_map(smaller_values).map(|value| [rest.clone(), vec![(name.into(), value)]].concat());
    // Without its size, a table has a million rows.
    let can_be_left_out = rest.len() < keys.len() && !name.ends_with("workload.rows");
    can_be_left_out.then(|| rest.clone()).into_iter().chain(lowered).collect()
}

impl Shrinker<'_> {
    /// Tries each key once. There is none if nothing could be taken away.
    fn pass(&mut self, given: &Scenario, other_seeds: u64) -> Option<Scenario> {
        // Short cases make the rest quick.
        let first = ["workload.rows", "client", "join", "join.workload.rows"].map(String::from);
        let mut smallest: Option<Scenario> = None;
        for name in first.into_iter().chain(keys_of(given).into_iter().map(|(key, _)| key)) {
            let case = smallest.as_ref().unwrap_or(given);
            let mut reduced = reductions(&keys_of(case), &name).into_iter();
            smallest = reduced.find_map(|keys| self.failing(&keys, case, other_seeds)).or(smallest);
        }
        smallest
    }

    fn failing(&mut self, keys: &Keys, larger: &Scenario, other_seeds: u64) -> Option<Scenario> {
        let case = self.experiment.case_of(keys).ok().filter(|case| size_of(case) < size_of(larger))?;
        let seeds = [(larger.seed, larger.repeats)].into_iter().chain((1..=other_seeds).map(|seed| (seed, 1)));
        let mut cases = seeds.map(|(seed, repeats)| Scenario { seed, repeats, ..case.clone() });
        cases.find(|case| self.fails_alike(case))
    }

    fn fails_alike(&mut self, case: &Scenario) -> bool {
        if self.budget <= 0 {
            return false;
        }
        let rows = case.main.workload.heap.rows;
        self.budget -= if self.experiment.has_server() { RUN_OF_SERVER } else { 1 + (rows / ROWS_FOR_A_RUN) as i64 };
        let Err(error) = run_side(self.experiment, case, self.side, Detail::Counters) else { return false };
        if error.fact::<Timeout>().is_some() {
            self.budget -= if self.experiment.has_server() { BUDGET } else { BUDGET / HANGS_TRIED };
        }
        symptom(&error) == self.symptom && is_fault(self.experiment, case, self.side, &error)
    }
}
