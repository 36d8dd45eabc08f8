use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_entry};
use crate::base::random::{Permutation, Seed};

pub fn place(heap: Heap, seed: Seed) -> impl Placement {
    Random { heap, order: Permutation::new(heap.rows, seed) }
}

struct Random {
    heap: Heap,
    order: Permutation,
}

impl Placement for Random {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(entries.map(|entry| self.heap.block_at(self.order.at(entry))), out);
    }
}
