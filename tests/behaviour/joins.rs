//! Nested loops and merge joins: what they read, what they accept, and how they are shown.

use prefetchsim::{Metrics, Simulator};

use crate::support::{Folder, assert_between, assert_has, assert_near, errors, scenario, simulate, utf16};

/// 50 outer rows, each on a page of its own.
const OUTER: &str = "workload = { layout = 'random', rows = 50, rows_per_page = 1 }\ncache.index = 'cached'\n";
const INNER: &str = "workload = { layout = 'random', rows = 100_000, rows_per_page = 1 }\ncache.index = 'cached'\n";

#[track_caller]
fn scans<const N: usize>(toml: &str) -> [Metrics; N] {
    let run = Simulator::new().run_toml(toml).unwrap_or_else(|error| panic!("{error}")).remove(0);
    Vec::from_iter(run.scans.into_iter().map(|scan| scan.metrics)).try_into().unwrap()
}

#[track_caller]
fn inner(policy: &str, join: &str) -> Metrics {
    let [_, inner] = scans(&format!("policy = '{policy}'\n{OUTER}[[join]]\n{INNER}{join}"));
    inner
}

#[test]
fn a_nested_loop_makes_a_stream_only_once_a_loop_reaches_its_fourth_block() {
    let short = inner("pg19", "probes = { entries = 100, taken = 3 }");
    assert_eq!((short.loops, short.rows, short.streams), (50, 150, 0));
    let longer = inner("pg19", "probes = { entries = 100, taken = 4 }");
    assert_eq!((longer.rows, longer.streams, longer.resets), (200, 1, 49));
    assert!(longer.wasted_heap_blocks > 200);
    assert_eq!(inner("pg19", "probes = { entries = 4 }").wasted_heap_blocks, 0);
}

#[test]
fn a_key_without_matches_costs_a_descent_and_no_heap_page() {
    for kind in ["index", "bitmap"] {
        let m = inner("pg19", &format!("scan.kind = '{kind}'\nprobes.entries = 0"));
        assert_eq!((m.rows, m.index_hits, m.heap_blocks_read), (0, 100, 0));
    }
}

#[test]
fn a_merge_join_reads_one_entry_past_its_matches_and_restores_for_a_repeated_key() {
    let unique = inner("pg19", "kind = 'merge'\nprobes = { entries = 3, gap = 2 }");
    assert_eq!((unique.rows, unique.loops, unique.resets), (50 * 5 + 1, 1, 0));
    let repeated = inner("pg19", "kind = 'merge'\nprobes = { entries = 10, repeats = 1 }");
    assert_eq!((repeated.rows, repeated.resets), (1 + 50 * 10, 49));
    let semi = inner("pg19", "kind = 'merge'\nskip_mark_restore = true\nprobes = { entries = 10, repeats = 1 }");
    assert_eq!((semi.rows, semi.resets), (1, 0));
}

#[test]
fn the_rows_that_pass_a_filter_or_a_join_are_the_next_join_s_outer_rows() {
    let [outer, first, second] = scans(&format!(
        "policy = 'pg19'\nconsumer = {{ filter = 0.25, limit = 10 }}\n{OUTER}
        [[join]]\nkind = 'merge'\nprobes.entries = 3\n{INNER}
        [[join]]\nprobes = {{ entries = 5, taken = 2 }}"
    ));
    assert_eq!((outer.rows, first.rows, second.loops, second.rows), (40, 31, 30, 60));
}

#[test]
fn rescans_are_a_nested_loop_whose_outer_side_takes_no_time() {
    let joined = inner("pg19", "probes = { entries = 200, taken = 10 }");
    let [alone] =
        simulate(&format!("policy = 'pg19'\n{INNER}scan.entries = 200\nconsumer = {{ rescans = 50, limit = 10 }}"));
    assert_eq!((alone.rows, alone.loops, alone.resets), (joined.rows, joined.loops, joined.resets));
    assert_near(alone.heap_blocks_read as f64, joined.heap_blocks_read as f64, 0.1);
}

#[test]
fn the_outer_stream_s_pins_leave_fewer_for_the_inner() {
    let with_outer = |heap: &str| {
        let [_, inner] = scans(&format!(
            "policy = 'pg19'\npostgres = {{ io_method = 'sync', shared_buffers = '64MB', effective_io_concurrency = 200 }}
            workload = {{ layout = 'random', rows = 2000, rows_per_page = 1 }}\ncache.heap = '{heap}'\nconsumer.limit = 30
            [[join]]\nprobes.entries = 100\n{INNER}"
        ));
        inner.mean_pinned
    };
    assert!(with_outer("cold") < 0.5 * with_outer("cached"));
}

