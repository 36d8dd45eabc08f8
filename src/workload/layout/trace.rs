use std::ops::Range;
use std::sync::Arc;

use super::{Placement, Step};
use crate::workload::Trace;

impl Placement for Arc<Trace> {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        self.blocks.steps(entries, out);
    }
}
