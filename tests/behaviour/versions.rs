//! `postgres.version`.

use serde_json::json;

use crate::support::{Folder, assert_between, assert_near, number, simulate};

const SCATTERED_BITMAP: &str = "workload = { layout = 'random', rows = 400000, rows_per_page = 1 }
    scan = { kind = 'bitmap', entries = 2000 }\ncache.index = 'cached'\ndevice.latency = '1ms'\n";

#[test]
fn each_version_has_its_defaults_and_only_its_own_settings() {
    let server =
        |version| Folder::new().json(&format!("run --set postgres.version={version}"))["scenario"]["postgres"].take();
    let keys = ["effective_io_concurrency", "io_combine_limit", "io_method", "io_workers", "io_max_workers"];
    let settings = |version| {
        let server = server(version);
        json!(keys.map(|key| &server[key]))
    };
    assert_eq!(settings(16), json!([1, null, null, null, null]));
    assert_eq!(settings(17), json!([1, 16, null, null, null]));
    assert_eq!(settings(18), json!([16, 16, "worker", 3, null]));
    assert_eq!(settings(19), json!([16, 16, "worker", null, 8]));
}

#[test]
fn a_setting_that_the_version_lacks_is_refused() {
    for (version, set, remedy) in [
        (16, "io_combine_limit=8", "came with version 17"),
        (17, "io_method=worker", "came with version 18"),
        (18, "io_max_workers=9", "came with version 19"),
        (19, "io_workers=9", "io_min_workers"),
    ] {
        Folder::new().refuses(&format!("run --set postgres.version={version} --set postgres.{set}"), &[remedy]);
    }
}

#[test]
fn before_18_a_bitmap_scan_reads_single_blocks_and_advises_as_far_ahead_as_its_concurrency() {
    let [none, one, eight] = simulate(&format!(
        "{SCATTERED_BITMAP}policy = 'doubling'\npostgres.version = 17
        sweep.'postgres.effective_io_concurrency' = [0, 1, 8]"
    ));
    assert_eq!([&none, &one, &eight].map(|m| (m.streams, m.heap_reads)), [(0, 2000); 3]);
    assert_eq!([&none, &one, &eight].map(|m| m.advice_calls), [0, 1999, 1999]);
    // The advice is given once the page before has been read, so one page ahead hides only that page's rows.
    assert_near(one.elapsed_ms, none.elapsed_ms, 0.02);
    assert_near(eight.elapsed_ms, none.elapsed_ms / 8.0, 0.1);
}

#[test]
fn a_sequential_scan_combines_its_reads_from_17_on() {
    let [of_16, of_17] = simulate(
        "workload = { rows = 3200, rows_per_page = 1 }\nscan.kind = 'sequential'\npolicy = 'doubling'
        sweep.'postgres.version' = [16, 17]",
    );
    assert_eq!((of_16.heap_reads, of_16.streams), (3200, 0));
    assert_near(of_17.heap_reads as f64, 200.0, 0.05);
}

#[test]
fn a_release_has_a_stream_only_in_its_table_scans() {
    let [index, bitmap] =
        simulate("policy = { use = 'doubling', start = 'table-scans' }\nsweep.'scan.kind' = ['index', 'bitmap']");
    assert_eq!((index.streams, bitmap.streams), (0, 1));
}

#[test]
fn a_version_has_the_server_s_own_limits() {
    let folder = Folder::new();
    let large_reads =
        "run -p doubling -s scan.kind=sequential -s postgres.direct_io=on -s postgres.io_combine_limit=64";
    let read_size =
        |flags: &str| number(&folder.json(&format!("{large_reads} {flags}"))["runs"][0]["metrics"]["stream_read_size"]);
    for version in ["-s postgres.version=18", "-s postgres.version=19"] {
        assert_between(read_size(version), 14.0, 16.0);
        assert_between(read_size(&format!("{version} -s postgres.io_max_combine_limit=64")), 32.0, 64.0);
    }
    folder.refuses(&format!("{large_reads} -s postgres.version=17"), &["version 17", "at most 32"]);
    folder.refuses("run -s postgres.version=18 -s postgres.io_workers=33", &["version 18", "at most 32"]);
    // Each of 174 process slots has a share of 5 of these 1024 buffers.
    let small = folder.json("run -s postgres.version=18 -s postgres.shared_buffers=8MB");
    assert_eq!(small["scenario"]["postgres"]["io_max_concurrency"], 5);
}
