//! The entries of a real index.

use std::sync::OnceLock;

use crate::base::block_map::BlockMap;
use crate::base::block_set::BlockSet;
use crate::base::units::Block;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The heap block of each entry, in index order.
    pub blocks: Vec<Block>,
    /// Each leaf's first entry and its own block number. Empty if the trace names no leaves.
    pub leaves: Vec<(u64, Block)>,
    pub cached_heap: Option<BlockSet>,
    pub cached_leaves: Option<BlockSet>,
    pub all_visible: Option<BlockSet>,
    /// For each level above the leaves, root first: was its page cached?
    pub inner_pages: Option<Vec<bool>>,
    /// A hash of all the above, which tells results from different traces apart.
    pub digest: u64,
    /// One more than the highest block.
    pub heap_pages: u64,
    entries_by_block: OnceLock<BlockMap<u32>>,
}

impl Trace {
    pub(super) fn without_leaves(&self) -> Self {
        Self { leaves: Vec::new(), cached_leaves: None, inner_pages: None, ..self.clone() }
    }

    pub fn entries_on(&self, block: Block) -> u32 {
        let count = || {
            let mut entries = BlockMap::default();
            self.blocks.iter().for_each(|block| *entries.get_mut(*block) += 1);
            entries
        };
        self.entries_by_block.get_or_init(count).get(block)
    }
}
