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
        if !matches!(self.regions.get(region), Some(Some(_))) {
            self.add_region(region);
        }
        &mut self.regions[region].as_mut().expect("the region has been added")[block as usize % REGION]
    }

    #[cold]
    fn add_region(&mut self, region: usize) {
        self.regions.resize(self.regions.len().max(region + 1), None);
        self.regions[region] = Some(Box::new([T::default(); REGION]));
    }
}
