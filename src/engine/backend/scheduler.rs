//! Runs backends on one thread, each on a stack of its own. The world's events say whose turn it is.

use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::process::{Handover, Process, Turns};
use super::{Backend, Halt};
use crate::base::error::{Error, Result};
use crate::base::units::Nanos;
use crate::engine::config::Setup;
use crate::engine::world::{BackendId, World};

/// The stacks of one run share this much address space, of which only the pages in use take memory.
const ALL_STACKS_BYTES: usize = 512 << 20;
const LARGEST_STACK_BYTES: usize = 8 << 20;

/// For each of this many processes.
pub fn stack_bytes(processes: usize) -> usize {
    (ALL_STACKS_BYTES / processes).min(LARGEST_STACK_BYTES)
}

/// What one backend does, from its start to its end.
pub type Task<T> = Box<dyn FnOnce(&mut Backend) -> Result<T, Halt>>;

/// The world after a run, and what each task returned.
pub type Finished<T> = (Box<World>, Vec<T>);

enum Ending<T> {
    Done(Box<World>, T),
    /// With the error, if this backend had one.
    Halted(Option<Error>),
}

/// Task n is backend n, and all start at time zero. The first failure ends the run. The answer is `None` if a backend
/// has given up at its deadline.
pub fn run<T: 'static>(setup: &Setup, world: Box<World>, tasks: Vec<Task<T>>) -> Result<Option<Finished<T>>> {
    let mut finished = match <[Task<T>; 1]>::try_from(tasks) {
        Ok([task]) => run_alone(setup, world, task)?,
        Err(tasks) => take_turns(setup, world, tasks)?,
    };
    if let Some((world, _)) = &mut finished {
        world.shut_down();
    }
    Ok(finished)
}

fn run_task<T>(id: BackendId, setup: &Setup, world: Box<World>, turns: Option<Turns>, task: Task<T>) -> Ending<T> {
    let mut backend = Backend::new(Process::new(id, world, turns), setup);
    match backend.process.wait_for_core().and_then(|()| task(&mut backend)) {
        Ok(value) => Ending::Done(backend.process.into_world(), value),
        Err(Halt) => Ending::Halted(backend.into_failure()),
    }
}

/// A lone backend handles every event itself, so it never suspends and needs no stack of its own.
fn run_alone<T>(setup: &Setup, mut world: Box<World>, task: Task<T>) -> Result<Option<Finished<T>>> {
    world.resume_at(Nanos::ZERO, 0);
    world.next_backend();
    match run_task(0, setup, world, None, task) {
        Ending::Done(world, value) => Ok(Some((world, vec![value]))),
        Ending::Halted(failure) => failure.map_or(Ok(None), Err),
    }
}

fn take_turns<T: 'static>(setup: &Setup, mut world: Box<World>, tasks: Vec<Task<T>>) -> Result<Option<Finished<T>>> {
    let stack_bytes = stack_bytes(tasks.len());
    let setup = Rc::new(setup.clone());
    let mut backends = Vec::new();
    for (id, task) in (0..).zip(tasks) {
        let stack = DefaultStack::new(stack_bytes)
            .map_err(|cause| Error::new(format!("there is no memory for the stack of backend {id}: {cause}")))?;
        let (setup, empty_world) = (setup.clone(), World::new(&setup, &[], 0, 0));
        backends.push(Coroutine::with_stack(stack, move |handover: &Handover, world| match world {
            Some(world) => run_task(id, &setup, world, Some(Turns { handover, empty_world }), task),
            None => Ending::Halted(None),
        }));
        world.resume_at(Nanos::ZERO, id);
    }
    let mut values: Vec<Option<T>> = backends.iter().map(|_| None).collect();
    let mut running = backends.len();
    while running > 0 {
        let next = usize::from(world.next_backend().expect("the backends are deadlocked"));
        world = match backends[next].resume(Some(world)) {
            CoroutineResult::Yield(world) => world,
            CoroutineResult::Return(Ending::Done(world, value)) => {
                values[next] = Some(value);
                running -= 1;
                world
            }
            CoroutineResult::Return(Ending::Halted(failure)) => {
                // The others return by themselves, so that no stack has to be unwound.
                for backend in backends.iter_mut().filter(|backend| !backend.done()) {
                    backend.resume(None);
                }
                return failure.map_or(Ok(None), Err);
            }
        };
    }
    Ok(Some((world, values.into_iter().flatten().collect())))
}
