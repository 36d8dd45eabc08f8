//! Tables and caches that might lie behind a scan's counters.

use super::scan::{Ending, ModelledScan};
use crate::engine::config::{JoinSettings, ScanKind, Visibility};
use crate::postgres::plan::ScanNode;
use crate::scenario::{JoinEntry, ProbeSource, ScanSpec, Scenario};
use crate::study::diagnose::account::reads::planned_page_cost;
use crate::workload::Direction;
use crate::workload::cache::CacheState;
use crate::workload::distribution::{Distribution, Weighted};
use crate::workload::layout::{Layout, Runs, Shuffle};
use crate::workload::probes::ProbeSettings;

/// A larger scan is simulated in part, to keep the answer quick.
const MAX_ACCESSES: f64 = 10_000.0;
/// A mostly cached scan may be up to this many times larger, so that it keeps enough reads to be typical.
const CACHED_ALLOWANCE: f64 = 5.0;
const MIN_READS: f64 = 400.0;
const MAX_ROWS: f64 = 1e6;
/// Scattered pages are taken to be one in this many of the table's.
const SPARSE: f64 = 40.0;
/// Look-ahead under a LIMIT in a loop is taken to reach no further than this many entries.
const MOST_UNUSED_ENTRIES: f64 = 2000.0;

/// What is supposed of the scan's pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    MostlyIndex,
    Scattered,
    WholeTable,
    QuarterOfPages,
    InRuns,
    MostPages,
    InOrder,
    InShortRuns,
    SmallAndRandom,
    NearlyInOrder,
    Restoring,
}

/// A scenario without a machine or a policy.
pub struct Candidate {
    pub scenario: Scenario,
    pub weight: f64,
    pub arrangement: Arrangement,
    /// What it must read to agree with the plan.
    pub reads: f64,
}

/// The share of the scan that is simulated.
pub fn scale(modelled: &ModelledScan) -> f64 {
    let (node, reads) = (modelled.node, modelled.reads);
    let quick = MAX_ACCESSES / (reads.switches + reads.leaves + node.loops).max(reads.heap);
    let scale = (MIN_READS / reads.most_heap()).max(quick).min(CACHED_ALLOWANCE * quick);
    let scale = scale.min(MAX_ROWS / node.visited_rows()).min(1.0);
    modelled.loops().map_or(scale, |loops| (loops * scale).ceil() / loops)
}

/// Some will turn out not to give the counters.
pub fn candidates(modelled: &ModelledScan) -> Vec<Candidate> {
    let reads = modelled.reads;
    let first = (if modelled.simulates_leaves() { reads.index } else { 0.0 }, 1.0);
    let mut all = Vec::new();
    for (index, odds) in [first].into_iter().chain(reads.other_index_count) {
        let counts = Counts::of(modelled, index, reads.heap + first.0 - index);
        let mut found = layouts(modelled, &counts);
        let sum: f64 = found.iter().map(|candidate| candidate.weight).sum();
        for candidate in &mut found {
            candidate.weight *= odds / sum;
            candidate.reads = counts.heap + counts.index;
            if counts.index > counts.heap {
                candidate.arrangement = Arrangement::MostlyIndex;
            }
            complete(&mut candidate.scenario, modelled, &counts);
        }
        all.extend(found);
    }
    all
}

/// A scan's counters, scaled down to the part that is simulated.
struct Counts {
    rows: f64,
    /// The rows for which it went to the heap.
    fetches: f64,
    switches: f64,
    leaves: f64,
    loops: Option<f64>,
    /// Blocks read.
    heap: f64,
    index: f64,
}

impl Counts {
    fn of(modelled: &ModelledScan, index: f64, heap: f64) -> Self {
        let (node, scale) = (modelled.node, scale(modelled));
        let switches = (modelled.reads.switches.max(heap) * scale).max(1.0);
        let rows = (node.visited_rows() * scale).max(switches);
        Self {
            rows,
            fetches: node.heap_fetches.map_or(rows, |fetches| (fetches * scale).clamp(switches, rows)),
            switches,
            leaves: (modelled.reads.leaves.max(index) * scale).max(1.0),
            loops: modelled.loops().map(|loops| (loops * scale).round()),
            heap: heap * scale,
            index: index * scale,
        }
    }
}

