//! What all backends share: the clock, the cores, shared buffers, the I/O workers, the kernel and the device.
//!
//! The world moves only by events, in the order of time. A backend calls into it only when it has caught up with the
//! clock, so every part sees its requests in that order too.

mod arrivals;
pub mod batches;
pub mod buffers;
mod cached_file;
mod cores;
pub mod device;
mod drive;
mod drive_read_ahead;
mod events;
mod guest_reads;
mod kernel;
mod pool;
mod read_ahead;
pub mod reads;
mod threads;
mod workers;

use std::sync::Arc;

use enum_map::{EnumMap, enum_map};

use super::config::{Cpu, Setup};
use crate::base::random::Seed;
use crate::base::units::{Block, Nanos, Relation};
use crate::workload::Cache;
use arrivals::Recipient;
use batches::Batches;
use buffers::Buffers;
use cores::{Cores, ProcessId};
use device::Device;
use events::{Event, EventQueue};
use kernel::Kernel;
use pool::Pool;
use reads::{BackendIo, Read};
use threads::KernelThreads;
use workers::WorkerPool;

pub type BackendId = u16;
/// Says whose reads are whose. A backend's first scan has the backend's number, and the inner scans of joins follow.
pub type ScanId = u16;
type WorkerId = u16;
type ThreadId = u32;
pub type ReadId = u32;
type RequestId = u32;

/// A table with its index and visibility map, as a run finds it.
#[derive(Clone)]
pub struct StoredTable {
    pub blocks: EnumMap<Relation, u64>,
    pub cache: Arc<Cache>,
}

impl StoredTable {
    /// A heap without an index.
    pub fn of_heap(pages: u64, cache: Cache) -> Self {
        Self { blocks: enum_map! { Relation::Heap => pages, _ => 0 }, cache: cache.into() }
    }
}

pub struct World {
    cpu: Cpu,
    noise: Seed,
    events: EventQueue,
    cores: Cores,
    pub buffers: Buffers,
    reads: Pool<Read>,
    backends: Vec<BackendIo>,
    workers: WorkerPool,
    threads: KernelThreads,
    kernel: Kernel,
    pub device: Device,
    batches: Batches<(Recipient, ScanId)>,
    /// For each table, where its latest sequential scan is. A new one joins it there.
    pub scan_positions: Vec<Block>,
}

impl World {
    pub fn new(setup: &Setup, tables: &[StoredTable], backends: usize, scans: usize) -> Box<Self> {
        let buffers = Buffers::new(setup.postgres.buffers(), tables, scans, setup.seed);
        let mut world = Box::new(Self {
            cpu: setup.costs(),
            noise: setup.seed.named("cached reads"),
            events: EventQueue::new(),
            cores: Cores::new(&setup.machine.cpu),
            reads: Pool::default(),
            backends: (0..backends).map(|_| BackendIo::default()).collect(),
            workers: WorkerPool::new(setup.postgres.worker_pool(), setup.machine.cpu.leftover_io_workers),
            threads: KernelThreads::new(setup, backends),
            kernel: Kernel::new(setup, tables, buffers.overflows()),
            device: Device::new(&setup.machine.device, setup.seed, tables.len(), scans),
            batches: Batches::new(),
            buffers,
            scan_positions: vec![0; tables.len()],
        });
        world.consider_exit();
        world
    }

    pub fn now(&self) -> Nanos {
        self.events.now()
    }

    pub fn resume_at(&mut self, moment: Nanos, backend: BackendId) {
        self.events.schedule(moment, Event::Resume(backend));
    }

    #[inline]
    pub fn has_limited_cores(&self) -> bool {
        self.cores.are_limited()
    }

    /// Answers whether the backend has a core. If not, it is resumed once it has one.
    pub fn claim_core(&mut self, backend: BackendId) -> bool {
        self.cores.claim(ProcessId::backend(backend), Event::Resume(backend), &mut self.events)
    }

    #[inline(always)]
    pub fn release_core_at(&mut self, moment: Nanos, backend: BackendId) {
        self.cores.release_at(moment, ProcessId::backend(backend), &mut self.events);
    }

    #[inline]
    pub fn was_preempted(&self, backend: BackendId) -> bool {
        self.cores.are_limited() && self.cores.was_preempted(ProcessId::backend(backend))
    }

    /// How long other processes have kept the backend from computing since it last asked.
    pub fn take_time_lost(&mut self, backend: BackendId) -> Nanos {
        self.cores.take_time_lost(ProcessId::backend(backend), self.events.now())
    }

    /// Moves the clock to `moment` for the running backend. If another backend is due first, this one's turn is
    /// scheduled and the answer is false: it must then suspend itself.
    #[inline(always)]
    pub fn advance_to(&mut self, moment: Nanos, backend: BackendId) -> bool {
        if self.events.next().0 <= moment {
            self.run_until(moment);
            if self.events.next().0 <= moment {
                self.resume_at(moment, backend);
                return false;
            }
        }
        self.events.advance_to(moment);
        true
    }

    /// Runs events for a backend that has gone to sleep. Answers true if it is the next to be resumed, and false if it
    /// must suspend itself.
    #[inline(always)]
    pub fn run_until_resumed(&mut self, backend: BackendId) -> bool {
        self.run_until(Nanos::NEVER);
        let is_next = matches!(self.events.next().1, Some(Event::Resume(next)) if next == backend);
        if is_next {
            self.events.pop();
        }
        is_next
    }

    /// Runs events until a backend is to be resumed. `None` means that nothing will ever happen again.
    pub fn next_backend(&mut self) -> Option<BackendId> {
        self.run_until(Nanos::NEVER);
        let Event::Resume(backend) = self.events.next().1? else { unreachable!("only a backend stops the world") };
        self.events.pop();
        Some(backend)
    }

    /// Handles the events that are due by `moment`. It stops early at a backend's turn.
    #[inline(never)]
    fn run_until(&mut self, moment: Nanos) {
        while let (at, Some(event)) = self.events.next()
            && at <= moment
            && !matches!(event, Event::Resume(_))
        {
            self.events.pop();
            self.handle(event);
        }
    }

    #[inline(always)]
    fn handle(&mut self, event: Event) {
        match event {
            Event::Resume(_) => unreachable!("a backend's turn is the scheduler's to give"),
            Event::WorkerPolls(worker) => self.worker_polls(worker),
            Event::ThreadStarts(read) => self.thread_starts(read),
            Event::RequestArrives(request) => self.request_arrives(request),
            Event::ReadArrives(read) => self.read_arrives(read),
            Event::BatchMayEnd => self.end_batches(),
            Event::PerformerWakes(read) => self.performer_wakes(read),
            Event::ReadEnds(read) => self.end_read(read),
            Event::Sleeps(process) => self.cores.release(process, &mut self.events),
            Event::SchedulerTimer => self.cores.timer_expires(&mut self.events),
            Event::LaunchTimer => self.consider_launch(),
            Event::IdleTimer => self.consider_exit(),
        }
    }

    /// Lets the reads that outlived their backends end, and checks that nothing is left over.
    pub fn shut_down(&mut self) {
        assert!(self.next_backend().is_none(), "a backend was resumed after its end");
        (0..self.backends.len()).for_each(|backend| _ = self.collect(backend as BackendId));
        assert!(self.reads.is_empty(), "a read never ended");
        self.buffers.assert_balanced();
    }
}
