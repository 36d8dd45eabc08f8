//! The cases that a hunt may try: a choice for each of a list of traits. A trait's first option is its simplest.

use serde_json::{Value as Json, json};

use crate::base::random::Seed;

/// Block switches in a case, at most. It keeps a hunt within a minute even for a script.
const MAX_STEPS: u64 = 6000;

/// For each trait, the number of the chosen option.
pub type Genome = Vec<usize>;

pub struct Space {
    /// A scenario key, or one of the lower-case words that [`Space::case`] reads. `null` leaves a key at its default.
    traits: Vec<(&'static str, Vec<Json>)>,
}

impl Space {
    pub fn new() -> Self {
        let periodic = |period: u64| json!({ "pattern": "periodic", "period": period });
        let bursts = |hits: u64, misses: u64| json!({ "pattern": "bursts", "hits": hits, "misses": misses });
        let traits = [
            ("steps", json!([1, 2, 3, 4, 6, 8, 12, 20, 40, 100, 200, 400, 800, 1500, 3000, MAX_STEPS])),
            // How many times larger the table is than the part that is scanned. Above 1 the scan stops early.
            ("table", json!([1, 2, 10, 1000])),
            ("stop", json!(["stop_after", "limit"])),
            ("consumer", json!(["plain", "plain", "plain", "rescans", "restores"])),
            (
                "workload.layout",
                json!(["sequential", "random", "miss-pattern", "runs", "cyclic", "periodic", "shuffle", "zipf"]),
            ),
            ("workload.rows_per_page", json!([61, 1, 5, 21, 157])),
            ("workload.items_per_leaf", json!([null, null, 20, 100, 1300])),
            ("workload.direction", json!([null, null, "backward"])),
            ("period", json!([1, 2, 3, 5, 8, 16, 32, 64, 128, 300, 600, 1000])),
            ("cold_prefix", json!([0, 1, 3, 10, 50])),
            ("run_pages", json!([16, 2, 4, 64])),
            ("cycles", json!([100, 2, 7, 30])),
            ("jump", json!([10007, 101, 997, 7919])),
            ("row_scatter", json!([8, 60, 1000])),
            (
                "cache.heap",
                json!([
                    "cold", "cold", "os", "cached", 0.3, 0.7, 0.9, 0.99, 0.998, periodic(4), periodic(20), periodic(200),
                    bursts(50, 5), bursts(1000, 20), { "pattern": "warm-up", "pages": 100, "fraction": 1.0 },
                    [{ "pages": 10, "heap": "cold" }, { "pages": 100_000, "heap": "cached" }],
                ]),
            ),
            ("cache.index", json!([null, "cached", "cached", "os"])),
            ("consumer.all_visible", json!([null, null, null, null, 0.5, 0.95, 0.999])),
            (
                "machine",
                json!([
                    null,
                    "sata-ssd",
                    "hdd",
                    "ebs-gp3",
                    "ebs-io2",
                    "azure-premium",
                    "page-server",
                    "reference-vm",
                    "query-vm"
                ]),
            ),
            ("postgres.io_method", json!([null, "io_uring", "sync"])),
            ("postgres.direct_io", json!([null, true])),
            ("postgres.io_workers", json!([null, 1, 8, 32])),
            ("postgres.effective_io_concurrency", json!([null, 1, 4, 64, 256])),
            ("postgres.shared_buffers", json!([null, "128MB"])),
            ("cpu.per_tuple", json!([null, "30ns", "500ns", "3us", "30us"])),
            ("scale.cpu", json!([null, null, 0.5, 2])),
            ("scale.latency", json!([null, null, 0.5, 2])),
            ("scan.kind", json!([null, null, null, null, "bitmap", "sequential"])),
            ("scan.parallel_workers", json!([null, null, null, null, null, 2])),
            ("postgres.io_max_workers", json!([null, null, 8, 32])),
            ("neighbour", json!([null, null, null, null, null, "same table", "own table", "many equal"])),
            ("join", json!([null, null, null, "nested-loop", "nested-loop", "merge"])),
            (
                "probes",
                json!([
                    { "entries": 5 },
                    { "entries": { "distribution": "geometric", "mean": 3 } },
                    { "entries": { "distribution": "uniform", "min": 20, "max": 140 } },
                    { "entries": 2000, "taken": 5 },
                    { "entries": 400, "taken": [{ "count": 1, "weight": 19 }, { "count": 50 }] },
                    { "keys": "ascending", "entries": 8, "repeats": 0.3 },
                    { "keys": "ascending", "entries": 1, "gap": 2, "repeats": 0.3 },
                ]),
            ),
            ("cache.misses", json!([null, null, null, null, 0.5, 0.9])),
        ];
        Self {
            traits: traits
                .into_iter()
                .map(|(key, options)| (key, options.as_array().cloned().unwrap_or_default()))
                .collect(),
        }
    }

    pub fn random(&self, seed: Seed) -> Genome {
        (0..).zip(&self.traits).map(|(n, (_, options))| seed.below(n, options.len() as u64) as usize).collect()
    }

    /// Draws about three traits anew.
    pub fn mutate(&self, genome: &Genome, seed: Seed) -> Genome {
        let (other, probability) = (self.random(seed.nth(0)), 3.0 / genome.len() as f64);
        (0..genome.len()).map(|n| if seed.unit(1 + n as u64) < probability { other[n] } else { genome[n] }).collect()
    }

