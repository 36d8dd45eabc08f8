//! What a bitmap scan has collected from its index: the heap pages in ascending order, and the rows on each. It takes
//! little more than a byte for each page of the table, however many entries there are.

use rustc_hash::FxHashMap;

use crate::base::units::Block;

const REGION_PAGES: Block = 64;

/// A heap page, with the rows that the scan takes from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeapPage {
    pub block: Block,
    pub rows: u64,
}

/// Neighbouring pages, of which at least one has a row.
struct Region {
    first_block: Block,
    /// The bitmap's pages in all earlier regions.
    pages_before: u32,
    rows: [u8; REGION_PAGES as usize],
}

#[derive(Default)]
pub struct Bitmap {
    regions: Vec<Region>,
    /// Where each region stands in that list, until it is sorted.
    region_numbers: FxHashMap<Block, u32>,
    /// The rows that a page's byte has no room for.
    more_rows: FxHashMap<Block, u64>,
}

impl Bitmap {
    pub fn add(&mut self, HeapPage { block, rows }: HeapPage) {
        let first_block = block - block % REGION_PAGES;
        let number = *self.region_numbers.entry(first_block).or_insert_with(|| {
            self.regions.push(Region { first_block, pages_before: 0, rows: [0; _] });
            self.regions.len() as u32 - 1
        });
        let counted = &mut self.regions[number as usize].rows[(block - first_block) as usize];
        let fitting = rows.min((u8::MAX - *counted).into());
        *counted += fitting as u8;
        if rows > fitting {
            *self.more_rows.entry(block).or_default() += rows - fitting;
        }
    }

    /// Ends the collecting, and returns the number of pages.
    pub fn sort(&mut self) -> u64 {
        self.region_numbers = FxHashMap::default();
        self.regions.sort_unstable_by_key(|region| region.first_block);
        let mut pages = 0;
        for region in &mut self.regions {
            region.pages_before = pages;
            pages += region.rows.iter().filter(|rows| **rows > 0).count() as u32;
        }
        pages.into()
    }

    /// The page at this position of the sorted bitmap.
    pub fn page(&self, position: u64) -> Option<HeapPage> {
        let after = self.regions.partition_point(|region| u64::from(region.pages_before) <= position);
        let region = &self.regions[after.checked_sub(1)?];
        let mut in_use = region.rows.into_iter().zip(0..).filter(|(rows, _)| *rows > 0);
        let (rows, offset) = in_use.nth((position - u64::from(region.pages_before)) as usize)?;
        let block = region.first_block + offset;
        Some(HeapPage { block, rows: u64::from(rows) + self.more_rows.get(&block).unwrap_or(&0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_in_order_with_all_their_rows() {
        let page = |(block, rows)| HeapPage { block, rows };
        let mut bitmap = Bitmap::default();
        for added in [(Block::MAX - 1, 1), (64, 200), (3, 1), (64, 200), (63, 1 << 40), (3, 2)] {
            bitmap.add(page(added));
        }
        assert_eq!(bitmap.sort(), 4);
        let pages: Vec<_> = (0..10).map_while(|position| bitmap.page(position)).collect();
        assert_eq!(pages, [(3, 3), (63, 1 << 40), (64, 400), (Block::MAX - 1, 1)].map(page));
    }
}
