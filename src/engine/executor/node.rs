//! A scan node: the calls that any parent makes of a scan, and the price of each row.

use std::cell::Cell;

use super::scan::{self, IndexScan, Scan, TableScan};
use super::session::{Foresight, ScanPlan};
use super::team::{Role, Team};
use crate::base::units::Nanos;
use crate::engine::backend::{Backend, Halt};
use crate::engine::clock::Work;
use crate::engine::config::{Consumer, Postgres, ScanKind};
use crate::engine::observe::{Observation, Report};
use crate::engine::stream::{ReadStream, StreamOptions};

/// Where the rows of a scan go.
pub enum Destination<'d> {
    /// Nowhere: a merge join passes over them.
    Dropped,
    /// Out of the query.
    Output,
    /// Into a join, one at a time.
    Join(&'d mut dyn FnMut(&mut Backend) -> Result<(), Halt>),
}

pub struct ScanOperator<'a> {
    plan: &'a ScanPlan,
    pub team: &'a Team,
    scan: Box<dyn RowSource + 'a>,
    phase: Phase,
    /// The next entry that it will return, counted from the start of its key range.
    position: u64,
}

impl<'a> ScanOperator<'a> {
    pub fn new<R: ReadStream + 'a>(
        postgres: &Postgres,
        plan: &'a ScanPlan,
        team: &'a Team,
        role: Role,
        make_stream: impl FnOnce(StreamOptions) -> R,
    ) -> Self {
        let stream = make_stream(scan::stream_options(postgres, plan));
        let scan: Box<dyn RowSource> = match plan.scan.kind {
            ScanKind::Index => Box::new(IndexScan::new(plan, team, role, stream)),
            ScanKind::Bitmap | ScanKind::Sequential => Box::new(TableScan::new(postgres, plan, team, role, stream)),
        };
        Self { plan, team, scan, phase: Phase::default(), position: 0 }
    }

    /// Each query after the first has a new policy.
    pub fn begin_query(&mut self) {
        let descriptor = self.scan.descriptor();
        descriptor.policy = (self.plan.make_policy)();
        descriptor.state.forget_query();
    }

    /// Begins a scan, or a rescan, of the key range that the team has been launched on.
    pub fn begin(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.position = 0;
        self.scan.descriptor().note(Observation::Loop);
        self.scan.begin(backend)
    }

    /// Tells the clairvoyant reference, and no other policy, the rows at which the next restore and the stop will come.
    pub fn foresee(&mut self, restore: u64, stop: u64) {
        match self.plan.foresight {
            // Which process will meet the stop is not known beforehand.
            _ if self.team.is_parallel() => {}
            Foresight::None => {}
            Foresight::Stop => self.scan.set_horizon(stop),
            Foresight::StopAndRestores => self.scan.set_horizon(restore.min(stop)),
        }
    }

    /// What a nested loop asks: the rows of the key range that the team has been launched on, up to `stop`. The join
    /// passes nothing down, so look-ahead ends only with the key range.
    pub fn read_range(&mut self, backend: &mut Backend, stop: u64, destination: &mut Destination) -> Result<(), Halt> {
        self.foresee(u64::MAX, stop);
        self.take(backend, destination)
    }

    /// What a merge join asks: the rows before the entry `end`. Returns how many it got.
    pub fn read_until(&mut self, backend: &mut Backend, end: u64, destination: &mut Destination) -> Result<u64, Halt> {
        if end <= self.position {
            return Ok(0);
        }
        let wanted = end - std::mem::replace(&mut self.position, end);
        self.team.rows_wanted.set(wanted);
        self.take(backend, destination)?;
        Ok(wanted - self.team.rows_wanted.get())
    }

    /// Takes rows until the team has as many as it wants, or the scan ends.
    fn take(&mut self, backend: &mut Backend, destination: &mut Destination) -> Result<(), Halt> {
        self.scan.take(backend, self.plan, &self.team.rows_wanted, &mut self.phase, destination)
    }

    /// Goes back to a mark. `row` is the next to be returned.
    pub fn restore(&mut self, backend: &mut Backend, row: u64) -> Result<(), Halt> {
        self.position = row;
        self.scan.restore(backend, row)
    }

    pub fn end(&mut self, backend: &mut Backend) -> Result<(), Halt> {
        self.scan.end(backend)
    }

    pub fn note_query(&mut self) {
        self.scan.descriptor().note(Observation::Query);
    }

    pub fn report(&mut self, backend: &mut Backend) -> Result<Report, Halt> {
        self.scan.report(backend)
    }
}

/// The loop over the rows is compiled for each type of scan, so that a row costs no dynamic call.
trait RowSource: Scan {
    fn take(
        &mut self,
        backend: &mut Backend,
        plan: &ScanPlan,
        wanted: &Cell<u64>,
        phase: &mut Phase,
        destination: &mut Destination,
    ) -> Result<(), Halt>;
}

impl<S: Scan> RowSource for S {
    fn take(
        &mut self,
        backend: &mut Backend,
        plan: &ScanPlan,
        wanted: &Cell<u64>,
        phase: &mut Phase,
        destination: &mut Destination,
    ) -> Result<(), Halt> {
        let consumer = &plan.consumer;
        let mut extra = if plan.scan.kind == ScanKind::Index { backend.cpu.index_fetch } else { Nanos::ZERO };
        if matches!(destination, Destination::Output) {
            // The rows that pass the filter are evenly spaced, so their cost is spread over all.
            extra += Nanos::from_f64(backend.cpu.per_output_row.as_f64() * consumer.filter);
        }
        let most_at_once = if matches!(destination, Destination::Join(_)) { 1 } else { u64::MAX };
        while wanted.get() > 0 {
            backend.check()?;
            let Some(available) = self.fetch(backend)? else { break };
            let rows = available.min(wanted.get()).min(most_at_once);
            let (rows, per_tuple) = phase.take(consumer, rows, backend.cpu.per_tuple);
            wanted.update(|wanted| wanted - rows);
            self.advance(rows);
            backend.work(Work::Tuples, (per_tuple + extra) * rows);
            self.descriptor().note(Observation::Rows(rows));
            if let Destination::Join(probe) = destination {
                let entries = self.descriptor().state.entries;
                if consumer.passing(entries) > consumer.passing(entries - rows) {
                    probe(backend)?;
                }
            }
        }
        Ok(())
    }
}

/// How far the consumer is through `consumer.cpu_phases`.
#[derive(Default)]
struct Phase {
    number: usize,
    rows_spent: u64,
}

impl Phase {
    /// How many of `rows` have the same cost as the first, and that cost.
    #[inline]
    fn take(&mut self, consumer: &Consumer, rows: u64, per_tuple: Nanos) -> (u64, Nanos) {
        let Some(phases) = &consumer.cpu_phases else { return (rows, per_tuple) };
        let phase = &phases[self.number];
        let rows = rows.min(phase.rows - self.rows_spent);
        self.rows_spent += rows;
        if self.rows_spent == phase.rows {
            *self = Self { number: (self.number + 1) % phases.len(), rows_spent: 0 };
        }
        (rows, phase.per_tuple)
    }
}
