//! The measures and the sentences cannot be fooled.

use prefetchsim::Simulator;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::properties::{layouts, servers};
use crate::support::{Folder, assert_has, assert_near, number, path, scenario, seeded, simulate};

#[test]
fn a_claimed_distance_counts_for_nothing() {
    let folder = Folder::new();
    folder.write("claim.rhai", "fn initial_distance(s) { s.max_pinned }\nfn on_hit(s) { s.max_pinned }\nfn look_further(s) { s.queued + s.pending < 1 }");
    let m = &folder.json("run -p claim.rhai -s workload.layout=random")["runs"][0]["metrics"];
    assert!(number(&m["mean_distance"]) > 200.0 && number(&m["achieved_distance"]) <= 1.0, "{m}");
    assert!(folder.json("threshold -p claim.rhai --period 8")["thresholds"][0]["min_start_distance"].is_null());
    folder
        .write("suite.toml", "[[group]]\nname = 'g'\nquestion = 3\nworkload = { layout = 'miss-pattern', period = 8 }");
    assert_eq!(folder.json("review claim.rhai --suite suite.toml --hunt-cases 0")["answers"][2]["passed"], false);
}

#[test]
fn a_policy_pays_for_its_own_work() {
    let folder = Folder::new();
    folder.write(
        "busy.rhai",
        "const BASE = \"pg19\";\nfn on_read(s) { let sum = 0; for n in 0..100 { sum += n; } s.inherited }",
    );
    let runs = &folder.json("run -p pg19 -p busy.rhai -p '{use=\"pg19\", name=\"r\", recent_blocks=500}' -s workload.layout=random -s workload.rows=2000 -s workload.rows_per_page=1")["runs"];
    let [plain, busy, searching] = [0, 1, 2].map(|n| 1e6 * number(&runs[n]["metrics"]["prefetch_cpu_ms"]) / 2000.0);
    assert!(busy - plain > 200.0 && searching - plain > 200.0, "{plain} {busy} {searching}");
}

#[test]
fn the_device_s_rate_leaves_out_the_kernel_s_hits() {
    let sets = "-s machine=ebs-gp3 -s workload.layout=shuffle -s workload.row_scatter=3000 -s postgres.io_method=io_uring -s cache.index=cached";
    let text = Folder::new().run(&format!("run -p pg19 {sets} -s workload.rows_per_page=5")).replace('\n', " ");
    let words: Vec<&str> = text.split_whitespace().collect();
    let rate: f64 = words[words.iter().position(|word| *word == "IOPS").unwrap() - 1].parse().unwrap();
    assert!(rate <= 3000.0, "{text}");
}

#[test]
fn clairvoyant_is_not_beaten_under_restores() {
    for name in ["restores", "no-stream"] {
        let [fixed, clairvoyant] = scenario(&path(&format!("tests/data/inputs/clairvoyant-{name}.toml")), &[]);
        assert!(clairvoyant.elapsed_ms <= 1.001 * fixed.elapsed_ms, "{name}");
    }
}

/// Each limit as a sentence names it, and the keys that relax it by a factor of two.
const LIMITS: [(&[&str], &[&str]); 5] = [
    (&["CPU"], &["scale.cpu=0.5"]),
    (&["the distance", "a collapsed distance"], &["policy.distance=DISTANCE"]),
    (&["I/O slots", "the pin limit"], &["postgres.effective_io_concurrency=SLOTS"]),
    (&["the I/O workers"], &["postgres.io_workers=WORKERS"]),
    (&["the device"], &["device.queue_depth=DEPTH", "device.iops=IOPS"]),
];

#[test]
fn relaxing_the_limit_that_is_blamed_helps_most() {
    let sizes = || select(vec![1u32, 2, 4, 8, 16, 32]);
    let cases = (
        (sizes(), sizes(), sizes(), sizes(), select(vec![3000u32, 20_000, 500_000])),
        (select(vec!["worker", "io_uring"]), select(vec!["100ns", "3us", "60us"]), select(vec!["100us", "1ms"])),
        (select(vec!["random", "runs", "zipf"]), select(vec!["'cold'", "0.5", "0.9"])),
    );
    let (mut runner, mut right) = (TestRunner::new(seeded(1)), 0);
    for _ in 0..200 {
        let ((distance, slots, workers, depth, iops), (method, per_tuple, latency), (layout, heap)) =
            cases.new_tree(&mut runner).unwrap().current();
        let folder = Folder::new();
        folder.write("s.toml", format!(
            "workload = {{ layout = '{layout}', rows = 4000, rows_per_page = 1 }}\ncache = {{ heap = {heap}, index = 'cached' }}
            policy = [{{ use = 'fixed', distance = {}, start = 'immediately', in_flight = 'attach' }}]\ncpu.per_tuple = '{per_tuple}'
            device = {{ latency = '{latency}', queue_depth = {depth}, iops = {iops} }}
            postgres = {{ io_method = '{method}', direct_io = true, io_workers = {workers}, effective_io_concurrency = {slots} }}",
            3 * distance
        ));
        let doubled =
            [("DISTANCE", 3 * distance), ("SLOTS", slots), ("WORKERS", workers), ("DEPTH", depth), ("IOPS", iops)];
        let time = |sets: &[&str]| {
            let fill = |set: &&str| {
                doubled.iter().fold((*set).to_owned(), |set, (word, value)| set.replace(word, &(2 * value).to_string()))
            };
            let sets: Vec<String> = sets.iter().map(fill).collect();
            let [m] =
                scenario(folder.path("s.toml").to_str().unwrap(), &sets.iter().map(String::as_str).collect::<Vec<_>>());
            m.elapsed_ms
        };
        let text = folder.run("run s.toml");
        let is_blamed = |names: &[&str]| names.iter().any(|name| text.contains(&format!("fixed: Limited by {name} (")));
        let best = LIMITS.iter().map(|(_, sets)| time(sets)).fold(f64::MAX, f64::min);
        // Where two limits bind at once, neither helps alone, and they tie.
        right += u32::from(LIMITS.iter().any(|(names, sets)| is_blamed(names) && time(sets) <= 1.02 * best));
    }
    println!("{right} of 200");
    assert!(right >= 180, "{right} of 200");
}

