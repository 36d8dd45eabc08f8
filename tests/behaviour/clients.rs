//! Several backends in one world.
//!
//! The engine asserts that time never runs backward, that no block is read twice at once, that no backend is left
//! waiting, and that pins and buffers balance at the end. So every run here checks those too.

use prefetchsim::{Metrics, Run, Simulator};
use proptest::prelude::*;
use proptest::sample::select;

use crate::properties::{assert_accounts_add_up, layouts};
use crate::support::{Folder, assert_between, assert_has, assert_near, number, seeded};

const RANDOM: &str = "workload = { layout = 'random', rows = 3000, rows_per_page = 1 }\ncache.index = 'cached'\n";

fn run(toml: &str) -> Run {
    Simulator::new().run_toml(toml).unwrap_or_else(|error| panic!("{error}")).remove(0)
}

fn backends(run: &Run) -> Vec<&Metrics> {
    [&run.metrics].into_iter().chain(run.clients.iter().map(|client| &client.metrics)).collect()
}

#[test]
fn backends_on_one_table_share_each_read() {
    let run = run(&format!("{RANDOM}policy = 'pg19'\ndevice.latency = '1ms'\nclient = [{{ count = 3 }}]"));
    let all = backends(&run);
    assert_eq!((all.len(), all.iter().map(|m| m.device_blocks_read).sum::<u64>()), (4, 3000));
    assert!(all.iter().all(|m| m.rows == 3000));
}

#[test]
fn backends_on_their_own_tables_share_the_device_s_cap() {
    let server = "policy = 'pg19'\nmachine = 'ebs-gp3'\npostgres = { io_method = 'io_uring', direct_io = true }";
    let run = run(&format!("{RANDOM}{server}\n[[client]]\ncount = 2\n{RANDOM}"));
    backends(&run).iter().for_each(|m| assert_near(m.elapsed_ms, 3000.0, 0.03));
}

#[test]
fn thirty_two_workers_lose_on_two_cores() {
    let time = |workers: u32, cores: u32| {
        let server = format!("postgres = {{ io_workers = {workers}, effective_io_concurrency = 64 }}");
        // Dear copies give the workers more to compute than the backend has.
        let cpu = format!("cpu = {{ cores = {cores}, copy_block = '10us' }}");
        run(&format!("{RANDOM}{server}\n{cpu}\npolicy = 'pg19'\ncache.heap = 'os'")).metrics.elapsed_ms
    };
    assert!(time(32, 2) > time(3, 2) && time(32, 2) > time(32, 64));
}

#[test]
fn the_pool_grows_by_one_worker_for_each_launch_interval() {
    let peak = |rows: u32, pool: &str| {
        let scan = format!("{RANDOM}policy = 'pg19'\ndevice.latency = '1ms'\nconsumer.limit = {rows}");
        let m = run(&format!("{scan}\npostgres = {{ {pool} }}")).metrics;
        (f64::from(m.peak_io_workers), m.elapsed_ms)
    };
    let (workers, elapsed_ms) = peak(1000, "io_min_workers = 2");
    assert_between(workers, 2.0 + (elapsed_ms / 100.0).floor(), 3.0 + elapsed_ms / 100.0);
    assert_eq!(peak(3000, "io_max_workers = 4").0, 4.0);
    Folder::new().refuses("run --set postgres.io_workers=3 --set postgres.io_max_workers=9", &["io_workers"]);
}

#[test]
fn a_parallel_scan_divides_the_rows_and_overlaps_its_reads() {
    let scan = format!("{RANDOM}policy = 'off'\ndevice.latency = '1ms'\npostgres.direct_io = true\n");
    let [serial, parallel] = [0, 2].map(|workers| run(&format!("{scan}scan.parallel_workers = {workers}")).metrics);
    assert_eq!((parallel.rows, parallel.heap_blocks_read), (serial.rows, serial.heap_blocks_read));
    // Nine leaves go round three processes.
    assert_near(parallel.elapsed_ms / serial.elapsed_ms, 3.0 * 366.0 / 3000.0, 0.03);
}

