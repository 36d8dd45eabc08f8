//! The scanning process: its clock, its buffers and its way to the disk.

use std::cell::OnceCell;

use super::Outcome;
use super::buffers::{Buffers, Page, Status};
use super::clock::{Clock, Limit, Wait, Work};
use super::config::{Cpu, Setup};
use super::io::Io;
use super::io::kernel::Kernel;
use super::observe::{Counters, Detail, Event, Future, Metrics, Timeline};
use crate::base::error::{Error, Result};
use crate::base::units::{Block, Extent, Nanos, Relation};
use crate::policy::Rules;
use crate::policy::view::{CHEAP_PINS, Sense, Senses};
use crate::workload::{Cache, Workload};

/// No step between two checks can take the clock from here to an overflow.
const END_OF_TIME: Nanos = Nanos(1 << 61);

pub struct Backend<'a> {
    pub cpu: &'a Cpu,
    pub clock: Clock,
    pub buffers: Buffers<'a>,
    pub io: Io<'a>,
    pub counters: Counters,
    pub timeline: Option<Timeline>,
    pub future: Option<Future>,
    /// What the last read that was reported to the policy took.
    pub last_read_time: Nanos,
    failure: OnceCell<Error>,
}

impl<'a> Backend<'a> {
    pub fn new(setup: &'a Setup, workload: Workload<'a>, rules: &Rules) -> Self {
        Self::over(setup, workload.cache, [workload.index.heap_pages, workload.index.index_pages], rules)
    }

    pub fn over(setup: &'a Setup, cache: &'a Cache, relation_blocks: [u64; 2], rules: &Rules) -> Self {
        Self {
            cpu: &setup.machine.cpu,
            clock: Clock::default(),
            buffers: Buffers::new(setup.postgres.buffers(), cache, relation_blocks, setup.seed),
            io: Io::new(setup, Kernel::new(setup, cache, relation_blocks), rules.offload_large_reads),
            counters: Counters::default(),
            timeline: None,
            future: None,
            last_read_time: Nanos::ZERO,
            failure: OnceCell::new(),
        }
    }

    pub fn watch(&mut self, detail: Detail, planned_rows: u64) {
        self.timeline = (detail != Detail::Counters).then(|| Timeline::new(planned_rows, detail));
        if detail == Detail::Events {
            self.clock.log = Some(Vec::new());
            self.io.device(Nanos::ZERO).log = Some(Vec::new());
        }
    }

    #[inline(always)]
    pub fn note(&mut self, event: Event) {
        self.counters.count(event);
    }

    /// Shows a block switch to the observers that follow the scan, if there are any. A stopped stream has no distance.
    #[inline]
    pub fn note_switch(&mut self, block: Block, distance: Option<u32>) {
        if let Some(timeline) = &mut self.timeline {
            let now = self.clock.now();
            timeline.sample(self.counters.rows, distance, &self.clock, || self.io.device(now).queue_integral(now));
        }
        if let Some(future) = &mut self.future {
            future.note_switch(block);
        }
    }

    #[inline(always)]
    pub fn pin(&mut self, page: Page) {
        if self.buffers.pinned >= CHEAP_PINS {
            self.clock.work(Work::Prefetch, self.cpu.extra_pin);
        }
        self.clock.work(Work::Buffers, self.cpu.buffer_hit);
        self.buffers.pin(page);
    }

    /// Changes nothing that is simulated; see [`Buffers::warm`].
    #[inline(always)]
    pub fn warm(&self, block: Block) {
        self.buffers.warm(block);
        self.io.kernel.warm(block);
    }

    /// `ReadBuffer`: pins one page outside any stream, and answers whether it had to be read.
    pub fn read_buffer(&mut self, relation: Relation, block: Block) -> (Page, bool) {
        let (page, status) = self.buffers.find(relation, block);
        self.pin(page);
        if status != Status::Absent {
            self.note(Event::Hit(relation));
            return (page, false);
        }
        self.read_in_backend(Extent { relation, first: block, blocks: 1 });
        self.buffers.validate(page, false);
        if let Some(future) = &mut self.future {
            future.note_miss(relation, block);
        }
        (page, true)
    }

    pub fn read_index_page(&mut self, block: Block) {
        let (page, _) = self.read_buffer(Relation::Index, block);
        self.buffers.unpin(page);
    }

    /// Reads pinned pages at once. Returns the time that took.
    pub fn read_in_backend(&mut self, extent: Extent) -> Nanos {
        let began = self.clock.now();
        let wait = if extent.relation == Relation::Heap { Wait::Heap(Limit::Synchronous) } else { Wait::Index };
        self.io.read_in_backend(&mut self.clock, extent, wait);
        let took = self.clock.now() - began;
        self.note(Event::Read(extent));
        self.note(Event::IoTime(took));
        if extent.relation == Relation::Heap {
            self.note(Event::Stall);
            self.last_read_time = took;
        }
        took
    }

    /// Fails once the policy has, or the clock has run out.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.failure.get().is_none() && self.clock.now() < END_OF_TIME { Ok(()) } else { Err(self.failure()) }
    }

    #[cold]
    fn failure(&self) -> Error {
        let out_of_time =
            || Error::new("the run would take over 70 years of simulated time; check its costs and units");
        self.failure.get().cloned().unwrap_or_else(out_of_time)
    }

    pub fn finish(mut self) -> Outcome {
        let now = self.clock.now();
        let device = self.io.device(now);
        let (queue_integral, device_reads) = (device.queue_integral(now), device.log.take());
        if let Some(timeline) = &mut self.timeline {
            timeline.close(self.counters.rows, &mut self.clock, queue_integral, device_reads.unwrap_or_default());
        }
        let mut metrics = Metrics::new(&self.counters, &self.clock, queue_integral);
        metrics.evictions = self.buffers.evictions;
        metrics.cache_overflowed = self.buffers.overflows();
        Outcome { metrics, timeline: self.timeline }
    }
}

impl Senses for Backend<'_> {
    fn pay_for(&self, sense: Sense) {
        let cost = match sense {
            Sense::Clock => self.cpu.clock_read,
            Sense::ReadTime => self.cpu.clock_read * 2u32,
            Sense::Peek => self.cpu.peek,
        };
        self.clock.work(Work::Prefetch, cost);
    }

    fn now(&self) -> Nanos {
        self.clock.now()
    }

    fn last_read_time(&self) -> Nanos {
        self.last_read_time
    }

    fn is_cached(&self, block: Block) -> bool {
        self.buffers.holds_heap_block(block)
    }

    fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }
}
