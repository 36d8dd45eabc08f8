//! Tomas Vondra's runs on three large machines, each beside its simulation. The validation page uses this too.
//!
//! The runs are not ours to publish, so they are read from the folder that `MANY_CORES` names.

use std::path::{Path, PathBuf};

use prefetchsim::Simulator;
use rayon::prelude::*;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::queries::{Effect, Row, median_and_p90, rows_at};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/many-cores");
pub const MACHINES: [&str; 3] = ["ryzen-nvme", "ryzen-sata", "xeon"];

pub struct ColdRun {
    row: Row,
    pub predicted_ms: f64,
}

impl ColdRun {
    fn number(&self, column: &str) -> f64 {
        self.row[column].parse().unwrap()
    }

    pub fn has(&self, column: &str, value: &str) -> bool {
        self.row[column] == value
    }

    /// The real time and the predicted one. Runs differ in their key ranges, so these are for each page.
    fn paces(&self) -> [f64; 2] {
        let pages = if self.has("scan", "sequential") { 1.0 } else { self.number("pages") };
        [self.number("cold_ms"), self.predicted_ms].map(|time| time / pages)
    }
}

pub fn folder() -> Option<PathBuf> {
    std::env::var_os("MANY_CORES").map(PathBuf::from)
}

/// The runs of `machine`, each simulated on its built-in profile.
pub fn fitted(folder: &Path, machine: &str) -> Vec<ColdRun> {
    simulate(folder, machine, |_| machine.into())
}

/// The same runs, each as predicted by a profile that has not seen its table.
pub fn held_out(folder: &Path, machine: &str) -> Vec<ColdRun> {
    simulate(folder, machine, |table| format!("{FOLDER}/without/{machine}/{table}.toml"))
}

fn simulate(folder: &Path, machine: &str, profile_for: impl Fn(&str) -> String + Sync) -> Vec<ColdRun> {
    let (all, tables) =
        (rows_at(&folder.join(format!("{machine}.csv"))), rows_at(&Path::new(FOLDER).join("tables.csv")));
    // A table takes long to build, so its runs are the points of one sweep.
    let mut sweeps: Vec<Vec<&Row>> = Vec::new();
    for row in &all {
        let kind = |row: &Row| (row["table"].clone(), row["version"].clone(), row["scan"] == "sequential");
        match sweeps.iter_mut().find(|sweep| kind(sweep[0]) == kind(row)) {
            Some(sweep) => sweep.push(row),
            None => sweeps.push(vec![row]),
        }
    }
    let run = |rows: &Vec<&Row>| {
        let table = tables.iter().find(|table| table["table"] == rows[0]["table"]).unwrap();
        let runs = Simulator::new().run_toml(&sweep(&profile_for(&table["table"]), table, rows)).unwrap();
        assert_eq!(runs.len(), rows.len());
        let cold_run = |(row, run): (&&Row, prefetchsim::Run)| ColdRun {
            row: (*row).clone(),
            predicted_ms: run.metrics.elapsed_ms,
        };
        rows.iter().zip(runs).map(cold_run).collect::<Vec<_>>()
    };
    sweeps.par_iter().flat_map_iter(run).collect()
}

fn sweep(profile: &str, table: &Row, rows: &[&Row]) -> String {
    let given =
        ["layout", "rows", "rows_per_page", "noise", "cycles"].into_iter().filter(|key| !table[*key].is_empty());
    let workload: String = given.map(|key| format!("workload.{key} = '{}'\n", table[key])).collect();
    let points: Vec<Vec<(&str, String)>> = rows.iter().map(|row| keys_of(row, table)).collect();
    let keys: Vec<&str> = points[0].iter().map(|(key, _)| *key).collect();
    let axis = |n: usize| format!("'{}' = {:?}\n", keys[n], Vec::from_iter(points.iter().map(|point| &point[n].1)));
    format!(
        "machine = '{profile}'\npolicy = {{ use = 'doubling', start = 'table-scans' }}\npostgres.version = {}
        {workload}[sweep]\n{}together = [{keys:?}]",
        rows[0]["version"],
        String::from_iter((0..keys.len()).map(axis))
    )
}

fn keys_of(row: &Row, table: &Row) -> Vec<(&'static str, String)> {
    let mut keys = vec![
        ("scan.kind", row["scan"].clone()),
        ("postgres.effective_io_concurrency", row["effective_io_concurrency"].clone()),
        ("postgres.shared_buffers", row["shared_buffers"].clone()),
    ];
    if row["version"] == "18" {
        let workers = if row["io_workers"].is_empty() { "3" } else { &row["io_workers"] };
        keys.extend([("postgres.io_method", row["io_method"].clone()), ("postgres.io_workers", workers.into())]);
    }
    if row["scan"] != "sequential" {
        let from = row["from"].parse::<f64>().unwrap() / table["keys"].parse::<f64>().unwrap();
        let share = share_below(from, table["noise"].parse().ok());
        keys.extend([("scan.from", share.to_string()), ("scan.entries", row["rows"].clone())]);
    }
    keys
}

/// Of keys that are spread evenly from 0 to 1 before the noise is added.
fn share_below(key: f64, noise: Option<f64>) -> f64 {
    let normal = Normal::standard();
    let integral = |z: f64| z * normal.cdf(z) + normal.pdf(z);
    noise.map_or(key, |noise| noise * (integral(key / noise) - integral((key - 1.0) / noise)))
}

/// The median and the 90th percentile.
pub fn time_errors<'a>(runs: impl IntoIterator<Item = &'a ColdRun>) -> [f64; 2] {
    median_and_p90(runs.into_iter().map(|run| (run.predicted_ms / run.number("cold_ms") - 1.0).abs()).collect())
}

/// The settings that changed the real time by over 25%, against three workers at a concurrency of 16.
pub fn effects(runs: &[ColdRun]) -> Vec<Effect> {
    let is_default = |run: &&ColdRun| run.has("io_workers", "3") && run.has("effective_io_concurrency", "16");
    let effect = |run: &ColdRun| {
        let is_same_query =
            |other: &&ColdRun| ["table", "width", "scan"].iter().all(|key| other.has(key, &run.row[*key]));
        let default = runs.iter().filter(is_default).find(is_same_query)?;
        let [measured, predicted] = [0, 1].map(|n| run.paces()[n] / default.paces()[n]);
        let [table, width, scan, version, method, workers, concurrency] =
            ["table", "width", "scan", "version", "io_method", "io_workers", "effective_io_concurrency"]
                .map(|key| &run.row[key]);
        let method = if workers.is_empty() { format!("`{method}`") } else { format!("{workers} workers") };
        let change = format!("`{table}`, {width} keys, {scan}, version {version}, {method}, concurrency {concurrency}");
        Some(Effect { change, measured, predicted })
    };
    runs.iter().filter_map(effect).filter(Effect::is_large).collect()
}
