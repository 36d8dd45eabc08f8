//! `measure` against a real PostgreSQL 18. No test depends on a time.

use rayon::prelude::*;
use serde_json::{Value as Json, json};

use crate::support::cluster::{Cluster, programs};
use crate::support::{Folder, assert_has, errors, number, path};

const TABLE: &str = "workload = { layout = 'random', rows = 20_000, rows_per_page = 10 }\n";
const INNER: &str = "[[join]]\nworkload = { layout = 'random', rows = 30_000, rows_per_page = 7 }\n";

fn measure(scenario: &str, flags: &str) -> Vec<Json> {
    let line = format!("measure case.toml --server '{}' --rounds 1 {flags}", programs());
    Folder::new().write("case.toml", scenario).json(&line)["runs"].as_array().unwrap().clone()
}

fn assert_blocks_are_predicted(scenarios: &[String]) {
    scenarios.par_iter().for_each(|scenario| {
        for run in measure(scenario, "") {
            for backend in run["clients"].as_array().into_iter().flatten().chain([&run]) {
                let (predicted, measured) = (&backend["predicted"], &backend["measured"]);
                assert!(number(&measured["heap_blocks_read"]) > 0.0, "{scenario}");
                for name in ["heap_blocks_read", "index_blocks_read", "rows"] {
                    let is_left_out = name == "rows" && measured[name].is_null();
                    assert!(is_left_out || predicted[name] == measured[name], "{name} in {scenario}\n{backend}");
                }
            }
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn each_kind_of_scan_reads_the_predicted_blocks() {
    let keys = [
        "consumer.limit = 900\nworkload.direction = 'backward'\ncache = { heap = 0.5, index = 0.5 }",
        "consumer = { limit = 50, filter = 0.1 }\nworkload.items_per_leaf = 100",
        "consumer = { queries = 20, limit = 10 }\ncache.heap = 'os'",
        "consumer = { all_visible = 0.8, limit = 3000 }",
        "scan = { kind = 'bitmap', entries = 700 }",
        "scan.kind = 'bitmap'\nconsumer.limit = 700\npostgres.io_method = 'sync'",
        "scan.kind = 'sequential'\nconsumer.limit = 3000\ncache.heap = 0.3\npostgres.io_method = 'sync'",
        "scan.kind = 'sequential'\nworkload.items_per_leaf = 200",
        "scan.parallel_workers = 2",
        "scan = { kind = 'bitmap', entries = 900, parallel_workers = 1 }",
        "scan = { kind = 'sequential', parallel_workers = 2 }",
        "consumer.limit = 300\n[[client]]\ncount = 2\nworkload = { layout = 'cyclic', rows = 9000, rows_per_page = 3 }",
    ];
    let table = "workload.layout = 'random'\nworkload.rows = 20_000\nworkload.rows_per_page = 10\n";
    assert_blocks_are_predicted(&keys.map(|keys| format!("{table}{keys}")));
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn each_kind_of_join_reads_the_predicted_blocks() {
    let uniform = "{ distribution = 'uniform', min = 0, max = 6 }";
    let joins = [
        "probes = { entries = 20, taken = 5 }".into(),
        format!("probes.entries = {uniform}\nconsumer.all_visible = 0.5"),
        "probes.entries = 8\nscan.kind = 'bitmap'".into(),
        "probes.entries = 3\n[[join]]\nprobes.entries = 2".into(),
        format!("kind = 'merge'\nprobes = {{ entries = {uniform}, repeats = 0.3, gap = 2 }}"),
        "kind = 'merge'\nskip_mark_restore = true\nprobes = { entries = 4, gap = 2 }".into(),
    ];
    let one_sided = ["rescans = 30, limit = 10", "restore_every = 40, restore_back = 5, stop_after = 600"];
    let joins = joins.map(|join: String| format!("{TABLE}consumer.limit = 90\n{INNER}{join}"));
    assert_blocks_are_predicted(
        &[&joins[..], &one_sided.map(|keys| format!("{TABLE}consumer = {{ {keys} }}"))].concat(),
    );
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn traces_and_tables_with_empty_pages_are_built_as_they_are() {
    let trace =
        |name: &str| format!("workload.path = '{}'\n", path(&format!("tests/data/queries/traces/{name}.csv.gz")));
    assert_blocks_are_predicted(&[
        trace("shipments") + "cache.heap = 'trace'\nconsumer.limit = 9000",
        trace("statuses") + "workload.heap_pages = 4000\nscan.kind = 'sequential'",
        trace("sessions") + "consumer.limit = 5000",
        "workload = { layout = 'miss-pattern', period = 4, rows = 21_000, rows_per_page = 21 }".into(),
        "workload.rows = 733".into(),
        "workload = { layout = 'random', rows = 9000, rows_per_page = 226 }\nconsumer.limit = 30".into(),
    ]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn policies_take_the_servers_in_order_at_each_point() {
    let scenario = format!("{TABLE}scan = {{ kind = 'bitmap' }}\nsweep.scan.entries = [40, 60]");
    let runs = measure(&scenario, &format!("--server '{}/.' -p doubling -p off -p 2d+1 --latency 200us", programs()));
    let seen = runs.iter().map(|run| (run["policy"].as_str().unwrap(), run["server"] == programs()));
    assert_eq!(Vec::from_iter(seen), [("doubling", true), ("off", true), ("2d+1", false)].repeat(2));
    assert_eq!(runs[5]["params"]["scan.entries"], 60);
    // No machine can be quicker than the delay allows.
    let plain = &runs[1]["measured"];
    assert!(number(&plain["elapsed_ms"]) >= 0.2 * number(&plain["heap_blocks_read"]), "{plain}");
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn what_a_server_cannot_do_is_refused_before_it_starts() {
    let (folder, server) = (Folder::new(), format!("measure --server '{}'", programs()));
    for (flags, parts) in [
        ("-p pg19", ["version 18", "needs the patch"]),
        ("-p doubling -p 2d+1 -s scan.kind=bitmap", ["`2d+1` has no server", "--server"]),
        ("-p clairvoyant", ["`clairvoyant`", "--policy"]),
        ("-s postgres.io_min_workers=2", ["version 19's worker pool", "io_workers"]),
        ("--latency 1ms -s postgres.io_method=io_uring", ["--latency", "io_uring"]),
        ("--latency 1ms -s cache.heap=os", ["--latency", "kernel's cache"]),
        ("-s client.count=100", ["102 connections", "max_connections"]),
        ("-s sweep.postgres.io_workers=[2,64]", ["at most 32", "io_workers"]),
        ("-s client.policy=2d+1", ["client", "`2d+1`"]),
        ("missing.toml", ["missing.toml", "No such file"]),
        ("--data missing", ["missing", "cannot make a folder"]),
    ] {
        folder.refuses(&format!("{server} {flags}"), &parts);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn the_printed_sql_runs_in_psql() {
    let (cluster, folder) = (Cluster::start(), Folder::new());
    folder.write("case.toml", format!("{TABLE}consumer.limit = 50\n{INNER}kind = 'merge'\ncache.index = 0.5"));
    folder.write("case.sql", folder.run("measure case.toml --sql"));
    let plan = cluster.sql(&[&format!("\\i {}", folder.path("case.sql").display())]);
    assert_has(&folder.run("measure case.toml --sql -p off"), &["enable_indexscan_prefetch"]);
    assert_has(&plan, &["Merge Left Join", "Index Scan using prefetch_case_2_k"]);
}

#[test]
fn what_cannot_be_built_is_refused_by_name() {
    let folder = Folder::new();
    for (sets, name) in [
        ("scan.max_batches=8", "`scan.max_batches`"),
        ("consumer.limit=5 consumer.tuple_bound=on", "`consumer.tuple_bound`"),
        ("workload.rows_per_page=300", "300 rows on a heap page"),
        ("workload.rows=2e8", "limited to 100000000 rows"),
        ("scan.parallel_workers=1 consumer.limit=5", "a parallel scan that stops early"),
        ("join.kind=merge", "a table that another scan uses too"),
        ("join.kind=merge join.workload.layout=random join.probes.entries=5 join.probes.taken=2", "only some"),
        ("cache.heap=cached postgres.shared_buffers=1MB", "`postgres.shared_buffers`"),
        ("sweep.seed=[1,2]", "one point"),
    ] {
        folder.refuses(&format!("measure --sql -s {}", sets.replace(' ', " -s ")), &[name]);
    }
    folder.refuses("measure --server .", &["lacks postgres", "pg_config --bindir"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn the_printed_sql_stops_at_an_error_and_touches_only_what_it_made() {
    let (cluster, folder) = (Cluster::start(), Folder::new());
    cluster.sql(&[
        "CREATE EXTENSION pg_prewarm; CREATE EXTENSION pg_buffercache",
        "CREATE ROLE plain LOGIN; REVOKE TEMP ON DATABASE postgres FROM public; GRANT ALL ON SCHEMA public TO plain",
        "SET ROLE plain; CREATE TABLE pages AS SELECT 1 AS k; CREATE TABLE prefetch_case AS SELECT 1 AS k, '' AS pad",
    ]);
    let script = folder.run("measure --sql -s workload.rows=500");
    // Where the text is pasted, psql goes on after an error.
    folder.write("case.sql", &script).write("pasted.sql", script.replace("ON_ERROR_STOP on", "ON_ERROR_STOP off"));
    let psql = |arguments: &str| cluster.connect(&mut folder.shell(&format!("psql -Xq {arguments}"))).output().unwrap();
    let count = |table: &str| cluster.sql(&[&format!("SELECT count(*) FROM {table}")]).trim().to_owned();

    psql("-U plain -f pasted.sql");
    let as_plain_user = psql("-U plain -f case.sql");
    assert_eq!((as_plain_user.status.code(), errors(&as_plain_user).matches("ERROR").count()), (Some(3), 1));
    assert!(psql("-f case.sql").status.success());
    assert_has(&errors(&psql("-f case.sql")), &["schema \"prefetchsim_case\" already exists"]);
    psql("-f pasted.sql");
    assert_eq!(["pages", "prefetch_case", "prefetchsim_case.prefetch_case"].map(count), ["1", "1", "500"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn what_is_measured_gives_the_scenario_s_answer_or_is_refused() {
    let (folder, line) = (Folder::new(), format!("measure --server '{}' --rounds 1", programs()));
    // The kernel would read ahead in this ordered table.
    let slowed = format!("{line} --latency 1ms -s workload.rows=2000");
    folder.refuses(&slowed, &["buffered I/O", "without --latency", "--set postgres.direct_io=true"]);
    assert_eq!(folder.json(&format!("{slowed} -s postgres.direct_io=true"))["runs"][0]["departures"], json!([]));
    let scattered = folder.json(&format!("{line} --latency 1ms -s workload.layout=random -s consumer.limit=20"));
    assert_has(&scattered["runs"][0]["departures"].to_string(), &["act as direct ones"]);
    let long_leaves =
        "-s workload.items_per_leaf=1300 -s cache.heap=cached -s cache.index=cold -s postgres.direct_io=on";
    folder.refuses(&format!("{line} {long_leaves}"), &["at most 366 entries", "items_per_leaf"]);
}

#[test]
fn a_mail_asks_for_a_slowed_disk_only_where_that_gives_the_case_s_ratio() {
    let mail = |keys: &str| {
        let suite = format!("[[group]]\nname = 'g'\nquestion = 2\ndevice.latency = '1ms'\n{keys}");
        Folder::new().write("s.toml", suite).run("review pg19 --baseline off --suite s.toml --hunt-cases 0 --out o")
    };
    assert_has(&mail("workload = { layout = 'random', rows = 3000 }\npostgres.direct_io = true"), &["--latency 1ms"]);
    for keys in ["workload.rows = 20000", "workload.layout = 'random'\npostgres.direct_io = true\ndevice.iops = 1200"] {
        let mail = mail(keys);
        assert!(mail.contains("prefetchsim measure") && !mail.contains("--latency"), "{mail}");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_disk_that_is_memory_is_refused() {
    let line = format!("measure --server '{}' --data /dev/shm --format json", programs());
    Folder::new().refuses(&line, &["/dev/shm: this is a tmpfs", "--data"]);
}
