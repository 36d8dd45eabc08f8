//! The plans of `tests/data/plans`, each of a kind that is easy to misread.

use super::Answer;
use crate::support::{Folder, assert_between, assert_has, assert_near, number, path};

fn with_direct_io(name: &str) -> Answer {
    Answer::of_file(&format!("plans/{name}"), "--set postgres.direct_io=true")
}

#[test]
fn every_answer_adds_up_and_fits_on_a_screen() {
    for folder in ["plans", "statements"] {
        for file in std::fs::read_dir(path(&format!("tests/data/{folder}"))).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            let refused = ["08-trimmed-plan.txt", "46-one-line.txt", "47-terminal-wrap.txt"];
            if ["README.md", "times.csv"].iter().chain(&refused).any(|other| *other == name) {
                continue;
            }
            let Answer { json, lines, page } = Answer::of_file(&format!("{folder}/{name}"), "");
            let of_parts =
                |key: &str| json["parts"].as_array().unwrap().iter().map(|part| number(&part[key])).collect::<Vec<_>>();
            assert_near(of_parts("ms").iter().sum(), number(&json["measured_ms"]), 1e-9);
            assert_near(of_parts("blocks_read").iter().sum(), number(&json["blocks_read"]), 1e-9);
            let statements = page.matches(" blocks read --").count().max(1);
            assert!(of_parts("ms").iter().rev().is_sorted() && lines <= 45 * statements, "{name}: {lines} lines");
        }
    }
}

#[test]
fn reads_that_no_stream_covers_are_named_and_promised_nothing() {
    for (name, blocks, words) in [
        ("01-reads-above-scan.txt", 68_200.0, &["39.9 s (97%), Aggregate", "outside any scan", "TOAST"][..]),
        ("03-bitmap-index-reads.txt", 4200.0, &["Bitmap Index Scan on recipes_title_trgm", "4200 index blocks"]),
        ("12-toast-inside-scan.txt", 15_000.0, &["one at a time", "TOAST"]),
        ("23-update.txt", 2028.0, &["(85%), Update on orders", "one at a time"]),
    ] {
        let answer = Answer::of_plan(name);
        assert_eq!(answer.json["parts"][0]["blocks_read"], blocks, "{name}");
        assert_has(&answer.page, words);
        assert_between(answer.best_speedup(), 0.9, 1.1);
    }
}

#[test]
fn what_is_not_modelled_gets_no_prediction() {
    for (name, words) in [
        ("04-not-a-btree.txt", ["no B-tree", "2650 ms of 2790 ms"]),
        ("17-tid-range.txt", ["Tid Range Scan on t", "800 blocks"]),
    ] {
        let answer = Answer::of_plan(name);
        assert_has(&answer.page, &words);
        assert!(answer.first("patch").unwrap()["likely_ms"].is_null(), "{name}");
    }
    for node in ["Sample Scan on t", "Foreign Scan on t", "Function Scan on f", "Custom Scan (Columnar) on t"] {
        let answer = Answer::of_text(
            &super::plan(node, "read=800", 400.0, 410.0).replace("on t on t", "on t").replace("on f on t", "on f"),
            "",
        );
        assert_has(&answer.page, &[node.split(' ').next().unwrap(), "800 blocks", "not modelled"]);
    }
}

#[test]
fn comments_colours_and_yaml_change_nothing() {
    assert_has(
        &Answer::of_plan("02-commented-plan.sql").page,
        &["Index Scan on parcels", "7400 heap blocks", "0.699 ms each"],
    );
    assert_has(&Answer::of_plan("13-other-format.yaml").page, &["4600 heap blocks", "0.628 ms each"]);
    assert_has(&Answer::of_plan("18-colour.txt").page, &["Index Scan on parts", "20 heap blocks", "0.612 ms each"]);
}

#[test]
fn a_trimmed_line_is_named() {
    let command = format!("diagnose '{}'", path("tests/data/plans/08-trimmed-plan.txt"));
    Folder::new().refuses(&command, &["line 4", "(actual ...)"]);
}

#[test]
fn a_control_character_reaches_neither_the_terminal_nor_a_scenario() {
    let folder = Folder::new();
    let printed = folder.run(&format!("diagnose '{}' --out o", path("tests/data/plans/19-control-character.json")));
    assert!(printed.contains("Index Scan on a") && !printed.contains('\u{1b}'));
    folder.run("run o/scan-1-layout-1.toml");
}

#[test]
fn waste_that_the_plan_proves_comes_first() {
    let visible = "Index Only Scan using k on t (actual time=1..900 rows=2000.00 loops=1)
  Heap Fetches: 1800\n  Buffers: shared read=1500\n  I/O Timings: shared read=880";
    let lossy = "Bitmap Heap Scan on t (actual time=1..900 rows=2000.00 loops=1)
  Rows Removed by Index Recheck: 70000\n  Heap Blocks: exact=300 lossy=1200\n  Buffers: shared read=1500";
    for (answer, words) in [
        (Answer::of_plan("05-needless-reads.txt"), ["24988 of 25000 rows", "nearly all of its 17900 reads"]),
        (Answer::of_plan("10-time-elsewhere.txt"), ["Sort", "work_mem"]),
        (Answer::of_plan("11-nested-loop.txt"), ["6000 loops", "= ANY"]),
        (Answer::of_text(visible, ""), ["1800 heap fetches", "VACUUM"]),
        (Answer::of_text(lossy, ""), ["1200 lossy blocks", "work_mem"]),
    ] {
        let cure = &answer.cures()[0];
        assert!(cure["kind"] == "read-less" && cure["likely_ms"].is_null(), "{cure}");
        assert_has(cure["text"].as_str().unwrap(), &words);
    }
}

