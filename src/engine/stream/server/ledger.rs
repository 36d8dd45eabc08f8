//! What a server's stream holds, as far as its requests show.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::base::units::Block;
use crate::engine::buffer_manager::ReadOperation;
use crate::engine::clock::BlockMeter;
use crate::engine::stream::Stop;
use crate::engine::world::buffers::Buffer;
use crate::native::calls::{BufferNumber, OperationId};
use crate::policy::view::StreamState;

pub struct Ledger {
    /// For the scan's rules and the observers. `pending` includes a block that has been put back, and `distance` means
    /// nothing.
    pub state: StreamState,
    pub stop: Option<Stop>,
    pub basic_blocks: BlockMeter,
    /// The blocks that the scan has given it and not got back.
    given: VecDeque<Block>,
    last_given: Option<Block>,
    /// The buffers that it has pinned, each with the number of its pins.
    pins: FxHashMap<BufferNumber, (Buffer, u32)>,
    /// The pins that its latest read did not take.
    pub forwarded: Vec<Buffer>,
    open: VecDeque<(OperationId, ReadOperation)>,
}

impl Ledger {
    pub fn new(state: StreamState) -> Self {
        let (basic_blocks, given, pins, open) = Default::default();
        Self { state, stop: None, basic_blocks, given, last_given: None, pins, forwarded: Vec::new(), open }
    }

    /// It has been reset, and holds nothing.
    pub fn restart(&mut self) {
        self.set_stop(None);
        self.given.clear();
        self.last_given = None;
        self.forwarded.clear();
        self.state.delivered = 0;
        self.state.sequential = false;
        self.set_queued(0);
    }

    pub fn set_stop(&mut self, stop: Option<Stop>) {
        self.stop = stop;
        self.state.stopped = stop.is_some();
    }

    pub fn set_queued(&mut self, queued: u32) {
        self.state.pinned_buffers = queued;
        self.state.pending_read_nblocks = (self.given.len() as u32).saturating_sub(queued);
    }

    pub fn give(&mut self, block: Block) {
        self.state.sequential = self.last_given.replace(block).is_some_and(|last| last + 1 == block);
        self.given.push_back(block);
        self.set_queued(self.state.pinned_buffers);
    }

    pub fn owes_nothing(&self) -> bool {
        self.given.is_empty()
    }

    pub fn was_given(&self, block: Block) -> bool {
        self.given.contains(&block)
    }

    /// The block that the scan must get next.
    pub fn take_due(&mut self) -> Option<Block> {
        let due = self.given.pop_front();
        self.state.delivered += 1;
        self.set_queued(self.state.pinned_buffers.saturating_sub(1));
        due
    }

    pub fn add_pin(&mut self, buffer: Buffer) -> BufferNumber {
        let number = buffer.number() as BufferNumber;
        self.pins.entry(number).or_insert((buffer, 0)).1 += 1;
        number
    }

    pub fn pinned(&self, number: BufferNumber) -> Option<Buffer> {
        self.pins.get(&number).map(|(buffer, _)| *buffer)
    }

    pub fn remove_pin(&mut self, number: BufferNumber) -> Option<Buffer> {
        let Entry::Occupied(mut entry) = self.pins.entry(number) else { return None };
        let (buffer, pins) = entry.get_mut();
        *pins -= 1;
        Some(if *pins == 0 { entry.remove().0 } else { *buffer })
    }

    pub fn pins(&self) -> impl Iterator<Item = (Buffer, u32)> {
        self.pins.values().copied()
    }

    /// The distinct buffers that it has pinned.
    pub fn buffers_held(&self) -> usize {
        self.pins.len()
    }

    pub fn open_read(&self, id: OperationId) -> Option<ReadOperation> {
        self.open.iter().find(|(open, _)| *open == id).map(|(_, operation)| *operation)
    }

    pub fn oldest_open(&self) -> Option<&ReadOperation> {
        self.open.front().map(|(_, operation)| operation)
    }

    pub fn open(&mut self, id: OperationId, operation: ReadOperation) {
        self.open.push_back((id, operation));
        self.state.ios_in_progress += 1;
    }

    pub fn close(&mut self, id: OperationId) -> Option<ReadOperation> {
        let index = self.open.iter().position(|(open, _)| *open == id)?;
        self.state.ios_in_progress -= 1;
        self.open.remove(index).map(|(_, operation)| operation)
    }
}
