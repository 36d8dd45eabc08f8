//! Future moments in order: the event queue of a device or a pool of workers.

use std::collections::VecDeque;

use crate::base::units::Nanos;

/// Moments arrive nearly sorted, so a sorted deque beats a heap, and it can be indexed.
#[derive(Default)]
pub struct Timetable(VecDeque<Nanos>);

impl Timetable {
    #[inline]
    pub fn insert(&mut self, moment: Nanos) {
        if self.0.back().is_none_or(|last| *last <= moment) {
            self.0.push_back(moment);
        } else {
            self.insert_within(moment);
        }
    }

    #[inline(never)]
    fn insert_within(&mut self, moment: Nanos) {
        self.0.insert(self.0.partition_point(|other| *other <= moment), moment);
    }

    /// Removes the first moment, if it is not after `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Nanos) -> Option<Nanos> {
        self.0.pop_front_if(|first| *first <= now)
    }

    #[inline]
    pub fn forget_until(&mut self, now: Nanos) {
        while self.pop_due(now).is_some() {}
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn nth(&self, n: usize) -> Nanos {
        self.0[n]
    }

    /// The time from `now` to each later moment, summed.
    pub fn time_left(&self, now: Nanos) -> u128 {
        self.0.iter().map(|moment| u128::from(moment.since(now).0)).sum()
    }
}
