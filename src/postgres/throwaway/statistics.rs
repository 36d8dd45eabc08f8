//! The blocks that a backend has read. A plan does not tell the heap's from the index's, and it is printed before a
//! stream's last reads begin, so these come from the server's statistics.

use super::session::Session;
use crate::base::error::{Error, Result};
use crate::base::units::BLOCK_BYTES;
use crate::postgres::sql::{Connection, Script};

/// Its output is an empty line.
const FLUSH: &str = "SELECT pg_stat_force_next_flush();\n";

fn count(session: &mut Session, sql: &str) -> Result<u64> {
    let reply = session.run(sql)?;
    reply.trim().parse().map_err(|_| Error::new(format!("unexpected answer from the server: {reply}")))
}

/// Of all relations. The session must not be in a transaction.
pub fn all_blocks(session: &mut Session) -> Result<u64> {
    let reads = "pg_stat_get_backend_io(pg_backend_pid()) WHERE object = 'relation'";
    count(session, &format!("{FLUSH}SELECT coalesce(sum(read_bytes), 0)::bigint / {BLOCK_BYTES} FROM {reads};"))
}

/// Of its indexes and visibility maps. Two counts can be compared only within one transaction, during which a backend
/// keeps its statistics to itself.
pub fn index_blocks(session: &mut Session, script: &Script, connection: &Connection) -> Result<u64> {
    // After version 19, indexes have functions of their own.
    let has_own = count(session, "SELECT count(to_regproc('pg_stat_get_xact_idx_blocks_hit'));")? > 0;
    let kind = if has_own { "idx_blocks" } else { "blocks" };
    // Parallel workers add theirs to the server's totals as they exit.
    let scopes = if connection.parallel_workers > 0 { &["_xact", ""][..] } else { &["_xact"] };
    let mut terms = Vec::new();
    for table in connection.tables.iter().map(|number| &script.tables[*number]) {
        let index = format!("'{}'::regclass", table.index_name());
        let read =
            |scope| format!("pg_stat_get{scope}_{kind}_fetched({index}) - pg_stat_get{scope}_{kind}_hit({index})");
        terms.extend(scopes.iter().map(read));
        if table.has_cold_map() {
            let file = format!("relfilenode = pg_relation_filenode('{}')", table.name);
            terms.push(format!("(SELECT count(*) FROM pg_buffercache WHERE {file} AND relforknumber = 2)"));
        }
    }
    count(session, &format!("SELECT {};", terms.join(" + ")))
}