#[test]
fn a_sweep_names_its_best_point_and_the_cheapest_near_it_and_shows_off_once() {
    let sets = "-s workload.layout=random -s workload.rows=3000 -s workload.rows_per_page=1 -s cache.index=cached -s device.latency=1ms -s device.queue_depth=8 -s postgres.direct_io=on";
    let line = format!(
        "run -p pg19 {sets} -s postgres.io_method=io_uring -s 'sweep.postgres.effective_io_concurrency=[2,4,12,32,64]'"
    );
    let (folder, key) = (Folder::new(), "postgres.effective_io_concurrency");
    let found = &folder.json(&line)["best_points"][0];
    assert_eq!(found["cheapest"]["params"][key], 12);
    assert_near(number(&found["best"]["elapsed_ms"]), 3000.0 / 8.0, 0.05);
    let text = folder.run(&line);
    assert_has(&text, &["any off", "Less is enough"]);
    assert_eq!(text.matches(" off ").count(), 1, "{text}");
}

#[test]
fn tune_finds_a_distance_just_over_the_device_s_depth_and_keeps_to_the_limit() {
    let folder = Folder::new();
    folder.write("suite.toml", "[[group]]\nname = 'g'\nquestion = 2\nworkload = { layout = 'random', rows_per_page = 1 }\ncache.index = 'cached'
        postgres = { io_method = 'io_uring', effective_io_concurrency = 64 }\ndevice = { latency = '1ms', queue_depth = 8 }\nconsumer.queries = 5
        sweep = { 'consumer.limit' = [10, 400], seed = [1, 2, 3, 4, 5, 6] }");
    let line = "tune '{use=\"fixed\", start=\"immediately\"}' --param distance=1..64 --suite suite.toml --baseline off";
    let tuned = folder.json(&format!("{line} --out out"));
    assert!((8.0..=16.0).contains(&number(&tuned["best"]["distance"])), "{tuned}");
    assert!(
        tuned["held_out"]["cases"] == 4
            && tuned["tuned_on"]["cases"] == 8
            && number(&tuned["held_out"]["geometric_mean"]) < 0.5
    );
    assert_eq!(folder.list("out"), ["tune.json", "tune.png", "tune.svg"]);
    let impossible =
        folder.command(&line.replace("1..64", "1..2").replace("off", "pg19 --max-regression 1%")).output().unwrap();
    assert_eq!(impossible.status.code(), Some(1));
    folder.refuses(&line.replace("distance=", "distnce="), &["distnce", "distance"]);
}

proptest! {
    #![proptest_config(seeded(300))]

    /// The one stated cause is the kernel: which of its windows a buffered scan meets is luck.
    #[test]
    fn no_policy_beats_clairvoyant_by_over_five_percent_under_direct_io(
        (server, layout, rows) in (servers(), layouts(), 1..2500u64),
        consumer in select(&["{}", "{ stop_after = 300 }", "{ limit = 9, rescans = 12 }", "{ restore_every = 6 }", "{ all_visible = 0.5, restore_every = 50 }"][..]),
    ) {
        let runs = Simulator::new().run_toml(&format!(
            "{}{layout}workload.rows = {rows}\nconsumer = {consumer}
            policy = ['clairvoyant', 'off', 'fixed', 'doubling', '2d+1', 'no-decay', 'cost-model', 'yield', 'pg19', 'adaptive', 'proposal']",
            server.replace("direct_io = false", "direct_io = true")
        ))?;
        for run in &runs {
            prop_assert!(runs[0].metrics.elapsed_ms <= 1.05 * run.metrics.elapsed_ms, "{}: {} against {}", run.policy, run.metrics.elapsed_ms, runs[0].metrics.elapsed_ms);
        }
    }

    #[test]
    fn the_proposal_s_script_is_the_built_in((server, layout, rows) in (servers(), layouts(), 1..1500u64)) {
        let [built_in, script] = simulate(&format!(
            "{server}{layout}workload.rows = {rows}\ncpu.policy_operation = '0'\ncpu.clock_jitter = '0'\npolicy = ['proposal', {{ use = '{}', name = 'script' }}]",
            path("examples/proposal.rhai")
        ));
        prop_assert_eq!(built_in, script);
    }
}
