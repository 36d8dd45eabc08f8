//! The batched index scan of the index prefetching patch. It moves a step at a time, so its cost follows the block
//! switches and not the rows.

mod batches;
mod source;
mod visibility;

use super::Scan;
use super::heap_access::HeapAccess;
use super::leaves::LeafWalk;
use crate::engine::backend::{Backend, Halt};
use crate::engine::executor::session::ScanPlan;
use crate::engine::executor::team::{Role, Team};
use crate::engine::observe::Report;
use crate::engine::stream::{ReadStream, ScanDescriptor};
use crate::policy::QueueFull;
use crate::policy::view::ResetReason;
use batches::{Batches, Position};
use source::IndexSource;
use visibility::VisibilityMap;

pub struct IndexScan<'a, R> {
    heap: HeapAccess<IndexSource<'a>, R>,
    team: &'a Team,
    /// The next entry to return.
    entry: u64,
    /// The consumer's step has had its heap access.
    step_is_fetched: bool,
}

impl<'a, R: ReadStream> IndexScan<'a, R> {
    pub fn new(plan: &'a ScanPlan, team: &'a Team, role: Role, stream: R) -> Self {
        let batches = Batches::new(LeafWalk { index: &plan.index, team });
        let source = IndexSource::new(batches, VisibilityMap::of(plan));
        let mut heap = HeapAccess::new(plan, role, source, stream);
        heap.scan.state.tuple_bound = if plan.consumer.tuple_bound { plan.consumer.limit } else { None };
        Self { heap, team, entry: 0, step_is_fetched: false }
    }

    /// Takes the batch that look-ahead has loaded, or else loads one. Answers false at the end of the key range.
    fn enter_batch(&mut self, backend: &mut Backend) -> Result<bool, Halt> {
        let batches = &mut self.heap.source.batches;
        if batches.ring.is_empty() && !batches.load_next(backend, &mut self.heap.scan)? {
            return Ok(false);
        }
        self.move_to(self.heap.source.batches.ring[0].entries.start);
        self.heap.consider_starting(backend)?;
        Ok(true)
    }

    #[inline(never)]
    fn enter_next_batch(&mut self, backend: &mut Backend) -> Result<bool, Halt> {
        let source = &self.heap.source;
        let is_last_loaded = source.batches.ring.len() <= 1;
        if is_last_loaded && source.batches.walk.is_exhausted() {
            return Ok(false);
        }
        if is_last_loaded && source.wanted_reset.is_some() {
            self.heap.reset_stream(backend, ResetReason::QueueFull)?;
        }
        self.heap.source.free_oldest_batch();
        self.heap.scan.state.batch += 1;
        self.heap.resume_stream(backend)?;
        self.enter_batch(backend)
    }

    fn move_to(&mut self, entry: u64) {
        let (source, state) = (&mut self.heap.source, &mut self.heap.scan.state);
        source.consumer = source.batches.position_of(entry);
        state.batches_ahead = source.batches.ring.len() as u32 - 1;
        state.entries_left_in_batch = source.batches.ring[0].entries.end - entry;
        self.entry = entry;
        self.step_is_fetched = false;
    }

    /// Prepares for a rescan or a restore.
    fn interrupt(&mut self, backend: &mut Backend, reason: ResetReason) -> Result<(), Halt> {
        // A plain scan lets its page go with the last entry on it, if it can see that the next is elsewhere.
        let source = &self.heap.source;
        let sees_next = !source.consumer.is_last_of_batch();
        if self.entry == source.consumer.end && sees_next && source.visibility.is_none() {
            self.heap.release(backend);
        }
        self.heap.interrupt(backend, reason)
    }

    fn forget_lookups(&mut self) {
        self.heap.source.visibility.iter_mut().for_each(VisibilityMap::forget_lookups);
    }
}

impl<R: ReadStream> Scan for IndexScan<'_, R> {
    fn descriptor(&mut self) -> &mut ScanDescriptor {
        &mut self.heap.scan
    }

    fn begin(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.interrupt(backend, ResetReason::Rescan)?;
        self.forget_lookups();
        self.heap.source.batches.clear(&mut self.heap.scan);
        self.heap.scan.state.restart();
        if !self.enter_batch(backend)? {
            self.heap.source.consumer = Position::default();
            self.entry = 0;
        }
        Ok(())
    }

    fn set_horizon(&mut self, row: u64) {
        self.heap.source.horizon = self.team.key_range().start.saturating_add(row);
    }

    #[inline(always)]
    fn fetch(&mut self, backend: &mut Backend) -> Result<Option<u64>, Halt> {
        let needs_step = self.entry == self.heap.source.consumer.end;
        if needs_step || !self.step_is_fetched {
            if self.heap.source.wanted_reset == Some(QueueFull::ResetAtOnce) {
                self.heap.reset_stream(backend, ResetReason::QueueFull)?;
            }
            let leaves_batch = needs_step && !self.heap.source.consumer.step_on();
            if leaves_batch && !self.enter_next_batch(backend)? {
                return Ok(None);
            }
            self.step_is_fetched = true;
            let HeapAccess { scan, source, .. } = &mut self.heap;
            let block = source.consumer.step.block;
            let spares_heap = source.spares_heap(backend, scan, block, source.consumer.end)?;
            if !spares_heap && !self.heap.holds(block) {
                self.heap.switch_to(backend, block)?;
            }
        }
        Ok(Some(self.heap.source.consumer.end - self.entry))
    }

    fn advance(&mut self, rows: u64) {
        let state = &mut self.heap.scan.state;
        self.entry += rows;
        state.entries += rows;
        state.entries_left_in_batch -= rows;
    }

    /// It always resets the stream, even for a step of one entry.
    fn restore(&mut self, backend: &mut Backend, row: u64) -> Result<(), Halt> {
        let start = self.team.key_range().start;
        let mark = start + row.saturating_sub(1);
        self.interrupt(backend, ResetReason::Restore)?;
        if !self.heap.source.batches.ring[0].entries.contains(&mark) {
            self.heap.source.batches.return_to(&mut self.heap.scan, mark);
            self.forget_lookups();
        }
        self.move_to(mark);
        self.entry = start + row;
        self.heap.scan.state.entries_left_in_batch -= self.entry - mark;
        Ok(())
    }

    fn end(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.heap.end(backend)?;
        self.heap.source.batches.clear(&mut self.heap.scan);
        self.heap.source.visibility.iter_mut().for_each(VisibilityMap::release);
        Ok(())
    }

    fn report(&mut self, backend: &mut Backend) -> Result<Report, Halt> {
        self.heap.report(backend)
    }
}
