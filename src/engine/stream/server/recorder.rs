//! Logs each request of a server's stream as C would write it, and passes it on.

use super::requests::Requests;
use crate::base::units::{Block, Nanos};
use crate::engine::observe::{CallLog, Crossing, CrossingKind};
use crate::engine::stream::Source;
use crate::native::calls::{
    BufferNumber, Calls, Escape, INVALID_BUFFER, Manner, NextBlock, OperationId, Progress, ReadRequest, StartedRead,
};

/// Of a read's buffers.
const LISTED: usize = 8;

pub struct Recorder<'a, 'r, 'c, 'y, S>(pub &'a mut Requests<'r, 'c, 'y, S>);

impl<S: Source> Recorder<'_, '_, '_, '_, S> {
    fn log(&mut self) -> &mut CallLog {
        self.0.cx.call_log().expect("a recorder is used only with a log")
    }

    pub fn note(&mut self, kind: CrossingKind, text: String) {
        let (at, site) = (self.0.cx.now(), self.0.place);
        self.log().add(Crossing { at, kind, site, text, result: None });
    }

    fn request(&mut self, text: impl Into<String>) -> &mut dyn Calls {
        self.note(CrossingKind::Request, text.into());
        self.0
    }

    fn answer<T: ToString>(&mut self, result: T) -> T {
        self.log().answer(result.to_string());
        result
    }

    fn read_in(&self, operation: OperationId) -> String {
        let read = self.0.ledger.open_read(operation);
        read.map_or("no open read".into(), |read| format!("blocknum {}, nblocks {}", read.first, read.blocks))
    }
}

/// The empty places at the end are left out.
fn listed(buffers: &[BufferNumber]) -> String {
    let filled = buffers.iter().rposition(|buffer| *buffer != INVALID_BUFFER).map_or(0, |last| last + 1);
    let mut numbers: Vec<String> = buffers[..filled.min(LISTED)].iter().map(BufferNumber::to_string).collect();
    numbers.extend((filled > LISTED).then(|| format!("and {} more", filled - LISTED)));
    format!("buffers [{}]", numbers.join(", "))
}

impl<S: Source> Calls for Recorder<'_, '_, '_, '_, S> {
    fn arrive(&mut self, progress: Progress) {
        self.0.arrive(progress);
    }

    fn next_block(&mut self) -> Result<NextBlock, Escape> {
        let next = self.request("callback()").next_block()?;
        self.answer(match next {
            NextBlock::Block(block) => format!("block {block}"),
            NextBlock::End => "InvalidBlockNumber".into(),
            NextBlock::Pause => "read_stream_pause()".into(),
        });
        Ok(next)
    }

    fn start_read(&mut self, request: ReadRequest) -> Result<Option<StartedRead>, Escape> {
        let ReadRequest { first, buffers, .. } = request;
        let flags = [(request.issues_advice, ", ISSUE_ADVICE"), (request.is_synchronous, ", SYNCHRONOUSLY")];
        let flags: String = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).collect();
        let call = match request.is_single {
            true => format!("StartReadBuffer(blocknum {first}{flags})"),
            false => {
                format!("StartReadBuffers({}, blocknum {first}, nblocks {}{flags})", listed(buffers), buffers.len())
            }
        };
        let read = self.request(call).start_read(ReadRequest { buffers, ..request })?;
        self.answer(format!("{}, nblocks {}, {}", read.is_some(), read.map_or(1, |read| read.blocks), listed(buffers)));
        Ok(read)
    }

    fn wait_read(&mut self, operation: OperationId) -> Result<bool, Escape> {
        let waited = self.request(format!("WaitReadBuffers({})", self.read_in(operation))).wait_read(operation)?;
        Ok(self.answer(waited))
    }

    fn abandon_read(&mut self, operation: OperationId) -> Result<(), Escape> {
        self.request(format!("AbandonReadBuffers({})", self.read_in(operation))).abandon_read(operation)
    }

    fn has_read_ended(&mut self, operation: OperationId) -> Result<bool, Escape> {
        let call = format!("pgaio_wref_check_done({})", self.read_in(operation));
        let has_ended = self.request(call).has_read_ended(operation)?;
        Ok(self.answer(has_ended))
    }

    fn release_buffer(&mut self, buffer: BufferNumber) -> Result<(), Escape> {
        self.request(format!("ReleaseBuffer({buffer})")).release_buffer(buffer)
    }

    /// Assertions make so many of these that they would hide the others.
    fn block_of(&mut self, buffer: BufferNumber) -> Result<Block, Escape> {
        self.0.block_of(buffer).inspect_err(|_| _ = self.request(format!("BufferGetBlockNumber({buffer})")))
    }

    fn additional_pin_limit(&mut self, is_local: bool) -> u32 {
        let call = if is_local { "GetAdditionalLocalPinLimit()" } else { "GetAdditionalPinLimit()" };
        let limit = self.request(call).additional_pin_limit(is_local);
        self.answer(limit)
    }

    fn set_batch_mode(&mut self, is_on: bool) -> Result<(), Escape> {
        self.request(if is_on { "pgaio_enter_batchmode()" } else { "pgaio_exit_batchmode()" }).set_batch_mode(is_on)
    }

    fn submit_staged(&mut self) -> Result<(), Escape> {
        self.request("pgaio_submit_staged()").submit_staged()
    }

    fn read_clock(&mut self) -> Nanos {
        let now = self.request("clock_gettime()").read_clock();
        self.answer(now)
    }

    fn say(&mut self, manner: Manner, text: &str) {
        self.note(CrossingKind::Message, manner.labelled(text));
    }

    fn fail(&mut self, what: &str) -> Escape {
        self.0.fail(what)
    }

    fn time_out(&mut self) -> Escape {
        self.0.time_out()
    }
}
