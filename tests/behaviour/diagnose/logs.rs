//! A log of many statements gets one page.

use crate::support::{Folder, assert_has, assert_near, number, one_line};

fn entry(query: &str, node: &str, reads: u32, read_ms: f64) -> String {
    let total_ms = read_ms + 2.0;
    format!(
        "2026-05-04 10:00:00.000 UTC [77] LOG:  duration: {total_ms} ms  plan:
\tQuery Text: {query}
\t{node}  (cost=0.00..9.00 rows=9 width=4) (actual time=0.1..{total_ms} rows={reads}.00 loops=1)
\t  Buffers: shared hit=3 read={reads}
\t  I/O Timings: shared read={read_ms}\n"
    )
}

#[test]
fn statements_are_grouped_by_shape_and_ranked_by_their_reads() {
    let lookup =
        |n: u32| entry(&format!("SELECT * FROM users WHERE name = 'u{n}'"), "Index Scan using k on users", 2, 2.0);
    let list = |n: usize| vec!["7"; n].join(", ");
    let report = |n| {
        entry(&format!("SELECT sum(v) FROM orders WHERE k IN ({})", list(n)), "Bitmap Heap Scan on orders", 900, 300.0)
    };
    let log: String = (0..300).map(lookup).chain((1..=10).map(report)).collect();
    let folder = Folder::new();
    let page = folder.write("log", log).run("diagnose log");
    assert_has(
        &page,
        &["310 statements of 2 shapes", "1. 3000 ms", "10 runs", "SELECT sum(v)", "2. 600 ms", "io_workers = 16"],
    );
    assert!(page.lines().count() < 45, "{page}");

    let json = folder.json("diagnose log");
    assert_eq!(json["statements"].as_array().unwrap().len(), 310);
    // The setting cannot help the lookups, so the log gains what the ten reports gain.
    let of_log = json["log"]["cures"].as_array().unwrap().iter().find(|cure| cure["kind"] == "setting").unwrap();
    let of_one =
        json["statements"][300]["cures"].as_array().unwrap().iter().find(|cure| cure["params"] == of_log["params"]);
    let saved_by_one = 302.0 - number(&of_one.unwrap()["likely_ms"]);
    assert_near(4220.0 - number(&of_log["likely_ms"]), 10.0 * saved_by_one, 1e-6);
}

#[test]
fn a_change_that_helps_the_log_names_what_it_hurts() {
    let slow = entry("SELECT * FROM orders ORDER BY k", "Index Scan using k on orders", 900, 900.0);
    let cached = entry("SELECT * FROM users ORDER BY k", "Index Scan using k on users", 4000, 6.0);
    let page = Folder::new().write("log", [slow, cached].concat().repeat(2)).run("diagnose log");
    assert_has(&page, &["With the patch: 1 shape would be slower: shape 2"]);
}

#[test]
fn the_best_setting_is_named_even_if_it_helps_only_a_part_of_the_log() {
    let scan = entry("SELECT * FROM orders ORDER BY k", "Index Scan using k on orders", 1000, 1000.0);
    let report = entry("SELECT sum(v) FROM orders WHERE k < 9", "Bitmap Heap Scan on orders", 900, 300.0);
    let page = Folder::new().write("log", scan.repeat(3) + report.as_str()).run("diagnose log");
    assert_has(&page, &["ALTER SYSTEM SET io_workers = 16;"]);
}

const UNTIMED: &str = "Index Scan using k on t (actual rows=900.00 loops=1)
  Buffers: shared hit=3 read=900
  I/O Timings: shared read=900
";

#[test]
fn statements_without_times_are_counted_apart() {
    let timed = entry("SELECT * FROM orders ORDER BY k", "Index Scan using k on orders", 1000, 1000.0);
    let page = |log: String| one_line(&Folder::new().write("log", log).run("diagnose log"));
    let few = page(timed.repeat(4) + UNTIMED);
    assert_has(&few, &["4008 ms, with 4000 ms lost", "no times for 1 statement, which read 900 blocks", "the patch"]);
    for log in [UNTIMED.repeat(4) + timed.as_str(), UNTIMED.repeat(4)] {
        let page = page(log);
        assert_has(&page, &["no times for 4 statements, which read 3600 blocks", "nothing is predicted", "TIMING ON"]);
        assert!(!page.contains(" 0 ms") && !page.contains("not simulated"), "{page}");
    }
}

#[test]
fn a_log_of_plans_that_get_no_prediction_gets_none() {
    let scan = entry("SELECT * FROM orders ORDER BY k", "Index Scan using k on orders", 900, 900.0);
    let mostly_outside = scan.replace("duration: 902 ms", "duration: 5000 ms");
    for runs in [1, 4] {
        let page = one_line(&Folder::new().write("log", mostly_outside.repeat(runs)).run("diagnose log"));
        assert_has(&page, &["do not add up to its time, so nothing is predicted"]);
    }
}
