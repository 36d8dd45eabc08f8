//! An installed server as a policy: its results, the user's statements, its faults, and what is left of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value as Json;

use crate::support::cluster::programs;
use crate::support::processes::{processes, signal, wait_for};
use crate::support::{Folder, assert_has, assert_near, errors, number, path, succeed};

/// 500 pages, with a row on each.
const TABLE: &str = "\
CREATE TABLE t (k int, pad text STORAGE PLAIN);
INSERT INTO t SELECT k, repeat('x', 5000) FROM generate_series(1, 500) k;
VACUUM (FREEZE, ANALYZE) t;
";
const RANDOM_SCAN: &str = "-s workload.layout=random -s workload.rows=2000 -s workload.rows_per_page=1";

fn folder_with(statement: &str) -> Folder {
    let folder = Folder::new();
    folder.write("tables.sql", TABLE).write("timed.sql", statement);
    folder
}

fn run_statement() -> String {
    format!("run -p '{}' --setup tables.sql --statement timed.sql", programs())
}

fn metrics(results: &Json) -> Vec<&Json> {
    results["runs"].as_array().unwrap().iter().map(|run| &run["metrics"]).collect()
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn our_c_compiles_without_warnings() {
    let folder_of = |option| succeed(Command::new(format!("{}/pg_config", programs())).arg(option)).trim().to_owned();
    let (folder, sources) = (Folder::new(), fs::read_dir(path("src/native/forward")).unwrap());
    let hooks = "#define HOOKS REPORTS(report, \"a fault\") IGNORED(other)\n#define HAS_ADDRESS_SANITIZER";
    folder.write("xlocale.h", "").write("tree.h", format!("#define MAX_SCANS 8\n#define SETTINGS\n{hooks}"));
    let mut cc = Command::new("cc");
    cc.args("-Wall -Wextra -Werror -O2 -D_GNU_SOURCE -U_FORTIFY_SOURCE -c -idirafter .".split(' '));
    cc.args(["-isystem", &folder_of("--includedir-server"), "-idirafter", &folder_of("--includedir")]);
    cc.args(sources.map(|entry| entry.unwrap().path()).filter(|file| file.extension().is_some_and(|kind| kind == "c")));
    assert_eq!(succeed(cc.arg(path("src/native/stand_in/stand_in.c")).current_dir(folder.root())), "");
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn runs_give_the_same_bytes_beside_a_busy_loop_on_every_core() {
    let folder = Folder::new();
    let sweep =
        "-s 'sweep.postgres.io_method=[\"worker\", \"io_uring\", \"sync\"]' -s 'sweep.scan.parallel_workers=[0, 2]'";
    let line = format!("run -p '{}' {RANDOM_SCAN} -s scan.kind=bitmap -s cpu.cores=2 {sweep} -f json", programs());
    let (first, is_done) = (folder.run(&line), AtomicBool::new(false));
    let others = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let outputs = [1, 2, 3, 4].map(|jobs| folder.command(&format!("{line} -j {jobs}")).output());
        is_done.store(true, Ordering::Relaxed);
        outputs
    });
    for other in others {
        assert_eq!(String::from_utf8(other.unwrap().stdout).unwrap(), first);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_statement_s_time_is_that_of_its_reads_and_sleeps() {
    let folder = folder_with("SELECT count(*) FROM t;\nSELECT pg_sleep(100);");
    let disk = "-s device.latency=100ms -s device.sequential_latency=100ms -s postgres.direct_io=on";
    let results =
        folder.json(&format!("{} {disk} -s postgres.io_method=sync -s postgres.io_combine_limit=1", run_statement()));
    let [m] = metrics(&results)[..] else { panic!("one run") };
    assert_eq!((&m["heap_blocks_read"], &m["device_reads"], &m["rows"]), (&500.into(), &500.into(), &500.into()));
    assert_near(number(&m["heap_wait_ms"]), 50_000.0, 0.001);
    assert_near(number(&m["elapsed_ms"]), 150_000.0, 0.001);
    assert_eq!(m["resets"], Json::Null);
    assert_has(&m["server"]["plan"].to_string(), &["Seq Scan on t"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn each_run_starts_from_the_same_data_and_its_writes_are_shown() {
    // A second run on the same data would divide by zero.
    let folder = folder_with("SELECT 1 / count(*) FROM t;\nDELETE FROM t;\nVACUUM t;\nCHECKPOINT;");
    let line = format!("{} -s 'sweep.machine=[\"nvme\", \"hdd\"]' -o out", run_statement());
    let printed = folder.run(&line);
    assert_has(&printed, &["Counted but not timed", "blocks of WAL written"]);
    assert_eq!(folder.run(&line), printed);
    assert_has(&folder.run("merge out"), &["Counted but not timed"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_setting_of_the_server_is_a_parameter() {
    let line = format!("run -p '{}' --statement analyze -s machine=ebs-io2 -s postgres.io_method=io_uring", programs());
    let results = Folder::new().json(&format!("{line} -s 'sweep.policy.maintenance_io_concurrency=[1, 16]'"));
    let [alone, many] = metrics(&results)[..] else { panic!("two runs") };
    assert!(number(&alone["elapsed_ms"]) > 5.0 * number(&many["elapsed_ms"]));
    for (set, cause) in [
        ("policy.listen_addresses=localhost", "cannot be changed"),
        ("policy.start=never", "has no setting `start`"),
        ("policy.work_men=64", "did you mean `work_mem`"),
        ("policy.io_method=sync", "set `postgres.io_method`"),
        ("postgres.work_mem=64", "set `policy.work_mem`"),
        ("policy.work_mem=1", "it does not start: 1 kB is outside the valid range"),
    ] {
        Folder::new().refuses(&format!("{line} -s {set}"), &[cause]);
    }
    let overruled = format!("{} -s postgres.effective_io_concurrency=64", run_statement());
    let output = folder_with("SET effective_io_concurrency = 0; SELECT 1").command(&overruled).output().unwrap();
    assert_has(&errors(&output), &["the SQL names `effective_io_concurrency`"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn the_plan_that_is_shown_is_the_one_that_ran() {
    let statement =
        "CREATE INDEX ON t (k); BEGIN; SET LOCAL enable_indexscan = off; SELECT pad FROM t WHERE k = 5; COMMIT";
    let results = folder_with(statement).json(&run_statement());
    assert_has(&metrics(&results)[0]["server"]["plan"][0].to_string(), &["Bitmap Heap Scan on t"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_dump_s_tables_are_read_from_the_disk_wherever_they_lie_and_its_edits_are_seen() {
    let folder = folder_with("SELECT count(*), length(lo_get(7)) FROM t");
    let setup =
        "SET allow_in_place_tablespaces = on; CREATE TABLESPACE here LOCATION ''; SET default_tablespace = here;
        \\i more.sql
        ALTER TABLE t OWNER TO postgres;
        SELECT lo_from_bytea(7, string_agg(sha512(k::text::bytea), '')) FROM generate_series(1, 12800) k;";
    folder.write("tables.sql", setup);
    let line = format!("{} -s 'sweep.seed=[1, 2]' -o out --overwrite", run_statement());
    let blocks_read = |pages: &str| {
        let results = folder.write("more.sql", TABLE.replace("1, 500", pages)).json(&line);
        number(&metrics(&results)[0]["heap_blocks_read"])
    };
    // The large object has 800 kB.
    let (many, few) = (blocks_read("1, 500"), blocks_read("1, 100"));
    assert!(many - few == 400.0 && few >= 200.0, "{many} and {few}");
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_saved_case_of_a_statement_runs_only_with_that_statement() {
    let (folder, server) = (folder_with("ANALYZE t"), programs());
    let sql = "--setup tables.sql --statement timed.sql";
    folder.write("one.toml", "[[group]]\nname = 'cold'\npostgres = { direct_io = true, io_combine_limit = 1 }");
    let change = "-s policy.maintenance_io_concurrency=0";
    folder.run(&format!("review '{server}' -b '{server}' {change} {sql} --suite one.toml --hunt-cases 0 -o out"));
    folder.refuses(&format!("run out/loss-1.toml -p '{server}'"), &["use --statement"]);
    assert_has(&folder.run(&format!("run out/loss-1.toml -p '{server}' {sql}")), &["statement timed.sql"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_review_finds_a_change_in_the_statements_that_it_touches_and_in_no_others() {
    let (folder, server) = (Folder::new(), programs());
    let names = "'vacuum-heap', 'vacuum-btree', 'vacuum-hash', 'vacuum-gin', 'vacuum-gist', 'vacuum-spgist', \
        'vacuum-gin-cleanup', 'vacuum-brin', 'analyze', 'create-index', 'hash-join', 'toast', 'temporary-table'";
    folder.write("suite.toml", format!("[[group]]\nname = 'all'\nsweep.statement = [{names}]"));
    let change = "-s policy.maintenance_io_concurrency=0 -s machine=ebs-io2 -s postgres.direct_io=on";
    let review =
        folder.json(&format!("review '{server}' -b '{server}' {change} --suite suite.toml --hunt-cases 0 -o out"));
    let ratio = |statement: &str| {
        let is_named = |case: &&Json| case["case"].as_str().unwrap().contains(statement);
        number(&review["cases"].as_array().unwrap().iter().find(is_named).unwrap()["vs_baseline"])
    };
    assert_eq!(review["verdict"], "worse");
    assert!(["vacuum-heap", "vacuum-btree", "analyze"].map(ratio).iter().all(|ratio| *ratio > 1.5));
    assert_eq!(["hash-join", "toast", "temporary-table"].map(ratio), [1.0; 3]);
    assert!(folder.read("out/review.txt").lines().count() <= 80);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_review_says_when_plans_differ_and_gives_no_verdict_where_writes_do() {
    let (folder, server) = (folder_with("SELECT * FROM t ORDER BY pad, k OFFSET 500"), programs());
    let review = format!("review '{server}' -b '{server}' --setup tables.sql --statement timed.sql --hunt-cases 0");
    folder.write("one.toml", "[[group]]\nname = 'cold'");
    let spilled = folder.json(&format!("{review} --suite one.toml -s policy.work_mem=64"));
    assert_eq!((&spilled["verdict"], &spilled["cases"][0]["unjudged"]), (&"untested".into(), &true.into()));
    let printed = folder.run(&format!("{review} --suite one.toml -s policy.debug_parallel_query=on"));
    assert_has(&printed, &["plans differ", "Gather"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn bad_sql_and_calls_that_are_not_simulated_are_refused_by_name() {
    let line = run_statement();
    folder_with("SELECT 1;\nSELECT * FROM missing;").refuses(&line, &["timed.sql", "2", "\"missing\" does not exist"]);
    folder_with("COPY t TO PROGRAM 'true'").refuses(&line, &["it calls popen", "does not simulate"]);
    folder_with("SELECT 1").write("tables.sql", "\nCREATE TABEL t ();").refuses(&line, &["tables.sql", "2", "TABEL"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_crash_a_hang_and_a_run_that_does_not_repeat_are_reported() {
    let (line, again) = (run_statement(), "to see it again: prefetchsim run");
    let crash = "CREATE FUNCTION crash(int8) RETURNS int AS 'textlen' LANGUAGE internal;\nSELECT crash(8);";
    folder_with(crash).refuses(&line, &["has crashed", "terminated by signal 11", "SELECT crash(8)", again]);

    let endless = folder_with("DO 'BEGIN LOOP END LOOP; END'");
    let output = endless.command(&line).env("PREFETCHSIM_SERVER_SECONDS", "3").output().unwrap();
    assert_has(&errors(&output), &["it seems to hang", "its log ends", again]);

    let by_chance = "SELECT pg_sleep(abs(hashtext(gen_random_uuid()::text)) / 1e7)";
    folder_with(by_chance).refuses(&line, &["does not repeat", again]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn only_the_user_can_reach_a_server_and_nothing_is_left_whatever_is_killed() {
    let folder = folder_with("DO 'BEGIN LOOP END LOOP; END'");
    fs::set_permissions(folder.root(), PermissionsExt::from_mode(0o755)).unwrap();
    for (name, is_for_postmaster) in [("INT", false), ("KILL", false), ("KILL", true)] {
        let mut shell = folder.shell(&format!("umask 0; exec prefetchsim {}", run_statement()));
        shell.env("TMPDIR", folder.root()).env("PREFETCHSIM_SERVER_SECONDS", "10");
        let command = shell.stderr(Stdio::piped()).spawn().unwrap();
        let children = |parent: &str, pattern: &str| processes(&["-P", parent, "-f", pattern]);
        let (postmaster, all) = wait_for(|| {
            let postmaster = children(&command.id().to_string(), "postgres -D").pop()?;
            children(&postmaster, " DO").pop()?;
            Some((postmaster.clone(), children(&postmaster, "")))
        });
        let data = fs::read_link(format!("/proc/{postmaster}/cwd")).unwrap();
        assert_eq!(data.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(data.join(".s.PGSQL.5432").metadata().unwrap().permissions().mode() & 0o077, 0);

        signal(name, &if is_for_postmaster { postmaster.clone() } else { command.id().to_string() });
        assert!(!command.wait_with_output().unwrap().status.success());
        // A process that has ended and not been waited for has no command line.
        let is_alive = |id: &String| fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
        wait_for(|| (!all.iter().chain([&postmaster]).any(is_alive) && !data.parent()?.exists()).then_some(()));
    }
}

#[test]
fn a_statement_needs_a_whole_server_and_only_the_command_line_can_name_one() {
    let folder = folder_with("SELECT 1");
    folder.refuses("run -p pg19 --statement analyze", &["only a whole server can run a statement"]);
    folder.refuses("review pg19 -b doubling --statement analyze", &["only whole servers can run a statement"]);
    folder.write("bin/postgres", "").write("sent.toml", "policy = './bin'");
    folder.refuses("run sent.toml", &["command line"]);
}
