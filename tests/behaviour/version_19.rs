//! Rules of version 19, the patch and Linux that the recorded counters do not single out.

use crate::support::{Folder, assert_between, assert_near, simulate, succeed};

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
fn buffered_io_uring_offloads_large_reads_and_those_that_join_many_in_flight() {
    // Offloading is made to cost 1 ms, which is far more than the rest of a read's CPU time.
    let offloaded_share = |layout: &str, concurrency: u32, is_19: bool, is_direct: bool| {
        let [m] = simulate(&format!(
            "workload = {{ layout = '{layout}', rows = 20000, rows_per_page = 1 }}\ncache.index = 'cached'
            postgres = {{ io_method = 'io_uring', effective_io_concurrency = {concurrency}, direct_io = {is_direct} }}
            policy = {{ use = 'pg19', offload_large_reads = {is_19} }}
            cpu.uring_offload = '1ms'\ndevice.latency = '100ms'"
        ));
        (m.io_cpu_ms / m.heap_reads as f64).round()
    };
    assert_eq!([true, false].map(|is_19| offloaded_share("sequential", 2, is_19, false)), [1.0, 0.0]);
    assert_eq!([4, 5].map(|concurrency| offloaded_share("random", concurrency, true, false)), [0.0, 1.0]);
    assert_eq!([5, 6].map(|concurrency| offloaded_share("random", concurrency, false, false)), [0.0, 1.0]);
    assert_eq!(offloaded_share("sequential", 16, true, true), 0.0);
}

#[test]
fn a_capture_of_version_19_keeps_its_pool_of_workers() {
    let psql = r#"#!/bin/sh
        case "$(cat)" in
        *server_version_num*) echo '{"version": 190000, "table": {"name": "t", "literal": "t", "toast_pages": 0, "pages": 3},
            "settings": {"io_method": "worker", "io_min_workers": "3", "io_max_workers": "12",
                         "io_worker_launch_interval": "250", "io_worker_idle_timeout": "30000"}}' ;;
        *pg_index*) echo '[{"name": "t_k", "literal": "t_k", "table": "t", "table_literal": "t", "rank": 1,
            "method": "btree", "usable": true, "entries": 3, "pages": 2}]' ;;
        *) printf '2\t1\n0\t1\n1\t1\n' ;;
        esac"#;
    let folder = Folder::new();
    succeed(
        &mut folder.write("mock", psql).shell("install mock psql && prefetchsim capture t_k --psql ./psql --out c"),
    );
    let fingerprint = |sets: &str| folder.json(&format!("run c/scenario.toml{sets}"))["fingerprint"].clone();
    let pool = ["min_workers=3", "max_workers=12", "worker_launch_interval=250ms", "worker_idle_timeout=30s"];
    assert_eq!(fingerprint(""), fingerprint(&pool.map(|set| format!(" --set postgres.io_{set}")).concat()));
    assert_ne!(fingerprint(""), fingerprint(" --set postgres.io_worker_idle_timeout=60s"));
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
