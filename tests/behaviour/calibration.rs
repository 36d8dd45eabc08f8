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
            &["Not measured", "cpu.worker_signal"],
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
