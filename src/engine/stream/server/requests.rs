//! Checks each request of a server's stream, and passes it on to the scan or the buffer manager.

use super::ledger::Ledger;
use crate::base::error::Error;
use crate::base::format::plural;
use crate::base::limits;
use crate::base::units::{Block, Nanos};
use crate::engine::backend::Halt;
use crate::engine::buffer_manager::{ReadFlags, ReadKind, ReadMode, ReadOperation};
use crate::engine::observe::{CodeFault, Observation, Timeout};
use crate::engine::stream::{Context, Next, Source, Stop, StreamOptions, held_back_by};
use crate::engine::world::buffers::Buffer;
use crate::native::calls::{
    BufferNumber, Calls, Escape, INVALID_BUFFER, Manner, NextBlock, OperationId, Progress, ReadRequest, StartedRead,
};
use crate::native::{CodeAddress, NeedsWholeServer};
use crate::policy::view::Host;
use crate::policy::{InFlight, ServerCode};

/// What the scan has called the stream for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Beginning,
    Running,
    /// The scan has had all its blocks, and asks for another.
    Exhausted,
    /// A reset, or the end.
    Emptying,
}

/// The requests during one call of the stream.
pub struct Requests<'r, 'c, 'y, S> {
    pub cx: &'r mut Context<'c, 'y, S>,
    pub ledger: &'r mut Ledger,
    code: &'r ServerCode,
    options: &'r StreamOptions,
    phase: Phase,
    /// Where its code is, unless that has returned.
    pub place: Option<CodeAddress>,
    interrupted: Option<CodeAddress>,
    pub in_batch_mode: bool,
    took_fast_path: bool,
    /// The blocks queued before look-ahead prepared for the next call, once that is known.
    queued_at_delivery: Option<u32>,
}

impl From<Halt> for Escape {
    fn from(_: Halt) -> Self {
        Self
    }
}

impl<'r, 'c, 'y, S: Source> Requests<'r, 'c, 'y, S> {
    pub fn new(
        cx: &'r mut Context<'c, 'y, S>,
        ledger: &'r mut Ledger,
        code: &'r ServerCode,
        options: &'r StreamOptions,
        phase: Phase,
    ) -> Self {
        let queued_at_delivery = Some(ledger.state.pinned_buffers).filter(|queued| *queued > 0);
        Self {
            cx,
            ledger,
            code,
            options,
            phase,
            place: None,
            interrupted: None,
            in_batch_mode: false,
            took_fast_path: false,
            queued_at_delivery,
        }
    }

    /// A stream that keeps no statistics has them kept for it.
    fn count(&mut self, observation: Observation) {
        if !self.code.build.has_statistics || self.options.lacks_statistics {
            self.cx.note(observation);
        }
    }

    /// A stream whose basic blocks are charged pays nothing further for each block of the table.
    fn charge_for_block(&self, on_fast_path: bool) {
        if !self.code.build.counts_blocks || self.cx.cpu().per_hundred_basic_blocks == Nanos::ZERO {
            self.cx.charge_for_block(on_fast_path);
        }
    }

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

    fn fault(&self, what: &str) -> Error {
        let error = Error::new(format!("the read stream of {} {what}", self.code.build.folder().display()));
        error.with_fact(CodeFault { stack: self.interrupted.into_iter().chain(self.place).collect() })
    }

