//! Sets what the kernel's cache holds of a relation. Unlike dropping all caches, this needs no root.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::units::{BLOCK_BYTES, Block, SEGMENT_BLOCKS};

pub const WHOLE: &[Range<Block>] = &[Range { start: 0, end: Block::MAX }];

const CHUNK_BLOCKS: Block = 128;

/// Leaves just `pages` of the relation whose first file is `path` in the cache.
pub fn set(path: &Path, pages: &[Range<Block>]) -> Result<()> {
    let segment_path = |segment: u32| if segment == 0 { path.into() } else { path.with_extension(segment.to_string()) };
    for (segment, path) in (0..).map(segment_path).take_while(|path| path.exists()).enumerate() {
        let first = segment as Block * SEGMENT_BLOCKS;
        let within = |block: Block| block.saturating_sub(first).min(SEGMENT_BLOCKS);
        let pages = pages.iter().map(|pages| within(pages.start)..within(pages.end));
        File::open(&path).and_then(|file| set_file(&file, pages)).map_err(|cause| Error::in_file(&path, cause))?;
    }
    Ok(())
}

fn set_file(file: &File, pages: impl Iterator<Item = Range<Block>>) -> io::Result<()> {
    // The kernel keeps a page that it has not written yet.
    file.sync_data()?;
    forget_and_stop_reading_ahead(file)?;
    let blocks = (file.metadata()?.len() / BLOCK_BYTES) as Block;
    let mut buffer = vec![0; (u64::from(CHUNK_BLOCKS) * BLOCK_BYTES) as usize];
    for pages in pages {
        let end = pages.end.min(blocks);
        for first in (pages.start..end).step_by(CHUNK_BLOCKS as usize) {
            let bytes = u64::from(CHUNK_BLOCKS.min(end - first)) * BLOCK_BYTES;
            file.read_exact_at(&mut buffer[..bytes as usize], u64::from(first) * BLOCK_BYTES)?;
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn forget_and_stop_reading_ahead(file: &File) -> io::Result<()> {
    use rustix::fs::{Advice, fadvise};
    Ok([Advice::DontNeed, Advice::Random].into_iter().try_for_each(|advice| fadvise(file, 0, None, advice))?)
}

#[cfg(not(target_os = "linux"))]
fn forget_and_stop_reading_ahead(_: &File) -> io::Result<()> {
    Err(io::Error::other("only Linux can take a file out of the kernel's cache"))
}

/// Is the folder on a tmpfs, whose files never leave that cache?
pub fn is_in_memory(folder: &Path) -> bool {
    const TMPFS_MAGIC: i64 = 0x0102_1994;
    rustix::fs::statfs(folder).is_ok_and(|disk| TMPFS_MAGIC.try_into() == Ok(disk.f_type))
}
