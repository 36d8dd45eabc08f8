//! What every command has in common.

use std::process::Stdio;

use crate::support::{Folder, assert_has, errors, number, succeed};

#[test]
fn every_built_in_runs_in_an_empty_folder_and_writes_nothing() {
    let folder = Folder::new();
    let list = folder.json("list");
    let names =
        |kind: &str| list[kind].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap().to_owned());
    let lines = names("scenarios").map(|name| format!("{name} --set consumer.stop_after=500"));
    let lines = lines.chain(names("machines").map(|name| format!("orders --set machine={name}")));
    for line in lines.chain(names("policies").map(|name| format!("accounts --policy {name}"))) {
        assert!(number(&folder.json(&format!("run {line}"))["runs"][0]["metrics"]["elapsed_ms"]) > 0.0);
    }
    assert!(folder.list("").is_empty());
}

#[test]
fn the_table_names_what_limited_each_policy() {
    let random = "-s workload.layout=random -s workload.rows_per_page=1 -s workload.rows=9000";
    for (arguments, limit) in [
        ("orders -p doubling".into(), "a collapsed distance"),
        ("-p doubling -s cache.heap=cached -s cache.index=cached".into(), "CPU"),
        ("-p doubling -s cache.heap=cached -s postgres.direct_io=on -s machine=ebs-gp3".into(), "leaf reads"),
        ("hidden-wait -p '{use=\"doubling\"}' -s workload.rows=1e5 -s workload.key_scatter=1 -s workload.row_scatter=8".into(), "hidden waits"),
        (format!("-p pg19 {random}"), "the I/O workers"),
        (format!("-p pg19 {random} -s postgres.io_workers=9 -s postgres.effective_io_concurrency=4"), "I/O slots"),
        (format!("-p pg19 {random} -s postgres.io_method=io_uring -s machine=hdd"), "the device"),
    ] {
        let table = Folder::new().run(&format!("run {arguments}"));
        let policy = if arguments.contains("pg19") { "pg19" } else { "doubling" };
        assert_has(&table, &["speed-up stalls distance in flight read size wasted", &format!("{policy}: Limited by {limit}")]);
    }
}

#[test]
fn formats_for_programs_hold_the_listed_policies_and_those_for_people_add_off() {
    let folder = Folder::new();
    let run = |format: &str| folder.run(&format!("run anti-join --policy 'no yield' --format {format}"));
    assert_has(&run("markdown"), &["| off |", "| no yield |"]);
    let (csv, json) = (run("csv"), folder.json("run anti-join --policy 'no yield'"));
    let names = json["runs"][0]["metrics"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(",");
    assert_eq!(csv.lines().next().unwrap(), format!("policy,repeat,{names}"));
    assert_eq!((csv.lines().count(), json["runs"].as_array().unwrap().len()), (2, 1));
    assert_eq!(json["scenario"]["postgres"]["effective_io_concurrency"], 100);
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let folder = Folder::new();
    let (help, completions) = (folder.run("--help"), folder.run("completions bash"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|c| !["", "help"].contains(c))
        .collect();
    assert_eq!(commands.len(), 14);
    for command in commands {
        assert_has(&folder.run(&format!("{command} --help")), &["Example", &format!("prefetchsim {command}")]);
        assert_has(&completions, &[&format!("prefetchsim,{command})")]);
    }
}

#[test]
fn a_narrow_terminal_gets_narrow_lines_and_no_color_none() {
    let folder = Folder::new();
    let table = succeed(folder.command("run orders").env("COLUMNS", "44").env("NO_COLOR", "1"));
    assert!(table.lines().all(|line| line.chars().count() <= 44) && !table.contains('\x1b'), "{table}");
    assert_has(&table, &["stalls", "wasted"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in ["run depth --format json", "completions zsh", "schema", "--help"] {
        let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
        drop(reader);
        let output = folder.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {}", errors(&output));
    }
}
