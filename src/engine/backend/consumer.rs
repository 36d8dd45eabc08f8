//! The executor above the scan: queries, rescans, marks, Gather, and the cost of each row.

use super::scan::{IndexScan, Scan, TableScan};
use super::session::{Foresight, Session};
use super::team::Team;
use super::{Backend, Report};
use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::engine::clock::{Wait, Work};
use crate::engine::config::ScanKind;
use crate::engine::observe::Observation;

/// One process's part in a session, from its first query to its last.
pub async fn run<'a>(
    session: &'a Session<'a>,
    team: &'a Team,
    is_leader: bool,
    backend: Backend<'a>,
) -> Result<Report> {
    match session.scan.kind {
        ScanKind::Index => Executor::new(session, team, IndexScan::new(session, team, backend)).run(is_leader).await,
        _ => Executor::new(session, team, TableScan::new(session, team, backend)).run(is_leader).await,
    }
}

struct Executor<'a, S> {
    session: &'a Session<'a>,
    team: &'a Team,
    scan: S,
    /// The CPU phase, and the rows spent in it.
    phase: (usize, u64),
}

impl<'a, S: Scan<'a>> Executor<'a, S> {
    fn new(session: &'a Session<'a>, team: &'a Team, scan: S) -> Self {
        Self { session, team, scan, phase: (0, 0) }
    }

    async fn run(mut self, is_leader: bool) -> Result<Report> {
        // Gather starts new workers for every rescan, so a worker's every scan is a query of its own.
        let rescans = self.session.consumer.rescans.filter(|_| is_leader).unwrap_or(1);
        for number in 0..self.session.consumer.scans() {
            let (begins_query, ends_query) = (number % rescans == 0, (number + 1) % rescans == 0);
            if begins_query && number > 0 {
                self.scan.replace_policy((self.session.make_policy)());
                self.scan.backend().wait_for_abandoned_reads().await;
            }
            self.scan.backend().check()?;
            if is_leader {
                self.launch(number, begins_query).await
            } else {
                self.await_launch(number).await
            }
            self.scan_once().await?;
            if is_leader { self.gather(ends_query).await } else { self.leave().await }
        }
        self.scan.into_backend().finish().await
    }

    async fn launch(&mut self, number: u64, begins_query: bool) {
        let backend = self.scan.backend();
        backend.work(Work::Tuples, backend.cpu.per_query * u32::from(begins_query));
        backend.catch_up().await;
        self.team.launch(self.session.key_range(number), self.session.first_stretch());
        backend.wake_team(self.team);
    }

    async fn await_launch(&mut self, number: u64) {
        let (backend, team) = (self.scan.backend(), self.team);
        backend.wait_for_team(team, Wait::NotLaunched, || team.launches.get() > number).await;
        backend.work(Work::Tuples, backend.cpu.process_start);
    }

    async fn gather(&mut self, ends_query: bool) {
        let team = self.team;
        self.scan.backend().wait_for_team(team, Wait::Team, || team.workers_running.get() == 0).await;
        if ends_query {
            self.scan.end().await;
            self.scan.backend().note(Observation::Query);
        }
    }

    async fn leave(&mut self) {
        self.scan.end().await;
        self.scan.backend().catch_up().await;
        self.team.workers_running.update(|running| running - 1);
        self.scan.backend().wake_team(self.team);
    }

    /// One scan of the team's key range, with a merge join's steps back.
    async fn scan_once(&mut self) -> Result<()> {
        let (session, team) = (self.session, self.team);
        let (rows, mut furthest) = (session.rows_per_scan(), session.first_stretch());
        self.scan.begin().await?;
        loop {
            match session.foresight {
                // Which process will meet the stop is not known beforehand.
                _ if team.is_parallel() => {}
                Foresight::None => {}
                Foresight::Stop => self.scan.set_horizon(session.stop()),
                Foresight::StopAndRestores => self.scan.set_horizon(furthest),
            }
            self.consume().await?;
            let Some(every) = session.consumer.restore_every.filter(|_| furthest < rows) else { return Ok(()) };
            let mark = furthest - session.consumer.restore_back;
            self.scan.restore(mark).await;
            furthest = rows.min(furthest + every);
            team.rows_wanted.set(furthest - mark);
        }
    }

    /// Takes rows until the team has as many as it wants, or the scan ends.
    async fn consume(&mut self) -> Result<()> {
        let (consumer, wanted, cpu) = (self.session.consumer, &self.team.rows_wanted, self.scan.backend().cpu);
        // The rows that pass the filter are evenly spaced, so their cost is spread over all.
        let output = Nanos::from_f64(cpu.per_output_row.as_f64() * consumer.filter);
        let extra = output + if self.session.scan.kind == ScanKind::Index { cpu.index_fetch } else { Nanos::ZERO };
        while wanted.get() > 0 {
            self.scan.backend().check()?;
            let Some(available) = self.scan.fetch().await else { break };
            let (mut rows, mut per_tuple) = (available.min(wanted.get()), cpu.per_tuple);
            if let Some(phases) = &consumer.cpu_phases {
                let (number, spent) = self.phase;
                (rows, per_tuple) = (rows.min(phases[number].rows - spent), phases[number].per_tuple);
                let is_over = spent + rows == phases[number].rows;
                self.phase = if is_over { ((number + 1) % phases.len(), 0) } else { (number, spent + rows) };
            }
            wanted.update(|wanted| wanted - rows);
            self.scan.advance(rows);
            let backend = self.scan.backend();
            backend.work(Work::Tuples, (per_tuple + extra) * rows);
            backend.note(Observation::Rows(rows));
        }
        Ok(())
    }
}
