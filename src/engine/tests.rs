//! The backend and the buffer manager, each driven by hand on a machine with round figures.

use super::backend::{Backend, Halt, scheduler};
use super::buffer_manager::{BufferManager, OpenTable, ReadFlags, ReadKind, ReadMode};
use super::clock::{Limit, Wait, Work};
use super::config::{Cpu, IoMethod, Latency, Setup};
use super::world::buffers::Buffer;
use super::world::{StoredTable, World};
use crate::base::error::{Error, Result};
use crate::base::units::{Block, Nanos, Relation};
use crate::policy::InFlight;
use crate::policy::view::Host;
use crate::workload::Cache;

const LATENCY: Nanos = Nanos(1000);

/// Computing is free, and every read takes [`LATENCY`].
fn setup(io_method: IoMethod) -> Setup {
    let mut setup = Setup::default();
    setup.machine.cpu = Cpu::default().scaled(0.0);
    setup.machine.device.latency = Latency::Constant(LATENCY);
    setup.postgres.direct_io = true;
    setup.postgres.io_method = io_method;
    setup
}

/// Runs `task` as each of `backends`, on a table of which only block 13 is cached.
fn run<T: 'static>(setup: &Setup, backends: usize, task: fn(&mut Backend) -> Result<T, Halt>) -> Result<Vec<T>> {
    let table = StoredTable::of_heap(100, Cache::of_heap_pages([13].into_iter().collect()));
    let tasks = (0..backends).map(|_| Box::new(task) as scheduler::Task<T>).collect();
    let finished = scheduler::run(setup, World::new(setup, &[table], backends, backends), tasks)?;
    Ok(finished.map(|(_, values)| values).unwrap_or_default())
}

#[derive(Clone, Copy)]
struct Flags(ReadMode, InFlight);

const VERSION_18: Flags = Flags(ReadMode::Asynchronous, InFlight::Wait);
const VERSION_19: Flags = Flags(ReadMode::Asynchronous, InFlight::Attach);

impl ReadFlags for Flags {
    fn mode(&mut self, _: &dyn Host) -> ReadMode {
        self.0
    }

    fn in_flight(&mut self, _: &dyn Host) -> InFlight {
        self.1
    }

    fn issues_advice(&self) -> bool {
        false
    }

    fn offloads_large_reads(&self) -> bool {
        false
    }
}

/// Starts a read of `blocks` from `first` on, and lets its pins go. Returns its size and kind, and the pins.
fn start(backend: &mut Backend, first: Block, blocks: u32, mut flags: Flags) -> (Option<(u32, ReadKind)>, usize) {
    let (mut table, mut pins): (_, Vec<Buffer>) = (OpenTable::default(), Vec::new());
    let read =
        BufferManager::new(backend, &mut table).start_read_buffers(&mut pins, first, blocks, &mut flags).unwrap();
    pins.iter().for_each(|pin| BufferManager::new(backend, &mut table).release_buffer(*pin));
    (read.map(|read| (read.blocks, read.kind)), pins.len())
}

#[test]
fn a_read_stops_at_a_cached_block_whose_pin_is_forwarded() {
    let found =
        run(&setup(IoMethod::Worker), 1, |backend| Ok([10, 13].map(|first| start(backend, first, 6, VERSION_19))));
    assert_eq!(found.unwrap(), [[(Some((3, ReadKind::Asynchronous)), 4), (None, 1)]]);
}

#[test]
fn version_19_attaches_to_a_running_read_and_version_18_waits_for_it() {
    let task = |backend: &mut Backend| {
        start(backend, 20, 2, VERSION_19);
        assert_eq!((start(backend, 20, 2, VERSION_19).0, backend.now()), (Some((1, ReadKind::Attached)), Nanos::ZERO));
        assert_eq!(start(backend, 20, 2, VERSION_18).0, None);
        Ok(backend.process.clock.times.waited(Wait::Hidden))
    };
    assert_eq!(run(&setup(IoMethod::Worker), 1, task).unwrap(), [LATENCY]);
}

