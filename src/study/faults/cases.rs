//! The cases of the search for faults. They need not be realistic, only ones that a server could meet.

use std::sync::LazyLock;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use serde_json::{Value as Json, json};

use crate::scenario::statements::STATEMENTS;
use crate::study::experiment::Experiment;

/// Each key has its values, of which null leaves it out.
pub struct Family {
    weight: u32,
    keys: Vec<(String, Vec<Json>)>,
}

/// One value for each key of a family.
#[derive(Clone)]
pub struct Draw {
    family: &'static Family,
    values: Vec<&'static Json>,
    seed: u32,
}

impl Family {
    /// A later part's key replaces an earlier one's.
    fn of(weight: u32, parts: impl IntoIterator<Item = Json>) -> Self {
        let mut keys = serde_json::Map::new();
        parts.into_iter().for_each(|part| keys.extend(part.as_object().cloned().unwrap_or_default()));
        let values = |(key, values): (String, Json)| (key, values.as_array().cloned().unwrap_or_default());
        Self { weight, keys: keys.into_iter().map(values).collect() }
    }
}

impl Draw {
    pub fn random(families: &'static [Family], random: &mut impl Rng) -> Self {
        let family = families.choose_weighted(random, |family| family.weight).expect("each has a weight");
        let values = family.keys.iter().filter_map(|(_, values)| values.choose(random)).collect();
        Self { family, values, seed: random.random_range(1..1_000_000) }
    }

    /// With another seed, and up to three keys drawn again.
    pub fn varied(&self, random: &mut impl Rng) -> Self {
        let mut varied = Self { seed: random.random_range(1..1_000_000), ..self.clone() };
        for _ in 0..random.random_range(0..=3) {
            let place = random.random_range(0..varied.values.len());
            varied.values[place] = self.family.keys[place].1.choose(random).expect("each key has a value");
        }
        varied
    }

    pub fn keys(&self) -> Vec<(String, Json)> {
        let given = self.family.keys.iter().zip(&self.values).filter(|(_, value)| !value.is_null());
        given
            .map(|((key, _), value)| (key.clone(), (*value).clone()))
            .chain([("seed".into(), self.seed.into())])
            .collect()
    }
}

pub fn families(experiment: &Experiment) -> &'static [Family] {
    let are_servers = experiment.compared().all(|side| experiment.entries[side].server().is_some());
    match experiment.has_server() {
        false => &OF_STREAMS,
        true if experiment.bare.statement.is_some() => &OF_STATEMENT,
        true if are_servers => &OF_SERVERS,
        true => &OF_SERVERS[1..],
    }
}

/// A case with the largest settings is a hundred times as long as the others.
static OF_STREAMS: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let index_streams = || any_stream("scan", &["batching"]);
    let cramped =
        |weight, parts: Vec<Json>| Family::of(weight, [cramped_server(), small_table("")].into_iter().chain(parts));
    let no_restores = json!({ "consumer.restore_every": [null] });
    let no_few_pins = json!({ "scan.strategy_pins": [null], "scan.local_pins": [null, null, 1_000_000] });
    let inner_streams = any_stream("join.scan", &["batching"]);
    vec![
        cramped(110, vec![stops(), index_scan(), index_streams()]),
        cramped(110, vec![stops(), table_scan(), any_stream("scan", &[])]),
        cramped(60, vec![index_streams(), many_endings()]),
        cramped(30, vec![stops(), table_scan(), other_backends()]),
        cramped(20, vec![index_scan(), other_backends(), no_restores]),
        cramped(60, vec![small_table("join."), join(), index_streams(), inner_streams]),
        cramped(4, vec![index_streams(), huge_table()]),
        Family::of(1, [largest_server(), long_scan(), index_streams(), no_few_pins]),
    ]
});

/// Its statements have the kinds of stream that only the rest of the server makes.
static OF_SERVERS: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let names: Vec<&str> = STATEMENTS.iter().map(|statement| statement.name.as_str()).collect();
    let statements = json!({ "statement": names, "cache.heap": ["cold", "os"] });
    // Each table has to be built, so there are few. A seed does not change these two.
    let scans = json!({
        "workload.layout": ["sequential", "cyclic"],
        "workload.rows": [4000],
        "workload.rows_per_page": [1],
        "scan.kind": ["index", "bitmap", "sequential"],
        "cache.heap": ["cold", 0.3, 0.6, 0.9],
        "client.count": [null, null, 2],
    });
    let long_scan =
        json!({ "workload.rows": [40_000], "workload.rows_per_page": [1], "scan.kind": ["sequential", "bitmap"] });
    // The server takes all of its shared buffers at its start.
    let most_pins = json!({ "postgres.shared_buffers": ["16GB"], "postgres.max_connections": [2] });
    vec![
        Family::of(6, [cramped_server(), real_pins(), statements]),
        Family::of(12, [cramped_server(), real_pins(), scans]),
        Family::of(1, [largest_server(), most_pins, long_scan]),
    ]
});

static OF_STATEMENT: LazyLock<Vec<Family>> = LazyLock::new(|| vec![Family::of(1, [cramped_server(), real_pins()])]);

