//! One node of a plan.

use std::ops::RangeInclusive;

use serde_json::Value as Json;

use super::usage::Usage;
use super::{FRAGMENT, LINE, figure};
use crate::base::error::excerpt;
use crate::engine::config::ScanKind;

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
            Self::IndexOnly => "Index Only Scan",
            node => node.kind().node_name(),
        }
    }

    pub fn walks_an_index(self) -> bool {
        matches!(self, Self::Index | Self::IndexOnly)
    }

    pub fn kind(self) -> ScanKind {
        match self {
            Self::Index | Self::IndexOnly => ScanKind::Index,
            Self::Bitmap => ScanKind::Bitmap,
            Self::Sequential => ScanKind::Sequential,
        }
    }
}

/// What a node is to its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The only or the first input.
    #[default]
    Outer,
    /// A later input.
    Inner,
    /// It runs for each of the parent's rows.
    SubPlan,
    /// It runs once, for whichever node needs it first. A CTE is one too.
    InitPlan,
}

/// What the planner expected of one loop.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The total cost less the startup cost.
    pub run_cost: f64,
    pub rows: f64,
}

/// What EXPLAIN (IO) shows of a stream.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub reads: f64,
    pub waits: Option<f64>,
    /// The mean blocks in a read.
    pub size: Option<f64>,
    pub open_reads: f64,
}

/// Counts are totals over all loops and processes.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub line: u64,
    /// As the text format has it, such as "Merge Left Join" or "Update".
    pub name: String,
    pub scan: Option<ScanNode>,
    pub relation: Option<String>,
    pub index: Option<String>,
    pub schema: Option<String>,
    pub alias: Option<String>,
    /// Places in the statement's list of nodes.
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub role: Role,
    pub is_backward: bool,
    pub is_parallel: bool,
    /// A subplan that runs once, into a hash table.
    pub is_hashed: bool,
    pub has_filter: bool,
    pub has_buffers: bool,
    /// The server's text of its `Index Cond` or `Recheck Cond`.
    pub index_condition: Option<String>,
    /// Its `Order By`, which no B-tree scan has.
    pub distance_order: Option<String>,
    /// What the planner expected of one loop, or 0.
    pub total_cost: f64,
    pub planned_rows: f64,
    pub estimate: Option<Estimate>,
    /// The processes under its Gather, or 1.
    pub team: f64,
    pub loops: f64,
    pub rows: f64,
    pub filtered_rows: f64,
    pub rechecked_rows: f64,
    /// The time until one loop's first row.
    pub startup_ms: f64,
    pub heap_fetches: Option<f64>,
    /// A bitmap's heap pages, and the lossy ones among them.
    pub heap_blocks: Option<f64>,
    pub lossy_blocks: f64,
    pub stream: Option<Stream>,
    pub pin_capacity: Option<f64>,
    /// The mean and the most blocks that the stream had queued.
    pub mean_pinned: f64,
    pub peak_pinned: f64,
    pub workers_launched: f64,
    /// Did a sort or a hash table outgrow `work_mem`?
    pub has_spilled: bool,
    /// With the nodes below it, and without them.
    pub total: Usage,
    pub own: Usage,
}

impl Node {
    /// `line` is that of the plan, for formats that do not have one for each node.
    pub(super) fn of(node: &Json, line: u64, team: f64, has_run: bool) -> Result<Self, String> {
        let number = |key: &str| figure(node, &[key]);
        let or_zero = |key: &str| number(key).map(Option::unwrap_or_default);
        let word = |key: &str| node[key].as_str().map(String::from);
        let cut = match node.get(LINE) {
            Some(_) => "this node lacks the `(actual ...)` that the others have",
            None => "a node lacks the `Actual Loops` that the others have",
        };
        let loops = if has_run { number("Actual Loops")?.ok_or(cut)? } else { 0.0 };
        let rows = number("Actual Rows")?.or((loops == 0.0).then_some(0.0)).ok_or("a node has no actual rows")?;
        let name = text_name(node);
        let (waits, size) = (number("I/O Waits")?, number("Average I/O Size")?);
        let open_reads = or_zero("Average I/Os In Progress")?;
        let lossy_blocks = or_zero("Lossy Heap Blocks")?;
        let batches = or_zero("Hash Batches")?.max(or_zero("HashAgg Batches")?);
        Ok(Self {
            line,
            scan: ScanNode::named(&name),
            name,
            relation: word("Relation Name").or(word("CTE Name")).or(word("Function Name")),
            index: word("Index Name"),
            is_backward: node["Scan Direction"] == "Backward",
            is_parallel: node["Parallel Aware"] == true,
            schema: word("Schema"),
            alias: word("Alias"),
            has_filter: node.get("Filter").is_some(),
            has_buffers: node.get("Shared Hit Blocks").or(node.get("Shared Read Blocks")).is_some(),
            index_condition: word("Index Cond").or(word("Recheck Cond")),
            distance_order: word("Order By"),
            total_cost: node["Total Cost"].as_f64().unwrap_or(0.0),
            planned_rows: node["Plan Rows"].as_f64().unwrap_or(0.0),
            mean_pinned: or_zero("Average Prefetch Distance")?,
            peak_pinned: or_zero("Max Prefetch Distance")?,
            workers_launched: or_zero("Workers Launched")?,
            estimate: Estimate::of(node),
            team,
            loops,
            rows: rows * loops,
            filtered_rows: or_zero("Rows Removed by Filter")? * loops,
            rechecked_rows: or_zero("Rows Removed by Index Recheck")? * loops,
            startup_ms: or_zero("Actual Startup Time")?,
            heap_fetches: number("Heap Fetches")?,
            heap_blocks: number("Exact Heap Blocks")?.map(|exact| exact + lossy_blocks),
            lossy_blocks,
            stream: number("I/O Count")?.filter(|reads| *reads > 0.0).map(|reads| Stream {
                reads,
                waits,
                size,
                open_reads,
            }),
            pin_capacity: number("Prefetch Capacity")?.filter(|capacity| *capacity > 0.0),
            has_spilled: node["Sort Space Type"] == "Disk" || batches > 1.0,
            total: Usage::of(node, loops, team)?,
            ..Self::default()
        })
    }

