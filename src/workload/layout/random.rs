use std::ops::Range;

use super::{Heap, Layout, LayoutType, Step, steps_by_entry};
use crate::base::random::Permutation;

pub const TYPE: LayoutType = LayoutType {
    seeded: true,
    ..LayoutType::new("random", "Rows lie in random order, as under a uuid key.", |heap, _, seed| {
        Box::new(Random { heap: *heap, order: Permutation::new(heap.rows, seed) })
    })
};

struct Random {
    heap: Heap,
    order: Permutation,
}

impl Layout for Random {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_entry(entries.map(|entry| self.heap.block_at(self.order.at(entry))), out);
    }
}
