use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_page};
use crate::base::units::Block;

pub struct InOrder(pub Heap);

impl Placement for InOrder {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        steps_by_page(&self.0, entries, |page| page as Block, out);
    }
}
