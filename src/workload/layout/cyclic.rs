use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_entry};
use crate::base::settings::{Kind, settings};

settings! {
    /// The keys of the `cyclic` layout.
    pub struct Cyclic with defaults {
        /// Times that the keys repeat along the heap.
        cycles: u64 = "100", Kind::Count(1, 1_000_000_000);
    }
}

impl Cyclic {
    pub(super) fn place(&self, heap: Heap) -> impl Placement + use<> {
        Cycles { heap, cycles: self.cycles.min(heap.rows) }
    }
}

struct Cycles {
    heap: Heap,
    cycles: u64,
}

impl Placement for Cycles {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        // Where the rows do not divide evenly, the first `longer` cycles have one row more.
        let (length, longer) = (self.heap.rows / self.cycles, self.heap.rows % self.cycles);
        let position = |entry: u64| {
            let (key, cycle) = (entry / self.cycles, entry % self.cycles);
            // Rows count from 1, so key 0 is each cycle's last row.
            let offset = key.checked_sub(1).unwrap_or(length + u64::from(cycle < longer) - 1);
            cycle * length + cycle.min(longer) + offset
        };
        steps_by_entry(entries.map(|entry| self.heap.block_at(position(entry))), out);
    }
}