#[test]
fn a_deep_queue_slows_the_lookups_beside_it_on_a_capped_volume() {
    let runs = Folder::new().json("run neighbours")["runs"].as_array().unwrap().clone();
    let lookups = |policy: &str, machine: &str| {
        let params = |run: &serde_json::Value| run["params"].as_object().unwrap().values().cloned().collect::<Vec<_>>();
        let wanted = serde_json::json!([machine, "io_uring", 64]);
        let run = runs.iter().find(|run| run["policy"] == policy && params(run) == *wanted.as_array().unwrap());
        number(&run.unwrap()["clients"][0]["metrics"]["elapsed_ms"])
    };
    // Each lookup waits behind 64 reads at 3,000 a second, where it took 1 ms.
    assert_between(lookups("pg19", "ebs-gp3") / lookups("off", "ebs-gp3"), 10.0, 25.0);
    assert_between(lookups("pg19", "nvme") / lookups("off", "nvme"), 1.0, 3.0);
}

#[test]
fn reports_show_what_each_client_got() {
    let (folder, line) = (Folder::new(), "run --policy pg19 --set workload.rows=2000 --set client.count=2");
    assert_has(&folder.run(line), &["2 x client 1"]);
    assert_eq!(folder.run(&format!("{line} --format csv")).lines().count(), 4);
    folder.refuses("run --set client.count=5000", &["4096"]);
}

fn backend() -> impl Strategy<Value = String> {
    let consumers = ["{}", "{ limit = 7, queries = 9 }", "{ stop_after = 90 }", "{ limit = 5, rescans = 8 }"];
    let policies = ["off", "pg19", "doubling", "fixed", "adaptive"];
    (select(&["index", "bitmap", "sequential"][..]), select(consumers.to_vec()), select(policies.to_vec()), 0..2u32).prop_map(
        |(kind, consumer, policy, workers)| {
            let workers = if consumer == "{}" { workers } else { 0 };
            format!("policy = '{policy}'\nconsumer = {consumer}\nscan = {{ kind = '{kind}', parallel_workers = {workers} }}\n")
        },
    )
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_mix_of_backends_ends_with_its_accounts_in_order(
        (layout, first, seed) in (layouts(), backend(), 0..1000u32),
        clients in prop::collection::vec((backend(), any::<bool>()), 0..8),
        (method, direct) in (select(&["worker", "io_uring", "sync"][..]), any::<bool>()),
        (buffers, cores, depth) in (select(&["512kB", "1GB"][..]), 1..4u32, 1..9u32),
        pool in select(&["io_workers = 1", "io_workers = 32", "io_min_workers = 1"][..]),
    ) {
        let own = "workload = { layout = 'random', rows = 900, rows_per_page = 3 }\n";
        let client = |(keys, has_own): &(String, bool)| format!("[[client]]\n{keys}{}", if *has_own { own } else { "" });
        let run = run(&format!(
            "seed = {seed}\n{}workload.rows = 900\ncpu.cores = {cores}
            device = {{ latency = '200us', queue_depth = {depth}, iops = 9000 }}
            postgres = {{ io_method = '{method}', direct_io = {direct}, shared_buffers = '{buffers}', {pool} }}\n{first}{}",
            layout.replace("backward", "forward"),
            clients.iter().map(client).collect::<String>(),
        ));
        let all = backends(&run);
        let keys = [&first].into_iter().chain(clients.iter().map(|(keys, _)| keys));
        all.iter().zip(keys).for_each(|(m, keys)| assert_accounts_add_up(m, keys.contains("parallel_workers = 1")));
        let last = all.iter().map(|m| m.elapsed_ms).fold(0.0, f64::max);
        // A read that was abandoned, or started by the kernel, may outlive the backends.
        let needed: u64 = all.iter().map(|m| m.device_reads.saturating_sub(64)).sum();
        prop_assert!(needed as f64 <= last * 9.0_f64.min(5.0 * f64::from(depth)) + f64::from(depth));
        prop_assert!(all.iter().map(|m| m.cpu_ms).sum::<f64>() <= last * f64::from(cores) + 1e-6);
    }
}
