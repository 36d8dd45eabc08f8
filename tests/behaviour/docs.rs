//! Every command in the README and the docs runs, and prints what the page says.
//!
//! A page's fenced blocks are taken in order. `file=NAME` writes the block to a file, and `append=NAME` adds it.
//! `sh` runs it, and `output` must be part of what the last command printed.
//! `sh needs=...` is left to the test that has those tools, and
//! `sh slow` runs only where `SLOW_DOCS` is set.

use std::fs;

use crate::support::cluster::Cluster;
use crate::support::{Folder, ROOT, one_line, path, read, succeed};

fn pages() -> Vec<String> {
    let docs =
        fs::read_dir(path("docs")).unwrap().map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.chain(["README.md".into(), "CHANGELOG.md".into(), "probe/README.md".into()]).collect()
}

/// Each block's info string and text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(page);
    let split =
        |block: &str| block.split_once('\n').map(|(info, body)| (info.to_owned(), format!("{body}\n"))).unwrap();
    text.split("\n```").skip(1).step_by(2).map(split).collect()
}

/// Returns the number of blocks that were run.
fn follow(page: &str, wanted: impl Fn(&str) -> bool, run: impl Fn(&Folder, &str) -> String) -> usize {
    let (folder, mut printed, mut count) = (Folder::new(), None, 0);
    for shared in ["examples", "probe", "tests"] {
        std::os::unix::fs::symlink(path(shared), folder.path(shared)).unwrap();
    }
    for (info, body) in blocks(page) {
        if let Some((_, name)) = info.split_once("file=") {
            folder.write(name, &body);
        } else if let Some((_, name)) = info.split_once("append=") {
            folder.write(name, folder.read(name) + body.as_str());
        } else if info.starts_with("sh") {
            printed = wanted(&info).then(|| run(&folder, &body));
            count += usize::from(printed.is_some());
        } else if let Some(printed) = printed.as_ref()
            && info.ends_with("output")
        {
            assert!(one_line(printed).contains(&one_line(&body)), "{page} shows\n{body}\nbut it is now\n{printed}");
        }
    }
    count
}

#[test]
fn the_commands_run() {
    let run = |page: &String| {
        follow(
            page,
            |info| info == "sh" || info == "sh slow" && std::env::var_os("SLOW_DOCS").is_some(),
            |folder, script| succeed(&mut folder.shell(script)),
        )
    };
    assert!(pages().iter().map(run).sum::<usize>() > 15);
    let known = ["sh", "sh needs=tools", "sh needs=cargo", "sh needs=build", "sh tests", "sh slow"];
    for (info, _) in pages().iter().flat_map(|page| blocks(page)) {
        assert!(!info.starts_with("sh") || known.contains(&info.as_str()), "no test runs `{info}`");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18, fio and GNU parallel"]
fn the_commands_that_need_other_tools_run() {
    let cluster = Cluster::with_orders();
    // fio need only show that its output is understood.
    let brief = |script: &str| script.replace("--runtime=5", "--runtime=100ms").replace("--size=4G", "--size=16M");
    let probe = Folder::new();
    let run = |folder: &Folder, script: &str| {
        let mut shell = folder.shell(&format!("trap 'probe/cluster.sh stop' EXIT\n{}", brief(script)));
        cluster.connect(&mut shell).env("PG_CONFIG", cluster.programs.join("pg_config")).env("PROBE_DIR", probe.root());
        shell.env("PG_BINDIR", &cluster.programs);
        succeed(shell.envs([("PROBE_USER", "nobody"), ("PROBE_PAGES", "1000")]))
    };
    assert!(pages().iter().map(|page| follow(page, |info| info == "sh needs=tools", run)).sum::<usize>() >= 4);
}

/// These run in the checkout, on the build that is there. What they would write into it goes elsewhere.
#[test]
#[ignore = "builds with cargo"]
fn the_commands_that_need_cargo_run_and_the_validation_page_is_current() {
    let run = |folder: &Folder, script: &str| {
        let scratch = folder.root().display();
        let script = script
            .replace("cargo run --release", "cargo run")
            .replace("cargo install", &format!("cargo install --debug --root {scratch}"))
            .replace("cargo bench", "cargo test --bench speed")
            .replace("--out ", &format!("--out {scratch}/"))
            .replace("> docs/validation.md", "| diff docs/validation.md - >&2");
        succeed(folder.shell(&script).current_dir(ROOT))
    };
    assert!(pages().iter().map(|page| follow(page, |info| info == "sh needs=cargo", run)).sum::<usize>() >= 4);
}

#[test]
fn the_key_reference_is_current_and_every_metric_is_described() {
    let folder = Folder::new();
    assert_eq!(folder.run("schema --format markdown"), read("docs/keys.md"));
    let page = read("docs/results.md");
    for name in folder.json("run --policy off")["runs"][0]["metrics"].as_object().unwrap().keys() {
        assert!(page.contains(&format!("`{name}`")), "docs/results.md does not describe `{name}`");
    }
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let target = std::path::Path::new(&path(&page)).with_file_name(link);
            assert!(link.starts_with("http") || target.exists(), "{page} links to {link}");
        }
    }
}
