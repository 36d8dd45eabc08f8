//! The faults of a build: how they are found, and what is then said about them.

use serde_json::Value as Json;

use crate::support::builds::{COLD, ONE_CASE, build, line_of, runs, simple, with_build};
use crate::support::{Folder, assert_has, errors, number, one_line};

/// The stream with this statement before each block.
fn doing(statement: &str) -> String {
    simple().replace("misbehave(stream);", statement)
}

fn failure(folder: &Folder, line: &str) -> String {
    let output = folder.command(line).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{line}: {}", errors(&output));
    errors(&output)
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn each_fault_of_its_code_is_named() {
    let folder = with_build();
    let faults = [
        "failed Assert(stream->first <= 5) at read_stream.c:",
        "block number 6 is one too many",
        "crashed with a segmentation fault",
        "made no request for 2 s; is it blocked, or in an endless loop?",
        "made 1000000 requests in one call",
        "crashed with a segmentation fault",
        "crashed with a segmentation fault",
        "with the per-buffer data of another block|was due",
        "before its read had ended",
        "leaked a pin on block",
        "released a buffer that it had not pinned",
        "ended before the scan had all its blocks",
        "tried to read past the end of the table",
        "forwarded a stale buffer",
        "entered batch mode twice|without leaving batch mode",
        "with the per-buffer data of another block",
        "called exit, which ends a process",
        "called sleep, which puts the backend to sleep",
        "made no request for 2 s",
    ];
    // With clients, the fault is on a coroutine's stack.
    for (fault, causes) in (1..).zip(faults) {
        let scan = "-s scan.kind=bitmap -s consumer.limit=50 -s postgres.direct_io=on";
        let line = format!("run {COLD} {scan} -p mine -s policy.fault={fault} -s client.count={}", fault % 2);
        let output = folder.command(&line).output().unwrap();
        let message = errors(&output);
        assert_eq!(output.status.code(), Some(2), "fault {fault}: {message}");
        assert!(message.contains("the read stream of mine "), "fault {fault}: {message}");
        assert!(causes.split('|').any(|cause| message.contains(cause)), "fault {fault}: {message}");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_fault_comes_with_a_command_that_shows_it_again() {
    let folder = with_build();
    folder.write("one.toml", format!("{ONE_CASE}\nconsumer.limit = 50"));
    for command in ["hunt", "review --suite one.toml", "tune --suite one.toml --param stream_distance=2..9"] {
        let message = errors(&folder.command(&format!("{command} -s policy.fault=10 -- mine")).output().unwrap());
        let (fault, again) =
            (message.lines().next().unwrap(), message.split("to see it again: ").nth(1).expect(&message));
        assert_has(fault, &["leaked a pin"]);
        assert_has(&errors(&folder.shell(again).output().unwrap()), &[fault]);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_hunt_finds_the_faults_that_need_odd_streams_or_settings() {
    let folder = with_build();
    assert_has(&folder.run("hunt mine --baseline mine --cases 3000"), &["found none in 3000 cases"]);
    let at_begin = |statement: &str| simple().replace("return stream;", &format!("{statement} return stream;"));
    let bugs = [
        (simple().replace("GetAccessStrategyPinLimit(strategy)", "PLACES"), "GetAccessStrategyPinLimit allows"),
        (simple().replace("RelationUsesLocalBuffers(rel)", "false"), "GetAdditionalLocalPinLimit allows"),
        (at_begin("if ((int16) (stream->max_reads * io_combine_limit) < 0) stream->distance = 0;"), "ended before"),
        (at_begin("if ((flags & READ_STREAM_FULL) && io_combine_limit == 3) stream->distance = 0;"), "\"full\""),
        (
            simple().replace("\t\treturn InvalidBuffer;", "return data ? InvalidBuffer : stream->places[0].buffer;"),
            "after its last block",
        ),
        (
            simple().replace("relpersistence, fork,", "relpersistence, MAIN_FORKNUM,"),
            "another forknum than it was given",
        ),
        (simple().replace("\tstream->has_ended = true;\n", ""), "asked for a block while it was being reset"),
        (
            simple().replace(
                "read_stream_reset(stream);\n\tpfree(stream);",
                "pfree(stream);\n\tread_stream_reset(stream);",
            ),
            "the read stream of",
        ),
    ];
    for (number, (source, cause)) in bugs.iter().enumerate() {
        build(&folder, &format!("bug{number}"), source, "-fPIC");
        assert_has(
            &failure(&folder, &format!("hunt bug{number} --baseline mine")),
            &[cause, "mine finishes this case"],
        );
    }
    // A fault that the baseline has too is not the change's.
    let shared =
        folder.write("one.toml", ONE_CASE).run("review bug0 --baseline bug0 --suite one.toml --hunt-cases 200");
    assert_has(&shared, &["Verdict: the same", "but the baseline fails there too"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_case_that_only_the_change_cannot_finish_is_its_fault() {
    let folder = with_build();
    folder.write(
        "one.toml",
        format!("{ONE_CASE}\npostgres = {{ shared_buffers = '256kB', effective_io_concurrency = 64 }}"),
    );
    let message = failure(&folder, "review mine --baseline pg19 --suite one.toml -s policy.stream_distance=63");
    assert_has(&message, &["mine cannot finish a case that pg19 finishes: no unpinned buffers", "StartReadBuffers("]);
    assert!(!message.contains("raise `shared_buffers`"), "{message}");
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_crash_comes_with_its_line_its_smallest_case_its_calls_and_a_trace() {
    let folder = with_build();
    let crash = "if (stream->first == 9 && stream->batches) {\nelog(WARNING, \"at %d\", stream->first);\n*(volatile int *) 8 = 1;\n}";
    let source = doing(crash);
    build(&folder, "debug", &source, "-fPIC -O2 -g");
    let message = failure(&folder, "hunt debug --baseline mine --out out -j 1");
    assert_eq!(message, failure(&folder, "hunt debug --baseline mine --out out -j 4"));
    let place = format!("it was in read_stream_next_buffer at read_stream.c:{}", line_of(&source, "int *) 8"));
    let call = format!("read_stream.c:{} WaitReadBuffers(blocknum ", line_of(&source, "WaitReadBuffers("));
    assert_has(&one_line(&message), &["segmentation fault", &place, &call, "WARNING: at 9", "--enable-cassert"]);

    // It takes ten blocks and batching, and nothing else.
    let case: toml::Table = folder.read("out/fault.toml").parse().unwrap();
    assert!(case["workload"]["rows"].as_integer().unwrap() <= 12 && !case.contains_key("postgres"), "{case}");
    let again = failure(&folder, "run out/fault.toml -p debug --perfetto again.json");
    assert_has(&again, &[message.lines().next().unwrap(), &place]);
    assert_eq!(folder.read("again.json"), folder.read("out/fault-trace.json"));
    let trace: Json = serde_json::from_str(&folder.read("again.json")).unwrap();
    let names: Vec<&str> =
        trace["traceEvents"].as_array().unwrap().iter().map(|event| event["name"].as_str().unwrap()).collect();
    assert!(names.contains(&"cpu") && names.ends_with(&["WARNING: at 9", "fault"]), "{names:?}");

    folder.run("hunt mine --baseline mine --out out --cases 20");
    assert_eq!(folder.list("out"), ["worst.toml"]);
    build(&folder, "plain", &source, "-fPIC -O2");
    assert_has(
        &failure(&folder, "run out/worst.toml -p plain -s scan.stream_flags=[\\\"batching\\\"]"),
        &["compile it with -g"],
    );
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn what_a_sound_stream_logs_or_prints_is_shown_once() {
    let folder = Folder::new();
    let messages =
        "elog(WARNING, \"block %d\", stream->first);\nfprintf(stderr, \"printed\\n\");\nelog(DEBUG1, \"quiet\");";
    build(&folder, "talking", &doing(messages), "-O2");
    let said = errors(&folder.command(&format!("run {COLD} -p talking")).output().unwrap());
    let mut lines: Vec<&str> =
        said.lines().map(|line| line.trim_start_matches("warning: the read stream of talking said: ")).collect();
    lines.sort();
    assert_eq!(lines, ["WARNING: block 0", "printed"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn instrumented_builds_run_and_their_sanitizers_report() {
    let folder = with_build();
    let time = |tree: &str| number(&runs(&folder, &format!("{COLD} -p {tree}"))[0]["metrics"]["elapsed_ms"]);
    let helpers =
        "int *numbers = repalloc_array(palloc0_array(int, 2), int, 3); numbers[2] = 1; pgaio_submit_staged();";
    for (tree, flags) in
        [("address", "-fsanitize=address"), ("undefined", "-fsanitize=undefined"), ("gcov", "--coverage")]
    {
        build(&folder, tree, &doing(helpers), &format!("-fPIC -O1 {flags}"));
        assert_eq!(time(tree), time("mine"), "{tree}");
    }
    let bugs = [
        (
            "address",
            "{ volatile int few[4]; few[Min(stream->first, 4)] = 1; }",
            "wrote memory that the address sanitizer forbids",
        ),
        ("undefined", "{ volatile int bit = 1 << stream->first; }", "check for shift out of bounds"),
    ];
    for (sanitizer, bug, cause) in bugs {
        let (tree, source) = (format!("{sanitizer}-bug"), doing(bug));
        build(&folder, &tree, &source, &format!("-fPIC -g -fsanitize={sanitizer}"));
        assert_has(
            &failure(&folder, &format!("hunt {tree}")),
            &[cause, &format!("read_stream.c:{}", line_of(&source, bug))],
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_stream_that_changes_the_order_is_left_to_its_whole_server() {
    let folder = with_build();
    let swapping = "Place *first = &stream->places[stream->first % PLACES], *next = &stream->places[(stream->first + 1) % PLACES];
        if (stream->end - stream->first > 1 && !first->is_open && !next->is_open) { Place kept = *first; *first = *next; *next = kept; }";
    build(&folder, "swapping", &doing(swapping), "-fPIC");
    let review = "review swapping --baseline mine --suite one.toml --hunt-cases 0 -s postgres.version=18";
    folder.write("one.toml", format!("{ONE_CASE}\nscan.kind = 'bitmap'\ncache.heap = 'cached'"));
    assert_has(&failure(&folder, review), &["was due", "if it changes the order on purpose"]);
    crate::support::builds::install(&folder, &["swapping", "mine"]);
    assert_has(&folder.run(review), &["whole server", "returns blocks in another order than they were asked for"]);
}

#[test]
fn the_keys_for_other_streams_work_for_any_policy() {
    let folder = Folder::new();
    let table =
        "-s workload.rows=64 -s workload.rows_per_page=1 -s scan.kind=sequential -s postgres.direct_io=on -p pg19";
    let figure = |sets: &str, name: &str| number(&runs(&folder, &format!("{table} {sets}"))[0]["metrics"][name]);
    assert_eq!(figure("-s 'scan.stream_flags=[\"full\"]'", "heap_reads"), 4.0);
    assert_eq!(figure("-s scan.strategy_pins=3", "peak_pinned"), 3.0);
    assert_eq!(figure("-s scan.local_pins=5", "peak_pinned"), 5.0);
    // Only a block that is read by itself is left to the stream.
    assert_eq!(figure("-s scan.lost_races=1", "heap_blocks_read"), figure("-s scan.lost_races=1", "heap_reads"));
    assert!(figure("-s scan.lost_races=1", "heap_hits") > 32.0);
    folder.refuses("run -s 'scan.stream_flags=[\"batching\"]'", &["scan.stream_flags", "which batching forbids"]);
    folder.refuses("measure --sql -s scan.strategy_pins=3", &["`strategy_pins`"]);
}
