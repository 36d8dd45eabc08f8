//! What surrounds a stream: the scan that it serves, and the buffer manager that it stands on. The fields are private,
//! so a stream can reach nothing else of the backend.

use crate::base::error::Error;
use crate::base::units::{Block, Nanos};
use crate::engine::backend::{Backend, Halt};
use crate::engine::buffer_manager::{BufferManager, OpenTable, ReadFlags, ReadMode, ReadOperation};
use crate::engine::clock::Work;
use crate::engine::config::Cpu;
use crate::engine::observe::{CallLog, Observation};
use crate::engine::world::buffers::Buffer;
use crate::policy::view::{Host, ScanState, ScanType, StreamState};
use crate::policy::{InFlight, PolicyInstance, Rules, View};

/// What belongs to one scan, whatever its kind.
pub struct ScanDescriptor {
    pub table: OpenTable,
    pub policy: PolicyInstance,
    pub state: ScanState,
}

impl ScanDescriptor {
    #[inline]
    pub fn buffer_manager<'b, 'y>(&'b mut self, backend: &'b mut Backend<'y>) -> BufferManager<'b, 'y> {
        BufferManager::new(backend, &mut self.table)
    }

    /// Inlined for the sake of [`Counters::record`](crate::engine::observe::Counters::record).
    #[inline(always)]
    pub fn note(&mut self, observation: Observation) {
        self.table.counters.record(observation);
    }

    #[inline]
    pub fn ask<T>(
        &mut self,
        backend: &Backend,
        stream: &StreamState,
        question: impl FnOnce(&mut PolicyInstance, &View) -> T,
    ) -> T {
        question(&mut self.policy, &View { stream, scan: &self.state, host: backend })
    }
}

/// Why a source gives no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    /// The batch queue is full. The stream takes this for the end.
    Full,
    /// No more blocks come until the scan resumes the stream.
    Pause,
    /// No more blocks come until the stream's queue is empty.
    Yield,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Block(Block),
    Stop(Stop),
}

/// The stream's callback.
pub trait Source {
    fn next_block(
        &mut self,
        backend: &mut Backend,
        scan: &mut ScanDescriptor,
        stream: &StreamState,
    ) -> Result<Next, Halt>;

    /// The stream has been emptied, so look-ahead begins again at the consumer.
    fn forget_look_ahead(&mut self) {}

    /// Has look-ahead left the consumer's current block out of the stream?
    fn take_skipped_switch(&mut self) -> bool {
        false
    }
}

pub struct Context<'c, 'y, S> {
    backend: &'c mut Backend<'y>,
    scan: &'c mut ScanDescriptor,
    source: &'c mut S,
}

impl<'c, 'y, S: Source> Context<'c, 'y, S> {
    #[inline]
    pub fn new(backend: &'c mut Backend<'y>, scan: &'c mut ScanDescriptor, source: &'c mut S) -> Self {
        Self { backend, scan, source }
    }

    #[inline]
    pub(super) fn buffer_manager(&mut self) -> BufferManager<'_, 'y> {
        self.scan.buffer_manager(self.backend)
    }

    /// Starts a read at the front of the pending one, with flags that are the policy's answers.
    #[inline(always)]
    pub(super) fn start_read_buffers(
        &mut self,
        stream: &StreamState,
        buffers: &mut Vec<Buffer>,
        wanted: u32,
        fixed: FixedFlags,
    ) -> Result<Option<ReadOperation>, Halt> {
        let ScanDescriptor { table, policy, state } = &mut *self.scan;
        let mut flags = PolicyFlags { policy, stream, scan: state, fixed };
        BufferManager::new(self.backend, table).start_read_buffers(
            buffers,
            stream.pending_read_blocknum,
            wanted,
            &mut flags,
        )
    }

    #[inline]
    pub(super) fn next_block(&mut self, stream: &StreamState) -> Result<Next, Halt> {
        self.source.next_block(self.backend, self.scan, stream)
    }

    #[inline]
    pub(super) fn ask<T>(&mut self, stream: &StreamState, question: impl FnOnce(&mut PolicyInstance, &View) -> T) -> T {
        self.scan.ask(self.backend, stream, question)
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.scan.policy.rules
    }

    /// Pays for the stream's own computing.
    #[inline]
    pub(super) fn charge(&self, cost: impl FnOnce(&Cpu) -> Nanos) {
        self.backend.work(Work::Prefetch, cost(&self.backend.cpu));
    }

    /// Pays for a block that leaves the stream. It comes last in the consumer's call, where a server's stream can be
    /// charged in the same way.
    #[inline]
    pub(super) fn charge_for_block(&self, on_fast_path: bool) {
        self.charge(|cpu| if on_fast_path { cpu.fast_path_block } else { cpu.stream_block });
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.backend.now()
    }

    /// There is one only while a fault is being looked into.
    #[inline]
    pub(super) fn call_log(&mut self) -> Option<&mut CallLog> {
        self.backend.call_log.as_deref_mut()
    }

    pub(super) fn cpu(&self) -> &Cpu {
        &self.backend.cpu
    }

    pub(super) fn is_index_scan(&self) -> bool {
        matches!(self.scan.state.kind, ScanType::Index | ScanType::IndexOnly)
    }

    /// Ends the run.
    pub(super) fn halt(&self, error: Error) -> Halt {
        self.backend.halt(error)
    }

    #[inline(always)]
    pub(super) fn note(&mut self, observation: Observation) {
        self.scan.note(observation);
    }
}

/// The flags of a read that are not the policy's to decide.
#[derive(Clone, Copy)]
pub(super) struct FixedFlags {
    pub issues_advice: bool,
    pub is_synchronous: bool,
}

struct PolicyFlags<'a> {
    policy: &'a mut PolicyInstance,
    stream: &'a StreamState,
    scan: &'a ScanState,
    fixed: FixedFlags,
}

impl ReadFlags for PolicyFlags<'_> {
    #[inline]
    fn mode(&mut self, host: &dyn Host) -> ReadMode {
        let in_backend = self.policy.hooks.read_in_backend(&View { stream: self.stream, scan: self.scan, host });
        // Under `sync` the fast path only advises, and reads in the next call.
        if in_backend && !self.stream.fast_path {
            ReadMode::AtOnce
        } else if in_backend || self.fixed.is_synchronous {
            ReadMode::Synchronous
        } else {
            ReadMode::Asynchronous
        }
    }

    fn in_flight(&mut self, host: &dyn Host) -> InFlight {
        self.policy.in_flight(&View { stream: self.stream, scan: self.scan, host })
    }

    fn issues_advice(&self) -> bool {
        self.fixed.issues_advice
    }

    fn offloads_large_reads(&self) -> bool {
        self.policy.rules.offload_large_reads
    }
}
