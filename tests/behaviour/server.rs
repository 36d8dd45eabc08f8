//! `capture` against a real PostgreSQL 18.

use serde_json::Value as Json;

use crate::support::cluster::Cluster;
use crate::support::{Folder, assert_has, assert_near, errors, number, succeed};

fn capture(cluster: &Cluster, folder: &Folder, arguments: &str) -> Json {
    let line = format!("capture {arguments} --out captured --overwrite --format json");
    serde_json::from_str(&succeed(cluster.connect(&mut folder.command(&line)))).unwrap()
}

fn hits_and_reads(folder: &Folder, sets: &str) -> [f64; 2] {
    let m = &folder.json(&format!("run captured/scenario.toml --policy off {sets}"))["runs"][0]["metrics"];
    let sum = |heap: &str, index: &str| number(&m[heap]) + number(&m[index]);
    [sum("heap_hits", "index_hits"), sum("heap_blocks_read", "index_blocks_read")]
}

/// The first run fills the session's catalog caches, whose pages EXPLAIN would otherwise count.
fn explain(cluster: &Cluster, prepare: &str, query: &str) -> [f64; 2] {
    let planner = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off";
    let explain = format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}");
    let output = cluster.sql(&[planner, &explain, prepare, "SELECT 'plan:'", &explain]);
    let plan: Json = serde_json::from_str(output.split_once("plan:").unwrap().1).unwrap();
    ["Shared Hit Blocks", "Shared Read Blocks"].map(|key| number(&plan[0]["Plan"][key]))
}

