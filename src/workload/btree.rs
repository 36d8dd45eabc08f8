//! Where the pages of a B-tree lie in its file, which decides what the kernel reads ahead.

use crate::base::units::Block;

/// Downlinks on an inner page with 4- or 8-byte keys: 70% full after a build, and full at most in a root that has grown.
const INNER_FANOUT: u64 = 284;
const ROOT_FANOUT: u64 = 407;

#[derive(Clone)]
pub struct Btree {
    leaves: u64,
    /// Above the leaves, root first.
    levels: Vec<Level>,
}

#[derive(Clone)]
struct Level {
    /// The leaves' parents have 1.
    height: u32,
    pages: u64,
    /// There is none if its pages lie among the leaves.
    first_block: Option<u64>,
}

/// How many pages CREATE INDEX has begun on the next level, once it has begun so many on this one.
fn parents(pages: u64) -> u64 {
    if pages < 2 { 0 } else { 1 + pages.saturating_sub(3) / INNER_FANOUT }
}

/// CREATE INDEX numbers the pages as it begins them, after the metapage.
fn built_block(height: u32, page: u64) -> u64 {
    if height > 0 {
        let last_child_begun = if page == 0 { 1 } else { page * INNER_FANOUT + 2 };
        return built_block(height - 1, last_child_begun) + 1;
    }
    let earlier_by_level = std::iter::successors(Some(page), |pages| (*pages > 0).then(|| parents(*pages)));
    1 + earlier_by_level.sum::<u64>()
}

impl Level {
    fn block(&self, page: u64) -> Block {
        self.first_block.map_or_else(|| built_block(self.height, page), |first| first + page) as Block
    }
}

impl Btree {
    /// As CREATE INDEX leaves it.
    pub fn built(leaves: u64) -> Self {
        let (mut levels, mut pages) = (Vec::new(), leaves);
        while pages > 1 {
            pages = parents(pages);
            levels.insert(0, Level { height: levels.len() as u32 + 1, pages, first_block: None });
        }
        Self { leaves, levels }
    }

    /// A trace does not say where the inner pages are. They come after `last_leaf`, with a gap before each level so that
    /// a descent never looks sequential.
    pub fn traced(leaves: u64, last_leaf: Block, known_levels: Option<usize>) -> Self {
        let (mut levels, mut pages, mut next_block) = (Vec::new(), leaves, u64::from(last_leaf) + 1);
        while known_levels.map_or(pages > 1, |known| levels.len() < known) {
            let is_root = known_levels.map_or(pages <= ROOT_FANOUT, |known| levels.len() + 1 == known);
            pages = if is_root { 1 } else { pages.div_ceil(INNER_FANOUT) };
            next_block += INNER_FANOUT;
            levels.insert(0, Level { height: levels.len() as u32 + 1, pages, first_block: Some(next_block) });
            next_block += pages;
        }
        Self { leaves, levels }
    }

    /// Unless a trace names it.
    pub fn leaf_block(leaf: u64) -> Block {
        built_block(0, leaf) as Block
    }

    /// The inner pages on the way from the root to a leaf.
    pub fn descent(&self, leaf: u64) -> impl Iterator<Item = Block> {
        self.levels.iter().map(move |level| match level.first_block {
            Some(_) => level.block(leaf * level.pages / self.leaves),
            None => level.block((leaf / INNER_FANOUT.pow(level.height)).min(level.pages - 1)),
        })
    }

    /// The blocks of each inner level, root first.
    pub fn inner_blocks(&self) -> impl Iterator<Item = impl Iterator<Item = Block>> {
        self.levels.iter().map(|level| (0..level.pages).map(|page| level.block(page)))
    }

    pub fn last_inner_block(&self) -> Option<Block> {
        self.levels.iter().map(|level| level.block(level.pages - 1)).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `bt_page_items` shows them in version 18, for an index on 1,000,000 integers.
    #[test]
    fn pages_are_where_create_index_puts_them() {
        let levels: Vec<Vec<Block>> = Btree::built(2733).inner_blocks().map(Vec::from_iter).collect();
        assert_eq!(levels, [vec![290], vec![3, 289, 575, 860, 1145, 1430, 1715, 2000, 2285, 2570]]);
        assert_eq!([0, 1, 2, 286, 287, 2732].map(Btree::leaf_block), [1, 2, 4, 288, 291, 2744]);
    }

    #[test]
    fn a_built_tree_fills_its_file() {
        for leaves in [1, 2, 3, 286, 287, 288, 81_226, 81_227, 81_228, 200_000] {
            let tree = Btree::built(leaves);
            let mut blocks = Vec::from_iter((0..leaves).map(Btree::leaf_block).chain(tree.inner_blocks().flatten()));
            blocks.sort_unstable();
            assert!(blocks.iter().copied().eq(1..=blocks.len() as Block), "{leaves}");
        }
    }
}
