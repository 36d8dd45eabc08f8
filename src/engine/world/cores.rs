//! The processor cores. A process asks for one burst of CPU time after another, and each burst runs to its end on the
//! first core that is free. Bursts are short, so busy processes share the cores about equally.

use super::{BackendId, WorkerId};
use crate::base::units::Nanos;
use crate::engine::config::Cpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessId {
    Backend(BackendId),
    Worker(WorkerId),
    /// The io_uring threads of a backend.
    KernelThread(BackendId),
}

impl ProcessId {
    /// Differs between any two processes.
    #[inline]
    pub fn number(self) -> u32 {
        match self {
            Self::Backend(id) => 3 * u32::from(id),
            Self::Worker(id) => 3 * u32::from(id) + 1,
            Self::KernelThread(id) => 3 * u32::from(id) + 2,
        }
    }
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

    #[inline(never)]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::config::Machine;

    #[test]
    fn bursts_queue_for_a_core_and_a_woken_process_pays_for_the_switch() {
        let mut cores = Cores::new(&Cpu { cores: Some(2), context_switch: Nanos(7), ..Machine::default().cpu });
        let starts = [0, 1, 2].map(|id| cores.reserve(ProcessId::Backend(id), Nanos(10), Nanos(100)).0);
        assert_eq!(starts, [10, 10, 110]);
        for (process, start) in [(ProcessId::Backend(1), 500), (ProcessId::Worker(1), 507)] {
            cores.note_wakeup(process);
            assert_eq!(cores.reserve(process, Nanos(500), Nanos(100)), Nanos(start));
        }
    }
}