fn layouts(modelled: &ModelledScan, counts: &Counts) -> Vec<Candidate> {
    let candidate =
        |scan, weight, arrangement| Candidate { scenario: Scenario::of(scan), weight, arrangement, reads: 0.0 };
    let runs = |run_pages: u64, size: f64| each_page_once(counts, Layout::Runs(Runs { run_pages }), size);
    let ordered = |size: f64| each_page_once(counts, Layout::Sequential, size);
    let scattered = candidate(runs(1, SPARSE), 1.0, Arrangement::Scattered);
    let rows_per_page = counts.rows / counts.switches;
    match modelled.node.scan {
        Some(ScanNode::Sequential) => return vec![candidate(ordered(1.0), 1.0, Arrangement::WholeTable)],
        Some(ScanNode::Bitmap) => {
            let dense_weight = if rows_per_page >= 2.0 { 1.0 } else { 0.1 };
            return vec![
                scattered,
                candidate(runs(1, 4.0), 1.0, Arrangement::QuarterOfPages),
                candidate(runs(16, 4.0), dense_weight / 2.0, Arrangement::InRuns),
                candidate(runs(1, 1.3), dense_weight, Arrangement::MostPages),
            ];
        }
        _ => {}
    }
    // By default the planner charges 1 for a page that it expects in order, and 4 for one out of order.
    let ordered_weight = match planned_page_cost(modelled.node).map(|cost| cost / modelled.reads.most_heap()) {
        Some(2.5..) => 0.25,
        Some(0.5..) => 2.0,
        _ => 1.0,
    };
    let size = if counts.loops.is_some() { SPARSE } else { 2.0 };
    let mut found = vec![scattered];
    // An index in the heap's order would give all the rows of a page together.
    if rows_per_page >= 2.0 && counts.heap > 0.05 * counts.index {
        found.push(candidate(ordered(size), ordered_weight, Arrangement::InOrder));
        found.push(candidate(runs(6, size), ordered_weight.sqrt() / 2.0, Arrangement::InShortRuns));
    }
    if counts.loops.is_none() && counts.switches > 1.1 * counts.heap && counts.heap > 0.05 * counts.index {
        found.extend(returning_at_random(counts).map(|table| candidate(table, 1.0, Arrangement::SmallAndRandom)));
        let nearly = returning_soon(counts).map(|table| candidate(table, ordered_weight, Arrangement::NearlyInOrder));
        found.extend(nearly);
        if modelled.may_restore {
            found.push(candidate(restoring(counts), 4.0, Arrangement::Restoring));
        }
    }
    found
}

fn table(layout: Layout, rows: f64, rows_per_page: f64, entries: f64, heap: CacheState) -> ScanSpec {
    let mut spec = ScanSpec::generated(layout, rows.ceil() as u64, rows_per_page as u64);
    spec.cache.heap = heap;
    spec.scan.entries = Some(entries.ceil() as u64);
    spec
}

fn cached_share(reads: f64, pages: f64) -> CacheState {
    match (1000.0 * (1.0 - reads / pages)).floor() / 1000.0 {
        ..0.02 => CacheState::Cold,
        1.0.. => CacheState::Cached,
        share => CacheState::Fraction(share),
    }
}

/// The scan comes to each page once, so its hits are pages that were cached. The table is `size` times what it reads.
fn each_page_once(counts: &Counts, layout: Layout, size: f64) -> ScanSpec {
    let rows_per_page = (counts.fetches / counts.switches).round().clamp(1.0, 1e6);
    let entries = counts.switches * rows_per_page * counts.rows / counts.fetches;
    table(
        layout,
        entries * size,
        rows_per_page,
        entries,
        cached_share(counts.heap, entries / rows_per_page * counts.fetches / counts.rows),
    )
}

/// The heap is cold, and so small that the scan comes back to its pages by chance.
fn returning_at_random(counts: &Counts) -> Option<ScanSpec> {
    let pages_met = |pages: f64| pages * (1.0 - libm::exp(-counts.switches / pages));
    let pages = (0..40).fold(counts.heap, |pages, _| pages * counts.heap / pages_met(pages)).max(2.0);
    let rows_per_page = (2.0 * counts.rows / pages).ceil().max(60.0);
    let is_possible = counts.fetches < 1.3 * counts.switches && rows_per_page <= 1e6;
    is_possible.then(|| table(Layout::Random, pages * rows_per_page, rows_per_page, counts.rows, CacheState::Cold))
}

/// The heap is cold, and each row lies near its place in the index's order.
fn returning_soon(counts: &Counts) -> Option<ScanSpec> {
    let rows_per_page = (counts.rows / counts.heap).round();
    // With rows displaced over a window of w pages, the next is on the same page about once in 1.3 w times.
    let switch_share = (counts.switches / counts.fetches).min(0.97);
    let window = if switch_share < 0.3 { 3.0 * switch_share } else { 0.75 / (1.0 - switch_share) };
    let layout = Layout::Shuffle(Shuffle::nearly_ordered((window * rows_per_page).round()));
    (4.0..=1e6)
        .contains(&rows_per_page)
        .then(|| table(layout, 1.5 * counts.rows, rows_per_page, counts.rows, CacheState::Cold))
}

