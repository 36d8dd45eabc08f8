use std::ops::Range;

use super::{Heap, Layout, LayoutType, Step, steps_by_page};
use crate::base::units::Block;

pub const TYPE: LayoutType =
    LayoutType::new("sequential", "The heap is in index order.", |heap, _, _| Box::new(Sequential(*heap)));

struct Sequential(Heap);

impl Layout for Sequential {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_page(&self.0, entries, |page| page as Block, out);
    }
}
