//! What a connection's plans say of one round.

use serde::Serialize;
use serde_json::Value as Json;

use super::script::Connection;
use crate::base::error::{Error, Result};

/// Nodes that pass rows on as they come, or that read no table.
const HARMLESS: [&str; 9] = [
    "Limit",
    "Subquery Scan",
    "Result",
    "WindowAgg",
    "Aggregate",
    "Unique",
    "Function Scan",
    "BitmapOr",
    "Bitmap Index Scan",
];

/// EXPLAIN gives the rows of each loop to two places, so their sum is certain only up to this many loops.
const EXACT_LOOPS: f64 = 100.0;

/// The measured counterparts of the metrics with these names.
#[derive(Clone, Default, Serialize)]
pub struct Figures {
    pub elapsed_ms: f64,
    pub io_time_ms: f64,
    pub heap_blocks_read: u64,
    pub index_blocks_read: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// From EXPLAIN (IO), if the server has it.
    #[serde(flatten)]
    pub counts: Option<StreamCounts>,
    /// The same, if one stream did all the work.
    #[serde(flatten)]
    pub means: Option<StreamMeans>,
}

#[derive(Clone, Serialize)]
pub struct StreamCounts {
    pub stream_reads: u64,
    pub stream_waits: u64,
    pub peak_pinned: u32,
}

#[derive(Clone, Serialize)]
pub struct StreamMeans {
    pub mean_pinned: f64,
    pub pin_capacity: u32,
    pub stream_read_size: f64,
    pub mean_open_reads: f64,
}

fn number(node: &Json, key: &str) -> f64 {
    node[key].as_f64().unwrap_or(0.0)
}

fn sum(nodes: &[&Json], key: &str) -> f64 {
    nodes.iter().map(|node| number(node, key)).sum()
}

/// From the top down, the outer side first.
fn nodes_of(node: &Json) -> Vec<&Json> {
    [node].into_iter().chain(node["Plans"].as_array().into_iter().flatten().flat_map(nodes_of)).collect()
}

fn describe(node: &Json) -> String {
    let parallel = if node["Parallel Aware"] == true { "Parallel " } else { "" };
    let table = node["Relation Name"].as_str().map(|table| format!(" on {table}"));
    format!("{parallel}{}{}", node["Node Type"].as_str().unwrap_or_default(), table.unwrap_or_default())
}

fn check(plan: &Json, expected: &[String], parallel_workers: u32) -> Result<()> {
    let nodes = nodes_of(plan);
    let found: Vec<String> =
        nodes.iter().map(|node| describe(node)).filter(|name| !HARMLESS.contains(&name.as_str())).collect();
    if found != expected {
        let [found, expected] = [found.join(", "), expected.join(", ")];
        return Err(Error::new(format!(
            "the server chose another plan: it has {found}, where the scenario has {expected}"
        )));
    }
    let launched = sum(&nodes, "Workers Launched");
    if launched != f64::from(parallel_workers) {
        return Err(Error::new(format!("the server launched {launched} parallel workers, and not {parallel_workers}")));
    }
    match sum(&nodes, "Lossy Heap Blocks") {
        0.0 => Ok(()),
        _ => Err(Error::new("the server's bitmap was lossy, which the model's never is")),
    }
}

/// `output` has a plan in JSON for each of the connection's statements. A plan does not say which of the blocks that it
/// read were the heap's, so their sum is returned beside the figures.
pub fn figures(output: &str, connection: &Connection, explains_io: bool) -> Result<(Figures, u64)> {
    let documents = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<Vec<Json>, _>>();
    let documents = documents.map_err(|cause| Error::new(format!("the server's plan cannot be read: {cause}")))?;
    let queries: Vec<&Json> = documents.iter().map(|document| &document[0]).collect();
    let plans: Vec<&Json> = queries.iter().map(|query| &query["Plan"]).collect();
    for (plan, statement) in plans.iter().zip(&connection.statements) {
        check(plan, &statement.nodes, connection.parallel_workers)?;
    }
    let nodes = plans.iter().flat_map(|plan| nodes_of(plan));
    let scans: Vec<&Json> = nodes.filter(|node| node["Relation Name"].is_string()).collect();
    let rows = |scan: &&Json| {
        let loops = number(scan, "Actual Loops");
        let each = number(scan, "Actual Rows") + number(scan, "Rows Removed by Filter");
        (loops < EXACT_LOOPS).then(|| (each * loops).round() as u64)
    };
    let counts = StreamCounts {
        stream_reads: sum(&scans, "I/O Count") as u64,
        stream_waits: sum(&scans, "I/O Waits") as u64,
        peak_pinned: scans.iter().map(|scan| number(scan, "Max Prefetch Distance") as u32).max().unwrap_or(0),
    };
    let means = |scan: &Json| StreamMeans {
        mean_pinned: number(scan, "Average Prefetch Distance"),
        pin_capacity: number(scan, "Prefetch Capacity") as u32,
        stream_read_size: number(scan, "Average I/O Size"),
        mean_open_reads: number(scan, "Average I/Os In Progress"),
    };
    let figures = Figures {
        elapsed_ms: sum(&queries, "Execution Time"),
        io_time_ms: sum(&plans, "Shared I/O Read Time"),
        rows: scans.iter().map(rows).sum(),
        counts: explains_io.then_some(counts),
        means: (explains_io && scans.len() == 1).then(|| means(scans[0])),
        ..Figures::default()
    };
    Ok((figures, sum(&plans, "Shared Read Blocks") as u64))
}
