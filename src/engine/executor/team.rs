//! The processes that run one scan, and what they share. A serial scan is a team of one.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use super::bitmap::Bitmap;
use crate::base::units::Block;
use crate::engine::backend::{Backend, Halt};
use crate::engine::clock::Wait;
use crate::engine::world::BackendId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Leader,
    Worker,
}

#[derive(Default)]
pub struct Team {
    workers: u32,
    /// The scans and rescans that the leader has launched, and the workers that have not finished the latest.
    pub launches: Cell<u64>,
    pub workers_running: Cell<u32>,
    /// The index entries that match the scan's keys.
    key_range: Cell<(u64, u64)>,
    /// Rows until the consumer stops, or restores its mark.
    pub rows_wanted: Cell<u64>,
    /// A process is reading a leaf or building the bitmap, and any other that needs the index sleeps.
    is_seized: Cell<bool>,
    /// The next batch, page of the bitmap, or position of a sequential scan. `None` until the scan has begun.
    pub cursor: Cell<Option<u64>>,
    /// Leaves before this batch have been read ahead.
    pub leaves_prefetched_until: Cell<u64>,
    /// Pages of the bitmap before this one have been advised on.
    pub prefetched_until: Cell<u64>,
    pub bitmap: RefCell<Bitmap>,
    /// Where a sequential scan began.
    pub first_block: Cell<Block>,
    sleepers: RefCell<Vec<BackendId>>,
}

impl Team {
    pub fn new(workers: u32) -> Self {
        Self { workers, ..Self::default() }
    }

    pub fn is_parallel(&self) -> bool {
        self.workers > 0
    }

    pub fn key_range(&self) -> Range<u64> {
        let (first, end) = self.key_range.get();
        first..end
    }

    pub fn launch(&self, key_range: Range<u64>, rows_wanted: u64) {
        self.launches.update(|launches| launches + 1);
        self.workers_running.set(self.workers);
        self.key_range.set((key_range.start, key_range.end));
        self.rows_wanted.set(rows_wanted);
        self.cursor.set(None);
        self.leaves_prefetched_until.set(0);
        self.prefetched_until.set(0);
    }

    /// Sleeps until `is_ready`, which it checks again at each [`Self::wake`].
    pub fn wait(&self, backend: &mut Backend, cause: Wait, is_ready: impl Fn() -> bool) -> Result<(), Halt> {
        if !self.is_parallel() {
            return Ok(());
        }
        let mut world = backend.process.catch_up()?;
        while !is_ready() {
            self.sleepers.borrow_mut().push(world.id());
            world.sleep(|_| cause)?;
        }
        Ok(())
    }

    pub fn wake(&self, backend: &mut Backend) {
        for sleeper in self.sleepers.borrow_mut().drain(..) {
            backend.process.wake(sleeper, backend.cpu.backend_wakeup);
        }
    }

    pub fn seize(&self, backend: &mut Backend) -> Result<(), Halt> {
        self.wait(backend, Wait::Team, || !self.is_seized.get())?;
        self.is_seized.set(true);
        Ok(())
    }

    pub fn release(&self, backend: &mut Backend) -> Result<(), Halt> {
        if self.is_parallel() {
            backend.process.catch_up()?;
        }
        self.is_seized.set(false);
        self.wake(backend);
        Ok(())
    }
}
