//! The processor cores, each with a run queue, as in Linux.
//!
//! A process wakes on the core where it last ran. If that is busy it queues, and an idle core takes it over only after
//! `cpu.migration_delay`. Once it has a core it keeps it until it sleeps, or a backend until its time slice ends. So a
//! backend that a worker has woken may have to wait until the workers beside it have run out of reads.

use std::collections::VecDeque;

use super::events::{Event, EventQueue};
use super::{BackendId, ThreadId, WorkerId};
use crate::base::units::Nanos;
use crate::engine::config::Cpu;

/// Shorter slices would only make a run slow to simulate.
const SHORTEST_SLICE: Nanos = Nanos(20_000);

/// A backend, an I/O worker or one of io_uring's kernel threads. The numbers are dense, so they can index a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessId(pub u32);

impl ProcessId {
    pub fn backend(id: BackendId) -> Self {
        Self(3 * u32::from(id))
    }

    pub fn worker(id: WorkerId) -> Self {
        Self(3 * u32::from(id) + 1)
    }

    pub fn thread(id: ThreadId) -> Self {
        Self(3 * id + 2)
    }

    fn is_backend(self) -> bool {
        self.0.is_multiple_of(3)
    }
}

#[derive(Clone, Copy, Default)]
struct Task {
    /// The core that it runs on, queues for, or will wake on.
    core: Option<usize>,
    /// A backend has lost its core, and has not noticed yet.
    was_preempted: bool,
    /// The time that it has spent off its core for that reason.
    time_lost: Nanos,
    /// It has a backend's number, but is an I/O worker of a whole server.
    is_spared: bool,
}

#[derive(Clone, Copy)]
struct Waiter {
    process: ProcessId,
    since: Nanos,
    /// What happens when it gets the core. A backend that lost it while computing has nothing, until it notices.
    then: Option<Event>,
}

#[derive(Clone, Default)]
struct Core {
    running: Option<ProcessId>,
    last_run: Option<ProcessId>,
    slice_end: Nanos,
    /// Neither a system call nor a context switch is interrupted.
    in_kernel_until: Nanos,
    queue: VecDeque<Waiter>,
}

pub struct Cores {
    /// Empty if every process has a core of its own.
    cores: Vec<Core>,
    tasks: Vec<Task>,
    context_switch: Nanos,
    idle_wakeup: Nanos,
    migration_delay: Nanos,
    time_slice: Nanos,
    /// When the next `SchedulerTimer` is due.
    timer: Nanos,
}

impl Cores {
    pub fn new(cpu: &Cpu) -> Self {
        Self {
            cores: vec![Core::default(); cpu.cores.unwrap_or(0) as usize],
            tasks: Vec::new(),
            context_switch: cpu.context_switch,
            idle_wakeup: cpu.idle_core_wakeup,
            migration_delay: cpu.migration_delay,
            time_slice: cpu.time_slice.max(SHORTEST_SLICE),
            timer: Nanos::NEVER,
        }
    }

    #[inline]
    pub fn are_limited(&self) -> bool {
        !self.cores.is_empty()
    }

    /// Answers whether the process may run now. If not, `then` happens once it may.
    #[inline]
    pub fn claim(&mut self, process: ProcessId, then: Event, events: &mut EventQueue) -> bool {
        !self.are_limited() || self.is_running(process) || self.enqueue(process, then, events)
    }

    /// The process sleeps from `moment` on.
    #[inline(always)]
    pub fn release_at(&mut self, moment: Nanos, process: ProcessId, events: &mut EventQueue) {
        if self.are_limited() {
            if moment > events.now() {
                events.schedule(moment, Event::Sleeps(process))
            } else {
                self.release(process, events)
            }
        }
    }

    #[inline]
    pub fn note_system_call(&mut self, process: ProcessId, end: Nanos) {
        if self.are_limited() {
            let core = self.core_of(process);
            self.cores[core].in_kernel_until = end;
        }
    }

