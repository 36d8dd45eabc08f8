//! The batched index scan of the index prefetching patch. It moves a step at a time, so its cost follows the block
//! switches and not the rows.

mod batches;
mod source;
mod visibility;

use super::Scan;
use super::heap_access::HeapAccess;
use super::leaves::LeafWalk;
use crate::base::error::Result;
use crate::engine::backend::Backend;
use crate::engine::backend::session::Session;
use crate::engine::backend::stream::StreamOptions;
use crate::engine::backend::team::Team;
use crate::policy::view::ScanState;
use crate::policy::{PolicyInstance, QueueFull};
use batches::Batches;
use source::IndexSource;
use visibility::VisibilityMap;

pub struct IndexScan<'a> {
    heap: HeapAccess<'a, IndexSource<'a>>,
    team: &'a Team,
    /// The next entry to return.
    entry: u64,
    /// The consumer's step has had its heap access.
    step_is_fetched: bool,
}

impl<'a> IndexScan<'a> {
    pub fn new(session: &'a Session<'a>, team: &'a Team, backend: Backend<'a>) -> Self {
        let tuple_bound = session.consumer.limit.filter(|_| session.consumer.tuple_bound);
        let state = ScanState { max_batches: session.scan.max_batches, tuple_bound, ..ScanState::default() };
        let batches = Batches::new(LeafWalk { index: session.index, team });
        let source = IndexSource::new(batches, VisibilityMap::of(session), state);
        let options = StreamOptions::of(backend.postgres);
        let heap = HeapAccess::new(backend, (session.make_policy)(), source, options);
        Self { heap, team, entry: 0, step_is_fetched: false }
    }

    /// Takes the batch that look-ahead has loaded, or else loads one. Answers false at the end of the key range.
    async fn enter_batch(&mut self) -> bool {
        let cx = &mut self.heap.cx;
        if cx.source.batches.ring.is_empty() && !cx.source.batches.load_next(&mut cx.backend, &cx.policy.rules).await {
            return false;
        }
        self.move_to(self.heap.cx.source.batches.ring[0].entries.start);
        self.heap.consider_starting();
        true
    }

    async fn enter_next_batch(&mut self) -> bool {
        let source = &self.heap.cx.source;
        let is_last_loaded = source.batches.ring.len() <= 1;
        if is_last_loaded && source.batches.walk.is_exhausted() {
            return false;
        }
        if is_last_loaded && source.wanted_reset.is_some() {
            self.heap.reset_stream().await;
        }
        let source = &mut self.heap.cx.source;
        source.free_oldest_batch();
        source.state.batch += 1;
        self.heap.stream.resume();
        self.enter_batch().await
    }

    fn move_to(&mut self, entry: u64) {
        let source = &mut self.heap.cx.source;
        source.scan = source.batches.position_of(entry);
        source.state.batches_ahead = source.batches.ring.len() as u32 - 1;
        source.state.entries_left_in_batch = source.batches.ring[0].entries.end - entry;
        (self.entry, self.step_is_fetched) = (entry, false);
    }

    /// Prepares for a rescan or a restore.
    async fn interrupt(&mut self) {
        // A plain scan lets its page go with the last entry on it, if it can see that the next is elsewhere.
        let source = &self.heap.cx.source;
        let sees_next = source.batches.step_on(&mut source.scan.clone()).is_some();
        if self.entry == source.scan.end && sees_next && source.visibility.is_none() {
            self.heap.release();
        }
        self.heap.interrupt().await;
    }

    fn forget_lookups(&mut self) {
        self.heap.cx.source.visibility.iter_mut().for_each(VisibilityMap::forget_lookups);
    }
}

impl<'a> Scan<'a> for IndexScan<'a> {
    fn backend(&mut self) -> &mut Backend<'a> {
        &mut self.heap.cx.backend
    }

    fn into_backend(self) -> Backend<'a> {
        self.heap.cx.backend
    }

    fn replace_policy(&mut self, policy: PolicyInstance) {
        self.heap.replace_policy(policy);
    }

    async fn begin(&mut self) -> Result<()> {
        self.interrupt().await;
        self.forget_lookups();
        let cx = &mut self.heap.cx;
        cx.source.batches.clear(&mut cx.backend);
        cx.source.state.restart();
        if !self.enter_batch().await {
            self.entry = self.heap.cx.source.scan.end;
        }
        Ok(())
    }

    fn set_horizon(&mut self, row: u64) {
        self.heap.cx.source.horizon = self.team.key_range().start.saturating_add(row);
    }

    async fn fetch(&mut self) -> Option<u64> {
        let needs_step = self.entry == self.heap.cx.source.scan.end;
        if needs_step || !self.step_is_fetched {
            if self.heap.cx.source.wanted_reset == Some(QueueFull::ResetAtOnce) {
                self.heap.reset_stream().await;
            }
            let source = &mut self.heap.cx.source;
            if needs_step
                && source.batches.step_on(&mut source.scan).is_none()
                && !Box::pin(self.enter_next_batch()).await
            {
                return None;
            }
            self.step_is_fetched = true;
            let cx = &mut self.heap.cx;
            let block = cx.source.batches.step_at(cx.source.scan).block;
            let spares_heap = match &mut cx.source.visibility {
                Some(map) => map.is_all_visible(&mut cx.backend, block, cx.source.scan.end).await,
                None => false,
            };
            if !spares_heap && !self.heap.holds(block) {
                self.heap.switch_to(block).await;
            }
        }
        Some(self.heap.cx.source.scan.end - self.entry)
    }

    fn advance(&mut self, rows: u64) {
        let state = &mut self.heap.cx.source.state;
        self.entry += rows;
        state.entries += rows;
        state.entries_left_in_batch -= rows;
    }

    /// It always resets the stream, even for a step of one entry.
    async fn restore(&mut self, row: u64) {
        let entry = self.team.key_range().start + row;
        self.interrupt().await;
        if !self.heap.cx.source.batches.ring[0].entries.contains(&entry) {
            self.heap.cx.source.batches.return_to(&mut self.heap.cx.backend, entry);
            self.forget_lookups();
        }
        self.move_to(entry);
    }

    async fn end(&mut self) {
        self.heap.end().await;
        let cx = &mut self.heap.cx;
        cx.source.batches.clear(&mut cx.backend);
        cx.source.visibility.iter_mut().for_each(VisibilityMap::release);
    }
}
