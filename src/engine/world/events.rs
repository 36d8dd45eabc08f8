//! The clock and the queue of future events.

use std::collections::VecDeque;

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

pub struct EventQueue {
    now: Nanos,
    /// In the order of time, and then of scheduling. Most new events go at or near an end, so a sorted list is faster
    /// than a heap.
    events: VecDeque<(Nanos, Event)>,
    /// The first event's time, which a backend checks before each of its steps.
    next_time: Nanos,
}

impl EventQueue {
    pub fn new() -> Self {
        Self { now: Nanos::ZERO, events: VecDeque::new(), next_time: Nanos::NEVER }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn schedule(&mut self, at: Nanos, event: Event) {
        assert!(at >= self.now, "an event was scheduled in the past");
        if at < self.next_time {
            self.next_time = at;
            self.events.push_front((at, event));
        } else {
            insert_in_order(&mut self.events, at, event);
        }
    }

    #[inline]
    pub fn is_due_by(&self, deadline: Nanos) -> bool {
        self.next_time <= deadline
    }

    /// Takes the next event if `is_wanted` accepts it, and moves the clock to it.
    #[inline]
    pub fn pop_if(&mut self, is_wanted: impl FnOnce(Event) -> bool) -> Option<Event> {
        let (at, event) = self.events.pop_front_if(|(_, event)| is_wanted(*event))?;
        self.now = at;
        self.next_time = self.events.front().map_or(Nanos::NEVER, |(next, _)| *next);
        Some(event)
    }

    /// No event may be due before `moment`.
    #[inline]
    pub fn advance_to(&mut self, moment: Nanos) {
        assert!(moment >= self.now, "time ran backward");
        self.now = moment;
    }
}

/// Adds to a list that is sorted by time, after any entries with the same time.
#[inline]
pub fn insert_in_order<T>(list: &mut VecDeque<(Nanos, T)>, at: Nanos, item: T) {
    if list.back().is_none_or(|(latest, _)| *latest <= at) {
        list.push_back((at, item));
    } else {
        list.insert(list.partition_point(|(other, _)| *other <= at), (at, item));
    }
}