    /// A worker or a kernel thread that has never run starts on the core of the process that first signals it.
    #[inline]
    pub fn note_signal(&mut self, sleeper: ProcessId, waker: ProcessId) {
        if self.are_limited() {
            let core = self.core_of(waker);
            self.task(sleeper).core.get_or_insert(core);
        }
    }

    pub fn spare_from_preemption(&mut self, process: ProcessId) {
        self.task(process).is_spared = true;
    }

    #[inline]
    pub fn was_preempted(&self, backend: ProcessId) -> bool {
        self.tasks.get(backend.0 as usize).is_some_and(|task| task.was_preempted)
    }

    /// How long a backend has been kept from computing since it last asked.
    pub fn take_time_lost(&mut self, backend: ProcessId, now: Nanos) -> Nanos {
        let core = self.core_of(backend);
        let waiter = self.cores[core].queue.iter_mut().find(|waiter| waiter.process == backend);
        let ongoing = waiter.map_or(Nanos::ZERO, |waiter| now - waiter.since);
        self.task(backend).was_preempted = false;
        ongoing + std::mem::take(&mut self.task(backend).time_lost)
    }

    fn is_running(&mut self, process: ProcessId) -> bool {
        let core = self.core_of(process);
        self.cores[core].running == Some(process)
    }

    fn task(&mut self, process: ProcessId) -> &mut Task {
        let index = process.0 as usize;
        if index >= self.tasks.len() {
            self.tasks.resize(index + 1, Task::default());
        }
        &mut self.tasks[index]
    }

    /// A new process starts on the core with the least to do.
    fn core_of(&mut self, process: ProcessId) -> usize {
        let core = self.task(process).core.unwrap_or_else(|| self.least_busy());
        *self.task(process).core.insert(core)
    }

    fn least_busy(&self) -> usize {
        let load = |core: &usize| self.cores[*core].queue.len() + usize::from(self.cores[*core].running.is_some());
        (0..self.cores.len()).min_by_key(load).unwrap_or(0)
    }

    #[inline(never)]
    fn enqueue(&mut self, process: ProcessId, then: Event, events: &mut EventQueue) -> bool {
        let core = self.core_of(process);
        let queue = &mut self.cores[core].queue;
        match queue.iter_mut().find(|waiter| waiter.process == process) {
            Some(preempted) => preempted.then = Some(then),
            None => {
                queue.push_back(Waiter { process, since: events.now(), then: Some(then) });
                if self.cores[core].running.is_none() {
                    self.dispatch(core, self.idle_wakeup, events);
                }
                self.schedule(events);
            }
        }
        false
    }

    #[inline(never)]
    pub fn release(&mut self, process: ProcessId, events: &mut EventQueue) {
        let core = self.core_of(process);
        if self.cores[core].running == Some(process) {
            self.dispatch(core, Nanos::ZERO, events);
        } else {
            self.cores[core].queue.retain(|waiter| waiter.process != process);
        }
        self.schedule(events);
    }

    /// Gives the core to the first in its queue.
    fn dispatch(&mut self, number: usize, wakeup: Nanos, events: &mut EventQueue) {
        let core = &mut self.cores[number];
        core.running = None;
        let Some(Waiter { process, since, then }) = core.queue.pop_front() else { return };
        let switches = core.last_run.replace(process).is_some_and(|last| last != process);
        let start = events.now() + wakeup + self.context_switch * u32::from(switches);
        core.running = Some(process);
        core.in_kernel_until = start;
        core.slice_end = start + self.time_slice;
        match then {
            Some(event) => events.schedule(start, event),
            None => self.task(process).time_lost += start - since,
        }
    }

    pub fn timer_expires(&mut self, events: &mut EventQueue) {
        if self.timer <= events.now() {
            self.timer = Nanos::NEVER;
            self.schedule(events);
        }
    }

