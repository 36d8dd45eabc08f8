//! The rows that compare the simulator with the recorded queries of a patched server.

use crate::queries::{self, Effect, Query, simulate};

pub fn counters() -> String {
    let row = |what: &str, queries: &[Query]| {
        let exact = queries.iter().filter(|query| query.has_exact_counters()).count();
        format!("| {what} | queries | {exact} | {} |", queries.len())
    };
    let (scans, undetermined): (Vec<Query>, Vec<Query>) =
        simulate("counters.csv", "query-vm").into_iter().partition(Query::is_determined);
    [
        row("Scans: all seven counters of EXPLAIN (IO)", &scans),
        row("The same, for whole sequential scans of a partly cached table", &undetermined),
        row("Joins: those of both scans, and their `Buffers`", &simulate("join-counters.csv", "query-vm")),
    ]
    .join("\n")
}

pub fn rules(effects: &[Effect]) -> String {
    let clear: Vec<&Effect> = effects.iter().filter(|effect| effect.is_clear()).collect();
    let right = clear.iter().filter(|effect| effect.has_right_sign()).count();
    let close = effects.iter().filter(|effect| effect.is_close()).count();
    let signs = format!("| The direction, where the time changed by over 15% | cases | {right} | {} |", clear.len());
    let ratios = format!("| The ratio of the times, to within 8% | cases | {close} | {} |", effects.len());
    [signs, ratios].join("\n")
}

pub fn predicted_times() -> String {
    [
        times("Parallel scans, and queries that run together", &simulate("clients.csv", "query-vm-slow")),
        times("Joins, recorded on another machine", &simulate("join-slow-disk.csv", "query-vm-slow")),
    ]
    .join("\n")
}

pub fn fitted_times() -> String {
    queries::FITTED.map(|(machine, _)| times(&format!("`{machine}`"), &queries::fitted(machine))).join("\n")
}

pub fn held_out_times() -> String {
    let row = |what: &str, runs: Vec<&Query>, targets: [f64; 2]| {
        let count = runs.len();
        let [median, p90] = queries::time_errors(runs).map(|error| 100.0 * error);
        let cells = |error: f64, target: f64| {
            let bold = if error > target { "**" } else { "" };
            format!("{bold}{error:.1}{bold} | {target}")
        };
        format!("| {what} | {count} | % | {} | {} |", cells(median, targets[0]), cells(p90, targets[1]))
    };
    let [slow, first, second] = queries::FITTED.map(|(machine, _)| queries::held_out(machine));
    let mut rows = vec![
        row("`query-vm-slow`, the 1 ms disk", slow.iter().collect(), [5.0, 15.0]),
        row("`second-vm`, scans and joins", second.iter().collect(), [10.0, 30.0]),
        row("`query-vm`", first.iter().collect(), [12.0, 30.0]),
    ];
    for (direct_io, path) in [("on", "direct"), ("off", "buffered")] {
        for method in ["worker", "io_uring", "sync"] {
            let takes_path = |query: &&Query| query.text("direct_io") == direct_io && query.text("io_method") == method;
            let runs: Vec<&Query> = first.iter().filter(takes_path).collect();
            if !runs.is_empty() {
                rows.push(row(&format!("`query-vm`, {path} `{method}`"), runs, [12.0, 30.0]));
            }
        }
    }
    rows.join("\n")
}

pub fn batches() -> String {
    let scans = queries::direct_io_uring_scans();
    let [waits, distance] = queries::median_errors_of_waits_and_distance(&scans).map(|error| 100.0 * error);
    let row = |what: &str, error: f64| format!("| {what} | {} | % | {error:.1} |", scans.len());
    [row("The reads that were waited for", waits), row("The average distance", distance)].join("\n")
}

/// Whether a held-out prediction has the right sign, where prefetching changed a time by over a quarter.
pub fn held_out_directions() -> String {
    let rows = |machine: &str| {
        let clear = Effect::of_prefetching(&queries::held_out(machine)).into_iter();
        let (gains, losses): (Vec<Effect>, Vec<Effect>) = clear.partition(|effect| effect.measured < 1.0);
        [("Gained", gains), ("Lost", losses)].map(|(change, effects)| {
            let right = effects.iter().filter(|effect| effect.has_right_sign()).count();
            format!("| `{machine}` | {change} | cases | {right} | {} |", effects.len())
        })
    };
    ["second-vm", "query-vm"].map(rows).concat().join("\n")
}

fn times(what: &str, queries: &[Query]) -> String {
    let [median, p90] = queries::time_errors(queries).map(|error| 100.0 * error);
    format!("| {what} | {} | % | {median:.1} | {p90:.1} |", queries.len())
}
