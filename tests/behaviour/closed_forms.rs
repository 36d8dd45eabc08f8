//! Cases whose answer is known without a simulator.

use prefetchsim::Metrics;

use crate::support::{Folder, assert_between, assert_near, simulate};

/// 20,000 cold random pages under io_uring, on a machine whose CPU costs nothing unless `keys` says so.
fn bare(policy: &str, keys: &str) -> Metrics {
    let free = [
        "per_tuple",
        "buffer_hit",
        "per_leaf",
        "stream_setup",
        "stream_block",
        "fast_path_block",
        "extra_pin",
        "clock_read",
        "policy_operation",
        "per_hundred_pins",
        "read_call",
        "device_submit",
        "uring_submit",
    ];
    let folder = Folder::new();
    folder.write("free.toml", free.map(|key| format!("cpu.{key} = '0'\n")).concat());
    let [metrics] = simulate(&format!(
        "machine = '{}'
        workload = {{ layout = 'miss-pattern', period = 1, rows = 20_000, rows_per_page = 1 }}
        cache.index = 'cached'
        postgres = {{ io_method = 'io_uring', direct_io = true, effective_io_concurrency = 256, io_max_concurrency = 256 }}
        policy = [{{ start = 'immediately', {policy} }}]
        {keys}",
        folder.path("free.toml").display()
    ));
    metrics
}

const OFF: &str = "use = 'off'";
const DEEP: &str = "use = 'fixed', distance = 256";

#[test]
fn one_read_at_a_time_takes_the_sum_of_the_latencies() {
    assert_eq!(bare(OFF, "device.latency = '100us'").elapsed_ms, 2000.0);
    assert_eq!(bare(OFF, "device.latency = '100us'\ncpu.per_tuple = '5us'").elapsed_ms, 2100.0);
    assert_eq!(bare("use = 'fixed', distance = 1", "device.latency = '100us'").elapsed_ms, 2000.0);
}

#[test]
fn latency_distributions_have_their_means() {
    let log_normal = "device.latency = { distribution = 'log-normal', mean = '100us', cv = 0.5 }";
    assert_near(bare(OFF, log_normal).elapsed_ms, 2000.0, 0.01);
    // 90% spread evenly over 100 to 200 us, and a Pareto tail whose mean is 200 x 3 / 2.
    let table = "[{ at = 0, latency = '100us' }, { at = 90, latency = '200us' }]";
    let empirical = format!("device.latency = {{ distribution = 'empirical', tail = 3, percentiles = {table} }}");
    assert_near(bare(OFF, &empirical).elapsed_ms, 20.0 * (0.9 * 150.0 + 0.1 * 300.0), 0.01);
}

#[test]
fn a_saturated_device_follows_littles_law() {
    let by_slots = bare(DEEP, "device = { latency = '100us', queue_depth = 8 }");
    assert_near(by_slots.elapsed_ms, 2000.0 / 8.0, 0.001);
    // The window's last block is pending, not under way.
    let by_window = bare("use = 'fixed', distance = 21", "device = { latency = '100us', queue_depth = 1000 }");
    assert_near(by_window.elapsed_ms, 2000.0 / 20.0, 0.001);
    assert_near(by_window.mean_queue_depth, 20.0, 0.001);
}

#[test]
fn a_saturated_device_keeps_to_its_caps() {
    assert_near(bare(DEEP, "device = { latency = '100us', iops = 5000 }").elapsed_ms, 4000.0, 0.001);
    assert_near(bare(DEEP, "device = { latency = '100us', bandwidth = '81.92MB/s' }").elapsed_ms, 2000.0, 0.001);
}

#[test]
fn background_traffic_takes_its_share_of_the_device() {
    let shared = bare(DEEP, "device = { latency = '100us', iops = 5000, background_iops = 2500 }");
    assert_near(shared.elapsed_ms, 8000.0, 0.03);
}

#[test]
fn the_cost_model_settles_a_hundred_ahead_when_a_read_costs_a_hundred_tuples() {
    let m = bare("use = 'cost-model'", "device = { latency = '100us', queue_depth = 256 }\ncpu.per_tuple = '1us'");
    assert_between(m.mean_distance, 100.0, 120.0);
    assert!(m.stalls < 20, "{}", m.stalls);
    assert_near(m.elapsed_ms, 20.0, 0.05);
}

#[test]
fn workers_limit_the_depth_and_a_combined_read_pays_for_each_block() {
    let [m] = simulate(
        "workload = { rows = 16_000, rows_per_page = 1 }
        cache.index = 'cached'
        postgres = { direct_io = true, io_workers = 4 }
        device = { latency = '10ms', per_block = '1ms' }
        policy = [{ use = 'fixed', distance = 272, start = 'immediately' }]",
    );
    assert_eq!(m.heap_reads, 1000);
    assert_near(m.elapsed_ms, 1000.0 * (10.0 + 15.0) / 4.0, 0.005);
}

/// The heap pages of a cold bitmap scan over a table of 10,000 pages with 18 rows on each.
fn pages_in_range(workload: &str, from: f64, entries: u64) -> f64 {
    let [off] = simulate(&format!(
        "policy = ['off']
        workload = {{ rows = 180_000, rows_per_page = 18, {workload} }}
        scan = {{ kind = 'bitmap', from = {from}, entries = {entries} }}"
    ));
    off.heap_blocks_read as f64
}

#[test]
fn a_range_of_a_noisy_table_touches_the_pages_that_the_normal_distribution_gives() {
    // Far from the ends, the keys are as dense as without noise, so 1% of the entries is 1% of the key range.
    let expected = |noise: f64| {
        let density =
            |distance: f64| libm::exp(-0.5 * (distance / noise).powi(2)) / (noise * std::f64::consts::TAU.sqrt());
        (0..10_000).map(|page| 1.0 - (1.0 - 0.01 * density(f64::from(page) / 1e4 - 0.5)).powi(18)).sum::<f64>()
    };
    for layout in ["layout = 'sequential'", "layout = 'cyclic', cycles = 4"] {
        for noise in [0.03, 0.1] {
            assert_near(pages_in_range(&format!("{layout}, noise = {noise}"), 0.495, 1800), expected(noise), 0.05);
        }
    }
    assert_eq!(pages_in_range("noise = 0", 0.5, 1800), 100.0);
}

#[test]
fn a_scan_begins_where_it_is_told_and_runs_to_the_end_of_the_index() {
    for direction in ["forward", "backward"] {
        let [off] = simulate(&format!(
            "policy = ['off']\nworkload = {{ rows = 1000, rows_per_page = 10, direction = '{direction}' }}
            scan.from = 0.75\nconsumer.queries = 3"
        ));
        assert_eq!((off.rows, off.heap_blocks_read), (3 * 250, 25));
    }
}
