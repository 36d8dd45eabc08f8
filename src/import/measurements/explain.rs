//! The index scans in the output of EXPLAIN (ANALYZE, BUFFERS), as text or JSON.

use serde_json::Value as Json;

use crate::base::error::{Error, Result, Source};

const NO_SCAN: &str = "it has no Index Scan with its actual rows; other nodes combine reads, and cannot be used";

/// Totals over all loops.
#[derive(Clone, Debug, Default)]
pub struct ExplainedScan {
    pub name: String,
    pub rows: f64,
    pub hits: f64,
    pub reads: f64,
    pub io_ms: f64,
    pub elapsed_ms: f64,
}

impl ExplainedScan {
    fn checked(self) -> Result<Self, String> {
        if [self.rows, self.hits, self.reads, self.io_ms, self.elapsed_ms].iter().any(|n| !(0.0..1e13).contains(n)) {
            Err("a figure of the scan is out of range".into())
        } else if self.hits + self.reads == 0.0 {
            Err("the scan has no `Buffers`; use EXPLAIN (ANALYZE, BUFFERS)".into())
        } else if self.reads > 0.0 && self.io_ms == 0.0 {
            Err("the scan has reads but no `I/O Timings`; set track_io_timing = on".into())
        } else if self.elapsed_ms <= self.io_ms {
            Err("the scan has no time above its I/O time; only a lone scan can be explained with TIMING OFF".into())
        } else {
            Ok(self)
        }
    }
}

fn is_index_scan(node: &str) -> bool {
    node.starts_with("Index Scan") || node.starts_with("Index Only Scan")
}

/// With TIMING OFF a node has no time of its own. The plan's can stand in if no other node does real work.
fn is_light(node: &str) -> bool {
    ["Limit", "Aggregate", "Result"].iter().any(|light| node.starts_with(light))
}

/// The number that follows `marker`.
fn after(text: &str, marker: &str) -> Option<f64> {
    let word = text.split_once(marker)?.1.split([' ', ')']).next()?.trim_end_matches([',', '"']);
    // A decimal comma must not pass for a smaller number.
    Some(word.trim_end_matches("ms").parse().unwrap_or(f64::NAN))
}

pub fn parse_text(source: &Source) -> Result<Vec<ExplainedScan>> {
    let (mut scans, mut plan_begins, mut in_scan) = (Vec::<(u64, ExplainedScan)>::new(), 0, false);
    let (mut loops, mut working_nodes) = (1.0, 0);
    for (number, line) in (1..).zip(source.text.lines()) {
        let line = line.replace(['\u{a0}', '\t'], " ");
        let line = line.trim_start_matches([' ', '|', '│', '"', '>']);
        let node = line.trim_start_matches(['-', '>', ' ']);
        working_nodes += u32::from(line.contains("(actual") && !is_light(node));
        if let Some((_, actual)) = line.split_once("(actual").filter(|_| is_index_scan(node)) {
            loops = after(actual, "loops=").unwrap_or(1.0);
            let (rows, elapsed_ms) = (after(actual, "rows=").unwrap_or(0.0), after(actual, "..").unwrap_or(0.0));
            let name = source.name.clone();
            scans.push((
                number,
                ExplainedScan { name, rows: rows * loops, elapsed_ms: elapsed_ms * loops, ..Default::default() },
            ));
            in_scan = true;
        } else if let Some(total) = after(line, "Execution Time: ") {
            scans[plan_begins..]
                .iter_mut()
                .filter(|(_, scan)| scan.elapsed_ms == 0.0 && working_nodes == 1)
                .for_each(|(_, scan)| scan.elapsed_ms = total);
            (plan_begins, in_scan, working_nodes) = (scans.len(), false, 0);
        } else if line.starts_with("->") || line.starts_with("Planning") {
            in_scan = false;
        } else if let Some((_, scan)) = scans.last_mut().filter(|_| in_scan) {
            let shared = line.split(", ").next().unwrap_or_default();
            if shared.starts_with("Buffers: shared") {
                (scan.hits, scan.reads) = (after(shared, "hit=").unwrap_or(0.0), after(shared, "read=").unwrap_or(0.0));
            } else if shared.starts_with("I/O Timings:") {
                scan.io_ms = after(shared, "read=").unwrap_or(0.0);
            } else if let Some(removed) = after(line, "Rows Removed by Filter: ") {
                scan.rows += removed * loops;
            }
        }
    }
    if scans.is_empty() {
        return Err(Error::new(format!("{}: {NO_SCAN}", source.name)));
    }
    scans
        .into_iter()
        .map(|(line, scan)| scan.checked().map_err(|cause| Error::at_line(&source.name, line, cause)))
        .collect()
}

pub fn parse_json(name: &str, root: &Json) -> Result<Vec<ExplainedScan>, String> {
    let mut scans = Vec::new();
    for query in root.as_array().map_or(std::slice::from_ref(root), Vec::as_slice) {
        let (mut nodes, mut visited) = (vec![&query["Plan"]], 0);
        while let Some(node) = nodes.get(visited).copied() {
            nodes.extend(node["Plans"].as_array().into_iter().flatten());
            visited += 1;
        }
        let is_lone = nodes.iter().filter(|node| !node["Node Type"].as_str().is_some_and(is_light)).count() == 1;
        for node in nodes {
            let number = |keys: &[&str]| keys.iter().find_map(|key| node[key].as_f64()).unwrap_or(0.0);
            let loops = number(&["Actual Loops"]);
            if node["Node Type"].as_str().is_some_and(is_index_scan) && loops > 0.0 {
                let own_time = node["Actual Total Time"].as_f64().map(|time| time * loops);
                let scan = ExplainedScan {
                    name: name.to_owned(),
                    rows: (number(&["Actual Rows"]) + number(&["Rows Removed by Filter"])) * loops,
                    hits: number(&["Shared Hit Blocks"]),
                    reads: number(&["Shared Read Blocks"]),
                    io_ms: number(&["Shared I/O Read Time", "I/O Read Time"]),
                    elapsed_ms: own_time.or(query["Execution Time"].as_f64().filter(|_| is_lone)).unwrap_or(0.0),
                };
                scans.push(scan.checked()?);
            }
        }
    }
    if scans.is_empty() { Err(NO_SCAN.into()) } else { Ok(scans) }
}
