//! A virtual disk that reports its reads in batches, and the interrupts that those reports cause.

use crate::support::{Folder, assert_near, simulate};

const SCAN: &str = "workload = { layout = 'random', rows = 4000, rows_per_page = 1 }\ncache.index = 'cached'
    postgres = { direct_io = true, io_method = 'io_uring', io_combine_limit = 1, effective_io_concurrency = 8 }\n";
const BATCHES: &str = "policy = 'pg19'\ndevice.latency = '10ms'\ndevice.per_batched_read = '1ms'\n";

#[test]
fn a_stream_waits_once_for_each_batch_which_has_one_latency() {
    let [m] = simulate(&format!("{SCAN}{BATCHES}"));
    assert_near(m.stream_waits as f64, 4000.0 / 8.0, 0.02);
    assert_near(m.elapsed_ms, 4000.0 / 8.0 * (10.0 + 7.0), 0.02);
    assert_near(m.own_queue_depth, 8.0, 0.02);
}

#[test]
fn the_queue_s_depth_limits_a_batch() {
    let [one, four] = simulate(&format!("{SCAN}{BATCHES}sweep.'device.queue_depth' = [1, 4]"));
    assert_near(one.elapsed_ms, 4000.0 * 10.0, 0.02);
    assert_near(four.elapsed_ms, 4000.0 / 4.0 * (10.0 + 3.0), 0.02);
}

#[test]
fn a_cap_ends_a_batch_so_that_rows_and_reads_still_overlap() {
    let [m] = simulate(&format!("{SCAN}{BATCHES}device.iops = 50\ncpu.per_tuple = '15ms'"));
    assert_near(m.elapsed_ms, 4000.0 * 20.0, 0.02);
}

#[test]
fn without_read_ahead_each_page_is_a_batch_of_its_own() {
    let buffered = SCAN.replace("direct_io = true", "direct_io = false");
    let [m] = simulate(&format!("{buffered}{}kernel.read_ahead = '0'", BATCHES.replace("pg19", "off")));
    assert_near(m.elapsed_ms, 2.0 * 4000.0 * 10.0, 0.01);
}

#[test]
fn a_latency_that_is_set_holds_for_every_read_of_a_machine_with_batches() {
    let [m] = simulate(&format!(
        "{SCAN}machine = 'query-vm'\npolicy = 'pg19'\ndevice.latency = '10ms'\ncpu.per_tuple = '1ms'"
    ));
    assert_near(m.elapsed_ms, 4000.0 / 8.0 * 10.0, 0.02);
}

#[test]
fn a_machine_whose_batches_are_dropped_keeps_their_highest_rate() {
    let folder = Folder::new();
    folder.write("vm.toml", "[device]\nlatency = '10ms'\nper_batched_read = '5ms'");
    for change in ["latency = '1ms'", "drives = 2", "per_concurrent_read = '1us'"] {
        let machine = folder.path("vm.toml");
        let [m] = simulate(&format!("{SCAN}machine = '{}'\npolicy = 'pg19'\ndevice.{change}", machine.display()));
        assert_near(m.elapsed_ms, 4000.0 * 5.0, 0.15);
    }
}

#[test]
fn batches_are_refused_on_a_device_that_works_side_by_side() {
    let folder = Folder::new();
    for key in ["drives = 2", "per_concurrent_read = '1us'", "read_ahead_gap = 8"] {
        folder.write("s.toml", format!("{SCAN}{BATCHES}device.{key}"));
        folder.refuses("run s.toml", &["s.toml", "per_batched_read", key.split(' ').next().unwrap()]);
    }
}

#[test]
fn other_programs_reads_only_delay_the_server_s() {
    let [alone, some, many] =
        simulate(&format!("{SCAN}{}sweep.'device.background_iops' = [0, 20, 300]", BATCHES.replace("pg19", "off")));
    assert!(alone.elapsed_ms < some.elapsed_ms && some.elapsed_ms < many.elapsed_ms);
}

#[test]
fn each_report_interrupts_a_backend_that_computes() {
    let [free, dear] = simulate(&format!(
        "{SCAN}policy = 'pg19'\ndevice.latency = '100us'\ncpu.per_tuple = '1ms'
        sweep.'cpu.uring_interrupt' = ['0', '200us']"
    ));
    assert_near(dear.elapsed_ms - free.elapsed_ms, 4000.0 * 0.2, 0.02);
}

#[test]
fn a_backend_that_sleeps_until_the_report_pays_for_no_interrupt() {
    let [free, dear] = simulate(&format!("{SCAN}{BATCHES}sweep.'cpu.uring_interrupt' = ['0', '2ms']"));
    assert_near(dear.elapsed_ms, free.elapsed_ms, 0.001);
}
