//! A trace from a running server. It only reads, and takes what the installed extensions and the user's rights allow.

mod catalog;
mod leaves;
pub mod output;
mod psql;

pub use psql::Psql;

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Block;
use catalog::{Btree, Server};

pub struct Request<'a> {
    pub index: &'a str,
    /// Does psql have a `from` and a `to` variable?
    pub range: [bool; 2],
    pub limit: u64,
    /// Hears of each entry.
    pub progress: &'a dyn Fn(),
}

pub struct Entry {
    leaf: Option<Block>,
    block: Block,
}

pub struct Capture {
    pub index: String,
    pub entries: Vec<Entry>,
    /// What could not be captured, and why.
    pub lost: Vec<String>,
    settings: HashMap<String, String>,
    /// The heap's and the index's pages in shared buffers.
    cached: Option<[BlockSet; 2]>,
    all_visible: Option<BlockSet>,
    /// Known only with the leaves.
    inner_pages: Option<Vec<Block>>,
    items_per_leaf: Option<u64>,
}

pub fn capture(psql: &Psql, request: &Request) -> Result<Capture> {
    let (server, index) = catalog::describe(psql, request.index).map_err(Error::new)?;
    let mut lost = Vec::new();
    let mut note_loss =
        |what: &str, why: &String| lost.push(format!("{what} ({})", why.lines().next().unwrap_or_default()));
    // This comes first, since reading the index changes the cache.
    let cached = cached_pages(psql, &server, &index);
    let cached = cached.inspect_err(|why| note_loss("which pages are cached, so the scenario starts cold", why)).ok();
    let all_visible =
        all_visible(psql, &server, &index).inspect_err(|why| note_loss("which pages are all-visible", why)).ok();
    let (entries, inner_pages) = match with_leaves(psql, &server, &index, request) {
        Ok((entries, inner_pages)) => (entries, Some(inner_pages)),
        Err(why) => {
            note_loss("the leaf boundaries and dead entries, so this is plain ctid order, cut into equal leaves", &why);
            (by_ctid(psql, &index, request).map_err(Error::new)?, None)
        }
    };
    if entries.is_empty() {
        return Err(Error::new(format!(
            "{} has no entries{}",
            index.name,
            if request.range.contains(&true) { " in that range" } else { "" }
        )));
    }
    if entries.len() as u64 > limits::LISTED_ROWS {
        return Err(Error::new(format!(
            "a trace is limited to {} entries; use --limit, --from or --to",
            limits::LISTED_ROWS
        )));
    }
    // Two of its pages are the metapage and the root.
    let items_per_leaf = (index.entries > 0.0).then(|| (index.entries / (index.pages - 2.0).max(1.0)).ceil() as u64);
    Ok(Capture {
        index: index.name,
        entries,
        lost,
        settings: server.settings,
        cached,
        all_visible,
        inner_pages,
        items_per_leaf,
    })
}

fn with_leaves(
    psql: &Psql,
    server: &Server,
    index: &Btree,
    request: &Request,
) -> Result<(Vec<Entry>, Vec<Block>), String> {
    let schema = server.schema_of("pageinspect")?;
    let mut path = leaves::descent(psql, schema, index)?;
    let entries = path.pop().map(|first_leaf| leaves::entries(psql, schema, index, first_leaf, request)).transpose()?;
    Ok((entries.unwrap_or_default(), path))
}

fn by_ctid(psql: &Psql, index: &Btree, request: &Request) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    psql.numbers(Btree::PLANNER, &index.ctid_query(request.range, false, request.limit), |[block, _]| {
        (request.progress)();
        entries.push(Entry { leaf: None, block });
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}

fn cached_pages(psql: &Psql, server: &Server, index: &Btree) -> Result<[BlockSet; 2], String> {
    let [heap_file, index_file] =
        [&index.table_literal, &index.literal].map(|name| format!("pg_relation_filenode({name})"));
    let query = format!(
        "SELECT (relfilenode = (SELECT {index_file}))::int, relblocknumber FROM {}.pg_buffercache
         WHERE reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND relforknumber = 0 AND relfilenode IN ((SELECT {heap_file}), (SELECT {index_file}))",
        server.schema_of("pg_buffercache")?
    );
    let pages = psql.collect("", &query)?;
    Ok([0, 1].map(|wanted| pages.iter().filter(|[relation, _]| *relation == wanted).map(|[_, block]| *block).collect()))
}

fn all_visible(psql: &Psql, server: &Server, index: &Btree) -> Result<BlockSet, String> {
    let table = &index.table_literal;
    let through_extension = || {
        let schema = server.schema_of("pg_visibility")?;
        psql.collect::<1>("", &format!("SELECT blkno FROM {schema}.pg_visibility_map({table}) WHERE all_visible"))
    };
    // A map page has a header of 24 bytes, and then two bits for each of 32672 heap pages.
    let from_raw_pages = |_| {
        let schema = server.schema_of("pageinspect")?;
        let query = format!(
            "WITH map AS MATERIALIZED (SELECT p, {schema}.get_raw_page({table}, 'vm', p) AS page
                                       FROM generate_series(0, pg_relation_size({table}, 'vm') / 8192 - 1) p)
             SELECT p * 32672 + n FROM map, generate_series(0, 32671) n
             WHERE (get_byte(page, 24 + n / 4) >> (n % 4 * 2)) & 1 = 1"
        );
        psql.collect("", &query)
    };
    Ok(through_extension().or_else(from_raw_pages)?.into_iter().flatten().collect())
}
