//! The batched index scan of the index prefetching patch. It moves a step at a time, so its cost follows the block
//! switches and not the rows.

mod batches;
mod source;
mod visibility;

use super::backend::Backend;
use super::buffers::Page;
use super::clock::Work;
use super::config::Setup;
use super::observe::Event;
use super::stream::{Context, Stream};
use crate::base::error::Result;
use crate::base::units::{Block, Nanos, Relation};
use crate::policy::view::ScanState;
use crate::policy::{Decider, Policy, QueueFull};
use crate::workload::Index;
use batches::{Batches, Position};
use source::ScanSource;
use visibility::VisibilityMap;

pub struct Scan<'a> {
    pub backend: Backend<'a>,
    decider: Decider,
    source: ScanSource<'a>,
    stream: Stream,
    has_stream: bool,
    /// The heap block that the scan holds pinned.
    current: Option<(Block, Page)>,
    /// The next entry to return.
    entry: u64,
    /// The consumer's step has had its heap access.
    step_fetched: bool,
}

/// Borrows the scan's parts for the stream.
macro_rules! context {
    ($scan:ident) => {
        &mut Context { backend: &mut $scan.backend, decider: &mut $scan.decider, source: &mut $scan.source }
    };
}

impl<'a> Scan<'a> {
    pub fn new(setup: &Setup, index: &'a Index, backend: Backend<'a>, decider: Decider) -> Self {
        let tuple_bound = setup.consumer.limit.filter(|_| setup.consumer.tuple_bound);
        let state = ScanState { max_batches: setup.scan.max_batches, tuple_bound, ..ScanState::default() };
        let source = ScanSource::new(Batches::new(index), VisibilityMap::new(setup, index), state, index.rows);
        let stream = Stream::new(&setup.postgres);
        Self { backend, decider, source, stream, has_stream: false, current: None, entry: 0, step_fetched: false }
    }

    /// For the next query, after [`Self::end`].
    pub fn replace_policy(&mut self, decider: Decider) {
        self.decider = decider;
        self.source.state.drops = 0;
    }

    /// Keeps look-ahead short of `entry`.
    pub fn set_horizon(&mut self, entry: u64) {
        self.source.horizon = entry;
    }

    /// Begins a scan, or a rescan, at `entry`. A stream that exists is reset and kept.
    pub fn search(&mut self, entry: u64) {
        self.interrupt();
        self.source.batches.search(&mut self.backend, entry);
        let state = &mut self.source.state;
        (state.entries, state.switches, state.misses, state.batch) = (0, 0, 0, 0);
        self.move_to(entry);
        self.consider_starting();
    }

    /// Goes back to a marked entry. That always resets the stream, even for a step of one entry.
    pub fn restore(&mut self, entry: u64) {
        self.interrupt();
        if !self.source.batches.ring[0].entries.contains(&entry) {
            self.source.batches.return_to(&mut self.backend, entry);
        }
        self.move_to(entry);
    }

    pub fn end(&mut self) {
        self.release();
        self.drop_stream();
        self.source.batches.clear(&mut self.backend);
    }

    /// Returns `entries` entries to the consumer, which spends `per_tuple` on each. The index must have that many.
    pub fn consume(&mut self, entries: u64, per_tuple: Nanos) -> Result<()> {
        let end = self.entry + entries;
        while self.entry < end {
            self.backend.check()?;
            if self.entry == self.source.scan.end || !self.step_fetched {
                self.fetch();
            }
            let rows = end.min(self.source.scan.end) - self.entry;
            self.backend.clock.work(Work::Tuples, per_tuple * rows);
            self.backend.note(Event::Rows(rows));
            self.entry += rows;
            self.source.state.entries += rows;
            self.source.state.entries_left_in_batch -= rows;
        }
        Ok(())
    }

