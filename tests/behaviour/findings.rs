//! The five published findings, from their built-in scenarios.

#[expect(dead_code, reason = "the validation page reads every field")]
#[path = "../../examples/validation/published.rs"]
mod published;

use prefetchsim::Metrics;

use crate::support::{Folder, assert_between, assert_has, assert_near, scenario, simulate};

fn with_reset(sets: &[&str]) -> Vec<Metrics> {
    scenario::<10>("batch-queue", sets).into_iter().step_by(2).collect()
}

#[test]
fn a_full_batch_queue_resets_the_distance_whatever_the_query_and_the_io_method() {
    for sets in [&[][..], &["cpu.per_tuple=470ns"], &["postgres.io_method=worker", "postgres.direct_io=on"]] {
        for (m, real) in with_reset(sets).iter().zip(published::BATCH_QUEUE) {
            assert_eq!(format!("{:.3}", m.mean_distance), format!("{:.3}", real.mean_distance));
            // The mail has 3 more of both in every row, unexplained.
            assert_eq!((m.drained_calls, m.resets), (real.stalls - 3, real.resets - 3));
        }
    }
}

#[test]
fn with_buffered_io_the_resets_hardly_move_the_time() {
    for method in ["postgres.io_method=sync", "postgres.io_method=worker"] {
        let times: Vec<f64> = with_reset(&[method]).iter().map(|m| m.elapsed_ms).collect();
        assert!(times.iter().all(|a| times.iter().all(|b| a / b < 1.1)), "{times:?}");
    }
}

#[test]
fn the_nearly_sequential_table_is_slower_through_waits_that_explain_hides() {
    let [near, near_attached, random, _] = scenario("hidden-wait", &[]);
    assert_between(near.elapsed_ms / random.elapsed_ms, 1.3, 2.0);
    assert_between(near.mean_queue_depth / random.mean_queue_depth, 0.3, 0.55);
    assert!(near.io_time_ms < random.io_time_ms && near.hidden_wait_ms > near.io_time_ms);
    assert_eq!(near_attached.hidden_wait_ms, 0.0);
    assert!(near_attached.elapsed_ms < 0.7 * near.elapsed_ms);
}

#[test]
fn an_early_stream_loses_on_short_queries_and_wins_on_long_ones() {
    let runs = scenario::<55>("stream-start", &[]);
    let row = |policy: usize| runs.iter().skip(policy).step_by(5).map(|m| m.queries_per_second).collect::<Vec<_>>();
    // Element n is LIMIT 2^n.
    let rows @ [off, on, always, threshold] = &[0, 1, 2, 3].map(row);
    assert!(always[0] < off[0] && always[6] >= 1.8 * off[6] && on[10] > 1.5 * off[10]);
    (0..=6).for_each(|n| assert_near(on[n], off[n], 0.1));
    (0..=3).for_each(|n| assert_near(threshold[n], off[n], 0.1));
    assert_near(threshold[10], always[10], 0.1);
    let pairs = rows.iter().zip(published::STREAM_START).flat_map(|(ours, (_, real))| ours.iter().zip(real));
    let mut errors: Vec<f64> = pairs.map(|(ours, real)| (ours / f64::from(real) - 1.0).abs()).collect();
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.1, "{errors:?}");
}

#[test]
fn a_dear_stream_would_cost_short_cached_queries_a_quarter() {
    let [off] = scenario("stream-setup", &["cpu.stream_setup=0", "policy.start=never"]);
    let losses = scenario::<20>("stream-setup", &[]).map(|m| 1.0 - m.queries_per_second / off.queries_per_second);
    assert!(losses[2] < 0.1 && losses.is_sorted());
    // A set-up of 10 us, which is over three times the default.
    assert_between(losses[9], 0.2, 0.3);
}

#[test]
fn doubling_collapses_on_the_periodic_table_and_2d_plus_1_escapes() {
    let [off, doubling, plus_one] = scenario("periodic", &[]);
    assert_eq!((doubling.lookahead_samples, doubling.heap_blocks_read), (99_635, 3125));
    assert_eq!(doubling.histogram[..3], [93_627, 6008, 0]);
    assert_between(doubling.elapsed_ms / off.elapsed_ms, 1.2, 1.5);
    assert_near(plus_one.elapsed_ms, off.elapsed_ms, 0.05);
    assert!(plus_one.lookahead_distance > 60.0 && plus_one.stream_waits < 10);
    let [_, under_io_uring, _] = scenario("periodic", &["postgres.io_method=io_uring"]);
    assert_between(under_io_uring.elapsed_ms, off.elapsed_ms, doubling.elapsed_ms - 10.0);
}

#[test]
fn explain_prints_the_mails_lines() {
    let lines = [
        "Prefetch: distance=1.060 count=99635 stalls=3004 skipped=0 resets=0 pauses=0 ungets=0 forwarded=0",
        "[1,2) => 93627, [2,4) => 6008",
        "Buffers: shared hit=97150 read=3125",
        "I/O Timings: shared read=56.",
    ];
    assert_has(&Folder::new().run("run periodic --policy doubling --format explain"), &lines);
}

#[test]
fn vondras_six_clear_pairs_have_the_right_sign() {
    let runs = scenario::<36>("periodic-vondra", &[]);
    let pairs = published::PERIODIC_SIBLINGS.into_iter().flat_map(|(.., columns)| columns).zip(runs.chunks(2));
    let clear = pairs.filter(|([off, on], _)| (on / off - 1.0).abs() > 0.05);
    let agree: Vec<bool> =
        clear.map(|([off, on], ours)| (on > off) == (ours[1].elapsed_ms > ours[0].elapsed_ms)).collect();
    assert_eq!(agree, [true; 6]);
}

#[test]
fn a_cold_start_lifts_the_distance_which_a_pause_keeps_and_a_reset_drops_for_good() {
    let [paused, reset] = scenario("cold-start", &[]);
    let [never_lifted, _] = scenario("cold-start", &["workload.cold_prefix=0"]);
    assert!(never_lifted.mean_distance < 1.1);
    assert!(paused.pauses > 0 && paused.mean_distance > 200.0);
    assert!(reset.resets > 0 && reset.mean_distance < 3.0 && reset.elapsed_ms > 1.2 * paused.elapsed_ms);
}

#[test]
fn two_d_plus_1_has_its_own_collapsing_data_set() {
    let [plus_one, no_decay] = simulate(
        "workload = { layout = 'miss-pattern', period = 8, rows_per_page = 1 }\npolicy = ['2d+1', 'no-decay']",
    );
    assert!(plus_one.mean_distance < 2.0 && plus_one.elapsed_ms > 2.0 * no_decay.elapsed_ms);
}

#[test]
fn yielding_bounds_the_joins_waste_and_ruins_a_long_correlated_scan() {
    let [_, yielding, greedy] = scenario("anti-join", &[]);
    assert_near(greedy.index_hits as f64, 166.0, 0.02);
    assert_near(greedy.heap_blocks_read as f64, 385.0, 0.02);
    assert_near(yielding.index_hits as f64, 103.0, 0.05);
    assert_near(yielding.heap_blocks_read as f64, 237.0, 0.05);
    let [yielding, _, greedy] = scenario("correlated", &[]);
    assert!(yielding.elapsed_ms >= 2.0 * greedy.elapsed_ms);
}
