//! The walk along an index's leaves, which the processes of a team take in turn.

use std::ops::Range;

use crate::base::units::{Nanos, Relation};
use crate::engine::backend::{Backend, Halt};
use crate::engine::clock::Work;
use crate::engine::executor::team::Team;
use crate::engine::observe::Observation;
use crate::engine::stream::ScanDescriptor;
use crate::policy::Rules;
use crate::workload::Index;

#[derive(Clone, Copy)]
pub struct LeafWalk<'a> {
    pub index: &'a Index,
    pub team: &'a Team,
}

impl LeafWalk<'_> {
    /// The batches that hold the key range. A key without matches is looked for in one leaf all the same.
    fn batches(&self) -> Range<u64> {
        let range = self.team.key_range();
        let first = range.start.min(self.index.rows - 1);
        self.index.batch_of(first)..self.index.batch_of(range.end.saturating_sub(1).max(first)) + 1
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
    pub fn claim(&self, backend: &mut Backend, scan: &mut ScanDescriptor) -> Result<Option<Range<u64>>, Halt> {
        self.team.seize(backend)?;
        let batch = self.read_next(backend, scan)?;
        self.team.release(backend)?;
        Ok(batch.map(|batch| self.copy_matches(backend, batch)).filter(|entries| !entries.is_empty()))
    }

    /// `_bt_readpage`, which goes through only the part of the leaf that matches. Returns those entries.
    pub fn copy_matches(&self, backend: &Backend, batch: u64) -> Range<u64> {
        let (leaf, matches) = (self.index.entries_of(batch), self.entries_of(batch));
        let share = matches.end.saturating_sub(matches.start) as f64 / (leaf.end - leaf.start) as f64;
        backend.work(Work::Leaves, Nanos::from_f64(backend.cpu.per_leaf.as_f64() * share));
        matches
    }

    /// For a process that has seized the index. The first leaf comes after a descent from the root.
    pub fn read_next(&self, backend: &mut Backend, scan: &mut ScanDescriptor) -> Result<Option<u64>, Halt> {
        let batches = self.batches();
        let batch = self.team.cursor.get().unwrap_or(batches.start);
        if batch >= batches.end {
            return Ok(None);
        }
        if self.team.cursor.get().is_none() {
            for block in self.index.descent(batch) {
                scan.buffer_manager(backend).visit(Relation::Index, block)?;
            }
        }
        if scan.policy.rules.leaf_distance > 0 {
            self.prefetch(backend, scan, batch, batches.end)?;
        }
        scan.buffer_manager(backend).visit(Relation::Index, self.index.leaf_block(batch))?;
        if backend.cpu.cold_leaf > Nanos::ZERO && scan.table.visited_leaves.insert(self.index.leaf_block(batch)) {
            backend.work(Work::Leaves, backend.cpu.cold_leaf);
        }
        self.team.cursor.set(Some(batch + 1));
        Ok(Some(batch))
    }

    /// `leaf_distance`: starts the reads of the leaves after `batch`, which it finds among their parents' downlinks.
    fn prefetch(&self, backend: &mut Backend, scan: &mut ScanDescriptor, batch: u64, end: u64) -> Result<(), Halt> {
        let Rules { leaf_distance, offload_large_reads, .. } = scan.policy.rules;
        let (done, end) = (&self.team.leaves_prefetched_until, end.min(batch + 1 + u64::from(leaf_distance)));
        if batch < done.get() {
            scan.note(Observation::PrefetchedLeafUsed);
        }
        for ahead in done.get().max(batch + 1)..end {
            if let Some(parent) = self.index.descent(ahead).last()
                && Some(parent) != self.index.descent(ahead - 1).last()
            {
                scan.buffer_manager(backend).visit(Relation::Index, parent)?;
            }
            scan.buffer_manager(backend).prefetch_index_page(self.index.leaf_block(ahead), offload_large_reads)?;
            scan.note(Observation::LeafPrefetched);
            done.set(ahead + 1);
        }
        Ok(())
    }
}
