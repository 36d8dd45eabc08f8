//! `review` and `hunt` report regions: where they peak, what they need, and how ordinary they are.

use serde_json::{Value as Json, json};

use crate::review::ratio;
use crate::support::{Folder, assert_has, assert_near, number, one_line, succeed};

const KEEP: &str = "const BASE = \"pg19\";\nfn initial_distance(s) { max(1, s.distance_before_reset / 2) }";
const FOURFOLD: &str = "const BASE = \"pg19\";\nfn on_read(s) { if s.waited { 4 * s.distance } else { s.inherited } }";

/// A loss that a plain random search of 6,000 everyday cases found for `KEEP`.
const KNOWN_LOSS: &str = "policy = ['keep.rhai', 'pg19']\nmachine = 'sata-ssd'\npostgres.version = 19
workload.rows = 10000\ncache = { heap = 'cached', index = 'cached' }\nconsumer.limit = 60
[[join]]\nworkload = { layout = 'runs', rows = 200000, rows_per_page = 1 }\ncache.index = 'cached'
probes = { entries = 20, taken = [{ count = 1, weight = 20 }, { count = 20, weight = 1 }] }";

fn regions(found: &Json) -> &[Json] {
    found["regions"].as_array().unwrap()
}

fn group(keys: &str) -> String {
    format!("[[group]]\nname = 'g'\nquestion = 1\ncache.index = 'cached'\n{keys}")
}

#[test]
fn a_hunt_finds_a_known_loss_at_default_settings_and_each_peak_runs_again() {
    let folder = Folder::new();
    folder.write("keep.rhai", KEEP).write("known.toml", KNOWN_LOSS);
    let known = ratio(&folder.run("run known.toml -f json"));
    let found = folder.json("hunt keep.rhai --cases 1500 --out o");
    let largest = regions(&found).iter().find(|region| region["conditions"] == "default").unwrap();
    assert!(known > 2.0 && number(&largest["ratio"]) >= 0.9 * known, "{known} {largest}");
    assert_has(largest["cause"].as_str().unwrap(), &["look-ahead that is never used"]);

    let ratios: Vec<f64> = regions(&found).iter().map(|region| number(&region["ratio"])).collect();
    assert!(ratios.is_sorted_by(|a, b| a >= b) && ratios[ratios.len() - 1] < 1.0, "{ratios:?}");
    assert_eq!(regions(&found)[0]["scenario"], "loss-1.toml");
    for region in regions(&found) {
        // Only a scan's end can be left out, so no other range is open above.
        let summary = region["summary"].as_str().unwrap();
        assert!(!summary.contains("or more rows in the") && !summary.contains("or more matches"), "{summary}");
        let file = format!("o/{}", region["scenario"].as_str().unwrap());
        assert_near(ratio(&folder.run(&format!("run {file} -f json"))), number(&region["ratio"]), 1e-12);
        if region["conditions"] == "default" {
            let scenario: toml::Table = folder.read(&file).parse().unwrap();
            assert_eq!(scenario["postgres"].to_string(), "{ io_min_workers = 2 }");
            assert!(["cpu", "device", "kernel", "scale"].iter().all(|section| !scenario.contains_key(*section)));
        }
    }
}

#[test]
fn a_region_has_its_bounds_and_says_where_the_loss_turns_into_a_win() {
    let folder = Folder::new();
    let keys = "workload = { layout = 'random', rows = 1_000_000 }\nconsumer = { queries = 20, limit = 5 }\nkernel.read_ahead = '128kB'";
    folder.write("fourfold.rhai", FOURFOLD).write("suite.toml", group(keys));
    let review = folder.json("review fourfold.rhai --suite suite.toml --hunt-cases 0");
    let region = &regions(&review)[0];
    let [low, high] = [0, 1].map(|end| number(&region["needs"]["consumer.limit"][end]) as u32);
    assert!((low..=high).contains(&5) && region["curve"]["key"] == "consumer.limit", "{region}");
    assert!(region["needs"].get("kernel.read_ahead").is_none(), "{region}");
    assert_has(region["summary"].as_str().unwrap(), &[&format!("LIMIT {low} to {high}"), "it wins"]);

    let size_at = |limit: u32| {
        let command = format!("{} --set consumer.limit={limit} -f json", region["command"].as_str().unwrap());
        libm::log(ratio(&succeed(&mut folder.shell(&command)))) / libm::log(number(&region["ratio"]))
    };
    assert!(size_at(low) > 0.25 && size_at(high) > 0.25 && size_at(low - 1) < 0.5 && size_at(2 * high) < 0.0);
}

