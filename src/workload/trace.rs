//! The entries of a real index.

use crate::base::block_set::BlockSet;
use crate::base::units::Block;

#[derive(Debug, Default)]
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
}
