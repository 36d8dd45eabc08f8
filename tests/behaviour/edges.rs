//! `threshold --along` finds what a dense sweep finds, and a sweep names a collapse as one.

use serde_json::Value as Json;

use crate::support::{Folder, assert_has, errors, number, one_line};

const SHORT: &str = "misses -s workload.rows=4000";

fn edge<'a>(found: &'a Json, policy: &str, kind: &str) -> Option<&'a Json> {
    found["edges"].as_array().unwrap().iter().find(|edge| edge["policy"] == policy && edge["kind"] == kind)
}

#[test]
fn half_of_other_seeds_collapse_within_an_edge_s_stretch() {
    let folder = Folder::new();
    let found = folder.json(&format!("threshold {SHORT} -p doubling -p 2d+1 -p no-decay --along cache.heap=0.5..0.99"));
    assert!(edge(&found, "no-decay", "collapse").is_none());
    for policy in ["doubling", "2d+1"] {
        let [low, at, high] = ["low", "at", "high"].map(|key| number(&edge(&found, policy, "collapse").unwrap()[key]));
        let collapsed_of_40 = |cached: f64| {
            let runs = folder.json(&format!("run {SHORT} -p {policy} -s seed=99 -s repeats=40 -s cache.heap={cached}"));
            runs["runs"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|run| number(&run["metrics"]["achieved_distance"]) < 4.0)
                .count()
        };
        let counts = [low, at, high].map(collapsed_of_40);
        assert!(counts[0] < 20 && counts[2] > 20 && counts.is_sorted(), "{policy}: {counts:?}");
    }
}

#[test]
fn a_break_even_is_where_two_policies_take_the_same_time() {
    let folder = Folder::new();
    let scenario =
        "-p pg19 -s workload.layout=random -s consumer.limit=300 -s cache.index=cached -s postgres.io_workers=1";
    let found =
        folder.json(&format!("threshold {scenario} -s postgres.io_method=io_uring --along cpu.uring_submit=1us..1ms"));
    let even = edge(&found, "pg19", "break-even").unwrap();
    assert_eq!((&found["unit"], &even["side"]), (&"ns".into(), &"above".into()));
    let ratio_at = |factor: f64| {
        let cost = (factor * number(&even["at"])).round();
        let line = format!("run {scenario} -p off -s postgres.io_method=io_uring -s cpu.uring_submit={cost}ns -f json");
        crate::review::ratio(&folder.run(&line))
    };
    assert!(ratio_at(0.8) < 1.0 && ratio_at(1.25) > 1.0);
}

#[test]
fn equal_times_are_no_loss_and_a_stretch_has_both_its_ends() {
    let line = "threshold nested-loop -p pg19 -s consumer.limit=50 -s join.cache.misses=device --along join.probes.taken=1..100";
    assert_has(&Folder::new().run(line), &["It loses to off from 4 up", "It does so only as far as"]);
}

#[test]
fn a_second_key_makes_a_map_which_is_the_same_on_any_number_of_threads() {
    let folder = Folder::new();
    let map = |jobs: u32| {
        let along = "--along cache.heap=0.5..0.99 --along postgres.effective_io_concurrency=4..8";
        folder.run(&format!(
            "threshold misses -s workload.rows=1500 -p doubling {along} --jobs {jobs} --out {jobs} -f json"
        ))
    };
    let printed = map(1);
    assert!(printed == map(3) && folder.read("1/thresholds.svg") == folder.read("3/thresholds.svg"));
    let found: Json = serde_json::from_str(&printed).unwrap();
    let collapses = found["edges"].as_array().unwrap().iter().filter(|edge| edge["kind"] == "collapse");
    let rows: Vec<f64> = collapses.map(|edge| number(&edge["params"]["postgres.effective_io_concurrency"])).collect();
    assert_eq!(rows, [4.0, 5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn a_range_that_cannot_be_searched_is_refused() {
    let folder = Folder::new();
    for (along, cause) in [
        ("cache.heap", "KEY=LOW..HIGH"),
        ("cache.heap=0.9..0.5", "below the second"),
        ("cache.heap=0.5..2", "cache.heap"),
        ("cache.miss_rate=0.1..0.5", "cache.heap"),
        ("device.latency=20..5ms", "the same kind of unit"),
        ("workload.layout=1..2", "workload.layout"),
    ] {
        folder.refuses(&format!("threshold misses --along {along}"), &[cause]);
    }
}

#[test]
fn a_sweep_lists_a_collapse_first_and_no_cliff_where_all_get_faster() {
    let line = format!("run {SHORT} -p doubling -p no-decay -s repeats=3 -s 'sweep.cache.heap=[0, 0.5, 0.97, 0.99]'");
    let folder = Folder::new();
    let cliffs = folder.json(&line)["cliffs"].take();
    assert!(
        cliffs[0]["kind"] == "collapse" && cliffs[0]["policy"] == "doubling" && cliffs[0]["to"]["cache.heap"] == 0.97
    );
    assert!(cliffs.as_array().unwrap().iter().all(|cliff| cliff["policy"] != "off"), "{cliffs}");
    assert_has(&one_line(&folder.run(&line)), &["doubling collapses in 3 of 3 repeats"]);
}

#[test]
fn two_outcomes_are_not_averaged_into_an_interval() {
    let line = "run misses -s workload.rows=10000 -p doubling -s repeats=12 -s cache.heap=0.895";
    let folder = Folder::new();
    let runs = folder.json(line)["runs"].take();
    let collapsed =
        runs.as_array().unwrap().iter().filter(|run| number(&run["metrics"]["achieved_distance"]) < 4.0).count();
    let printed = one_line(&folder.run(line));
    assert!((1..12).contains(&collapsed), "{printed}");
    assert_has(&printed, &[&format!("{collapsed} of 12 collapsed"), &format!("{} of 12 held", 12 - collapsed)]);
}

#[test]
fn a_plot_takes_the_table_s_own_words() {
    let folder = Folder::new();
    folder.run(&format!("run {SHORT} -p pg19 -s 'sweep.cache.heap=[0.5, 0.9]' -s plot.metric=distance --out o"));
    assert_has(&folder.read("o/sweep.svg"), &["distance"]);
}

#[test]
fn an_interpreted_hook_gets_a_remark_with_its_line() {
    let folder = Folder::new();
    let remarks = |body: &str| {
        folder.write("s.rhai", format!("const BASE = \"pg19\";\nfn on_read(s) {{\n    {body}\n}}"));
        errors(&folder.command("run -p s.rhai -s consumer.limit=100").output().unwrap())
    };
    assert_has(&remarks("(1.5 * s.distance.to_float()).to_int()"), &["s.rhai: line 3", "`on_read` is interpreted"]);
    assert_eq!(remarks("3 * s.distance / 2"), "");
}
