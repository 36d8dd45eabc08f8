//! The entries of the scan, in its order.

use std::ops::ControlFlow;

use super::catalog::{Btree, KeyRange, block_and_offset};
use super::{Capture, Database, Entry, Request, Target, leaves};
use crate::base::limits;
use crate::postgres::plan::ScanNode;

/// Look-ahead can go this many entries past a LIMIT: 64 leaves.
const LOOK_AHEAD_ENTRIES: u64 = 25_000;
/// Of an index that is probed with unknown keys, this many entries are taken unless the user names a number.
const PROBED_ENTRIES: u64 = 5_000_000;
const ONE_PROCESS: &str = "SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0;\n";

impl Capture {
    pub(super) fn take_entries(
        &mut self,
        database: &Database,
        index: Option<&Btree>,
        request: &Request,
    ) -> Result<(), String> {
        let mut range = match (&request.target, index) {
            (Target::Index(_, given), Some(index)) => index.key_range(*given),
            _ => self.range_of_scan(database, index.is_some())?,
        };
        let most = if self.loop_entries.is_some() { PROBED_ENTRIES } else { limits::LISTED_ROWS + 1 };
        let mut limit = request.limit.unwrap_or(most);
        if let Some(scan) = &self.scan {
            if scan.has_filter && self.passing_share.is_none() && self.loop_entries.is_none() {
                self.passing_share = Some(scan.planned_rows / self.count(database, index, &range, limit)?.max(1.0));
            }
            self.passing_share = self.passing_share.map(|share| share.clamp(1e-9, 1.0));
            // A bitmap is built from the whole range, whatever the LIMIT.
            if let Some(rows) = scan.limit
                && scan.node != ScanNode::Bitmap
                && self.loop_entries.is_none()
            {
                let entries = (rows as f64 / self.passing_share.unwrap_or(1.0)) as u64;
                limit = limit.min(entries.saturating_add(LOOK_AHEAD_ENTRIES));
            }
            range.last = Some(limit).filter(|limit| scan.is_backward && *limit <= limits::LISTED_ROWS);
        }
        match index {
            Some(index) => self.walk(database, index, &range, limit, request),
            None => {
                by_ctid(database, ONE_PROCESS, &self.ctid_query(&range, limit), request).map(|all| self.entries = all)
            }
        }
    }

    /// The scan's own range, or the whole index if its keys come from other rows of the statement.
    fn range_of_scan(&mut self, database: &Database, has_btree: bool) -> Result<KeyRange, String> {
        let Some(scan) = &self.scan else { return Ok(KeyRange::default()) };
        let conditions = Vec::from_iter(scan.condition.clone());
        let mut range = KeyRange { alias: scan.alias.clone(), conditions, last: None };
        // The server itself tells whether the condition can stand alone.
        let trial = format!("EXPLAIN {}", self.ctid_query(&range, 1));
        let has_outer_keys = database.stream(&trial, |_| ControlFlow::Continue(())).is_err();
        if has_outer_keys && !has_btree {
            return Err(format!(
                "the {} takes its keys from other rows and uses no single B-tree, so its pages are not known; name \
                 another with --scan, or put one key in the statement",
                scan.title
            ));
        }
        if has_outer_keys {
            range.conditions.clear();
            let measured = if scan.limit.is_none() { self.analysis.as_ref().map(|run| run.entries) } else { None };
            let planned = scan.planned_rows / self.passing_share.unwrap_or(1.0).max(0.01);
            self.loop_entries = Some(measured.unwrap_or(planned));
            let basis = if measured.is_some() { "the measured mean" } else { "the planner's estimate" };
            self.left_out.push(format!("the scan's keys, which the plan does not show. Random ones stand in, and each matches {basis} of entries"));
        } else if scan.loops > 1.0 {
            self.left_out
                .push(format!("all but the first of the scan's {} loops, which go over the same rows", scan.loops));
        }
        if !has_btree && scan.node != ScanNode::Sequential {
            self.left_out.push("the reads of its index, which is no single B-tree".into());
        }
        Ok(range)
    }

    /// For a scan with no B-tree to walk: its rows by distance, or else as the server returns them.
    fn ctid_query(&self, range: &KeyRange, limit: u64) -> String {
        let condition = range.conditions.first().map_or("true", String::as_str);
        let order = match &self.scan {
            Some(scan) if scan.node == ScanNode::Bitmap => " ORDER BY ctid".into(),
            Some(scan) if let Some(order) = &scan.order => format!(" ORDER BY {order}"),
            _ => String::new(),
        };
        let (table, alias) = (&self.server.table.name, &range.alias);
        format!("SELECT {} FROM ONLY {table} {alias} WHERE {condition}{order} LIMIT {limit}", block_and_offset("ctid"))
    }

    fn count(&self, database: &Database, index: Option<&Btree>, range: &KeyRange, most: u64) -> Result<f64, String> {
        let rows = index.map_or_else(|| self.ctid_query(range, most), |index| index.ctid_query(range, false, most));
        let counts = database.collect::<1>(Btree::PLANNER, &format!("SELECT count(*) FROM ({rows}) counted"))?;
        Ok(counts.concat().into_iter().map(f64::from).sum())
    }

    fn walk(
        &mut self,
        database: &Database,
        index: &Btree,
        range: &KeyRange,
        limit: u64,
        request: &Request,
    ) -> Result<(), String> {
        let schema = self.server.schema_of("pageinspect");
        let mut walked =
            schema.and_then(|schema| leaves::walk(database, schema, index, range, limit, request.progress));
        // The walk takes every entry from the first matching row to the last. That is the scan only if its condition is
        // a single range.
        if let Some((entries, _)) = walked.as_ref().ok()
            && self.scan.is_some()
            && !range.conditions.is_empty()
            && (range.conditions[0].contains(" ANY ")
                || index.has_several_keys()
                    && entries.len() as f64 > 1.5 * self.count(database, Some(index), range, limit)?)
        {
            walked = Err("the index condition is not one range".into());
        }
        let what = "the leaf boundaries and dead entries, so this is plain ctid order, cut into equal leaves";
        match self.unless_lost(what, walked) {
            Some((entries, inner_pages)) => {
                self.entries = entries;
                self.inner_pages = Some(inner_pages);
            }
            None => {
                let query = index.ctid_query(range, range.last.is_some(), limit);
                self.entries = by_ctid(database, Btree::PLANNER, &query, request)?;
                range.last.into_iter().for_each(|_| self.entries.reverse());
            }
        }
        Ok(())
    }
}

fn by_ctid(database: &Database, settings: &str, query: &str, request: &Request) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    database.numbers(settings, query, |[block, _]| {
        (request.progress)();
        entries.push(Entry { leaf: None, block });
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}
