//! The executor above the scan: queries, rescans, marks and the cost of each row.

use super::backend::Backend;
use super::clock::Work;
use super::config::Setup;
use super::observe::Event;
use super::scan::Scan;
use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::policy::Decider;
use crate::workload::Index;

struct Executor<'a> {
    setup: &'a Setup,
    scan: Scan<'a>,
    knows_stop: bool,
    /// The CPU phase, and the rows spent in it.
    phase: (usize, u64),
}

pub fn run<'a>(
    setup: &'a Setup,
    index: &'a Index,
    backend: Backend<'a>,
    decider: &dyn Fn() -> Decider,
    knows_stop: bool,
) -> Result<Backend<'a>> {
    let consumer = &setup.consumer;
    let entries = consumer.entries_per_scan(index.rows);
    let from_random_keys = consumer.queries.is_some() || consumer.rescans.is_some();
    let (keys, rescans) = (setup.seed.named("start keys"), consumer.rescans.unwrap_or(1));
    let mut executor = Executor { setup, scan: Scan::new(setup, index, backend, decider()), knows_stop, phase: (0, 0) };
    for query in 0..consumer.queries.unwrap_or(1) {
        if query > 0 {
            executor.scan.replace_policy(decider());
        }
        executor.scan.backend.clock.work(Work::Tuples, setup.machine.cpu.per_query);
        for rescan in 0..rescans {
            let first =
                if from_random_keys { keys.below(query * rescans + rescan, index.rows - entries + 1) } else { 0 };
            executor.pass_over(first, first + entries)?;
        }
        executor.scan.end();
        executor.scan.backend.note(Event::Query);
    }
    executor.scan.backend.check()?;
    Ok(executor.scan.backend)
}

impl Executor<'_> {
    /// One scan of the entries `first..end`, with a merge join's steps back.
    fn pass_over(&mut self, first: u64, end: u64) -> Result<()> {
        let consumer = &self.setup.consumer;
        let (mut at, mut furthest) = (first, first);
        self.scan.search(first);
        loop {
            furthest = consumer.restore_every.map_or(end, |every| end.min(furthest + every));
            if self.knows_stop {
                self.scan.set_horizon(furthest);
            }
            self.consume(furthest - at)?;
            if furthest == end {
                return Ok(());
            }
            at = furthest - consumer.restore_back;
            self.scan.restore(at);
        }
    }

    fn consume(&mut self, mut entries: u64) -> Result<()> {
        let cpu = &self.setup.machine.cpu;
        // The rows that pass the filter are evenly spaced, so their cost is spread over all.
        let output = Nanos::from_f64(cpu.per_output_row.as_f64() * self.setup.consumer.filter);
        let Some(phases) = &self.setup.consumer.cpu_phases else {
            return self.scan.consume(entries, cpu.per_tuple + output);
        };
        while entries > 0 {
            let (number, spent) = self.phase;
            let phase = &phases[number];
            let rows = entries.min(phase.rows - spent);
            self.scan.consume(rows, phase.per_tuple + output)?;
            self.phase =
                if spent + rows == phase.rows { ((number + 1) % phases.len(), 0) } else { (number, spent + rows) };
            entries -= rows;
        }
        Ok(())
    }
}
