//! The backend as a scan's policy sees it: what may be asked, and what that costs.

use super::Backend;
use crate::base::error::Error;
use crate::base::units::{Block, Nanos, Relation, TableId};
use crate::engine::clock::Work;
use crate::engine::world::buffers::Tag;
use crate::policy::view::{Host, HostCall};

impl Backend<'_> {
    /// The error of a clock reading at this moment.
    fn clock_error(&self) -> Nanos {
        Nanos(self.jitter.below(self.now().0, self.cpu.clock_jitter.0 + 1))
    }
}

impl Host for Backend<'_> {
    fn pay_for(&self, call: HostCall) {
        let cost = match call {
            HostCall::Clock => self.cpu.clock_read,
            HostCall::ReadTime => self.cpu.clock_read * 2u32,
            HostCall::Peek => self.cpu.peek,
            HostCall::Operations(operations) => self.cpu.policy_operation * operations,
        };
        self.work(Work::Prefetch, cost);
        if matches!(call, HostCall::Clock) {
            self.last_clock_reading.set(self.clock_reading());
        }
    }

    /// Like a real monotonic clock, it is inexact but never runs backward.
    fn clock_reading(&self) -> Nanos {
        (self.now() + self.clock_error()).max(self.last_clock_reading.get())
    }

    /// The difference of two readings can be off either way.
    fn last_read_time(&self) -> Nanos {
        (self.last_read_time + self.clock_error() * 2u32).since(self.cpu.clock_jitter)
    }

    fn is_cached(&self, table: TableId, block: Block) -> bool {
        self.process.world().buffers.holds(Tag::new(table, Relation::Heap, block))
    }

    fn fail(&self, error: Error) {
        self.halt(error);
    }
}
