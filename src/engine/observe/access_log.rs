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

    pub fn next_miss(&self, from: u64) -> Option<u64> {
        first_from(&self.misses, from)
    }

    pub fn next_interruption(&self, switch: u64) -> u64 {
        first_from(&self.interruptions, switch + 1).unwrap_or(u64::MAX)
    }

    pub fn extends_read(&self, switch: u64) -> bool {
        self.extending.contains(switch as u32)
    }
}

fn first_from(switches: &[u32], from: u64) -> Option<u64> {
    switches.get(switches.partition_point(|switch| u64::from(*switch) < from)).map(|switch| u64::from(*switch))
}
