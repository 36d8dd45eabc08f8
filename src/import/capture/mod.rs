//! A trace from a running server. It only reads, and takes what the installed extensions and the user's rights allow.

mod catalog;
mod leaves;
pub mod output;
mod pages;
mod psql;
mod query;

pub use psql::Psql;

use std::ops::ControlFlow;

use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Block;
use crate::import::plan::ScanNode;
use catalog::{Btree, KeyRange, Server, block_and_offset};
use query::{Analysis, PlannedScan};

/// Look-ahead can go this many entries past a LIMIT: 64 leaves.
const LOOK_AHEAD_ENTRIES: u64 = 25_000;

pub enum Subject<'a> {
    /// An index's name, and whether the psql variables `from` and `to` are set.
    Index(&'a str, [bool; 2]),
    /// A statement, which psql also holds in its variable `query`.
    Query { statement: &'a str, analyze: bool },
}

pub struct Request<'a> {
    pub subject: Subject<'a>,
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
    server: Server,
    scan: Option<PlannedScan>,
    analysis: Option<Analysis>,
    /// The share of the scan's rows that pass its filter.
    passing_share: Option<f64>,
    /// The heap's and the index's pages in shared buffers.
    cached: Option<[BlockSet; 2]>,
    all_visible: Option<BlockSet>,
    /// The inner pages are known only if the leaves have been read.
    inner_pages: Option<Vec<Block>>,
    items_per_leaf: Option<u64>,
}

pub fn capture(psql: &Psql, request: &Request) -> Result<Capture> {
    let (mut capture, index) = begin(psql, request).map_err(Error::new)?;
    capture.take_entries(psql, index.as_ref(), request).map_err(Error::new)?;
    if capture.entries.is_empty() {
        let is_whole = matches!(request.subject, Subject::Index(_, [false, false]));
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
fn begin(psql: &Psql, request: &Request) -> Result<(Capture, Option<Btree>), String> {
    let (scan, index_name) = match request.subject {
        Subject::Index(name, _) => (None, Some(name.to_owned())),
        Subject::Query { statement, .. } => {
            let scan = query::plan(psql, statement)?;
            let index = scan.index.clone();
            (Some(scan), index)
        }
    };
    let index = index_name.map(|name| Btree::find(psql, &name)).transpose()?;
    let table = index.as_ref().map(|index| &index.table).or(scan.as_ref().map(|scan| &scan.table));
    let server = Server::describe(psql, table.map_or("", String::as_str))?;
    // This comes first, since running the statement and reading the index change the cache.
    let cached = pages::cached(psql, &server, index.as_ref());
    let analyzes = matches!(request.subject, Subject::Query { analyze: true, .. });
    let analysis = analyzes.then(|| query::analyze(psql)).transpose()?;
    let all_visible = pages::all_visible(psql, &server);
    let mut capture = Capture {
        name: index.as_ref().map_or(&server.table.name, |index| &index.name).clone(),
        entries: Vec::new(),
        lost: Vec::new(),
        passing_share: analysis.as_ref().and_then(|analysis| analysis.passing_share),
        server,
        scan,
        analysis,
        cached: None,
        all_visible: None,
        inner_pages: None,
        items_per_leaf: index.as_ref().and_then(Btree::entries_per_leaf),
    };
    capture.cached = capture.unless_lost("which pages are cached, so the scenario starts cold", cached);
    capture.all_visible = capture.unless_lost("which pages are all-visible", all_visible);
    Ok((capture, index))
}

impl Capture {
    fn unless_lost<T>(&mut self, what: &str, found: Result<T, String>) -> Option<T> {
        found.inspect_err(|why| self.lost.push(format!("{what} ({})", why.lines().next().unwrap_or_default()))).ok()
    }

    fn take_entries(&mut self, psql: &Psql, index: Option<&Btree>, request: &Request) -> Result<(), String> {
        let mut range = match (&request.subject, &self.scan, index) {
            (Subject::Index(_, given), _, Some(index)) => index.key_range(*given),
            (_, Some(scan), _) => {
                KeyRange { alias: scan.alias.clone(), conditions: Vec::from_iter(scan.condition.clone()), last: None }
            }
            _ => KeyRange::default(),
        };
        let mut limit = request.limit.unwrap_or(limits::LISTED_ROWS + 1);
        let table = format!("ONLY {} {}", self.server.table.name, range.alias);
        let count = |most: u64, range: &KeyRange| -> Result<f64, String> {
            let rows =
                index.map_or(format!("SELECT FROM {table} LIMIT {most}"), |index| index.ctid_query(range, false, most));
            Ok(psql
                .collect::<1>(Btree::PLANNER, &format!("SELECT count(*) FROM ({rows}) counted"))?
                .concat()
                .into_iter()
                .sum::<u32>()
                .into())
        };
        if let Some(scan) = &self.scan {
            if let Some(passing) = scan.filtered_rows.filter(|_| self.passing_share.is_none()) {
                self.passing_share =
                    Some(passing * (1 + scan.parallel_workers) as f64 / count(limit, &range)?.max(1.0));
            }
            self.passing_share = self.passing_share.map(|share| share.clamp(1e-9, 1.0));
            // A bitmap is built from the whole range, whatever the LIMIT.
            if let Some(rows) = scan.limit.filter(|_| scan.node != ScanNode::Bitmap) {
                limit = limit
                    .min(((rows as f64 / self.passing_share.unwrap_or(1.0)) as u64).saturating_add(LOOK_AHEAD_ENTRIES));
            }
            range.last = Some(limit).filter(|limit| scan.is_backward && *limit <= limits::LISTED_ROWS);
        }
        let Some(index) = index else {
            let query = format!("SELECT {} FROM {table} LIMIT {limit}", block_and_offset("ctid"));
            self.entries = by_ctid(
                psql,
                "SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0;\n",
                &query,
                request,
            )?;
            return Ok(());
        };
        let mut walked = self
            .server
            .schema_of("pageinspect")
            .and_then(|schema| leaves::walk(psql, schema, index, &range, limit, request.progress));
        // The walk takes every entry from the first matching row to the last. That is the scan only if its condition is
        // a single range.
        if let Some((entries, _)) = walked.as_ref().ok().filter(|_| self.scan.is_some() && !range.conditions.is_empty())
            && (range.conditions[0].contains(" ANY ")
                || index.has_several_keys() && entries.len() as f64 > 1.5 * count(limit, &range)?)
        {
            walked = Err("the index condition is not one range".into());
        }
        match self.unless_lost(
            "the leaf boundaries and dead entries, so this is plain ctid order, cut into equal leaves",
            walked,
        ) {
            Some((entries, inner_pages)) => {
                self.entries = entries;
                self.inner_pages = Some(inner_pages);
            }
            None => {
                self.entries =
                    by_ctid(psql, Btree::PLANNER, &index.ctid_query(&range, range.last.is_some(), limit), request)?;
                range.last.into_iter().for_each(|_| self.entries.reverse());
            }
        }
        Ok(())
    }
}

fn by_ctid(psql: &Psql, settings: &str, query: &str, request: &Request) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    psql.numbers(settings, query, |[block, _]| {
        (request.progress)();
        entries.push(Entry { leaf: None, block });
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}
