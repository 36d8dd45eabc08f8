//! The state of the table's pages: which are cached, and which are all-visible.

use super::catalog::Server;
use super::database::Database;
use crate::base::block_set::BlockSet;

/// The pages that are in shared buffers, for each of these quoted names.
pub fn cached(database: &Database, server: &Server, relations: &[String]) -> Result<Vec<BlockSet>, String> {
    let query = format!(
        "SELECT place - 1, relblocknumber
         FROM json_array_elements_text(:'relations') WITH ORDINALITY wanted (name, place)
         JOIN {}.pg_buffercache ON relfilenode = pg_relation_filenode(name::regclass)
         WHERE reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relforknumber = 0",
        server.schema_of("pg_buffercache")?
    );
    let mut pages = vec![Vec::new(); relations.len()];
    for [number, block] in database.with("relations", &serde_json::json!(relations).to_string()).collect("", &query)? {
        pages.get_mut(number as usize).ok_or("unexpected answer from psql")?.push(block);
    }
    Ok(pages.into_iter().map(BlockSet::from_iter).collect())
}

pub fn all_visible(database: &Database, server: &Server) -> Result<BlockSet, String> {
    let table = &server.table.literal;
    let through_extension = || {
        let schema = server.schema_of("pg_visibility")?;
        database.collect::<1>("", &format!("SELECT blkno FROM {schema}.pg_visibility_map({table}) WHERE all_visible"))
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
        database.collect("", &query)
    };
    Ok(through_extension().or_else(from_raw_pages)?.into_iter().flatten().collect())
}
