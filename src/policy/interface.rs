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
/// Every method has a default, so a policy states only where it differs. The look-ahead defaults are PostgreSQL 18's,
/// unless it has a [`base`](Self::base).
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
    /// A policy that answers wherever this one has no method of its own, as a script's `BASE` does. A method that only
    /// adjusts the base's answer calls it itself.
    ///
    /// ```
    /// use prefetchsim::{Policy, Read, Simulator, Version19, View};
    ///
    /// #[derive(Default)]
    /// struct OneMore(Version19);
    ///
    /// impl Policy for OneMore {
    ///     fn base(&mut self) -> Option<&mut dyn Policy> {
    ///         Some(&mut self.0)
    ///     }
    ///
    ///     fn on_read(&mut self, view: &View, read: Read) -> u32 {
    ///         self.0.on_read(view, read) + u32::from(read.waited)
    ///     }
    /// }
    ///
    /// let simulator = Simulator::new().with_policy("one-more", "pg19", OneMore::default)?;
    /// # Ok::<(), prefetchsim::Error>(())
    /// ```
    fn base(&mut self) -> Option<&mut dyn Policy> {
        None
    }

    /// The distance of a stream that has just been created or reset.
    fn initial_distance(&mut self, view: &View) -> u32 {
        self.base().map_or(1, |base| base.initial_distance(view))
    }

    /// Look-ahead has found a block cached. Returns the new distance.
    fn on_hit(&mut self, view: &View) -> u32 {
        self.base().map_or_else(|| view.distance() - 1, |base| base.on_hit(view))
    }

    /// The consumer has reached a read of the stream, and it is complete. Returns the new distance.
    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        self.base().map_or_else(|| 2 * view.distance(), |base| base.on_read(view, read))
    }

    /// The stream has started a read, which nobody has `waited` for yet.
    fn on_read_started(&mut self, view: &View, read: Read) {
        if let Some(base) = self.base() {
            base.on_read_started(view, read);
        }
    }

    /// The scan has read a heap block itself, outside any stream.
    fn on_plain_read(&mut self, view: &View) {
        if let Some(base) = self.base() {
            base.on_plain_read(view);
        }
    }

    /// Should the stream ask the scan for another block?
    fn look_further(&mut self, view: &View) -> bool {
        self.base().map_or_else(|| view.queued() + view.pending() < view.distance(), |base| base.look_further(view))
    }

    /// Should the pending read be sent although it could still grow?
    fn send_now(&mut self, view: &View) -> bool {
        self.base().is_some_and(|base| base.send_now(view))
    }

    /// Should the backend perform the read that is about to start itself, at once?
    fn read_in_backend(&mut self, view: &View) -> bool {
        self.base().is_some_and(|base| base.read_in_backend(view))
    }

    /// With a distance of 1, one block queued and nothing open or pending, may the stream take its fast path?
    fn allow_fast_path(&mut self, view: &View) -> bool {
        self.base().is_none_or(|base| base.allow_fast_path(view))
    }

    /// Should the stream be created? Asked at each block switch and each new batch while there is none.
    fn should_start(&mut self, view: &View) -> Option<bool> {
        self.base()?.should_start(view)
    }

    /// Should the stream be closed? Asked at each block switch while there is one.
    fn should_drop(&mut self, view: &View) -> Option<bool> {
        self.base()?.should_drop(view)
    }

    /// A limit on the batch queue below `max_batches`. Asked before look-ahead loads a leaf.
    fn batch_limit(&mut self, view: &View) -> Option<u32> {
        self.base()?.batch_limit(view)
    }

    /// What to do about a full batch queue.
    fn on_queue_full(&mut self, view: &View) -> Option<QueueFull> {
        self.base()?.on_queue_full(view)
    }

    /// Should look-ahead stop until its queued blocks are used up? Asked before it loads a leaf.
    fn should_yield(&mut self, view: &View) -> Option<bool> {
        self.base()?.should_yield(view)
    }

    /// What to do about a block that is already being read.
    fn on_in_flight(&mut self, view: &View) -> Option<InFlight> {
        self.base()?.on_in_flight(view)
    }

    /// Version 19's `combine_distance`, which a script may read and set in the built-in policy that it is based on.
    #[doc(hidden)]
    fn base_combine_distance(&mut self) -> Option<&mut u32> {
        self.base()?.base_combine_distance()
    }
}

/// The trait's defaults.
pub struct Version18;

impl Policy for Version18 {}
