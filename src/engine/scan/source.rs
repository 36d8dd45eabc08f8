//! The stream's callback: a second position that runs ahead of the consumer's through the batches.

use std::collections::VecDeque;

use super::batches::{Batches, Position};
use super::visibility::VisibilityMap;
use crate::base::units::Block;
use crate::engine::backend::Backend;
use crate::engine::clock::Work;
use crate::engine::observe::Event;
use crate::engine::stream::{Source, Stop};
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{Decider, QueueFull, View};

pub struct ScanSource<'a> {
    pub batches: Batches<'a>,
    pub visibility: VisibilityMap<'a>,
    pub state: ScanState,
    /// The consumer's step.
    pub scan: Position,
    /// Look-ahead ends before this entry: the index's end, unless the policy is clairvoyant.
    pub horizon: u64,
    /// The reset that a full queue has called for.
    pub wanted_reset: Option<QueueFull>,
    /// The last step that look-ahead has seen.
    ahead: Option<Position>,
    last_block: Block,
    answered_since_yield: bool,
    /// The blocks given last, and the ends of the steps that were passed over for being among them.
    recent: VecDeque<Block>,
    absorbed: VecDeque<u64>,
}

impl<'a> ScanSource<'a> {
    pub fn new(batches: Batches<'a>, visibility: VisibilityMap<'a>, state: ScanState, horizon: u64) -> Self {
        Self {
            batches,
            visibility,
            state,
            scan: Position { batch: 0, step: 0, end: 0 },
            horizon,
            wanted_reset: None,
            ahead: None,
            last_block: 0,
            answered_since_yield: false,
            recent: VecDeque::new(),
            absorbed: VecDeque::new(),
        }
    }

    /// The stream has been emptied, so look-ahead begins again at the consumer.
    pub fn forget_look_ahead(&mut self) {
        (self.ahead, self.wanted_reset) = (None, None);
        self.recent.clear();
        self.absorbed.clear();
    }

    /// The consumer has left its batch.
    pub fn note_batch_freed(&mut self) {
        self.ahead = self.ahead.and_then(|ahead| Some(Position { batch: ahead.batch.checked_sub(1)?, ..ahead }));
    }

    /// Has look-ahead left the consumer's current block out of the stream?
    #[inline]
    pub fn take_absorbed(&mut self) -> bool {
        self.absorbed.pop_front_if(|end| *end == self.scan.end).is_some()
    }

    /// Answers false for a block that is already among the recent ones.
    #[inline(never)]
    fn remember(&mut self, backend: &Backend, block: Block, capacity: u32) -> bool {
        if self.recent.contains(&block) {
            backend.clock.work(Work::Prefetch, backend.cpu.fast_path_block);
            return false;
        }
        if self.recent.len() == capacity as usize {
            self.recent.pop_front();
        }
        self.recent.push_back(block);
        true
    }

    #[inline(never)]
    fn begin_at_consumer(&mut self, backend: &mut Backend, decider: &Decider) -> Block {
        self.ahead = Some(self.scan);
        self.last_block = self.batches.block_at(self.scan);
        self.answered_since_yield = true;
        backend.note(Event::Skipped(self.batches.ring[0].steps[self.scan.step].entries - 1));
        if decider.rules.recent_blocks > 0 {
            self.remember(backend, self.last_block, decider.rules.recent_blocks);
        }
        self.last_block
    }

    /// Makes the batch after `batch` available, unless a brake stops look-ahead here.
    #[inline(never)]
    fn cross(
        &mut self,
        backend: &mut Backend,
        decider: &mut Decider,
        stream: &StreamState,
        batch: usize,
        crossed: bool,
    ) -> Result<(), Stop> {
        if crossed && decider.rules.throttle {
            backend.note(Event::Pause);
            return Err(Stop::Pause);
        }
        if batch + 1 < self.batches.ring.len() {
            return Ok(());
        }
        let view = View { stream, scan: &self.state, senses: backend };
        match decider.queue_full(&view) {
            Some(QueueFull::Pause) => {
                backend.note(Event::Pause);
                return Err(Stop::Pause);
            }
            reset @ Some(_) => {
                self.wanted_reset = reset;
                return Err(Stop::Full);
            }
            None => {}
        }
        if self.answered_since_yield && decider.should_yield(&view) {
            self.answered_since_yield = false;
            backend.note(Event::Yield);
            return Err(Stop::Yield);
        }
        decider.consider_giving_up(&view);
        self.batches.load_next(backend);
        self.state.batches_ahead += 1;
        Ok(())
    }
}

impl Source for ScanSource<'_> {
    #[inline]
    fn state(&self) -> &ScanState {
        &self.state
    }

    #[inline(always)]
    fn next_block(
        &mut self,
        backend: &mut Backend,
        decider: &mut Decider,
        stream: &StreamState,
    ) -> Result<Block, Stop> {
        let Some(mut at) = self.ahead.filter(|ahead| ahead.end >= self.scan.end) else {
            return Ok(self.begin_at_consumer(backend, decider));
        };
        let mut crossed = false;
        let answer = loop {
            if at.end >= self.horizon {
                break Err(Stop::End);
            }
            let step = match self.batches.ring[at.batch].steps.get(at.step + 1) {
                Some(step) => {
                    at.step += 1;
                    *step
                }
                None => {
                    if let Err(stop) = self.cross(backend, decider, stream, at.batch, crossed) {
                        break Err(stop);
                    }
                    (at.batch, at.step, crossed) = (at.batch + 1, 0, true);
                    self.batches.ring[at.batch].steps[0]
                }
            };
            at.end += u64::from(step.entries);
            if step.block != self.last_block && !self.visibility.spares_heap(step.block) {
                self.last_block = step.block;
                let memory = decider.rules.recent_blocks;
                if memory == 0 || self.remember(backend, step.block, memory) {
                    backend.note(Event::Skipped(step.entries - 1));
                    self.answered_since_yield = true;
                    break Ok(step.block);
                }
                self.absorbed.push_back(at.end);
            }
            backend.note(Event::Skipped(step.entries));
        };
        self.ahead = Some(at);
        answer
    }
}