#[test]
fn conditions_follow_the_settings_the_machine_and_the_table() {
    let cases = [
        ("machine = 'hdd'", "default"),
        ("postgres.effective_io_concurrency = 16", "default"),
        ("workload.layout = 'cyclic'\ncache.heap = 0.9", "default"),
        ("postgres.io_method = 'io_uring'", "tuned"),
        ("postgres.io_workers = 8", "tuned"),
        ("postgres.effective_io_concurrency = 64", "tuned"),
        ("postgres.io_combine_limit = 32", "tuned"),
        ("postgres.effective_io_concurrency = 4", "contrived"),
        ("postgres.io_method = 'sync'", "contrived"),
        ("postgres.direct_io = true", "contrived"),
        ("device.latency = '1ms'", "contrived"),
        ("machine = 'query-vm'", "contrived"),
        ("workload.layout = 'miss-pattern'\nworkload.period = 8", "contrived"),
    ];
    let suite = cases.map(|(keys, _)| group(&format!("workload.rows = 500\n{keys}\n"))).concat();
    let review = Folder::new().write("s.toml", suite).json("review pg19 --suite s.toml --hunt-cases 0");
    let found: Json = review["cases"].as_array().unwrap().iter().map(|case| case["conditions"].clone()).collect();
    assert_eq!(found, json!(cases.map(|(_, conditions)| conditions)));
}

#[test]
fn a_contrived_loss_is_listed_and_does_not_decide_the_verdict() {
    let folder = Folder::new();
    let script = "const BASE = \"pg19\";\nfn on_read(s) { if s.max_ios < 16 { 1 } else { s.inherited } }";
    folder.write("few.rhai", script).write("s.toml", group("workload.rows = 500"));
    let review = folder.json("review few.rhai -s cpu.policy_operation=0 -s postgres.io_method=io_uring --suite s.toml --hunt-cases 600 --out o");
    let worst = &regions(&review)[0];
    assert!(
        review["verdict"] == "same" && worst["conditions"] == "contrived" && number(&worst["ratio"]) > 1.5,
        "{worst}"
    );
    assert!(worst["needs"].get("postgres.effective_io_concurrency").is_some(), "{worst}");
    assert_has(&folder.read("o/review.txt"), &["Not counted: up to", "loss-1.toml"]);
}

/// The indented commands of a mail, each on one line.
fn commands(mail: &str) -> Vec<String> {
    let joined = mail.replace("\\\n", "");
    joined.lines().filter(|line| line.starts_with("  prefetchsim ")).map(String::from).collect()
}

#[test]
fn the_mail_s_commands_work_as_they_are_printed() {
    let folder = Folder::new();
    let keys = "workload = { layout = 'random', rows = 100_000 }\nconsumer = { queries = 20, limit = 5 }";
    folder.write("mine/fourfold.rhai", FOURFOLD).write("mine/suite.toml", group(keys));
    folder.write("disk.toml", "[device]\nlatency = '100us'\nqueue_depth = 32");
    let review = "review mine/fourfold.rhai --suite mine/suite.toml --hunt-cases 0 --seed 3 --set machine=disk.toml";
    let verdict = |mail: &str| one_line(mail.split("\n\n").nth(1).unwrap());
    for (flags, place) in [("--out sent/deep", "sent/deep"), ("", ".")] {
        let mail = folder.run(&format!("{review} {flags}"));
        let printed: Vec<String> =
            commands(&mail).iter().map(|line| succeed(folder.shell(line).current_dir(folder.path(place)))).collect();
        assert_eq!(verdict(&printed[0]), verdict(&mail));
        assert_has(&printed[1], &["fourfold", "pg19"]);
        assert!(flags.is_empty() || printed[2].contains("CREATE TABLE"), "{mail}");
    }
}

#[test]
fn without_a_loss_a_hunt_says_so_and_still_saves_its_worst_case() {
    let folder = Folder::new();
    assert_has(
        &folder.run("hunt pg19 --cases 30 --out o"),
        &["1.00x the time of pg19", "No loss of over 5% was found"],
    );
    assert_eq!(folder.list("o"), ["worst.toml"]);
}
