//! What a connection's plans say of one round.

use serde::Serialize;
use serde_json::Value as Json;

use crate::base::error::{Error, Result};
use crate::postgres::plan::{Node, Statement};
use crate::postgres::sql::Connection;

/// Nodes that pass rows on as they come, or that read no table.
const HARMLESS: [&str; 8] =
    ["Limit", "Subquery Scan", "Result", "WindowAgg", "Unique", "Function Scan", "BitmapOr", "Bitmap Index Scan"];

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

/// As the scenario's SQL names the nodes that it expects.
fn describe(node: &Node) -> String {
    match node {
        join if join.is_nested_loop() => "Nested Loop".into(),
        join if join.is_merge_join() => "Merge Join".into(),
        other => other.title(),
    }
}

fn check(plan: &Statement, expected: &[String], parallel_workers: u32) -> Result<()> {
    let decisive = plan.nodes.iter().filter(|node| !node.is_aggregate() && !HARMLESS.contains(&node.name.as_str()));
    let found: Vec<String> = decisive.map(describe).collect();
    if found != expected {
        let [found, expected] = [found.join(", "), expected.join(", ")];
        return Err(Error::new(format!(
            "the server chose another plan: it has {found}, where the scenario has {expected}"
        )));
    }
    let launched: f64 = plan.nodes.iter().map(|node| node.workers_launched).sum();
    if launched != f64::from(parallel_workers) {
        return Err(Error::new(format!("the server launched {launched} parallel workers, and not {parallel_workers}")));
    }
    if plan.nodes.iter().any(|node| node.lossy_blocks > 0.0) {
        return Err(Error::new("the server's bitmap was lossy, which the model's never is"));
    }
    Ok(())
}

/// `output` has a plan in JSON for each of the connection's statements. A plan does not say which of the blocks that it
/// read were the heap's, so their sum is returned beside the figures.
pub fn of_plans(output: &str, connection: &Connection, explains_io: bool) -> Result<(Figures, u64)> {
    let documents = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<Vec<Json>, _>>();
    let documents = documents.map_err(|cause| Error::new(format!("the server's plan cannot be read: {cause}")))?;
    let plans = documents.iter().map(|document| Statement::of("the server's plan", 1, &document[0]));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    for (plan, statement) in plans.iter().zip(&connection.statements) {
        check(plan, &statement.nodes, connection.parallel_workers)?;
    }
    let scans: Vec<&Node> = plans.iter().flat_map(|plan| &plan.nodes).filter(|node| node.scan.is_some()).collect();
    let rows = |scan: &&Node| (scan.loops < EXACT_LOOPS).then(|| (scan.rows + scan.filtered_rows).round() as u64);
    let streams = || scans.iter().filter_map(|scan| scan.stream);
    let counts = StreamCounts {
        stream_reads: streams().map(|stream| stream.reads as u64).sum(),
        stream_waits: streams().map(|stream| stream.waits.unwrap_or(0.0) as u64).sum(),
        peak_pinned: scans.iter().map(|scan| scan.peak_pinned as u32).max().unwrap_or(0),
    };
    let means = |scan: &Node| StreamMeans {
        mean_pinned: scan.mean_pinned,
        pin_capacity: scan.pin_capacity.unwrap_or(0.0) as u32,
        stream_read_size: scan.stream.and_then(|stream| stream.size).unwrap_or(0.0),
        mean_open_reads: scan.stream.map_or(0.0, |stream| stream.open_reads),
    };
    let figures = Figures {
        elapsed_ms: plans.iter().filter_map(|plan| plan.execution_ms).sum(),
        io_time_ms: plans.iter().map(|plan| plan.nodes[0].total.read_ms).sum(),
        rows: scans.iter().map(rows).sum(),
        counts: explains_io.then_some(counts),
        means: (explains_io && scans.len() == 1).then(|| means(scans[0])),
        ..Figures::default()
    };
    Ok((figures, plans.iter().map(|plan| plan.nodes[0].total.reads as u64).sum()))
}
