//! The first release, commit cdf9f1b. Its samples are in `tests/data/format-1` and `tests/data/release-0.1`.

use serde_json::Value as Json;

use super::assert_kept;
use crate::support::{Folder, path, read, succeed};

fn stored() -> Json {
    serde_json::from_str(&read("tests/data/format-1/results.json")).unwrap()
}

#[test]
fn stored_results_open_whole() {
    assert_kept(&stored(), &Folder::new().json(&format!("merge '{}'", path("tests/data/format-1/results.json"))));
}

#[test]
fn a_stored_scenario_with_its_profile_trace_and_script_means_what_it_meant() {
    let (old, new) = (stored(), Folder::new().json(&format!("run '{}'", path("tests/data/format-1/scenario.toml"))));
    // The scenario leaves this key to its default, which was wrong for any present kernel.
    let mut expected = old["scenario"].clone();
    expected["kernel"]["context_read_ahead"] = true.into();
    assert_kept(&expected, &new["scenario"]);
    // Times may be corrected, but the counts are the trace's own.
    for (n, run) in old["runs"].as_array().unwrap().iter().enumerate() {
        for (name, value) in run["metrics"].as_object().unwrap() {
            let found = new["runs"][n]["metrics"].get(name).unwrap_or_else(|| panic!("`{name}` is gone"));
            assert!(!["rows", "heap_blocks_read", "index_blocks_read"].contains(&name.as_str()) || found == value);
        }
    }
}

#[test]
fn a_newer_format_is_refused() {
    for (name, old, new, line) in [
        ("scenario.toml", "format = 1", "format = 2\nnew_key = 1", "run scenario.toml"),
        ("profile.toml", "format = 1", "format = 2", "run --set machine=profile.toml"),
        ("trace.csv", "format 1", "format 2", "run --set workload.path=trace.csv"),
        ("results.json", "\"format\": 1", "\"format\": 2", "merge results.json"),
    ] {
        let newer = read(&format!("tests/data/format-1/{name}")).replacen(old, new, 1);
        Folder::new().write(name, newer).refuses(line, &[name, "is in format 2", "use a newer prefetchsim"]);
    }
}

#[test]
fn the_first_release_s_scripts_still_run() {
    for name in ["pg19", "doubling", "2d+1", "slow-decay"] {
        let runs = Folder::new()
            .json(&format!("run orders --policy '{}'", path(&format!("tests/data/release-0.1/{name}.rhai"))));
        assert_eq!(runs["runs"][0]["metrics"]["rows"], 30_000);
    }
}

/// It must compile as it is, and `main` must be what a program's own would call.
#[path = "../../data/release-0.1/own_policy.rs"]
#[expect(dead_code, reason = "its `main` reads the arguments of the process")]
mod own_policy;

#[test]
fn the_first_release_s_documented_commands_still_run() {
    let folder = Folder::new();
    for shared in ["examples", "tests"] {
        std::os::unix::fs::symlink(path(shared), folder.path(shared)).unwrap();
    }
    // One case is enough to show that a review takes its flags.
    folder.write("one.toml", "[[group]]\nname = 'g'\nquestion = 1\nworkload.rows = 500");
    let script = read("tests/data/release-0.1/commands.sh")
        .replace("--out review", "--out review --suite one.toml --hunt-cases 10");
    assert!(succeed(&mut folder.shell(&script.replace("--cases 500", "--cases 20"))).contains("speed-up"));
}
