//! The lines of a plan that point to a cause.

use super::Answer;
use crate::support::assert_has;

#[test]
fn the_reads_of_an_index_only_scan_are_its_heap_fetches() {
    let answer = Answer::of_plan("27-heap-fetches.txt");
    assert_has(&answer.page, &["3431 heap blocks", "3559 heap fetches", "VACUUM"]);
}

#[test]
fn a_stream_at_its_cap_is_offered_a_higher_one() {
    let answer = Answer::of_plan("29-stream-at-cap.txt");
    assert_has(&answer.page, &["at its cap, with 3.96 reads in progress under effective_io_concurrency = 4"]);
    let deeper = answer.first("setting").unwrap();
    assert_eq!(deeper["params"].to_string(), r#"{"postgres.effective_io_concurrency":64}"#);
    // That is what it really took at a concurrency of 16.
    assert!(answer.range_holds(deeper, 278.0), "{}", answer.page);
}

#[test]
fn dirtied_pages_or_a_late_first_row_point_to_dead_rows() {
    let plan = crate::support::read("tests/data/plans/50-outbox-queue.txt");
    assert_has(&Answer::of_text(&plan, "").page, &["dirtied 632", "first row after 678 ms"]);
    let (clean, even) = (plan.replace(" dirtied=632", ""), plan.replace("time=678.", "time=1."));
    for text in [&plan, &clean, &even] {
        let answer = Answer::of_text(text, "");
        assert_has(&answer.page, &["dead rows", "VACUUM"]);
        assert!(answer.predicts_nothing() && !answer.page.contains("TOAST"), "{}", answer.page);
    }
    assert!(!Answer::of_text(&even.replace(" dirtied=632", ""), "").page.contains("VACUUM"));
}

#[test]
fn local_reads_point_to_temp_buffers() {
    let answer = Answer::of_plan("51-temp-buffers.txt");
    assert_has(answer.cures()[0]["text"].as_str().unwrap(), &["53016 blocks", "temp_buffers"]);
    assert!(answer.predicts_nothing() && !answer.page.contains("would clearly help"));
}
