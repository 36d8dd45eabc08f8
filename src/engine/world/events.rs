//! The clock and the queue of future events.

use super::{BackendId, ProcessId, ReadId, RequestId, WorkerId};
use crate::base::ring::Ring;
use crate::base::units::Nanos;

/// Its alignment lets it be copied as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32, align(8))]
pub enum Event {
    /// A backend goes on from where it was suspended.
    Resume(BackendId),
    /// An I/O worker looks at the submission queue.
    WorkerPolls(WorkerId),
    /// A kernel thread takes up an io_uring read.
    ThreadStarts(ReadId),
    /// A request reaches the device.
    RequestArrives(RequestId),
    /// A read reaches the device as one request. Most do, and that request needs no record of its own.
    ReadArrives(ReadId),
    /// The device has served a request, and reports its batch unless another has joined that.
    BatchMayEnd,
    /// The worker or kernel thread that slept on a read needs a core again.
    PerformerWakes(ReadId),
    ReadEnds(ReadId),
    /// A process gives up its core.
    Sleeps(ProcessId),
    /// A process may have to leave its core, or move to an idle one.
    SchedulerTimer,
    /// The postmaster considers starting another I/O worker.
    LaunchTimer,
    /// The highest I/O worker may have been idle for long enough to exit.
    IdleTimer,
}

/// The events of a lone backend and its workers nearly always fit in this many places.
const NEAR_PLACES: usize = 32;

/// Events are taken in the order of time, and then of scheduling. Most new ones are due before nearly all others or
/// after nearly all, so sorted lists are faster than a heap.
pub struct EventQueue {
    now: Nanos,
    /// The first events, as a stack with the very first at `top`. Place 0 has a copy of the first of the others.
    near: [(Nanos, Option<Event>); NEAR_PLACES],
    top: usize,
    far: Ring<(Nanos, Option<Event>)>,
}

const NO_EVENT: (Nanos, Option<Event>) = (Nanos::NEVER, None);

impl EventQueue {
    pub fn new() -> Self {
        Self { now: Nanos::ZERO, near: [NO_EVENT; NEAR_PLACES], top: 0, far: Ring::default() }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    #[inline(always)]
    pub fn schedule(&mut self, at: Nanos, event: Event) {
        debug_assert!(at >= self.now, "an event was scheduled in the past");
        let mut below = self.top;
        if below >= NEAR_PLACES - 1 || at >= self.near[0].0 {
            std::hint::cold_path();
            return self.schedule_far(at, event);
        }
        self.top += 1;
        while self.near[below].0 <= at && below > 0 {
            self.near[below + 1] = self.near[below];
            below -= 1;
        }
        self.near[below + 1] = (at, Some(event));
    }

    #[cold]
    fn schedule_far(&mut self, at: Nanos, event: Event) {
        // The stack is full, and its events move aside.
        if at < self.near[0].0 {
            self.near[1..=self.top].iter().for_each(|near| self.far.push_front(*near));
            self.top = 0;
        }
        self.far.insert_sorted((at, Some(event)), |(at, _)| *at);
        self.near[0] = *self.far.nth(0);
    }

    /// The next event and its time, which is `NEVER` if there is none.
    #[inline(always)]
    pub fn next(&self) -> (Nanos, Option<Event>) {
        self.near[self.top % NEAR_PLACES]
    }

    /// Takes the next event away, and moves the clock to it. There must be one.
    #[inline(always)]
    pub fn pop(&mut self) {
        self.now = self.next().0;
        if self.top > 0 {
            self.top -= 1;
        } else {
            std::hint::cold_path();
            self.far.pop_front();
            self.near[0] = self.far.front().copied().unwrap_or(NO_EVENT);
        }
    }

    /// No event may be due before `moment`.
    #[inline]
    pub fn advance_to(&mut self, moment: Nanos) {
        debug_assert!(moment >= self.now, "time ran backward");
        self.now = moment;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    #[test]
    fn events_come_in_the_order_of_time_and_then_of_scheduling() {
        let (mut queue, mut expected) = (EventQueue::new(), Vec::new());
        for number in 0..5000 {
            let at = queue.now() + Nanos(Seed(1).below(number.into(), 30));
            queue.schedule(at, Event::ReadEnds(number));
            expected.push((at, Event::ReadEnds(number)));
            expected.sort_by_key(|(at, _)| *at);
            // The queue grows past the stack and empties again, many times.
            for _ in 0..Seed(2).below(number.into(), if number % 200 < 100 { 2 } else { 5 }) {
                let first = (!expected.is_empty()).then(|| expected.remove(0));
                assert_eq!(queue.next(), first.map_or(NO_EVENT, |(at, event)| (at, Some(event))));
                if let Some((at, _)) = first {
                    queue.pop();
                    assert_eq!(queue.now(), at);
                }
            }
        }
    }
}