#[test]
fn the_kernel_s_cache_can_hold_a_share_of_the_misses() {
    let device_reads = |misses: &str| {
        let keys = format!("cache.misses = {misses}\nconsumer.limit = 4000\nkernel.read_ahead = '0'");
        let [m] = simulate(&format!("policy = 'off'\n{INNER}{keys}"));
        // Without read-ahead the kernel reads each block as two pages.
        m.device_reads as f64 / 8000.0
    };
    assert_between(device_reads("0.75"), 0.2, 0.3);
    assert_eq!([device_reads("0"), device_reads("1")], [device_reads("'device'"), device_reads("'os'")]);
}

#[test]
fn a_loop_must_take_enough_rows_to_gain() {
    let speedup = |misses: &str, taken: u32| {
        let sets = [format!("join.cache.misses={misses}"), format!("join.probes.taken={taken}")];
        let [prefetching, _] = scenario("nested-loop", &[&sets[0], &sets[1]]);
        let [off, _] = scenario("nested-loop", &[&sets[0], &sets[1], "policy.start=never"]);
        off.elapsed_ms / prefetching.elapsed_ms
    };
    assert_near(speedup("device", 3), 1.0, 0.01);
    assert!(speedup("device", 5) < 1.0 && speedup("device", 128) > 1.5 && speedup("os", 5) < 0.7);
}

fn with_probes(bytes: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write(
        "join.toml",
        format!("policy = 'pg19'\nconsumer.limit = 3\n{OUTER}[[join]]\nprobes.path = 'p.csv'\n{INNER}"),
    );
    folder.write("p.csv", bytes);
    folder
}

