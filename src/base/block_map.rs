//! A value for each block number, stored only for the regions in use.

use super::limits;
use super::units::Block;

#[derive(Clone, Debug, Default)]
pub struct BlockMap<T, const REGION: usize = { limits::REGION_PAGES as usize }> {
    regions: Vec<Option<Box<[T; REGION]>>>,
}

impl<T: Copy + Default, const REGION: usize> BlockMap<T, REGION> {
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

    /// The regions in use, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (Block, T)> {
        let in_use = self.regions.iter().enumerate().filter_map(|(region, values)| Some((region, values.as_ref()?)));
        in_use.flat_map(|(region, values)| {
            (region * REGION..).zip(values.iter()).map(|(at, value)| (at as Block, *value))
        })
    }

    #[cold]
    fn add_region(&mut self, region: usize) {
        self.regions.resize(self.regions.len().max(region + 1), None);
        self.regions[region] = Some(Box::new([T::default(); REGION]));
    }
}
