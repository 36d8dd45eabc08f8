//! The clock and the queue of future events.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{BackendId, ReadId, RequestId, WorkerId};
use crate::base::units::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A backend goes on from where it was suspended.
    Resume(BackendId),
    /// An I/O worker looks at the submission queue.
    WorkerPolls(WorkerId),
    /// A kernel thread takes up an io_uring read.
    ThreadStarts(ReadId),
    /// A request reaches the device.
    RequestArrives(RequestId),
    /// The worker or kernel thread that slept on a read needs a core again.
    PerformerWakes(ReadId),
    ReadEnds(ReadId),
    /// The postmaster considers starting another I/O worker.
    LaunchTimer,
    /// The highest I/O worker may have been idle for long enough to exit.
    IdleTimer,
}

#[derive(PartialEq, Eq)]
struct Scheduled {
    at: Nanos,
    sequence: u64,
    event: Event,
}

/// Reversed, so that the heap gives the earliest event, and of simultaneous ones the first that was scheduled.
impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.at, other.sequence).cmp(&(self.at, self.sequence))
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
pub struct EventQueue {
    now: Nanos,
    scheduled: u64,
    heap: BinaryHeap<Scheduled>,
}

impl EventQueue {
    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn schedule(&mut self, at: Nanos, event: Event) {
        assert!(at >= self.now, "an event was scheduled in the past");
        self.scheduled += 1;
        self.heap.push(Scheduled { at, sequence: self.scheduled, event });
    }

    /// The next event, if it is due by `deadline`.
    pub fn due_by(&self, deadline: Nanos) -> Option<Event> {
        self.heap.peek().filter(|next| next.at <= deadline).map(|next| next.event)
    }

    /// Takes the next event, and moves the clock to it.
    pub fn pop(&mut self) -> Option<Event> {
        let next = self.heap.pop()?;
        self.advance_to(next.at);
        Some(next.event)
    }

    /// No event may be due before `moment`.
    pub fn advance_to(&mut self, moment: Nanos) {
        assert!(moment >= self.now, "time ran backward");
        self.now = moment;
    }
}