fn evict(table: &str) -> String {
    format!("SELECT pg_buffercache_evict_relation('{table}'), pg_buffercache_evict_relation('{table}_k')")
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_capture_predicts_the_servers_hits_and_reads_cold_and_half_warm() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    cluster.sql(&[
        "CREATE TABLE accounts AS SELECT md5((n % 9000)::text) AS k, repeat('x', 200) FROM generate_series(1, 60000) n",
        "CREATE INDEX accounts_k ON accounts (k)",
        "VACUUM (ANALYZE, FREEZE) accounts",
    ]);
    for table in ["orders", "accounts"] {
        let warm = |relation: String| {
            format!(
                "SELECT count(pg_prewarm('{relation}', 'buffer', 'main', b, b))
                 FROM generate_series(0, pg_relation_size('{relation}') / 8192 - 1, 2) b"
            )
        };
        let half_warm = [evict(table), warm(table.into()), warm(format!("{table}_k"))].join(";");
        let reads = [evict(table), half_warm].map(|prepare| {
            cluster.sql(&[&prepare]);
            assert_eq!(capture(&cluster, &folder, &format!("{table}_k"))["lost"], Json::Array(Vec::new()));
            let real = explain(&cluster, &prepare, &format!("SELECT * FROM {table} ORDER BY k"));
            assert_eq!(hits_and_reads(&folder, ""), real, "{table} after {prepare}");
            real[1]
        });
        assert!((0.45..0.55).contains(&(reads[1] / reads[0])), "{reads:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_capture_takes_ranges_odd_names_and_what_its_rights_allow() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    cluster.sql(&[&evict("orders")]);
    assert_eq!(capture(&cluster, &folder, "orders_k --from 1000 --to 8999")["entries"], 8000);
    let real = explain(&cluster, &evict("orders"), "SELECT * FROM orders WHERE k BETWEEN 1000 AND 8999");
    assert_eq!(hits_and_reads(&folder, ""), real);
    let index_only = folder.json("run captured/scenario.toml --policy off --set consumer.all_visible=trace");
    assert_eq!(index_only["runs"][0]["metrics"]["heap_blocks_read"], 0);
    assert_eq!(capture(&cluster, &folder, "ORDERS_K --limit 500")["entries"], 500);

    cluster.sql(&[
        "CREATE TABLE dups WITH (fillfactor = 30) AS SELECT n % 100 AS k, 0 AS v FROM generate_series(1, 20000) n",
        "CREATE INDEX dups_k ON dups (k)",
        "UPDATE dups SET v = 1 WHERE k = 7",
    ]);
    for (range, entries) in [("--from 5 --to 5", 200), ("--from 7 --to 7", 200), ("--to 7", 1600), ("--from 80", 4000)]
    {
        let found = capture(&cluster, &folder, &format!("dups_k {range}"));
        assert_eq!((&found["entries"], &found["lost"]), (&entries.into(), &Json::Array(Vec::new())), "{range}");
    }

    cluster.sql(&[
        r#"CREATE SCHEMA "My Schema"; CREATE TABLE "My Schema"."a;b" AS SELECT n::text AS "K y" FROM generate_series(1, 900) n"#,
        r#"CREATE INDEX "it's ""odd""; \x" ON "My Schema"."a;b" ("K y" DESC)"#,
        "CREATE ROLE reader LOGIN; GRANT SELECT ON orders TO reader",
    ]);
    let odd = shlex::try_quote(r#"My Schema.it's "odd"; \x"#).unwrap();
    assert_eq!(capture(&cluster, &folder, &format!("{odd} --from \"8'\" --to 9"))["entries"], 111);
    folder.run("run captured/scenario.toml");

    capture(&cluster, &folder, "orders_k");
    let heap_reads = || {
        folder.json("run captured/scenario.toml -p off -s cache.heap=cold")["runs"][0]["metrics"]["heap_reads"].clone()
    };
    let with_leaves = heap_reads();
    let uri = format!("postgresql://reader:hunter2@/postgres?host={}", cluster.socket());
    let lost = capture(&cluster, &folder, &format!("orders_k --dbname '{uri}'"))["lost"].to_string();
    assert_has(&lost, &["which pages are cached", "plain ctid order"]);
    assert_eq!(heap_reads(), with_leaves);
    assert!(folder.list("captured").iter().all(|file| !folder.read(&format!("captured/{file}")).contains("hunter2")));

    cluster.sql(&["DROP EXTENSION pageinspect"]);
    assert_has(&capture(&cluster, &folder, "orders_k")["lost"].to_string(), &["pageinspect is not installed"]);
    assert_eq!(cluster.sql(&["SELECT count(*) FROM pg_extension WHERE extname = 'pageinspect'"]).trim(), "0");
    let missing = cluster.connect(&mut folder.command("capture nothing --out other")).output().unwrap();
    assert_eq!(missing.status.code(), Some(2));
    assert_has(&errors(&missing), &["there is no index `nothing`"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_query_s_scan_is_captured_and_predicts_its_reads() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    for (planner, query, kind) in [
        ("seqscan=off -c enable_bitmapscan=off", "SELECT * FROM orders o WHERE k BETWEEN 1000 AND 8999", "index"),
        (
            "seqscan=off -c enable_bitmapscan=off",
            "SELECT * FROM orders ORDER BY k DESC LIMIT 2000 OFFSET 100;",
            "index",
        ),
        ("seqscan=off -c enable_indexscan=off", "SELECT * FROM orders WHERE k < 9000", "bitmap"),
        ("indexscan=off -c enable_bitmapscan=off", "SELECT count(*) FROM orders WHERE k % 3 = 0", "sequential"),
    ] {
        cluster.sql(&[&evict("orders")]);
        let mut command = folder.command(&format!("capture --query '{query}' --analyze --out captured --overwrite"));
        succeed(cluster.connect(&mut command).env("PGOPTIONS", format!("-c enable_{planner}")));
        let results = folder.json("run captured/scenario.toml");
        let (scenario, m) = (&results["scenario"], &results["runs"][0]["metrics"]);
        assert_eq!(
            (&scenario["scan"]["kind"], scenario["workload"]["direction"] == "backward"),
            (&kind.into(), query.contains("DESC"))
        );
        assert_near(
            number(&m["heap_blocks_read"]) + number(&m["index_blocks_read"]),
            number(&scenario["measured"]["blocks_read"]),
            0.02,
        );
        assert_has(&folder.run("run captured/scenario.toml"), &["Measured on the server", "Predicted for"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn any_plan_is_captured_with_what_it_leaves_out() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    cluster.sql(&[
        "CREATE TABLE items AS SELECT n % 30000 AS k, ARRAY[n % 500] AS tags, point(n % 311, n % 977) AS place,
             repeat('x', 300) FROM generate_series(1, 120000) n ORDER BY hashint4(n)",
        "CREATE INDEX items_k ON items (k); CREATE INDEX ON items USING gin (tags); CREATE INDEX ON items USING gist (place)",
        "CREATE TABLE letters (k int PRIMARY KEY, body text); ALTER TABLE letters ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO letters SELECT n, repeat('x', 9000) FROM generate_series(1, 900) n",
        "VACUUM (ANALYZE, FREEZE)",
    ]);
    let join = "SELECT o.note, i.repeat FROM orders o JOIN items i USING (k) WHERE o.k < 100";
    let lateral = "SELECT * FROM orders o, LATERAL (SELECT * FROM items WHERE k >= o.k * 99 ORDER BY k LIMIT 3) i WHERE o.k < 200";
    for (query, flags, index, left_out) in [
        (join, "", "items_k", "the rest of the plan"),
        (join, "--scan o", "orders_k", "Scan on items"),
        (lateral, "", "items_k", "Random ones stand in"),
        ("SELECT (SELECT max(repeat) FROM items WHERE k = o.k) FROM orders o WHERE k < 100", "", "items_k", "orders"),
        ("SELECT k, max(repeat) FROM items GROUP BY k ORDER BY k LIMIT 20", "", "items_k", ""),
        ("SELECT * FROM items WHERE tags && ARRAY[1, 2]", "", "items", "no single B-tree"),
        ("SELECT * FROM items WHERE k < 50 OR tags @> ARRAY[1]", "", "items", "no single B-tree"),
        ("SELECT * FROM items ORDER BY place <-> point(9, 9) LIMIT 500", "", "items", "no single B-tree"),
        ("SELECT md5(body) FROM letters", "", "letters", "of TOAST"),
    ] {
        cluster.sql(&["SELECT pg_buffercache_evict_all()"]);
        let mut command =
            folder.command(&format!("capture --query '{query}' {flags} --analyze -o captured --overwrite -f json"));
        let planner = "-c enable_hashjoin=off -c enable_mergejoin=off -c enable_hashagg=off -c random_page_cost=1.1";
        let found: Json =
            serde_json::from_str(&succeed(cluster.connect(&mut command).env("PGOPTIONS", planner))).unwrap();
        assert!(found["index"].as_str().unwrap().ends_with(index), "{query}: {found}");
        assert_has(&found["left_out"].to_string(), &[left_out]);
        let (predicted, scenario) =
            (hits_and_reads(&folder, "")[1], folder.json("run captured/scenario.toml")["scenario"].take());
        // Random keys touch more leaves than a join's ascending ones, and the other indexes' pages are left out.
        let measured = number(&scenario["measured"]["blocks_read"]);
        assert!((predicted - measured).abs() <= 10.0 + 0.25 * measured, "{query}: {predicted} against {measured}");
    }
    // Without running it, the planner's figures stand in.
    for query in [
        join,
        lateral,
        "UPDATE items SET k = 0 WHERE k < 9",
        "WITH c AS MATERIALIZED (SELECT * FROM items) SELECT * FROM c",
    ] {
        assert_has(&capture(&cluster, &folder, &format!("--query '{query}'"))["index"].to_string(), &["items"]);
        folder.run("run captured/scenario.toml");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_prefetched_scan_is_not_taken_for_one_in_the_kernel_s_cache() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    cluster.sql(&[&evict("orders")]);
    capture(&cluster, &folder, "--query 'SELECT count(note) FROM orders' --analyze");
    assert_has(&folder.read("captured/scenario.toml"), &["misses = \"device\""]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_query_runs_only_when_asked_and_never_writes() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    let failing = "SELECT 1 / (k - k) FROM orders";
    assert_eq!(capture(&cluster, &folder, &format!("--query '{failing}'"))["entries"], 30_000);
    cluster.sql(&["CREATE SEQUENCE counter", "ALTER TABLESPACE pg_default SET (effective_io_concurrency = 7)"]);
    for (arguments, cause) in [
        (format!("'{failing}' --analyze"), "division by zero"),
        ("\"SELECT nextval('counter') FROM orders\" --analyze".into(), "read-only"),
        ("'SELECT * FROM orders; SELECT 1 / 0'".into(), "one statement"),
        ("'DELETE FROM orders' --analyze".into(), "read-only"),
        ("'SELECT * FROM orders a JOIN orders b USING (k)' --scan c".into(), "no scan of `c`"),
    ] {
        let output =
            cluster.connect(&mut folder.command(&format!("capture --out other --query {arguments}"))).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_has(&errors(&output), &[cause]);
    }
    capture(&cluster, &folder, "--query 'SELECT * FROM orders WHERE k < 10'");
    assert_has(&folder.read("captured/scenario.toml"), &["effective_io_concurrency = 7"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn the_sql_of_a_review_s_case_builds_it() {
    let (cluster, folder) = (Cluster::start(), Folder::new());
    let workload = "{ layout = 'miss-pattern', period = 4, rows = 21_000, rows_per_page = 21 }";
    let suite = format!("[[group]]\nname = 'g'\nquestion = 3\nworkload = {workload}\ncache.index = 'cached'");
    folder.write("suite.toml", suite).run("review off --suite suite.toml --hunt-cases 0 --out review");
    let script = "prefetchsim measure review/loss-1.toml --sql | psql -q";
    let plan = succeed(cluster.connect(&mut folder.shell(script)));
    assert_has(&plan, &["Index Scan using prefetch_case_k", "rows=21000.00", "read=250"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_captured_statement_leaves_nothing_behind() {
    let (cluster, folder) = (Cluster::with_orders(), Folder::new());
    // A read-only transaction lets EXPLAIN ANALYZE run this.
    capture(&cluster, &folder, "--analyze --query 'CREATE TABLE copied AS SELECT * FROM orders WHERE k < 50'");
    assert_eq!(cluster.sql(&["SELECT count(to_regclass('copied'))"]).trim(), "0");
}
