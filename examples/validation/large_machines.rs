//! The tables on the three large machines. Their runs are not in the project, so the tables are kept in a file.

use std::fs;
use std::io;
use std::path::Path;

use crate::many_cores::{self, ColdRun, MACHINES, time_errors};
use crate::queries::Effect;

const TABLES: [&str; 5] = ["uniform", "linear", "linear_10", "cyclic_1", "cyclic_25"];
const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/validation/large-machines.md");

/// They are computed again if `MANY_CORES` names the runs' folder.
pub fn tables() -> io::Result<String> {
    if let Some(folder) = many_cores::folder() {
        fs::write(KEPT, computed(&folder))?;
    }
    Ok(fs::read_to_string(KEPT)?.trim_end().into())
}

fn computed(folder: &Path) -> String {
    let held_out = MACHINES.map(|machine| (machine, many_cores::held_out(folder, machine)));
    let fitted = MACHINES.map(|machine| (machine, many_cores::fitted(folder, machine)));
    let summaries = [("Left out", &held_out), ("Fitted", &fitted)].map(|(standing, machines)| {
        String::from_iter(machines.iter().map(|(machine, runs)| summary(standing, machine, runs)))
    });
    format!(
        "| The table was | Machine | Runs | Median error | 90th percentile | Directions right | Out of |
|---|---|---:|---:|---:|---:|---:|
{}
These are the median error and the 90th percentile for each table that was left out:

| Machine | `{}` |
|---|{}
{}
These directions were reversed when their table was left out:

| Machine | Case | Real ratio | Simulated |
|---|---|---:|---:|
{}",
        summaries.concat(),
        TABLES.join("` | `"),
        "---:|".repeat(TABLES.len()),
        String::from_iter(held_out.iter().map(|(machine, runs)| by_table(machine, runs))),
        String::from_iter(held_out.iter().map(|(machine, runs)| reversals(machine, runs))),
    )
}

fn summary(standing: &str, machine: &str, runs: &[ColdRun]) -> String {
    let ([median, p90], effects) = (time_errors(runs).map(|error| 100.0 * error), many_cores::effects(runs));
    let right = effects.iter().filter(|effect| effect.has_right_sign()).count();
    format!("| {standing} | `{machine}` | {} | {median:.1}% | {p90:.1}% | {right} | {} |\n", runs.len(), effects.len())
}

fn by_table(machine: &str, runs: &[ColdRun]) -> String {
    let cell = |table| {
        let [median, p90] = time_errors(runs.iter().filter(|run| run.has("table", table))).map(|error| 100.0 * error);
        format!("{median:.0}%, {p90:.0}%")
    };
    format!("| `{machine}` | {} |\n", TABLES.map(cell).join(" | "))
}

fn reversals(machine: &str, runs: &[ColdRun]) -> String {
    let row = |Effect { change, measured, predicted }| {
        format!("| `{machine}` | {change} | {measured:.2} | {predicted:.2} |\n")
    };
    many_cores::effects(runs).into_iter().filter(|effect| !effect.has_right_sign()).map(row).collect()
}