#[test]
fn probes_give_the_same_run_however_they_were_saved() {
    let clean = "first,entries,taken\n5,20,7\n1000,0,0\n70,9,9\n";
    let runs = |bytes: &[u8]| with_probes(bytes).json("run join.toml")["runs"].take();
    let expected = runs(clean.as_bytes());
    assert_eq!(expected[0]["scans"][1]["metrics"]["rows"], 16);
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        utf16(&clean.replace(',', "\t")),
        b"# a remark\nTaken;Entries;First;\n7;20;5;\n\n0;0;1000;\n9;9;70;\n;;;".to_vec(),
        b",first,entries,taken\n0,5.0,20,7\n1,1000.0,0,0\n2,\"70\",9,9\n".to_vec(),
        b" first | entries | taken\n-------+---------+------\n 5 | 20 | 7\n 1000 | 0 | 0\n 70 | 9 | 9\n(3 rows)\n"
            .to_vec(),
    ] {
        assert_eq!(runs(&variant), expected, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn bad_probes_are_refused_at_their_line() {
    for (text, parts) in [
        ("5,20,7\n", ["p.csv", "no header"]),
        ("first,entries,takn\n5,20,7\n", ["line 1", "did you mean `taken`"]),
        ("first,entries,entries\n5,20,7\n", ["line 1", "two columns"]),
        ("first,entries,taken\n5,20,7\n6,20\n", ["line 3", "`taken` is empty"]),
        ("first,entries,taken\n5,2,7\n", ["line 2", "only 2 match"]),
        ("first,entries\n# a remark\n#N/A,2\n", ["line 3", "`first` cannot be `#N/A`"]),
        ("first;entries\n1.000;2\n", ["line 2", "plain digits"]),
        ("first,entries\n1,2\n99999,2\n", ["line 3", "100000 entries"]),
    ] {
        with_probes(text).refuses("run join.toml", &parts);
    }
    with_probes("first,entries\n9,2\n9,2\n10,1\n").refuses("run join.toml -s join.kind=merge", &["line 4", "follow"]);
}

#[test]
fn a_short_file_of_probes_stops_the_outer_scan_and_says_so() {
    let folder = with_probes("first,entries\n9,2\n");
    assert_has(&errors(&folder.command("run join.toml").output().unwrap()), &["only 1 outer row"]);
    assert_eq!(folder.json("run join.toml")["runs"][0]["scans"][0]["metrics"]["rows"], 1);
}

#[test]
fn a_join_that_cannot_be_is_refused() {
    for (sets, cause) in [
        ("-s join.kind=merge -s join.probes.keys=random", "ascending"),
        ("-s join.kind=merge -s join.scan.kind=bitmap", "must be an index scan"),
        ("-s join.scan.parallel_workers=2", "cannot be parallel"),
        ("-s join.probes.taken=0", "at least one"),
        ("-s 'join.probes.entries={distribution=\"uniform\",min=3,max=2}'", "above `max`"),
        ("-s join.cache.heap=os", "of the join's own"),
        ("-s workload.rows=1e9 -s join.probes.entries=1000", "limited to"),
    ] {
        Folder::new().refuses(&format!("run {sets}"), &[cause]);
    }
}

#[test]
fn every_format_shows_each_scan() {
    let folder = Folder::new();
    folder.write(
        "join.toml",
        format!("policy = 'pg19'\n{OUTER}[[join]]\nprobes = {{ entries = 99, taken = 6 }}\n{INNER}"),
    );
    let table = folder.run("run join.toml -o out --perfetto t.json");
    assert_has(&table, &["nested loop with random layout", "6 taken", "outer scan", "The inner scan takes"]);
    assert_has(&folder.run("run join.toml -f explain"), &["Nested Loop Buffers:", "(actual rows=6.00 loops=50)"]);
    assert_has(
        &folder.read("out/timeline.svg"),
        &["outer scan: look-ahead", "A typical loop of the inner scan, out of 50"],
    );
    assert_has(&folder.read("t.json"), &["distance, inner scan"]);
    let last_column = |line: &str| line.rsplit(',').next().unwrap().to_owned();
    assert_eq!(Vec::from_iter(folder.read("out/results.csv").lines().map(last_column)), ["scan", "0", "1", "2"]);
}

#[test]
fn a_script_learns_its_scan_and_what_a_reset_discarded() {
    let folder = Folder::new();
    let shown =
        "`${s.scan_kind} ${s.reset_reason} ${s.delivered_before_reset} ${s.discarded_blocks} ${s.discarded_reads}`";
    folder.write(
        "show.rhai",
        format!("const BASE = \"fixed\";\nfn initial_distance(s) {{ print({shown}); s.inherited }}"),
    );
    let printed = |sets: &str| {
        let policy = "'{use=\"show.rhai\", distance=8, start=\"immediately\"}'";
        let line = format!("run -f json -p {policy} -s workload.layout=random -s workload.rows_per_page=1 {sets}");
        errors(&folder.command(&line).output().unwrap())
    };
    assert_eq!(printed("-s consumer.limit=5 -s consumer.rescans=2"), "index  0 0 0\nindex rescan 5 8 7\n");
    assert_has(
        &printed("-s consumer.limit=9 -s consumer.restore_every=5 -s consumer.all_visible=0"),
        &["index-only restore 5"],
    );
    assert_has(
        &printed("-s scan.max_batches=1 -s policy.queue_full=reset -s consumer.limit=400"),
        &["queue-full 366 0 0"],
    );
    assert_has(&printed("-s scan.kind=bitmap"), &["bitmap"]);
}

#[test]
fn a_script_can_set_its_base_s_combining_distance() {
    let folder = Folder::new();
    let script = |base: &str, body: &str| format!("const BASE = \"{base}\";\nfn initial_distance(s) {{ {body} }}");
    folder.write("far.rhai", script("pg19", "16"));
    folder.write("wide.rhai", script("pg19", "s.combine_distance *= 100; s.combine_distance"));
    folder.write("old.rhai", script("doubling", "s.combine_distance"));
    let runs = &folder.json("run -p far.rhai -p wide.rhai -s workload.rows=4087")["runs"];
    // After three plain reads, 64 pages are left.
    assert_eq!([0, 1].map(|run| runs[run]["metrics"]["stream_reads"] == 4), [false, true]);
    folder.refuses("run -p old.rhai", &["has no combining distance"]);
}

#[test]
fn a_review_judges_equal_clients_by_the_last_to_end_and_uses_version_19_s_pool() {
    let folder = Folder::new();
    let case = "workload.layout = 'random'\nconsumer = { limit = 50, queries = 2 }\n\
        client = [{ count = 3, consumer = { limit = 50, queries = 2 } }]\n";
    folder.write("suite.toml", format!("[[group]]\nname = 'equal'\nquestion = 8\n{case}")).write("case.toml", case);
    let reviewed = |policies: &str| {
        folder.json(&format!("review {policies} --suite suite.toml --hunt-cases 0"))["cases"][0].take()
    };
    let (new, old) = (reviewed("pg19 --baseline doubling"), reviewed("2d+1 --baseline doubling"));
    let has_new_pool = |case: &serde_json::Value| case["command"].as_str().unwrap().contains("io_min_workers");
    assert!(has_new_pool(&new) && !has_new_pool(&old));
    let run =
        Simulator::new().run_toml(&format!("policy = 'pg19'\npostgres.io_min_workers = 2\n{case}")).unwrap().remove(0);
    let last = run.clients.iter().map(|client| client.metrics.elapsed_ms).fold(run.metrics.elapsed_ms, f64::max);
    assert_eq!(new["elapsed_ms"], last);
    assert_has(&folder.run("run case.toml -p pg19"), &["all 4 backends"]);
}
