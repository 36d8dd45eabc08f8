//! The scans of a plan, each with the figures that are its own.

use serde_json::{Map, Value as Json};

use super::LINE;
use crate::base::error::{Error, Result, excerpt};

/// Under TIMING OFF the plan's time can stand for a scan's if every other node is one of these.
const LIGHT_NODES: [&str; 7] =
    ["Limit", "Aggregate", "Partial Aggregate", "Finalize Aggregate", "Result", "Gather", "Bitmap Index Scan"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanNode {
    Index,
    IndexOnly,
    Bitmap,
    Sequential,
}

impl ScanNode {
    const ALL: [Self; 4] = [Self::Index, Self::IndexOnly, Self::Bitmap, Self::Sequential];

    pub fn named(node_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|node| node.name() == node_type)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Index => "Index Scan",
            Self::IndexOnly => "Index Only Scan",
            Self::Bitmap => "Bitmap Heap Scan",
            Self::Sequential => "Seq Scan",
        }
    }

    pub fn walks_an_index(self) -> bool {
        matches!(self, Self::Index | Self::IndexOnly)
    }

    /// As `scan.kind` names it.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Index | Self::IndexOnly => "index",
            Self::Bitmap => "bitmap",
            Self::Sequential => "sequential",
        }
    }
}

/// Figures are totals over all loops and processes. Those that the plan does not give are `None`.
#[derive(Clone, Debug)]
pub struct Scan {
    pub file: String,
    pub line: u64,
    pub node: ScanNode,
    pub relation: Option<String>,
    pub is_backward: bool,
    pub is_parallel: bool,
    pub is_under_limit: bool,
    pub processes: f64,
    pub loops: f64,
    /// The rows, including those that a filter removed.
    pub rows: f64,
    pub heap_fetches: Option<f64>,
    /// Hits and reads in shared buffers.
    pub buffers: Option<[f64; 2]>,
    pub read_ms: Option<f64>,
    /// The node's own time, without subplans, writes and JIT compilation.
    pub busy_ms: Option<f64>,
    /// The reads of its stream, if EXPLAIN (IO) shows one.
    pub stream_reads: Option<f64>,
    pub stream_capacity: Option<f64>,
    /// 19, 18, or 17 for that and anything older, as far as the plan's form tells.
    pub version: u32,
    /// What EXPLAIN (SETTINGS) lists.
    pub settings: Map<String, Json>,
}

impl Scan {
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_line(&self.file, self.line, cause)
    }

    pub fn title(&self) -> String {
        let relation = self.relation.as_ref().map_or(String::new(), |name| format!(" on {}", excerpt(name)));
        format!("{}{}{relation}", if self.is_parallel { "Parallel " } else { "" }, self.node.name())
    }
}

fn children(node: &Json) -> &[Json] {
    node["Plans"].as_array().map_or(&[], Vec::as_slice)
}

fn node_type(node: &Json) -> &str {
    node["Node Type"].as_str().unwrap_or_default()
}

/// Each node with its ancestors, the root first.
fn paths<'a>(above: &[&'a Json], node: &'a Json) -> Vec<Vec<&'a Json>> {
    let path = [above, &[node]].concat();
    let below: Vec<_> = children(node).iter().flat_map(|child| paths(&path, child)).collect();
    [path].into_iter().chain(below).collect()
}

/// Each scan that ran, or the reason why its figures cannot be used.
pub fn of(file: &str, line: u64, plan: &Json) -> Vec<Result<Scan>> {
    let paths = paths(&[], &plan["Plan"]);
    let nodes = || paths.iter().map(|path| path[path.len() - 1]);
    let has = |key: &str| nodes().any(|node| node.get(key).is_some());
    let has_fractional_rows = nodes().any(|node| node["Actual Rows"].is_f64());
    let version =
        if has("Prefetch Capacity") { 19 } else { 17 + u32::from(has("Index Searches") || has_fractional_rows) };
    let is_lone = nodes().filter(|node| !LIGHT_NODES.contains(&node_type(node))).count() == 1
        && plan["Triggers"].as_array().is_none_or(Vec::is_empty);
    let scan = |path: &Vec<&Json>| {
        let node = path[path.len() - 1];
        let kind = ScanNode::named(node_type(node)).filter(|_| node["Actual Loops"] != 0)?;
        let line = node[LINE].as_u64().unwrap_or(line);
        let scan = figures(plan, path, kind, is_lone).map(|scan| Scan { file: file.into(), line, version, ..scan });
        Some(scan.map_err(|cause| Error::at_line(file, line, cause)))
    };
    paths.iter().filter_map(scan).collect()
}

