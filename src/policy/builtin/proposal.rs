//! A small change to version 19's stream: hand reads off only while they are worth it. `docs/proposal.md` gives the
//! reason for each line, and `examples/proposal.rhai` is the same rule as a script.

use super::{Builtin, Version19, pg19};
use crate::base::settings::{Kind, settings};
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin = Builtin {
    settings: Constants::SETTINGS,
    preset: pg19::POLICY.preset,
    is_of_version_19: true,
    ..Builtin::new("proposal", "Version 19, but reads that prove to be fast stay in the backend.", |values| {
        let constants = Constants::from_values(values);
        Box::new(Proposal { base: Version19::default(), constants, credit: 0, probe: None, front: 0, last_size: 0 })
    })
};

/// Twice the kernel's default window, since it reads one window ahead of the one in use.
const READ_AHEAD_BLOCKS: u32 = 32;
/// From this size on, version 19 already thinks a copy worth giving to another thread.
const LARGE_READ: u32 = 4;

settings! {
    struct Constants {
        /// What handing a read off is taken to cost, in microseconds.
        hand_off_us: u64 = "25", Kind::Count(0, 1_000_000);
        /// The reads that may be handed off for each hand-off's worth of time that a timed read took.
        lease: u64 = "64", Kind::Count(0, 1_000_000);
        /// Below this distance, a wait for a slow device quadruples it.
        quick_until: u32 = "32", Kind::Count(0, 1024);
    }
}

struct Proposal {
    base: Version19,
    constants: Constants,
    /// Reads that may still be handed off before the next is timed.
    credit: u64,
    /// The first block of the read that is being timed.
    probe: Option<u32>,
    /// The highest block of the present ascending stretch.
    front: u32,
    last_size: u32,
}

impl Proposal {
    fn earn(&mut self, view: &View, block: u32) {
        let hand_offs = view.read_time().as_nanos() as u64 / (1000 * self.constants.hand_off_us + 1);
        let is_near = block.abs_diff(self.front) <= READ_AHEAD_BLOCKS;
        self.credit =
            self.credit.saturating_add(hand_offs.saturating_mul(if is_near { 1 } else { self.constants.lease }));
    }

    fn follow(&mut self, block: u32) {
        if block > self.front || self.front - block > READ_AHEAD_BLOCKS {
            self.front = block;
        }
    }

    fn is_timing(&self, view: &View) -> bool {
        !view.direct_io() && self.credit == 0 && self.last_size < LARGE_READ
    }
}

impl Policy for Proposal {
    fn should_start(&mut self, view: &View) -> Option<bool> {
        (view.plain_reads() == 0).then_some(false)
    }

    fn on_plain_read(&mut self, view: &View) {
        self.earn(view, view.block());
        self.follow(view.block());
    }

    fn initial_distance(&mut self, view: &View) -> u32 {
        self.probe = None;
        self.base.initial_distance(view)
    }

    fn read_in_backend(&mut self, view: &View) -> bool {
        self.base.read_in_backend(view) || self.is_timing(view) && self.probe.is_none()
    }

    fn on_read_started(&mut self, view: &View, read: Read) {
        if !read.attached {
            self.probe = self.probe.or(self.is_timing(view).then_some(read.first_block));
            self.credit = self.credit.saturating_sub(1);
            self.last_size = read.blocks;
        }
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        let inherited = self.base.on_read(view, read);
        let is_probe = self.probe.take_if(|probe| *probe == read.first_block && !read.attached).is_some();
        if is_probe {
            self.earn(view, read.first_block);
        }
        self.follow(read.first_block);
        match view.distance() {
            distance if self.is_timing(view) => distance / if is_probe { 2 } else { 1 },
            distance if read.waited && distance < self.constants.quick_until => 4 * distance,
            _ => inherited,
        }
    }

    fn on_hit(&mut self, view: &View) -> u32 {
        self.base.on_hit(view)
    }

    fn look_further(&mut self, view: &View) -> bool {
        self.base.look_further(view)
    }

    fn send_now(&mut self, view: &View) -> bool {
        self.base.send_now(view)
    }

    fn allow_fast_path(&mut self, view: &View) -> bool {
        self.base.allow_fast_path(view)
    }

    fn base_combine_distance(&mut self) -> Option<&mut u32> {
        self.base.base_combine_distance()
    }
}
