//! Sweeps, their statistics and plots, and thresholds.

use serde_json::{Value as Json, json};

use crate::support::{Folder, assert_has, number};

fn column(results: &Json, key: &str) -> Json {
    results["runs"].as_array().unwrap().iter().map(|run| run["params"][key].clone()).collect()
}

#[test]
fn ranges_are_linear_or_logarithmic_in_any_unit() {
    for (key, range, values) in [
        ("scan.max_batches", "{ from = 4, to = 32, factor = 2 }", json!([4, 8, 16, 32])),
        ("policy.distance", "{ from = 10, to = 30, step = 10 }", json!([10, 20, 30])),
        ("cache.heap", "{ from = 0, to = 1, steps = 3 }", json!([0.0, 0.5, 1.0])),
        ("device.latency", "{ from = '10us', to = '1ms', steps = 3, scale = 'log' }", json!(["10us", "100us", "1ms"])),
        ("postgres.shared_buffers", "{ from = '256MB', to = '1GB', factor = 2 }", json!(["256MB", "512MB", "1GB"])),
    ] {
        let results = Folder::new().json(&format!("run --policy fixed --set \"sweep.{key}={range}\""));
        assert_eq!(column(&results, key), values);
    }
}

#[test]
fn keys_can_move_together() {
    let folder = Folder::new();
    folder.write(
        "s.toml",
        "policy = ['off']\n[sweep]\nseed = [1, 2]\n'postgres.io_workers' = [3, 8]\n'scan.max_batches' = [4, 9]
        together = [['postgres.io_workers', 'scan.max_batches']]",
    );
    let results = folder.json("run s.toml");
    assert_eq!(column(&results, "postgres.io_workers"), json!([3, 8, 3, 8]));
    assert_eq!(column(&results, "scan.max_batches"), json!([4, 9, 4, 9]));
}

#[test]
fn a_set_wins_over_a_sweep_that_covers_it() {
    let folder = Folder::new();
    folder.write("s.toml", "policy = ['doubling', 'pg19']\nsweep.'policy.start' = ['immediately', 'second-batch']");
    let runs = folder.json("run s.toml --set policy.pg19.start=never")["runs"].clone();
    assert_eq!([0, 1, 2, 3].map(|n| number(&runs[n]["metrics"]["streams"])), [1.0, 0.0, 1.0, 0.0]);
}

#[test]
fn every_point_is_checked_before_the_first_run() {
    let folder = Folder::new();
    folder.refuses("run --set 'sweep.workload.rows_per_page=[61, 21, 0]' --out out", &["rows_per_page", "`0`"]);
    assert!(folder.list("").is_empty());
}

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    let folder = Folder::new();
    for jobs in [1, 5] {
        folder.run(&format!("run miss-period --set workload.rows=2000 --jobs {jobs} --out {jobs}"));
    }
    for file in ["results.json", "results.csv", "sweep.svg"] {
        assert_eq!(folder.read(&format!("1/{file}")), folder.read(&format!("5/{file}")));
    }
}

#[test]
fn repeats_tell_a_difference_from_noise() {
    let (folder, line) =
        (Folder::new(), "run -s workload.layout=random -s repeats=8 -p doubling -p yield -p off --baseline doubling");
    let summary = &folder.json(line)["summary"];
    assert_eq!([&summary[1]["noise"], &summary[2]["noise"]], [true, false]);
    let time = &summary[0]["elapsed_ms"];
    assert!(number(&time["low"]) < number(&time["mean"]) && number(&time["mean"]) < number(&time["high"]));
    assert_has(&folder.run(line), &["1.00x noise", "95% confidence"]);
}

#[test]
fn cliffs_are_jumps_and_new_winners_but_not_steady_growth() {
    let folder = Folder::new();
    let collapse = "run miss-period -p doubling -s repeats=1 -s 'sweep.workload.period=[4, 6, 8, 12, 16, 24, 32]'";
    assert_has(&folder.run(collapse), &["workload.period 12 -> 16: doubling collapses"]);
    assert_has(
        &folder.run("run stream-start -p always -s consumer.queries=30"),
        &["8 -> 16: the winner changes from off to always"],
    );
    assert_eq!(folder.json("run -p off -s 'sweep.workload.rows=[10000, 100000, 1000000]'")["cliffs"], json!([]));
}

