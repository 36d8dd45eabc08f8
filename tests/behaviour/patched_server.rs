//! Agreement with a server that has the index prefetching patch. The bounds are the targets of `docs/validation.md`.

use crate::support::assert_between;
use crate::support::queries::{Effect, Query, simulate, time_errors};

#[track_caller]
fn assert_errors<'a>(queries: impl IntoIterator<Item = &'a Query>, bounds: [f64; 2]) {
    let errors = time_errors(queries);
    assert!(errors[0] <= bounds[0] && errors[1] <= bounds[1], "median and 90th percentile: {errors:?}");
}

#[test]
fn the_counters_of_explain_are_exact() {
    let queries: Vec<Query> = simulate("counters.csv", "query-vm").into_iter().filter(Query::is_determined).collect();
    assert!(queries.len() > 200);
    let wrong: Vec<usize> = (0..queries.len()).filter(|n| !queries[*n].has_exact_counters()).collect();
    assert_eq!(wrong, [0; 0]);
}

#[test]
fn the_counters_of_both_scans_of_a_join_are_exact() {
    let queries = simulate("join-counters.csv", "query-vm");
    let wrong: Vec<usize> = (0..queries.len()).filter(|n| !queries[*n].has_exact_counters()).collect();
    assert!(queries.len() > 60 && 50 * wrong.len() <= queries.len(), "{wrong:?}");
}

#[test]
fn times_of_joins_on_the_slow_disk() {
    assert_errors(&simulate("join-slow-disk.csv", "query-vm-slow"), [0.05, 0.15]);
}

#[test]
fn times_on_the_slow_disk() {
    assert_errors(&simulate("slow-disk.csv", "query-vm-slow"), [0.05, 0.15]);
}

#[test]
fn times_of_queries_that_run_together_or_in_parallel() {
    assert_errors(&simulate("clients.csv", "query-vm-slow"), [0.08, 0.25]);
}

#[test]
fn times_on_the_real_disk() {
    assert_errors(&simulate("timings.csv", "query-vm"), [0.12, 0.30]);
}

/// Without the rows that ran the proposal.
fn second_machine() -> Vec<Query> {
    let queries = ["second/timings.csv", "second/joins.csv"].into_iter().flat_map(|file| simulate(file, "second-vm"));
    queries.filter(|query| query.text("rule") == "stock").collect()
}

#[test]
fn times_on_the_second_machine() {
    assert_errors(&second_machine(), [0.10, 0.30]);
}

#[test]
fn short_loops_over_the_kernel_s_cache_lose_by_prefetching_as_they_do_on_the_server() {
    let mut joins = second_machine();
    joins.retain(|query| query.text("join") == "nested-loop" && query.text("heap") == "os");
    let (on, off): (Vec<&Query>, Vec<&Query>) = joins.iter().partition(|query| query.text("prefetch") == "on");
    let effects = on.iter().map(|on| {
        let off = off.iter().find(|off| off.text("probes") == on.text("probes")).unwrap();
        (on.number("elapsed_ms") / off.number("elapsed_ms"), on.simulated.elapsed_ms / off.simulated.elapsed_ms)
    });
    let losses: Vec<(f64, f64)> = effects.filter(|(measured, _)| *measured > 1.25).collect();
    let predicted = losses.iter().filter(|(_, predicted)| *predicted > 1.0).count();
    assert!(losses.len() > 20 && 10 * predicted >= 9 * losses.len(), "{losses:?}");
}

#[test]
fn the_first_machine_s_hand_offs_are_near_the_second_s_without_having_seen_a_join() {
    let mut loops = simulate("second/joins.csv", "query-vm");
    loops.retain(|query| query.text("io_method") == "worker" && query.number("waits") > 200.0);
    assert!(loops.len() > 5);
    loops.iter().for_each(|query| assert_between(query.simulated.elapsed_ms / query.number("elapsed_ms"), 0.4, 1.5));
}

#[test]
fn a_changed_rule_has_the_effect_that_it_has_on_the_server() {
    let effects = Effect::all(&simulate("rules.csv", "query-vm-slow"));
    let clear: Vec<&Effect> = effects.iter().filter(|effect| effect.is_clear()).collect();
    let wrong: Vec<&str> = clear.iter().filter(|effect| !effect.has_right_sign()).map(|effect| &*effect.rule).collect();
    assert!(clear.len() >= 20 && wrong.len() * 20 <= clear.len(), "{wrong:?}");
    assert!(effects.iter().filter(|effect| effect.is_close()).count() * 10 >= effects.len() * 9);
}
