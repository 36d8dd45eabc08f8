//! Builds and servers that count their basic blocks: what those cost, and which lines have run.

use serde_json::{Value as Json, json};

use crate::support::builds::{ONE_CASE, SOURCE, build, line_of, runs, simple};
use crate::support::cluster::programs;
use crate::support::{Folder, assert_between, assert_has, assert_near, errors, number, read, succeed};

const COUNTING: &str = "-fPIC -O2 -g -fsanitize-coverage=trace-pc";
const CACHED: &str = "[[group]]\nname = 'cached'\nquestion = 1\nworkload = { rows = 2000, rows_per_page = 1 }
    cache = { heap = 'cached', index = 'cached' }\nscan.kind = 'sequential'";

/// The stream with these lines at the end of its start.
fn at_begin(lines: &str) -> String {
    simple().replace("\treturn stream;", &format!("{lines}\n\treturn stream;"))
}

fn with_baseline(flags: &str) -> Folder {
    let folder = Folder::new();
    build(&folder, "base", &simple(), flags);
    folder.write("one.toml", ONE_CASE).write("cached.toml", CACHED);
    folder
}

fn review(folder: &Folder, tree: &str) -> Json {
    folder.json(&format!("review {tree} --baseline base --suite one.toml --hunt-cases 0"))
}

fn summary(review: &Json) -> &str {
    review["summary"].as_str().unwrap()
}

