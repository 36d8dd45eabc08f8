//! The guest's system calls for reads. They take the same way through the world as those of our own backends.

use super::guest::{RingRead, Role};
use super::process::HostedProcess;
use super::roster::wait_for;
use crate::base::units::{Extent, Nanos, Relation};
use crate::engine::backend::Halt;
use crate::engine::clock::{Bottleneck, Work};
use crate::engine::observe::Observation;
use crate::engine::world::ScanId;
use crate::engine::world::reads::Performer;

impl HostedProcess<'_, '_> {
    /// Puts an observation on a session's account, and returns the number by which the device knows that session.
    fn note_for(&self, session: Option<usize>, observation: Observation) -> ScanId {
        if let Some(mut account) = self.account(session) {
            account.note(observation);
        }
        session.unwrap_or_else(|| self.shared.accounts.borrow().len()) as ScanId
    }

    pub(super) fn read(&mut self, extent: Extent, session: Option<usize>) -> Result<(), Halt> {
        let scan = self.note_for(session, Observation::Read(extent));
        if self.role == Role::IoWorker
            && let Some(account) = self.account(session)
        {
            self.shared.roster.borrow_mut().entry(account.leader).debt += self.cpu.worker_enqueue;
        }
        let mut world = self.process.catch_up()?;
        let id = world.id();
        let read = world.define_guest_read(id, scan, extent);
        let copying = self.process.perform_read(read)?;
        self.work(Work::Io, copying + self.cpu.checksum_block * extent.blocks);
        let at_device = self.process.catch_up()?.end_guest_read(read);
        if self.role != Role::IoWorker {
            self.counters.record(Observation::Stalls((extent.relation == Relation::Heap).into()));
            return Ok(());
        }
        // A worker that has come straight from another read has found this one waiting in the queue.
        let has_queued = self.last_read.is_some() && at_device == Bottleneck::Nowhere;
        self.last_read = Some(wait_for(extent.relation, if has_queued { Bottleneck::Workers } else { at_device }));
        self.turnaround = self.cpu.worker_turnaround;
        Ok(())
    }

    pub(super) fn advise(&mut self, extent: Extent) -> Result<(), Halt> {
        let scan = self.note_for(self.role.session(), Observation::Advice);
        let mut world = self.process.catch_up()?;
        let id = world.id();
        let call = world.advise(id, scan, extent);
        world.pay_for(&call);
        Ok(())
    }

    pub(super) fn submit_to_ring(&mut self, submitted: RingRead) -> Result<(), Halt> {
        let RingRead { extent, completion, is_offloaded, is_first_of_call } = submitted;
        self.work(Work::Io, self.cpu.uring_submit * u32::from(is_first_of_call));
        let roster = &self.shared.roster;
        let Some(extent) = extent else {
            let mut world = self.process.catch_up()?;
            let sleepers = roster.borrow_mut().post(completion);
            sleepers.into_iter().for_each(|sleeper| roster.borrow_mut().wake_now(sleeper, &mut world));
            return Ok(());
        };
        let scan = self.note_for(self.role.session(), Observation::Read(extent));
        self.work(Work::Io, self.cpu.uring_offload * u32::from(is_offloaded));
        let mut world = self.process.catch_up()?;
        let id = world.id();
        let read = world.define_guest_read(id, scan, extent);
        roster.borrow_mut().follow_ring_read(read, id, completion, &mut world);
        if is_offloaded {
            world.offload(read);
            return Ok(());
        }
        let call = world.perform(read, Performer::Ring, Nanos::ZERO);
        world.pay_for(&call);
        if call.is_cached {
            self.work(Work::Io, self.process.world().cached_copy_time(read));
            self.process.catch_up()?.end_read(read);
        }
        Ok(())
    }
}
