//! The scans. Each is a source of heap blocks for the read stream, and the consumer of those blocks.

mod heap_access;
mod index;
mod leaves;
mod table;

pub use index::IndexScan;
pub use table::TableScan;

use super::Backend;
use crate::base::error::Result;
use crate::policy::PolicyInstance;

/// A scan as the executor drives it. Rows are counted from the start of the key range.
pub trait Scan<'a> {
    fn backend(&mut self) -> &mut Backend<'a>;

    fn into_backend(self) -> Backend<'a>;

    /// For the next query, after [`Self::end`].
    fn replace_policy(&mut self, policy: PolicyInstance);

    /// Begins a scan, or a rescan, of the team's key range. A stream that exists is reset and kept.
    async fn begin(&mut self) -> Result<()>;

    /// Keeps look-ahead short of this row. Only for the clairvoyant reference.
    fn set_horizon(&mut self, row: u64);

    /// Gets the heap page of the next row. Returns the rows that follow without another page, or `None` at the end.
    async fn fetch(&mut self) -> Option<u64>;

    /// The consumer takes this many of those rows.
    fn advance(&mut self, rows: u64);

    /// Goes back to a marked row.
    async fn restore(&mut self, row: u64);

    async fn end(&mut self);
}
