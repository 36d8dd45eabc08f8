//! Future moments in order: the event queue of a device or a pool of workers.

use crate::base::units::Nanos;
use crate::engine::ring::Ring;

/// Moments arrive nearly sorted, so a sorted queue beats a heap, and it can be indexed.
pub struct Timetable {
    moments: Ring<Nanos>,
    /// No moment is later than this.
    latest: Nanos,
}

impl Default for Timetable {
    fn default() -> Self {
        Self { moments: Ring::new(16, Nanos::ZERO), latest: Nanos::ZERO }
    }
}

impl Timetable {
    #[inline(always)]
    pub fn insert(&mut self, moment: Nanos) {
        if self.moments.is_full() {
            self.moments.grow();
        }
        self.moments.push(moment);
        if moment >= self.latest {
            self.latest = moment;
        } else {
            self.move_into_place(moment);
        }
    }

    #[inline(never)]
    fn move_into_place(&mut self, moment: Nanos) {
        let mut place = self.len() - 1;
        while place > 0 && self.moments[place - 1] > moment {
            self.moments[place] = self.moments[place - 1];
            place -= 1;
        }
        self.moments[place] = moment;
    }

    /// Removes the first moment, if it is not after `now`.
    #[inline(always)]
    pub fn pop_due(&mut self, now: Nanos) -> Option<Nanos> {
        self.moments.front().filter(|first| *first <= now).inspect(|_| self.moments.drop_front())
    }

    #[inline(always)]
    pub fn forget_until(&mut self, now: Nanos) {
        while self.pop_due(now).is_some() {}
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.moments.len()
    }

    #[inline(always)]
    pub fn nth(&self, n: usize) -> Nanos {
        self.moments[n]
    }

    /// The time from `now` to each later moment, summed.
    pub fn time_left(&self, now: Nanos) -> u128 {
        self.moments.iter().map(|moment| u128::from(moment.since(now).0)).sum()
    }
}
