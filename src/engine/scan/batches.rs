//! The queue of batches, each the entries of one index leaf, and the consumer's place in it.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::units::Block;
use crate::engine::backend::Backend;
use crate::engine::clock::Work;
use crate::engine::observe::Event;
use crate::workload::{Index, Step};

pub struct Batch {
    pub entries: Range<u64>,
    pub steps: Vec<Step>,
}

/// A step, and the entry after it.
#[derive(Clone, Copy)]
pub struct Position {
    /// Counted from the consumer's batch.
    pub batch: usize,
    pub step: usize,
    pub end: u64,
}

pub struct Batches<'a> {
    index: &'a Index,
    /// The consumer's batch first. Empty only between scans.
    pub ring: VecDeque<Batch>,
    /// The number of the consumer's batch in the index.
    head: u64,
    spare: Vec<Vec<Step>>,
}

impl<'a> Batches<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, ring: VecDeque::new(), head: 0, spare: Vec::new() }
    }

    /// Descends from the root, and loads the batch of `entry` from that entry on.
    pub fn search(&mut self, backend: &mut Backend, entry: u64) {
        self.clear(backend);
        self.head = self.index.batch_of(entry);
        for block in self.index.descent(self.head) {
            backend.read_index_page(block);
        }
        self.read_leaf(backend, self.head);
        self.push(entry..self.index.entries_of(self.head).end);
    }

    pub fn load_next(&mut self, backend: &mut Backend) {
        let batch = self.head + self.ring.len() as u64;
        self.read_leaf(backend, batch);
        self.push(self.index.entries_of(batch));
        self.ring[self.ring.len() - 1].steps.iter().for_each(|step| backend.warm(step.block));
        backend.note(Event::BatchesHeld(self.ring.len() as u32));
    }

    /// Moves the consumer on to the next batch, loading it if look-ahead has not.
    pub fn advance(&mut self, backend: &mut Backend) {
        self.spare.extend(self.ring.pop_front().map(|batch| batch.steps));
        self.head += 1;
        if self.ring.is_empty() {
            self.load_next(backend);
        }
    }

    /// Leaves only the batch of an earlier entry. The mark has kept it, so it is not read again.
    pub fn return_to(&mut self, backend: &mut Backend, entry: u64) {
        self.clear(backend);
        self.head = self.index.batch_of(entry);
        self.push(self.index.entries_of(self.head));
    }

    pub fn clear(&mut self, backend: &mut Backend) {
        backend.note(Event::LeavesDropped(self.ring.len().saturating_sub(1) as u32));
        self.spare.extend(self.ring.drain(..).map(|batch| batch.steps));
    }

    /// The step of the consumer's batch that holds `entry`.
    pub fn position_of(&self, entry: u64) -> Position {
        let batch = &self.ring[0];
        let mut position = Position { batch: 0, step: 0, end: batch.entries.start + u64::from(batch.steps[0].entries) };
        while position.end <= entry {
            position.step += 1;
            position.end += u64::from(batch.steps[position.step].entries);
        }
        position
    }

    #[inline]
    pub fn block_at(&self, position: Position) -> Block {
        self.ring[position.batch].steps[position.step].block
    }

    fn read_leaf(&self, backend: &mut Backend, batch: u64) {
        backend.read_index_page(self.index.leaf_block(batch));
        backend.clock.work(Work::Leaves, backend.cpu.per_leaf);
    }

    fn push(&mut self, entries: Range<u64>) {
        let mut steps = self.spare.pop().unwrap_or_default();
        self.index.steps(entries.clone(), &mut steps);
        self.ring.push_back(Batch { entries, steps });
    }
}
