//! PostgreSQL 19's stream under the index prefetching patch of August 2026.

use super::Builtin;
use crate::policy::rules::{InFlight, OnReset, Rules, Start};
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin = Builtin {
    preset: || Rules {
        start: Start::AfterSwitches(4),
        throttle: true,
        in_flight: InFlight::Attach,
        offload_large_reads: true,
        on_reset: OnReset::Abandon,
        ..Rules::default()
    },
    is_of_version_19: true,
    ..Builtin::new("pg19", "PostgreSQL 19's stream, as the index prefetching patch uses it.", |_| {
        Box::new(Version19::default())
    })
};

/// The look-ahead of the built-in policy `pg19`, for another policy to have as its [`base`](Policy::base).
///
/// The engine's distance is the server's `readahead_distance`. A stopped stream keeps it, and `combine_distance`, for
/// when it resumes.
pub struct Version19 {
    /// The size at which a pending read is sent.
    pub combine_distance: u32,
    /// Hits to ignore before the distances decay.
    decay_holdoff: u32,
}

impl Default for Version19 {
    fn default() -> Self {
        Self { combine_distance: 1, decay_holdoff: 0 }
    }
}

impl Policy for Version19 {
    fn initial_distance(&mut self, _: &View) -> u32 {
        *self = Self::default();
        1
    }

    fn on_hit(&mut self, view: &View) -> u32 {
        if view.open_reads() > 0 || view.fast_path() {
            return view.distance();
        }
        if self.decay_holdoff > 0 {
            self.decay_holdoff -= 1;
            return view.distance();
        }
        if !view.stopped() && self.combine_distance > 1 {
            self.combine_distance -= 1;
        }
        view.distance() - 1
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        self.decay_holdoff = view.max_pinned();
        if !view.stopped() {
            self.combine_distance = (2 * self.combine_distance).min(view.io_combine_limit()).min(view.max_pinned());
        }
        if read.waited { 2 * view.distance() } else { view.distance() }
    }

    fn look_further(&mut self, view: &View) -> bool {
        let finishing_a_read = view.queued() == 0 && view.pending() < self.combine_distance;
        view.queued() + view.pending() < view.distance() || finishing_a_read
    }

    fn send_now(&mut self, view: &View) -> bool {
        view.pending() >= self.combine_distance
    }

    fn read_in_backend(&mut self, view: &View) -> bool {
        view.fast_path()
    }

    fn allow_fast_path(&mut self, _: &View) -> bool {
        self.combine_distance == 1
    }

    fn base_combine_distance(&mut self) -> Option<&mut u32> {
        Some(&mut self.combine_distance)
    }
}
