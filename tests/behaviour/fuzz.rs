//! Damaged files and extreme values end in a result or an error, never in a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value as Json;

use crate::support::{Folder, errors, read, seeded};

const SPLINTERS: &[&str] = &[
    "",
    "0",
    "-1",
    "1e308",
    "nan",
    "4294967295",
    "18446744073709551616",
    "\n",
    "\r",
    "\0",
    "\u{feff}",
    "µ",
    "│",
    "\"",
    "'",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ";",
    "|",
    "=",
    ".",
    "#",
    " ",
    "null",
    "(1 row)\n",
];

type Damage = Vec<(Index, usize, &'static str)>;

fn damage() -> impl Strategy<Value = Damage> {
    prop::collection::vec((any::<Index>(), 0..6usize, select(SPLINTERS)), 1..4)
}

fn survives(folder: &Folder, line: &str) -> Result<(), TestCaseError> {
    let output = folder.command(line).output()?;
    prop_assert!(matches!(output.status.code(), Some(0..=2)), "{line}: {}", errors(&output));
    Ok(())
}

/// The file `name` is `sample` with a few stretches replaced.
fn survives_damage(name: &str, sample: &str, damage: Damage, line: &str) -> Result<(), TestCaseError> {
    let mut bytes = sample.as_bytes().to_vec();
    for (place, length, splinter) in damage {
        let start = place.index(bytes.len());
        bytes.splice(start..bytes.len().min(start + length), splinter.bytes());
    }
    survives(Folder::new().write(name, bytes).write("random.csv", "5\n1\n9\n"), line)
}

/// Every key of the schema's sections that takes a scalar, with the ends of its range.
fn extremes() -> Vec<String> {
    let schema: Json = serde_json::from_str(&Folder::new().run("schema")).unwrap();
    let mut sets = Vec::new();
    for section in ["postgres", "device", "cpu", "kernel", "scale", "scan", "consumer", "cache", "workload", "policy"] {
        let table = &schema["properties"][section];
        let table = if section == "policy" { &table["items"]["anyOf"][0] } else { table };
        for (key, kind) in table["properties"].as_object().unwrap() {
            let kind = kind["anyOf"].get(0).unwrap_or(kind);
            let mut values: Vec<String> = kind["enum"].as_array().into_iter().flatten().map(Json::to_string).collect();
            // These are legal at their largest, but then take long.
            let is_work = ["rows", "queries", "rescans", "background_iops"].contains(&key.as_str());
            values.extend(kind.get("minimum").map(Json::to_string));
            if !is_work {
                values.extend(kind.get("maximum").map(Json::to_string));
            }
            let with_units = match kind["pattern"].as_str() {
                Some(pattern) if pattern.contains("B/s") => &["1MB/s", "1000TB/s"][..],
                Some(pattern) if pattern.contains('B') => &["0", "128kB", "64MB", "8TB"],
                Some(_) => &["0", "1ns", "60s"],
                None => &[],
            };
            values.extend(with_units.iter().map(|value| (*value).to_owned()));
            sets.extend(values.iter().map(|value| format!("--set '{section}.{key}={value}'")));
        }
    }
    sets
}

#[test]
fn the_largest_counts_in_stored_results_do_not_overflow() {
    let mut results: Json = serde_json::from_str(&read("tests/data/format-1/results.json")).unwrap();
    for run in results["runs"].as_array_mut().unwrap() {
        for name in
            ["heap_reads", "heap_hits", "index_blocks_read", "index_hits", "wasted_leaves", "wasted_heap_blocks"]
        {
            run["metrics"][name] = u64::MAX.into();
        }
    }
    let folder = Folder::new();
    folder.write("r.json", results.to_string()).run("merge r.json --out out");
    folder.run("merge r.json --format explain");
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn extreme_values(sets in prop::collection::vec(select(extremes()), 1..6)) {
        let policies = "-p pg19 -p adaptive -p cost-model -p fixed -p clairvoyant";
        let line = format!("run {policies} -s workload.rows=900 -s workload.rows_per_page=3 {}", sets.join(" "));
        survives(&Folder::new(), &line)?;
    }

    #[test]
    fn traces(damage in damage(), sample in select(&["trace.csv", "psql.txt"][..])) {
        let sample = match sample {
            "trace.csv" => read("tests/data/format-1/trace.csv"),
            _ => " leaf | ctid\n------+------\n 1 | (0,1)\n 2 | (7,2)\n(2 rows)\n".into(),
        };
        survives_damage("t", &sample, damage, "run --set workload.path=t")?;
    }

    #[test]
    fn scenarios(damage in damage()) {
        let sample = "policy = ['pg19', { use = 'fixed', distance = 4, start = { after_items = 3 } }]
            workload = { layout = 'runs', rows = 90, run_pages = 2 }
            cache.heap = [{ pages = 2, heap = { pattern = 'bursts', hits = 1 } }]
            sweep = { 'device.latency' = { from = '1us', to = '4us', factor = 2 }, seed = [1, 2, 3], together = ['seed', 'device.latency'] }";
        survives_damage("s.toml", sample, damage, "run s.toml")?;
    }

    #[test]
    fn scripts(damage in damage()) {
        survives_damage("s.rhai", &read("examples/slow-decay.rhai"), damage, "run -p s.rhai -s workload.rows=900 -s cache.heap=0.5")?;
    }

    #[test]
    fn recordings(damage in damage()) {
        let sample = r#"{"name":"a","io_method":"sync","max_pinned_buffers":4,"blocks":[1,2,9,2],"resident":[9],"stop_after":3}"#;
        survives_damage("c.jsonl", sample, damage, "replay c.jsonl")?;
    }

    #[test]
    fn results(damage in damage()) {
        survives_damage("r.json", &read("tests/data/format-1/results.json"), damage, "merge r.json")?;
    }

    #[test]
    fn measurements(damage in damage(), sample in 0..3usize) {
        let samples = [
            read("tests/data/samples/traces/orders.explain.txt"),
            "trace,io_method,prefetch,effective_io_concurrency,cpu_ns_per_item,elapsed_ms\nrandom,worker,on,4,100,0.4\n".into(),
            r#"{"fio version":"3","jobs":[{"job options":{"rw":"randread","direct":"1"},"read":{"iops":9000,"io_bytes":81920,
            "total_ios":10,"lat_ns":{"mean":110000},"clat_ns":{"mean":100000,"percentile":{"50.0":90000}}}}]}"#.into(),
        ];
        survives_damage("m", &samples[sample], damage, "calibrate m --out p.toml")?;
    }
}
