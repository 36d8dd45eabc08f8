//! The ring of batches, each the matching entries of one index leaf.

use std::collections::VecDeque;
use std::ops::Range;

use crate::engine::backend::{Backend, Halt};
use crate::engine::executor::scan::leaves::LeafWalk;
use crate::engine::observe::Observation;
use crate::engine::stream::ScanDescriptor;
use crate::workload::Step;

pub struct Batch {
    pub entries: Range<u64>,
    pub steps: Vec<Step>,
}

/// A step, and the entry after it.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Counted from the consumer's batch.
    pub batch: usize,
    pub step: usize,
    pub end: u64,
}

pub struct Batches<'a> {
    pub walk: LeafWalk<'a>,
    /// The consumer's batch first. Empty between scans, and for a process that has got no leaf.
    pub ring: VecDeque<Batch>,
    /// Allocations to use again.
    spare: Vec<Vec<Step>>,
}

impl<'a> Batches<'a> {
    pub fn new(walk: LeafWalk<'a>) -> Self {
        Self { walk, ring: VecDeque::new(), spare: Vec::new() }
    }

    /// Answers false if no leaf is left.
    pub fn load_next(&mut self, backend: &mut Backend, scan: &mut ScanDescriptor) -> Result<bool, Halt> {
        let Some(entries) = self.walk.claim(backend, scan)? else { return Ok(false) };
        self.push(entries);
        scan.note(Observation::BatchesHeld(self.ring.len() as u32));
        Ok(true)
    }

    pub fn free_oldest(&mut self) {
        self.spare.extend(self.ring.pop_front().map(|batch| batch.steps));
    }

    /// Leaves only the batch of an earlier entry. The mark has kept it, so it is not read again.
    pub fn return_to(&mut self, scan: &mut ScanDescriptor, entry: u64) {
        self.clear(scan);
        let batch = self.walk.index.batch_of(entry);
        self.walk.team.cursor.set(Some(batch + 1));
        self.push(self.walk.entries_of(batch));
    }

    pub fn clear(&mut self, scan: &mut ScanDescriptor) {
        scan.note(Observation::LeavesDropped(self.ring.len().saturating_sub(1) as u32));
        self.spare.extend(self.ring.drain(..).map(|batch| batch.steps));
    }

    /// The step of the consumer's batch that holds `entry`.
    pub fn position_of(&self, entry: u64) -> Position {
        let mut position = self.start_of(0);
        while position.end <= entry && self.step_on(&mut position).is_some() {}
        position
    }

    pub fn step_at(&self, position: Position) -> Step {
        self.ring[position.batch].steps[position.step]
    }

    /// Moves to the next step of the same batch, if there is one.
    #[inline]
    pub fn step_on(&self, position: &mut Position) -> Option<Step> {
        let step = *self.ring.get(position.batch)?.steps.get(position.step + 1)?;
        position.step += 1;
        position.end += u64::from(step.entries);
        Some(step)
    }

    /// The first step of a batch.
    pub fn start_of(&self, batch: usize) -> Position {
        Position { batch, step: 0, end: self.ring[batch].entries.start + u64::from(self.ring[batch].steps[0].entries) }
    }

    fn push(&mut self, entries: Range<u64>) {
        let mut steps = self.spare.pop().unwrap_or_default();
        self.walk.index.steps(entries.clone(), &mut steps);
        self.ring.push_back(Batch { entries, steps });
    }
}
