//! The stream's callback: a second position that runs ahead of the consumer's through the batches.

use std::collections::VecDeque;

use super::batches::{Batches, Position};
use super::visibility::VisibilityMap;
use crate::base::units::{Block, Nanos};
use crate::engine::backend::{Backend, Halt};
use crate::engine::clock::Work;
use crate::engine::observe::Observation;
use crate::engine::stream::{Next, ScanDescriptor, Source, Stop};
use crate::policy::view::StreamState;
use crate::policy::{PolicyInstance, QueueFull};

pub struct IndexSource<'a> {
    pub batches: Batches<'a>,
    pub visibility: Option<VisibilityMap<'a>>,
    /// The consumer's step.
    pub consumer: Position,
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
    pub fn new(batches: Batches<'a>, visibility: Option<VisibilityMap<'a>>) -> Self {
        Self {
            batches,
            visibility,
            consumer: Position::default(),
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

    /// Can the step that ends before the entry `step_end` do without its heap page?
    #[inline]
    pub fn spares_heap(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        block: Block,
        step_end: u64,
    ) -> Result<bool, Halt> {
        match &mut self.visibility {
            Some(map) => map.is_all_visible(&mut scan.buffer_manager(backend), block, step_end),
            None => Ok(false),
        }
    }

    fn begin_at_consumer(&mut self, backend: &Backend, scan: &mut ScanDescriptor) -> Block {
        let step = self.batches.step_at(self.consumer);
        self.ahead = Some(self.consumer);
        self.last_block = step.block;
        self.answered_since_yield = true;
        scan.note(Observation::Skipped(step.entries - 1));
        if scan.policy.rules.recent_blocks > 0 {
            self.remember(backend, step.block, scan.policy.rules.recent_blocks);
        }
        step.block
    }

    /// Makes the batch after `batch` available, or gives the brake that stops look-ahead. The tests for a pause come
    /// first.
    #[inline(never)]
    fn cross(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        stream: &StreamState,
        batch: usize,
        has_crossed: bool,
    ) -> Result<Option<Stop>, Halt> {
        let queue_full = if has_crossed && scan.policy.rules.throttle {
            Some(QueueFull::Pause)
        } else {
            scan.ask(backend, stream, PolicyInstance::queue_full)
        };
        if queue_full == Some(QueueFull::Pause) {
            scan.note(Observation::Pause);
            return Ok(Some(Stop::Pause));
        }
        if batch + 1 < self.batches.ring.len() {
            return Ok(None);
        }
        if self.batches.walk.is_exhausted() {
            return Ok(Some(Stop::End));
        }
        if queue_full.is_some() {
            self.wanted_reset = queue_full;
            return Ok(Some(Stop::Full));
        }
        if self.answered_since_yield && scan.ask(backend, stream, PolicyInstance::should_yield) {
            self.answered_since_yield = false;
            scan.note(Observation::Yield);
            return Ok(Some(Stop::Yield));
        }
        scan.ask(backend, stream, PolicyInstance::consider_giving_up);
        if !self.batches.load_next(backend, scan)? {
            return Ok(Some(Stop::End));
        }
        scan.state.batches_ahead += 1;
        Ok(None)
    }
}

impl Source for IndexSource<'_> {
    #[inline]
    fn next_block(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        stream: &StreamState,
    ) -> Result<Next, Halt> {
        let Some(mut at) = self.ahead.filter(|ahead| ahead.end >= self.consumer.end) else {
            return Ok(Next::Block(self.begin_at_consumer(backend, scan)));
        };
        let mut has_crossed = false;
        let next = loop {
            if at.end >= self.horizon {
                break Next::Stop(Stop::End);
            }
            let step = match self.batches.step_on(&mut at) {
                Some(step) => step,
                None => {
                    if let Some(stop) = self.cross(backend, scan, stream, at.batch, has_crossed)? {
                        break Next::Stop(stop);
                    }
                    has_crossed = true;
                    at = self.batches.start_of(at.batch + 1);
                    self.batches.step_at(at)
                }
            };
            if !self.spares_heap(backend, scan, step.block, at.end)? && step.block != self.last_block {
                self.last_block = step.block;
                let memory = scan.policy.rules.recent_blocks;
                if memory == 0 || self.remember(backend, step.block, memory) {
                    scan.note(Observation::Skipped(step.entries - 1));
                    self.answered_since_yield = true;
                    break Next::Block(step.block);
                }
                self.skipped_switches.push_back(at.end);
            }
            scan.note(Observation::Skipped(step.entries));
        };
        self.ahead = Some(at);
        Ok(next)
    }

    fn forget_look_ahead(&mut self) {
        self.ahead = None;
        self.wanted_reset = None;
        self.recent.clear();
        self.skipped_switches.clear();
    }

    fn take_skipped_switch(&mut self) -> bool {
        self.skipped_switches.pop_front_if(|end| *end == self.consumer.end).is_some()
    }
}
