//! A table whose every entry lies on the scenario's heap page, and on the scenario's leaf.

use std::fmt::Write;
use std::sync::Arc;

use super::{array, cannot_build, list};
use crate::base::error::{Error, Result};
use crate::base::limits::REAL_LEAF_ENTRIES;
use crate::base::units::{BLOCK_BYTES, Block};
use crate::base::{limits, memory};
use crate::engine::ScanPlan;
use crate::workload::{Cache, Direction, Index};

/// A heap page's room for rows, the line pointer that each takes of it, and the largest row.
const PAGE_ROOM: u64 = 8168;
const LINE_POINTER: u64 = 4;
const WIDEST_ROW: u64 = 8160;
/// A row's header, its key and its padding's length.
const ROW_OVERHEAD: u64 = 32;
const KEY_BYTES: u64 = 4;
/// Rows with these keys hold an empty page open until they are deleted.
const PLACEHOLDER: i64 = -1;
const LAST_PLACEHOLDER: i64 = i32::MAX as i64;

/// The memory for a row's key and for a page, as numbers and in the copies of their text.
const SQL_ROW_BYTES: u64 = 80;
const SQL_PAGE_BYTES: u64 = 120;

pub struct RealTable {
    pub name: String,
    /// In key order.
    pub(super) index: Index,
    pub(super) cache: Arc<Cache>,
    pub(super) scans: usize,
    /// For a merge join, the value of each entry's column `g`, on which it is joined. The index is then on `(g, k)`.
    pub(super) merge_keys: Option<Vec<i64>>,
    pub(super) has_index_only_scan: bool,
    /// The pages that an index-only scan must visit.
    not_all_visible: Vec<Block>,
}

impl RealTable {
    /// `scans` are all that use it.
    pub(super) fn new(scans: &[&ScanPlan], cache: Arc<Cache>) -> Result<Self> {
        let index = scans[0].index.walked(Direction::Forward);
        if index.rows.max(index.heap_pages) > limits::REAL_ROWS {
            return Err(Error::new(format!("a real table is limited to {} rows or pages", limits::REAL_ROWS)));
        }
        memory::check("the SQL of this table", index.rows * SQL_ROW_BYTES + index.heap_pages * SQL_PAGE_BYTES)
            .map_err(Error::new)?;
        let mut index_only = scans.iter().filter(|plan| plan.consumer.all_visible.is_some());
        let first = index_only.next();
        if first.is_some_and(|first| index_only.any(|other| other.consumer.all_visible != first.consumer.all_visible)) {
            return Err(cannot_build("two values of `consumer.all_visible` for one table"));
        }
        let pages = 0..index.heap_pages as Block;
        let visible = first.and_then(|plan| plan.all_visible());
        let not_all_visible = visible.map_or(Vec::new(), |all| pages.filter(|page| !all.contains(*page)).collect());
        let name = match scans[0].table {
            0 => "prefetch_case".into(),
            id => format!("prefetch_case_{}", id + 1),
        };
        Ok(Self {
            name,
            index,
            cache,
            scans: scans.len(),
            merge_keys: None,
            has_index_only_scan: first.is_some(),
            not_all_visible,
        })
    }

    pub fn index_name(&self) -> String {
        format!("{}_k", self.name)
    }

    /// Of the heap and the index.
    pub fn pages(&self) -> u64 {
        self.index.heap_pages + self.index.index_pages
    }

    /// The most disk space that it takes while it is made.
    pub fn bytes(&self) -> u64 {
        const STAGED_ENTRY_BYTES: u64 = 80;
        self.pages() * BLOCK_BYTES + self.index.batches() * REAL_LEAF_ENTRIES * STAGED_ENTRY_BYTES
    }

    fn row_overhead(&self) -> u64 {
        ROW_OVERHEAD + KEY_BYTES * u64::from(self.merge_keys.is_some())
    }

    /// The keys on each heap page.
    fn keys_by_page(&self) -> Result<Vec<Vec<i64>>> {
        let (mut pages, mut steps, mut keys) = (vec![Vec::new(); self.index.heap_pages as usize], Vec::new(), 0..);
        for leaf in 0..self.index.batches() {
            self.index.steps(self.index.entries_of(leaf), &mut steps);
            for step in &steps {
                pages[step.block as usize].extend(keys.by_ref().take(step.entries as usize).map(|entry| 2 * entry));
            }
        }
        let room = PAGE_ROOM / (self.row_overhead().next_multiple_of(8) + LINE_POINTER);
        let most = pages.iter().map(Vec::len).max().unwrap_or(0) as u64;
        if most > room {
            return Err(cannot_build(format!("{most} rows on a heap page; at most {room} fit")));
        }
        let count = pages.len();
        for (page, keys) in pages.iter_mut().enumerate().filter(|(_, keys)| keys.is_empty()) {
            keys.push(if page + 1 == count { LAST_PLACEHOLDER } else { PLACEHOLDER });
        }
        Ok(pages)
    }

    /// Refuses a table whose pages have too many rows.
    pub fn check_pages(&self) -> Result<()> {
        self.keys_by_page().map(drop)
    }

    /// Empty unless the table is in a merge join.
    fn merge_keys_of(&self, keys: &[i64]) -> Vec<i64> {
        if self.merge_keys.is_some() { keys.iter().map(|key| self.merge_key(*key)).collect() } else { Vec::new() }
    }

