//! A small change to version 19's stream: hand reads off only while they are worth it. `docs/proposal.md` gives the
//! reason for each rule, and `examples/proposal.rhai` is the same as a script.

use std::time::Duration;

use super::{Builtin, Version19, pg19};
use crate::base::settings::{Kind, settings};
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin = Builtin {
    settings: Constants::SETTINGS,
    preset: pg19::POLICY.preset,
    is_of_version_19: true,
    ..Builtin::new("proposal", "Version 19, but reads that prove to be fast stay in the backend.", |values| {
        let (base, constants) = (Version19::default(), Constants::from_values(values));
        Box::new(Proposal { base, constants, credit: FIRST_CREDIT, last_lease: 0, surplus_ns: 0, is_timed: false })
    })
};

/// With more reads allowed at once than this, the stream is left as it is.
const DEEP_QUEUE: u32 = 32;
const FIRST_CREDIT: u64 = 4;
/// A lease is at most this many times the one before.
const GROWTH: u64 = 8;
/// The credit after a long wait or a large read.
const RENEWAL: u64 = 32;
const LONG_WAIT: Duration = Duration::from_micros(160);
const LARGE_READ: u32 = 16;
/// Fast reads are remembered up to this many hand-offs' worth of time.
const MEMORY: i64 = 32;

settings! {
    struct Constants {
        /// What handing a read off is taken to cost, in microseconds.
        hand_off_us: u64 = "8", Kind::Count(0, 1_000_000);
        /// The reads that may be handed off for each hand-off's worth of time that a timed read took.
        lease: u64 = "128", Kind::Count(0, 1_000_000);
        /// Below this distance, a wait quadruples it. That shortens short scans, but can cost several times as much
        /// where a scan stops early.
        quick_until: u32 = "0", Kind::Count(0, 1024);
    }
}

struct Proposal {
    base: Version19,
    constants: Constants,
    /// Reads that may still be handed off before the next is timed.
    credit: u64,
    last_lease: u64,
    /// What the recent timed reads took, less a hand-off for each. It is never above zero.
    surplus_ns: i64,
    /// The oldest open read is being timed.
    is_timed: bool,
}

fn applies(view: &View) -> bool {
    view.max_ios() <= DEEP_QUEUE
}

impl Proposal {
    fn is_due(&self, view: &View) -> bool {
        self.credit == 0 && applies(view)
    }

    fn account(&mut self, took: Duration, blocks: u32) {
        let (took_ns, hand_off_ns) = (took.as_nanos() as i64, 1000 * self.constants.hand_off_us as i64 + 1);
        // Each further block is allowed half a hand-off for its copy.
        self.surplus_ns += took_ns - hand_off_ns * (1 + i64::from(blocks)) / 2;
        if self.surplus_ns >= 0 {
            let earned = ((took_ns / hand_off_ns) as u64).saturating_mul(self.constants.lease);
            self.surplus_ns = 0;
            self.last_lease = earned.min(self.last_lease.max(FIRST_CREDIT).saturating_mul(GROWTH));
            self.credit = self.last_lease;
        } else if self.surplus_ns < -MEMORY * hand_off_ns {
            self.surplus_ns = -MEMORY * hand_off_ns;
            self.last_lease = 0;
        }
    }

    /// Returns whether the read was timed, and reads are fast.
    fn note_read(&mut self, view: &View, read: Read) -> bool {
        let was_timed = std::mem::take(&mut self.is_timed);
        // The clock is read only where its answer can matter.
        let watches_wait = self.credit <= RENEWAL && (view.sync_method() || !read.in_backend);
        let took = if was_timed || watches_wait { view.read_time() } else { Duration::ZERO };
        match was_timed {
            true => self.account(took, read.blocks),
            false => self.credit = self.credit.saturating_sub(1),
        }
        if watches_wait && took > LONG_WAIT || read.blocks >= LARGE_READ {
            self.credit = self.credit.max(RENEWAL);
        }
        was_timed && self.surplus_ns < 0
    }
}

impl Policy for Proposal {
    fn base(&mut self) -> Option<&mut dyn Policy> {
        Some(&mut self.base)
    }

    fn read_in_backend(&mut self, view: &View) -> bool {
        self.base.read_in_backend(view) || self.is_due(view) && view.open_reads() == 0 && !view.sync_method()
    }

    fn on_read_started(&mut self, view: &View, read: Read) {
        self.is_timed |= self.is_due(view) && view.open_reads() == 1 && !read.attached && !view.fast_path();
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        let inherited = self.base.on_read(view, read);
        let is_fast = applies(view) && self.note_read(view, read);
        match view.distance() {
            distance if is_fast => distance / 2,
            distance if read.waited && distance < self.constants.quick_until => 4 * distance,
            _ => inherited,
        }
    }

    fn on_hit(&mut self, view: &View) -> u32 {
        // A server reads the clock before it knows that the block is cached, and so pays for that here too.
        if self.is_due(view) && view.open_reads() == 0 && !view.sync_method() && !view.fast_path() {
            view.now();
        }
        self.base.on_hit(view)
    }

    fn look_further(&mut self, view: &View) -> bool {
        let waits_for_quiet = self.is_due(view) && view.open_reads() > 0;
        !waits_for_quiet && self.base.look_further(view)
    }
}
