//! The processor cores. A process asks for one burst of CPU time after another, and each burst runs to its end on the
//! first core that is free. Bursts are short, so busy processes share the cores about equally.

use super::{BackendId, WorkerId};
use crate::base::units::Nanos;
use crate::engine::config::Cpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProcessId {
    Backend(BackendId),
    Worker(WorkerId),
    /// The io_uring threads of a backend.
    KernelThread(BackendId),
}

#[derive(Clone, Copy, Default)]
struct Core {
    free_at: Nanos,
    last_process: Option<ProcessId>,
}

pub struct Cores {
    /// Empty if every process has a core of its own.
    cores: Vec<Core>,
    context_switch: Nanos,
    /// Processes that have woken and not run yet.
    woken: Vec<ProcessId>,
}

impl Cores {
    pub fn new(cpu: &Cpu) -> Self {
        Self {
            cores: vec![Core::default(); cpu.cores.unwrap_or(0) as usize],
            context_switch: cpu.context_switch,
            woken: Vec::new(),
        }
    }

    pub fn are_limited(&self) -> bool {
        !self.cores.is_empty()
    }

    /// Reserves a core for a burst that could begin at `ready`. Returns when it does begin.
    #[inline]
    pub fn reserve(&mut self, process: ProcessId, ready: Nanos, duration: Nanos) -> Nanos {
        if self.are_limited() && duration > Nanos::ZERO { self.compete(process, ready, duration) } else { ready }
    }

    /// The process has been asleep. Its next burst pays for a context switch, unless its core has run no other since.
    #[inline]
    pub fn note_wakeup(&mut self, process: ProcessId) {
        if self.are_limited() && !self.woken.contains(&process) {
            self.woken.push(process);
        }
    }

    fn compete(&mut self, process: ProcessId, ready: Nanos, duration: Nanos) -> Nanos {
        let was_asleep =
            self.woken.iter().position(|woken| *woken == process).map(|place| self.woken.swap_remove(place));
        // Among free cores its own comes first, and then the one that has been idle longest.
        let rank = |core: &&mut Core| (core.free_at.max(ready), core.last_process != Some(process), core.free_at);
        let Some(core) = self.cores.iter_mut().min_by_key(rank) else { return ready };
        let switches = was_asleep.is_some() && core.last_process != Some(process);
        let start = core.free_at.max(ready) + self.context_switch * u32::from(switches);
        *core = Core { free_at: start + duration, last_process: Some(process) };
        start
    }
}
