//! A trace from a running server. It only reads, and takes what the installed extensions and the user's rights allow.

mod catalog;
mod database;
mod entries;
mod leaves;
mod limit;
pub mod output;
mod pages;
mod query;
mod scans;

pub use database::Database;

use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Block;
use catalog::{Btree, Server};
use query::{Analysis, PlannedScan};
use scans::Explained;

pub enum Target<'a> {
    /// An index's name, and whether the psql variables `from` and `to` are set.
    Index(&'a str, [bool; 2]),
    /// A statement, which psql also holds in its variable `query`, and perhaps the name of one of its scans.
    Query { statement: &'a str, analyze: bool, scan: Option<&'a str> },
}

pub struct Request<'a> {
    pub target: Target<'a>,
    /// The most entries to take.
    pub limit: Option<u64>,
    /// Called after each entry, to show progress.
    pub progress: &'a dyn Fn(),
}

pub struct Entry {
    leaf: Option<Block>,
    block: Block,
}

pub struct Capture {
    /// The index, or the table of a sequential scan.
    pub name: String,
    pub entries: Vec<Entry>,
    /// What could not be captured, and why.
    pub lost: Vec<String>,
    /// The parts of the statement that the scenario lacks.
    pub left_out: Vec<String>,
    server: Server,
    scan: Option<PlannedScan>,
    analysis: Option<Analysis>,
    /// The share of the scan's rows that pass its filter.
    passing_share: Option<f64>,
    /// The entries in one loop's key range, if the plan does not show its keys and the trace has other keys too.
    loop_entries: Option<f64>,
    has_btree: bool,
    /// The heap's and the index's pages in shared buffers.
    cached: Option<[BlockSet; 2]>,
    all_visible: Option<BlockSet>,
    /// The inner pages are known only if the leaves have been read.
    inner_pages: Option<Vec<Block>>,
    items_per_leaf: Option<u64>,
}

pub fn capture(database: &Database, request: &Request) -> Result<Capture> {
    let (mut capture, index) = begin(database, request).map_err(Error::new)?;
    capture.take_entries(database, index.as_ref(), request).map_err(Error::new)?;
    if capture.entries.is_empty() {
        let is_whole = matches!(request.target, Target::Index(_, [false, false]));
        return Err(Error::new(format!(
            "{} has no entries{}",
            capture.name,
            if is_whole { "" } else { " in that range" }
        )));
    }
    if capture.entries.len() as u64 > limits::LISTED_ROWS {
        return Err(Error::new(format!(
            "a trace is limited to {} entries; use --limit, --from or --to",
            limits::LISTED_ROWS
        )));
    }
    Ok(capture)
}

/// Captures everything but the index entries.
fn begin(database: &Database, request: &Request) -> Result<(Capture, Option<Btree>), String> {
    let (mut scan, mut analysis) = (None, None);
    let (index, relations, cached);
    match request.target {
        Target::Index(name, _) => {
            let found = Btree::find(database, name)?;
            relations = vec![found.table.clone(), found.name.clone()];
            cached = pages::cached(database, &Server::describe(database, &found.table)?, &relations);
            index = Some(found);
        }
        Target::Query { statement, analyze, scan: wanted } => {
            let mut plan = Explained::of(database, "")?;
            let is_alone = plan.choose(wanted)?.is_alone();
            // Running the statement changes the cache, and only then is it known which scan reads most.
            relations = plan.scans().flat_map(|scan| scan.table_and_index()).flatten().collect();
            let any_table = relations.first().ok_or("the plan names no table")?;
            cached = pages::cached(database, &Server::describe(database, any_table)?, &relations);
            if analyze {
                // Timing each row slows a scan down, so it is left off where the statement's time will do.
                let timing = if is_alone { "OFF" } else { "ON" };
                plan = Explained::of(database, &format!(", ANALYZE, BUFFERS, TIMING {timing}"))?;
                analysis = Some(Analysis::of(&plan, plan.choose(wanted)?)?);
            }
            let chosen = PlannedScan::of(&plan, plan.choose(wanted)?, statement)?;
            index = chosen.index.as_ref().map(|name| Btree::find_if_btree(database, name)).transpose()?.flatten();
            scan = Some(chosen);
        }
    }
    let [table, index_name] = match &scan {
        Some(scan) => [Some(&scan.table), scan.index.as_ref()],
        None => [relations.first(), relations.get(1)],
    };
    let server = Server::describe(database, table.map_or("", String::as_str))?;
    let place_of = |name: Option<&String>| relations.iter().position(|other| Some(other) == name);
    let numbers = [table, index_name].map(place_of);
    let cached =
        cached.map(|all| numbers.map(|number| number.map_or_else(BlockSet::default, |number| all[number].clone())));
    let all_visible = pages::all_visible(database, &server);
    let mut capture = Capture {
        name: index.as_ref().map_or(&server.table.name, |index| &index.name).clone(),
        entries: Vec::new(),
        lost: Vec::new(),
        left_out: scan.as_mut().map_or(Vec::new(), |scan| std::mem::take(&mut scan.left_out)),
        passing_share: analysis.as_ref().and_then(|analysis| analysis.passing_share),
        loop_entries: None,
        server,
        scan,
        analysis,
        cached: None,
        all_visible: None,
        inner_pages: None,
        items_per_leaf: index.as_ref().and_then(Btree::entries_per_leaf),
        has_btree: index.is_some(),
    };
    if capture.scan.is_some() && capture.analysis.is_none() && capture.server.table.toast_pages > 0 {
        capture.left_out.push("any reads of the table's TOAST, which go one at a time; --analyze counts them".into());
    }
    if capture.analysis.as_ref().is_some_and(|run| run.reads > 0.0 && run.read_ms.is_none()) {
        capture.lost.push(
            "the time of a read, so the device is a guess (track_io_timing is off, and you may not set it)".into(),
        );
    }
    capture.cached = capture.unless_lost("which pages are cached, so the scenario starts cold", cached);
    capture.all_visible = capture.unless_lost("which pages are all-visible", all_visible);
    Ok((capture, index))
}

impl Capture {
    fn unless_lost<T>(&mut self, what: &str, found: Result<T, String>) -> Option<T> {
        found.inspect_err(|why| self.lost.push(format!("{what} ({})", why.lines().next().unwrap_or_default()))).ok()
    }

    /// Such as "Index Scan on orders", if it is from a statement.
    pub fn scan_title(&self) -> Option<&str> {
        self.scan.as_ref().map(|scan| scan.title.as_str())
    }
}
