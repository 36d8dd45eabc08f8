//! The scan that is captured from a statement: how the plan uses it, and what it measured.

use serde_json::Value as Json;

use super::explain::{Path, Plan, figure, quoted};
use super::limit::written_limit;
use crate::base::words::{count, plural};
use crate::import::plan::ScanNode;

pub struct PlannedScan {
    pub node: ScanNode,
    pub title: String,
    /// The names are quoted, and include their schema.
    pub table: String,
    pub index: Option<String>,
    pub alias: String,
    /// The server's own text of the index condition, and of a nearest-neighbour scan's order.
    pub condition: Option<String>,
    pub order: Option<String>,
    pub is_backward: bool,
    /// The rows that a LIMIT, or a join, takes from each loop.
    pub limit: Option<u64>,
    pub has_filter: bool,
    /// The rows that the planner expects of a whole loop, after the filter.
    pub planned_rows: f64,
    pub loops: f64,
    pub parallel_workers: u64,
    /// What of the statement the scenario will lack.
    pub left_out: Vec<String>,
}

/// What EXPLAIN ANALYZE measured of the scan, without its TOAST reads.
pub struct Analysis {
    pub elapsed_ms: f64,
    /// Is that the statement's time, and not only the scan's?
    pub is_whole_statement: bool,
    pub reads: f64,
    pub read_ms: Option<f64>,
    pub passing_share: Option<f64>,
    /// The entries that a loop went through, on average.
    pub entries: f64,
}

impl PlannedScan {
    pub fn of(plan: &Plan, path: &Path, statement: &str) -> Result<Self, String> {
        let (scan, node) = (path.scan(), path.node());
        let [table, index] = path.table_and_index();
        let text = |node: &Json, key: &str| node[key].as_str().map(String::from);
        let condition = match path.index_node() {
            Some(index_node) => text(index_node, "Index Cond"),
            None => text(scan, "Recheck Cond"),
        };
        let processes = if scan["Parallel Aware"] == true { path.processes() } else { 1.0 };
        let planned_rows = figure(scan, "Plan Rows") * processes;
        let mut left_out = Vec::from_iter(rest_of_plan(plan, path));
        let actual_rows = scan["Actual Rows"].as_f64().map(|rows| rows * processes);
        let limit = match path.limit() {
            Some((.., true)) if let Some(rows) = written_limit(statement) => Some(rows),
            _ if path.stops_at_first_match() => Some(1),
            Some(_) if actual_rows.is_none() => {
                left_out.push(
                    "where its LIMIT stops the scan, which is the planner's estimate here; --analyze measures it"
                        .into(),
                );
                Some((path.planned_share() * planned_rows).ceil().max(1.0) as u64)
            }
            limit => {
                actual_rows.filter(|_| limit.is_some() || path.is_merged()).map(|rows| rows.round().max(1.0) as u64)
            }
        };
        if plan.toast_reads > 0.0 {
            let reads = plural(plan.toast_reads as u64, "read");
            left_out.push(format!("{reads} of TOAST, which go one at a time and outside any stream"));
        }
        Ok(Self {
            node,
            title: path.title(),
            table: table.ok_or("the plan names no table")?,
            index,
            alias: quoted(&scan["Alias"]).ok_or("the plan names no table")?,
            condition,
            order: text(scan, "Order By"),
            is_backward: scan["Scan Direction"] == "Backward",
            limit,
            has_filter: scan.get("Filter").is_some(),
            planned_rows,
            loops: path.loops(),
            parallel_workers: processes as u64 - 1,
            left_out,
        })
    }
}

fn rest_of_plan(plan: &Plan, chosen: &Path) -> Option<String> {
    let scans = plan.scans();
    let others: Vec<&Path> = scans.iter().filter(|other| !std::ptr::eq(other.scan(), chosen.scan())).collect();
    let named: Vec<String> = others.iter().take(3).map(|other| format!("the {}", other.title())).collect();
    let more = if others.len() > 3 { format!(" and {} more", others.len() - 3) } else { String::new() };
    let all_reads = figure(plan.root(), "Shared Read Blocks");
    let other_reads = all_reads - chosen.own("Shared Read Blocks");
    let reads = if other_reads > 0.0 {
        format!(", with {} of its {} reads", count(other_reads), count(all_reads))
    } else {
        String::new()
    };
    match others.is_empty() {
        true if chosen.is_alone() => None,
        true => Some(format!("the rest of the plan{reads}")),
        false => Some(format!("the rest of the plan{reads}; --scan can name {}{more}", named.join(", "))),
    }
}

impl Analysis {
    pub fn of(plan: &Plan, path: &Path) -> Result<Self, String> {
        let (root, scan) = (plan.root(), path.scan());
        if figure(scan, "Actual Loops") == 0.0 {
            return Err(format!("the {} was never executed; capture it without --analyze", path.title()));
        }
        let time_key = if scan.get("I/O Read Time").is_some() { "I/O Read Time" } else { "Shared I/O Read Time" };
        let (all_reads, all_read_ms) = (path.own("Shared Read Blocks"), path.own(time_key));
        // TOAST is read by whichever node needs the value. What other nodes read is taken to be TOAST first.
        let by_scans: f64 = plan.scans().iter().map(|path| path.own("Shared Read Blocks")).sum();
        let toast_reads = (plan.toast_reads - (figure(root, "Shared Read Blocks") - by_scans)).clamp(0.0, all_reads);
        let toast_ms = all_read_ms * toast_reads / all_reads.max(1.0);
        let statement_ms = plan.elapsed_ms().ok_or("the plan has no `Execution Time`")?;
        let outside_ms = (figure(root, time_key) - all_read_ms) / path.processes();
        let is_timed = scan.get("Actual Total Time").is_some();
        let elapsed_ms =
            if is_timed { path.own_elapsed_ms() } else { statement_ms - outside_ms } - toast_ms / path.processes();
        let (passed, removed) = (figure(scan, "Actual Rows"), figure(scan, "Rows Removed by Filter"));
        Ok(Self {
            elapsed_ms: elapsed_ms.max(0.0),
            is_whole_statement: !is_timed && outside_ms + toast_ms == 0.0,
            reads: all_reads - toast_reads,
            read_ms: Some(all_read_ms - toast_ms).filter(|ms| *ms > 0.0),
            passing_share: Some(passed / (passed + removed))
                .filter(|share| share.is_finite() && scan.get("Filter").is_some()),
            entries: passed + removed,
        })
    }
}
