//! What a node's reads were of, and how long they took. A plan gives one count for the heap, the index and TOAST.

use crate::postgres::plan::{ENTRIES_PER_LEAF, Node, ScanNode, Statement};
use crate::study::statistics::weighted_percentile;

/// The index pages that each loop passes through, its first leaf included.
const DESCENT: f64 = 3.0;
/// The buffer accesses for each TOAST page: the page itself, and the way to it through the TOAST table's index.
const ACCESSES_PER_TOAST_PAGE: f64 = 2.5;
/// With more unexplained accesses than this for each row, dead rows or a poorly matched index are as likely as TOAST.
const MOST_TOAST_ACCESSES: f64 = 50.0;
/// Leaves that could be this share of the reads are worth a guess of their own.
const NOTABLE_LEAVES: f64 = 0.08;
/// What the planner charges for each row of an index scan, by default.
const PLANNED_ROW_COST: f64 = 0.015;

/// Blocks read into shared buffers, by what they probably were.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    /// These alone can go through a stream.
    pub heap: f64,
    pub index: f64,
    pub toast: f64,
    /// The reads of a node that is no scan, and those of a scan that its rows cannot account for.
    pub other: f64,
    /// Another count of index reads that the plan allows, with its odds against the first.
    pub other_index_count: Option<(f64, f64)>,
    /// The leaves that the scan went through, and the times that it came to another heap page.
    pub leaves: f64,
    pub switches: f64,
    /// The time of all of them. It is an estimate if the plan has no I/O Timings.
    pub ms: f64,
    /// A stream hides most of its reads' time, so this is not in proportion to their count.
    pub heap_ms: f64,
}

impl Reads {
    /// `streams` says whether the heap's reads went through a stream that looks ahead.
    pub fn of(statement: &Statement, node: &Node, streams: bool) -> Self {
        let all = node.own.reads;
        let mut reads = match node.scan {
            _ if all == 0.0 => return Self::default(),
            Some(ScanNode::Index) if is_search_by_distance(node) => Self { other: all, ..Self::default() },
            Some(ScanNode::Index | ScanNode::IndexOnly) => of_index_scan(statement, node),
            Some(ScanNode::Bitmap | ScanNode::Sequential) => of_table_scan(node),
            None if node.name == "Bitmap Index Scan" => Self { index: all, ..Self::default() },
            None => Self { other: all, ..Self::default() },
        };
        reads.ms = if statement.has_io_timings { node.own.read_ms } else { probable_read_ms(node) };
        let heap_weight = if streams { reads.heap / 3.0 } else { reads.heap };
        reads.heap_ms = reads.ms * heap_weight / (heap_weight + all - reads.heap);
        reads
    }

    pub fn outside_stream(&self) -> f64 {
        self.index + self.toast + self.other
    }

    /// The time of this many of the reads that go one at a time.
    pub fn ms_of(&self, blocks: f64) -> f64 {
        (self.ms - self.heap_ms) * blocks / self.outside_stream().max(1.0)
    }

    /// The most reads that may have been the heap's.
    pub fn most_heap(&self) -> f64 {
        self.heap + self.other_index_count.map_or(0.0, |(index, _)| (self.index - index).max(0.0))
    }
}

/// Most of its time passes before its first row.
fn starts_late(node: &Node) -> bool {
    node.startup_ms * node.loops / node.team > 0.5 * node.total.elapsed_ms
}

/// Does it search its index, which is no B-tree, for most of its time before it returns a row?
pub fn is_search_by_distance(node: &Node) -> bool {
    node.distance_order.is_some() && starts_late(node)
}

/// It read far more than its rows need, and it pruned or marked most of that, or passed it before its first row.
pub fn walks_dead_rows(node: &Node) -> bool {
    let (reads, rows) = (node.own.reads, node.visited_rows());
    let skips_to_first_row = starts_late(node)
        && node.scan == Some(ScanNode::Index)
        && node.filtered_rows == 0.0
        && rows >= 10.0 * node.loops;
    node.scan.is_some()
        && node.distance_order.is_none()
        && reads > 2.0 * (rows + DESCENT * node.loops)
        && (node.own.dirtied >= 0.5 * reads || skips_to_first_row && node.children.is_empty())
}

/// Without timings, the reads of a temporary table get all of their node's time.
pub fn local_read_ms(node: &Node) -> f64 {
    let is_untimed = node.own.local_reads > 0.0 && node.own.reads == 0.0 && node.own.io_ms() == 0.0;
    if is_untimed { node.own.elapsed_ms } else { node.own.local_ms }
}

/// The page costs that the planner expected for the rows that the scan really took.
pub fn planned_page_cost(node: &Node) -> Option<f64> {
    let estimate = node.estimate?;
    let expected_rows = if node.filtered_rows > 0.0 { node.rows.max(estimate.rows * node.loops) } else { node.rows };
    let cost = estimate.run_cost * expected_rows / estimate.rows;
    Some((cost - PLANNED_ROW_COST * node.visited_rows()).max(0.2 * cost))
}

