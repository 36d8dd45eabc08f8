//! Nested loops and merge joins: what each outer row asks of the inner scan.

use std::cell::RefCell;

use super::node::{Destination, ScanOperator};
use crate::engine::backend::{Account, Backend, Halt};
use crate::engine::clock::Work;
use crate::engine::config::{ImpliedMerge, Join, JoinKind, Restore};
use crate::workload::probes::{Probe, ProbeCursor};

pub struct JoinNode<'a> {
    /// The processes of a parallel query take their probes from one sequence.
    probes: &'a RefCell<ProbeCursor>,
    account: Account,
    inner: Inner<'a>,
}

struct Inner<'a> {
    join: &'a Join,
    node: ScanOperator<'a>,
    /// The entries that a merge join's scan could return.
    entries: u64,
    has_begun: bool,
    mark: Option<u64>,
}

/// Calls `work` with the destination that `joins` are for the rows below them.
pub fn through<T>(joins: &mut [JoinNode], work: impl FnOnce(&mut Destination) -> T) -> T {
    match joins {
        [] => work(&mut Destination::Output),
        [next, later @ ..] => work(&mut Destination::Join(&mut |backend| next.join_row(backend, later))),
    }
}

/// Gives the first scan's rows for one probe to the joins above it. An implied merge join has no rows of its own to
/// compare, so it costs only what it makes the scan do.
pub fn read_first_scan(
    backend: &mut Backend,
    scan: &mut ScanOperator,
    probe: Probe,
    merge: Option<ImpliedMerge>,
    destination: &mut Destination,
) -> Result<(), Halt> {
    scan.begin(backend)?;
    let Some(merge) = merge else { return scan.read_range(backend, probe.stop(), destination) };
    for Restore { at, to } in merge.restores(probe.taken) {
        scan.foresee(at, probe.stop());
        scan.read_until(backend, at, destination)?;
        scan.restore(backend, to)?;
    }
    scan.foresee(probe.taken, probe.stop());
    scan.read_until(backend, probe.taken, destination).map(drop)
}

impl<'a> JoinNode<'a> {
    pub fn new(
        join: &'a Join,
        node: ScanOperator<'a>,
        entries: u64,
        probes: &'a RefCell<ProbeCursor>,
        account: Account,
    ) -> Self {
        Self { probes, account, inner: Inner { join, node, entries, has_begun: false, mark: None } }
    }

    /// The outer scan begins again.
    pub fn restart(&mut self) {
        self.inner.has_begun = false;
        self.inner.mark = None;
    }

    /// Makes a call of the inner scan, and charges it to that scan.
    pub fn with_inner<T>(
        &mut self,
        backend: &mut Backend,
        call: impl FnOnce(&mut ScanOperator, &mut Backend) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        backend.on_account(&mut self.account, |backend| call(&mut self.inner.node, backend))
    }

    fn join_row(&mut self, backend: &mut Backend, later: &mut [JoinNode]) -> Result<(), Halt> {
        let Some(probe) = self.probes.borrow_mut().next() else { return Ok(()) };
        let inner = &mut self.inner;
        backend.on_account(&mut self.account, |backend| {
            through(later, |destination| match inner.join.settings.kind {
                JoinKind::NestedLoop => inner.rescan(backend, probe, destination),
                JoinKind::Merge => inner.merge(backend, probe, destination),
            })
        })
    }
}

impl Inner<'_> {
    /// `ExecNestLoop`.
    fn rescan(&mut self, backend: &mut Backend, probe: Probe, destination: &mut Destination) -> Result<(), Halt> {
        backend.work(Work::Tuples, backend.cpu.per_rescan);
        self.node.team.launch(probe.range(), probe.stop());
        self.node.begin(backend)?;
        self.node.read_range(backend, probe.stop(), destination)
    }

    /// `ExecMergeJoin`. It learns that the matches have ended only by reading the entry after them.
    fn merge(&mut self, backend: &mut Backend, probe: Probe, destination: &mut Destination) -> Result<(), Halt> {
        backend.work(Work::Tuples, backend.cpu.per_merged_row);
        if !self.has_begun {
            self.node.team.launch(0..self.entries, 0);
            self.node.begin(backend)?;
            self.has_begun = true;
        }
        let after_first = probe.first + 1;
        if self.mark == Some(probe.first) && probe.entries > 0 {
            // The join has kept the marked row, so the scan goes on from the next.
            self.node.restore(backend, after_first)?;
        }
        self.read_until(backend, after_first, &mut Destination::Dropped)?;
        if probe.taken == 0 {
            return Ok(());
        }
        match destination {
            Destination::Join(probe_next) => probe_next(backend)?,
            Destination::Output | Destination::Dropped => backend.work(Work::Tuples, backend.cpu.per_output_row),
        }
        if self.join.settings.skip_mark_restore {
            return Ok(());
        }
        self.mark = Some(probe.first);
        self.read_until(backend, probe.first + probe.taken, destination)?;
        if probe.taken == probe.entries {
            self.read_until(backend, probe.range().end + 1, &mut Destination::Dropped)?;
        }
        Ok(())
    }

    fn read_until(&mut self, backend: &mut Backend, end: u64, destination: &mut Destination) -> Result<(), Halt> {
        let rows = self.node.read_until(backend, end, destination)?;
        backend.work(Work::Tuples, backend.cpu.per_merged_row * rows);
        Ok(())
    }
}
