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
    let second = ["second/timings.csv", "second/joins.csv"].map(|file| simulate(file, "second-vm"));
    let unchanged: Vec<Query> = second.into_iter().flatten().filter(|query| query.text("rule") == "stock").collect();
    [
        times("`query-vm-slow`", &simulate("slow-disk.csv", "query-vm-slow")),
        times("`query-vm`", &simulate("timings.csv", "query-vm")),
        times("`second-vm`", &unchanged),
    ]
    .join("\n")
}

fn times(what: &str, queries: &[Query]) -> String {
    let [median, p90] = queries::time_errors(queries).map(|error| 100.0 * error);
    format!("| {what} | {} | % | {median:.1} | {p90:.1} |", queries.len())
}