fn of_index_scan(statement: &Statement, node: &Node) -> Reads {
    let (all, rows) = (node.own.reads, node.visited_rows());
    // Before version 18, the rows of a loop were rounded to a whole number.
    let rounding = if node.is_rescanned() && *statement.versions.end() < 18 { 0.5 * node.loops } else { 0.0 };
    let fetches = node.heap_fetches.unwrap_or(rows + rounding);
    let below_descents = (node.own.accesses() - DESCENT * node.loops).max(0.0);
    let usual_leaves = rows / ENTRIES_PER_LEAF;
    // Each fetch takes at most one heap page, so any further accesses were for something else.
    let surplus = below_descents - fetches;
    let is_beyond_leaves = surplus >= 0.5 * rows + 2.0 * node.loops;
    if is_beyond_leaves && node.scan == Some(ScanNode::Index) {
        let by_count = (all - surplus / ACCESSES_PER_TOAST_PAGE).min(fetches);
        let heap = by_count.min(planned_page_cost(node).unwrap_or(f64::MAX)).max(0.0).floor();
        return Reads { leaves: usual_leaves, switches: heap, ..beyond_the_heap(node, heap) };
    }
    // In a table of over 256 MB, any row of an index-only scan may need another page of the visibility map.
    let of_visibility_map = if node.scan == Some(ScanNode::IndexOnly) { node.own.hits.min(rows) } else { 0.0 };
    let leaves = (surplus - of_visibility_map).max(usual_leaves);
    let switches = (below_descents - leaves).clamp(0.0, fetches.max(0.0));
    let certain = (all - fetches).max(0.0).round();
    let if_cold = leaves.min(all).round().max(certain);
    let (index, other_index_count) = match if_cold - certain {
        doubtful if node.is_rescanned() || doubtful < NOTABLE_LEAVES * all => (certain, None),
        // So many leaves mean wide keys or a bloated index, which is seldom cached.
        _ if surplus > 2.0 * usual_leaves => (if_cold, Some((certain, 1.0 / 3.0))),
        _ => (certain, Some((if_cold, 1.0))),
    };
    Reads { heap: all - index, index, other_index_count, leaves, switches, ..Reads::default() }
}

fn of_table_scan(node: &Node) -> Reads {
    let rows = node.visited_rows();
    let streamed = node.stream.and_then(|stream| Some(1.02 * stream.reads * stream.size?));
    let pages = match node.scan {
        // A parallel scan may list only its leader's pages.
        Some(ScanNode::Bitmap) => match node.heap_blocks {
            Some(blocks) if node.team == 1.0 => blocks,
            _ => rows.max(node.lossy_blocks),
        },
        // The planner knows a table's size well, and charges 1 for each page.
        _ => {
            let planned = node.estimate.map(|estimate| estimate.run_cost * node.loops / node.processes());
            let has_lookups = node.own.hits >= rows.min(node.own.reads).max(1.0);
            planned.filter(|cost| has_lookups && node.own.accesses() > 2.0 * cost).unwrap_or(f64::MAX)
        }
    };
    let switches = pages.min(node.own.accesses());
    let heap = node.own.reads.min(switches).min(streamed.unwrap_or(f64::MAX)).round();
    Reads { switches, ..beyond_the_heap(node, heap) }
}

fn beyond_the_heap(node: &Node, heap: f64) -> Reads {
    let rest = node.own.reads - heap;
    let is_toast = node.own.accesses() < MOST_TOAST_ACCESSES * node.visited_rows() && !walks_dead_rows(node);
    let (toast, other) = if is_toast { (rest, 0.0) } else { (0.0, rest) };
    Reads { heap, toast, other, ..Reads::default() }
}

/// The median of the share of a node's time that its reads may have taken. Its computing is taken to be near the usual,
/// and a block to take anything from a copy to a seek.
fn probable_read_ms(node: &Node) -> f64 {
    const BLOCK_MS: [f64; 2] = [0.002, 10.0];
    let busy_ms = node.own.elapsed_ms * node.team;
    if busy_ms == 0.0 {
        return 0.0;
    }
    let usual_cpu_ms = 0.000_15 * node.visited_rows() + 0.000_7 * node.own.accesses();
    let likelihood = |share: f64| {
        let block_ms = share * busy_ms / node.own.reads;
        let odd_blocks = 2.0 * libm::log(block_ms / block_ms.clamp(BLOCK_MS[0], BLOCK_MS[1]));
        let odd_cpu = libm::log((1.0 - share) * busy_ms / usual_cpu_ms);
        libm::exp(-0.5 * (odd_cpu * odd_cpu + odd_blocks * odd_blocks)) + f64::MIN_POSITIVE
    };
    let shares = (-40..=60).map(|step| 1.0 / (1.0 + libm::exp(-0.2 * f64::from(step))));
    let weighted: Vec<(f64, f64)> = shares.map(|share| (share, likelihood(share))).collect();
    let by_time = weighted_percentile(&weighted, 0.5);
    // A stream that seldom waits is ahead of its scan, whatever the time for each block.
    let waited = node.stream.and_then(|stream| Some(stream.waits? / stream.reads));
    node.own.elapsed_ms * waited.map_or(by_time, |waited| by_time.min(1.5 * waited.sqrt()))
}
