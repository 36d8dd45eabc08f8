//! A record of which block switches missed, for the clairvoyant reference and the lower bound.

use enum_map::EnumMap;

use crate::base::block_set::BlockSet;
use crate::base::units::{Block, Relation};

/// Switches are numbered from 0 through the whole run.
#[derive(Default)]
pub struct AccessLog {
    switches: u64,
    misses: Vec<u32>,
    /// The misses that continue a read: the switch before also missed, on the block before.
    extending: BlockSet,
    /// The first switch after each rescan or restore.
    interruptions: Vec<u32>,
    missed: EnumMap<Relation, BlockSet>,
    /// The blocks of the latest switch, and of the one before it.
    current: Option<Block>,
    previous: Option<Block>,
}

impl AccessLog {
    pub fn note_switch(&mut self, block: Block) {
        self.switches += 1;
        self.previous = self.current.replace(block);
    }

    pub fn note_miss(&mut self, relation: Relation, block: Block) {
        self.missed[relation].insert(block);
        if relation == Relation::Heap {
            let switch = (self.switches - 1) as u32;
            let follows_miss = self.misses.last().is_some_and(|last| last + 1 == switch);
            if follows_miss && self.previous.is_some_and(|previous| previous + 1 == block) {
                self.extending.insert(switch);
            }
            self.misses.push(switch);
        }
    }

    pub fn note_interruption(&mut self) {
        if self.interruptions.last() != Some(&(self.switches as u32)) {
            self.interruptions.push(self.switches as u32);
        }
    }

    pub fn missed(&self, relation: Relation) -> &BlockSet {
        &self.missed[relation]
    }

    pub fn next_miss(&self, from: u64, cursor: &mut Cursor) -> Option<u64> {
        cursor.first_from(&self.misses, from)
    }

    pub fn next_interruption(&self, switch: u64, cursor: &mut Cursor) -> u64 {
        cursor.first_from(&self.interruptions, switch + 1).unwrap_or(u64::MAX)
    }

    pub fn extends_read(&self, switch: u64) -> bool {
        self.extending.contains(switch as u32)
    }
}

/// Where the last search of a list of switches ended. The next one usually ends there too, or one place on.
#[derive(Default)]
pub struct Cursor(usize);

impl Cursor {
    #[inline]
    fn first_from(&mut self, switches: &[u32], from: u64) -> Option<u64> {
        let is_earlier = |index: usize| switches.get(index).is_some_and(|switch| u64::from(*switch) < from);
        self.0 += usize::from(is_earlier(self.0));
        if is_earlier(self.0) || self.0 > 0 && !is_earlier(self.0 - 1) {
            self.0 = switches.partition_point(|switch| u64::from(*switch) < from);
        }
        switches.get(self.0).map(|switch| u64::from(*switch))
    }
}