fn figures(plan: &Json, path: &[&Json], kind: ScanNode, is_lone: bool) -> Result<Scan, String> {
    let node = path[path.len() - 1];
    let number = |node: &Json, keys: &[&str]| match keys.iter().find_map(|key| Some((key, node.get(key)?))) {
        None => Ok(None),
        Some((key, value)) => value
            .as_f64()
            .filter(|n| (0.0..1e15).contains(n))
            .map(Some)
            .ok_or(format!("`{key}` is not a figure that a plan can have")),
    };
    let required = |key: &str| number(node, &[key])?.ok_or(format!("the scan has no `{key}`"));
    // A node's figures include those of its subplans. A bitmap's index scans are part of the scan.
    let subplans: Vec<&Json> = children(node).iter().filter(|child| !node_type(child).starts_with("Bitmap")).collect();
    let own = |keys: &[&str], is_per_loop: bool| {
        let total = |node: &Json| -> Result<Option<f64>, String> {
            let loops = number(node, &["Actual Loops"])?.filter(|_| is_per_loop).unwrap_or(1.0);
            Ok(number(node, keys)?.map(|figure| figure * loops))
        };
        let Some(whole) = total(node)? else { return Ok(None) };
        let inner: f64 = subplans.iter().filter_map(|subplan| total(subplan).transpose()).sum::<Result<_, _>>()?;
        let name = subplans.first().and_then(|subplan| subplan["Subplan Name"].as_str()).unwrap_or("subplan");
        match inner <= 1.001 * whole + 0.01 {
            true => Ok(Some((whole - inner).max(0.0))),
            false => Err(format!("the scan's figures cannot be told from those of its {}", excerpt(name))),
        }
    };
    let loops = required("Actual Loops")?;
    let launched = path.iter().rev().find_map(|above| above["Workers Launched"].as_f64());
    let is_gathered = path.iter().any(|above| node_type(above).starts_with("Gather"));
    let below_gather = path.iter().skip_while(|above| !node_type(above).starts_with("Gather")).nth(1);
    let unlisted = below_gather.and_then(|top| top["Actual Loops"].as_f64()).filter(|_| is_gathered);
    let processes = launched.map(|workers| workers + 1.0).or(unlisted).unwrap_or(1.0).min(loops).clamp(1.0, 1025.0);

    let jit = plan["JIT"]["Timing"]["Total"].as_f64().unwrap_or(0.0);
    // Code is compiled when it is first needed, so a scan has paid for it only if it took that long to start.
    let startup = own(&["Actual Startup Time"], true).unwrap_or(None).unwrap_or(0.0);
    let timed =
        own(&["Actual Total Time"], true)?.map(|time| time - if startup >= 0.9 * jit { jit.min(startup) } else { 0.0 });
    let from_plan = number(plan, &["Execution Time"])?.filter(|_| is_lone).map(|total| total * processes - jit);
    let write_ms = own(&["Shared I/O Write Time", "I/O Write Time"], false)?.unwrap_or(0.0);
    let removed = ["Rows Removed by Filter", "Rows Removed by Index Recheck"].map(|key| number(node, &[key]));
    let removed: f64 = removed.into_iter().filter_map(Result::transpose).sum::<Result<_, _>>()?;
    let buffers = own(&["Shared Hit Blocks"], false)?.zip(own(&["Shared Read Blocks"], false)?).map(<[f64; 2]>::from);
    let is_local = ["Local Hit Blocks", "Local Read Blocks"].iter().any(|key| node[key].as_f64() > Some(0.0));
    if is_local && buffers == Some([0.0; 2]) {
        return Err("the scan is of a temporary table, whose local buffers are not modelled".into());
    }
    Ok(Scan {
        file: String::new(),
        line: 0,
        node: kind,
        relation: node["Relation Name"].as_str().map(String::from),
        is_backward: node["Scan Direction"] == "Backward",
        is_parallel: node["Parallel Aware"] == true,
        is_under_limit: path.len() > 1 && node_type(path[path.len() - 2]) == "Limit",
        processes,
        loops,
        rows: (required("Actual Rows")? + removed) * loops,
        heap_fetches: number(node, &["Heap Fetches"])?,
        buffers,
        // JSON can show a time of zero where none was taken.
        read_ms: own(&["Shared I/O Read Time", "I/O Read Time"], false)?.filter(|ms| *ms > 0.0),
        busy_ms: timed.or(from_plan).map(|time| time - write_ms).filter(|ms| *ms > 0.0),
        stream_reads: number(node, &["I/O Count"])?.filter(|count| *count > 0.0),
        stream_capacity: number(node, &["Prefetch Capacity"])?.filter(|capacity| *capacity > 0.0),
        version: 0,
        settings: plan["Settings"].as_object().cloned().unwrap_or_default(),
    })
}
