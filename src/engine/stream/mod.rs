//! The read stream: it turns block numbers from a source into pinned buffers, in order, and reads ahead.
//!
//! There are two. `own` is ours, which a policy drives. `server` runs the C of a PostgreSQL that the user has built.

mod context;
mod own;
mod server;

pub use context::{Context, Next, ScanDescriptor, Source, Stop};
pub use own::Stream;
pub use server::ServerStream;

use super::backend::Halt;
use super::clock::Limit;
use super::config::Postgres;
use super::world::buffers::Buffer;
use crate::policy::view::StreamState;

/// A stream as its scan calls it.
pub trait ReadStream {
    /// Its distance and its other private variables cannot be seen.
    const IS_OPAQUE: bool;

    fn state(&self) -> &StreamState;

    fn begin(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt>;

    /// The next pinned page, or `None` once the source has ended.
    fn next(&mut self, cx: &mut Context<impl Source>) -> Result<Option<Buffer>, Halt>;

    /// Ends a pause, if there is one.
    fn resume(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt>;

    fn reset(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt>;

    /// EXPLAIN is about to print. Brings the scan's counters up to date, and returns the forwarded pins.
    fn explain(&mut self, cx: &mut Context<impl Source>) -> &[Buffer];

    /// It may then begin again.
    fn end(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt>;
}

#[derive(Clone, Copy)]
pub struct StreamOptions {
    pub max_pinned: u32,
    /// `GetPinLimit`: the pins that the backend may hold in all.
    pub pin_limit: u32,
    /// The size of the ring of buffers that the scan reuses.
    pub ring_buffers: Option<u32>,
    /// `READ_STREAM_USE_BATCHING`: the reads of one look-ahead are submitted together at its end.
    pub batch_mode: bool,
    /// A stream that carries data for each block has no fast path.
    pub has_per_buffer_data: bool,
    /// `READ_STREAM_SEQUENTIAL`: the kernel is trusted to read ahead, so `sync` gives no advice.
    pub is_sequential: bool,
}

impl StreamOptions {
    /// The options of an index scan.
    pub fn of(postgres: &Postgres) -> Self {
        Self {
            max_pinned: postgres.max_pinned(),
            pin_limit: postgres.pin_share(),
            ring_buffers: None,
            batch_mode: false,
            has_per_buffer_data: false,
            is_sequential: false,
        }
    }
}

/// What keeps a stream from looking further ahead.
#[inline(always)]
fn held_back_by(state: &StreamState, stop: Option<Stop>) -> Limit {
    match stop {
        Some(Stop::End) => Limit::Ending,
        Some(_) => Limit::Stopped,
        None if state.ios_in_progress == state.max_ios => Limit::Slots,
        None if state.pinned_buffers + state.pending_read_nblocks + state.io_combine_limit
            > state.max_pinned_buffers =>
        {
            Limit::Pins
        }
        None => Limit::Distance,
    }
}
