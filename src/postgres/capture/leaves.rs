//! The index's entries with their real leaves, through pageinspect.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::Entry;
use super::catalog::{Btree, KeyRange, block_and_offset};
use super::database::Database;

use crate::base::limits;

/// A backward scan may return a posting list in ascending order, so the range's last entry is only known to be among
/// as many rows as a leaf can hold.
const LAST_ROWS: u64 = 1400;
const HEAP_HOT_UPDATED: u16 = 0x4000;

/// pageinspect shows keys only as bytes, so a range is found by the rows at its ends.
struct Edge {
    ctids: HashSet<[u32; 2]>,
    rows: usize,
}

/// The entries of the range, and the inner pages above the first leaf.
pub fn walk(
    database: &Database,
    schema: &str,
    index: &Btree,
    range: &KeyRange,
    limit: u64,
    progress: &dyn Fn(),
) -> Result<(Vec<Entry>, Vec<u32>), String> {
    let mut path = descent(database, schema, index)?;
    // Dead entries must not use up the limit before the end that a backward scan starts from.
    let limit = if range.last.is_some() { limits::LISTED_ROWS + 1 } else { limit };
    let entries = path
        .pop()
        .map(|first_leaf| entries(database, schema, index, first_leaf, (range, limit), progress))
        .transpose()?;
    Ok((entries.unwrap_or_default(), path))
}

/// The leftmost path: each inner page from the root down, and then the first leaf.
fn descent(database: &Database, schema: &str, index: &Btree) -> Result<Vec<u32>, String> {
    let index = &index.literal;
    let query = format!(
        "WITH RECURSIVE path(blkno, level) AS (
             SELECT fastroot, fastlevel FROM {schema}.bt_metap({index}) WHERE fastroot > 0
             UNION ALL
             SELECT (i.ctid::text::point)[0]::int8, level - 1
             FROM path, {schema}.bt_page_stats({index}, path.blkno) s, {schema}.bt_page_items({index}, path.blkno) i
             WHERE level > 0 AND i.itemoffset = CASE WHEN s.btpo_next = 0 THEN 1 ELSE 2 END)
         SELECT blkno FROM path ORDER BY level DESC"
    );
    Ok(database.collect::<1>("", &query)?.concat())
}

/// The ctids that the index has for the rows at one end of the range, and the number of those rows. The entry of a row
/// that was updated in place points at the root of its HOT chain.
fn edge(database: &Database, schema: &str, index: &Btree, range: &KeyRange, backward: bool) -> Result<Edge, String> {
    let rows = match range.last {
        Some(last) if !backward => format!(
            "SELECT tid_block, tid_offset FROM (SELECT *, row_number() OVER () AS n FROM ({}) tail) numbered ORDER BY n DESC LIMIT 1",
            index.ctid_query(range, true, last)
        ),
        _ => index.ctid_query(range, backward, if backward { LAST_ROWS } else { 1 }),
    };
    let table = &index.table_literal;
    let query = format!(
        "WITH RECURSIVE edge(block, item) AS MATERIALIZED ({rows}),
         links AS MATERIALIZED (
             SELECT block, lp::int8, CASE lp_flags WHEN 2 THEN lp_off ELSE (t_ctid::text::point)[1]::int8 END AS item
             FROM (SELECT DISTINCT block FROM edge) b, {schema}.heap_page_items({schema}.get_raw_page({table}, block))
             WHERE lp_flags = 2 OR (t_infomask2 & {HEAP_HOT_UPDATED} <> 0 AND (t_ctid::text::point)[0] = block)),
         chain AS (SELECT block, item, 1 AS is_row FROM edge
                   UNION SELECT block, lp, 0 FROM chain JOIN links USING (block, item))
         SELECT * FROM chain"
    );
    let found = database.collect::<3>(Btree::PLANNER, &query)?;
    let rows = found.iter().filter(|[.., is_row]| *is_row == 1).count();
    Ok(Edge { ctids: found.into_iter().map(|[block, item, _]| [block, item]).collect(), rows })
}

fn entries(
    database: &Database,
    schema: &str,
    index: &Btree,
    first_leaf: u32,
    (range, limit): (&KeyRange, u64),
    progress: &dyn Fn(),
) -> Result<Vec<Entry>, String> {
    let is_partial = !range.conditions.is_empty() || range.last.is_some();
    let edge = |backward| is_partial.then(|| edge(database, schema, index, range, backward));
    let (mut first, mut last) = (edge(false).transpose()?, edge(true).transpose()?);
    if first.as_ref().is_some_and(|first| first.rows == 0) {
        return Ok(Vec::new());
    }
    // The first item of every leaf but the last is its high key. With no ORDER BY, rows stream as the chain is walked.
    let name = &index.literal;
    let query = format!(
        "WITH RECURSIVE chain AS (
             SELECT blkno, type, btpo_next FROM {schema}.bt_page_stats({name}, {first_leaf})
             UNION ALL
             SELECT s.blkno, s.type, s.btpo_next FROM chain, {schema}.bt_page_stats({name}, chain.btpo_next) s
             WHERE chain.btpo_next <> 0)
         SELECT blkno, {} FROM chain, {schema}.bt_page_items({name}, blkno) i, unnest(coalesce(i.tids, ARRAY[i.htid])) t
         WHERE type = 'l' AND (btpo_next = 0 OR i.itemoffset > 1) AND i.dead IS NOT TRUE",
        block_and_offset("t")
    );
    let (mut entries, mut end) = (Vec::new(), 0);
    database.numbers("", &query, |[leaf, block, offset]| {
        progress();
        first.take_if(|first| first.ctids.contains(&[block, offset]));
        if first.is_none() {
            entries.push(Entry { leaf: Some(leaf), block });
        }
        if let Some(last) = last.as_mut().filter(|last| last.ctids.contains(&[block, offset])) {
            last.rows -= 1;
            end = entries.len();
        }
        let is_done = entries.len() as u64 >= limit || last.as_ref().is_some_and(|last| last.rows == 0);
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if last.is_some() && (entries.len() as u64) < limit {
        entries.truncate(end);
    }
    if last.is_some() && entries.is_empty() {
        return Err("the rows at an end of the range changed during the capture".into());
    }
    Ok(entries)
}
