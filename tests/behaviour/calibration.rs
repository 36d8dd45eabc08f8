//! From measurements to a machine profile.

use crate::support::{Folder, assert_has, assert_near, number, path, read, succeed};

#[test]
fn a_few_real_timings_give_a_profile_that_predicts_them() {
    let (folder, timing) = (Folder::new(), path("tests/data/timing"));
    let line =
        format!("prefetchsim calibrate '{timing}'/few-runs.csv '{timing}'/fio/*.json --out vm.toml --format json");
    let fit: serde_json::Value = serde_json::from_str(&succeed(&mut folder.shell(&line))).unwrap();
    let errors = &fit["errors"]["timed_runs"];
    assert!(number(&errors["median"]) <= 0.05 && number(&errors["p90"]) <= 0.15, "{errors}");
    folder.run("run orders --set machine=vm.toml");
}

#[test]
fn timed_runs_are_of_version_18_unless_they_say_19() {
    let folder = Folder::new();
    // Three hits after each miss collapse version 18's distance, and not 19's.
    folder.write("mixed.csv", String::from_iter((1..200).map(|n| format!("{}\n0\n2\n4\n", 10 * n))));
    let calibrate = |column: &str, value: &str| {
        let header = "trace,io_method,prefetch,effective_io_concurrency,cpu_ns_per_item,elapsed_ms";
        folder.write("runs.csv", format!("{header}{column}\nmixed,worker,on,16,0,9{value}\n"));
        "calibrate runs.csv --out vm.toml --overwrite"
    };
    let fit = |column, value| folder.json(calibrate(column, value))["parameters"].clone();
    let unstated = fit("", "");
    assert_eq!(fit(",version", ",18"), unstated);
    assert_ne!(fit(",version", ",19"), unstated);
    folder.refuses(calibrate(",version", ",17"), &["runs.csv", "line 2", "version"]);
}

#[test]
fn explain_gives_a_profile_that_predicts_its_scan() {
    let json = r#"[{"Plan": {"Node Type": "Index Scan", "Actual Rows": 30000, "Actual Loops": 1, "Shared Hit Blocks": 25051,
        "Shared Read Blocks": 747, "Shared I/O Read Time": 71.846}, "Execution Time": 80.029}]"#;
    for plan in [read("tests/data/samples/traces/orders.explain.txt"), json.into()] {
        let folder = Folder::new();
        assert_has(
            &folder.write("plan", plan).run("calibrate plan --out mine.toml"),
            &["not tried on any run", "Measured: single reads from the disk", "rest on defaults: many reads at once"],
        );
        let m = &folder.json("run orders --policy off --set machine=mine.toml")["runs"][0]["metrics"];
        assert_near(number(&m["elapsed_ms"]), 80.029, 0.03);
    }
}

#[test]
fn measurements_that_would_mislead_are_refused() {
    let (fio, plan) =
        (read("tests/data/timing/fio/randread-8k-qd4.json"), read("tests/data/samples/traces/orders.explain.txt"));
    for (text, cause) in [
        (fio.replace("\"direct\": \"1\"", "\"direct\": \"0\""), "direct=1"),
        (fio.replace("\"rw\": \"randread\"", "\"rw\": \"randwrite\""), "rw=randwrite"),
        (plan.replace("I/O Timings", "Other"), "track_io_timing"),
        (format!("Nested Loop (actual rows=9 loops=1)\n  ->  {plan}"), "only a lone scan"),
        (read("tests/data/timing/runs.csv"), "there is no trace `alternate`"),
        ("hello".into(), "this is none of"),
    ] {
        let folder = Folder::new();
        folder.write("input", text).refuses("calibrate input --out p.toml", &["input", cause]);
        assert_eq!(folder.list(""), ["input"]);
    }
}

#[test]
fn a_recorded_join_is_fitted_with_both_of_its_sides() {
    let folder = Folder::new();
    let blocks = |step: u32| String::from_iter((0..400).map(|n| format!("{}\n", n * step)));
    folder.write("traces/outer.csv", blocks(3)).write("traces/inner.csv", blocks(7));
    folder.write("probes/three.csv", "first,entries\n0,3\n50,3\n90,3\n200,3");
    let header = "table,scan,heap,index,io_method,direct_io,prefetch,effective_io_concurrency,delay_us,join,probes,outer,\
        outer_limit,outer_heap,elapsed_ms";
    // The traces and probes may lie above the runs.
    folder.write(
        "vm/runs.csv",
        format!("{header}\ninner,index,cold,cached,sync,off,off,16,1000,nested-loop,three,outer,4,cold,16.5"),
    );
    let fit = folder.json("calibrate vm/runs.csv --out vm.toml");
    // Four outer rows and twelve inner ones, at a millisecond each.
    assert_near(number(&fit["comparisons"][0]["predicted_ms"]), 16.0, 0.05);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_server_s_runs_are_saved_and_give_the_same_profile_again() {
    let (folder, server) = (Folder::new(), std::env::var("PG_BINDIR").unwrap());
    let line = format!("calibrate --server '{server}' --data /var/tmp --out vm.toml");
    let fit = folder.json(&line);
    let rows = |file: &str| folder.read(file).lines().count() - 1;
    assert_eq!(fit["errors"]["timed_runs"]["count"], rows("vm-runs/timings.csv"));
    assert_eq!(fit["errors"]["held_out"]["count"], rows("vm-runs/left-out.csv"));
    let traces = fit["traces"].as_array().unwrap();
    assert!(traces.len() == 5 && traces.iter().all(|trace| trace["fitted"].is_null() != trace["held_out"].is_null()));
    let profile: toml::Table = folder.read("vm.toml").parse().unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    assert_eq!(profile["cpu"]["cores"].to_string(), cores.to_string());
    let read_ahead = profile.get("kernel").map_or("128kB", |kernel| kernel["read_ahead"].as_str().unwrap());
    folder.run(&format!("calibrate vm-runs/timings.csv --cores {cores} --read-ahead {read_ahead} --out again.toml"));
    assert_eq!(folder.read("again.toml"), folder.read("vm.toml"));
    folder.refuses(&line, &["vm-runs", "--overwrite"]);
}
