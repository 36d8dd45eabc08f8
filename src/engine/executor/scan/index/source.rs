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
    /// The last step that look-ahead has seen. Once the consumer is beyond it, look-ahead begins at the consumer.
    ahead: Position,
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
            ahead: Position::default(),
            last_block: 0,
            answered_since_yield: false,
            recent: VecDeque::new(),
            skipped_switches: VecDeque::new(),
        }
    }

    /// The consumer leaves its batch.
    pub fn free_oldest_batch(&mut self) {
        self.batches.ring.pop_front();
        match self.ahead.batch {
            0 => self.ahead = Position::default(),
            _ => self.ahead.batch -= 1,
        }
    }

    /// Answers false for a block that is already among the recent ones. The search goes from the newest back.
    #[inline(never)]
    fn remember(&mut self, backend: &Backend, block: Block, capacity: u32) -> bool {
        let age = self.recent.iter().rev().position(|recent| *recent == block);
        let compared = age.map_or(self.recent.len(), |age| age + 1) as u64;
        let skipping = if age.is_some() { backend.cpu.fast_path_block } else { Nanos::ZERO };
        backend.work(Work::Prefetch, backend.cpu.policy_operation * compared + skipping);
        if age.is_none() {
            if self.recent.len() == capacity as usize {
                self.recent.pop_front();
            }
            self.recent.push_back(block);
        }
        age.is_none()
    }

    /// Can the step that ends before the entry `step_end` do without its heap page?
    #[inline(always)]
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

    #[inline(never)]
    fn begin_at_consumer(&mut self, backend: &Backend, scan: &mut ScanDescriptor) -> Block {
        let step = self.consumer.step;
        self.ahead = self.consumer.clone();
        self.last_block = step.block;
        self.answered_since_yield = true;
        scan.note(Observation::Skipped(step.entries - 1));
        if scan.policy.rules.recent_blocks > 0 {
            self.remember(backend, step.block, scan.policy.rules.recent_blocks);
        }
        step.block
    }

    /// Makes the batch after look-ahead's available, or gives the brake that stops look-ahead. The tests for a pause come
    /// first.
    #[inline(never)]
    fn cross(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        stream: &StreamState,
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
        if self.ahead.batch + 1 < self.batches.ring.len() {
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
    #[inline(always)]
    fn next_block(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        stream: &StreamState,
    ) -> Result<Next, Halt> {
        if self.ahead.end < self.consumer.end {
            return Ok(Next::Block(self.begin_at_consumer(backend, scan)));
        }
        let mut has_crossed = false;
        while self.ahead.end < self.horizon {
            if !self.ahead.step_on() {
                if let Some(stop) = self.cross(backend, scan, stream, has_crossed)? {
                    return Ok(Next::Stop(stop));
                }
                has_crossed = true;
                self.ahead = self.batches.start_of(self.ahead.batch + 1);
            }
            let step = self.ahead.step;
            if !self.spares_heap(backend, scan, step.block, self.ahead.end)? && step.block != self.last_block {
                self.last_block = step.block;
                let memory = scan.policy.rules.recent_blocks;
                if memory == 0 || self.remember(backend, step.block, memory) {
                    scan.note(Observation::Skipped(step.entries - 1));
                    self.answered_since_yield = true;
                    return Ok(Next::Block(step.block));
                }
                self.skipped_switches.push_back(self.ahead.end);
            }
            scan.note(Observation::Skipped(step.entries));
        }
        Ok(Next::Stop(Stop::End))
    }

    fn forget_look_ahead(&mut self) {
        self.ahead = Position::default();
        self.wanted_reset = None;
        self.recent.clear();
        self.skipped_switches.clear();
    }

    fn take_skipped_switch(&mut self) -> bool {
        self.skipped_switches.pop_front_if(|end| *end == self.consumer.end).is_some()
    }
}