    fn merge_key(&self, key: i64) -> i64 {
        let entry = if key != PLACEHOLDER { usize::try_from(key / 2).ok() } else { None };
        entry.and_then(|entry| self.merge_keys.as_ref()?.get(entry)).copied().unwrap_or(key)
    }

    pub(super) fn creation(&self) -> Result<String> {
        let (name, pages) = (&self.name, self.keys_by_page()?);
        let has = |key: i64| pages.iter().any(|keys| keys[0] == key);
        let fillers = self.leaf_fillers();
        let key_columns = if self.merge_keys.is_some() { "g, k" } else { "k" };
        let mut sql = self.heap(&pages);
        if has(PLACEHOLDER) {
            sql += &format!("DELETE FROM {name} WHERE k = {PLACEHOLDER};\n");
        }
        if let Some(fillers) = &fillers {
            // VACUUM cuts an empty tail off only if it has a sixteenth of the table, or 1000 pages.
            let tail = (pages.len() / 15 + 2).min(1000);
            let rows = format!("SELECT 0, repeat('x', 8000) FROM generate_series(1, {tail})");
            sql += &format!("{fillers}BEGIN;\nINSERT INTO {name} (k, pad) {rows};\nROLLBACK;\n");
        }
        sql += &format!("CREATE INDEX {name}_k ON {name} ({key_columns}) WITH (deduplicate_items = off);\n");
        if fillers.is_some() {
            sql += &format!("DELETE FROM {name} WHERE ctid >= '({},0)';\n", pages.len());
            sql += &format!("VACUUM (INDEX_CLEANUP ON) {name};\n");
        }
        if has(LAST_PLACEHOLDER) {
            sql += &format!("DELETE FROM {name} WHERE k = {LAST_PLACEHOLDER};\n");
        }
        sql += &format!("VACUUM (FREEZE, INDEX_CLEANUP ON, TRUNCATE false) {name};\n");
        Ok(sql + self.hiding().as_str())
    }

    /// A page's rows are padded to share it equally, and the last takes what is left, so the next row begins a new page.
    fn heap(&self, pages: &[Vec<i64>]) -> String {
        let (name, overhead) = (&self.name, self.row_overhead());
        let (column, value) = if self.merge_keys.is_some() { ("g int, ", "merge_keys[place], ") } else { ("", "") };
        let mut lines = String::new();
        for (page, keys) in pages.iter().enumerate() {
            let merge_keys = self.merge_keys_of(keys);
            let _ = writeln!(lines, "{page}\t{{{}}}\t{{{}}}", list(keys), list(merge_keys));
        }
        format!(
            "\
CREATE TABLE {name} ({column}k int, pad text STORAGE PLAIN)
  WITH (autovacuum_enabled = off, parallel_workers = 1024);
CREATE UNLOGGED TABLE {name}_pages (page int, keys int[], merge_keys int[]);
COPY {name}_pages FROM stdin;
{lines}\\.
INSERT INTO {name}
  SELECT {value}k, repeat('x', least({WIDEST_ROW}, width + CASE WHEN place = rows THEN spare ELSE 0 END) - {overhead})
  FROM (SELECT *, cardinality(keys) AS rows FROM {name}_pages ORDER BY page) pages,
    LATERAL (SELECT ({PAGE_ROOM} / rows - {LINE_POINTER}) / 8 * 8) equal(width),
    LATERAL (SELECT ({PAGE_ROOM} - rows * (width + {LINE_POINTER})) / 8 * 8) rest(spare),
    unnest(keys) WITH ORDINALITY row(k, place);
DROP TABLE {name}_pages;
"
        )
    }

    /// Rows that fill up the shorter leaves while the index is built. They lie after the heap's last page.
    fn leaf_fillers(&self) -> Option<String> {
        // The last leaf has room for one more entry than the others, so a lone entry would not get a leaf of its own.
        let last = self.index.batches() - 1;
        let has_lone_entry = last > 0 && self.index.entries_of(last).count() == 1;
        let leaves = (0..last + u64::from(has_lone_entry)).map(|leaf| self.index.entries_of(leaf));
        let room = |entries: u64| REAL_LEAF_ENTRIES.saturating_sub(entries);
        let short = leaves.map(|entries| (2 * entries.end as i64 - 1, room(entries.end - entries.start)));
        let (keys, counts): (Vec<i64>, Vec<u64>) = short.filter(|(_, room)| *room > 0).unzip();
        let merge_keys = self.merge_keys_of(&keys);
        let columns = if self.merge_keys.is_some() { "g, k" } else { "k" };
        (!keys.is_empty()).then(|| {
            let arrays = [array(merge_keys), array(&keys), array(counts)].join(", ");
            format!(
                "INSERT INTO {} ({columns})\n  SELECT {columns} FROM unnest({arrays}) leaf(g, k, room), generate_series(1, room);\n",
                self.name
            )
        })
    }

    /// A deletion that is rolled back clears a page's bit in the map. The second one prunes the pages, since a reading
    /// scan that did so would set the bit again.
    fn hiding(&self) -> String {
        if self.not_all_visible.is_empty() {
            return String::new();
        }
        let (name, pages) = (&self.name, array(&self.not_all_visible));
        format!(
            "\
BEGIN;
DELETE FROM {name} WHERE ctid = ANY (ARRAY(SELECT format('(%s,1)', page)::tid FROM unnest({pages}) page));
ROLLBACK;
DELETE FROM {name} WHERE pad IS NULL;
"
        )
    }
}
