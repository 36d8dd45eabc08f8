//! The index's entries with their real leaves, through pageinspect.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::catalog::{Btree, block_and_offset};
use super::psql::Psql;
use super::{Entry, Request};

/// pageinspect shows keys only as bytes, so a range is found by the ctids of this many rows at each end of it.
const EDGE_ROWS: usize = 1000;

/// The leftmost path: each inner page from the root down, and then the first leaf.
pub fn descent(psql: &Psql, schema: &str, index: &Btree) -> Result<Vec<u32>, String> {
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
    Ok(psql.collect::<1>("", &query)?.concat())
}

pub fn entries(
    psql: &Psql,
    schema: &str,
    index: &Btree,
    first_leaf: u32,
    request: &Request,
) -> Result<Vec<Entry>, String> {
    // Each row's place, counted inward from its end of the range.
    let edge = |backward: bool| -> Result<Option<HashMap<[u32; 2], usize>>, String> {
        let query = || psql.collect(Btree::PLANNER, &index.ctid_query(request.range, backward, EDGE_ROWS as u64));
        Ok(request.range.contains(&true).then(query).transpose()?.map(|rows| rows.into_iter().zip(0..).collect()))
    };
    let (first_rows, last_rows) = (edge(false)?, edge(true)?);
    if first_rows.as_ref().is_some_and(HashMap::is_empty) {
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
    let (mut entries, mut has_begun, mut end) = (Vec::new(), first_rows.is_none(), None);
    psql.numbers("", &query, |[leaf, block, offset]| {
        (request.progress)();
        let place = |rows: &Option<HashMap<_, usize>>| rows.as_ref()?.get(&[block, offset]).copied();
        // A row that was updated in place has another ctid than its entry. So the rows beyond the outermost one that
        // matches are counted off.
        if !has_begun {
            let keep = place(&first_rows).inspect(|_| has_begun = true);
            let keep = keep.unwrap_or(if entries.len() > 2 * EDGE_ROWS { EDGE_ROWS } else { entries.len() });
            entries.drain(..entries.len().saturating_sub(keep));
        }
        entries.push(Entry { leaf: Some(leaf), block });
        let to_come = place(&last_rows);
        end = to_come.map(|to_come| entries.len() + to_come).or(end);
        let is_past_end = to_come == Some(0) || end.is_some_and(|end| entries.len() > end + 10 * EDGE_ROWS);
        if has_begun && (is_past_end || entries.len() as u64 >= request.limit) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    if !has_begun || (last_rows.is_some() && end.is_none() && (entries.len() as u64) < request.limit) {
        return Err("the rows at an end of the range have all moved since they were indexed".into());
    }
    entries.truncate(end.unwrap_or(usize::MAX).min(request.limit as usize));
    Ok(entries)
}
