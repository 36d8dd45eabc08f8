//! A built PostgreSQL as a policy.

use std::fs;
use std::time::Duration;

use prefetchsim::Simulator;

use crate::support::builds::{COLD, OBJECT, ONE_CASE, SETTINGS, SOURCE, build, link_headers, runs, simple, with_build};
use crate::support::cluster::programs;
use crate::support::{Folder, assert_has, assert_near, errors, number, read, succeed};

/// Our own stream, set to do what `simple.c` does.
const TWIN: &str = "'{use=\"fixed\", distance=8, start={after_switches=4}, queue_full=\"reset\"}'";
#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_stream_in_c_gives_what_the_same_rule_gives_in_ours() {
    let folder = with_build();
    let scenario = "workload = { layout = 'random', rows = 900, rows_per_page = 3, items_per_leaf = 50 }
        postgres = { io_combine_limit = 1, direct_io = true }
        consumer = { limit = 200, queries = 2, rescans = 2 }
        client = [{ consumer = { limit = 300 } }]
        [sweep]
        scan.kind = ['index', 'bitmap', 'sequential']
        scan.parallel_workers = [0, 2]
        cache.heap = ['cold', 0.6]
        postgres.io_method = ['worker', 'io_uring', 'sync']";
    let all = runs(folder.write("all.toml", scenario), &format!("all.toml -p mine -p {TWIN}"));
    assert_eq!(all.len(), 72);
    for pair in all.chunks(2) {
        let [theirs, ours] = [0, 1].map(|n| &pair[n]["metrics"]);
        for figure in ["elapsed_ms", "cpu_ms", "heap_hits", "heap_reads", "stream_waits", "peak_pinned", "resets"] {
            assert_eq!(theirs[figure], ours[figure], "{figure} at {}", pair[0]["params"]);
        }
        assert_eq!(pair[0]["clients"][0]["metrics"]["elapsed_ms"], pair[1]["clients"][0]["metrics"]["elapsed_ms"]);
        assert!(
            ["mean_distance", "histogram", "ungets", "pin_capacity"].iter().all(|private| theirs[private].is_null())
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn its_results_are_stored_and_open_again() {
    let folder = with_build();
    let printed = folder.json(&format!("run {COLD} -p mine -p pg19 --out out"));
    assert_eq!(folder.json("merge out/results.json")["runs"], printed["runs"]);
    assert_has(&folder.read("out/histogram.svg"), &["Left out: mine."]);
    let explained = folder.run(&format!("run {COLD} -p mine -f explain"));
    assert!(
        explained.contains("Prefetch: avg=") && !explained.contains("distance=") && !explained.contains("capacity")
    );
    assert_has(&folder.run("threshold -p mine --period 8"), &["mine 8 0 - -", "keeps its distance private"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_setting_that_it_adds_can_be_set_swept_and_tuned() {
    let folder = with_build();
    let swept = runs(&folder, &format!("{COLD} -p mine -s 'sweep.policy.stream_distance=[1, 5]' -s policy.fault=-1"));
    assert_eq!([0, 1].map(|n| number(&swept[n]["metrics"]["peak_pinned"])), [1.0, 5.0]);
    folder.refuses("run -p mine -s policy.stream_distance=64", &["a whole number from 1 to 63"]);
    let tuned = folder.write("one.toml", ONE_CASE).json("tune mine --suite one.toml --param stream_distance=1..3");
    assert_eq!(tuned["best"]["stream_distance"], 3);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn each_backend_has_its_own_static_variables_on_any_number_of_threads() {
    let folder = with_build();
    // The distance grows by one for every 20 blocks that the process has taken.
    let line =
        format!("{COLD} -p mine -s policy.twist=1 -s consumer.limit=100 -s client.consumer.limit=200 -s repeats=6");
    let one_thread = runs(&folder, &format!("{line} -j 1"));
    assert_eq!(one_thread, runs(&folder, &format!("{line} -j 4")));
    for run in one_thread {
        assert_eq!([&run, &run["clients"][0]].map(|backend| number(&backend["metrics"]["peak_pinned"])), [5.0, 10.0]);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn its_clock_is_the_simulated_one() {
    // It looks ahead only after 50 ms, in which it reads 50 blocks. The other 950 go eight at a time.
    let table = "-s workload.layout=random -s workload.rows=1000 -s workload.rows_per_page=1 -s cache.index=cached";
    let disk = "-s device.latency=1ms -s postgres.io_method=io_uring -s postgres.direct_io=on";
    let timed = runs(&with_build(), &format!("{table} {disk} -p mine -s policy.twist=2"));
    assert_near(number(&timed[0]["metrics"]["elapsed_ms"]), 50.0 + 950.0 / 8.0, 0.03);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_review_of_two_builds_shows_their_difference() {
    let folder = with_build();
    build(&folder, "short", &simple().replace("distance = stream_distance;", "distance = 1; /* <b> */"), "-O2 -fPIC");
    folder.write("one.toml", ONE_CASE);
    let mail = folder.run("review ./short/ --baseline mine --suite one.toml --hunt-cases 20 --out review");
    assert_has(
        &mail,
        &["short against mine", "Depth: worse", "- stream->distance = stream_distance; + stream->distance = 1;"],
    );
    // A distance of 1 wastes nothing, so the search also finds a win at early stops.
    assert_has(&mail, &["Verdict: a trade-off", "prefetchsim run loss-1.toml --policy ../short --policy ../mine"]);
    assert_has(&folder.read("review/review.html"), &["/* &lt;b&gt; */"]);
    assert_has(&folder.read("review/worst.toml"), &["prefetchsim run THIS_FILE --policy ./short/ --policy mine"]);
    assert_eq!(runs(&folder, "review/worst.toml -p short -p mine").len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn an_object_that_is_older_than_its_source_or_any_header_is_refused() {
    let folder = Folder::new();
    let [source, outer, inner] =
        [SOURCE, "src/include/own.h", "src/include/nested.h"].map(|file| format!("mine/{file}"));
    folder.write(&outer, "#include \"nested.h\"").write(&inner, "");
    build(&folder, "mine", &format!("#include \"own.h\"\n{}", simple()), "-fPIC");
    let object = fs::File::open(folder.path(&format!("mine/{OBJECT}"))).unwrap();
    for (file, name) in [(source, "read_stream.c"), (outer, "own.h"), (inner, "nested.h")] {
        let edited = fs::File::open(folder.path(&file)).unwrap();
        let built = object.metadata().unwrap().modified().unwrap();
        edited.set_modified(built + Duration::from_secs(1)).unwrap();
        for command in ["run -p mine", "review mine", "hunt pg19 --baseline mine"] {
            folder.refuses(command, &[&format!("{name} has changed since it was built")]);
        }
        edited.set_modified(built).unwrap();
    }
    folder.run("run -p mine");
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_change_to_code_that_is_not_run_gets_no_verdict() {
    let folder = with_build();
    build(&folder, "base", &simple(), "-fPIC");
    let compared = "mine --baseline base --suite one.toml --hunt-cases 0";
    let verdict = || folder.json(&format!("review {compared}"))["verdict"].take();
    // Prose, a build's products and the declaration of a setting that the stream reads are no reason.
    folder.write("one.toml", ONE_CASE).write("mine/src/README", "new").write("mine/notes.c", "new");
    folder.write("mine/src/.gitignore", "/gram.c").write("mine/src/gram.c", "made");
    folder
        .write("mine/src/globals.c", "int a;\n\n/* Ours. */\nint\t\t\tstream_twist = 0;\n")
        .write("base/src/globals.c", "int a;\n");
    let settings = "src/backend/utils/misc/guc_parameters.dat";
    folder.write(&format!("mine/{settings}"), SETTINGS.replace("max => '2'", "max => '3'"));
    assert_eq!(verdict(), "same");

    for file in
        ["src/include/batches.h", "src/backend/access/heap/vacuumlazy.c", "contrib/new/unheard.of", "src/globals.c"]
    {
        let before = fs::read(folder.path(&format!("mine/{file}"))).unwrap_or_default();
        folder.write(&format!("mine/{file}"), "int a = stream_twist;\n");
        assert_eq!(verdict(), "untested", "{file}");
        assert_has(&folder.run(&format!("review {compared}")), &["Verdict: untested", file]);
        for command in ["review", "tune --param stream_distance=8..9 --set seed=1"] {
            let limited = folder.command(&format!("{command} {compared} --max-regression 500%")).output().unwrap();
            assert_eq!(limited.status.code(), Some(1), "{command}: {}", errors(&limited));
        }
        folder.write(&format!("mine/{file}"), before);
    }
}

#[test]
#[ignore = "needs PostgreSQL 18 and a C compiler"]
fn a_change_that_the_streams_do_not_show_is_reviewed_on_the_installed_servers() {
    let folder = with_build();
    build(&folder, "base", &simple(), "-fPIC");
    // Under root, the server's user must be able to enter it.
    succeed(&mut folder.shell("chmod 755 ."));
    for tree in ["mine", "base"] {
        let prefix = folder.path(&format!("{tree}-installed"));
        folder.write(&format!("{tree}/src/Makefile.global"), format!("prefix := {}\n", prefix.display()));
        folder.write(&format!("{tree}/src/.gitignore"), "/Makefile.global\n/backend/postgres");
        folder.write(&format!("{tree}/src/backend/postgres"), "").write(&format!("{tree}/src/backend/vacuum.c"), tree);
    }
    let review =
        || folder.run("review mine --baseline base --suite one.toml --hunt-cases 0 -s postgres.version=18 -o out");
    let backdate = || succeed(&mut folder.shell("find mine base -type f ! -name '*.o' -exec touch -d 2020-01-01 {} +"));
    folder.write("one.toml", ONE_CASE);
    assert_has(&review(), &["Verdict: untested", "run `make install", "which has no server in"]);

    let install =
        format!("for tree in mine base; do mkdir $tree-installed; ln -s '{}' $tree-installed/bin; done", programs());
    succeed(&mut folder.shell(&install));
    backdate();
    assert_has(&review(), &["Verdict: the same", "whole server"]);
    assert_has(&folder.read("out/change.diff"), &["vacuum.c", "+mine"]);

    folder.write("mine/src/backend/vacuum.c", "edited");
    assert_has(&review(), &["Verdict: untested", "whose src/backend/vacuum.c is newer than its server"]);

    folder.write("mine/src/backend/vacuum.c", "base").write(&format!("mine/{SOURCE}"), simple() + "int more;\n");
    backdate();
    assert_has(&review(), &["Verdict: the same", "whole server"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn without_a_second_tree_a_checkout_s_own_edits_are_found() {
    let folder = with_build();
    folder.write("one.toml", ONE_CASE).write("mine/src/vacuum.c", "int a;\n");
    succeed(
        &mut folder
            .shell("cd mine; git init -q; git add src/vacuum.c; git -c user.name=a -c user.email=a commit -qm a"),
    );
    let review = || folder.json("review mine --suite one.toml --hunt-cases 0");
    assert_ne!(review()["verdict"], "untested");
    folder.write("mine/src/vacuum.c", "int b;\n");
    assert_eq!((&review()["verdict"], &review()["not_run"][0]), (&"untested".into(), &"src/vacuum.c".into()));
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_rule_that_looks_at_what_is_not_simulated_is_refused() {
    let folder = Folder::new();
    for (field, test) in
        [("io_return", "io_return.result.status == PGAIO_RS_OK"), ("aio_index", "io_wref.aio_index > 0")]
    {
        let rule = format!("stream->distance = stream->places[0].read.{test} ? 1 : 8;");
        build(&folder, field, &simple().replace("misbehave(stream);", &rule), "-fPIC");
        folder.refuses(&format!("review {field}"), &[&format!("uses `{field}`, which prefetchsim does not simulate")]);
    }
    build(&folder, "remark", &simple().replace("misbehave(stream);", "/* io_return is private. */"), "-fPIC");
    folder.run("run -p remark");
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_server_that_was_installed_before_the_last_build_is_not_measured() {
    let folder = with_build();
    folder.write("mine/src/Makefile.global", format!("prefix := {}\n", folder.path("installed").display()));
    for program in ["postgres", "initdb", "psql"] {
        folder.write(&format!("installed/bin/{program}"), format!("#!/bin/sh\nexec '{}/{program}' \"$@\"", programs()));
    }
    succeed(&mut folder.shell("chmod +x installed/bin/*; touch -d '1 hour ago' installed/bin/*"));
    let line = "measure -s scan.kind=bitmap -p mine --server installed/bin";
    folder.refuses(line, &["postgres: it is older than the build in mine; install that again"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn builds_out_of_the_tree_and_by_meson_are_found() {
    let folder = with_build();
    let time = |tree: &str| number(&runs(&folder, &format!("{COLD} -p {tree}"))[0]["metrics"]["elapsed_ms"]);
    let (object, source) = (fs::read(folder.path(&format!("mine/{OBJECT}"))).unwrap(), folder.path("mine"));
    link_headers(&folder, "vpath");
    folder.write(&format!("vpath/{OBJECT}"), &object);
    folder.write("vpath/src/Makefile.global", format!("abs_top_srcdir = {}\nCC = cc -g0\n", source.display()));
    link_headers(&folder, "outer/build");
    folder.write("outer/build/src/backend/postgres_lib.a.p/storage_aio_read_stream.c.o", &object);
    folder.write(
        "outer/build/meson-info/meson-info.json",
        serde_json::json!({ "directories": { "source": source } }).to_string(),
    );
    assert_eq!(["vpath", "outer/build", "outer"].map(time), [time("mine"); 3]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn a_build_that_cannot_be_run_is_refused_with_the_cause() {
    let folder = with_build();
    build(&folder, "locking", &simple().replace("misbehave(stream);", "LWLockReleaseAll();"), "-fPIC");
    folder
        .refuses("run -p locking", &["locking: its read_stream.c uses `LWLockReleaseAll`, which prefetchsim does not"]);
    build(&folder, "fixed-address", &simple(), "-fno-pie");
    folder.refuses("run -p fixed-address", &["add -fPIC to CFLAGS"]);
    folder.refuses("run -p '{use=\"mine\", ramp=0.5}'", &["`ramp` is for its own read_stream.c to decide"]);
    folder.refuses("run -p mine -s policy.throttle=true", &["needs read_stream_pause"]);
    let without_compiler = folder.command("run -p mine").env("CC", "no-such-cc").output().unwrap();
    assert_has(&errors(&without_compiler), &["needs a C compiler", "`no-such-cc` cannot be run"]);
    fs::remove_file(folder.path(&format!("mine/{OBJECT}"))).unwrap();
    folder.refuses("run -p mine", &["mine: it is not built", "read_stream.o is missing"]);
}

#[test]
#[ignore = "needs PostgreSQL 18's headers and a C compiler"]
fn the_commands_of_the_docs_run() {
    let folder = Folder::new();
    for tree in ["pg-mine", "pg-master"] {
        build(&folder, tree, &simple().replace("stream_twist", "stream_holdoff"), "-fPIC");
        let settings = SETTINGS.replace("'twist'", "'stream_holdoff'").replace("stream_twist", "stream_holdoff");
        folder
            .write(&format!("{tree}/src/backend/utils/misc/guc_parameters.dat"), settings.replace("'2' }", "'1000' }"));
    }
    folder.write("one.toml", ONE_CASE).write("analyze.toml", "[[group]]\nname = 'sample'\nstatement = 'analyze'");
    let install = "chmod 755 .; for own in mine master; do mkdir -p installed/$own; ln -s \"$PG_BINDIR\" installed/$own/bin; done";
    succeed(&mut folder.shell(install));
    let pages = ["README.md", "docs/builds.md", "docs/coverage.md", "docs/faults.md", "docs/guide-review.md"].map(read);
    let blocks = pages.iter().flat_map(|page| page.split("```sh needs=build\n").skip(1));
    let lines = blocks.flat_map(|block| block.lines().take_while(|line| line.starts_with("prefetchsim ")));
    // The installed servers lack the patch, and so cannot be measured on these cases.
    let lines: Vec<&str> = lines.filter(|line| !line.starts_with("prefetchsim measure ")).collect();
    assert!(lines.len() >= 5);
    for line in lines {
        let is_over_suite = line.starts_with("prefetchsim review ") || line.starts_with("prefetchsim tune ");
        let shortening = match (is_over_suite, line.contains("/installed/")) {
            (false, _) => "",
            (true, false) => " --suite one.toml --hunt-cases 50",
            // The two servers are the same, so a setting stands in for the patch.
            (true, true) => " --suite analyze.toml --hunt-cases 0 --set policy.maintenance_io_concurrency=0",
        };
        let brief = line.replace("--cases 5000", "--cases 50") + shortening;
        succeed(folder.shell(&brief).env("HOME", folder.root()));
    }
}

#[test]
fn a_folder_that_is_no_usable_build_is_refused() {
    let folder = Folder::new();
    folder.write("source/src/include/postgres.h", "").write("photos/cat.png", "");
    for build in ["old", "two/a", "two/b"] {
        folder.write(&format!("{build}/src/include/pg_config.h"), "#define PG_VERSION_NUM 170006\n");
    }
    folder.refuses("run -p source", &["source: this PostgreSQL is not built"]);
    folder.refuses("run -p photos", &["photos: a folder can be a policy only if"]);
    folder.refuses("run -p old", &["this is PostgreSQL 17", "18 or later"]);
    folder.refuses("run -p two", &["several builds", "two/a"]);
    folder.refuses("run -p ../pg-mien", &["../pg-mien is neither", "nor the folder of a built PostgreSQL"]);
}

#[test]
fn only_the_command_line_can_name_a_build() {
    let folder = Folder::new();
    folder.write("mine/src/include/pg_config.h", "").write("policy.toml", "use = 'mine'");
    folder.write("own.toml", "policy = ['mine']").write("client.toml", "client = [{ policy = 'mine' }]");
    folder.write("swept.toml", "policy = ['pg19']\nsweep.policy.use = ['pg19', 'mine']");
    folder.write("suite.toml", "[[group]]\nname = 'g'\nquestion = 8\nclient = [{ policy = 'mine' }]");
    for line in
        ["run own.toml", "run client.toml", "run swept.toml", "run -p policy.toml", "review pg19 --suite suite.toml"]
    {
        folder.refuses(line, &["only the command line can name it"]);
    }
    let from_library = Simulator::new().review(folder.path("mine").to_str().unwrap(), "pg19");
    assert_has(&from_library.err().unwrap().to_string(), &["only the command line can name it"]);
}
