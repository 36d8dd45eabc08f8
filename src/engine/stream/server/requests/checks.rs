//! What must hold of the buffers and the reads that a server's stream has, since its code may be wrong.

use super::Requests;
use crate::base::format::plural;
use crate::base::units::Block;
use crate::engine::buffer_manager::ReadOperation;
use crate::engine::observe::Observation;
use crate::engine::stream::Source;
use crate::engine::world::buffers::Buffer;
use crate::native::NeedsWholeServer;
use crate::native::calls::{BufferNumber, Calls, Escape, INVALID_BUFFER, OperationId, ReadRequest};

impl<S: Source> Requests<'_, '_, '_, S> {
    /// Takes over the buffer that the stream has returned to the scan.
    pub fn deliver(&mut self, number: BufferNumber) -> Result<Buffer, Escape> {
        if number == INVALID_BUFFER {
            return Err(self.fail("ended before the scan had all its blocks"));
        }
        let buffer =
            self.ledger.remove_pin(number).ok_or_else(|| self.fail("returned a buffer that it had not pinned"))?;
        let block = self.cx.buffer_manager().block_of(buffer);
        match self.ledger.take_due() {
            Some(due) if due == block => {}
            Some(due) => return Err(self.out_of_order(block, due)),
            None => return Err(self.fail(&format!("returned block {block}, which the scan had not asked for"))),
        }
        if !self.cx.buffer_manager().is_valid(buffer) {
            return Err(self.fail(&format!("returned block {block} before its read had ended")));
        }
        if let Some(limit) = self.options.strategy_pins.filter(|limit| self.ledger.buffers_held() > *limit as usize) {
            let held = self.ledger.buffers_held();
            return Err(self.fail(&format!("held {held} pins, where GetAccessStrategyPinLimit allows {limit}")));
        }
        self.charge_for_block(self.took_fast_path);
        self.count(Observation::Delivered { queued: self.queued_at_delivery.unwrap_or(1) });
        Ok(buffer)
    }

    /// Our scans need their blocks in order. Of the server's, an index scan does too, and the others may not.
    fn out_of_order(&mut self, block: Block, due: Block) -> Escape {
        let what = format!("returned block {block} where block {due} was due");
        let is_surely_wrong = self.cx.is_index_scan() && self.code.build.has_index_prefetching;
        if is_surely_wrong || !self.ledger.was_given(block) {
            return self.fail(&what);
        }
        let hint = "if it changes the order on purpose, only its whole server can run it; install that, and name its bin folder";
        self.cx.halt(self.fault(&what).note(hint).with_fact(NeedsWholeServer)).into()
    }

    /// A stream may always take the one pin that it needs to go on. Beyond its limit, a server runs out of local buffers.
    pub(super) fn check_local_pins(&mut self, taken: u32, allowed: u32) -> Result<(), Escape> {
        // The buffer that it is about to return is still in the ledger's queue.
        let needed = u32::from(self.ledger.state.pinned_buffers <= 1);
        if self.options.local_pins.is_some() && taken > allowed.max(needed) {
            let pins = plural(taken.into(), "more pin");
            return Err(self.fail(&format!(
                "took {pins} on a temporary table, where GetAdditionalLocalPinLimit allows {allowed}"
            )));
        }
        Ok(())
    }

    /// Only a stream that keeps statistics shows its `capacity`.
    pub fn check_capacity(&mut self, capacity: Option<u64>) -> Result<(), Escape> {
        match capacity.zip(self.options.local_pins).filter(|(capacity, limit)| *capacity > u64::from(*limit)) {
            Some((capacity, limit)) => Err(self.fail(&format!(
                "was set up for {capacity} pins on a temporary table, where GetLocalPinLimit allows {limit}"
            ))),
            None => Ok(()),
        }
    }

    pub fn check_has_ended(&mut self, returned: BufferNumber) -> Result<(), Escape> {
        if returned == INVALID_BUFFER { Ok(()) } else { Err(self.fail("returned a buffer after its last block")) }
    }

    pub fn check_nothing_is_held(&mut self) -> Result<(), Escape> {
        let buffers = self.cx.buffer_manager();
        let leaked: u32 = self.ledger.pins().map(|(_, pins)| pins).sum();
        if let Some(lowest) = self.ledger.pins().map(|(buffer, _)| buffers.block_of(buffer)).min() {
            let others = if leaked > 1 { format!(", and {} more", leaked - 1) } else { String::new() };
            return Err(self.fail(&format!("leaked a pin on block {lowest}{others}, when it was reset or ended")));
        }
        match self.ledger.oldest_open().map(|read| read.first) {
            Some(block) => Err(self.fail(&format!("neither waited for its read of block {block} nor abandoned it"))),
            None => Ok(()),
        }
    }

    /// The pins at the front of a request's buffers.
    pub(super) fn forwarded_pins(&mut self, request: &ReadRequest, pins: &mut Vec<Buffer>) -> Result<(), Escape> {
        let given = request.buffers.iter().take_while(|number| **number != INVALID_BUFFER);
        for (number, block) in given.zip(request.first..) {
            let buffer =
                self.ledger.pinned(*number).filter(|buffer| self.cx.buffer_manager().block_of(*buffer) == block);
            pins.push(buffer.ok_or_else(|| self.stale_buffer(block))?);
        }
        Ok(())
    }

    pub(super) fn stale_buffer(&mut self, block: Block) -> Escape {
        self.fail(&format!("forwarded a stale buffer to StartReadBuffers, in the place of block {block}"))
    }

    pub(super) fn close(&mut self, id: OperationId, verb: &str) -> Result<ReadOperation, Escape> {
        let read = self.ledger.close(id).ok_or_else(|| self.fail(&format!("{verb} a read that is not open")))?;
        // The server would crash, or read into another block's buffer.
        let buffers = self.cx.buffer_manager();
        let is_pinned = |block: Block| {
            buffers
                .busy_buffer(block)
                .is_some_and(|buffer| self.ledger.pinned(buffer.number() as BufferNumber).is_some())
        };
        if !(read.first..read.first + read.blocks).all(is_pinned) {
            return Err(self.fail(&format!("{verb} its read of block {} after giving up its buffer", read.first)));
        }
        Ok(read)
    }
}
