//! Our streams against the server's own code. `PG_BUILD` names a version 18, or a server with the patch, that has been
//! built by hand.

use prefetchsim::Run;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use crate::support::queries::{self, Query};
use crate::support::{Folder, number};

const SHAPES: u64 = 50;
const POINTS: usize = 200;

/// Every figure that is counted, and that a built server has.
const COUNTERS: &str = "rows heap_hits heap_blocks_read heap_reads index_hits index_blocks_read stalls resets pauses \
    yields wasted_heap_blocks wasted_leaves streams stream_reads stream_waits stream_read_size mean_open_reads peak_pinned \
    peak_batches skipped forwarded advice_calls evictions device_reads device_blocks_read closing_hits closing_blocks_read \
    reset_hits reset_blocks_read";

fn build() -> String {
    let build = std::env::var("PG_BUILD").expect("set PG_BUILD to the folder of a built PostgreSQL");
    std::path::absolute(build).unwrap().display().to_string()
}

/// Only version 19's stream reports its capacity.
fn is_version_18(build: &str) -> bool {
    Folder::new().json(&format!("run -p '{build}'"))["runs"][0]["metrics"]["pin_capacity"].is_null()
}

/// A scenario of one random shape, whose points have random values for all its keys.
fn random_scenario(seed: u64, can_pause: bool) -> String {
    let draws = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let kind = *["index", "index", "index", "bitmap", "sequential"].choose(draws).unwrap();
    let mut keys = vec![
        ("machine", json!(["nvme", "hdd", "ebs-gp3", "query-vm", "reference-vm"])),
        ("seed", json!(Vec::from_iter(1..1000))),
        ("workload.layout", json!(["sequential", "random", "runs", "cyclic", "periodic", "shuffle", "zipf"])),
        ("workload.rows", json!([400, 2000, 6000])),
        ("workload.rows_per_page", json!([1, 3, 20])),
        ("workload.items_per_leaf", json!([5, 40, 366])),
        ("workload.direction", json!(["forward", "forward", "backward"])),
        ("cache.heap", json!(["cold", "cold", "os", "cached", 0.3, 0.8, 0.99])),
        ("cache.index", json!(["cold", "cached"])),
        ("postgres.io_method", json!(["worker", "io_uring", "sync"])),
        ("postgres.direct_io", json!([false, false, true])),
        ("postgres.effective_io_concurrency", json!([0, 1, 3, 16, 16, 100])),
        ("postgres.io_combine_limit", json!([1, 4, 16, 16, 64])),
        ("postgres.io_max_concurrency", json!([2, 64, 64])),
        ("postgres.shared_buffers", json!(["4MB", "16MB", "32MB", "4GB", "4GB"])),
        ("scan.max_batches", json!([2, 4, 64, 64])),
        ("cpu.per_tuple", json!(["100ns", "2us", "50us"])),
        ("policy.start", json!(["immediately", "second-batch", "first-miss", { "after_switches": 4 }])),
    ];
    let is_parallel = draws.random_bool(0.2);
    let optional = [
        (is_parallel, "scan.parallel_workers", json!([1, 3])),
        (draws.random_bool(0.5), "consumer.limit", json!([1, 5, 40, 300])),
        (draws.random_bool(0.25), "consumer.rescans", json!([2, 5])),
        (draws.random_bool(0.2), "consumer.queries", json!([2, 3])),
        (draws.random_bool(0.25), "client.count", json!([1, 3])),
        (kind == "index" && draws.random_bool(0.25), "consumer.all_visible", json!([0.5, 0.95])),
        (kind == "index" && !is_parallel && draws.random_bool(0.3), "consumer.restore_every", json!([5, 90])),
        (can_pause && draws.random_bool(0.2), "policy.yield_rule", json!(["never", "v10"])),
    ];
    keys.extend(optional.into_iter().filter(|(is_used, ..)| *is_used).map(|(_, key, values)| (key, values)));
    if draws.random_bool(0.3) {
        keys.extend([
            ("join.kind", json!(["nested-loop", "merge"])),
            ("join.workload.layout", json!(["sequential", "random", "shuffle"])),
            ("join.workload.rows", json!([300, 5000])),
            ("join.workload.rows_per_page", json!([1, 20])),
            ("join.cache.heap", json!(["cold", "os", 0.8])),
            ("join.probes.entries", json!([1, 8, 60])),
            ("join.probes.taken", json!([1, 5, 12])),
            ("join.probes.repeats", json!([0, 0.3])),
            ("consumer.stop_after", json!([10, 80])),
        ]);
    }
    let mut sweep = json!({ "together": [Vec::from_iter(keys.iter().map(|(key, _)| key))] });
    for (key, values) in &keys {
        sweep[key] = (0..POINTS).map(|_| values.as_array().unwrap().choose(draws).unwrap().clone()).collect();
    }
    toml::to_string(&json!({ "scan": { "kind": kind }, "sweep": sweep })).unwrap()
}

