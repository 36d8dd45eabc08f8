//! The trait that every policy implements.

use super::{InFlight, QueueFull, View};

/// A heap read of the stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Read {
    /// Its first block.
    pub first_block: u32,
    /// Blocks in the read.
    pub blocks: u32,
    /// The consumer had to wait for it, or the backend performed it itself.
    pub waited: bool,
    /// The backend performed it itself.
    pub in_backend: bool,
    /// It only waited on an earlier read of the same block.
    pub attached: bool,
}

/// A prefetch policy. Each query gets a new one.
///
/// Every method has a default, so a policy states only where it differs. The look-ahead defaults are PostgreSQL 18's.
/// The methods that return an `Option` leave the decision to the policy's rule keys (`start`, `queue_full` and so on)
/// by answering `None`.
///
/// The engine holds the distance, keeps it between 1 and [`View::max_pinned`], and leaves it alone while the stream is
/// [stopped](View::stopped). It also sends a pending read that is full, or that the consumer needs now. So no answer
/// can break a limit or block the scan.
///
/// ```
/// use prefetchsim::{Policy, Read, View};
///
/// struct Tripling;
///
/// impl Policy for Tripling {
///     fn on_read(&mut self, view: &View, _: Read) -> u32 {
///         3 * view.distance()
///     }
/// }
/// ```
pub trait Policy {
    /// The distance of a stream that has just been created or reset.
    fn initial_distance(&mut self, _view: &View) -> u32 {
        1
    }

    /// Look-ahead has found a block cached. Returns the new distance.
    fn on_hit(&mut self, view: &View) -> u32 {
        view.distance() - 1
    }

    /// The consumer has reached a read of the stream, and it is complete. Returns the new distance.
    fn on_read(&mut self, view: &View, _read: Read) -> u32 {
        2 * view.distance()
    }

    /// The stream has started a read, which nobody has `waited` for yet.
    fn on_read_started(&mut self, _view: &View, _read: Read) {}

    /// The scan has read a heap block itself, outside any stream.
    fn on_plain_read(&mut self, _view: &View) {}

    /// Should the stream ask the scan for another block?
    fn look_further(&mut self, view: &View) -> bool {
        view.queued() + view.pending() < view.distance()
    }

    /// Should the pending read be sent although it could still grow?
    fn send_now(&mut self, _view: &View) -> bool {
        false
    }

    /// Should the backend perform the read that is about to start itself, at once?
    fn read_in_backend(&mut self, _view: &View) -> bool {
        false
    }

    /// With a distance of 1, one block queued and nothing open or pending, may the stream take its fast path?
    fn allow_fast_path(&mut self, _view: &View) -> bool {
        true
    }

    /// Should the stream be created? Asked at each block switch and each new batch while there is none.
    fn should_start(&mut self, _view: &View) -> Option<bool> {
        None
    }

    /// Should the stream be closed? Asked at each block switch while there is one.
    fn should_drop(&mut self, _view: &View) -> Option<bool> {
        None
    }

    /// A limit on the batch queue below `max_batches`. Asked before look-ahead loads a leaf.
    fn batch_limit(&mut self, _view: &View) -> Option<u32> {
        None
    }

    /// What to do about a full batch queue.
    fn on_queue_full(&mut self, _view: &View) -> Option<QueueFull> {
        None
    }

    /// Should look-ahead stop until its queued blocks are used up? Asked before it loads a leaf.
    fn should_yield(&mut self, _view: &View) -> Option<bool> {
        None
    }

    /// What to do about a block that is already being read.
    fn on_in_flight(&mut self, _view: &View) -> Option<InFlight> {
        None
    }

    /// Version 19's `combine_distance`, which a script may read and set in the built-in policy that it is based on.
    #[doc(hidden)]
    fn base_combine_distance(&mut self) -> Option<&mut u32> {
        None
    }
}

/// The trait's defaults.
pub struct Version18;

impl Policy for Version18 {}
