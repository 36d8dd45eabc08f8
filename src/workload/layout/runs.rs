use std::ops::Range;

use super::{Heap, Layout, LayoutType, Step, steps_by_page};
use crate::base::limits;
use crate::base::random::Permutation;
use crate::base::settings::{Kind, settings};
use crate::base::units::Block;

pub const TYPE: LayoutType = LayoutType {
    settings: Parameters::SETTINGS,
    seeded: true,
    ..LayoutType::new("runs", "Runs of adjacent pages, visited in random order.", |heap, values, seed| {
        let run_pages = Parameters::from_values(values).run_pages;
        let whole_runs = heap.pages() / run_pages;
        Box::new(Runs { heap: *heap, run_pages, whole_runs, order: Permutation::new(whole_runs, seed) })
    })
};

settings! {
    struct Parameters {
        /// Pages in a run.
        run_pages: u64 = "16", Kind::Count(1, limits::PAGES);
    }
}

struct Runs {
    heap: Heap,
    run_pages: u64,
    whole_runs: u64,
    order: Permutation,
}

impl Layout for Runs {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        // A short run at the table's end stays last.
        let block_of = |page: u64| match page / self.run_pages {
            run if run < self.whole_runs => (self.order.at(run) * self.run_pages + page % self.run_pages) as Block,
            _ => page as Block,
        };
        steps_by_page(&self.heap, entries, block_of, out);
    }
}
