//! What passes between the engine and a server's stream. `stand_in/engine.c` declares the C types in the same order.

use super::CodeAddress;
use crate::base::units::{Block, Nanos};

/// A buffer as the server numbers it, from 1.
pub type BufferNumber = i32;
pub const INVALID_BUFFER: BufferNumber = 0;

/// A `ReadBuffersOperation`, known by its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OperationId(pub usize);

/// The stream's code must be left at once. Whoever answers this has noted why.
pub struct Escape;

pub enum NextBlock {
    Block(Block),
    End,
    Pause,
}

#[derive(Clone, Copy)]
pub struct StartedRead {
    pub blocks: u32,
    /// It only joins a read that was already running.
    pub is_attached: bool,
}

pub struct ReadRequest<'a> {
    pub operation: OperationId,
    /// A place for each block that is wanted. Forwarded pins are in it already.
    pub buffers: &'a mut [BufferNumber],
    pub first: Block,
    /// It came through `StartReadBuffer`, which only the fast path calls.
    pub is_single: bool,
    pub issues_advice: bool,
    pub is_synchronous: bool,
}

/// How far the stream's code has come since its last request.
#[derive(Clone, Copy)]
pub struct Progress {
    /// Where it has called the stand-in. There is none if it has returned.
    pub place: Option<CodeAddress>,
    /// Where a signal has stopped it, which may be within the stand-in.
    pub interrupted: Option<CodeAddress>,
    pub basic_blocks: u64,
}

/// The kind of a message below ERROR.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "only the C makes them")]
pub enum Manner {
    Debugs,
    Logs,
    Warns,
    Prints,
}

impl Manner {
    pub fn labelled(self, text: &str) -> String {
        match self {
            Self::Debugs => format!("DEBUG: {text}"),
            Self::Logs => format!("LOG: {text}"),
            Self::Warns => format!("WARNING: {text}"),
            Self::Prints => text.into(),
        }
    }
}

/// All that a server's stream can ask of the engine.
pub trait Calls {
    /// It comes before each request, and when the code has returned or crashed.
    fn arrive(&mut self, progress: Progress);
    fn next_block(&mut self) -> Result<NextBlock, Escape>;

    /// Returns `None` for a hit.
    fn start_read(&mut self, request: ReadRequest) -> Result<Option<StartedRead>, Escape>;

    /// Answers whether the backend had to wait.
    fn wait_read(&mut self, operation: OperationId) -> Result<bool, Escape>;

    fn abandon_read(&mut self, operation: OperationId) -> Result<(), Escape>;

    fn has_read_ended(&mut self, operation: OperationId) -> Result<bool, Escape>;

    fn release_buffer(&mut self, buffer: BufferNumber) -> Result<(), Escape>;

    fn block_of(&mut self, buffer: BufferNumber) -> Result<Block, Escape>;

    fn additional_pin_limit(&mut self, is_local: bool) -> u32;

    fn set_batch_mode(&mut self, is_on: bool) -> Result<(), Escape>;

    fn submit_staged(&mut self) -> Result<(), Escape>;

    fn read_clock(&mut self) -> Nanos;

    fn say(&mut self, manner: Manner, text: &str);

    /// The stream has done `what`, such as "crashed", and the run must end.
    fn fail(&mut self, what: &str) -> Escape;

    /// It has made no request for too long, and the run must end.
    fn time_out(&mut self) -> Escape;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct StreamSettings {
    pub effective_io_concurrency: u32,
    pub io_combine_limit: u32,
    pub io_max_concurrency: u32,
    pub min_workers: u32,
    pub max_workers: u32,
    pub shared_buffers: u32,
    pub max_connections: u32,
    pub pin_limit: u32,
    /// 0 without a strategy.
    pub strategy_pin_limit: u32,
    /// 0 for a permanent table.
    pub local_pin_limit: u32,
    pub uses_sync: bool,
    pub uses_io_uring: bool,
    pub direct_io: bool,
    pub batch_mode: bool,
    pub is_sequential: bool,
    pub has_per_buffer_data: bool,
    pub is_for_maintenance: bool,
    pub is_full: bool,
    pub is_of_catalog: bool,
    pub lacks_relation: bool,
    pub keeps_statistics: bool,
}

/// The server's `IOStats`.
#[repr(C)]
#[derive(Default)]
pub struct Statistics {
    pub deliveries: u64,
    pub pinned_sum: u64,
    pub most_pinned: u64,
    pub capacity: u64,
    pub waits: u64,
    pub reads: u64,
    pub read_blocks: u64,
    pub open_reads_sum: u64,
}
