//! A timeline for a whole server, whose look-ahead cannot be seen and whose length is not known beforehand.

use super::Timeline;
use crate::base::units::Nanos;
use crate::engine::clock::Clock;

/// When there are this many marks, every other one is dropped.
const MOST_MARKS: usize = 4096;

/// A backend's totals at one moment.
#[derive(Clone, Copy)]
pub struct Mark {
    pub rows: u64,
    /// Buffer accesses.
    pub pages: u64,
    pub time: Nanos,
    pub waited: Nanos,
    pub queue_integral: f64,
}

#[derive(Default)]
pub struct Marks {
    kept: Vec<Mark>,
    offered: u64,
    thinnings: u32,
}

impl Marks {
    pub fn offer(&mut self, mark: impl FnOnce() -> Mark) {
        self.offered += 1;
        if !self.offered.is_multiple_of(1 << self.thinnings) {
            return;
        }
        self.kept.push(mark());
        if self.kept.len() == MOST_MARKS {
            self.kept = self.kept.iter().copied().skip(1).step_by(2).collect();
            self.thinnings += 1;
        }
    }

    /// A statement that takes fewer rows than pages, as VACUUM does, is measured by its pages.
    pub(in crate::engine) fn into_timeline(self, last: Mark, clock: &mut Clock) -> Timeline {
        let progress = |mark: &Mark| if 10 * last.rows > last.pages { mark.rows } else { mark.pages };
        let mut timeline = Timeline::of_server(progress(&last));
        for mark in &self.kept {
            timeline.reach(progress(mark), mark.time, mark.waited, || mark.queue_integral);
        }
        timeline.close(progress(&last), clock, last.waited, last.queue_integral);
        timeline
    }
}
