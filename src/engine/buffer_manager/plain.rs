//! The accesses that a scan makes outside its stream.

use super::BufferManager;
use crate::base::units::{Block, Relation};
use crate::engine::backend::Halt;
use crate::engine::clock::Work;
use crate::engine::config::IoMethod;
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status, Tag};

impl BufferManager<'_, '_> {
    /// `ReadBuffer`: pins one page. Also answers whether the backend had to read it.
    pub fn read_buffer(&mut self, relation: Relation, block: Block) -> Result<(Buffer, bool), Halt> {
        let buffer = self.pin(relation, block)?;
        match self.status(buffer) {
            Status::Valid => {}
            Status::Reading(_) => self.wait_for_other_read(buffer, relation)?,
            Status::Invalid => {
                self.read_at_once(self.extent(relation, block, 1), &[buffer])?;
                if let Some(log) = &mut self.table.access_log {
                    log.note_miss(relation, block);
                }
                return Ok((buffer, true));
            }
        }
        self.note(Observation::Hit(relation));
        Ok((buffer, false))
    }

    /// Visits a page of the index or the visibility map.
    pub fn visit(&mut self, relation: Relation, block: Block) -> Result<(), Halt> {
        let (buffer, _) = self.read_buffer(relation, block)?;
        self.release_buffer(buffer);
        Ok(())
    }

    /// `PrefetchBuffer`: advice on a heap page that is not in shared buffers.
    pub fn prefetch_buffer(&mut self, block: Block) -> Result<(), Halt> {
        self.backend.work(Work::Prefetch, self.backend.cpu.peek);
        let world = self.backend.process.catch_up()?;
        if world.buffers.holds(Tag::new(self.table.id, Relation::Heap, block)) {
            return Ok(());
        }
        self.advise(self.extent(Relation::Heap, block, 1))
    }

    /// Starts to read an index page that the scan will want later, and keeps no pin on it.
    pub fn prefetch_index_page(&mut self, block: Block, offloads_large_reads: bool) -> Result<(), Halt> {
        let extent = self.extent(Relation::Index, block, 1);
        if self.backend.lacks_handle() {
            self.wait_for_handle()?;
        }
        let buffer = self.pin(Relation::Index, block)?;
        match (self.status(buffer), self.backend.postgres.io_method) {
            (Status::Invalid, IoMethod::Sync) if !self.backend.postgres.direct_io => self.advise(extent)?,
            (Status::Invalid, IoMethod::Worker | IoMethod::IoUring) => {
                self.stage(extent, &[buffer], offloads_large_reads);
                self.submit_staged()?;
            }
            _ => {}
        }
        self.release_buffer(buffer);
        Ok(())
    }

    /// The scan uses a heap page that it has pinned, so reading it was no waste.
    #[inline]
    pub fn use_page(&mut self, buffer: Buffer, block: Block) {
        let buffers = self.backend.process.buffers();
        assert!(buffers.block_of(buffer) == block, "the stream is out of step with the scan");
        buffers.note_use(buffer);
    }
}
