//! Agreement with what a real server did, and with the worked examples of version 19.

use crate::support::{Folder, assert_has, errors, path, read, scenario, simulate};

#[test]
fn every_recorded_case_replays_exactly() {
    let found = Folder::new().json(&format!("replay '{}'", path("tests/data/conformance/pg18.jsonl")));
    let recorded = read("tests/data/conformance/pg18.jsonl");
    assert_eq!(recorded.lines().count(), 32);
    for (n, line) in recorded.lines().enumerate() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        for field in ["distance", "requested", "reads", "blocks_read", "hits"] {
            assert_eq!(found["cases"][n][field], case["expect"][field], "{field} of {}", case["name"]);
        }
    }
}

#[test]
fn a_case_that_differs_fails_the_replay() {
    let folder = Folder::new();
    let expect = r#"{"distance":[1,5],"requested":[2,2],"reads":2,"blocks_read":2,"hits":0}"#;
    folder.write("cases.jsonl", format!(r#"{{"name":"wrong","blocks":[0,9],"expect":{expect}}}"#));
    let output = folder.command("replay cases.jsonl").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&errors(&output), &["distance[1]", "the server had 5"]);
}

#[test]
fn without_prefetching_the_real_traces_give_their_explains_buffers() {
    for table in ["orders", "accounts"] {
        let explain = read(&format!("tests/data/samples/traces/{table}.explain.txt"));
        let buffers = explain.lines().find(|line| line.contains("Buffers:")).unwrap().trim();
        let trace = path(&format!("tests/data/samples/traces/{table}.csv"));
        for input in [table.to_owned(), format!("--set 'workload.path={trace}'")] {
            assert_has(&Folder::new().run(&format!("run {input} --policy off --format explain")), &[buffers]);
        }
    }
}

#[test]
fn on_orders_doubling_stays_at_one_and_loses_to_no_prefetching() {
    let [off, doubling, ..] = scenario::<7>("orders", &[]);
    assert_eq!(format!("{:.2}", doubling.mean_distance), "1.00");
    assert!(doubling.elapsed_ms > off.elapsed_ms);
}

#[test]
fn version_19_meets_its_worked_examples() {
    // Under `sync` every read counts as a wait. An inline io_uring read from the kernel's cache never does.
    let (always, never) = ("sync", "io_uring");
    let examples = [
        ("pg19", 1, 1, never, "avg=8.39 max=16 count=66 waits=0 size=15.15 in-progress=1.00"),
        ("pg19", 1, 1, always, "avg=215.10 max=271 count=66 waits=66 size=15.15 in-progress=12.53"),
        ("pg19", 2, 1, never, "avg=1.00 max=1 count=1000 waits=0 size=1.00 in-progress=1.00"),
        ("pg19", 2, 1, always, "avg=15.83 max=16 count=1000 waits=1000 size=1.00 in-progress=15.83"),
        ("pg19", 2, 10, always, "avg=133.54 max=160 count=100 waits=100 size=1.00 in-progress=13.82"),
        ("doubling", 2, 10, always, "avg=1.00 max=1 count=100 waits=100 size=1.00 in-progress=1.00"),
    ];
    for (policy, stride, period, method, expected) in examples {
        let folder = Folder::new();
        let entries: String = (0..1000).map(|n| format!("{},{}\n", n * stride, (n + 1) % period != 0)).collect();
        folder.write("trace.csv", format!("block,cached\n{entries}"));
        let [m] = simulate(&format!(
            "workload = {{ path = '{}', items_per_leaf = 1000 }}
            cache = {{ heap = 'trace', misses = 'os' }}
            postgres.io_method = '{method}'
            policy = [{{ use = '{policy}', start = 'immediately', offload_large_reads = false }}]",
            folder.path("trace.csv").display()
        ));
        let found = format!(
            "avg={:.2} max={} count={} waits={} size={:.2} in-progress={:.2}",
            m.mean_pinned, m.peak_pinned, m.stream_reads, m.stream_waits, m.stream_read_size, m.mean_open_reads
        );
        assert_eq!(found, expected);
    }
}
