//! A value for each block number, stored only for the regions in use.

use super::limits;
use super::units::Block;

const REGION: usize = limits::REGION_PAGES as usize;

#[derive(Clone, Debug, Default)]
pub struct BlockMap<T> {
    regions: Vec<Option<Box<[T; REGION]>>>,
}

impl<T: Copy + Default> BlockMap<T> {
    #[inline]
    pub fn get(&self, block: Block) -> T {
        match self.regions.get(block as usize / REGION) {
            Some(Some(values)) => values[block as usize % REGION],
            _ => T::default(),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, block: Block) -> &mut T {
        let region = block as usize / REGION;
        if region >= self.regions.len() {
            self.regions.resize(region + 1, None);
        }
        &mut self.regions[region].get_or_insert_with(empty_region)[block as usize % REGION]
    }
}

#[cold]
fn empty_region<T: Copy + Default>() -> Box<[T; REGION]> {
    Box::new([T::default(); REGION])
}
