//! The cases that the search begins with: each everyday query, on each stock machine, layout and cache.
//!
//! Some losses need four or five keys to agree, such as a parallel scan of a cold table on a hard disk. Random cases
//! would meet those under one seed and miss them under the next.

use rand::seq::SliceRandom;
use serde_json::{Value as Json, json};

use super::conditions::STOCK_MACHINES;
use super::knobs::knobs_for;
use crate::base::random::Seed;
use crate::scenario::Scenario;

/// Keys with their values, in the order in which they are turned.
type Turns = Vec<(&'static str, Json)>;

/// In random order, so that a small budget gets a fair sample.
pub struct Survey(Vec<Turns>);

impl Survey {
    pub fn new(seed: Seed) -> Self {
        let caches = [
            vec![("cache.heap", json!("cold"))],
            vec![("cache.heap", json!(0.8))],
            vec![("cache.heap", json!(0.97))],
            vec![("cache.heap", json!(0.3)), ("cache.misses", json!("os"))],
        ];
        let mut layouts = each("workload.layout", ["sequential", "random", "runs", "cyclic", "shuffle"]);
        // The kernel does not read ahead of this one.
        layouts.push(vec![("workload.direction", json!("backward"))]);
        let mut cases = crossed(&queries(), &crossed(&layouts, &caches));
        cases = crossed(&cases, &each("machine", STOCK_MACHINES));
        cases.shuffle(&mut seed.whole_generator(0));
        Self(cases)
    }

    pub fn case(&self, number: usize, plain: &Scenario) -> Option<Scenario> {
        // With one row on a page, each row is a read, so the cases are as short as they can be.
        let table = [("workload.rows", json!(200_000)), ("workload.rows_per_page", json!(1))];
        let turn = |case: Scenario, (key, value): &(&str, Json)| {
            let mut knobs = knobs_for(&case).iter().filter(|knob| knob.key == *key && knob.applies_to(&case));
            let found =
                knobs.find_map(|knob| Some((knob, knob.notches.iter().position(|notch| notch.written == *value)?)));
            found.map_or(case.clone(), |(knob, notch)| knob.turn(&case, notch))
        };
        Some(table.iter().chain(self.0.get(number)?).fold(plain.clone(), turn))
    }
}

fn each<T: Into<Json>>(key: &'static str, values: impl IntoIterator<Item = T>) -> Vec<Turns> {
    values.into_iter().map(|value| vec![(key, value.into())]).collect()
}

fn crossed(first: &[Turns], second: &[Turns]) -> Vec<Turns> {
    first.iter().flat_map(|first| second.iter().map(move |second| [&first[..], second].concat())).collect()
}

fn queries() -> Vec<Turns> {
    let short = crossed(&each("consumer.limit", [2, 4, 5, 10, 16, 40]), &each("client.count", [None, Some(7)]));
    let restoring = crossed(
        &each("consumer.limit", [2000]),
        &each("consumer.restore_every", [Some(20), Some(100), Some(500), None]),
    );
    let restoring_on_each_page = vec![
        ("workload.rows_per_page", json!(5)),
        ("consumer.limit", json!(1000)),
        ("consumer.restore_every", json!(5)),
    ];
    let to_its_end = vec![("consumer.limit", Json::Null), ("workload.rows", json!(4000))];
    let kinds = crossed(&each("scan.kind", ["index", "bitmap", "sequential"]), &each("scan.parallel_workers", [0, 2]));

    let mostly_one = json!([{ "count": 1, "weight": 19.0 }, { "count": 20, "weight": 1.0 }]);
    let nested_loop = each("join.kind", ["nested-loop"]);
    let all_taken = each("probes.entries", [3, 12, 40]);
    let some_taken = crossed(&each("probes.entries", [100]), &each("probes.taken", [json!(2), json!(6), mostly_one]));
    let merging = crossed(&each("probes.entries", [1, 30]), &each("probes.repeats", [0.0, 0.3]));
    [
        short,
        restoring,
        vec![restoring_on_each_page],
        crossed(&[to_its_end], &kinds),
        crossed(&nested_loop, &[all_taken, some_taken].concat()),
        crossed(&each("join.kind", ["merge"]), &merging),
    ]
    .concat()
}
