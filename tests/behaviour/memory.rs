//! Large inputs under a limit on memory: each runs, or is refused with its cause.

use std::fmt::Write;
use std::process::Output;

use crate::support::{Folder, assert_has, errors, path};

fn within(kilobytes: usize, folder: &Folder, arguments: &str) -> Output {
    // One heap for all threads keeps the address space close to the memory in use.
    let mut shell = folder.shell(&format!("ulimit -v {kilobytes}; prefetchsim -j1 {arguments}"));
    shell.env("MALLOC_ARENA_MAX", "1").output().unwrap()
}

#[track_caller]
fn assert_printed(output: &Output, parts: &[&str]) {
    assert!(output.status.success(), "{}: {}", output.status, errors(output));
    assert_has(&String::from_utf8_lossy(&output.stdout), parts);
}

/// What the program takes for a tiny input, with room to spare.
const OWN_KILOBYTES: usize = 100_000;

#[test]
fn a_log_takes_at_most_four_times_its_size() {
    let mut log = String::new();
    for n in 0..50_000 {
        let _ = writeln!(
            log,
            "LOG:  duration: 2.5 ms  plan:\n\tQuery Text: SELECT c{} FROM t WHERE k = {n}
\tIndex Scan using k on t  (cost=0.00..9.00 rows=9 width=4) (actual time=0.1..2.5 rows=2.00 loops=1)
\t  Buffers: shared hit=3",
            n % 20_000
        );
    }
    let folder = Folder::new();
    let limit = OWN_KILOBYTES + 4 * log.len() / 1000;
    assert_printed(&within(limit, folder.write("log", log), "diagnose log"), &["50000 statements of 20000 shapes"]);
    assert_printed(&within(limit, &folder, "diagnose log --format json | tail -n 3"), &["unmodelled_ms"]);
}

#[test]
fn a_file_of_probes_takes_memory_in_proportion() {
    let probes = format!("first,entries\n{}", "12345,1\n".repeat(1_000_000));
    let folder = Folder::new();
    let run = "run -p off -s consumer.limit=10 -s join.probes.path=probes.csv";
    let limit = OWN_KILOBYTES + 6 * probes.len() / 1000;
    assert_printed(&within(limit, folder.write("probes.csv", probes), run), &["speed-up"]);
}

#[test]
fn a_job_that_cannot_fit_is_refused_before_it_begins() {
    let folder = Folder::new();
    folder.write("runs.csv", format!("trace,elapsed_ms\n{}", "a,1\n".repeat(4_000_000)));
    let large = "-s workload.layout=random -s workload.rows=3e8";
    for arguments in [
        &format!("run '{}'", path("tests/data/inputs/many-shuffles.toml")),
        &format!("run {large} -s workload.rows_per_page=1"),
        &format!("run {large} -s workload.items_per_leaf=1e7"),
        "run -s client.count=4000 -s repeats=10000",
        "measure --sql -s workload.rows=1e8",
        "calibrate runs.csv --out m.toml",
    ] {
        let output = within(2_000_000, &folder, arguments);
        assert_eq!(output.status.code(), Some(2), "{arguments}: {}", errors(&output));
        assert_has(&errors(&output), &["of memory"]);
    }
}