    /// A stream may always take the one pin that it needs to go on. Beyond its limit, a server runs out of local buffers.
    fn check_local_pins(&mut self, taken: u32, allowed: u32) -> Result<(), Escape> {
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
    fn forwarded_pins(&mut self, request: &ReadRequest, pins: &mut Vec<Buffer>) -> Result<(), Escape> {
        let given = request.buffers.iter().take_while(|number| **number != INVALID_BUFFER);
        for (number, block) in given.zip(request.first..) {
            let buffer =
                self.ledger.pinned(*number).filter(|buffer| self.cx.buffer_manager().block_of(*buffer) == block);
            pins.push(buffer.ok_or_else(|| self.stale_buffer(block))?);
        }
        Ok(())
    }

    fn stale_buffer(&mut self, block: Block) -> Escape {
        self.fail(&format!("forwarded a stale buffer to StartReadBuffers, in the place of block {block}"))
    }

    fn close(&mut self, id: OperationId, verb: &str) -> Result<ReadOperation, Escape> {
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

impl<S: Source> Calls for Requests<'_, '_, '_, S> {
    #[inline]
    fn arrive(&mut self, Progress { place, interrupted, basic_blocks }: Progress) {
        (self.place, self.interrupted) = (place, interrupted);
        if basic_blocks > 0 {
            self.cx.charge(|cpu| self.ledger.basic_blocks.time_for(basic_blocks, cpu.per_hundred_basic_blocks));
        }
    }

    fn next_block(&mut self) -> Result<NextBlock, Escape> {
        match self.phase {
            Phase::Running => {}
            Phase::Beginning => return Err(self.fail("asked for a block while it was being created")),
            Phase::Exhausted => return Ok(NextBlock::End),
            Phase::Emptying => return Err(self.fail("asked for a block while it was being reset or ended")),
        }
        Ok(match self.cx.next_block(&self.ledger.state)? {
            Next::Block(block) => {
                self.ledger.give(block);
                NextBlock::Block(block)
            }
            Next::Stop(stop) => {
                self.ledger.set_stop(Some(stop));
                if matches!(stop, Stop::Pause | Stop::Yield) { NextBlock::Pause } else { NextBlock::End }
            }
        })
    }

    fn start_read(&mut self, request: ReadRequest) -> Result<Option<StartedRead>, Escape> {
        let (first, wanted) = (request.first, request.buffers.len() as u32);
        if u64::from(first) + u64::from(wanted) > self.cx.buffer_manager().heap_blocks() {
            return Err(self.fail(&format!("tried to read past the end of the table, from block {first}")));
        }
        if self.ledger.open_read(request.operation).is_some() {
            return Err(self.fail("started a read in a ReadBuffersOperation whose last read is still open"));
        }
        let mut pins = std::mem::take(&mut self.ledger.forwarded);
        pins.clear();
        self.forwarded_pins(&request, &mut pins)?;
        let allowed_local_pins = self.additional_pin_limit(true);
        let (already_pinned, rules) = (pins.len(), self.cx.rules());
        let mut flags =
            ServerFlags { request: &request, in_flight: rules.in_flight, offloads: rules.offload_large_reads };
        let read = self.cx.buffer_manager().start_read_buffers(&mut pins, first, wanted, &mut flags)?;
        for (offset, buffer) in pins.iter().enumerate().skip(already_pinned) {
            if std::mem::replace(&mut request.buffers[offset], self.ledger.add_pin(*buffer)) != INVALID_BUFFER {
                return Err(self.stale_buffer(first + offset as u32));
            }
        }
        self.check_local_pins((pins.len() - already_pinned) as u32, allowed_local_pins)?;
        let blocks = read.map_or(1, |read| read.blocks);
        pins.drain(..blocks as usize);
        self.ledger.forwarded = pins;
        self.ledger.set_queued(self.ledger.state.pinned_buffers + blocks);
        self.took_fast_path |= request.is_single;
        if let Some(read) = read {
            self.ledger.open(request.operation, read);
            self.count(Observation::ReadOpened { blocks, open: self.ledger.state.ios_in_progress });
        }
        Ok(read.map(|read| StartedRead { blocks: read.blocks, is_attached: read.kind == ReadKind::Attached }))
    }

    fn wait_read(&mut self, operation: OperationId) -> Result<bool, Escape> {
        self.queued_at_delivery.get_or_insert(self.ledger.state.pinned_buffers);
        let limit = held_back_by(&self.ledger.state, self.ledger.stop);
        let read = self.close(operation, "waited for")?;
        let waited = self.cx.buffer_manager().wait_read_buffers(&read, || limit)?;
        self.count(Observation::ReadReached { waited });
        // A read that the backend performed as it started is over, so the server finds nothing to wait for.
        Ok(waited && !matches!(read.kind, ReadKind::Performed(_)))
    }

    fn abandon_read(&mut self, operation: OperationId) -> Result<(), Escape> {
        let read = self.close(operation, "abandoned")?;
        self.cx.buffer_manager().abandon_read_buffers(&read);
        self.count(Observation::ReadReached { waited: read.is_synchronous() });
        Ok(())
    }

    /// The handle of a read that has been waited for is in other use, which the server takes for an end.
    fn has_read_ended(&mut self, operation: OperationId) -> Result<bool, Escape> {
        let read = self.ledger.open_read(operation);
        Ok(read.map_or(Ok(true), |read| self.cx.buffer_manager().has_read_ended(&read))?)
    }

    fn release_buffer(&mut self, number: BufferNumber) -> Result<(), Escape> {
        let buffer =
            self.ledger.remove_pin(number).ok_or_else(|| self.fail("released a buffer that it had not pinned"))?;
        // A reset hands each queued block to itself, which costs as much as handing it to the scan.
        if self.phase == Phase::Emptying {
            self.ledger.take_due();
            self.charge_for_block(false);
            let queued = self.queued_at_delivery.replace(self.ledger.state.pinned_buffers).unwrap_or(1);
            self.count(Observation::Delivered { queued });
        }
        self.cx.buffer_manager().release_buffer(buffer);
        Ok(())
    }

    fn block_of(&mut self, number: BufferNumber) -> Result<Block, Escape> {
        let buffer =
            self.ledger.pinned(number).ok_or_else(|| self.fail("looked at a buffer that it had not pinned"))?;
        Ok(self.cx.buffer_manager().block_of(buffer))
    }

    fn additional_pin_limit(&mut self, is_local: bool) -> u32 {
        let buffers = self.cx.buffer_manager();
        match is_local {
            true => self.options.local_pins.unwrap_or(0).saturating_sub(buffers.pins_held()),
            false => buffers.additional_pin_limit(self.options.pin_limit),
        }
    }

    fn set_batch_mode(&mut self, is_on: bool) -> Result<(), Escape> {
        match (std::mem::replace(&mut self.in_batch_mode, is_on), is_on) {
            (false, true) => self.cx.buffer_manager().enter_batch_mode(),
            (true, false) => self.cx.buffer_manager().exit_batch_mode()?,
            (true, true) => return Err(self.fail("entered batch mode twice")),
            (false, false) => return Err(self.fail("left batch mode without having entered it")),
        }
        Ok(())
    }

    fn submit_staged(&mut self) -> Result<(), Escape> {
        Ok(self.cx.buffer_manager().submit_staged()?)
    }

    fn say(&mut self, manner: Manner, text: &str) {
        if manner != Manner::Debugs {
            self.code.build.note_message(self.place, manner.labelled(text));
        }
    }

    fn read_clock(&mut self) -> Nanos {
        Nanos(self.cx.ask(&self.ledger.state, |_, view| view.now()).as_nanos() as u64)
    }

    fn fail(&mut self, what: &str) -> Escape {
        self.cx.halt(self.fault(what)).into()
    }

    fn time_out(&mut self) -> Escape {
        let what = format!("made no request for {} s; is it blocked, or in an endless loop?", limits::STREAM_SECONDS);
        self.cx.halt(self.fault(&what).with_fact(Timeout)).into()
    }
}

struct ServerFlags<'a> {
    request: &'a ReadRequest<'a>,
    in_flight: InFlight,
    offloads: bool,
}

impl ReadFlags for ServerFlags<'_> {
    fn mode(&mut self, _: &dyn Host) -> ReadMode {
        if self.request.is_synchronous { ReadMode::Synchronous } else { ReadMode::Asynchronous }
    }

    fn in_flight(&mut self, _: &dyn Host) -> InFlight {
        self.in_flight
    }

    fn issues_advice(&self) -> bool {
        self.request.issues_advice
    }

    fn offloads_large_reads(&self) -> bool {
        self.offloads
    }
}
