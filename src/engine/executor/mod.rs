//! The executor: the nodes above the scans, which take their rows. This file runs a session's queries and Gather.
//!
//! ```text
//! outer scan -> join -> join -> output         `join` drives the inner scans
//!                |       |                     `node` has the calls that any parent makes of a scan
//!              inner   inner
//! ```
//!
//! The first scan may itself be the inner side of joins whose outer rows take no time. See `ImpliedJoins`.

mod bitmap;
mod join;
mod node;
mod scan;
pub mod session;
pub mod team;

use std::cell::RefCell;

use super::backend::{Account, Backend, Halt};
use super::clock::{Wait, Work};
use super::observe::{Detail, Report};
use super::stream::{ServerStream, Stream};
use super::world::ScanId;
use crate::workload::probes::{Probe, ProbeCursor};
use join::JoinNode;
use node::ScanOperator;
use session::Session;
use team::{Role, Team};

/// A session with what its processes share.
pub struct Query {
    session: Session,
    /// The processes that share the outer scan. Each has inner scans of its own.
    team: Team,
    probes: Vec<RefCell<ProbeCursor>>,
}

impl Query {
    pub fn new(session: Session) -> Self {
        let probes = session.probe_cursors().into_iter().map(RefCell::new).collect();
        Self { team: Team::new(session.outer.scan.parallel_workers), probes, session }
    }
}

/// One process's part in a session, from its first query to its last. Its inner scans are numbered from `first_inner`.
/// Returns a report for each scan, the outer first.
pub fn run(backend: &mut Backend, query: &Query, role: Role, first_inner: ScanId) -> Result<Vec<Report>, Halt> {
    let session = &query.session;
    if role == Role::Leader && session.outer.detail == Detail::Events {
        backend.process.clock.log = Some(Vec::new());
    }
    let inner_teams: Vec<Team> = session.joins.iter().map(|_| Team::new(0)).collect();
    let library = session.server.as_ref().map(|code| code.build.instance()).transpose();
    let library = library.map_err(|error| backend.halt(error))?;
    let postgres = &backend.postgres;
    let node = |number: usize, plan, team| match session.server.as_ref().zip(library.as_ref()) {
        None => ScanOperator::new(postgres, plan, team, role, |options| Stream::new(postgres, options)),
        Some((code, library)) => ScanOperator::new(postgres, plan, team, role, |options| {
            ServerStream::new(code.clone(), library.for_scan(number), postgres, options)
        }),
    };
    let joins = session.joins.iter().enumerate().map(|(number, (join, inner))| {
        let (entries, account) =
            (inner.scan.entries_in_range(inner.index.rows), Account::of(first_inner + number as u16));
        JoinNode::new(join, node(1 + number, inner, &inner_teams[number]), entries, &query.probes[number], account)
    });
    let executor = Executor { query, role, outer: node(0, &session.outer, &query.team), joins: joins.collect() };
    let mut reports = executor.run(backend)?;
    if let Some(library) = library {
        reports[0].reached = library.reached();
    }
    Ok(reports)
}

struct Executor<'a> {
    query: &'a Query,
    role: Role,
    outer: ScanOperator<'a>,
    joins: Vec<JoinNode<'a>>,
}

impl Executor<'_> {
    fn run(mut self, backend: &mut Backend) -> Result<Vec<Report>, Halt> {
        let session = &self.query.session;
        let consumer = &session.outer.consumer;
        // Gather starts new workers for every rescan, so a worker's every scan is a query of its own.
        let rescans = if self.role == Role::Leader { session.implied_joins.loops_per_query() } else { 1 };
        for number in 0..consumer.scans() {
            let begins_query = number % rescans == 0;
            let ends_query = (number + 1) % rescans == 0;
            if begins_query && number > 0 {
                self.each_scan(backend, |scan, _| {
                    scan.begin_query();
                    Ok(())
                })?;
                backend.wait_for_abandoned_reads()?;
            }
            backend.check()?;
            let probe = session.outer_probe(number);
            match self.role {
                Role::Leader => self.launch(backend, probe, begins_query)?,
                Role::Worker => self.await_launch(backend, number)?,
            }
            self.joins.iter_mut().for_each(JoinNode::restart);
            join::through(&mut self.joins, |destination| {
                join::read_first_scan(backend, &mut self.outer, probe, session.implied_joins.merge, destination)
            })?;
            match self.role {
                Role::Leader => self.gather(backend, ends_query)?,
                Role::Worker => self.leave(backend)?,
            }
        }
        self.each_scan(backend, |scan, backend| scan.report(backend))
    }

    fn each_scan<T>(
        &mut self,
        backend: &mut Backend,
        call: impl Fn(&mut ScanOperator, &mut Backend) -> Result<T, Halt>,
    ) -> Result<Vec<T>, Halt> {
        let outer = call(&mut self.outer, backend);
        [outer].into_iter().chain(self.joins.iter_mut().map(|join| join.with_inner(backend, &call))).collect()
    }

    fn end_scans(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.outer.end(backend)?;
        self.joins.iter_mut().try_for_each(|join| join.with_inner(backend, |scan, backend| scan.end(backend)))
    }

    fn launch(&mut self, backend: &mut Backend, probe: Probe, begins_query: bool) -> Result<(), Halt> {
        if begins_query {
            backend.work(Work::Tuples, backend.cpu.per_query);
        }
        if self.query.session.implied_joins.nested_loop.is_some() {
            backend.work(Work::Tuples, backend.cpu.per_rescan);
        }
        backend.process.catch_up()?;
        self.query.probes.iter().for_each(|probes| probes.borrow_mut().restart());
        self.query.team.launch(probe.range(), probe.stop());
        self.query.team.wake(backend);
        Ok(())
    }

    fn await_launch(&mut self, backend: &mut Backend, number: u64) -> Result<(), Halt> {
        let team = &self.query.team;
        team.wait(backend, Wait::NotLaunched, || team.launches.get() > number)?;
        backend.work(Work::Tuples, backend.cpu.process_start);
        Ok(())
    }

    fn gather(&mut self, backend: &mut Backend, ends_query: bool) -> Result<(), Halt> {
        let team = &self.query.team;
        team.wait(backend, Wait::Team, || team.workers_running.get() == 0)?;
        if ends_query {
            self.end_scans(backend)?;
            self.outer.note_query();
        }
        Ok(())
    }

    fn leave(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.end_scans(backend)?;
        backend.process.catch_up()?;
        self.query.team.workers_running.update(|running| running - 1);
        self.query.team.wake(backend);
        Ok(())
    }
}
