//! What `diagnose` predicts from a plan alone, beside what real servers then took. The validation page uses this too.

use std::fs;
use std::path::Path;
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value as Json;

use super::queries::{Row, rows};

const STATEMENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/statements");

fn figure(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// The statement's time and its cures. `program` is `prefetchsim`.
fn answer(program: &Path, plan: &Path, flags: impl IntoIterator<Item = String>) -> (f64, Vec<Json>) {
    let output = Command::new(program).args(["diagnose", "--format=json"]).arg(plan).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answer: Json = serde_json::from_slice(&output.stdout).unwrap();
    let statement = &answer["statements"][0];
    (statement["measured_ms"].as_f64().unwrap(), statement["cures"].as_array().unwrap().clone())
}

/// One change to one of the statements in `tests/data/statements`.
pub struct Change {
    pub real_speed_up: f64,
    /// `None` if the change was not offered.
    pub predicted_speed_up: Option<f64>,
}

impl Change {
    pub fn all(program: &Path) -> Vec<Self> {
        let flags = [
            "--set=postgres.direct_io=true",
            "--set=postgres.io_workers=3",
            "--try=postgres.io_workers=16",
            "--try=postgres.effective_io_concurrency=64",
        ];
        let of_statement = |row: Row| {
            let (measured_ms, cures) =
                answer(program, &Path::new(STATEMENTS).join(&row["plan"]), flags.map(String::from));
            let change = |(column, kind, nth): (&str, &str, usize)| {
                let cure = cures.iter().filter(|cure| cure["kind"] == kind).nth(nth);
                let before_ms = figure(&row, "as_is_ms");
                Self {
                    real_speed_up: before_ms / figure(&row, column),
                    predicted_speed_up: cure.map(|cure| measured_ms / cure["likely_ms"].as_f64().unwrap()),
                }
            };
            [
                ("bitmap_ms", "plan", 0),
                ("patch_ms", "patch", 0),
                ("workers_ms", "try", 0),
                ("patch_workers_ms", "try", 1),
            ]
            .map(change)
        };
        rows("../statements/times.csv").into_iter().flat_map(of_statement).collect()
    }

    /// Its likeliest time is within 25% of the real one.
    pub fn is_near(&self) -> bool {
        self.predicted_speed_up.is_some_and(|predicted| (self.real_speed_up / predicted - 1.0).abs() <= 0.25)
    }

    pub fn is_false_promise(&self) -> bool {
        self.predicted_speed_up.is_some_and(|predicted| predicted > 1.25) && self.real_speed_up < 1.1
    }
}

/// The ranges that it gives for scans with the patch, from their plans without prefetching.
pub struct Ranges {
    pub count: usize,
    /// Those that hold the real time.
    pub holding: usize,
    /// A range's highest time over its lowest.
    pub median_span: f64,
}

impl Ranges {
    /// `machine` gives the profile that the user names for a table, if any.
    pub fn of(program: &Path, file: &str, machine: impl Fn(&str) -> Option<String> + Sync) -> Self {
        let all = rows(file);
        let same = ["table", "scan", "direction", "limit", "heap", "direct_io", "row_work"];
        let prefetched =
            all.iter().filter(|on| on["prefetch"] == "on" && on["rule"] == "stock" && figure(on, "read") > 0.0);
        let without =
            |on: &Row| all.iter().find(|off| off["prefetch"] == "off" && same.iter().all(|key| on[*key] == off[*key]));
        let pairs: Vec<(&Row, &Row)> = prefetched.filter_map(|on| Some((on, without(on)?))).collect();
        let range = |(on, off): &(&Row, &Row)| {
            let plan = tempfile::NamedTempFile::new().unwrap();
            fs::write(&plan, plan_of(off)).unwrap();
            let settings = ["io_method", "direct_io", "io_workers", "effective_io_concurrency"];
            let known = settings.into_iter().filter(|key| !on[*key].is_empty());
            let sets = known.map(|key| format!("--set=postgres.{key}={}", on[key]));
            let named = machine(&on["table"]).map(|profile| format!("--set=machine={profile}"));
            let (_, cures) = answer(program, plan.path(), sets.chain(named));
            let patch = cures.iter().find(|cure| cure["kind"] == "patch").unwrap();
            ["low_ms", "high_ms"].map(|key| patch[key].as_f64().unwrap_or(f64::NAN) / figure(on, "elapsed_ms"))
        };
        let ranges: Vec<[f64; 2]> = pairs.par_iter().map(range).collect();
        let holding = ranges.iter().filter(|[low, high]| (*low..=*high).contains(&1.0)).count();
        let mut spans: Vec<f64> = ranges.iter().map(|[low, high]| high / low).collect();
        spans.sort_by(f64::total_cmp);
        Self { count: ranges.len(), holding, median_span: spans[spans.len() / 2] }
    }
}

fn plan_of(scan: &Row) -> String {
    let [table, rows, hit, read, io, total] =
        ["table", "rows", "hit", "read", "io_time_ms", "elapsed_ms"].map(|key| &scan[key]);
    let direction = if scan["direction"] == "backward" { " Backward" } else { "" };
    format!(
        "Index Scan{direction} using k on {table} (actual rows={rows} loops=1)
  Buffers: shared hit={hit} read={read}
  I/O Timings: shared read={io}
Execution Time: {total} ms"
    )
}
