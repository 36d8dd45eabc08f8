//! The visibility map, as an index-only scan consults it.

use crate::base::units::{Block, HEAP_BLOCKS_PER_MAP_PAGE, Relation};
use crate::engine::backend::Halt;
use crate::engine::buffer_manager::BufferManager;
use crate::engine::executor::session::{AllVisible, ScanPlan};

pub struct VisibilityMap<'a> {
    all_visible: AllVisible<'a>,
    /// The scan holds one page of the map at a time.
    held_page: Option<Block>,
    /// Each entry is looked up once, by whichever position gets there first.
    looked_up_until: u64,
}

impl<'a> VisibilityMap<'a> {
    /// A plain index scan has none: it visits the heap for every entry.
    pub fn of(plan: &'a ScanPlan) -> Option<Self> {
        Some(Self { all_visible: plan.all_visible()?, held_page: None, looked_up_until: 0 })
    }

    pub fn forget_lookups(&mut self) {
        self.looked_up_until = 0;
    }

    pub fn release(&mut self) {
        self.held_page = None;
    }

    /// Looks up the block of the step that ends before the entry `step_end`.
    #[inline(never)]
    pub fn is_all_visible(&mut self, buffers: &mut BufferManager, block: Block, step_end: u64) -> Result<bool, Halt> {
        let page = block / HEAP_BLOCKS_PER_MAP_PAGE;
        if step_end > self.looked_up_until {
            self.looked_up_until = step_end;
            if self.held_page.replace(page) != Some(page) {
                buffers.visit(Relation::Map, page)?;
            }
        }
        Ok(self.all_visible.contains(block))
    }
}
