//! The scan that is captured from a statement: how the plan uses it, and what it measured.

use super::limit::written_limit;
use super::scans::{Explained, ScanInPlan, quoted};
use crate::base::format::{count, plural};
use crate::postgres::plan::ScanNode;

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
    pub fn of(explained: &Explained, scan: ScanInPlan, statement: &str) -> Result<Self, String> {
        let (node, processes) = (scan.node, scan.sharing_processes());
        let [table, index] = scan.table_and_index();
        let planned_rows = node.planned_rows * processes;
        let mut left_out = Vec::from_iter(rest_of_plan(explained, scan));
        let limit = match written_limit(statement) {
            Some(rows) if scan.has_limit_on_own_rows() => Some(rows),
            _ if scan.stops_at_first_match() => Some(1),
            _ if explained.plan.has_run && (scan.has_limit() || scan.is_merged()) => {
                Some((node.rows / node.loops * processes).round().max(1.0) as u64)
            }
            _ if scan.has_limit() => {
                let estimated =
                    "where its LIMIT stops the scan, which is the planner's estimate here; --analyze measures it";
                left_out.push(estimated.into());
                Some((scan.planned_share() * planned_rows).ceil().max(1.0) as u64)
            }
            _ => None,
        };
        if explained.toast_reads > 0.0 {
            let reads = plural(explained.toast_reads as u64, "read");
            left_out.push(format!("{reads} of TOAST, which go one at a time and outside any stream"));
        }
        Ok(Self {
            node: scan.kind(),
            title: scan.title(),
            table: table.ok_or("the plan names no table")?,
            index,
            alias: quoted(node.alias.as_ref().ok_or("the plan names no table")?),
            condition: scan.index_node().unwrap_or(node).index_condition.clone(),
            order: node.distance_order.clone(),
            is_backward: node.is_backward,
            limit,
            has_filter: node.has_filter,
            planned_rows,
            loops: scan.loops(),
            parallel_workers: processes.round() as u64 - 1,
            left_out,
        })
    }
}

fn rest_of_plan(explained: &Explained, chosen: ScanInPlan) -> Option<String> {
    let others: Vec<ScanInPlan> = explained.scans().filter(|other| !std::ptr::eq(other.node, chosen.node)).collect();
    let named: Vec<String> = others.iter().take(3).map(|other| format!("the {}", other.title())).collect();
    let more = if others.len() > 3 { format!(" and {} more", others.len() - 3) } else { String::new() };
    let all_reads = explained.plan.nodes[0].total.reads;
    let other_reads = all_reads - chosen.usage().reads;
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
    pub fn of(explained: &Explained, scan: ScanInPlan) -> Result<Self, String> {
        let (plan, node, usage) = (&explained.plan, scan.node, scan.usage());
        if node.loops == 0.0 {
            return Err(format!("the {} was never executed; capture it without --analyze", scan.title()));
        }
        // TOAST is read by whichever node needs the value. What other nodes read is taken to be TOAST first.
        let (whole, by_scans) = (plan.nodes[0].total, explained.scans().map(|scan| scan.usage().reads).sum::<f64>());
        let toast_reads = (explained.toast_reads - (whole.reads - by_scans)).clamp(0.0, usage.reads);
        // These times are an average process's. Above a Gather, the plan has their sum.
        let toast_ms = usage.read_ms * toast_reads / usage.reads.max(1.0);
        let outside_ms = if whole.reads > usage.reads { whole.read_ms / node.team - usage.read_ms } else { 0.0 };
        let statement_ms = plan.execution_ms.ok_or("the plan has no `Execution Time`")?;
        let elapsed_ms = if plan.has_node_times { usage.elapsed_ms } else { statement_ms - outside_ms } - toast_ms;
        let entries = node.rows + node.filtered_rows;
        Ok(Self {
            elapsed_ms: elapsed_ms.max(0.0),
            is_whole_statement: !plan.has_node_times && outside_ms + toast_ms == 0.0,
            reads: usage.reads - toast_reads,
            read_ms: Some((usage.read_ms - toast_ms) * node.team).filter(|ms| *ms > 0.0),
            passing_share: (node.has_filter && entries > 0.0).then(|| node.rows / entries),
            entries: entries / node.loops,
        })
    }
}
