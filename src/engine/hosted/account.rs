//! What one session of the guest has done and waited for, with its parallel workers and the reads made for it.

use super::guest::{HostedSession, ProcessNumber};
use crate::base::units::{Nanos, Relation};
use crate::engine::backend::Process;
use crate::engine::clock::Times;
use crate::engine::observe::{Counters, Detail, DeviceRead, Mark, Marks, Metrics, Observation, Timeline};
use crate::engine::run::Outcome;
use crate::engine::world::ScanId;

pub struct Account {
    pub leader: ProcessNumber,
    pub has_implied_merge: bool,
    /// Its client has had every answer.
    pub has_ended: bool,
    pub device_reads: Vec<DeviceRead>,
    detail: Detail,
    /// Every buffer access counts as a hit here, until the reads are taken off at the end.
    counters: Counters,
    times: Times,
    marks: Marks,
    /// Known once it is closed. Nothing is added after that.
    elapsed: Option<Nanos>,
    timeline: Option<Timeline>,
}

impl Account {
    pub fn new(session: &HostedSession, detail: Detail) -> Self {
        Self {
            leader: session.process,
            has_implied_merge: session.has_implied_merge,
            has_ended: false,
            device_reads: Vec::new(),
            detail,
            counters: Counters::default(),
            times: Times::default(),
            marks: Marks::default(),
            elapsed: None,
            timeline: None,
        }
    }

    pub fn logs_waits(&self) -> bool {
        self.detail >= Detail::Events
    }

    pub fn note(&mut self, observation: Observation) {
        if self.elapsed.is_none() {
            self.counters.record(observation);
        }
    }

    pub fn add_worker(&mut self, counters: &Counters, times: &Times) {
        if self.elapsed.is_none() {
            self.counters.absorb(counters);
            self.times.absorb(times);
        }
    }

    pub fn note_progress(&mut self, session: usize, leader: &Counters, process: &Process) {
        if self.detail != Detail::Counters && self.elapsed.is_none() {
            self.marks.offer(|| mark(session, leader, process));
        }
    }

    /// The leader must have caught up.
    pub fn close(&mut self, session: usize, leader: &Counters, process: &mut Process) {
        if self.elapsed.is_some() {
            return;
        }
        self.add_worker(leader, &process.clock.times);
        self.counters.queries = leader.queries;
        self.counters.device = process.world().device.use_by(session as ScanId, process.clock.now());
        self.elapsed = Some(process.clock.now());
        if self.detail != Detail::Counters {
            let last = mark(session, leader, process);
            self.timeline = Some(std::mem::take(&mut self.marks).into_timeline(last, &mut process.clock));
        }
    }

    pub fn outcome(mut self, peak_io_workers: u32) -> Outcome {
        let (elapsed, counters) = (self.elapsed.unwrap_or_default(), &mut self.counters);
        // The server counts the accesses to a table's maps with those to its heap.
        let of_maps = counters.blocks_read[Relation::Map];
        for (relation, others) in [(Relation::Heap, of_maps), (Relation::Index, 0)] {
            counters.hits[relation] = counters.hits[relation].saturating_sub(counters.blocks_read[relation] + others);
        }
        let metrics = Metrics { peak_io_workers, ..Metrics::new(counters, &self.times, elapsed, elapsed) };
        if let Some(timeline) = &mut self.timeline {
            timeline.device_reads = self.device_reads;
        }
        let timelines = self.timeline.into_iter().collect();
        let (scans, clients, reached, access_logs) = Default::default();
        Outcome { metrics, scans, timelines, clients, reached, elapsed, access_logs }
    }
}

fn mark(session: usize, leader: &Counters, process: &Process) -> Mark {
    let time = process.clock.now();
    Mark {
        rows: leader.rows,
        pages: leader.hits.values().sum(),
        time,
        waited: process.clock.times.all_waits(),
        queue_integral: process.world().device.use_by(session as ScanId, time).own_residence,
    }
}
