//! What the policy `adaptive` is for.

use prefetchsim::Simulator;
use proptest::prelude::*;

use crate::properties::{layouts, servers};
use crate::support::{Folder, number, seeded, simulate};

fn times(scenario: &str, policies: &str) -> Vec<f64> {
    let runs = &Folder::new().json(&format!("run {scenario} {policies}"))["runs"];
    runs.as_array().unwrap().iter().map(|run| number(&run["metrics"]["elapsed_ms"])).collect()
}

#[test]
fn it_does_not_slow_cached_or_short_queries() {
    let review = crate::review::review("adaptive", &[1]);
    let cases = review["cases"].as_array().unwrap().iter();
    let slower = cases.filter(|case| case["vs_off_after_one_read"].as_f64().unwrap() > 1.1);
    // docs/policies.md names this exception.
    slower.for_each(|case| assert!(case["case"].as_str().unwrap().starts_with("partly cached, the rest"), "{case}"));
}

#[test]
fn a_cached_scan_is_as_fast_as_without_prefetching() {
    for limit in [1, 10, 100_000] {
        let [off, adaptive] = simulate(&format!(
            "policy = ['off', 'adaptive']\nworkload.layout = 'random'\ncache.heap = 'cached'\nconsumer.limit = {limit}"
        ));
        assert_eq!(adaptive.elapsed_ms, off.elapsed_ms);
    }
}

#[test]
fn no_miss_period_collapses_it_from_any_start_with_costs_off_by_two() {
    // The bound is the one at which a review speaks of a collapse.
    let runs = Simulator::new().run_toml(
        "policy = ['adaptive', 'clairvoyant']
        workload = { layout = 'miss-pattern', rows = 30_000, rows_per_page = 1 }
        cache.index = 'cached'
        cpu.per_tuple = '1us'
        [sweep]
        'workload.period' = [2, 5, 17, 50, 137, 280, 1000]
        'workload.cold_prefix' = [0, 30]
        'postgres.io_method' = ['worker', 'io_uring', 'sync']
        'scale.cpu' = [1, 2, 0.5]
        'scale.latency' = [1, 0.5, 2]
        together = ['postgres.io_method', 'scale.cpu', 'scale.latency']",
    );
    for pair in runs.unwrap().chunks(2) {
        assert!(pair[0].metrics.elapsed_ms <= 1.25 * pair[1].metrics.elapsed_ms, "{:?}", pair[0]);
    }
}

#[test]
fn it_recovers_from_a_stream_that_is_forced_on_it_and_so_has_no_threshold() {
    let found = Folder::new().json("threshold --policy adaptive --period 2 8 100 256");
    for threshold in found["thresholds"].as_array().unwrap() {
        assert!(threshold["min_cold_prefix"] == 0 && threshold["min_start_distance"] == 1, "{threshold}");
    }
}

#[test]
fn it_loses_neither_on_the_join_nor_on_the_long_correlated_scan() {
    let join = times("anti-join", "-p adaptive -p off");
    assert!(join[0] <= 1.01 * join[1], "{join:?}");
    let correlated = times("correlated", "-p adaptive -p 'no yield'");
    assert!(correlated[0] <= 1.01 * correlated[1], "{correlated:?}");
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn wherever_the_scan_stops_its_waste_is_bounded(
        (server, layout) in (servers(), layouts()),
        (stop, seed) in (prop_oneof![1..40u64, 1..20_000u64], 0..1000u32),
        all_visible in prop::sample::select(&[0.0, 0.0, 0.5, 0.99][..]),
    ) {
        let [off, adaptive] = simulate(&format!(
            "{server}{layout}workload.rows = 40_000
            seed = {seed}
            consumer = {{ stop_after = {stop}, all_visible = {all_visible} }}
            policy = ['off', 'adaptive']"
        ));
        let needed = adaptive.heap_blocks_read - adaptive.wasted_heap_blocks;
        let leaves = off.index_hits + off.index_blocks_read;
        prop_assert!(adaptive.wasted_heap_blocks <= 34 + needed / 8, "{adaptive:?}");
        prop_assert!(adaptive.wasted_leaves <= 3 + (needed + leaves) / 16, "{adaptive:?}");
    }
}
