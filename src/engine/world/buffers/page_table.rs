//! What the pool knows of each block, in four bytes. Only the regions that a run touches take memory.

use super::{Buffer, Tag};
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::units::Block;
use crate::engine::world::ScanId;
use crate::workload::Residency;

const REGION: usize = limits::REGION_PAGES as usize;

/// What the pool knows of a resident page. Its bytes lie as they do in the table, so that packing costs little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Contents {
    /// The backend that read it ahead until somebody uses it, or else [`NOBODY`].
    pub unused_by: ScanId,
    pub usage: u8,
    pub is_valid: bool,
}

pub const NOBODY: ScanId = ScanId::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Absent,
    Idle(Contents),
    Busy(Buffer),
}

/// The run has not looked at the page yet, so it is as the workload left it.
const UNTOUCHED: u32 = 0;

impl Page {
    const BUSY: u32 = 1 << 31;
    const IDLE: u32 = 1 << 30;
    const VALID: u32 = 1 << 24;

    #[inline(always)]
    fn pack(self) -> u32 {
        match self {
            Self::Absent => 1,
            Self::Idle(Contents { usage, is_valid, unused_by }) => {
                Self::IDLE | (u32::from(is_valid) * Self::VALID) | u32::from(usage) << 16 | u32::from(unused_by)
            }
            Self::Busy(Buffer(descriptor)) => Self::BUSY | descriptor,
        }
    }

    #[inline]
    fn unpack(bits: u32) -> Self {
        match bits {
            1 => Self::Absent,
            Self::BUSY.. => Self::Busy(Buffer(bits - Self::BUSY)),
            _ => Self::Idle(Contents {
                unused_by: bits as ScanId,
                usage: (bits >> 16) as u8,
                is_valid: bits & Self::VALID != 0,
            }),
        }
    }
}

/// A block's place in the table. It is looked up once, and then kept with the block's frame and descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

/// One relation's pages.
pub struct File {
    /// Where each region begins in the table, or 0 if the run has not touched it.
    regions: Vec<usize>,
    /// What was to be cached at the start, and the share of that for which the pool has room.
    initial: Residency,
    room: f64,
    seed: Seed,
}

impl File {
    pub fn new(initial: Residency, room: f64, seed: Seed) -> Self {
        Self { regions: Vec::new(), initial, room, seed }
    }

    #[inline]
    fn is_initial(&self, block: Block) -> bool {
        self.initial.contains(block) && (self.room == 1.0 || self.seed.unit(block.into()) < self.room)
    }

    #[inline]
    fn untouched_page(&self, block: Block) -> Page {
        let cached = Page::Idle(Contents { usage: 1, is_valid: true, unused_by: NOBODY });
        if self.is_initial(block) { cached } else { Page::Absent }
    }

    #[inline]
    fn slot(&self, block: Block) -> Option<Slot> {
        let first = self.regions.get(block as usize / REGION).filter(|first| **first != 0)?;
        Some(Slot(first + block as usize % REGION))
    }
}

pub struct PageTable {
    files: Vec<File>,
    /// Packed pages. The first is unused, so that no region begins at 0.
    pages: Vec<u32>,
}

impl PageTable {
    pub fn new(files: Vec<File>) -> Self {
        Self { files, pages: vec![UNTOUCHED] }
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    pub fn initial_blocks(&self, file: usize) -> impl Iterator<Item = Block> {
        let file = &self.files[file];
        file.initial.iter().filter(|block| file.is_initial(*block))
    }

    pub fn peek(&self, tag: Tag) -> Page {
        let file = &self.files[usize::from(tag.file)];
        match file.slot(tag.block).map_or(UNTOUCHED, |slot| self.pages[slot.0]) {
            UNTOUCHED => file.untouched_page(tag.block),
            bits => Page::unpack(bits),
        }
    }

    /// The caller must [`Self::set`] the slot before it may [`Self::get`] it.
    #[inline(always)]
    pub fn look_up(&mut self, tag: Tag) -> (Slot, Page) {
        let file = &mut self.files[usize::from(tag.file)];
        let slot = file.slot(tag.block).unwrap_or_else(|| add_region(file, &mut self.pages, tag.block));
        match self.pages[slot.0] {
            UNTOUCHED => (slot, file.untouched_page(tag.block)),
            bits => (slot, Page::unpack(bits)),
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Page {
        Page::unpack(self.pages[slot.0])
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, page: Page) {
        self.pages[slot.0] = page.pack();
    }
}

#[cold]
fn add_region(file: &mut File, pages: &mut Vec<u32>, block: Block) -> Slot {
    let (region, first) = (block as usize / REGION, pages.len());
    file.regions.resize(file.regions.len().max(region + 1), 0);
    file.regions[region] = first;
    pages.resize(first + REGION, UNTOUCHED);
    Slot(first + block as usize % REGION)
}