/// The first figure in which two runs, or their scans or clients, differ.
fn difference(theirs: &Json, ours: &Json, counters: &[&str]) -> Option<String> {
    let parts =
        |run: &'_ Json| ["scans", "clients"].map(|part| run[part].as_array().cloned().unwrap_or_default()).concat();
    let (own, other) = (&theirs["metrics"], &ours["metrics"]);
    let is_late = (number(&own["elapsed_ms"]) / number(&other["elapsed_ms"]) - 1.0).abs() > 0.01;
    // A server that creates no stream reports no capacity.
    let differs = |name: &&str| own[name] != other[name] && (*name != "pin_capacity" || own["streams"] != 0);
    let figure = counters.iter().copied().find(differs).or(is_late.then_some("elapsed_ms"));
    let described = figure.map(|name| format!("{name} is {}, and ours {}", own[name], other[name]));
    described.or_else(|| parts(theirs).iter().zip(&parts(ours)).find_map(|(a, b)| difference(a, b, counters)))
}

#[test]
#[ignore = "needs PG_BUILD"]
fn our_stream_equals_the_server_s_in_random_scenarios() {
    let (build, folder) = (build(), Folder::new());
    let mut counters: Vec<&str> = COUNTERS.split_whitespace().collect();
    let is_18 = is_version_18(&build);
    if !is_18 {
        counters.extend(["mean_pinned", "pin_capacity"]);
    }
    let ours = if is_18 { "'{use=\"doubling\", queue_full=\"reset\"}'" } else { "pg19" };
    let mut different = Vec::new();
    for shape in 0..SHAPES {
        folder.write("random.toml", random_scenario(shape, !is_18));
        let results = folder.json(&format!("run random.toml -p '{build}' -p {ours}"));
        let runs = results["runs"].as_array().unwrap();
        assert_eq!(runs.len(), 2 * POINTS);
        for pair in runs.chunks(2) {
            let found = difference(&pair[0], &pair[1], &counters);
            different.extend(
                found.map(|what| format!("{what}, in {} {}", results["scenario"]["scan"]["kind"], pair[0]["params"])),
            );
        }
    }
    assert!(
        different.is_empty(),
        "{} scenarios differ:\n{}",
        different.len(),
        different[..different.len().min(10)].join("\n")
    );
}

#[test]
#[ignore = "needs PG_BUILD, with the patch"]
fn the_patched_server_s_code_gives_its_recorded_counters() {
    let build = build();
    if is_version_18(&build) {
        return eprintln!("skipped: the counters were recorded with the patch, and PG_BUILD is version 18");
    }
    let run = |scenario: &str| {
        let results = Folder::new().write("query.toml", scenario).json(&format!("run query.toml -p '{build}'"));
        serde_json::from_value::<Run>(results["runs"][0].clone()).unwrap()
    };
    let mut queries = queries::simulate_with("counters.csv", "query-vm", run);
    queries.retain(Query::is_determined);
    let joins = queries::simulate_with("join-counters.csv", "query-vm", run);
    queries.extend(joins.into_iter().filter(|join| join.text("prefetch") == "on"));
    assert!(queries.len() > 200 && queries.iter().all(|query| query.simulated.server_stream));
    assert_eq!(Vec::from_iter((0..queries.len()).filter(|n| !queries[*n].has_exact_counters())), [0; 0]);
}

#[test]
#[ignore = "needs PG_BUILD"]
fn a_sound_stream_raises_no_false_alarm() {
    let build = build();
    assert_eq!(Folder::new().json(&format!("hunt '{build}' --cases 100000"))["fault_cases"], 100_000);
}
