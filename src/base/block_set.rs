//! A set of block numbers whose size follows the regions in use, not the highest number.

use super::units::Block;

const WORDS: usize = 64;
const CHUNK_BLOCKS: usize = WORDS * 64;

#[derive(Clone, Debug, Default)]
pub struct BlockSet {
    chunks: Vec<Option<Box<[u64; WORDS]>>>,
    len: u64,
}

#[inline]
fn place(block: Block) -> (usize, usize, u64) {
    let block = block as usize;
    (block / CHUNK_BLOCKS, block / 64 % WORDS, 1 << (block % 64))
}

impl BlockSet {
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn contains(&self, block: Block) -> bool {
        let (chunk, word, bit) = place(block);
        matches!(self.chunks.get(chunk), Some(Some(words)) if words[word] & bit != 0)
    }

    /// Answers whether the block is new to the set.
    pub fn insert(&mut self, block: Block) -> bool {
        let (chunk, word, bit) = place(block);
        let word = match self.chunks.get_mut(chunk) {
            Some(Some(words)) => &mut words[word],
            _ => &mut self.add_chunk(chunk)[word],
        };
        let is_new = *word & bit == 0;
        *word |= bit;
        self.len += u64::from(is_new);
        is_new
    }

    #[cold]
    fn add_chunk(&mut self, chunk: usize) -> &mut [u64; WORDS] {
        self.chunks.resize(self.chunks.len().max(chunk + 1), None);
        self.chunks[chunk].insert(Box::new([0; WORDS]))
    }

    /// Answers whether the block was in the set.
    #[inline]
    pub fn remove(&mut self, block: Block) -> bool {
        let (chunk, word, bit) = place(block);
        let Some(Some(words)) = self.chunks.get_mut(chunk) else { return false };
        let was_there = words[word] & bit != 0;
        words[word] &= !bit;
        self.len -= u64::from(was_there);
        was_there
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Block> {
        let in_use = self.chunks.iter().enumerate().filter(|(_, words)| words.is_some());
        let blocks = in_use.flat_map(|(chunk, _)| chunk * CHUNK_BLOCKS..(chunk + 1) * CHUNK_BLOCKS);
        blocks.map(|block| block as Block).filter(|block| self.contains(*block))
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
