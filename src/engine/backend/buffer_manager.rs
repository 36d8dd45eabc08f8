//! A backend's side of shared buffers: pins, plain reads, and waiting for a buffer that is being read.

use super::Backend;
use crate::base::error::Error;
use crate::base::units::{Block, Extent, Nanos, Relation};
use crate::engine::clock::{Bottleneck, Limit, Wait, Work};
use crate::engine::config::IoMethod;
use crate::engine::executor::Suspension;
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status, Tag};
use crate::policy::view::CHEAP_PINS;

impl Backend<'_> {
    pub(super) fn extent(&self, relation: Relation, first: Block, blocks: u32) -> Extent {
        Extent { table: self.table, relation, first, blocks }
    }

    pub(super) fn status(&self, buffer: Buffer) -> Status {
        self.world.borrow().buffers.status(buffer)
    }

    /// Distinct buffers that it has pinned.
    pub(super) fn pins_held(&self) -> u32 {
        self.world.borrow().buffers.use_by(self.id).pinned
    }

    /// Fails if the page needs a frame and every frame is pinned. The backend must have caught up.
    pub(super) fn try_pin(&mut self, relation: Relation, block: Block) -> Option<Buffer> {
        let buffers = &mut self.world().buffers;
        let held = buffers.use_by(self.id).pinned;
        let ring = self.buffer_ring.as_mut().filter(|_| relation == Relation::Heap);
        let buffer = buffers.pin(self.id, Tag::new(self.table, relation, block), ring)?;
        if held >= CHEAP_PINS {
            self.work(Work::Prefetch, self.cpu.extra_pin + Nanos(self.cpu.per_hundred_pins.0 * u64::from(held) / 100));
        }
        self.work(Work::Buffers, self.cpu.buffer_hit);
        Some(buffer)
    }

    pub(super) async fn pin(&mut self, relation: Relation, block: Block) -> Buffer {
        loop {
            self.catch_up().await;
            match self.try_pin(relation, block) {
                Some(buffer) => return buffer,
                None => Box::pin(self.wait_for_frame()).await,
            }
        }
    }

    /// Abandoned reads keep their buffers for a while. If no read is running, PostgreSQL would fail too.
    async fn wait_for_frame(&mut self) {
        self.submit_staged().await;
        self.catch_up().await;
        let running = self.world().any_read();
        match running {
            Some(read) => _ = self.wait_for_read(read, |_| Wait::Hidden).await,
            None if self.world().buffers.has_unpinned_frame() => {}
            None => {
                let cause = "no unpinned buffers available; raise `shared_buffers`, or run fewer backends";
                self.world().failure = Some(Error::new(cause));
                Suspension::unless(false).await;
            }
        }
    }

    pub fn unpin(&mut self, buffer: Buffer) {
        self.world().buffers.unpin(self.id, buffer);
    }

    /// Waits until nobody is reading the buffer. Answers whether it had to sleep.
    pub(super) async fn wait_for_buffer(&mut self, buffer: Buffer, cause: impl Fn(Option<Bottleneck>) -> Wait) -> bool {
        if !self.staged.is_empty() {
            Box::pin(self.submit_staged()).await;
        }
        self.catch_up().await;
        match self.status(buffer) {
            Status::Reading(read) => self.wait_for_read(read, cause).await,
            Status::Invalid | Status::Valid => false,
        }
    }

    /// `ReadBuffer`: pins one page outside any stream. Answers whether the backend had to read it.
    pub(super) async fn read_buffer(&mut self, relation: Relation, block: Block) -> (Buffer, bool) {
        let buffer = self.pin(relation, block).await;
        let status = self.status(buffer);
        if status == Status::Invalid {
            self.read_in_backend(self.extent(relation, block, 1)).await;
            if let Some(log) = &mut self.access_log {
                log.note_miss(relation, block);
            }
        } else {
            if status != Status::Valid {
                Box::pin(self.wait_for_other_read(buffer, relation)).await;
            }
            self.note(Observation::Hit(relation));
        }
        (buffer, status == Status::Invalid)
    }

    /// A plain access has found the page being read, by another backend or by a read that was abandoned.
    pub(super) async fn wait_for_other_read(&mut self, buffer: Buffer, relation: Relation) {
        let began = self.clock.now();
        if self.wait_for_buffer(buffer, |_| synchronous_wait(relation)).await && relation == Relation::Heap {
            self.note(Observation::Stall);
        }
        self.note(Observation::IoTime(self.clock.now() - began));
    }

    /// Visits a page of the index or the visibility map.
    pub(super) async fn visit(&mut self, relation: Relation, block: Block) {
        let (buffer, _) = self.read_buffer(relation, block).await;
        self.unpin(buffer);
    }

    /// Starts to read an index page that the scan will want later, and keeps no pin on it.
    pub(super) async fn prefetch_index_page(&mut self, block: Block, offloads_large_reads: bool) {
        let extent = self.extent(Relation::Index, block, 1);
        self.wait_for_handle().await;
        let buffer = self.pin(Relation::Index, block).await;
        match (self.status(buffer), self.postgres.io_method) {
            (Status::Invalid, IoMethod::Sync) if !self.postgres.direct_io => self.advise(extent).await,
            (Status::Invalid, IoMethod::Worker | IoMethod::IoUring) => {
                self.stage(extent, offloads_large_reads);
                self.submit_staged().await;
            }
            _ => {}
        }
        self.unpin(buffer);
    }
}

pub(super) fn synchronous_wait(relation: Relation) -> Wait {
    if relation == Relation::Heap { Wait::Heap(Limit::Synchronous) } else { Wait::Index }
}