    /// Finds the step of the next entry, and gets its heap page.
    #[inline(always)]
    fn fetch(&mut self) {
        if self.source.wanted_reset == Some(QueueFull::ResetAtOnce) {
            self.reset_stream();
        }
        let block = if self.entry < self.source.scan.end {
            self.source.batches.block_at(self.source.scan)
        } else if let Some(step) = self.source.batches.ring[0].steps.get(self.source.scan.step + 1) {
            self.source.scan.step += 1;
            self.source.scan.end += u64::from(step.entries);
            step.block
        } else {
            self.enter_next_batch()
        };
        self.step_fetched = true;
        if self.current.is_none_or(|(held, _)| held != block) && !self.source.visibility.spares_heap(block) {
            self.switch_to(block);
        }
    }

    #[inline(never)]
    fn enter_next_batch(&mut self) -> Block {
        if self.source.wanted_reset.is_some() && self.source.batches.ring.len() == 1 {
            self.reset_stream();
        }
        self.source.batches.advance(&mut self.backend);
        self.source.note_batch_freed();
        self.source.state.batch += 1;
        self.stream.resume();
        self.move_to(self.entry);
        self.consider_starting();
        self.source.batches.block_at(self.source.scan)
    }

    fn move_to(&mut self, entry: u64) {
        let source = &mut self.source;
        source.scan = source.batches.position_of(entry);
        source.state.batches_ahead = source.batches.ring.len() as u32 - 1;
        source.state.entries_left_in_batch = source.batches.ring[0].entries.end - entry;
        (self.entry, self.step_fetched) = (entry, false);
    }

    #[inline(always)]
    fn switch_to(&mut self, block: Block) {
        self.source.state.switches += 1;
        self.source.state.block = block;
        self.release();
        if !self.has_stream {
            self.consider_starting();
        } else if context!(self).ask(&self.stream.state, Decider::should_drop) {
            self.source.state.drops += 1;
            self.drop_stream();
        }
        let stream = &self.stream.state;
        self.backend
            .note_switch(block, if self.has_stream { (!stream.stopped).then_some(stream.distance) } else { Some(0) });
        let page = if self.has_stream && !self.source.take_absorbed() {
            self.stream.next(context!(self)).expect("the source gives the stream every block that the scan switches to")
        } else {
            self.read_plainly(block)
        };
        debug_assert_eq!(page, self.backend.buffers.find(Relation::Heap, block).0, "the stream is out of step");
        if self.backend.buffers.first_use(page) {
            self.backend.note(Event::ReadAheadUsed);
        }
        self.source.state.run_switches += 1;
        self.current = Some((block, page));
    }

    fn read_plainly(&mut self, block: Block) -> Page {
        let (page, missed) = self.backend.read_buffer(Relation::Heap, block);
        if missed {
            self.source.state.misses += 1;
            context!(self).ask(&self.stream.state, |decider, view| decider.policy.on_plain_read(view));
        }
        page
    }

    #[inline]
    fn release(&mut self) {
        if let Some((_, page)) = self.current.take() {
            self.backend.buffers.unpin(page);
        }
    }

    fn consider_starting(&mut self) {
        if !self.has_stream && context!(self).ask(&self.stream.state, Decider::should_start) {
            self.has_stream = true;
            self.stream.begin(context!(self));
        }
    }

    /// What a rescan and a restore have in common.
    fn interrupt(&mut self) {
        // A plain scan lets its page go with the last entry on it, if it can see that the next is elsewhere.
        let Position { step, end, .. } = self.source.scan;
        let sees_next = self.source.batches.ring.front().is_some_and(|batch| step + 1 < batch.steps.len());
        if self.entry == end && sees_next && matches!(self.source.visibility, VisibilityMap::Unused) {
            self.release();
        }
        if let Some(future) = &mut self.backend.future {
            future.note_interruption();
        }
        if self.has_stream {
            self.reset_stream();
        }
    }

    #[inline(never)]
    fn reset_stream(&mut self) {
        self.stream.reset(context!(self));
        self.source.forget_look_ahead();
    }

    #[inline(never)]
    fn drop_stream(&mut self) {
        if std::mem::take(&mut self.has_stream) {
            self.stream.close(context!(self));
            self.source.forget_look_ahead();
        }
    }
}
