//! The release at commit 517dcf0. Its Rust example and its other scripts are those of the first release.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value as Json;

use super::assert_kept;
use crate::support::{Folder, assert_has, path, read, succeed};

#[path = "../../data/release-517dcf0/library.rs"]
#[expect(dead_code, reason = "a whole review takes too long to run")]
mod library;

const RELEASE: &str = "tests/data/release-517dcf0";

/// The changelog says what takes the place of each.
const REMOVED_FIELDS: [&str; 3] =
    ["diagnosis.json.scans", "review/review.json.losses.sql", "review/review.json.wins.sql"];

fn stored(name: &str) -> Json {
    serde_json::from_str(&read(&format!("{RELEASE}/stored/{name}"))).unwrap()
}

fn with_stored_files() -> Folder {
    let folder = Folder::new();
    succeed(Command::new("cp").arg("-r").arg(path(&format!("{RELEASE}/stored/."))).arg(folder.root()));
    std::os::unix::fs::symlink(path("tests"), folder.path("tests")).unwrap();
    folder
}

/// Each field of `old` is in `new` with the same type. The keys of a case's `params` and `scenario` are its data.
fn assert_same_fields(old: &Json, new: &Json, place: &str) {
    let is_same_type = std::mem::discriminant(old) == std::mem::discriminant(new);
    assert!(is_same_type || old.is_null(), "{place} was {old}, and is {new}");
    match old {
        Json::Object(_) if place.ends_with(".params") || place.ends_with(".scenario") && place.contains("hunt") => {}
        Json::Object(fields) => {
            for (key, value) in fields {
                let place = format!("{place}.{key}");
                if !REMOVED_FIELDS.contains(&place.as_str()) {
                    assert_same_fields(value, &new[key], &place);
                }
            }
        }
        Json::Array(items) => {
            let new_items = new.as_array().unwrap();
            assert!(items.is_empty() || !new_items.is_empty(), "{place} is empty");
            items.iter().zip(new_items).for_each(|(old, new)| assert_same_fields(old, new, place));
        }
        _ => {}
    }
}

/// The path of each key that a schema allows, and of each word that it allows as a value.
fn keys_and_words(schema: &Json, place: &str) -> BTreeSet<String> {
    let listed = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let words = listed("enum").chain(listed("examples")).chain(schema.get("const"));
    let mut found: BTreeSet<String> = words.map(|word| format!("{place} = {word}")).chain([place.into()]).collect();
    for (key, value) in schema["properties"].as_object().into_iter().flatten() {
        found.extend(keys_and_words(value, &format!("{place}.{key}")));
    }
    for form in listed("anyOf").chain(listed("oneOf")).chain(schema.get("items")) {
        found.extend(keys_and_words(form, place));
    }
    found
}

#[test]
fn its_results_and_shards_open_whole() {
    let (folder, old) = (with_stored_files(), stored("clients/results.json"));
    assert_kept(&old, &folder.json("merge clients"));
    assert_kept(&old, &folder.json("merge shards"));
}

#[test]
fn its_scenarios_traces_and_suites_run() {
    let folder = with_stored_files();
    assert_eq!(folder.json("run captured/scenario.toml")["runs"][0]["metrics"]["rows"], 200);
    for scenario in ["hunt/worst.toml", "anti-join.toml"] {
        assert_has(&folder.run(&format!("run {scenario}")), &["speed-up"]);
    }
    // The suite finds its traces from where it lay in the release.
    folder.write("examples/suite.toml", read(&format!("{RELEASE}/proposal-held-out.toml")));
    let review =
        folder.json("review off --baseline off --suite examples/suite.toml --hunt-cases 0 -s consumer.stop_after=10");
    assert_eq!(review["cases"].as_array().unwrap().len(), 291);
}

#[test]
fn its_profiles_keep_their_costs() {
    let scenario = &with_stored_files().json("run orders --policy off --set machine=query-vm.toml")["scenario"];
    assert_eq!((&scenario["cpu"]["cores"], &scenario["kernel"]["read_ahead"]), (&2.into(), &"512kB".into()));
    let scenario = &with_stored_files().json("run orders --policy off --set machine=profile.toml")["scenario"];
    for fitted in stored("calibration.json")["parameters"].as_array().unwrap() {
        let text = |field: &str| fitted[field].as_str().unwrap();
        if text("section") == "cpu" && text("standing") != "unmeasured" {
            assert_eq!(scenario["cpu"][text("key")].to_string(), text("value"));
        }
    }
}

#[test]
fn its_commands_replace_its_outputs_with_the_same_fields() {
    let folder = with_stored_files();
    // That release's files have no seal, so they are not replaced unasked.
    let commands = read(&format!("{RELEASE}/commands.sh"));
    let commands = commands.replace("--out ", "--overwrite --out ").replace("--perfetto", "--overwrite --perfetto");
    succeed(&mut folder.shell(&commands));
    let outputs = [
        "calibration.json",
        "clients/results.json",
        "clients/results.off.json",
        "diagnosis.json",
        "hunt.json",
        "list.json",
        "replay.json",
        "review/review.json",
        "shards/shard-1-of-2.json",
        "thresholds/thresholds.json",
        "timeline.json",
        "tuned/tune.json",
    ];
    for name in outputs {
        assert_same_fields(&stored(name), &serde_json::from_str(&folder.read(name)).unwrap(), name);
    }
    let columns = |csv: String| csv.lines().next().unwrap().split(',').map(String::from).collect::<BTreeSet<_>>();
    let old_columns = columns(read(&format!("{RELEASE}/stored/clients/results.csv")));
    assert!(old_columns.is_subset(&columns(folder.read("clients/results.csv"))));
}

#[test]
fn its_flags_keys_and_words_are_all_there() {
    let folder = Folder::new();
    for line in read(&format!("{RELEASE}/flags.txt")).lines() {
        let (command, flags) = line.split_once(' ').unwrap();
        let help = folder.run(&format!("{command} --help")).replace(", --", ",--");
        for flag in flags.replace(", --", ",--").split(' ') {
            assert!(help.split_whitespace().any(|word| word.ends_with(flag)), "`{command}` has lost {flag}");
        }
    }
    let (old, new) = (keys_and_words(&stored("schema.json"), ""), keys_and_words(&folder.json("schema"), ""));
    assert!(old.len() > 200);
    assert_eq!(old.difference(&new).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn a_program_for_its_library_still_runs() {
    assert_eq!(library::rows().unwrap(), [500, 500]);
}