#[test]
fn temporary_files_come_before_a_small_scan() {
    let answer = Answer::of_plan("10-time-elsewhere.txt");
    assert_eq!((&answer.json["parts"][0]["node"], number(&answer.json["parts"][0]["ms"])), (&"Sort".into(), 46_300.0));
    assert_between(answer.best_speedup(), 0.98, 1.02);
}

#[test]
fn triggers_are_a_part() {
    let text = "Delete on t (actual time=9..9 rows=0.00 loops=1)\n  Buffers: shared hit=9
Trigger for constraint t_fk: time=990.0 calls=5\nExecution Time: 1000 ms";
    assert_has(&Answer::of_text(text, "").page, &["990 ms (99%), Triggers"]);
}

#[test]
fn an_old_sequential_scan_is_offered_version_18() {
    let answer = Answer::of_plan("06-old-seq-scan.txt");
    assert_eq!(answer.first("upgrade").unwrap()["params"]["postgres.version"], 18);
    assert!(answer.page.contains("version 16 or older") && !answer.page.contains("in spite of"));
}

#[test]
fn without_io_timings_the_cause_is_probable() {
    assert_has(&Answer::of_plan("07-no-io-timings.txt").page, &["(100%), Index Scan", "probably about 6.17 ms each"]);
    assert_has(
        &Answer::of_plan("15-version-19-waits.txt").page,
        &["(100%), Parallel Seq Scan", "5910 of 6060 reads (98%)"],
    );
    let computing = "Seq Scan on t (actual time=1..900 rows=5000000.00 loops=1)\n  Buffers: shared hit=40000 read=300";
    assert_eq!(Answer::of_text(computing, "").json["parts"][0]["node"], "CPU");
}

#[test]
fn partitions_are_summed() {
    let eight = Answer::of_plan("09-partitions.txt");
    assert_has(&eight.page, &["2042 ms (99%)", "8 partitions", "2876 heap blocks"]);
    let scan = |n: u32| {
        format!(
            "  ->  Index Scan using p{n}_k on p{n} (actual time=1..101 rows=200.00 loops=1)
        Buffers: shared hit=3 read=200\n        I/O Timings: shared read=100\n"
        )
    };
    let text =
        format!("Append (actual time=1..101100 rows=200000.00 loops=1)\n{}", String::from_iter((0..1000).map(scan)));
    let thousand = Answer::of_text(&text, "");
    assert_has(&thousand.page, &["1000 partitions", "200000 heap blocks"]);
    assert!(thousand.lines < 40 && thousand.best_speedup() > 2.0);
}

#[test]
fn a_wide_range_says_what_would_narrow_it() {
    let unknown = Answer::of_plan("14-useless-range.txt");
    assert!(unknown.speedup(unknown.first("patch").unwrap(), "high_ms") > 1.1);
    assert_has(&unknown.page, &["depends on the storage", "--set machine="]);
    let known = Answer::of_file("plans/14-useless-range.txt", "--set machine=ebs-gp3");
    let span = |answer: &Answer| answer.first("patch").map(|cure| number(&cure["high_ms"]) / number(&cure["low_ms"]));
    assert!(span(&known).unwrap() < 0.5 * span(&unknown).unwrap());
}

#[test]
fn repeated_and_parallel_sequential_scans_are_simulated() {
    for name in ["16-repeated-seq-scan.txt", "22-parallel-seq-scan.txt"] {
        let answer = Answer::of_plan(name);
        assert!(answer.best_speedup() >= 1.0 && !answer.page.contains("No table"), "{name}");
    }
}

#[test]
fn short_direct_reads_are_owed_to_look_ahead() {
    let page = with_direct_io("21-small-direct-reads.txt").page;
    assert!(page.contains("look-ahead hid") && page.contains("1.39") && !page.contains("kernel"), "{page}");
}

#[test]
fn the_range_allows_for_a_cold_index_and_for_restores() {
    for (name, real_speedup) in [("25-cold-index.txt", 0.93), ("26-merge-restores.txt", 0.90)] {
        let answer = with_direct_io(name);
        let patch = answer.first("patch").unwrap();
        assert_between(real_speedup, answer.speedup(patch, "high_ms"), answer.speedup(patch, "low_ms"));
    }
}

#[test]
fn look_ahead_past_a_limit_in_a_loop_is_wasted() {
    let answer = Answer::of_file("statements/lateral.txt", "-s postgres.direct_io=true -s postgres.io_workers=3");
    assert!(answer.speedup(answer.first("patch").unwrap(), "likely_ms") < 1.0 && answer.first("plan").is_none());
}

#[test]
fn index_scans_are_switched_off_only_where_no_other_node_needs_one() {
    let whole = crate::support::read("tests/data/plans/42-indexscan-off-lateral.txt");
    let outer_scan: Vec<&str> = whole.lines().skip(3).take(5).collect();
    let fragment = outer_scan.join("\n");
    let alone = fragment.replacen("  ->  ", "", 1);
    assert_has(&Answer::of_text(&alone, "").page, &["SET LOCAL enable_indexscan = off"]);
    let with_trigger = format!("{alone}\nTrigger for constraint fk: time=3.1 calls=590");
    let without_bitmaps = format!("{alone}\nSettings: enable_bitmapscan = 'off'");
    for text in [whole, fragment, with_trigger, without_bitmaps] {
        let answer = Answer::of_text(&text, "");
        assert!(answer.first("plan").is_none() && !answer.page.contains("enable_indexscan ="), "{}", answer.page);
        assert!(answer.first("patch").is_some());
    }
}
