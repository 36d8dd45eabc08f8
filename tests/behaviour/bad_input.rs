//! Scenarios as people save them, mistakes, and limits.

use crate::support::{Folder, utf16};

#[test]
fn a_mistake_is_refused_with_its_line_and_its_cause() {
    for (section, line, cause) in [
        ("workload", "row_per_page = 61", "did you mean `rows_per_page`?"),
        ("workload", "rows_per_page = 0", "from 1 to"),
        ("workload", "rows = -5", "from 1 to"),
        ("workload", "rows = 1.5", "whole number"),
        ("workload", "rows = 1e30", "from 1 to"),
        ("workload", "rows = 90_000_000_000", "over the limit"),
        ("workload", "path = 'missing.csv'", "cannot read the trace missing.csv"),
        ("workload", "jump = 7", "does not apply to the layout \"sequential\""),
        ("workload", "layout = 'randon'", "did you mean `random`?"),
        ("workload", "io_workers = 3", "belongs under [postgres]"),
        ("device", "latency = 100", "no unit"),
        ("device", "latency = 100us", "needs quotes"),
        ("device", "latency = '0,1ms'", "comma is ambiguous"),
        ("device", "latency = '-1ms'", "negative"),
        ("device", "latency = '1e9s'", "over the limit"),
        ("device", "iops = nan", "finite"),
        ("device", "bandwidth = '10Gb/s'", "could mean bits"),
        ("device", "background_iops = 9e6", "limited to 95%"),
        ("kernel", "read_ahead = 16384", "no unit"),
        ("postgres", "direct_io = on", "write \"on\""),
        ("postgres", "io_workers = [1, 2]", "[sweep]"),
        ("consumer", "tuple_bound = true", "needs a `limit`"),
        ("[policy]", "use = 'dubling'", "did you mean `doubling`?"),
        ("sweep", "seed = { from = 1, to = 1e12, step = 1 }", "limited to 500000 runs"),
        ("sweep", &format!("seed = {}1{}", "[".repeat(40), "]".repeat(40)), "nested over 16 deep"),
    ] {
        let folder = Folder::new();
        folder
            .write("s.toml", format!("format = 1\n[{section}]\n{line}\n"))
            .refuses("run s.toml", &["s.toml:3:", cause]);
    }
}

#[test]
fn a_mistake_on_the_command_line_is_refused_with_its_cause() {
    let folder = Folder::new();
    folder.refuses("run order", &["did you mean `orders`?"]);
    folder.refuses("run --set scan.max_batch=4", &["did you mean `max_batches`?"]);
    folder.refuses("run --set machine=gp3", &["ebs-gp3"]);
    folder.refuses("run --policy doubling --set policy.distance=4", &["distance"]);
    folder.refuses("run --shard 0/2", &["I from 1 to N"]);
    folder.refuses("review pg19 --max-regression 0.05", &["such as 5%"]);
    folder.refuses("capture orders_k --psql ./no-psql", &["cannot run ./no-psql"]);
}

#[test]
fn every_spelling_of_a_scenario_gives_the_same_result() {
    let scenario = |rows, latency, buffers, method, direct| {
        format!(
            "policy = ['pg19']\nworkload.rows = {rows}\ndevice.latency = '{latency}'\n\
             [postgres]\nshared_buffers = '{buffers}'\nio_method = '{method}'\ndirect_io = {direct}\n"
        )
    };
    let result = |bytes: &[u8]| Folder::new().write("s.toml", bytes).run("run s.toml --format json");
    let clean = scenario("100_000", "100us", "4GB", "io_uring", "true");
    for variant in [
        scenario("1e5", "100 µs", "4 GB", "IO_URING", "'on'").into_bytes(),
        scenario("'100000'", "0.1ms", "4GiB", "io-uring", "'ON'").into_bytes(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf16(&clean),
    ] {
        assert_eq!(result(&variant), result(clean.as_bytes()));
    }
}

#[test]
fn limits_are_enforced_before_memory_is_taken() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("-s workload.layout=shuffle -s workload.rows=2e9", "limited to 50000000 rows"),
        ("-s workload.rows=1e9 -s workload.items_per_leaf=1e9", "a batch is limited"),
        ("-p clairvoyant -s workload.rows=1e9", "limited to 100000000 entries"),
        ("-s repeats=400000", "over the limit of 500000"),
        ("-s consumer.queries=1e8 -s consumer.rescans=1e8", "a run is limited"),
        ("/dev/zero", "over the limit of 4MB"),
        ("-s workload.path=/dev/zero", "bytes long"),
    ] {
        let output = folder.shell(&format!("ulimit -v 2000000; prefetchsim run -j2 {arguments}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        crate::support::assert_has(&crate::support::errors(&output), &[cause]);
    }
}

#[test]
fn the_clock_does_not_overflow() {
    let line = "run -p off -s workload.rows=1e11 -s workload.rows_per_page=1e6 -s workload.items_per_leaf=1e7 -s cpu.per_tuple=60s";
    Folder::new().refuses(line, &["years of simulated time"]);
}

#[test]
fn an_empty_scenario_or_script_does_not_pass_for_the_defaults() {
    let folder = Folder::new();
    for text in ["", "\u{feff}\r\n", "# seed = 2\n"] {
        folder.write("s.toml", text).refuses("run s.toml", &["s.toml: the scenario is empty"]);
    }
    folder.write("idea.rhai", "// To do.\n").refuses("review idea.rhai", &["idea.rhai: the script is empty"]);
}

#[test]
fn a_duration_cannot_be_scaled_past_its_limit() {
    let folder = Folder::new();
    for (duration, scale) in [
        ("device.latency=40s", "latency"),
        ("device.per_block=40s", "latency"),
        ("'device.latency={distribution=\"log-normal\", mean=\"40s\"}'", "latency"),
        ("cpu.per_query=40s", "cpu"),
    ] {
        let line = format!("run -p off -s consumer.limit=1 -s {duration} -s scale.{scale}");
        folder.refuses(&format!("{line}=2"), &["80s", "over the limit of 60 s"]);
        folder.run(&format!("{line}=1.4"));
    }
}
