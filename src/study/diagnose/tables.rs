//! Tables and caches that might lie behind a scan's counters.

use serde_json::{Value as Json, json};

use crate::import::plan::{ENTRIES_PER_LEAF, Scan, ScanNode};

/// The index pages that each loop of a nested scan passes through.
const DESCENT: f64 = 3.0;
/// A larger scan is simulated in part, to keep the answer quick.
const MAX_ACCESSES: f64 = 40_000.0;
/// A mostly cached scan may be up to this many times larger, so that it keeps enough reads to be typical.
const CACHED_ALLOWANCE: f64 = 50.0;
const MIN_READS: f64 = 200.0;
const MAX_ROWS: f64 = 2e7;

/// A scan's counters, scaled down to the part that is simulated.
pub struct Counts {
    pub scale: f64,
    pub rows: f64,
    pub accesses: f64,
    pub reads: f64,
    /// The number of loops, if the scan is the inner side of a nested loop.
    pub rescans: Option<f64>,
}

impl Counts {
    pub fn of(scan: &Scan) -> Self {
        let [hits, reads] = scan.buffers.unwrap_or_default();
        let is_nested = scan.loops > scan.processes;
        let quick = MAX_ACCESSES / (hits + reads);
        let scale = (MIN_READS / reads).max(quick).min(CACHED_ALLOWANCE * quick);
        let scale = scale.min(MAX_ROWS / scan.rows.max(scan.loops)).min(1.0);
        let rescans = is_nested.then(|| (scan.loops * scale).ceil());
        let scale = rescans.map_or(scale, |rescans| rescans / scan.loops);
        Self {
            scale,
            rows: (scan.rows * scale).max(1.0),
            accesses: (hits + reads) * scale,
            reads: reads * scale,
            rescans,
        }
    }
}

/// Scenarios without a machine or a policy. Some will turn out not to give the counters.
pub fn candidates(scan: &Scan, counts: &Counts) -> Vec<Json> {
    let Counts { rows, accesses, reads, rescans, .. } = *counts;
    let fetched = scan.heap_fetches.map_or(rows, |fetches| (fetches * counts.scale).min(rows));
    let index_pages = match scan.node {
        ScanNode::Sequential => 0.0,
        _ => rows / ENTRIES_PER_LEAF + DESCENT * rescans.unwrap_or(0.0),
    };
    let switches = (accesses - index_pages).max(reads).max(1.0);
    let mut tables = match scan.node {
        ScanNode::IndexOnly if fetched < reads / 2.0 => {
            // The leaves of an index that has grown by splits are not neighbours, so the kernel cannot read them ahead.
            let mut scattered = leaves_only(rows, accesses, reads);
            scattered["kernel"]["read_ahead"] = "8kB".into();
            vec![leaves_only(rows, accesses, reads), scattered]
        }
        ScanNode::Sequential => vec![each_page_once(rows, switches, reads, json!({ "layout": "sequential" }), 1.0)],
        ScanNode::Bitmap => {
            let spreads = [(1, 1.0), (16, 4.0), (1, 4.0), (1, 40.0)].into_iter();
            spreads
                .map(|(run, size)| {
                    each_page_once(rows, switches, reads, json!({ "layout": "runs", "run_pages": run }), size)
                })
                .collect()
        }
        _ => {
            let size = if rescans.is_some() { 40.0 } else { 1.0 + f64::from(scan.is_under_limit) };
            let layouts = [
                json!({ "layout": "sequential" }),
                json!({ "layout": "runs", "run_pages": 6 }),
                json!({ "layout": "runs", "run_pages": 1 }),
            ];
            let mut tables: Vec<Json> =
                layouts.into_iter().map(|layout| each_page_once(fetched, switches, reads, layout, size)).collect();
            tables.extend(
                (rescans.is_none() && switches > 1.1 * reads)
                    .then(|| revisiting(fetched, switches, reads))
                    .into_iter()
                    .flatten(),
            );
            tables
        }
    };
    for table in &mut tables {
        table["scan"]["kind"] = scan.node.kind().into();
        if scan.is_backward {
            table["workload"]["direction"] = "backward".into();
        }
        let wanted = table["scan"]["entries"].as_f64().or(table["workload"]["rows"].as_f64()).unwrap_or(1.0);
        if let Some(rescans) = rescans {
            table["scan"]["entries"] = json!((wanted / rescans).round().max(1.0) as u64);
            table["consumer"]["rescans"] = json!(rescans as u64);
        } else if scan.is_parallel && scan.processes > 1.0 {
            table["scan"]["parallel_workers"] = json!((scan.processes as u64 - 1).min(32));
        } else if scan.is_under_limit && scan.node.walks_an_index() && table["scan"].get("entries").is_some() {
            table["consumer"]["limit"] = json!(wanted as u64);
            table["scan"] = json!({ "kind": "index" });
        }
    }
    tables
}

/// The scan comes to each page once, so its hits are pages that were cached. The table is `size` times what it reads.
fn each_page_once(rows: f64, pages: f64, reads: f64, mut workload: Json, size: f64) -> Json {
    let rows_per_page = (rows / pages).round().clamp(1.0, 1e6);
    let entries = (pages * rows_per_page).ceil();
    workload["rows"] = json!((entries * size) as u64);
    workload["rows_per_page"] = json!(rows_per_page as u64);
    let cached = (1000.0 * (1.0 - reads / pages)).floor().max(0.0) / 1000.0;
    let heap = if cached < 0.02 { json!("cold") } else { json!(cached) };
    let mut table = json!({ "workload": workload, "cache": { "heap": heap, "index": "cached" } });
    if size > 1.0 {
        table["scan"]["entries"] = json!(entries as u64);
    }
    table
}

/// The heap is cold, so the hits are returns to pages that the scan has read itself.
fn revisiting(rows: f64, switches: f64, reads: f64) -> Vec<Json> {
    let rows_per_page = (rows / reads).round().clamp(2.0, 1e6);
    let scattered = |copies: f64, key_scatter: f64, row_scatter: f64| json!({ "layout": "shuffle", "copies": copies.round().max(1.0) as u64, "key_scatter": key_scatter, "row_scatter": row_scatter });
    let nearly_ordered = [0.25, 0.5, 1.0, 2.0, 4.0, 12.0].map(|pages| scattered(1.0, 0.0, pages * rows_per_page));
    // A key's rows cross a page boundary now and then, which is a switch too.
    let clustered = scattered(1.0 / (switches / rows - 1.0 / rows_per_page).max(1e-4), 1e12, 0.0);
    let table = |mut workload: Json| {
        workload["rows"] = json!((reads * rows_per_page).ceil() as u64);
        workload["rows_per_page"] = json!(rows_per_page as u64);
        json!({ "workload": workload, "cache": { "heap": "cold", "index": "cached" } })
    };
    nearly_ordered.into_iter().chain([clustered]).map(table).collect()
}

/// An index-only scan whose reads were of the index.
fn leaves_only(rows: f64, accesses: f64, reads: f64) -> Json {
    let leaves = accesses.min((rows / ENTRIES_PER_LEAF).max(reads));
    let per_leaf = (rows / leaves).ceil().max(1.0);
    json!({
        "workload": { "rows": (leaves * per_leaf).ceil() as u64, "items_per_leaf": per_leaf as u64 },
        "cache": { "index": (1.0 - reads / leaves).clamp(0.0, 1.0) },
        "consumer": { "all_visible": 1.0 },
    })
}
