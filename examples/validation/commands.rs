//! The rows whose figures come from `diagnose` and `review`. `program` is `prefetchsim`.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use serde_json::Value as Json;

use crate::diagnoses::{Change, Ranges};
use crate::queries::profile_without;

pub fn diagnose_ranges(program: &Path) -> String {
    let row = |what: &str, ranges: Ranges| {
        format!("| {what} | {} | {} | {:.1} |", ranges.holding, ranges.count, ranges.median_span)
    };
    let named = |table: &str| Some(profile_without("second-vm", table));
    [
        row("Unknown", Ranges::of(program, "second/timings.csv", |_| None)),
        row(
            "Named with `--set machine`, and fitted without the scan's table",
            Ranges::of(program, "second/timings.csv", named),
        ),
    ]
    .join("\n")
}

pub fn diagnose_statements(program: &Path) -> String {
    let (offered, others): (Vec<Change>, Vec<Change>) =
        Change::all(program).into_iter().partition(|change| change.predicted_speed_up.is_some());
    let row = |what: &str, changes: &[Change], holds: fn(&Change) -> bool| {
        format!("| {what} | {} | {} |", changes.iter().filter(|change| holds(change)).count(), changes.len())
    };
    [
        row("The likeliest time was within 25% of the real one", &offered, Change::is_near),
        row("A gain of over 1.25x was predicted, and the real one was under 1.1x", &offered, Change::is_false_promise),
        row("A bitmap scan was not offered, and would have gained over 1.25x", &others, |change| {
            change.real_speed_up > 1.25
        }),
    ]
    .join("\n")
}

pub fn held_out_suites(program: &Path) -> Result<String, Box<dyn Error>> {
    let suites = [
        ("proposal", "proposal-held-out", "Other tables and machines"),
        ("proposal", "proposal-held-out-joins", "Joins, table scans and fast devices"),
        ("adaptive", "held-out", "Other seeds, sizes and servers"),
        ("adaptive", "held-out-first", "The same, but the policy was changed once in their light"),
    ];
    let mut rows = Vec::new();
    for (policy, suite, what) in suites {
        let (own, baseline) = (review(program, policy, suite)?, review(program, "pg19", suite)?);
        let mean = own["against"]["baseline"]["geometric_mean"].as_f64().ok_or("a review has no mean")?;
        let worst = of_each_case(&own, "vs_baseline_after_one_read").fold(0.0, f64::max);
        let [slower, baseline_slower] = [&own, &baseline]
            .map(|review| of_each_case(review, "vs_off_after_one_read").filter(|ratio| *ratio > 1.1).count());
        let cases = of_each_case(&own, "vs_off").count();
        rows.push(format!("| `{policy}` | [{what}](../examples/{suite}.toml) | {cases} | {mean:.3} | {worst:.2} | {slower} | {baseline_slower} |"));
    }
    Ok(rows.join("\n"))
}

fn review(program: &Path, policy: &str, suite: &str) -> Result<Json, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(program);
    command.args(["review", policy, "--baseline=pg19", "--hunt-cases=0", "--format=json"]);
    command.arg(format!("--suite={}/examples/{suite}.toml", env!("CARGO_MANIFEST_DIR")));
    let output = command.current_dir(&folder).env("XDG_CACHE_HOME", folder.path()).output()?;
    Ok(serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?)
}

fn of_each_case<'a>(review: &'a Json, key: &'a str) -> impl Iterator<Item = f64> + 'a {
    review["cases"].as_array().into_iter().flatten().filter_map(move |case| case[key].as_f64())
}
