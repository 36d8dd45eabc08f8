//! The ring of batches, each the matching entries of one index leaf.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use crate::engine::backend::{Backend, Halt};
use crate::engine::executor::scan::leaves::LeafWalk;
use crate::engine::observe::Observation;
use crate::engine::stream::ScanDescriptor;
use crate::workload::Step;

pub struct Batch {
    pub entries: Range<u64>,
    steps: Rc<[Step]>,
}

/// A place in a batch.
#[derive(Clone, Default)]
pub struct Position {
    /// Counted from the consumer's batch.
    pub batch: usize,
    pub step: Step,
    /// The entry after that step.
    pub end: u64,
    steps: Rc<[Step]>,
    next_step: usize,
}

impl Position {
    /// Moves to the next step of the same batch, if there is one.
    #[inline]
    pub fn step_on(&mut self) -> bool {
        let Some(step) = self.steps.get(self.next_step) else { return false };
        self.step = *step;
        self.end += u64::from(step.entries);
        self.next_step += 1;
        true
    }

    pub fn is_last_of_batch(&self) -> bool {
        self.next_step == self.steps.len()
    }
}

pub struct Batches<'a> {
    pub walk: LeafWalk<'a>,
    /// The consumer's batch first. Empty between scans, and for a process that has got no leaf.
    pub ring: VecDeque<Batch>,
    /// Where the layout writes a batch's steps.
    scratch: Vec<Step>,
}

impl<'a> Batches<'a> {
    pub fn new(walk: LeafWalk<'a>) -> Self {
        Self { walk, ring: VecDeque::new(), scratch: Vec::new() }
    }

    /// Answers false if no leaf is left.
    pub fn load_next(&mut self, backend: &mut Backend, scan: &mut ScanDescriptor) -> Result<bool, Halt> {
        let Some(entries) = self.walk.claim(backend, scan)? else { return Ok(false) };
        self.push(entries);
        scan.note(Observation::BatchesHeld(self.ring.len() as u32));
        Ok(true)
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
        self.ring.clear();
    }

    /// The step of the consumer's batch that holds `entry`.
    pub fn position_of(&self, entry: u64) -> Position {
        let mut position = self.start_of(0);
        while position.end <= entry && position.step_on() {}
        position
    }

    /// The first step of a batch.
    pub fn start_of(&self, batch: usize) -> Position {
        let Batch { entries, steps } = &self.ring[batch];
        let end = entries.start + u64::from(steps[0].entries);
        Position { batch, step: steps[0], end, steps: steps.clone(), next_step: 1 }
    }

    fn push(&mut self, entries: Range<u64>) {
        self.walk.index.steps(entries.clone(), &mut self.scratch);
        self.ring.push_back(Batch { entries, steps: self.scratch[..].into() });
    }
}
