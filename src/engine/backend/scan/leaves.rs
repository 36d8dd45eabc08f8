//! The walk along an index's leaves, which the processes of a team take in turn.

use std::ops::Range;

use crate::base::units::Relation;
use crate::engine::backend::Backend;
use crate::engine::backend::team::Team;
use crate::engine::clock::Work;
use crate::engine::observe::Observation;
use crate::policy::Rules;
use crate::workload::Index;

#[derive(Clone, Copy)]
pub struct LeafWalk<'a> {
    pub index: &'a Index,
    pub team: &'a Team,
}

impl LeafWalk<'_> {
    /// The batches that hold the key range.
    fn batches(&self) -> Range<u64> {
        let range = self.team.key_range();
        self.index.batch_of(range.start)..self.index.batch_of(range.end - 1) + 1
    }

    /// The entries of a batch that match the scan's keys.
    pub fn entries_of(&self, batch: u64) -> Range<u64> {
        let (leaf, range) = (self.index.entries_of(batch), self.team.key_range());
        leaf.start.max(range.start)..leaf.end.min(range.end)
    }

    pub fn is_exhausted(&self) -> bool {
        self.team.cursor.get().is_some_and(|next| next >= self.batches().end)
    }

    /// Reads the team's next leaf, and returns its entries. Leaf reads never overlap.
    pub async fn claim(&self, backend: &mut Backend<'_>, rules: &Rules) -> Option<Range<u64>> {
        backend.seize(self.team).await;
        let batch = self.read_next(backend, rules).await;
        backend.release(self.team).await;
        backend.work(Work::Leaves, backend.cpu.per_leaf * u32::from(batch.is_some()));
        batch.map(|batch| self.entries_of(batch))
    }

    /// For a process that has seized the index. The first leaf comes after a descent from the root.
    pub async fn read_next(&self, backend: &mut Backend<'_>, rules: &Rules) -> Option<u64> {
        let batches = self.batches();
        let batch = self.team.cursor.get().unwrap_or(batches.start);
        if batch >= batches.end {
            return None;
        }
        if self.team.cursor.get().is_none() {
            for block in self.index.descent(batch) {
                backend.visit(Relation::Index, block).await;
            }
        }
        if rules.leaf_distance > 0 {
            Box::pin(self.prefetch(backend, rules, batch, batches.end)).await;
        }
        backend.visit(Relation::Index, self.index.leaf_block(batch)).await;
        self.team.cursor.set(Some(batch + 1));
        Some(batch)
    }

    /// `leaf_distance`: starts the reads of the leaves after `batch`, which it finds among their parents' downlinks.
    async fn prefetch(&self, backend: &mut Backend<'_>, rules: &Rules, batch: u64, end: u64) {
        let (done, end) = (&self.team.leaves_prefetched_until, end.min(batch + 1 + u64::from(rules.leaf_distance)));
        if batch < done.get() {
            backend.note(Observation::PrefetchedLeafUsed);
        }
        for ahead in done.get().max(batch + 1)..end {
            let parent = self.index.descent(ahead).last();
            if let Some(parent) = parent.filter(|_| parent != self.index.descent(ahead - 1).last()) {
                backend.visit(Relation::Index, parent).await;
            }
            backend.prefetch_index_page(self.index.leaf_block(ahead), rules.offload_large_reads).await;
            backend.note(Observation::LeafPrefetched);
            done.set(ahead + 1);
        }
    }
}
