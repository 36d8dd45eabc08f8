//! The advice suits the server's version, and `--try` answers "what if".

use super::{Answer, plan};
use crate::support::{Folder, assert_between, assert_has, assert_near, number};

fn slow_bitmap() -> String {
    plan("Bitmap Heap Scan", "read=30000", 10_000.0, 10_100.0)
}

fn settings(answer: &Answer) -> String {
    answer.cures().iter().filter(|cure| cure["kind"] == "setting").filter_map(|cure| cure["text"].as_str()).collect()
}

#[test]
fn each_version_is_offered_its_own_settings() {
    let on = |flags: &str| Answer::of_text(&slow_bitmap(), &format!("--set machine=ebs-io2 {flags}"));
    let open = on("--set device.latency=1ms");
    assert_has(&open.page, &["18 or 19", "ALTER SYSTEM SET io_workers = 16;", "on 19 it is io_min_workers"]);
    let on_19 = settings(&on("--set device.latency=2ms --set postgres.version=19"));
    assert!(on_19.contains("io_min_workers") && !on_19.contains("io_workers"), "{on_19}");
    let on_17 = settings(&Answer::of_text(&slow_bitmap().replace("30000.00", "30000"), ""));
    assert!(on_17.contains("SET effective_io_concurrency = 64;") && !on_17.contains("io_method"), "{on_17}");
}

#[test]
fn a_setting_that_needs_a_restart_says_so() {
    let on = |text: &str, flags: &str| settings(&Answer::of_text(text, flags));
    let synchronous = on(&slow_bitmap(), "--set postgres.io_method=sync --set postgres.direct_io=true");
    assert_has(&synchronous, &["io_method = ", "needs a restart"]);
    assert_eq!(synchronous.contains("io_uring"), synchronous.contains("liburing; a managed service"));
    let flags = "--set machine=ebs-gp3 --set device.iops=500 --set device.bandwidth=1000MB/s";
    let few_reads =
        on(&plan("Seq Scan", "read=30000", 3700.0, 3750.0), &format!("{flags} --set postgres.direct_io=true"));
    assert_has(&few_reads, &["io_max_combine_limit = 64;", "needs a restart", "SET io_combine_limit = 64;"]);
}

#[test]
fn a_patched_server_is_seen_and_a_wrong_machine_is_contradicted() {
    let answer = Answer::of_file("plans/20-patched-server.txt", "--set machine=ebs-gp3");
    assert_has(&answer.page, &["SET enable_indexscan_prefetch = on;", "58.1 us each, which contradicts"]);
    assert!(!answer.page.contains("io_workers"));
}

#[test]
fn what_works_today_comes_first() {
    let answer = Answer::of_file("plans/05-needless-reads.txt", "--policy pg19 --policy off");
    let mut kinds: Vec<&str> = answer.cures().iter().map(|cure| cure["kind"].as_str().unwrap()).collect();
    kinds.dedup();
    assert_eq!(kinds, ["read-less", "plan", "patch"]);
    let useless = answer.cures().iter().find(|cure| cure["policy"] == "off").unwrap();
    assert_eq!((useless["params"].to_string(), answer.speedup(useless, "likely_ms")), ("{}".into(), 1.0));
}

#[test]
fn a_tried_factor_is_on_the_machine_that_gave_the_plan() {
    let likely_ms = |plan: &str, flags: &str| number(&Answer::of_text(plan, flags).first("try").unwrap()["likely_ms"]);
    // Its rows are quicker than the default costs allow, so the fitted machine has a factor of its own.
    let computing = plan("Index Scan using k", "hit=1700 read=10000", 35.0, 60.0).replace("30000.00", "600000.00");
    assert_near(likely_ms(&computing, "--try scale.cpu=1"), 60.0, 0.01);
    assert!(likely_ms(&computing, "--try scale.cpu=0.8") < 58.0);

    let waiting = plan("Index Scan using k", "hit=20000 read=10000", 10_000.0, 10_030.0);
    assert_near(likely_ms(&waiting, "--set postgres.direct_io=true --try scale.latency=100"), 1e6, 0.1);
    Folder::new().write("plan", waiting).refuses("diagnose plan --try scale.latency=200", &["from 0.01 to 100"]);
}

#[test]
fn the_sql_to_paste_stands_under_its_change_and_takes_effect() {
    let answer = Answer::of_file("inputs/plan-clean.txt", "--try postgres.shared_buffers=8GB");
    assert_has(&answer.page, &["-- For a bitmap scan: SET LOCAL", "SELECT pg_reload_conf();", "what is cached"]);
}

#[test]
fn a_faster_volume_shortens_every_read_that_waits_for_it() {
    for name in ["01-reads-above-scan.txt", "02-commented-plan.sql", "11-nested-loop.txt", "12-toast-inside-scan.txt"] {
        let answer = Answer::of_file(&format!("plans/{name}"), "--set postgres.direct_io=true --try scale.latency=0.5");
        assert_between(answer.speedup(answer.first("try").unwrap(), "likely_ms"), 1.8, 2.0);
    }
    let answer = Answer::of_file("plans/02-commented-plan.sql", "--set postgres.direct_io=true --try machine=ebs-io2");
    assert_near(number(&answer.first("try").unwrap()["likely_ms"]), 7400.0 * 0.4 + 60.0, 0.1);
}

#[test]
fn a_wrong_key_names_its_flag() {
    let folder = Folder::new();
    folder.write("plan", slow_bitmap());
    folder.refuses("diagnose plan --try postgres.io_wokers=3", &["--try", "io_workers"]);
    folder.refuses("diagnose plan --try workload.rows=3", &["--try", "the plan says"]);
    folder.refuses(
        "diagnose plan --set postgres.version=19 --set postgres.io_workers=3",
        &["--set", "version 19 has no"],
    );
}

#[test]
fn sync_is_offered_where_three_workers_are_the_limit() {
    let answer = Answer::of_text(&plan("Bitmap Heap Scan", "read=30000", 1300.0, 1350.0), "--set machine=nvme");
    assert_has(&settings(&answer), &["io_method sync ALTER SYSTEM SET io_method = sync;"]);
}
