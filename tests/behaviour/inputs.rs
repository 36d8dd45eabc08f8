//! Plans, fio output, traces and settings in the forms that people have them.

use serde_json::Value as Json;

use crate::support::{Folder, assert_has, assert_near, errors, number, path, read, simulate};

fn input(name: &str) -> String {
    path(&format!("tests/data/inputs/{name}"))
}

/// The fit, the profile and the warnings.
fn calibrate(file: &str) -> (Json, toml::Table, String) {
    let folder = Folder::new();
    let output = folder.command(&format!("calibrate '{file}' --out m.toml --format json")).output().unwrap();
    assert!(output.status.success(), "{file}: {}", errors(&output));
    (serde_json::from_slice(&output.stdout).unwrap(), folder.read("m.toml").parse().unwrap(), errors(&output))
}

fn measured(fit: &Json) -> Vec<f64> {
    fit["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| (1e3 * number(&found["measured_ms"])).round() / 1e3)
        .collect()
}

#[test]
fn a_scan_s_figures_are_its_own_in_every_frame() {
    for (name, expected) in [
        ("clean.txt", &[6120.0, 30.0][..]),
        ("no-break-spaces.txt", &[6120.0, 30.0]),
        ("log-several.log", &[6120.0, 30.0]),
        ("timing-off.log", &[6120.0, 33.0]),
        ("frames.txt", &[6120.0, 30.0]),
        ("frames-c.txt", &[6120.0, 30.0]),
        ("frames-d.txt", &[6120.0, 30.0]),
        ("write-time.txt", &[6120.0, 30.0]),
        ("parallel.txt", &[6120.0, 30.0]),
        ("worker-lines.txt", &[2000.0, 30.0]),
        ("subplan.txt", &[30.0]),
        ("wrapped.txt", &[300.0]),
        ("several-json.json", &[30.0, 6120.0, 30.0]),
        ("mixed-caches.txt", &[6120.0, 30.0]),
        ("jit.txt", &[71.846, 8.183]),
        ("echoed-query.txt", &[71.846, 8.183]),
    ] {
        assert_eq!(measured(&calibrate(&input(&format!("plan-{name}"))).0), expected, "{name}");
    }
    assert_has(&calibrate(&input("plan-mixed-caches.txt")).2, &["Index Scan on bins", "kernel's cache"]);
}

#[test]
fn a_plan_means_the_same_however_a_mail_wraps_and_quotes_it() {
    let plan = read("tests/data/inputs/plan-worker-lines.txt");
    for (width, quote) in [(40, "> "), (52, ">> "), (60, "> > "), (72, "")] {
        let wrapped = |line: &str| {
            textwrap::fill(
                line,
                textwrap::Options::new(width)
                    .word_splitter(textwrap::WordSplitter::NoHyphenation)
                    .word_separator(textwrap::WordSeparator::AsciiSpace),
            )
        };
        let mail: String = plan.lines().map(|line| textwrap::indent(&wrapped(line), quote) + "\n").collect();
        let folder = Folder::new();
        folder.write("mail", format!("On Monday, a user wrote:\n{mail}\nAny ideas?\n"));
        assert_eq!(measured(&calibrate(folder.path("mail").to_str().unwrap()).0), [2000.0, 30.0], "{mail}");
    }
}

#[test]
fn ordinary_fio_files_give_the_device_s_figures() {
    let time_for_each_read = |name: &str| measured(&calibrate(&input(name)).0);
    assert_eq!(time_for_each_read("fio-several-documents.json"), [0.612, 0.333]);
    assert_eq!(time_for_each_read("fio-write-job-beside.json"), [0.612]);
    assert_eq!(time_for_each_read("fio-read-only-mix.json"), [0.612]);
    assert_has(&calibrate(&input("fio-numjobs.json")).0["comparisons"][0]["setting"].to_string(), &["at depth 8"]);
    assert_near(
        calibrate(&input("fio-several-documents.json")).1["device"]["iops"].as_integer().unwrap() as f64,
        3000.0,
        0.1,
    );
    assert!(calibrate(&input("fio-invented-cap.json")).1["device"].get("iops").is_none());
    let bandwidth = calibrate(&input("fio-sequential-only.json")).1["device"]["bandwidth"].as_str().unwrap().to_owned();
    assert_near(bandwidth.trim_end_matches("MB/s").parse().unwrap(), 524.0, 0.1);
}

#[test]
fn of_fio_s_running_totals_only_the_last_counts() {
    let totals = read("tests/data/inputs/fio-status-interval.json");
    let reports: Vec<Json> = serde_json::Deserializer::from_str(&totals).into_iter().map(Result::unwrap).collect();
    let measured_at = |moments: &[(usize, u64)]| {
        let stamped = |(report, seconds): &(usize, u64)| {
            let mut report = reports[*report].clone();
            report["timestamp_ms"] = (1000 * seconds).into();
            format!("{report}\n")
        };
        let folder = Folder::new();
        folder.write("fio.json", String::from_iter(moments.iter().map(stamped)));
        measured(&calibrate(folder.path("fio.json").to_str().unwrap()).0)
    };
    assert_eq!(measured(&calibrate(&input("fio-status-interval.json")).0), [0.7]);
    assert_eq!(measured_at(&[(0, 2), (1, 16), (2, 30), (2, 31)]), [0.7]);
    assert_eq!(measured_at(&[(1, 16), (2, 47)]), [0.5, 0.7], "two runs of one job both count");

    let mut ramping = reports[2].clone();
    ramping["jobs"][0]["read"]["clat_ns"]["mean"] = 0.into();
    let folder = Folder::new();
    folder.write("fio.json", format!("{ramping}\n{totals}"));
    let (fit, _, warnings) = calibrate(folder.path("fio.json").to_str().unwrap());
    assert_eq!(measured(&fit), [0.7]);
    assert!(!warnings.contains("left out"), "a report from within `ramp_time` is no job: {warnings}");
}

#[test]
fn fio_jobs_count_unless_they_ran_together() {
    let clean: Json = serde_json::from_str(&read("tests/data/timing/fio/randread-8k-qd4.json")).unwrap();
    let job_of_five_seconds = |group: u32, elapsed: u32| {
        let mut job = clean["jobs"][0].clone();
        job["job options"] = serde_json::json!({ "rw": "randread", "direct": "1", "numjobs": "2*2" });
        job["read"]["runtime"] = 5000.into();
        job["job_runtime"] = (4 * 5000).into();
        job["groupid"] = group.into();
        job["elapsed"] = elapsed.into();
        job
    };
    let folder = Folder::new();
    let write_two_groups = |elapsed: u32| {
        let [first, second] = [0, 1].map(|group| job_of_five_seconds(group, elapsed));
        let two_global_sections = r#""global options": {"bs": "8k", "bs": "64k"}"#;
        folder.write(
            "fio.json",
            format!(r#"{{"fio version": "3.33", {two_global_sections}, "jobs": [{first}, {second}]}}"#),
        )
    };
    let (fit, ..) = calibrate(write_two_groups(11).path("fio.json").to_str().unwrap());
    assert_eq!(measured(&fit).len(), 2);
    write_two_groups(6).refuses("calibrate fio.json --out m.toml", &["at the same time"]);
}

#[test]
fn a_fio_job_is_refused_by_the_option_that_spoilt_it() {
    let (merged, clean) =
        (read("tests/data/inputs/fio-group-reporting.json"), read("tests/data/timing/fio/randread-8k-qd4.json"));
    let mut untimed: Json = serde_json::from_str(&clean).unwrap();
    untimed["jobs"][0]["read"]["clat_ns"]["mean"] = 0.0.into();
    for (text, cause) in [
        (untimed.to_string(), "gtod_reduce"),
        (merged.replace("256k", "85k"), "group_reporting"),
        (merged.replace(r#""bs": "256k""#, r#""bsrange": "8k-256k""#), "bsrange"),
    ] {
        Folder::new().write("fio.json", text).refuses("calibrate fio.json --out m.toml", &[cause]);
    }
}

#[test]
fn what_may_mislead_is_named() {
    for (name, warning) in [
        ("fio-deep-only.json", "DEPTH 1"),
        ("fio-invented-cap.json", "no cap on IOPS"),
        ("fio-4k-as-8k.json", "reads were 4kB"),
        ("fio-write-job-beside.json", "left out job `w`"),
        ("fio-disk-reordering.json", "the profile misses"),
        ("fio-latency-step.json", "the profile misses"),
    ] {
        assert_has(&calibrate(&input(name)).2, &[warning]);
    }
    for (name, cause) in [
        ("plan-prefetched.txt", "prefetched"),
        ("fio-rate-limited.json", "rate_iops"),
        ("fio-failed-job.json", "failed"),
        ("fio-merged-group.json", "group_reporting"),
        ("fio-group-reporting.json", "group_reporting"),
        ("fio-two-global-sections.json", "`rw`"),
        ("fio-no-lat-ns.json", "fio 3"),
        ("fio-plain-text.txt", "fio's text output"),
    ] {
        Folder::new().refuses(&format!("calibrate '{}' --out m.toml", input(name)), &[name, cause]);
    }
}

#[test]
fn no_row_of_a_trace_is_dropped_and_no_column_guessed_in_silence() {
    let line = |name: &str| format!("run -p off -s workload.path='{}'", input(&format!("trace-{name}")));
    for (name, rows) in [("null-last.csv", 2), ("timing-line.txt", 3), ("other-footer.txt", 2)] {
        assert_eq!(Folder::new().json(&line(name))["runs"][0]["metrics"]["rows"], rows, "{name}");
    }
    let folder = Folder::new();
    folder.write("t.csv", "~325 or so\n7\n8\n").refuses("run -s workload.path=t.csv", &["line 1", "not an entry"]);
    let output = folder.write("t.csv", "block\nnot known\n7\n").command("run -s workload.path=t.csv").output().unwrap();
    assert_has(&errors(&output), &["line 2: `not known` is not an entry, and is passed over"]);
    for (name, cause) in [
        ("damaged-first-row.csv", "line 2: `about 325` is not an entry"),
        ("key-as-leaf.txt", "it may be a key"),
        ("key-as-leaf-c.txt", "it may be a key"),
        ("key-only.txt", "`k`"),
        ("space-header.txt", "heap_blk"),
        ("ctid-and-block.txt", "disagree"),
        ("page-items.txt", "bt_page_items"),
    ] {
        Folder::new().refuses(&line(name), &[name, cause]);
    }
}

#[test]
fn settings_can_be_written_as_in_postgresql_conf() {
    let resolved = |keys: &str| {
        Folder::new().write("s.toml", format!("[postgres]\n{keys}")).json("run s.toml -p off")["scenario"]["postgres"]
            .take()
    };
    assert_eq!(resolved("shared_buffers = 262144")["shared_buffers"], "2GB");
    assert_eq!(resolved("debug_io_direct = 'data, wal'")["direct_io"], true);
    assert_eq!(resolved("debug_io_direct = 'wal'")["direct_io"], false);
    assert_eq!(resolved("direct_io = 'data'")["direct_io"], true);
    assert_eq!(resolved("io_max_concurrency = -1")["io_max_concurrency"], 64);
    assert_eq!(resolved("io_combine_limit = '1MB'\nio_max_combine_limit = 32")["io_combine_limit"], 32);
}

#[test]
fn a_script_can_keep_a_view_and_use_a_table_but_not_grow_without_limit() {
    let folder = Folder::new();
    let printed = errors(
        &folder
            .command(&format!(
                "run -s workload.layout=random -s policy.start=immediately -f csv -p '{}'",
                input("script-kept-view.rhai")
            ))
            .output()
            .unwrap(),
    );
    assert!(
        printed.lines().count() > 2
            && printed
                .lines()
                .filter(|line| !line.starts_with("warning: "))
                .all(|line| line.split_once(" now=").is_some_and(|(prev, now)| prev[5..] != *now)),
        "{printed}"
    );
    let [table] = simulate(&format!("policy = '{}'\nworkload.layout = 'random'", input("script-const-array.rhai")));
    // With no read open the table gives 1, where the base would double.
    assert_eq!(table.mean_distance, 1.0);
    folder
        .refuses(&format!("run -s workload.layout=random -p '{}'", input("script-big-map.rhai")), &["`this.h`", "256"]);
}