    pub fn title(&self) -> String {
        let object = self.relation.as_ref().or(self.index.as_ref());
        let object = object.map_or(String::new(), |name| format!(" on {}", excerpt(name)));
        format!("{}{}{object}", if self.is_parallel { "Parallel " } else { "" }, excerpt(&self.name))
    }

    /// The processes that ran this very node. Under a Parallel Append they may be fewer than the team.
    pub fn processes(&self) -> f64 {
        self.team.min(self.loops).max(1.0)
    }

    pub fn is_rescanned(&self) -> bool {
        self.loops > self.processes()
    }

    /// The rows that it looked at, whether or not it returned them.
    pub fn visited_rows(&self) -> f64 {
        self.rows + self.filtered_rows + self.rechecked_rows
    }

    pub fn walks_an_index(&self) -> bool {
        self.scan.is_some_and(ScanNode::walks_an_index)
    }

    /// Any kind, also those that are not modelled. An extension's name follows "Custom Scan".
    pub fn is_any_scan(&self) -> bool {
        self.name.ends_with("Scan") || self.name.starts_with("Custom Scan")
    }

    pub fn is_nested_loop(&self) -> bool {
        self.name.starts_with("Nested Loop")
    }

    pub fn is_merge_join(&self) -> bool {
        self.name.starts_with("Merge") && self.name.ends_with("Join")
    }

    /// How many it can have, beside its subplans. Any number passes for a kind that we do not know.
    pub fn possible_inputs(&self) -> RangeInclusive<usize> {
        const OF_ONE_INPUT: [&str; 9] =
            ["Aggregate", "Sort", "Limit", "Hash", "Gather", "Gather Merge", "Materialize", "Memoize", "Unique"];
        match self.scan {
            Some(ScanNode::Bitmap) => 0..=1,
            Some(_) => 0..=0,
            None if self.is_nested_loop() || self.name.ends_with("Join") => 2..=2,
            None if OF_ONE_INPUT.iter().any(|name| self.name.ends_with(name)) => 1..=1,
            None => 0..=usize::MAX,
        }
    }

    /// A semi-join or an anti-join.
    pub fn stops_at_first_match(&self) -> bool {
        self.name.contains("Semi") || self.name.contains("Anti")
    }

    /// It stands for the part of the plan that was not pasted.
    pub fn is_fragment(&self) -> bool {
        self.name == FRAGMENT
    }

    pub fn is_subplan(&self) -> bool {
        matches!(self.role, Role::SubPlan | Role::InitPlan)
    }

    pub fn is_aggregate(&self) -> bool {
        self.name.ends_with("Aggregate")
    }

    pub fn is_append(&self) -> bool {
        self.name.ends_with("Append")
    }

    pub fn modifies_a_table(&self) -> bool {
        ["Insert", "Update", "Delete", "Merge"].contains(&self.name.as_str())
    }

    /// Does it take all of its input before it returns a row?
    pub fn is_blocking(&self) -> bool {
        is_blocking(&self.name)
    }
}

pub fn is_blocking(name: &str) -> bool {
    ["Sort", "Hash", "Aggregate", "HashAggregate", "MixedAggregate", "HashSetOp"].contains(&name)
}

impl Estimate {
    /// A disabled node's cost can be any size, so these figures are taken as they come.
    fn of(node: &Json) -> Option<Self> {
        let run_cost = node["Total Cost"].as_f64()? - node["Startup Cost"].as_f64()?;
        let rows = node["Plan Rows"].as_f64()?;
        (run_cost > 0.0 && rows > 0.0).then_some(Self { run_cost, rows })
    }
}

/// The JSON format spreads over several keys what the text format says in a node's name.
pub fn text_name(node: &Json) -> String {
    let word = |key: &str| node[key].as_str().unwrap_or_default();
    match (word("Node Type"), word("Strategy"), word("Join Type")) {
        ("ModifyTable", ..) if !word("Operation").is_empty() => word("Operation").into(),
        ("Aggregate", "Sorted", _) => "GroupAggregate".into(),
        ("Aggregate", "Hashed", _) => "HashAggregate".into(),
        ("SetOp", "Hashed", _) => "HashSetOp".into(),
        (name, _, "" | "Inner") => name.into(),
        (name, _, join_type) => format!("{} {join_type} Join", name.trim_end_matches(" Join")),
    }
}