/// The stream's queue has 2 to about 30 places, so it wraps around all the time. A backend's share of pins is its 174th
/// of shared buffers, of which the first 8 are taken for granted.
fn cramped_server() -> Json {
    json!({
        "machine": ["nvme", "nvme", "ebs-gp3"],
        "postgres.io_method": ["worker", "io_uring", "sync"],
        "postgres.direct_io": [null, true],
        "postgres.effective_io_concurrency": [0, 1, 1, 1, 2, 2, 3, 5, 16, 200],
        "postgres.io_combine_limit": [1, 2, 2, 3, 3, 4, 4, 5, 8, 16],
        "postgres.io_max_concurrency": [null, null, 1, 2],
        "postgres.shared_buffers": [null, null, "1MB", "3MB", "13MB", "14MB", "15MB", "17MB", "20MB", "28MB"],
        "cpu.per_tuple": [null, "20us", "1ms"],
    })
}

/// A real server cannot do much with 1 MB.
fn real_pins() -> Json {
    json!({ "postgres.shared_buffers": ["3MB", "13MB", "14MB", "15MB", "17MB", "20MB", "128MB"], "cpu.per_tuple": [null] })
}

/// The queue comes near the 32,767 places that its 16 bits allow.
fn largest_server() -> Json {
    json!({
        "machine": ["nvme", "ebs-gp3"],
        "postgres.io_method": ["worker", "io_uring", "sync"],
        "postgres.direct_io": [null, true],
        "postgres.effective_io_concurrency": [1000, 1000, 255],
        "postgres.io_combine_limit": [128, 128, 32],
        "postgres.io_max_concurrency": [null, 1024],
        "postgres.shared_buffers": ["32GB", "64GB", "1TB"],
    })
}

/// It goes round the largest queue twice.
fn long_scan() -> Json {
    json!({
        "workload.layout": ["sequential", "sequential", "runs", "random"],
        "workload.rows": [70_000],
        "workload.rows_per_page": [1],
        "scan.kind": ["index", "bitmap", "sequential", "sequential"],
        "scan.max_batches": [1000],
        "cache.heap": ["cold", "cold", 0.1, 0.95],
        "consumer.limit": [null, null, 40_000],
    })
}

/// Its block numbers do not fit in 24 bits.
fn huge_table() -> Json {
    json!({
        "workload.layout": ["random", "runs"],
        "workload.rows": [100_000_000],
        "workload.items_per_leaf": [null],
        "cache.heap": ["cold"],
        "consumer.limit": [200],
    })
}

/// Hits between adjacent misses cut reads short, so that buffers are forwarded.
fn small_table(prefix: &str) -> Json {
    let key = |name: &str| format!("{prefix}{name}");
    json!({
        key("workload.layout"): ["sequential", "sequential", "sequential", "runs", "shuffle", "random", "cyclic"],
        key("workload.rows"): [3, 40, 300, 300, 600],
        key("workload.rows_per_page"): [1, 1, 1, 3],
        key("workload.items_per_leaf"): [null, 3, 20],
        key("cache.heap"): ["cold", "os", "cached", 0.2, 0.5, 0.5, 0.7, 0.7, 0.85, 0.85, 0.95],
    })
}

/// Each stop resets the stream, or ends it, with whatever it holds.
fn stops() -> Json {
    json!({ "consumer.limit": [null, null, null, 1, 7, 30, 100], "consumer.rescans": [null, null, null, 3] })
}

fn index_scan() -> Json {
    json!({
        "workload.direction": [null, null, null, "backward"],
        "scan.max_batches": [null, null, 2, 3],
        "consumer.restore_every": [null, null, null, 7, 50],
        "consumer.all_visible": [null, null, null, 0.5],
    })
}

/// The stream ends or pauses dozens of times and goes on from where its queue then stands, which is how a mistake in
/// its state comes to light. Its tiny queue and its many hits let it enter and leave the fast path in between.
fn many_endings() -> Json {
    json!({
        "workload.layout": ["sequential"],
        "workload.rows": [5000],
        "workload.rows_per_page": [1],
        "cache.heap": [0.3, 0.5, 0.65, 0.8],
        "scan.entries": [5, 9, 14, 20],
        "scan.max_batches": [null, 2],
        "scan.strategy_pins": [null, 2, 2, 3, 4],
        "scan.lost_races": [null, 0.5, 0.7, 0.85],
        "consumer.rescans": [50],
    })
}

fn table_scan() -> Json {
    json!({ "scan.kind": ["bitmap", "sequential", "sequential"] })
}

/// They meet each other's running reads.
fn other_backends() -> Json {
    json!({ "client.count": [1, 2, null], "scan.parallel_workers": [null, null, 2] })
}

/// Two streams share one backend's pins, so the limit of each keeps changing.
fn join() -> Json {
    json!({
        "join.kind": ["nested-loop", "merge"],
        "join.probes.entries": [1, 3],
        "join.probes.repeats": [null, 0.3],
        "consumer.limit": [10, 60],
    })
}

/// Any set of flags without the `excluded`, or else the scan's own.
fn any_stream(scan: &str, excluded: &[&str]) -> Json {
    let flags =
        ["maintenance", "sequential", "full", "batching", "per-buffer-data", "catalog", "smgr", "no-statistics"];
    let mut sets = vec![Vec::new()];
    for flag in flags.into_iter().filter(|flag| !excluded.contains(flag)) {
        sets.extend(sets.clone().into_iter().map(|set| [set, vec![flag]].concat()));
    }
    let own = std::iter::repeat_n(Json::Null, sets.len());
    json!({
        format!("{scan}.stream_flags"): Vec::from_iter(sets.into_iter().map(Json::from).chain(own)),
        format!("{scan}.strategy_pins"): [null, null, null, null, null, 1, 2, 3, 6],
        format!("{scan}.lost_races"): [null, null, null, 0.1, 0.5, 0.8, 0.9],
        format!("{scan}.local_pins"): [null, null, null, null, null, null, 2, 3, 4, 6, 25],
    })
}
