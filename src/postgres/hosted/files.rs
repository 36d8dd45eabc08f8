//! What a server's files are: a part of a table, whose reads are simulated, or something whose I/O is only counted.

use super::relations::Relations;
use crate::base::units::{BLOCK_BYTES, Block, Extent, SEGMENT_BLOCKS};
use crate::engine::observe::Unmodelled;

/// `FirstNormalObjectId`.
const FIRST_OF_USER: u32 = 16_384;
/// `pg_largeobject` and its index, which are catalogs that hold the user's data.
pub const LARGE_OBJECTS: (u32, u32) = (2613, 2683);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    /// This segment of a table or an index.
    Relation(u32),
    Catalog,
    Wal,
    Temporary,
    /// The commit log and its kind.
    Other,
}

pub struct OpenFile {
    /// Within the data folder.
    pub path: String,
    pub kind: FileKind,
}

impl FileKind {
    /// A relation's file is called `16384`, `16384_vm`, `16384.1` or, for a temporary table, `t3_16384`.
    pub fn of(path: &str) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let (fork, segment) = name.split_once('.').unwrap_or((name, "0"));
        let number = fork.split('_').find_map(|part| part.parse::<u32>().ok());
        match (number, segment.parse()) {
            _ if folder.contains("pgsql_tmp") => Self::Temporary,
            _ if folder == "pg_wal" => Self::Wal,
            (Some(number), Ok(segment))
                if ["global", "base/", "pg_tblspc/"].iter().any(|own| folder.starts_with(own)) =>
            {
                let is_of_user = number >= FIRST_OF_USER || <[u32; 2]>::from(LARGE_OBJECTS).contains(&number);
                if is_of_user { Self::Relation(segment) } else { Self::Catalog }
            }
            _ => Self::Other,
        }
    }

    /// Runs share such a file until one writes to it.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Relation(_) | Self::Catalog)
    }
}

/// The I/O of the timed statements.
#[derive(Default)]
pub struct Files {
    pub relations: Relations,
    /// In bytes, where it has blocks.
    counted: Unmodelled,
}

impl Files {
    pub fn new(relations: Relations) -> Self {
        Self { relations, counted: Unmodelled::default() }
    }

    /// There is none unless it is a part of a table or an index.
    pub fn extent(&self, file: &OpenFile, offset: i64, bytes: i64) -> Option<Extent> {
        let FileKind::Relation(segment) = file.kind else { return None };
        let (table, relation) = self.relations.fork(file.path.split('.').next()?);
        let (offset, bytes) = (u64::try_from(offset).ok()?, u64::try_from(bytes).ok()?);
        let (first, end) = (offset / BLOCK_BYTES, (offset + bytes).div_ceil(BLOCK_BYTES).min(SEGMENT_BLOCKS.into()));
        let blocks = end.checked_sub(first).filter(|blocks| *blocks > 0)? as u32;
        Some(Extent { table, relation, first: segment.checked_mul(SEGMENT_BLOCKS)? + first as Block, blocks })
    }

    pub fn note_read(&mut self, file: &OpenFile, bytes: i64) {
        match file.kind {
            FileKind::Relation(_) => {}
            FileKind::Temporary => self.counted.temporary_blocks += bytes.max(0) as u64,
            FileKind::Catalog | FileKind::Wal | FileKind::Other => {
                self.counted.catalog_blocks_read += bytes.max(0) as u64
            }
        }
    }

    pub fn note_write(&mut self, file: &OpenFile, bytes: i64) {
        *match file.kind {
            FileKind::Temporary => &mut self.counted.temporary_blocks,
            FileKind::Wal => &mut self.counted.wal_blocks_written,
            FileKind::Relation(_) | FileKind::Catalog | FileKind::Other => &mut self.counted.blocks_written,
        } += bytes.max(0) as u64;
    }

    pub fn note_sync(&mut self) {
        self.counted.syncs += 1;
    }

    pub fn unmodelled(&self) -> Unmodelled {
        let (counted, blocks) = (self.counted, |bytes: u64| bytes.div_ceil(BLOCK_BYTES));
        Unmodelled {
            blocks_written: blocks(counted.blocks_written),
            wal_blocks_written: blocks(counted.wal_blocks_written),
            syncs: counted.syncs,
            temporary_blocks: blocks(counted.temporary_blocks),
            catalog_blocks_read: blocks(counted.catalog_blocks_read),
        }
    }
}
