use std::ops::Range;

use super::{Heap, Layout, LayoutType, Step, steps_by_entry};
use crate::base::settings::{Kind, settings};

pub const TYPE: LayoutType = LayoutType {
    settings: Parameters::SETTINGS,
    ..LayoutType::new(
        "cyclic",
        "The keys repeat in cycles, so the scan takes ascending streams in turn.",
        |heap, values, _| {
            Box::new(Cyclic { heap: *heap, cycles: Parameters::from_values(values).cycles.min(heap.rows) })
        },
    )
};

settings! {
    struct Parameters {
        /// Times that the keys repeat along the heap.
        cycles: u64 = "100", Kind::Count(1, 1_000_000_000);
    }
}

struct Cyclic {
    heap: Heap,
    cycles: u64,
}

impl Layout for Cyclic {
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
