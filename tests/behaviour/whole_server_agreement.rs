//! A whole server on the simulated machine, against our own model of it and against recorded times.

use std::process::Command;

use prefetchsim::Run;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use crate::support::cluster::programs;
use crate::support::queries::{self, time_errors};
use crate::support::{Folder, number, succeed};

const CASES: u64 = 300;

fn has_patch() -> bool {
    succeed(Command::new(format!("{}/postgres", programs())).arg("--describe-config")).contains("indexscan_prefetch")
}

struct Draws(Xoshiro256PlusPlus);

impl Draws {
    fn one_of(&mut self, values: Json) -> Json {
        values.as_array().unwrap().choose(&mut self.0).unwrap().clone()
    }

    fn table(&mut self) -> Json {
        let size = self.one_of(json!([[3000, 1], [10_000, 5], [30_000, 21], [120_000, 157]]));
        let layout = self.one_of(json!(["sequential", "random", "random", "runs", "shuffle", "cyclic"]));
        let heap = self.one_of(json!(["cold", "cold", "cold", "os", 0.5, 0.9, "cached"]));
        json!({
            "workload": { "layout": layout, "rows": size[0], "rows_per_page": size[1] },
            "cache": { "heap": heap, "index": self.one_of(json!(["cached", "cached", "cold"])) },
        })
    }

    fn join(&mut self) -> Json {
        let mut inner = self.table();
        inner["kind"] = self.one_of(json!(["nested-loop", "merge"]));
        inner["probes"]["entries"] = self.one_of(json!([1, 5, 30]));
        json!({
            "workload": { "rows": 2000 },
            "cache": { "heap": "cached", "index": "cached" },
            "consumer": { "limit": self.one_of(json!([20, 60])) },
            "join": [inner],
        })
    }

    fn scan(&mut self) -> Json {
        let (mut case, kind) = (self.table(), self.one_of(json!(["index", "index", "index", "bitmap", "sequential"])));
        case["scan"]["kind"] = kind.clone();
        if kind != "sequential" {
            case["scan"]["entries"] = self.one_of(json!([300, 1000, 2500]));
        }
        if kind == "index" && self.0.random_bool(0.2) {
            case["consumer"]["all_visible"] = json!(0.9);
        }
        if self.0.random_bool(0.12) {
            case["scan"]["parallel_workers"] = json!(2);
            return case;
        }
        if kind == "index" && self.0.random_bool(0.3) {
            case["workload"]["direction"] = json!("backward");
        }
        if self.0.random_bool(0.5) {
            case["consumer"]["limit"] = self.one_of(json!([10, 100, 1000]));
        }
        if kind == "index" && self.0.random_bool(0.3) {
            case["consumer"]["queries"] = json!(5);
            let client = json!({ "count": 2, "scan": case["scan"], "consumer": case["consumer"] });
            case["client"] = Json::from_iter(self.0.random_bool(0.4).then_some(client));
        }
        case
    }
}

/// A group of a suite.
fn random_case(seed: u64, version: u32) -> Json {
    let mut draws = Draws(Xoshiro256PlusPlus::seed_from_u64(seed));
    let mut case = if draws.0.random_bool(0.12) { draws.join() } else { draws.scan() };
    (case["name"], case["question"]) = (json!(format!("case {seed}")), json!(2));
    case["machine"] = draws.one_of(json!(["nvme", "sata-ssd", "ebs-gp3", "ebs-io2", "page-server"]));
    case["postgres"] = json!({
        "version": version,
        "io_method": draws.one_of(json!(["worker", "worker", "io_uring", "sync"])),
        "effective_io_concurrency": draws.one_of(json!([1, 4, 16, 16, 16, 64])),
        "io_combine_limit": draws.one_of(json!([4, 16, 16, 16])),
        "direct_io": draws.0.random_bool(0.25),
    });
    if draws.0.random_bool(0.2) {
        case["cpu"]["cores"] = draws.one_of(json!([2, 4]));
    }
    case
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_server_and_its_built_in_policy_agree_in_random_scenarios() {
    let (version, ours) = if has_patch() { (19, "pg19") } else { (18, "{use='doubling', start='table-scans'}") };
    let (folder, groups) = (Folder::new(), Vec::from_iter((0..CASES).map(|seed| random_case(seed, version))));
    folder.write("random.toml", toml::to_string(&json!({ "group": groups })).unwrap());
    let line = format!("review '{}' --baseline \"{ours}\" --suite random.toml --hunt-cases 0 -f json", programs());
    // Its tables take some gigabytes.
    let review: Json =
        serde_json::from_str(&succeed(folder.command(&line).env("XDG_CACHE_HOME", folder.root()))).unwrap();
    let gap = |case: &Json| (number(&case["vs_baseline"]) - 1.0).abs();
    let mut cases = review["cases"].as_array().unwrap().clone();
    cases.sort_by(|a, b| gap(a).total_cmp(&gap(b)));
    for case in cases.iter().filter(|case| gap(case) > 0.2) {
        eprintln!("{:.2}x, {} ms: {}", number(&case["vs_baseline"]), case["elapsed_ms"], case["command"]);
    }
    assert_eq!(cases.len() as u64, CASES);
    let [median, p90] = [cases.len() / 2, cases.len() * 9 / 10].map(|place| gap(&cases[place]));
    eprintln!("median {median:.4}, 90th percentile {p90:.4}");
    assert!(median <= 0.02 && p90 <= 0.10);
}

/// The recordings' scenario names a policy for each backend, and a server has one for all.
fn run_on_server(scenario: &str) -> Run {
    let switch = if scenario.find("policy = 'off'") == scenario.find("policy = ") { "off" } else { "on" };
    let folder = Folder::new();
    folder.write("query.toml", scenario.replace("policy = 'pg19'\n", ""));
    let results =
        folder.json(&format!("run query.toml -p '{}' -s policy.enable_indexscan_prefetch={switch}", programs()));
    serde_json::from_value(results["runs"][0].clone()).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL with the patch"]
fn the_patched_server_predicts_its_recorded_times_within_the_model_s_bounds() {
    if !has_patch() {
        return eprintln!("skipped: the times were recorded with the patch, which PG_BINDIR lacks");
    }
    let bounds = [("slow-disk.csv", [0.05, 0.15]), ("clients.csv", [0.08, 0.25]), ("join-slow-disk.csv", [0.05, 0.15])];
    for (file, [median, p90]) in bounds {
        let of_server = time_errors(&queries::simulate_with(file, "query-vm-slow", run_on_server));
        eprintln!(
            "{file}: {of_server:.3?}, and the model {:.3?}",
            time_errors(&queries::simulate(file, "query-vm-slow"))
        );
        assert!(of_server[0] <= median && of_server[1] <= p90);
    }
}