    /// Makes the migrations and preemptions that are due, and sets the timer for the next.
    fn schedule(&mut self, events: &mut EventQueue) {
        let now = events.now();
        let mut next = Nanos::NEVER;
        let mut number = 0;
        while number < self.cores.len() {
            if self.cores[number].queue.is_empty() {
                number += 1;
                continue;
            }
            let (migration, preemption) = (self.migration_due(number), self.preemption_due(number));
            if migration <= now {
                self.migrate(number, events);
            } else if preemption <= now {
                self.preempt(number, events);
                number = 0;
            } else {
                next = next.min(migration).min(preemption);
                number += 1;
            }
        }
        if next < self.timer {
            self.timer = next;
            events.schedule(next, Event::SchedulerTimer);
        }
    }

    fn migration_due(&self, core: usize) -> Nanos {
        if self.cores.iter().all(|core| core.running.is_some()) {
            return Nanos::NEVER;
        }
        let longest = self.cores[core].queue.iter().map(|waiter| waiter.since).min();
        longest.map_or(Nanos::NEVER, |since| since + self.migration_delay)
    }

    fn migrate(&mut self, from: usize, events: &mut EventQueue) {
        let (to, queue) = (self.least_busy(), &mut self.cores[from].queue);
        let longest = (0..queue.len()).min_by_key(|index| queue[*index].since);
        let Some(waiter) = longest.and_then(|index| queue.remove(index)) else { return };
        self.task(waiter.process).core = Some(to);
        self.cores[to].queue.push_back(waiter);
        self.dispatch(to, self.idle_wakeup, events);
    }

    /// Workers and kernel threads spend nearly all their time in system calls, and soon sleep by themselves.
    fn preemption_due(&self, core: usize) -> Nanos {
        let core = &self.cores[core];
        let can_be_preempted =
            core.running.is_some_and(|process| process.is_backend() && !self.tasks[process.0 as usize].is_spared);
        if can_be_preempted { core.slice_end.max(core.in_kernel_until) } else { Nanos::NEVER }
    }

    fn preempt(&mut self, core: usize, events: &mut EventQueue) {
        let Some(process) = self.cores[core].running else { return };
        self.task(process).was_preempted = true;
        self.cores[core].queue.push_back(Waiter { process, since: events.now(), then: None });
        self.dispatch(core, Nanos::ZERO, events);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::config::Machine;

    const BACKEND: ProcessId = ProcessId(0);
    const WORKER: ProcessId = ProcessId(1);

    /// A backend runs from 0, signals a worker at once, and sleeps at `sleeps_at`. Returns when the worker runs.
    fn worker_start(cpu: Cpu, sleeps_at: Nanos) -> Nanos {
        let (mut cores, mut events) = (Cores::new(&cpu), EventQueue::new());
        cores.claim(BACKEND, Event::Resume(0), &mut events);
        cores.note_signal(WORKER, BACKEND);
        cores.claim(WORKER, Event::WorkerPolls(0), &mut events);
        cores.release_at(sleeps_at, BACKEND, &mut events);
        loop {
            let event = events.next().1.unwrap();
            events.pop();
            match event {
                Event::Sleeps(process) => cores.release(process, &mut events),
                Event::SchedulerTimer => cores.timer_expires(&mut events),
                Event::WorkerPolls(_) => return events.now(),
                _ => {}
            }
        }
    }

    #[test]
    fn a_woken_worker_waits_for_the_backend_s_sleep_a_migration_or_the_end_of_the_slice() {
        let [context_switch, migration_delay, time_slice] = [7, 50_000, 90_000].map(Nanos);
        let cpu = |cores| Cpu { cores, context_switch, migration_delay, time_slice, ..Machine::default().cpu };
        assert_eq!(worker_start(cpu(Some(2)), Nanos(1000)), Nanos(1007));
        assert_eq!(worker_start(cpu(Some(2)), Nanos(200_000)), Nanos(50_000));
        assert_eq!(worker_start(cpu(Some(1)), Nanos(200_000)), Nanos(90_007));
    }
}
