//! From measurements to a machine profile.

use crate::support::{Folder, assert_between, assert_has, assert_near, number, path, read, simulate, succeed};

#[test]
fn a_few_real_timings_give_a_profile_that_predicts_them() {
    let (folder, timing) = (Folder::new(), path("tests/data/timing"));
    let line =
        format!("prefetchsim calibrate '{timing}'/few-runs.csv '{timing}'/fio/*.json --out vm.toml --format json");
    let fit: serde_json::Value = serde_json::from_str(&succeed(&mut folder.shell(&line))).unwrap();
    let errors = &fit["errors"]["timed_runs"];
    assert!(number(&errors["median"]) <= 0.05 && number(&errors["p90"]) <= 0.15, "{errors}");
    // From a depth of 16 to one of 64, each further read added 7.5 us to fio's latency.
    let per_read = parameter(&fit, "per_batched_read")["value"].as_str().unwrap();
    assert_near(per_read.trim_matches(['"', 'u', 's']).parse().unwrap(), 7.5, 0.15);
    folder.run("run orders --set machine=vm.toml");
}

#[test]
fn timed_runs_are_of_version_18_unless_they_say_19() {
    let folder = Folder::new();
    // After a run of hits, three more after each miss keep version 18's distance collapsed, and not 19's.
    let mixed = String::from_iter((1..200).map(|n| format!("{}\n0\n2\n4\n", 10 * n)));
    folder.write("mixed.csv", "0\n2\n4\n".repeat(100) + mixed.as_str());
    let calibrate = |column: &str, value: &str| {
        let header = "trace,io_method,prefetch,effective_io_concurrency,cpu_ns_per_item,elapsed_ms";
        folder.write("runs.csv", format!("{header}{column}\nmixed,worker,on,16,0,9{value}\n"));
        "calibrate runs.csv --out vm.toml --overwrite"
    };
    let fit = |column, value| folder.json(calibrate(column, value))["parameters"].clone();
    let unstated = fit("", "");
    assert_eq!(fit(",version", ",18"), unstated);
    assert_ne!(fit(",version", ",19"), unstated);
    assert!(!folder.read("vm.toml").contains("\niops = "), "one run cannot show a cap");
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
        (format!("Sort (actual rows=9 loops=1)\n  ->  {}", plan.replace("\n  ", "\n        ")), "only a lone scan"),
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

fn parameter<'a>(fit: &'a serde_json::Value, key: &str) -> &'a serde_json::Value {
    fit["parameters"].as_array().unwrap().iter().find(|parameter| parameter["key"] == key).unwrap()
}

#[test]
fn timed_runs_teach_it_a_cap_on_reads_and_leave_what_they_cannot_settle_at_its_prior() {
    let folder = Folder::new();
    let fit = folder.json(&format!("calibrate '{}' --cores 2 --out vm.toml", path("tests/data/inputs/iops-cap.csv")));
    let profile: toml::Table = folder.read("vm.toml").parse().unwrap();
    // The volume's cap was 3,000.
    assert_between(profile["device"]["iops"].as_integer().unwrap() as f64, 2400.0, 3300.0);
    assert!(profile["device"].get("bandwidth").is_none());
    let wakeup = parameter(&fit, "worker_wakeup");
    assert_eq!([&wakeup["standing"], &wakeup["prior"]], ["unsettled", "\"4us\""]);
    assert_near(profile["cpu"]["worker_wakeup"].as_str().unwrap().trim_end_matches("us").parse().unwrap(), 4.0, 0.2);
    assert_has(&folder.read("vm.toml"), &["held near its prior of 4us"]);
}

/// Batches would give these runs nearly the same times, so the runs are no evidence for them.
#[test]
fn a_device_whose_reads_slow_each_other_down_is_not_taken_for_one_with_batches() {
    let device = "{ latency = '300us', per_concurrent_read = '100us' }";
    let folder = Folder::new();
    folder.write("scattered.csv", String::from_iter((0..600).map(|n| format!("{}\n", n * 7 % 601 * 3))));
    let mut runs = String::from("trace,io_method,prefetch,effective_io_concurrency,cpu_ns_per_item,elapsed_ms\n");
    for concurrency in [1, 2, 4, 16] {
        for per_row in [0, 50_000, 100_000, 200_000] {
            let [m] = simulate(&format!(
                "workload.path = '{}'\ncache.index = 'cached'\ndevice = {device}\ncpu.per_tuple = '{per_row}ns'
                policy = {{ use = 'doubling', start = 'immediately' }}
                postgres = {{ direct_io = true, io_method = 'io_uring', effective_io_concurrency = {concurrency} }}",
                folder.path("scattered.csv").display()
            ));
            runs += &format!("scattered,io_uring,on,{concurrency},{per_row},{}\n", m.elapsed_ms);
        }
    }
    folder.write("runs.csv", runs).run("calibrate runs.csv --out vm.toml");
    let profile: toml::Table = folder.read("vm.toml").parse().unwrap();
    assert!(profile["device"].get("per_batched_read").is_none(), "{profile}");
    let per_read = profile["device"]["per_concurrent_read"].as_str().unwrap();
    assert_near(per_read.trim_end_matches("us").parse().unwrap(), 100.0, 0.1);
}

