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

/// The largest window that the kernel reads ahead in this folder, in bytes. It is found by reading a file in order, and
/// watching how much each read makes the kernel fetch. `None` if the kernel keeps no such count.
pub fn read_ahead(folder: &Path) -> Result<Option<u64>> {
    // Room for a window of 16 MB to grow to its full size.
    const BLOCKS: u64 = 8192;
    let fetched = || {
        let counts = std::fs::read_to_string("/proc/thread-self/io").ok()?;
        counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse::<u64>().ok())
    };
    let (path, mut block) = (folder.join("read-ahead"), [1; BLOCK_BYTES as usize]);
    let failure = |cause| Error::in_file(&path, cause);
    std::fs::write(&path, block.repeat(BLOCKS as usize)).map_err(failure)?;
    set(&path, &[])?;
    let (file, mut windows) = (File::open(&path).map_err(failure)?, Vec::new());
    for number in 0..BLOCKS {
        let before = fetched();
        file.read_exact_at(&mut block, number * BLOCK_BYTES).map_err(failure)?;
        windows.extend(fetched().zip(before).map(|(after, before)| after - before).filter(|bytes| *bytes > 0));
    }
    std::fs::remove_file(&path).map_err(failure)?;
    // The window that has brought in most of the file. A few are larger, with the file system's own pages in them.
    windows.sort_unstable();
    let sizes = windows.chunk_by(|a, b| a == b);
    Ok(sizes.max_by_key(|same| same.iter().sum::<u64>()).map(|same| if same[0] > BLOCK_BYTES { same[0] } else { 0 }))
}
