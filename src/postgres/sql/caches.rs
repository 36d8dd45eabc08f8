//! What a table has in shared buffers and in the kernel's cache before each run.

use std::ops::Range;

use super::{RealTable, array};
use crate::base::units::{Block, Relation};

impl RealTable {
    pub(super) fn cached_pages(&self) -> u64 {
        Relation::ALL.iter().map(|relation| self.cache.in_buffers(*relation).len()).sum()
    }

    /// The leaves in shared buffers, counted in key order.
    fn cached_leaves(&self) -> impl Iterator<Item = u64> {
        let cached = self.cache.in_buffers(Relation::Index);
        (0..self.index.batches()).filter(|leaf| cached.contains(self.index.leaf_block(*leaf)))
    }

    fn has_cached_root(&self) -> bool {
        self.index.descent(0).next().is_none_or(|root| self.cache.in_buffers(Relation::Index).contains(root))
    }

    fn has_cached_index(&self) -> bool {
        self.has_cached_root() && self.cached_leaves().count() as u64 == self.index.batches()
    }

    pub(super) fn has_partly_cached_index(&self) -> bool {
        self.cache.in_buffers(Relation::Index).len() > 0 && !self.has_cached_index()
    }

    /// A real index numbers its pages otherwise than the model, so its own pages are asked which are its leaves.
    pub(super) fn listing(&self) -> String {
        let (index, leaves, inner) = (self.index_name(), array(self.cached_leaves()), self.has_cached_root());
        format!(
            "\
CREATE TABLE {index}_cached AS
  SELECT blkno FROM (
    SELECT blkno, btpo_level, row_number() OVER (PARTITION BY btpo_level ORDER BY blkno) - 1 AS place
    FROM bt_multi_page_stats('{index}', 1, -1)) pages
  WHERE CASE WHEN btpo_level = 0 THEN place = ANY ({leaves}) ELSE {inner} END;
"
        )
    }

    pub(super) fn eviction(&self) -> String {
        let (name, index) = (&self.name, self.index_name());
        format!("SELECT pg_buffercache_evict_relation('{name}'), pg_buffercache_evict_relation('{index}');\n")
    }

    pub(super) fn warming(&self) -> String {
        let (name, index) = (&self.name, self.index_name());
        let mut sql = self.prewarm("buffer", &stretches(self.cache.in_buffers(Relation::Heap).iter()));
        if self.has_cached_index() {
            sql += &format!("SELECT pg_prewarm('{index}');\n");
        } else if self.has_partly_cached_index() {
            sql += &format!("SELECT sum(pg_prewarm('{index}', 'buffer', 'main', blkno, blkno)) FROM {index}_cached;\n");
        }
        if self.cache.in_buffers(Relation::Map).len() > 0 {
            sql += &format!("SELECT pg_prewarm('{name}', 'buffer', 'vm');\n");
        }
        sql
    }

    /// An index-only scan will have to read its visibility map.
    pub fn has_cold_map(&self) -> bool {
        self.has_index_only_scan && self.cache.in_buffers(Relation::Map).len() == 0
    }

    pub fn heap_in_kernel(&self) -> Vec<Range<Block>> {
        let contents = self.cache.in_kernel(Relation::Heap, false);
        stretches((0..self.index.heap_pages as Block).filter(|page| contents.contains(*page)))
    }

    pub fn has_index_in_kernel(&self) -> bool {
        let contents = self.cache.in_kernel(Relation::Index, false);
        (0..self.index.batches()).all(|leaf| contents.contains(self.index.leaf_block(leaf)))
    }

    /// For those who run the SQL by hand. The kernel may read ahead of it, so `measure` fills that cache itself.
    pub(super) fn warming_kernel(&self) -> String {
        let index =
            self.has_index_in_kernel().then(|| format!("SELECT pg_prewarm('{}', 'read');\n", self.index_name()));
        self.prewarm("read", &self.heap_in_kernel()) + index.unwrap_or_default().as_str()
    }

    fn prewarm(&self, mode: &str, pages: &[Range<Block>]) -> String {
        if pages.is_empty() {
            return String::new();
        }
        let (firsts, lasts) = (array(pages.iter().map(|pages| pages.start)), array(pages.iter().map(|p| p.end - 1)));
        format!(
            "SELECT sum(pg_prewarm('{}', '{mode}', 'main', first, last))\n  FROM unnest({firsts}, {lasts}) pages(first, last);\n",
            self.name
        )
    }
}

/// Joins ascending pages that are neighbours.
fn stretches(pages: impl Iterator<Item = Block>) -> Vec<Range<Block>> {
    let mut stretches: Vec<Range<Block>> = Vec::new();
    for page in pages {
        match stretches.last_mut() {
            Some(last) if last.end == page => last.end += 1,
            _ => stretches.push(page..page + 1),
        }
    }
    stretches
}
