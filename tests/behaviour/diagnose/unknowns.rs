//! What a plan does not show of its server is in the ranges, and the answer says how to tell it.

use super::{Answer, plan};
use crate::support::{assert_has, number, read};

#[test]
fn an_upgrade_may_be_slower_if_the_concurrency_was_raised() {
    let open = Answer::of_plan("28-upgrade-to-18.txt");
    assert!(open.range_holds(open.first("upgrade").unwrap(), 933.0));
    assert_has(
        &open.page,
        &["If effective_io_concurrency is really", "postgres.effective_io_concurrency; give yours with --set"],
    );

    assert_has(&open.page, &["effective_io_concurrency = 1 (16 after an upgrade)", "stays at 1 after an upgrade"]);

    let told = Answer::of_file("plans/28-upgrade-to-18.txt", "--set postgres.effective_io_concurrency=20");
    assert!(told.speedup(told.first("upgrade").unwrap(), "likely_ms") < 1.0 && !told.page.contains("is really"));
    let listed = read("tests/data/plans/28-upgrade-to-18.txt").replace("Planning:", "Settings: jit = 'off'\nPlanning:");
    assert!(!Answer::of_text(&listed, "").page.contains("is really"));
}

#[test]
fn more_workers_do_nothing_if_the_method_is_another() {
    let text = plan("Bitmap Heap Scan", "read=30000", 10_000.0, 10_100.0);
    let highest_ms = |flags: &str| {
        let answer = Answer::of_text(
            &text,
            &format!("--set postgres.effective_io_concurrency=16 --try postgres.io_workers=16 {flags}"),
        );
        (number(&answer.first("try").unwrap()["high_ms"]), answer.page)
    };
    let (open_ms, page) = highest_ms("");
    assert!(open_ms >= 10_100.0 && page.contains("If io_method is really"), "{page}");
    assert!(!highest_ms("--set postgres.io_method=worker").1.contains("is really"));
}

#[test]
fn one_plan_shows_the_patch_for_its_whole_file() {
    let answer = Answer::of_plan("40-patched-session.txt");
    assert_eq!(answer.speedup(answer.first("patch").unwrap(), "likely_ms"), 1.0);
    assert!(!answer.page.contains("one at a time") && !answer.page.contains("SET io_workers"), "{}", answer.page);

    let switched =
        format!("shop=# SET enable_indexscan_prefetch = off;\n{}", read("tests/data/plans/40-patched-session.txt"));
    let answer = Answer::of_text(&switched, "");
    assert!(answer.speedup(answer.first("patch").unwrap(), "likely_ms") > 2.0);
}

#[test]
fn version_19_may_already_have_the_patch() {
    let on = |flags: &str| Answer::of_file("plans/41-patched-no-io.txt", &format!("--set postgres.version=19 {flags}"));
    let holds_no_gain =
        |answer: &Answer| answer.range_holds(answer.first("patch").unwrap(), number(&answer.json["measured_ms"]));
    let open = on("");
    assert!(holds_no_gain(&open));
    assert_has(&open.page, &["without the patch", "EXPLAIN (IO)", "postgres.enable_indexscan_prefetch"]);
    let patched = on("--set postgres.enable_indexscan_prefetch=on");
    assert_eq!(patched.speedup(patched.first("patch").unwrap(), "likely_ms"), 1.0);
    assert!(!holds_no_gain(&on(
        "--set postgres.enable_indexscan_prefetch=off --set postgres.effective_io_concurrency=16"
    )));
}