#[test]
fn plots_follow_the_shape_of_the_sweep() {
    let axes =
        ["-s 'sweep.postgres.io_workers=[1, 2, 4]'", "-s 'sweep.scan.max_batches=[2, 8]'", "-s 'sweep.seed=[1, 2]'"];
    let plots: [&[(&str, &str)]; 4] = [
        &[("breakdown", "where the time goes"), ("histogram", "share of samples"), ("timeline", "reads in flight")],
        &[("sweep", "elapsed time (ms)")],
        &[("sweep", "red is slower, blue is faster")],
        &[("sweep", "pg19: seed = 2")],
    ];
    for (count, plots) in plots.iter().enumerate() {
        let folder = Folder::new();
        folder.run(&format!("run --policy pg19 {} --out out", axes[..count].join(" ")));
        for (stem, words) in *plots {
            let svg = folder.read(&format!("out/{stem}.svg"));
            roxmltree::Document::parse(&svg).unwrap();
            assert_has(&svg, &[words]);
            assert!(std::fs::read(folder.path(&format!("out/{stem}.png"))).unwrap().starts_with(b"\x89PNG"));
        }
    }
}

#[test]
fn the_perfetto_timeline_accounts_for_the_whole_run() {
    let folder = Folder::new();
    let m = &folder.json("run orders --policy pg19 --perfetto trace.json")["runs"][0]["metrics"];
    let trace: Json = serde_json::from_str(&folder.read("trace.json")).unwrap();
    let events = || trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    let backend: f64 = events().filter(|event| event["tid"] == 1).map(|event| number(&event["dur"])).sum();
    assert!((backend / 1000.0 - number(&m["elapsed_ms"])).abs() < 1e-6);
    assert_eq!(events().filter(|event| event["name"] == "heap read").count(), m["heap_reads"]);
}

#[test]
fn version_18_has_a_threshold_that_never_decaying_removes() {
    let folder = Folder::new();
    let found = folder.json("threshold --policy doubling no-decay --period 8 32 100 256");
    let field =
        |name: &str| -> Json { found["thresholds"].as_array().unwrap().iter().map(|t| t[name].clone()).collect() };
    assert_eq!(field("min_cold_prefix"), json!([5, 8, 11, null, 0, 0, 0, 0]));
    assert_eq!(field("min_start_distance"), json!([19, 91, null, null, 1, 1, 1, 1]));
    assert_eq!(found["thresholds"][2]["arithmetic_distance"], 99);
    folder.run("threshold --policy doubling --period 8 --out map");
    assert_has(&folder.read("map/thresholds.svg"), &["stable", "collapsed"]);
}

#[test]
fn a_plot_keeps_every_name_and_gives_a_narrow_range_distinct_ticks() {
    let texts = |sets: &str| {
        let folder = Folder::new();
        folder.run(&format!("run -p pg19 -p doubling -s workload.rows=200 {sets} --out out"));
        let svg = folder.read("out/sweep.svg");
        let svg = roxmltree::Document::parse(&svg).unwrap();
        svg.descendants().filter_map(|node| Some(node.text()?.trim().to_owned())).collect::<Vec<_>>()
    };
    let machines = ["nvme", "sata-ssd", "hdd", "ebs-gp3", "ebs-io2", "azure-premium"];
    for (sets, labels) in [
        (format!("-s 'sweep.machine={machines:?}' -s 'sweep.postgres.io_workers=[1,2]'"), &machines[..]),
        ("-s 'sweep.workload.rows={from=100000,to=100030,step=1}'".into(), &["100.01k", "100.02k"]),
        ("-s 'sweep.consumer.limit={from=60,to=90,step=1}' -s plot.log_x=true".into(), &["70", "80"]),
        ("-s 'sweep.postgres.shared_buffers={from=\"100MB\",to=\"3100MB\",step=\"100MB\"}'".into(), &["1000MB"]),
    ] {
        let found = texts(&sets);
        assert!(labels.iter().all(|label| found.iter().any(|text| text == label)), "{sets}: {found:?}");
    }
    Folder::new().refuses("run -s plot.metric=client.elapsed_ms", &["no [[client]]"]);
}
