//! What is explained adds up to what the file states, with everything counted once.

use super::Answer;
use crate::support::{Folder, assert_has, assert_near, number, read};

fn file(name: &str) -> String {
    read(&format!("tests/data/plans/{name}"))
}

fn log_ms(log: &str) -> f64 {
    number(&Folder::new().write("log", log).json("diagnose log")["log"]["measured_ms"])
}

#[test]
fn planning_is_a_part() {
    let answer = Answer::of_plan("36-slow-to-plan.txt");
    assert_eq!(answer.main_part(), ("Planning", 182.0, 86.0));
    assert_near(number(&answer.json["measured_ms"]), 181.522 + 8.481, 1e-9);
    assert_has(&answer.page, &["86 blocks in 179 ms", "dead rows", "VACUUM"]);
    assert!(answer.best_speedup() < 1.05);
}

#[test]
fn a_trigger_counts_once_whether_it_runs_before_or_after() {
    assert_eq!(Answer::of_plan("38-before-trigger.txt").main_part(), ("Triggers", 796.0, 693.0));
    let after = Answer::of_text(&file("38-before-trigger.txt").replace("Time: 797.245", "Time: 1593.5"), "");
    assert_eq!(after.main_part(), ("Triggers", 796.0, 0.0));
    assert_has(&after.page, &["Insert on bookings: It read 693 blocks"]);
}

#[test]
fn serialization_is_a_part_in_text_and_in_json() {
    let json = r#"[{"Plan": {"Node Type": "Seq Scan", "Actual Total Time": 0.4, "Actual Rows": 150, "Actual Loops": 1,
        "Shared Hit Blocks": 12}, "Serialization": {"Time": 368.684, "Shared Read Blocks": 330}, "Execution Time": 369.218}]"#;
    for answer in [Answer::of_plan("39-serialize-toast.txt"), Answer::of_text(json, "")] {
        assert_eq!(answer.main_part(), ("Serialization", 369.0, 330.0));
        assert_has(&answer.page, &["TOAST"]);
    }
}

#[test]
fn a_nested_statement_counts_once() {
    let log = file("37-nested-statements.log");
    assert_near(log_ms(&log), 679.555 + 457.129, 1e-9);
    assert_has(&Answer::of_text(&log, "").page, &["1137 ms", "1. 1109 ms of 1122 ms in reads, 2 runs: select max("]);

    let entries: Vec<String> = log.split("2026-").skip(1).map(|entry| format!("2026-{entry}")).collect();
    let in_order = |order: [usize; 6]| order.map(|entry| entries[entry].as_str()).concat();
    assert_near(log_ms(&in_order([3, 4, 0, 1, 2, 5])), 679.555 + 457.129, 1e-9);
    let of_entry = |entry: &[String]| {
        let (message, context) = (
            entry[0].split_once("LOG:  ").unwrap().1,
            entry.get(1).map(|context| context.split_once("CONTEXT:  ").unwrap().1),
        );
        format!("{}\n", serde_json::json!({ "message": message, "context": context }))
    };
    let as_json = [&entries[0..2], &entries[2..3], &entries[3..5], &entries[5..]].map(of_entry).concat();
    assert_near(log_ms(&as_json), 679.555 + 457.129, 1e-9);
}

#[test]
fn a_statement_whose_caller_is_not_logged_is_not_taken_out_of_another() {
    let nested: String = file("37-nested-statements.log").split_inclusive('\n').take(13).collect();
    let unrelated = file("48-journalctl.log");
    let other_session =
        file("37-nested-statements.log").replacen("[13274] LOG:  duration: 679", "[7] LOG:  duration: 679", 1);
    assert_near(log_ms(&other_session), 665.379 + 679.555 + 457.129, 1e-9);
    assert_near(log_ms(&[nested.as_str(), &unrelated].concat().repeat(2)), 2.0 * (665.379 + 755.451), 1e-9);
}

#[test]
fn the_context_of_a_notice_does_not_make_a_session_s_plan_a_nested_one() {
    let plan = file("41-patched-no-io.txt") + "NOTICE:  done\nCONTEXT:  PL/pgSQL function f() line 3 at RAISE\n";
    let answer = Answer::of_text(&(plan + file("27-heap-fetches.txt").as_str()), "");
    assert!(answer.page.contains("3431 heap blocks") && !answer.page.contains("Nested"), "{}", answer.page);
}

#[test]
fn figures_that_do_not_add_up_get_no_prediction() {
    let join = file("42-indexscan-off-lateral.txt");
    for (text, words) in [
        (file("49-overlapped-timings.txt"), "2443 ms of I/O within 409 ms, so its reads must already have overlapped"),
        (join.replace("hit=2377 read=569", "hit=2377 read=69"), "fewer reads or less time than its inputs"),
        (join.replace("Time: 475.518", "Time: 47.518"), "475 ms of work within a time of 47.5 ms"),
        (join.replace("Time: 475.518", "Time: 4755.18"), "4280 ms (90%), Outside the nodes"),
        (join.split_inclusive('\n').take(3).collect(), "lacks an input"),
        (file("27-heap-fetches.txt").split_inclusive('\n').take(8).collect(), "some of its lines"),
        (
            file("38-before-trigger.txt").replace("time=796.074", "time=1796.074"),
            "1796 ms of work within a time of 797 ms",
        ),
        (
            file("36-slow-to-plan.txt").replace("Time: 181.522", "Time: 18.152"),
            "179 ms of work within a time of 18.2 ms",
        ),
    ] {
        let answer = Answer::of_text(&text, "");
        assert_has(&answer.page, &[words]);
        assert!(answer.predicts_nothing(), "{}", answer.page);
    }
}

#[test]
fn the_workers_reads_are_not_counted_again_at_their_gather() {
    let plan = file("22-parallel-seq-scan.txt").replacen("read=9091", "read=9093", 2);
    let answer = Answer::of_text(&plan, "");
    assert_eq!(answer.main_part(), ("Parallel Seq Scan on items", (154.206_f64 / 3.0).round(), 9091.0));
}

#[test]
fn a_cure_is_judged_on_all_scans_whatever_their_tables_are_called() {
    let [union, partitions] = ["union12.txt", "union12-as-partitions.txt"].map(Answer::of_plan);
    assert_eq!(union.cures(), partitions.cures());
    assert!(union.speedup(union.first("patch").unwrap(), "likely_ms") > 4.0);

    // Each of these is unlike the others.
    let scan = |n: u32| {
        format!(
            "  ->  Index Scan using k on {} (actual time=1..101 rows={}.00 loops=1)
        Buffers: shared hit=3 read=100\n        I/O Timings: shared read=100\n",
            "t".repeat(n as usize),
            100 << n
        )
    };
    let eight = Answer::of_text(
        &format!("Append (actual time=1..810 rows=9.00 loops=1)\n{}", String::from_iter((1..=8).map(scan))),
        "",
    );
    assert!(!eight.page.contains("not simulated"), "{}", eight.page);
}
