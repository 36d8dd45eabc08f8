//! Results on disk: shards, resuming, and losing nothing.

use std::process::Stdio;

use crate::support::{Folder, assert_has, errors, succeed};

const SWEEP: &str = "run depth --set repeats=2 --set consumer.limit=500";

#[test]
fn merged_shards_equal_the_whole_and_a_missing_one_is_named() {
    let folder = Folder::new();
    let whole = folder.run(&format!("{SWEEP} --out whole"));
    for shard in ["1/3", "3/3"] {
        folder.run(&format!("{SWEEP} --shard {shard} --out shards"));
    }
    folder.refuses("merge shards", &["shard 2/3"]);
    folder.run(&format!("{SWEEP} --shard 2/3 --out shards"));
    assert_eq!(folder.run("merge shards --out merged"), whole);
    assert_eq!(folder.run("merge whole"), whole);
    for file in ["results.json", "results.csv", "sweep.svg"] {
        assert_eq!(folder.read(&format!("merged/{file}")), folder.read(&format!("whole/{file}")));
    }
    folder.run(&format!("{SWEEP} --set seed=2 --shard 2/3 --out other"));
    folder.refuses("merge shards other", &["different scenario"]);
}

#[test]
fn after_a_kill_only_the_rest_is_run() {
    let (folder, sweep) = (Folder::new(), "run depth --set consumer.limit=60000 --format csv --out out");
    let mut child = folder.command(&format!("{sweep} --jobs 1")).stdout(Stdio::null()).spawn().unwrap();
    let journal = folder.path("out/results.unfinished.jsonl");
    while std::fs::read_to_string(&journal).map_or(true, |lines| lines.lines().count() < 4) {
        assert!(child.try_wait().unwrap().is_none(), "the sweep ended before it could be killed");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(folder.list("out"), ["results.unfinished.jsonl"]);
    let resumed = folder.command(sweep).output().unwrap();
    assert_has(&errors(&resumed), &["resuming:", "runs are already done"]);
    assert_eq!(String::from_utf8(resumed.stdout).unwrap(), Folder::new().run(sweep));
    assert!(!journal.exists());
}

#[test]
fn another_scenarios_results_are_not_overwritten_unasked() {
    let folder = Folder::new();
    folder.write("idea.rhai", "fn on_read(s) { 2 }").run("run orders -p idea.rhai --out out");
    let before = folder.read("out/results.json");
    folder.refuses("run orders -p idea.rhai -s policy.start=second-batch --out out", &["different scenario"]);
    folder.refuses("run accounts --out out", &["different scenario", "--overwrite"]);
    folder
        .write("idea.rhai", "fn on_read(s) { 3 }")
        .refuses("run orders -p idea.rhai --out out", &["different scenario"]);
    assert_eq!(folder.read("out/results.json"), before);
    folder.run(&format!("{SWEEP} --out out --overwrite"));
    assert_eq!(folder.list("out"), ["results.csv", "results.json", "results.off.json", "sweep.png", "sweep.svg"]);
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_full_disk_leaves_the_earlier_results_and_the_sweep_can_go_on() {
    let folder = Folder::new();
    folder.run("run orders --out out");
    let before = folder.read("out/results.json");
    let line = format!("{SWEEP} --out out --overwrite");
    let full = folder.shell(&format!("trap '' XFSZ; ulimit -f 20; prefetchsim {line}")).output().unwrap();
    assert_eq!(full.status.code(), Some(2));
    assert_has(&errors(&full), &["cannot be written"]);
    assert_eq!(folder.read("out/results.json"), before);
    assert_eq!(succeed(&mut folder.command(&line)), folder.run(SWEEP));
}

#[test]
fn hostile_names_stay_text_and_write_nothing_outside_the_folder() {
    let (folder, names) = (Folder::new(), ["<script>alert(1)</script>", "=1+1", "../x", "a|b,\"c\""]);
    let policies = names.map(|name| format!("[[policy]]\nuse = 'pg19'\nname = '{name}'\n")).concat();
    folder.write("in/s.toml", format!("name = '../<b>&'\n{policies}"));
    let markdown = folder.run("run in/s.toml --out in/out --format markdown");
    assert_has(&markdown, &["&lt;script&gt;", "a\\|b"]);
    assert_eq!([folder.list(""), folder.list("in")].concat(), ["in", "out", "s.toml"]);
    let mut table = csv::Reader::from_path(folder.path("in/out/results.csv")).unwrap();
    let cells: Vec<String> = table.records().map(|record| record.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, [names[0], "'=1+1", names[2], names[3]]);
    let svg = folder.read("in/out/breakdown.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(svg.descendants().all(|node| !["script", "b"].contains(&node.tag_name().name())));
    assert!(svg.descendants().any(|node| node.text().is_some_and(|text| text.trim().starts_with("<script>"))));
}
