//! A set of block numbers, with a bit for each.

use super::block_map::BlockMap;
use super::units::Block;

/// The first 32 GB of a relation are in one array, which is quickest. Beyond it only the regions in use take memory.
const FLAT_WORDS: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub struct BlockSet {
    flat: Vec<u64>,
    /// The words after those, by their number.
    high: BlockMap<u64, 64>,
}

#[inline]
fn word_and_bit(block: Block) -> (usize, u64) {
    (block as usize / 64, 1 << (block % 64))
}

impl BlockSet {
    pub fn count(&self) -> u64 {
        self.words().map(|(_, word)| u64::from(word.count_ones())).sum()
    }

    #[inline(always)]
    pub fn contains(&self, block: Block) -> bool {
        let (word, bit) = word_and_bit(block);
        self.flat.get(word).copied().unwrap_or_else(|| self.high.get(word as u32)) & bit != 0
    }

    /// Answers whether the block is new to the set.
    #[inline(always)]
    pub fn insert(&mut self, block: Block) -> bool {
        let (word, bit) = word_and_bit(block);
        let word = if word < self.flat.len() { &mut self.flat[word] } else { self.add_word(word) };
        std::mem::replace(word, *word | bit) & bit == 0
    }

    /// Answers whether the block was in the set.
    #[inline]
    pub fn remove(&mut self, block: Block) -> bool {
        let (word, bit) = word_and_bit(block);
        let was_there = self.contains(block);
        if was_there {
            *self.add_word(word) &= !bit;
        }
        was_there
    }

    #[cold]
    fn add_word(&mut self, word: usize) -> &mut u64 {
        if word >= FLAT_WORDS {
            return self.high.get_mut(word as u32);
        }
        self.flat.resize(self.flat.len().max(word + 1), 0);
        &mut self.flat[word]
    }

    fn words(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(self.flat.iter().copied()).chain(self.high.iter()).filter(|(_, word)| *word != 0)
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Block> {
        self.words().flat_map(|(number, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| number * 64 + bit)
        })
    }
}

impl FromIterator<Block> for BlockSet {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        let mut set = Self::default();
        for block in blocks {
            set.insert(block);
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_and_high_blocks_are_alike() {
        let edge = 64 * FLAT_WORDS as Block;
        let blocks = [0, 63, 64, edge - 1, edge, edge + 70, Block::MAX - 1];
        let mut set: BlockSet = blocks.into_iter().rev().collect();
        assert_eq!((set.count(), Vec::from_iter(set.iter())), (7, blocks.to_vec()));
        for block in blocks {
            assert!(!set.insert(block) && set.remove(block) && !set.contains(block) && !set.remove(block));
        }
    }
}
