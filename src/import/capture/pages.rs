//! The state of the table's pages: which are cached, and which are all-visible.

use super::catalog::{Btree, Server};
use super::psql::Psql;
use crate::base::block_set::BlockSet;

/// The heap pages and the index pages that are in shared buffers.
pub fn cached(psql: &Psql, server: &Server, index: Option<&Btree>) -> Result<[BlockSet; 2], String> {
    let [heap_file, index_file] = [server.table.literal.as_str(), index.map_or("NULL", |index| &index.literal)]
        .map(|name| format!("pg_relation_filenode({name})"));
    let query = format!(
        "SELECT (relfilenode <> (SELECT {heap_file}))::int, relblocknumber FROM {}.pg_buffercache
         WHERE reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND relforknumber = 0 AND relfilenode IN ((SELECT {heap_file}), (SELECT {index_file}))",
        server.schema_of("pg_buffercache")?
    );
    let pages = psql.collect("", &query)?;
    Ok([0, 1].map(|wanted| pages.iter().filter(|[relation, _]| *relation == wanted).map(|[_, block]| *block).collect()))
}

pub fn all_visible(psql: &Psql, server: &Server) -> Result<BlockSet, String> {
    let table = &server.table.literal;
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
