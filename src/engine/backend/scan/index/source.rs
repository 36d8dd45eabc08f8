//! The stream's callback: a second position that runs ahead of the consumer's through the batches.

use std::collections::VecDeque;

use super::batches::{Batches, Position};
use super::visibility::VisibilityMap;
use crate::base::units::{Block, Nanos};
use crate::engine::backend::Backend;
use crate::engine::backend::stream::{Source, Stop};
use crate::engine::clock::Work;
use crate::engine::observe::Observation;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{PolicyInstance, QueueFull, View};

pub struct IndexSource<'a> {
    pub batches: Batches<'a>,
    pub visibility: Option<VisibilityMap<'a>>,
    pub state: ScanState,
    /// The consumer's step.
    pub scan: Position,
    /// Look-ahead ends before this entry. Only the clairvoyant reference sets it.
    pub horizon: u64,
    /// The reset that a full ring has called for.
    pub wanted_reset: Option<QueueFull>,
    /// The last step that look-ahead has seen.
    ahead: Option<Position>,
    last_block: Block,
    answered_since_yield: bool,
    /// For `recent_blocks`: the blocks given last, and the ends of the steps that were skipped for being among them.
    recent: VecDeque<Block>,
    skipped_switches: VecDeque<u64>,
}

impl<'a> IndexSource<'a> {
    pub fn new(batches: Batches<'a>, visibility: Option<VisibilityMap<'a>>, state: ScanState) -> Self {
        Self {
            batches,
            visibility,
            state,
            scan: Position::default(),
            horizon: u64::MAX,
            wanted_reset: None,
            ahead: None,
            last_block: 0,
            answered_since_yield: false,
            recent: VecDeque::new(),
            skipped_switches: VecDeque::new(),
        }
    }

    /// The consumer leaves its batch.
    pub fn free_oldest_batch(&mut self) {
        self.batches.free_oldest();
        self.ahead = self.ahead.and_then(|ahead| Some(Position { batch: ahead.batch.checked_sub(1)?, ..ahead }));
    }

    /// Answers false for a block that is already among the recent ones. The search goes from the newest back.
    fn remember(&mut self, backend: &Backend, block: Block, capacity: u32) -> bool {
        let place = self.recent.iter().rev().position(|recent| *recent == block);
        let compared = place.map_or(self.recent.len(), |place| place + 1) as u64;
        let skipping = if place.is_some() { backend.cpu.fast_path_block } else { Nanos::ZERO };
        backend.work(Work::Prefetch, backend.cpu.policy_operation * compared + skipping);
        if place.is_none() {
            if self.recent.len() == capacity as usize {
                self.recent.pop_front();
            }
            self.recent.push_back(block);
        }
        place.is_none()
    }

    fn begin_at_consumer(&mut self, backend: &mut Backend, policy: &PolicyInstance) -> Block {
        let step = self.batches.step_at(self.scan);
        (self.ahead, self.last_block, self.answered_since_yield) = (Some(self.scan), step.block, true);
        backend.note(Observation::Skipped(step.entries - 1));
        if policy.rules.recent_blocks > 0 {
            self.remember(backend, step.block, policy.rules.recent_blocks);
        }
        step.block
    }

    /// Makes the batch after `batch` available, unless a brake stops look-ahead. The tests for a pause come first.
    async fn cross(
        &mut self,
        backend: &mut Backend<'_>,
        policy: &mut PolicyInstance,
        stream: &StreamState,
        batch: usize,
        has_crossed: bool,
    ) -> Result<(), Stop> {
        let (view, is_loaded) =
            (View { stream, scan: &self.state, host: backend }, batch + 1 < self.batches.ring.len());
        match if has_crossed && policy.rules.throttle { Some(QueueFull::Pause) } else { policy.queue_full(&view) } {
            Some(QueueFull::Pause) => {
                backend.note(Observation::Pause);
                return Err(Stop::Pause);
            }
            _ if is_loaded => return Ok(()),
            _ if self.batches.walk.is_exhausted() => return Err(Stop::End),
            reset @ Some(_) => {
                self.wanted_reset = reset;
                return Err(Stop::Full);
            }
            None => {}
        }
        if self.answered_since_yield && policy.should_yield(&view) {
            self.answered_since_yield = false;
            backend.note(Observation::Yield);
            return Err(Stop::Yield);
        }
        policy.consider_giving_up(&view);
        if !self.batches.load_next(backend, &policy.rules).await {
            return Err(Stop::End);
        }
        self.state.batches_ahead += 1;
        Ok(())
    }
}

impl Source for IndexSource<'_> {
    fn state(&self) -> &ScanState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut ScanState {
        &mut self.state
    }

    async fn next_block(
        &mut self,
        backend: &mut Backend<'_>,
        policy: &mut PolicyInstance,
        stream: &StreamState,
    ) -> Result<Block, Stop> {
        let Some(mut at) = self.ahead.filter(|ahead| ahead.end >= self.scan.end) else {
            return Ok(self.begin_at_consumer(backend, policy));
        };
        let mut has_crossed = false;
        let answer = loop {
            if at.end >= self.horizon {
                break Err(Stop::End);
            }
            let step = match self.batches.step_on(&mut at) {
                Some(step) => step,
                None => {
                    if let Err(stop) = Box::pin(self.cross(backend, policy, stream, at.batch, has_crossed)).await {
                        break Err(stop);
                    }
                    (at, has_crossed) = (self.batches.start_of(at.batch + 1), true);
                    self.batches.step_at(at)
                }
            };
            let spares_heap = match &mut self.visibility {
                Some(map) => map.is_all_visible(backend, step.block, at.end).await,
                None => false,
            };
            if step.block != self.last_block && !spares_heap {
                self.last_block = step.block;
                let memory = policy.rules.recent_blocks;
                if memory == 0 || self.remember(backend, step.block, memory) {
                    backend.note(Observation::Skipped(step.entries - 1));
                    self.answered_since_yield = true;
                    break Ok(step.block);
                }
                self.skipped_switches.push_back(at.end);
            }
            backend.note(Observation::Skipped(step.entries));
        };
        self.ahead = Some(at);
        answer
    }

    fn forget_look_ahead(&mut self) {
        (self.ahead, self.wanted_reset) = (None, None);
        self.recent.clear();
        self.skipped_switches.clear();
    }

    fn take_skipped_switch(&mut self) -> bool {
        self.skipped_switches.pop_front_if(|end| *end == self.scan.end).is_some()
    }
}
