//! Rules of version 19, the patch and Linux that the recorded counters do not single out.

use crate::support::{assert_between, assert_near, simulate};

const RANDOM: &str = "workload = { layout = 'random', rows = 20000, rows_per_page = 1 }\ncache.index = 'cached'\n";
const SLOW: &str = "device.latency = '1ms'\npostgres.direct_io = true\n";

#[test]
fn closing_abandons_open_reads() {
    let [abandons, waits] = simulate(&format!(
        "{RANDOM}{SLOW}consumer.limit = 60\npostgres.io_workers = 1
        policy = ['pg19', {{ use = 'pg19', name = 'waits', on_reset = 'wait' }}]"
    ));
    assert!(abandons.wasted_heap_blocks >= 15);
    assert_near(waits.elapsed_ms - abandons.elapsed_ms, abandons.wasted_heap_blocks as f64, 0.15);
}

#[test]
fn a_read_that_the_backend_performs_for_a_full_queue_is_no_wait() {
    let [m] = simulate(&format!(
        "{RANDOM}{SLOW}policy = 'pg19'\nconsumer.limit = 3000
        postgres.io_workers = 1\npostgres.effective_io_concurrency = 200\npostgres.io_max_concurrency = 200"
    ));
    // One worker alone would take 1 ms for each block, and every read would be waited for.
    assert!(m.elapsed_ms < 0.7 * m.heap_blocks_read as f64 && (m.stream_waits as f64) < 0.6 * m.stream_reads as f64);
}

#[test]
fn under_io_uring_a_finished_read_is_attached_to_until_it_is_collected() {
    let [worker, io_uring] = simulate(
        "workload = { layout = 'shuffle', rows = 5000, row_scatter = 100 }\ncache = { index = 'cached', heap = 'os' }
        policy = { use = 'fixed', distance = 20, start = 'immediately', in_flight = 'attach' }\ncpu.per_tuple = '100us'\nsweep.'postgres.io_method' = ['worker', 'io_uring']",
    );
    assert_eq!(worker.heap_blocks_read, io_uring.heap_blocks_read);
    assert!(io_uring.stream_reads > worker.stream_reads);
}

#[test]
fn look_ahead_ends_with_the_key_range() {
    let [m] = simulate(&format!("{RANDOM}policy = 'pg19'\nscan.entries = 30\nconsumer.rescans = 20"));
    assert_eq!((m.rows % 30, m.wasted_heap_blocks), (0, 0));
}

#[test]
fn each_change_of_visibility_map_page_is_a_buffer_access() {
    let scan = "workload = { layout = 'random', rows = 65344, rows_per_page = 1 }\ncache = { index = 'cached', heap = 'cached' }";
    let [plain] = simulate(&format!("{scan}\npolicy = 'off'"));
    let [index_only] = simulate(&format!("{scan}\npolicy = 'off'\nconsumer.all_visible = 1.0"));
    // The map has two pages, so every second entry changes between them.
    assert_near((index_only.index_hits - plain.index_hits) as f64, 65344.0 / 2.0, 0.02);
}

#[test]
fn shared_buffers_can_be_warm_while_the_kernel_s_cache_is_cold() {
    let [cold, warm] = simulate(
        "workload = { rows = 4000, rows_per_page = 1 }\ncache = { index = 'cached', heap = 0.8 }\npolicy = 'off'
        sweep.'cache.kernel' = ['cold', 'warm']",
    );
    assert_eq!(cold.heap_blocks_read, warm.heap_blocks_read);
    assert!(warm.device_blocks_read <= warm.heap_blocks_read + 32 && warm.device_blocks_read < cold.device_blocks_read);
}

#[test]
fn the_kernel_reads_ahead_of_a_nearly_ascending_scan_by_default() {
    let [by_default, without] = simulate(
        "workload = { layout = 'shuffle', rows = 40000, rows_per_page = 10 }\ncache.index = 'cached'\npolicy = 'off'
        sweep.'kernel.read_ahead' = ['128kB', '0']",
    );
    assert!(by_default.device_reads * 3 < without.device_reads);
}

#[test]
fn a_block_that_is_read_again_draws_its_latency_afresh() {
    let scan = "workload = { rows = 100, rows_per_page = 1 }\ncache.index = 'cached'\npolicy = 'off'
        device.latency = { distribution = 'log-normal', mean = '1ms', cv = 1.0 }
        postgres = { direct_io = true, shared_buffers = '128kB' }";
    let ([once], [twice]) = (simulate(scan), simulate(&format!("{scan}\nconsumer.queries = 2")));
    assert_eq!(twice.heap_blocks_read, 2 * once.heap_blocks_read);
    assert!((twice.heap_wait_ms / once.heap_wait_ms - 2.0).abs() > 1e-3);
}

#[test]
fn combining_backward_makes_a_backward_scan_as_fast_as_a_forward_one() {
    let [forward, _, backward, combined] = simulate(&format!(
        "{SLOW}workload = {{ rows = 20000, rows_per_page = 2 }}\ncache.index = 'cached'
        policy = ['pg19', {{ use = 'pg19', name = 'combined', combine_backward = true }}]
        sweep.'workload.direction' = ['forward', 'backward']"
    ));
    assert!(backward.elapsed_ms > 10.0 * forward.elapsed_ms);
    assert_near(combined.elapsed_ms, forward.elapsed_ms, 0.15);
}

#[test]
fn leaves_that_are_read_ahead_are_not_waited_for_one_by_one() {
    let [plain, ahead] = simulate(&format!(
        "{SLOW}workload.rows = 200000\ncache.heap = 'cached'\npostgres.io_method = 'io_uring'
        policy = ['pg19', {{ use = 'pg19', name = 'leaves', leaf_distance = 8 }}]"
    ));
    assert_near(ahead.index_blocks_read as f64, plain.index_blocks_read as f64, 0.01);
    assert_between(plain.elapsed_ms / ahead.elapsed_ms, 4.0, 9.0);
}

#[test]
fn the_default_machine_s_costs_are_those_that_are_reported() {
    let [off, one, io_uring] =
        [("off", "worker", 16), ("pg19", "worker", 1), ("pg19", "io_uring", 16)].map(|(policy, method, slots)| {
            let server = format!("postgres = {{ io_method = '{method}', effective_io_concurrency = {slots} }}");
            let [m] = simulate(&format!("{RANDOM}policy = '{policy}'\n{server}\nkernel.read_ahead = '0'"));
            m
        });
    assert_between(1e3 * io_uring.io_cpu_ms / io_uring.heap_reads as f64, 4.5, 8.0);
    assert_between(1e3 * (one.elapsed_ms - off.elapsed_ms) / off.heap_reads as f64, 6.0, 25.0);
    let [short, long] = simulate(&format!(
        "{RANDOM}postgres.effective_io_concurrency = 64\npolicy = [{{ use = 'fixed', distance = 40 }}, {{ use = 'fixed', name = 'long', distance = 400 }}]
        cache.heap = 'cached'"
    ));
    assert!(long.prefetch_cpu_ms > 1.1 * short.prefetch_cpu_ms);
}