const LAYOUTS: &str =
    "table,layout,rows,rows_per_page,keys,noise\nordered,sequential,40000,20,,\nnoisy,sequential,400000,10,1000,0.1\n";

#[test]
fn runs_of_layouts_after_a_restart_give_back_the_volume_that_made_them() {
    let mut runs = String::from(
        "table,scan,from,to,version,io_method,io_workers,direct_io,effective_io_concurrency,cold_ms,warm_ms\n",
    );
    let volume = "device = { latency = '1.2ms', bandwidth = '125MB/s', queue_depth = 256 }\npolicy = { use = 'doubling', start = 'table-scans' }";
    let queries = [
        ("ordered,sequential,,", "workload = { rows = 40_000, rows_per_page = 20 }\nscan.kind = 'sequential'"),
        (
            "noisy,bitmap,500,502",
            "workload = { rows = 400_000, rows_per_page = 10, noise = 0.1 }\nscan = { kind = 'bitmap', from = 0.5, entries = 800 }",
        ),
    ];
    for ((columns, query), concurrency) in queries.iter().flat_map(|query| [0, 2, 4, 32].map(|depth| (query, depth))) {
        let [cold, warm] = simulate(&format!(
            "{volume}\n{query}\npostgres = {{ version = 18, direct_io = true, io_workers = 32, effective_io_concurrency = {concurrency} }}
            sweep = {{ 'cache.heap' = ['cold', 'cached'], 'cache.index' = ['cold', 'cached'], together = [['cache.heap', 'cache.index']] }}"
        ));
        runs += &format!("{columns},18,worker,32,on,{concurrency},{},{}\n", cold.elapsed_ms, warm.elapsed_ms);
    }
    let folder = Folder::new();
    let fit = folder
        .write("runs.csv", runs)
        .write("layouts.csv", LAYOUTS)
        .json("calibrate runs.csv layouts.csv --out vm.toml");
    assert_eq!([&fit["errors"]["timed_runs"]["count"], &fit["errors"]["warm_runs"]["count"]], [8, 8]);
    let profile: toml::Table = folder.read("vm.toml").parse().unwrap();
    let figure = |value: &toml::Value, unit: &str| value.as_str().unwrap().trim_end_matches(unit).parse().unwrap();
    assert_near(figure(&profile["device"]["bandwidth"], "MB/s"), 125.0, 0.1);
    assert_near(figure(&profile["device"]["latency"]["mean"], "ms"), 1.2, 0.1);
}

#[test]
fn layouts_and_key_ranges_that_are_unclear_are_refused() {
    let header = "table,scan,from,to,io_method,effective_io_concurrency,cold_ms";
    for (tables, run, causes) in [
        (LAYOUTS.to_owned(), "other,bitmap,1,2", ["runs.csv", "no file of tables gives it a `layout`"]),
        (LAYOUTS.to_owned(), "noisy,bitmap,9000,9001", ["runs.csv", "keys end at 1000"]),
        (LAYOUTS.to_owned(), "noisy,bitmap,502,500", ["runs.csv", "`from` is above `to`"]),
        (LAYOUTS.to_owned(), "noisy,bitmap,1,", ["runs.csv", "`to` is empty"]),
        (LAYOUTS.replace("noise", "fuzz"), "noisy,bitmap,1,2", ["tables.csv", "has no `fuzz`"]),
        (LAYOUTS.replace(",20,", ",,"), "noisy,bitmap,1,2", ["tables.csv", "`rows_per_page` is empty"]),
        (LAYOUTS.replace("noisy", "ordered"), "ordered,bitmap,1,2", ["tables.csv", "described twice"]),
    ] {
        let folder = Folder::new();
        folder.write("tables.csv", tables);
        folder
            .write("runs.csv", format!("{header}\n{run},sync,16,50"))
            .refuses("calibrate runs.csv --out p.toml", &causes);
    }
}

#[test]
fn warm_times_that_are_misnamed_or_swapped_are_refused() {
    for (columns, cause) in [("cold_ms,warm", "a column `warm_ms`"), ("warm_ms,cold_ms", "swapped")] {
        let runs =
            format!("table,scan,from,to,io_method,effective_io_concurrency,{columns}\nnoisy,bitmap,1,2,sync,16,50,2");
        Folder::new()
            .write("tables.csv", LAYOUTS)
            .write("runs.csv", runs)
            .refuses("calibrate runs.csv --out p.toml", &[cause]);
    }
}

#[test]
fn a_run_after_a_restart_cannot_begin_with_a_warm_cache() {
    for (column, state) in [("heap", "os"), ("index", "cached")] {
        let header = format!("table,scan,from,to,io_method,effective_io_concurrency,cold_ms,{column}");
        let runs = format!("{header}\nnoisy,bitmap,1,2,sync,16,50,cold\nnoisy,bitmap,1,2,sync,16,50,{state}");
        Folder::new()
            .write("tables.csv", LAYOUTS)
            .write("runs.csv", runs)
            .refuses("calibrate runs.csv --out p.toml", &["runs.csv: line 3", &format!("`{column}` must be `cold`")]);
    }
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
