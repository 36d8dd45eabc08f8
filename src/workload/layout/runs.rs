use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_page};
use crate::base::limits;
use crate::base::random::{Permutation, Seed};
use crate::base::settings::{Kind, settings};
use crate::base::units::Block;

settings! {
    /// The keys of the `runs` layout.
    pub struct Runs with defaults {
        /// Pages in a run.
        run_pages: u64 = "16", Kind::Count(1, limits::PAGES);
    }
}

impl Runs {
    pub(super) fn place(&self, heap: Heap, seed: Seed) -> impl Placement + use<> {
        let whole_runs = heap.pages() / self.run_pages;
        ShuffledRuns { heap, run_pages: self.run_pages, whole_runs, order: Permutation::new(whole_runs, seed) }
    }
}

struct ShuffledRuns {
    heap: Heap,
    run_pages: u64,
    whole_runs: u64,
    order: Permutation,
}

impl Placement for ShuffledRuns {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        // A short run at the table's end stays last.
        let block_of = |page: u64| match page / self.run_pages {
            run if run < self.whole_runs => (self.order.at(run) * self.run_pages + page % self.run_pages) as Block,
            _ => page as Block,
        };
        steps_by_page(&self.heap, entries, block_of, out);
    }
}
