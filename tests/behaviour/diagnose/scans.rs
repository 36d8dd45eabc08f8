//! The answer for a statement of one scan, and the scenarios of `--out`.

use super::{Answer, plan};
use crate::support::{Folder, assert_between, assert_has, assert_near, number, path, read};

/// The changes of settings that are offered on the present server.
fn settings(text: &str) -> String {
    let answer = Answer::of_text(text, "");
    answer.cures().iter().filter(|cure| cure["kind"] == "setting").map(|cure| cure["params"].to_string()).collect()
}

#[test]
fn slow_single_reads_are_named() {
    let answer = Answer::of_text(&plan("Index Scan using k", "hit=90 read=30000", 15000.0, 15060.0), "");
    assert_has(&answer.page, &["Index Scan on t", "one at a time", "0.500 ms each"]);
    assert_eq!(number(&answer.json["measured_ms"]), 15060.0);
}

#[test]
fn only_settings_of_the_plan_s_version_are_suggested() {
    let text = plan("Bitmap Heap Scan", "hit=90 read=30000", 15000.0, 15060.0);
    assert!(settings(&text).contains("io_workers"));
    let on_19 = Answer::of_text(&read("tests/data/inputs/plan-prefetched.txt"), "");
    assert!(!on_19.cures().is_empty() && !on_19.json["cures"].to_string().contains("postgres.io_workers"));
    let on_17 = settings(&text.replace("30000.00", "30000"));
    assert!(!on_17.contains("io_workers") && on_17.contains("effective_io_concurrency"), "{on_17}");
}

#[test]
fn it_says_so_when_nothing_would_help() {
    let folder = Folder::new();
    assert_has(
        &folder.write("plan", plan("Seq Scan", "hit=10 read=500", 3.0, 900.0)).run("diagnose plan"),
        &["CPU", "Neither prefetching nor"],
    );
    assert_has(
        &folder.run(&format!("diagnose '{}'", path("tests/data/inputs/plan-wrapped.txt"))),
        &["No scan read a block"],
    );
    folder.write("plan", "Seq Scan on t  (cost=0.00..9.00 rows=1 width=4)").refuses("diagnose plan", &["ANALYZE"]);
}

#[test]
fn an_index_only_scan_gets_an_answer_whatever_stands_beside_it() {
    let text = "Nested Loop (actual time=1..1501 rows=1000000.00 loops=1)
  ->  Seq Scan on scratch (actual time=0.1..0.2 rows=1.00 loops=1)
        Buffers: local hit=1
  ->  Index Only Scan using k on public.\"Order Items\" o (actual time=1..1500 rows=1000000.00 loops=1)
        Heap Fetches: 0
        Buffers: shared hit=5 read=2735
        I/O Timings: shared read=1400";
    let answer = Answer::of_text(text, "");
    assert_has(&answer.page, &["Index Only Scan on public.Order Items"]);
    // The patch does not read leaves ahead.
    let patch = answer.first("patch").unwrap();
    assert_between(1501.0, number(&patch["low_ms"]), number(&patch["high_ms"]));
}

#[test]
fn a_missing_time_is_not_taken_as_zero() {
    let answer = Answer::of_text(
        "Index Scan using k on t (actual time=1..5000 rows=9000 loops=1)\n  Buffers: shared hit=30 read=9000",
        "",
    );
    assert_has(&answer.page, &["does not say how long", "track_io_timing"]);
    assert_between(number(&answer.first("patch").unwrap()["low_ms"]), 20.0, 2500.0);
}

#[test]
fn the_scenarios_that_it_writes_give_the_plan_s_time() {
    let folder = Folder::new();
    folder
        .write("plan", plan("Bitmap Heap Scan", "hit=100 read=9000", 800.0, 830.0))
        .run("diagnose plan --out guesses");
    assert!(folder.list("guesses").len() > 2);
    for file in folder.list("guesses") {
        assert_near(
            number(&folder.json(&format!("run guesses/{file}"))["runs"][0]["metrics"]["elapsed_ms"]),
            830.0,
            0.25,
        );
    }
}

#[test]
fn a_scenario_for_version_17_begins_with_that_server_and_then_upgrades_it() {
    let (folder, text) = (Folder::new(), plan("Bitmap Heap Scan", "hit=100 read=9000", 4000.0, 4100.0));
    folder.write("plan", text.replace("30000.00", "30000")).run("diagnose plan --out guesses");
    assert!(folder.list("guesses").len() > 2);
    for file in folder.list("guesses") {
        let runs = folder.json(&format!("run guesses/{file}"))["runs"].take();
        assert_near(number(&runs[0]["metrics"]["elapsed_ms"]), 4100.0, 0.25);
        assert_eq!([0, 3].map(|run| &runs[run]["params"]["postgres.version"]), [17, 19]);
    }
}

#[test]
fn stating_version_17_s_own_method_does_not_make_it_version_18() {
    let text = plan("Bitmap Heap Scan", "hit=100 read=9000", 4000.0, 4100.0).replace("30000.00", "30000");
    assert_has(&Answer::of_text(&text, "--set postgres.io_method=sync").page, &["17 or older"]);
}
