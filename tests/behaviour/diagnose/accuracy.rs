//! Predictions from a plan alone, against what real servers then took.

use rayon::prelude::*;
use serde_json::Value as Json;

use crate::support::queries::{Row, rows};
use crate::support::{Folder, number, path};

fn figure(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

fn cures(folder: &Folder, arguments: &str) -> Vec<Json> {
    folder.json(&format!("diagnose {arguments}"))["statements"][0]["cures"].as_array().unwrap().clone()
}

#[test]
fn the_likeliest_times_of_everyday_statements_are_near_the_real_ones() {
    let (folder, mut errors, mut unoffered_gains) = (Folder::new(), Vec::new(), Vec::new());
    for row in rows("../statements/times.csv") {
        let file = path(&format!("tests/data/statements/{}", row["plan"]));
        let flags = "-s postgres.direct_io=true -s postgres.io_workers=3 -t postgres.io_workers=16 -t postgres.effective_io_concurrency=64";
        let cures = cures(&folder, &format!("'{file}' {flags}"));
        let nth = |kind: &str, n: usize| cures.iter().filter(|cure| cure["kind"] == kind).nth(n);
        let found = [nth("plan", 0), nth("patch", 0), nth("try", 0), nth("try", 1)];
        for (cure, column) in found.into_iter().zip(["bitmap_ms", "patch_ms", "workers_ms", "patch_workers_ms"]) {
            let (before_ms, real_ms) = (figure(&row, "as_is_ms"), figure(&row, column));
            let Some(likely_ms) = cure.map(|cure| number(&cure["likely_ms"])) else {
                unoffered_gains.push(before_ms / real_ms);
                continue;
            };
            assert!(before_ms / likely_ms <= 1.25 || before_ms / real_ms >= 1.1, "{} {column}", row["plan"]);
            errors.push((likely_ms / real_ms - 1.0).abs());
        }
    }
    let near = errors.iter().filter(|error| **error <= 0.25).count();
    println!("{near} of {} are within 25%", errors.len());
    println!("The changes that were not offered had these speed-ups: {unoffered_gains:.2?}");
    assert!(errors.len() > 54 && 5 * near >= 4 * errors.len());
}

/// Diagnoses each recorded scan without prefetching, and returns the share whose range holds the time with it.
fn share_held(file: &str, machine_flag: impl Fn(&str) -> String + Sync) -> f64 {
    let all = rows(file);
    let same = ["table", "scan", "direction", "limit", "heap", "direct_io", "row_work"];
    let prefetched =
        all.iter().filter(|on| on["prefetch"] == "on" && on["rule"] == "stock" && figure(on, "read") > 0.0);
    let without =
        |on: &Row| all.iter().find(|off| off["prefetch"] == "off" && same.iter().all(|key| on[*key] == off[*key]));
    let pairs: Vec<(&Row, &Row)> = prefetched.filter_map(|on| Some((on, without(on)?))).collect();
    let range = |(on, off): &(&Row, &Row)| {
        let [table, rows, hit, read, io, total] =
            ["table", "rows", "hit", "read", "io_time_ms", "elapsed_ms"].map(|key| &off[key]);
        let direction = if off["direction"] == "backward" { " Backward" } else { "" };
        let text = format!(
            "Index Scan{direction} using k on {table} (actual rows={rows} loops=1)\n  Buffers: shared hit={hit} read={read}
            I/O Timings: shared read={io}\nExecution Time: {total} ms"
        );
        let known = ["io_method", "direct_io", "io_workers", "effective_io_concurrency"]
            .into_iter()
            .filter(|key| !on[*key].is_empty());
        let sets: String = known.map(|key| format!(" --set postgres.{key}={}", on[key])).collect();
        let cures = cures(Folder::new().write("plan", text), &format!("plan {sets} {}", machine_flag(table)));
        let patch = cures.iter().find(|cure| cure["kind"] == "patch").unwrap();
        ["low_ms", "high_ms"].map(|key| patch[key].as_f64().unwrap_or(f64::NAN) / figure(on, "elapsed_ms"))
    };
    let ranges: Vec<[f64; 2]> = pairs.par_iter().map(range).collect();
    let held = ranges.iter().filter(|[low, high]| (*low..=*high).contains(&1.0)).count();
    let mut spans: Vec<f64> = ranges.iter().map(|[low, high]| high / low).collect();
    spans.sort_by(f64::total_cmp);
    println!("{file}: {held} of {} ranges hold, and the median span is {:.2}", spans.len(), spans[spans.len() / 2]);
    // A range can hold by being useless.
    assert!(spans.len() > 15 && spans[spans.len() / 2] <= 4.0);
    held as f64 / spans.len() as f64
}

#[test]
fn the_range_holds_what_the_patched_server_took() {
    assert!(share_held("timings.csv", |_| String::new()) >= 0.8);
}

#[test]
fn the_range_holds_on_a_second_machine_whether_or_not_it_is_named() {
    let fitted_without =
        |table: &str| format!("--set 'machine={}'", path(&format!("tests/data/queries/second/without/{table}.toml")));
    assert!(share_held("second/timings.csv", |_| String::new()) >= 0.8);
    assert!(share_held("second/timings.csv", fitted_without) >= 0.8);
}
