//! The visibility map, as an index-only scan consults it.

use crate::base::block_set::BlockSet;
use crate::base::chance::Seed;
use crate::base::units::Block;
use crate::engine::config::{Setup, Visibility};
use crate::workload::Index;

pub enum VisibilityMap<'a> {
    /// A plain index scan visits the heap for every entry.
    Unused,
    Fraction(f64, Seed),
    Listed(&'a BlockSet),
}

impl<'a> VisibilityMap<'a> {
    pub fn new(setup: &Setup, index: &'a Index) -> Self {
        match (setup.consumer.all_visible, index.trace().and_then(|trace| trace.all_visible.as_ref())) {
            (Some(Visibility::Fraction(fraction)), _) => Self::Fraction(fraction, setup.seed.named("all-visible")),
            (Some(Visibility::Traced), Some(pages)) => Self::Listed(pages),
            _ => Self::Unused,
        }
    }

    #[inline]
    pub fn spares_heap(&self, block: Block) -> bool {
        match self {
            Self::Unused => false,
            Self::Fraction(fraction, seed) => seed.unit(block.into()) < *fraction,
            Self::Listed(pages) => pages.contains(block),
        }
    }
}
