//! The executor: the nodes above the scan, which take its rows. It runs queries, rescans, marks and Gather, and pays
//! for each row.

mod scan;
pub mod session;
pub mod team;

use super::backend::{Backend, Halt};
use super::clock::{Wait, Work};
use super::config::ScanKind;
use super::observe::{Detail, Observation, Report};
use super::stream::{ReadStream, ServerStream, Stream};
use crate::base::units::Nanos;
use scan::{IndexScan, Scan, TableScan};
use session::{Foresight, Session};
use team::{Role, Team};

/// One process's part in a session, from its first query to its last.
pub fn run(backend: &mut Backend, session: &Session, team: &Team, role: Role) -> Result<Report, Halt> {
    if role == Role::Leader && session.detail == Detail::Events {
        backend.process.clock.log = Some(Vec::new());
    }
    let options = scan::stream_options(&backend.postgres, session);
    match &session.server {
        None => run_on(Stream::new(&backend.postgres, options), backend, session, team, role),
        Some(code) => {
            let instance = code.build.instance().map_err(|error| backend.halt(error))?;
            run_on(ServerStream::new(code.clone(), instance, &backend.postgres, options), backend, session, team, role)
        }
    }
}

fn run_on(
    stream: impl ReadStream,
    backend: &mut Backend,
    session: &Session,
    team: &Team,
    role: Role,
) -> Result<Report, Halt> {
    match session.scan.kind {
        ScanKind::Index => Executor::new(session, team, role, IndexScan::new(session, team, role, stream)).run(backend),
        ScanKind::Bitmap | ScanKind::Sequential => {
            let scan = TableScan::new(&backend.postgres, session, team, role, stream);
            Executor::new(session, team, role, scan).run(backend)
        }
    }
}

/// How far the consumer is through `consumer.cpu_phases`.
#[derive(Default)]
struct Phase {
    number: usize,
    rows_spent: u64,
}

struct Executor<'a, S> {
    session: &'a Session,
    team: &'a Team,
    role: Role,
    scan: S,
    phase: Phase,
}

impl<'a, S: Scan> Executor<'a, S> {
    fn new(session: &'a Session, team: &'a Team, role: Role, scan: S) -> Self {
        Self { session, team, role, scan, phase: Phase::default() }
    }

    fn run(mut self, backend: &mut Backend) -> Result<Report, Halt> {
        // Gather starts new workers for every rescan, so a worker's every scan is a query of its own.
        let rescans = self.session.consumer.rescans.filter(|_| self.role == Role::Leader).unwrap_or(1);
        for number in 0..self.session.consumer.scans() {
            let begins_query = number % rescans == 0;
            let ends_query = (number + 1) % rescans == 0;
            if begins_query && number > 0 {
                let descriptor = self.scan.descriptor();
                descriptor.policy = (self.session.make_policy)();
                descriptor.state.drops = 0;
                backend.wait_for_abandoned_reads()?;
            }
            backend.check()?;
            match self.role {
                Role::Leader => self.launch(backend, number, begins_query)?,
                Role::Worker => self.await_launch(backend, number)?,
            }
            self.scan_once(backend)?;
            match self.role {
                Role::Leader => self.gather(backend, ends_query)?,
                Role::Worker => self.leave(backend)?,
            }
        }
        self.scan.into_report(backend)
    }

    fn launch(&mut self, backend: &mut Backend, number: u64, begins_query: bool) -> Result<(), Halt> {
        if begins_query {
            backend.work(Work::Tuples, backend.cpu.per_query);
        }
        backend.process.catch_up()?;
        self.team.launch(self.session.key_range(number), self.session.first_stretch());
        self.team.wake(backend);
        Ok(())
    }

    fn await_launch(&mut self, backend: &mut Backend, number: u64) -> Result<(), Halt> {
        self.team.wait(backend, Wait::NotLaunched, || self.team.launches.get() > number)?;
        backend.work(Work::Tuples, backend.cpu.process_start);
        Ok(())
    }

    fn gather(&mut self, backend: &mut Backend, ends_query: bool) -> Result<(), Halt> {
        self.team.wait(backend, Wait::Team, || self.team.workers_running.get() == 0)?;
        if ends_query {
            self.scan.end(backend)?;
            self.scan.descriptor().note(Observation::Query);
        }
        Ok(())
    }

    fn leave(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.scan.end(backend)?;
        backend.process.catch_up()?;
        self.team.workers_running.update(|running| running - 1);
        self.team.wake(backend);
        Ok(())
    }

    /// One scan of the team's key range, with a merge join's steps back.
    fn scan_once(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        let (session, team) = (self.session, self.team);
        let rows = session.rows_per_scan();
        let mut furthest = session.first_stretch();
        self.scan.begin(backend)?;
        loop {
            match session.foresight {
                // Which process will meet the stop is not known beforehand.
                _ if team.is_parallel() => {}
                Foresight::None => {}
                Foresight::Stop => self.scan.set_horizon(session.stop()),
                Foresight::StopAndRestores => self.scan.set_horizon(furthest),
            }
            self.consume(backend)?;
            let Some(every) = session.consumer.restore_every.filter(|_| furthest < rows) else { return Ok(()) };
            let mark = furthest - session.consumer.restore_back;
            self.scan.restore(backend, mark)?;
            furthest = rows.min(furthest + every);
            team.rows_wanted.set(furthest - mark);
        }
    }

    /// Takes rows until the team has as many as it wants, or the scan ends.
    fn consume(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        let wanted = &self.team.rows_wanted;
        // The rows that pass the filter are evenly spaced, so their cost is spread over all.
        let mut extra = Nanos::from_f64(backend.cpu.per_output_row.as_f64() * self.session.consumer.filter);
        if self.session.scan.kind == ScanKind::Index {
            extra += backend.cpu.index_fetch;
        }
        while wanted.get() > 0 {
            backend.check()?;
            let Some(available) = self.scan.fetch(backend)? else { break };
            let (rows, per_tuple) = self.take_from_phase(available.min(wanted.get()), backend.cpu.per_tuple);
            wanted.update(|wanted| wanted - rows);
            self.scan.advance(rows);
            backend.work(Work::Tuples, (per_tuple + extra) * rows);
            self.scan.descriptor().note(Observation::Rows(rows));
        }
        Ok(())
    }

    /// How many of `rows` have the same cost as the first, and that cost.
    #[inline]
    fn take_from_phase(&mut self, rows: u64, per_tuple: Nanos) -> (u64, Nanos) {
        let Some(phases) = &self.session.consumer.cpu_phases else { return (rows, per_tuple) };
        let phase = &phases[self.phase.number];
        let rows = rows.min(phase.rows - self.phase.rows_spent);
        self.phase.rows_spent += rows;
        if self.phase.rows_spent == phase.rows {
            self.phase = Phase { number: (self.phase.number + 1) % phases.len(), rows_spent: 0 };
        }
        (rows, phase.per_tuple)
    }
}
