//! Agreement with a server that has the index prefetching patch. `docs/validation.md` has the figures and the targets.

use crate::support::queries::{self, Effect, Query, simulate, time_errors};
use crate::support::{assert_between, assert_has, path};

/// The median error and the 90th percentile that the model aims at, on runs that a profile has not seen.
const SLOW_DISK_TARGET: [f64; 2] = [0.05, 0.15];
const FIRST_MACHINE_TARGET: [f64; 2] = [0.12, 0.30];
const SECOND_MACHINE_TARGET: [f64; 2] = [0.10, 0.30];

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
    assert!(queries.len() > 60);
    assert_eq!(wrong, [0; 0]);
}

#[test]
fn held_out_tables_meet_the_target_on_the_slow_disk() {
    assert_errors(&queries::held_out("query-vm-slow"), SLOW_DISK_TARGET);
}

#[test]
fn held_out_tables_meet_the_target_on_the_second_machine() {
    assert_errors(&queries::held_out("second-vm"), SECOND_MACHINE_TARGET);
}

#[test]
fn nearly_all_clear_losses_on_the_first_fast_disk_are_seen() {
    let mut losses = Effect::of_prefetching(&queries::held_out("query-vm"));
    losses.retain(|effect| effect.measured > 1.0);
    let seen = losses.iter().filter(|loss| loss.has_right_sign()).count();
    assert!(losses.len() == 18 && seen >= 16, "{seen} of {}", losses.len());
}

#[test]
fn held_out_tables_meet_the_target_on_the_first_fast_disk() {
    assert_errors(&queries::held_out("query-vm"), FIRST_MACHINE_TARGET);
}

#[test]
fn held_out_tables_on_the_first_fast_disk_are_nearer_than_another_machine_s_profile_gets() {
    let own = time_errors(&queries::held_out("query-vm"));
    let other = time_errors(&queries::recorded_on("query-vm", |_| "second-vm".into()));
    assert!(own[0] < other[0] && own[1] < other[1], "{own:?} against {other:?}");
}

/// These counters depend on timing, and no fit uses them. The distance grows only after a wait, so they show the batches.
#[test]
fn held_out_direct_io_uring_scans_wait_as_often_and_look_as_far_ahead_as_on_the_server() {
    let scans = queries::direct_io_uring_scans();
    assert!(scans.len() > 30);
    let [waits, distance] = queries::median_errors_of_waits_and_distance(&scans);
    assert!(waits <= 0.3 && distance <= 0.3, "{waits}, {distance}");
}

#[test]
fn the_readme_gives_the_held_out_errors() {
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    for (machine, _) in queries::FITTED {
        let [median, p90] = time_errors(&queries::held_out(machine)).map(|error| 100.0 * error);
        assert_has(&readme, &[&format!("| {median:.0}% | {p90:.0}% |")]);
    }
}

#[test]
fn joins_on_the_slow_disk_meet_the_target_although_its_profile_has_seen_none() {
    assert_errors(&simulate("join-slow-disk.csv", "query-vm-slow"), SLOW_DISK_TARGET);
}

#[test]
fn queries_that_run_together_or_in_parallel_are_near_although_the_profile_has_seen_none() {
    assert_errors(&simulate("clients.csv", "query-vm-slow"), [0.08, 0.25]);
}

/// This says nothing about predictions. It fails when the model has changed and the profiles were not fitted again.
#[test]
fn each_built_in_profile_follows_the_runs_that_it_was_fitted_to() {
    for (machine, bounds) in [("query-vm-slow", [0.05, 0.15]), ("query-vm", [0.12, 0.30]), ("second-vm", [0.10, 0.30])]
    {
        let fitted = queries::fitted(machine);
        assert_errors(&fitted, bounds);
        assert!(time_errors(&fitted)[0] < time_errors(&queries::held_out(machine))[0], "{machine}");
    }
}

#[test]
fn held_out_short_loops_over_the_kernel_s_cache_lose_by_prefetching_as_they_do_on_the_server() {
    let mut joins = queries::held_out("second-vm");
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
    let wrong: Vec<&str> =
        clear.iter().filter(|effect| !effect.has_right_sign()).map(|effect| &*effect.change).collect();
    assert!(clear.len() >= 20 && wrong.len() * 20 <= clear.len(), "{wrong:?}");
    assert!(effects.iter().filter(|effect| effect.is_close()).count() * 10 >= effects.len() * 9);
}