#[test]
fn the_cost_of_a_block_is_fitted_to_real_changes_and_predicts_others() {
    let stored = Folder::new().json("run -p off")["scenario"]["cpu"]["per_hundred_basic_blocks"].take();
    let cost = stored.as_str().unwrap().trim_end_matches("ns").parse::<f64>().unwrap() / 100.0;
    let recording = read("tests/data/timing/basic-blocks.csv");
    let errors = |role: &str| {
        let rows = recording.lines().map(|line| line.split(',').collect::<Vec<_>>()).filter(|row| row[1] == role);
        Vec::from_iter(rows.map(|row| cost * row[2].parse::<f64>().unwrap() / row[3].parse::<f64>().unwrap()))
    };
    let (fitted, held_out) = (errors("fitted"), errors("held out"));
    assert_eq!((fitted.len(), held_out.len()), (7, 3));
    assert_near(fitted.iter().product::<f64>(), 1.0, 0.1);
    held_out.into_iter().for_each(|error| assert_between(error, 0.5, 2.0));
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn an_idle_loop_costs_its_basic_blocks_if_both_builds_count_them() {
    let folder = with_baseline(COUNTING);
    let idle =
        simple().replace("misbehave(stream);", "misbehave(stream); for (volatile int step = 0; step < 1000; step++);");
    build(&folder, "idle", &idle, COUNTING);
    let table = "-s workload.rows=2000 -s workload.rows_per_page=1 -s cache.heap=cached -s scan.kind=sequential";
    let both = runs(&folder, &format!("{table} -p idle -p base -s cpu.per_hundred_basic_blocks=100ns"));
    let [slow, fast] = [0, 1].map(|n| number(&both[n]["metrics"]["elapsed_ms"]));
    assert_near(slow - fast, 2000.0 * 1000.0 * 1e-6, 0.01);
    let mail = folder.run("review idle --baseline base --suite cached.toml --hunt-cases 0");
    assert_has(&mail, &["Verdict: worse", "the work in the counted code", "ns more for each heap page"]);

    // Counts on one side alone would make a difference out of nothing.
    build(&folder, "uncounted", &simple(), "-fPIC -O2");
    for baseline in ["uncounted", "pg19"] {
        let against = |tree: &str| {
            folder.json(&format!("review {tree} --baseline {baseline} --suite cached.toml --hunt-cases 0"))
        };
        let one_sided = against("idle");
        assert_has(summary(&one_sided), &["CPU time was not compared"]);
        assert_eq!(one_sided["cases"][0]["vs_baseline"], against("uncounted")["cases"][0]["vs_baseline"]);
        assert_has(one_sided["cases"][0]["command"].as_str().unwrap(), &["cpu.per_hundred_basic_blocks=0"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_change_is_the_same_only_if_its_lines_have_run() {
    let folder = with_baseline(COUNTING);
    build(&folder, "harmless", &at_begin("\tblocks_of_process += flags;"), COUNTING);
    assert_has(summary(&review(&folder, "harmless")), &["Verdict: the same. Every changed line with code has run."]);

    let source = at_begin("\tif (stream->max_reads == 777)\n\t\tstream->distance = GetPinLimit();");
    build(&folder, "rare", &source, COUNTING);
    let (rare, line) = (review(&folder, "rare"), line_of(&source, "= GetPinLimit()"));
    let stretch = json!({ "file": SOURCE, "of": "policy", "first": line, "last": line, "function": "read_stream_begin_relation" });
    assert_eq!((&rare["verdict"], &rare["changed_lines"]["not_reached"]), (&json!("untested"), &json!([stretch])));
    assert_has(summary(&rare), &[&format!("ran in no timed case: read_stream.c:{line} in read_stream_begin_relation")]);
    let limited = "review rare --baseline base --suite one.toml --hunt-cases 0 --max-regression 50%";
    assert_eq!(folder.command(limited).output().unwrap().status.code(), Some(1));

    // The lines that a change removes, or makes dead, are the baseline's to run.
    build(&folder, "dead", &source.replace("stream->max_reads == 777", "false"), COUNTING);
    for tree in ["base", "dead"] {
        let mail = folder.run(&format!("review {tree} --baseline rare --suite one.toml --hunt-cases 0"));
        assert_has(&mail, &["Verdict: untested", &format!("the baseline's read_stream.c:{line}")]);
    }

    let folded =
        at_begin("\tint reads = stream->max_reads;\n\tif (reads == 777)\n\t\treads = 3;\n\tstream->max_reads = reads;");
    build(&folder, "folded", &folded, COUNTING);
    assert_has(
        summary(&review(&folder, "folded")),
        &["Verdict: untested", &format!("read_stream.c:{}", line_of(&folded, "reads = 3"))],
    );
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn without_coverage_a_change_that_no_case_shows_is_untested() {
    for (name, flags) in
        [("changed lines ran", "-fPIC -g"), ("without debug information", "-fPIC -fsanitize-coverage=trace-pc")]
    {
        let folder = with_baseline(flags);
        build(&folder, "changed", &at_begin("\tblocks_of_process += flags;"), flags);
        assert_has(
            summary(&review(&folder, "changed")),
            &["Verdict: untested", name, "-g -fsanitize-coverage=trace-pc"],
        );
        build(&folder, "remark", &at_begin("\t/* Done. */"), flags);
        assert_eq!(review(&folder, "remark")["verdict"], "same");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_change_to_other_kinds_of_stream_is_timed_and_a_hunt_names_what_it_has_not_reached() {
    let folder = with_baseline(COUNTING);
    build(&folder, "vacuum", &at_begin("\tif (flags & READ_STREAM_MAINTENANCE)\n\t\tstream->distance = 1;"), COUNTING);
    let hunted = folder.json("hunt vacuum --baseline base --cases 200");
    assert!(
        number(&hunted["ratio"]) > 2.0 && hunted["regions"][0]["needs"]["scan.stream_flags"].is_array(),
        "{hunted}"
    );
    let file = &hunted["coverage"][SOURCE];
    let is_unreached = |text: &str| {
        let line = line_of(&simple(), text) as f64;
        file["not_reached"]
            .as_array()
            .unwrap()
            .iter()
            .any(|own| (number(&own["first"])..=number(&own["last"])).contains(&line))
    };
    assert_eq!(["exit(0)", "WaitReadBuffers(", "GetAdditionalLocalPinLimit"].map(is_unreached), [true, false, false]);
}

/// A copy of the packaged server, with one more module that has been built in a tree of its own.
fn server_with_module(folder: &Folder, name: &str, body: &str) {
    let module = format!(
        "#include \"postgres.h\"\n#include \"fmgr.h\"\nPG_MODULE_MAGIC;\nPG_FUNCTION_INFO_V1(spin);
Datum spin(PG_FUNCTION_ARGS)\n{{\n{body}\n\tPG_RETURN_INT32(0);\n}}\n"
    );
    folder
        .write(&format!("{name}/{SOURCE}"), "")
        .write(&format!("{name}/contrib/spin/spin.c"), module)
        .write("xlocale.h", "");
    // The packaged server cannot be moved, so its pg_config is made to name the new folder of modules last.
    let (packaged, own) = (programs(), folder.path(&format!("{name}-installed")).display().to_string());
    folder.write(
        &format!("{own}/bin/pg_config"),
        format!("#!/bin/sh\n'{packaged}/pg_config' \"$@\" | sed '$c{own}/lib'"),
    );
    let script = format!(
        "chmod 755 . {own}/bin/pg_config; mkdir {own}/lib; ln -s '{packaged}'/../lib/* {own}/lib
         cp '{packaged}'/{{postgres,initdb,psql}} {own}/bin
         cc -w -shared {COUNTING} -D_GNU_SOURCE -I\"$('{packaged}/pg_config' --includedir-server)\" -idirafter . \
             {name}/contrib/spin/spin.c -o {own}/lib/spin.so"
    );
    succeed(&mut folder.shell(&script));
}

#[test]
#[ignore = "needs PostgreSQL 18 and a C compiler"]
fn a_whole_server_counts_its_blocks_names_its_unreached_lines_and_the_line_of_a_crash() {
    let folder = Folder::new();
    let idle = |steps: u32| format!("\tfor (volatile int step = 0; step < {steps}; step++);");
    let crash = |argument: u32| {
        format!("{}\n\tif (PG_GETARG_INT32(0) == {argument})\n\t\t*(volatile int *) 8 = 1;", idle(1_000_000))
    };
    for (name, body) in [("base", idle(1_000_000)), ("slow", idle(3_000_000)), ("rare", crash(7)), ("crash", crash(1))]
    {
        server_with_module(&folder, name, &body);
    }
    let own_modules =
        "SELECT set_config('dynamic_library_path', setting || '/../lib', false) FROM pg_config WHERE name = 'BINDIR';";
    folder.write("setup.sql", format!("{own_modules}\nCREATE FUNCTION spin(int) RETURNS int AS 'spin' LANGUAGE C;"));
    folder.write("spin.sql", format!("{own_modules}\nSELECT spin(1);"));
    folder.write("one.toml", "[[group]]\nname = 'only'");
    let line = |name: &str| {
        format!(
            "review {name}-installed --baseline base-installed --setup setup.sql --statement spin.sql --suite one.toml --hunt-cases 0"
        )
    };
    let slow = folder.json(&line("slow"));
    assert_eq!((&slow["verdict"], &slow["cpu_compared"]), (&json!("worse"), &json!(true)));
    assert_between(number(&slow["cases"][0]["vs_baseline"]), 2.5, 3.0);
    assert_has(&folder.run(&line("rare")), &["Verdict: untested", "ran in no timed case: spin.c:9 in spin"]);
    let crashed = errors(&folder.command(&format!("{} --out out", line("crash"))).output().unwrap());
    assert_has(
        &crashed,
        &["it was in spin at spin.c:9", "base-installed finishes this case", "ExecutorStart()", "fault-trace.json"],
    );
}
