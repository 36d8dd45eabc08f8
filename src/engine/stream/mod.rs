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
use super::config::{Postgres, StreamFlag};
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

#[derive(Clone, Copy, Default)]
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
    /// `READ_STREAM_FULL`: it begins with reads of the full size.
    pub is_full: bool,
    /// The limits of a strategy and of a temporary table, which `max_pinned` already obeys.
    pub strategy_pins: Option<u32>,
    pub local_pins: Option<u32>,
    /// Only a server's stream can tell these from any other.
    pub is_for_maintenance: bool,
    pub is_of_catalog: bool,
    pub lacks_relation: bool,
    pub lacks_statistics: bool,
    /// Its caller learns of the end from the stream, as VACUUM does. Our scans know it by themselves.
    pub is_read_to_end: bool,
}

impl StreamOptions {
    /// The options of an index scan.
    pub fn of(postgres: &Postgres) -> Self {
        Self { max_pinned: postgres.max_pinned(), pin_limit: postgres.pin_share(), ..Self::default() }
    }

    /// With these flags and no others.
    pub fn with_flags(self, flags: &[StreamFlag]) -> Self {
        Self {
            batch_mode: flags.contains(&StreamFlag::Batching),
            has_per_buffer_data: flags.contains(&StreamFlag::PerBufferData),
            is_sequential: flags.contains(&StreamFlag::Sequential),
            is_full: flags.contains(&StreamFlag::Full),
            is_for_maintenance: flags.contains(&StreamFlag::Maintenance),
            is_of_catalog: flags.contains(&StreamFlag::Catalog),
            lacks_relation: flags.contains(&StreamFlag::Smgr),
            lacks_statistics: flags.contains(&StreamFlag::NoStatistics),
            is_read_to_end: true,
            ..self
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
