//! The scans. Each is a source of heap blocks for its read stream, and the consumer of those blocks.

mod bitmap_advice;
mod heap_access;
mod index;
mod leaves;
mod table;

pub use index::IndexScan;
pub use table::TableScan;

use super::session::ScanPlan;
use crate::engine::backend::{Backend, Halt};
use crate::engine::config::{Postgres, ScanKind};
use crate::engine::observe::Report;
use crate::engine::stream::{ScanDescriptor, StreamOptions};

pub fn stream_options(postgres: &Postgres, plan: &ScanPlan) -> StreamOptions {
    let (scan, mut options) = (&plan.scan, own_stream_options(postgres, plan));
    if let Some(flags) = &scan.stream_flags {
        options = options.with_flags(flags);
    }
    if let Some(pins) = scan.local_pins {
        let max_pinned = postgres.pins_wanted().min(pins).min(options.ring_buffers.unwrap_or(u32::MAX));
        options = StreamOptions { max_pinned, local_pins: Some(pins), ..options };
    }
    if let Some(pins) = scan.strategy_pins {
        options = StreamOptions { max_pinned: options.max_pinned.min(pins), strategy_pins: Some(pins), ..options };
    }
    options
}

/// Those with which the server creates the stream of this kind of scan.
fn own_stream_options(postgres: &Postgres, plan: &ScanPlan) -> StreamOptions {
    let plain = StreamOptions::of(postgres);
    match plan.scan.kind {
        ScanKind::Index => plain,
        ScanKind::Bitmap => StreamOptions { batch_mode: true, has_per_buffer_data: true, ..plain },
        ScanKind::Sequential => {
            let ring_buffers = table::ring_buffers(postgres, plan);
            let max_pinned = plain.max_pinned.min(ring_buffers.unwrap_or(u32::MAX));
            StreamOptions { max_pinned, ring_buffers, batch_mode: true, is_sequential: true, ..plain }
        }
    }
}

/// A scan as the executor drives it. Rows are counted from the start of the key range.
pub trait Scan {
    fn descriptor(&mut self) -> &mut ScanDescriptor;

    /// Begins a scan, or a rescan, of the team's key range. A stream that exists is reset and kept.
    fn begin(&mut self, backend: &mut Backend) -> Result<(), Halt>;

    /// Keeps look-ahead short of this row. Only for the clairvoyant reference.
    fn set_horizon(&mut self, row: u64);

    /// Gets the heap page of the next row. Returns the rows that follow without another page, or `None` at the end.
    fn fetch(&mut self, backend: &mut Backend) -> Result<Option<u64>, Halt>;

    /// The consumer takes this many of those rows.
    fn advance(&mut self, rows: u64);

    /// Goes back to the mark on the row before `row`.
    fn restore(&mut self, backend: &mut Backend, row: u64) -> Result<(), Halt>;

    /// Ends a query. The next one may begin the scan again.
    fn end(&mut self, backend: &mut Backend) -> Result<(), Halt>;

    /// Ends its part in the run.
    fn report(&mut self, backend: &mut Backend) -> Result<Report, Halt>;
}