#[test]
fn a_wait_is_charged_to_the_stream_s_limit_and_sync_reads_only_then() {
    let task = |backend: &mut Backend| {
        let (mut table, mut pins) = (OpenTable::default(), Vec::new());
        let read = BufferManager::new(backend, &mut table).start_read_buffers(&mut pins, 1, 1, &mut { VERSION_19 })?;
        backend.work(Work::Tuples, Nanos(400));
        let mut buffers = BufferManager::new(backend, &mut table);
        assert!(buffers.wait_read_buffers(&read.unwrap(), || Limit::Pins)?);
        buffers.release_buffer(pins[0]);
        Ok([Limit::Pins, Limit::Synchronous].map(|limit| backend.process.clock.times.waited(Wait::Heap(limit)).0))
    };
    for (method, waits) in [(IoMethod::Worker, [600, 0]), (IoMethod::IoUring, [600, 0]), (IoMethod::Sync, [0, 1000])] {
        assert_eq!(run(&setup(method), 1, task).unwrap(), [waits]);
    }
}

#[test]
fn reads_in_batch_mode_start_when_it_ends() {
    let task = |backend: &mut Backend| {
        BufferManager::new(backend, &mut OpenTable::default()).enter_batch_mode();
        start(backend, 1, 1, VERSION_19);
        backend.work(Work::Tuples, Nanos(5000));
        BufferManager::new(backend, &mut OpenTable::default()).exit_batch_mode()?;
        backend.wait_for_abandoned_reads()?;
        Ok(backend.now())
    };
    assert_eq!(run(&setup(IoMethod::IoUring), 1, task).unwrap(), [Nanos(5000) + LATENCY]);
}

#[test]
fn a_backend_without_a_free_handle_waits_for_its_oldest_read() {
    let mut setup = setup(IoMethod::IoUring);
    setup.postgres.io_max_concurrency.0 = Some(2);
    let task =
        |backend: &mut Backend| Ok([1, 3, 5].map(|block| (start(backend, block, 1, VERSION_19), backend.now()).1));
    assert_eq!(run(&setup, 1, task).unwrap(), [[Nanos::ZERO, Nanos::ZERO, LATENCY]]);
}

#[test]
fn a_backend_that_has_caught_up_sees_what_others_did_earlier() {
    // Backend 0 is first on the thread, but comes to the block last.
    let task = |backend: &mut Backend| {
        backend.work(Work::Tuples, Nanos(300) * (2 - backend.process.id));
        let mut table = OpenTable::default();
        BufferManager::new(backend, &mut table).visit(Relation::Heap, 1)?;
        Ok((table.counters.reads[Relation::Heap], backend.now()))
    };
    assert_eq!(run(&setup(IoMethod::Sync), 3, task).unwrap(), [(0, LATENCY), (0, LATENCY), (1, LATENCY)]);
}

#[test]
fn one_backend_s_failure_or_deadline_halts_all() {
    fn read_for_ever(backend: &mut Backend) -> Result<(), Halt> {
        loop {
            backend.check()?;
            backend.work(Work::Tuples, Nanos(100));
            BufferManager::new(backend, &mut OpenTable::default()).visit(Relation::Heap, 1)?;
        }
    }
    let failing = |backend: &mut Backend| match backend.process.id {
        1 => Err(backend.halt(Error::new("it broke"))),
        _ => read_for_ever(backend),
    };
    assert_eq!(run(&setup(IoMethod::Worker), 3, failing).unwrap_err().to_string(), "it broke");
    let late = |backend: &mut Backend| {
        backend.give_up_after(if backend.process.id == 0 { Nanos(9000) } else { Nanos::NEVER });
        read_for_ever(backend)
    };
    assert_eq!(run(&setup(IoMethod::Worker), 3, late).unwrap(), []);
}