/// The heap is cold, and the hits are entries that a merge join takes again.
fn restoring(counts: &Counts) -> ScanSpec {
    let rows_per_page = (counts.fetches / counts.switches).round().clamp(1.0, 1e6);
    let entries = counts.heap * rows_per_page;
    let again = (counts.rows - entries).max(1.0);
    let mut spec =
        table(Layout::Runs(Runs { run_pages: 1 }), entries * SPARSE, rows_per_page, entries, CacheState::Cold);
    spec.consumer.restore_every = Some((entries / again).round().max(1.0) as u64);
    spec.consumer.restore_back = (again / entries).round().max(1.0) as u64;
    spec
}

/// Adds the index, and the way in which the plan uses the scan.
fn complete(scenario: &mut Scenario, modelled: &ModelledScan, counts: &Counts) {
    let (node, ScanSpec { workload, cache, scan, consumer }) = (modelled.node, &mut scenario.main);
    let entries = scan.entries.unwrap_or(1) as f64;
    scan.kind = node.scan.map_or(ScanKind::Index, ScanNode::kind);
    cache.index = cached_share(counts.index, counts.leaves);
    if modelled.simulates_leaves() && counts.leaves > 1.0 {
        workload.shape.items_per_leaf = (entries / counts.leaves).round().max(1.0) as u64;
    }
    if node.is_backward {
        workload.shape.direction = Direction::Backward;
    }
    if node.scan == Some(ScanNode::IndexOnly) {
        let share = (1000.0 * (1.0 - counts.fetches / counts.rows)).floor() / 1000.0;
        consumer.all_visible = Some(Visibility::Fraction(share));
    }
    let workers = (node.processes() as u64 - 1).min(32) as u32;
    let stops_early = modelled.ending != Ending::KeyRange && node.walks_an_index() && consumer.restore_every.is_none();
    if let Some(loops) = counts.loops {
        *scenario = in_a_loop(scenario.main.clone(), modelled, loops, entries / loops);
    } else if scan.kind == ScanKind::Sequential {
        scan.entries = None;
    } else if workers == 0 && stops_early {
        consumer.limit = scan.entries.take();
    }
    scenario.main.scan.parallel_workers = workers;
}

/// The table as the inner side of a nested loop, under an outer scan that costs next to nothing.
fn in_a_loop(mut inner: ScanSpec, modelled: &ModelledScan, loops: f64, taken: f64) -> Scenario {
    let expected =
        modelled.node.estimate.map_or(MOST_UNUSED_ENTRIES, |estimate| estimate.rows.min(MOST_UNUSED_ENTRIES));
    let matching = match modelled.ending {
        _ if taken < 1.0 => None,
        Ending::KeyRange => None,
        Ending::Limit => Some(expected.max(2.0 * taken)),
        Ending::FirstMatch => Some(expected.max(2.0 * taken).min(10.0 * taken)),
    };
    let probes = match matching {
        None => ProbeSettings { entries: around(taken, true), ..ProbeSettings::default() },
        Some(entries) => ProbeSettings {
            entries: Distribution::Exactly(entries.ceil() as u64),
            taken: Some(around(taken, modelled.ending != Ending::Limit)),
            ..ProbeSettings::default()
        },
    };
    let sparse_rows = SPARSE * loops * matching.unwrap_or(0.0).min(10.0 * taken);
    let least_rows = sparse_rows.max(2.0 * matching.unwrap_or(1.0)).ceil() as u64;
    inner.workload.heap.rows = inner.workload.heap.rows.max(least_rows);
    inner.scan.entries = None;
    let mut outer = ScanSpec::generated(Layout::Sequential, loops as u64, 1);
    outer.cache.heap = CacheState::Cached;
    outer.scan.kind = ScanKind::Sequential;
    let join = JoinEntry { settings: JoinSettings::default(), probes: ProbeSource::Drawn(probes), inner };
    Scenario { joins: vec![join], ..Scenario::of(outer) }
}

/// Whole counts with this mean. A plan does not show how they vary, so they are taken to vary by half, if at all.
fn around(mean: f64, varies: bool) -> Distribution {
    let means = if varies && mean >= 2.0 { vec![0.5 * mean, mean, 1.5 * mean] } else { vec![mean] };
    let neighbours =
        means.into_iter().flat_map(|mean| [(mean.floor(), 1.0 - mean.fract()), (mean.ceil(), mean.fract())]);
    let drawn = neighbours.filter(|(_, weight)| *weight >= 0.001);
    let item = |(count, weight): (f64, f64)| Weighted { count: count as u64, weight: (1000.0 * weight).round() };
    Distribution::Weighted(drawn.map(item).collect())
}
