//! The conditions of a scenario, as the headings of tables and plots give them.

use crate::base::words::percent;
use crate::scenario::node::value_text;
use crate::store::Results;

/// The conditions in one line, without those that are swept.
pub fn setting(results: &Results) -> String {
    let top = Section { results, prefixes: vec![String::new()], pointer: String::new() };
    let value = |key: &str| top.value(key);
    // The scenario may have overridden the machine's.
    let latency = value("device.latency").and_then(|latency| match latency.starts_with('{') {
        true => value("device.latency.mean"),
        false => Some(latency),
    });
    let scaled = |key: &str, what: &str| value(key).filter(|by| by != "1.0").map(|by| format!("{what} x{by}"));
    let machine = [
        value("machine").map(|machine| format!("machine {machine}")),
        latency.map(|latency| format!("{latency} reads")),
        scaled("scale.latency", "latency"),
        scaled("scale.cpu", "CPU costs"),
        value("postgres.io_method").map(|method| format!("io_method {method}")),
        value("postgres.direct_io").map(|direct| if direct == "true" { "direct I/O" } else { "buffered I/O" }.into()),
        results.shard.map(|shard| format!("shard {shard}")),
    ];
    let joins = results.scenario["join"].as_array().map_or(0, Vec::len);
    let joins = (1..=joins).map(|number| {
        let prefixes = vec!["join.".into(), format!("join.{number}.")];
        Section { results, prefixes, pointer: format!("/join/{}", number - 1) }.join()
    });
    let mut parts: Vec<String> = [top.scan()].into_iter().chain(joins).chain([list(machine)]).collect();
    let separator = if parts.len() > 2 { "; " } else { ", " };
    parts.retain(|part| !part.is_empty());
    parts.join(separator)
}

fn list(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The top level of a scenario, or one of its joins.
struct Section<'a> {
    results: &'a Results,
    /// What a sweep may write before its keys.
    prefixes: Vec<String>,
    pointer: String,
}

impl Section<'_> {
    fn value(&self, key: &str) -> Option<String> {
        let covers = |swept: &str, key: String| key == swept || key.starts_with(&format!("{swept}."));
        let is_swept = |swept: &&str| self.prefixes.iter().any(|prefix| covers(swept, format!("{prefix}{key}")));
        let found = self.results.scenario.pointer(&format!("{}/{}", self.pointer, key.replace('.', "/")));
        found.filter(|_| !self.results.axes().concat().iter().any(is_swept)).map(value_text)
    }

    fn scan(&self) -> String {
        let layout = self.value("workload.layout");
        let heap = |state: String| match state.parse::<f64>() {
            Ok(fraction) => format!("heap {} cached", percent(fraction)),
            _ if state == "os" => "heap in the kernel's cache".into(),
            _ if state == "trace" => "heap cached as captured".into(),
            _ if state.starts_with(['{', '[']) || layout.as_deref() == Some("miss-pattern") => {
                "heap partly cached".into()
            }
            _ => format!("heap {state}"),
        };
        let misses = |source: String| match source.parse::<f64>() {
            Ok(share) => Some(format!("{} of misses in the kernel's cache", percent(share))),
            _ => (source == "os").then(|| "misses in the kernel's cache".into()),
        };
        let workers = self.value("scan.parallel_workers").filter(|workers| workers != "0");
        list([
            layout.as_ref().map(|layout| if layout == "trace" { "a trace".into() } else { format!("{layout} layout") }),
            self.value("scan.kind").filter(|kind| kind != "index").map(|kind| format!("{kind} scan")),
            workers.map(|workers| format!("{workers} parallel workers")),
            self.value("workload.direction").filter(|direction| direction != "forward"),
            self.value("workload.rows").map(|rows| format!("{rows} rows")),
            self.value("consumer.limit").map(|limit| format!("LIMIT {limit}")),
            self.value("cache.heap").map(heap),
            self.value("cache.misses").and_then(misses),
        ])
    }

    fn join(&self) -> String {
        let kind = match self.value("kind").as_deref() {
            Some("merge") => "merge join",
            Some(_) => "nested loop",
            None => "join",
        };
        let is_same_table = self.results.scenario.pointer(&format!("{}/cache", self.pointer)).is_none();
        let count = |key: &str, what: &str| {
            self.value(key).filter(|text| text.parse::<u64>().is_ok()).map(|count| format!("{count} {what}"))
        };
        let details = list([
            is_same_table.then(|| "the same table".into()),
            Some(self.scan()).filter(|scan| !scan.is_empty()),
            self.value("probes.path").map(|_| "probes from a file".into()),
            self.value("probes.keys").map(|keys| format!("{keys} keys")),
            count("probes.entries", "matching"),
            count("probes.taken", "taken"),
        ]);
        if details.is_empty() { kind.into() } else { format!("{kind} with {details}") }
    }
}
