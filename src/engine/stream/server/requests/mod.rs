//! Passes each request of a server's stream on to the scan or the buffer manager. `checks` has what must hold.

mod checks;

use super::ledger::Ledger;
use crate::base::error::Error;
use crate::base::limits;
use crate::base::units::{Block, Nanos};
use crate::engine::backend::Halt;
use crate::engine::buffer_manager::{ReadFlags, ReadKind, ReadMode};
use crate::engine::observe::{CodeFault, Observation, Timeout};
use crate::engine::stream::{Context, Next, Source, Stop, StreamOptions, held_back_by};
use crate::native::CodeAddress;
use crate::native::calls::{
    BufferNumber, Calls, Escape, INVALID_BUFFER, Manner, NextBlock, OperationId, Progress, ReadRequest, StartedRead,
};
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

    fn fault(&self, what: &str) -> Error {
        let error = Error::new(format!("the read stream of {} {what}", self.code.build.folder().display()));
        error.with_fact(CodeFault { stack: self.interrupted.into_iter().chain(self.place).collect() })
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
