//! How a bitmap scan prefetched before version 18: it told the kernel of pages ahead, and read each one by itself.

use crate::base::units::Block;
use crate::engine::backend::{Backend, Halt};
use crate::engine::executor::team::Team;
use crate::engine::stream::ScanDescriptor;

/// The server's `prefetch_target`. It is `None` before the first page.
#[derive(Default)]
pub struct BitmapAdvice {
    target: Option<u64>,
}

impl BitmapAdvice {
    /// `BitmapAdjustPrefetchTarget` and `BitmapPrefetch`, for a page that the scan has just read.
    pub fn after_page(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        team: &Team,
        rows: u64,
    ) -> Result<(), Halt> {
        let most = u64::from(backend.postgres.effective_io_concurrency);
        let for_page = match self.target {
            None => 0,
            Some(target) if target >= most / 2 => most,
            Some(target) => (2 * target).max(1),
        };
        // It also grows by one whenever the consumer comes back for another row.
        let target = most.min(for_page + rows.min(team.rows_wanted.get().saturating_sub(1)));
        self.target = Some(target);
        let next = team.cursor.get().unwrap_or(0);
        while let Some(block) = next_to_advise(team, next, next + target) {
            scan.buffer_manager(backend).prefetch_buffer(block)?;
        }
        Ok(())
    }
}

/// Takes the first of the bitmap's pages in `first..end` that no process has advised on.
fn next_to_advise(team: &Team, first: u64, end: u64) -> Option<Block> {
    let position = team.prefetched_until.get().max(first);
    if position >= end {
        return None;
    }
    let page = team.bitmap.borrow().page(position)?;
    team.prefetched_until.set(position + 1);
    Some(page.block)
}