    /// The scenario that a genome stands for.
    pub fn case(&self, genome: &Genome) -> Json {
        let chosen = || self.traits.iter().zip(genome).map(|((key, options), choice)| (*key, &options[*choice]));
        let get = |wanted: &str| chosen().find(|(key, _)| *key == wanted).map_or(&Json::Null, |(_, value)| value);
        let number = |key: &str| get(key).as_u64().unwrap_or(1);
        let mut case = json!({});
        for (key, value) in chosen().filter(|(_, value)| !value.is_null()) {
            match key.split_once('.') {
                Some((section, key)) => case[section][key] = value.clone(),
                None if key == "machine" => case[key] = value.clone(),
                None => {}
            }
        }
        let layout = get("workload.layout").as_str().unwrap_or_default();
        let (own_keys, by_page): (&[&str], bool) = match layout {
            "sequential" => (&[], true),
            "miss-pattern" => (&["period", "cold_prefix"], true),
            "runs" => (&["run_pages"], true),
            "cyclic" => (&["cycles"], false),
            "periodic" => (&["jump"], false),
            "shuffle" => (&["row_scatter"], false),
            _ => (&[], false),
        };
        own_keys.iter().for_each(|key| case["workload"][key] = get(key).clone());
        if layout == "miss-pattern" && case["cache"]["heap"] != "os" {
            case["cache"]["heap"] = "cold".into();
        }
        // Direct I/O has no use for the kernel's cache.
        for relation in ["heap", "index"].into_iter().filter(|_| !get("postgres.direct_io").is_null()) {
            if case["cache"].get(relation).is_some_and(|state| state == "os") {
                case["cache"][relation] = "cold".into();
            }
        }
        let ignores_misses = case["cache"]["heap"] == "os" || !get("postgres.direct_io").is_null();
        let (steps, per_step) = (number("steps"), if by_page { number("workload.rows_per_page") } else { 1 });
        // The table fits in the smaller of the two buffer pools.
        let entries = (steps * per_step).min(MAX_STEPS * get("workload.items_per_leaf").as_u64().unwrap_or(366));
        let rows = (entries * number("table")).min(if by_page {
            12_000 * per_step
        } else {
            12_000 * number("workload.rows_per_page").min(5)
        });
        case["workload"]["rows"] = rows.into();
        if rows > entries {
            case["consumer"][get("stop").as_str().unwrap_or_default()] = entries.into();
        }
        match get("consumer").as_str() {
            Some("rescans") if steps <= MAX_STEPS / 20 => case["consumer"]["rescans"] = 20.into(),
            Some("restores") => case["consumer"]["restore_every"] = (20 * per_step).into(),
            _ => {}
        }
        let remove = |case: &mut Json, section: &str, keys: &[&str]| {
            if let Some(table) = case.get_mut(section).and_then(Json::as_object_mut) {
                table.retain(|key, _| !keys.contains(&key.as_str()));
            }
        };
        if ignores_misses {
            remove(&mut case, "cache", &["misses"]);
        }
        if !get("postgres.io_max_workers").is_null() {
            remove(&mut case, "postgres", &["io_workers"]);
        }
        // Only an index scan has a direction, marks and all-visible pages. Any other takes a small table whole.
        if !get("scan.kind").is_null() {
            remove(&mut case, "workload", &["direction"]);
            remove(&mut case, "consumer", &["all_visible", "restore_every", "rescans"]);
        }
        if case.get("consumer").and_then(Json::as_object).is_some_and(|consumer| !consumer.is_empty()) {
            remove(&mut case, "scan", &["parallel_workers"]);
        }
        if let Some(kind) = get("join").as_str().filter(|_| get("scan.kind").is_null()) {
            make_inner_side(&mut case, kind, get("probes"), steps);
        }
        match get("neighbour").as_str() {
            Some("many equal") if steps > MAX_STEPS / 8 || case.get("join").is_some() => {}
            Some("many equal") => {
                let own =
                    ["workload", "cache", "scan", "consumer"].map(|key| Some((key.into(), case.get(key)?.clone())));
                let count = ("count".into(), 7.into());
                case["client"] = json!([Json::Object([count].into_iter().chain(own.into_iter().flatten()).collect())]);
            }
            Some("same table") => case["client"] = json!([{ "consumer": { "limit": entries } }]),
            Some(_) => {
                case["client"] = json!([{ "workload": { "layout": "random", "rows": steps, "rows_per_page": 1 } }])
            }
            None => {}
        }
        case.as_object_mut().into_iter().for_each(|top| top.retain(|_, value| *value != json!({})));
        case
    }
}

/// Turns the case's scan into the inner side of a join, whose outer side is a small table in random order.
fn make_inner_side(case: &mut Json, kind: &str, probes: &Json, steps: u64) {
    let mut join = json!({ "kind": kind, "workload": case["workload"], "cache": case["cache"], "probes": probes });
    if let Some(share) = case["consumer"].get("all_visible") {
        join["consumer"] = json!({ "all_visible": share });
    }
    // Only the outer scan's plain states apply to any layout.
    let outer_heap = Some(&case["cache"]["heap"]).filter(|state| state.is_string()).map_or(json!("cold"), Json::clone);
    case["cache"] = json!({ "heap": outer_heap, "index": "cached" });
    case["workload"] = json!({ "layout": "random", "rows": steps.div_ceil(30).max(2), "rows_per_page": 1 });
    case["consumer"] = json!({});
    case["join"] = json!([join]);
}
