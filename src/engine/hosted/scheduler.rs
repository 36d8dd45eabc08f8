//! Gives the guest's processes their turns, each on a stack of its own.

use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::Shared;
use super::guest::{Idle, POSTMASTER, ProcessNumber, Stage};
use super::process::{Ending, HostedProcess};
use super::roster::WATCHER;
use crate::base::error::{Error, Result};
use crate::base::units::Nanos;
use crate::engine::backend::{Handover, Process, Turns};
use crate::engine::world::World;

const STACK_BYTES: usize = 512 << 10;
/// A server hangs if its sessions have had nothing to wake up for during this much simulated time.
const PATIENCE: Nanos = Nanos(600_000_000_000);

type Turn = Coroutine<Option<Box<World>>, Box<World>, Result<Ending>, DefaultStack>;

struct Scheduler {
    shared: Rc<Shared>,
    /// By process. Each is made at its first turn in this world.
    turns: Vec<Option<Turn>>,
    stuck_since: Nanos,
}

/// Returns once the guest is ready, with the time that has passed by then.
pub fn prepare(shared: Shared, mut world: Box<World>) -> Result<(Stage, Nanos)> {
    let shared = Rc::new(shared);
    let mut scheduler = Scheduler::new(&shared);
    loop {
        if shared.roster.borrow().is_idle() {
            match shared.guest.borrow_mut().when_idle()? {
                Idle::Wait => {}
                Idle::WakePostmaster => shared.roster.borrow_mut().wake_now(POSTMASTER, &mut world),
                Idle::Prepared(stage) => return Ok((stage, world.now())),
            }
        }
        world = scheduler.next_turn(world)?.expect("no session ends before the clock starts");
    }
}

/// Returns once every session has ended.
pub fn time(shared: &Rc<Shared>, mut world: Box<World>) -> Result<()> {
    let mut scheduler = Scheduler::new(shared);
    while let Some(returned) = scheduler.next_turn(world)? {
        world = returned;
    }
    Ok(())
}

impl Scheduler {
    fn new(shared: &Rc<Shared>) -> Self {
        Self { shared: shared.clone(), turns: Vec::new(), stuck_since: Nanos::ZERO }
    }

    /// The world comes back unless the run is over.
    fn next_turn(&mut self, mut world: Box<World>) -> Result<Option<Box<World>>> {
        let hang = || Error::new("it hangs: its processes wait for each other, and no read or timeout will wake them");
        let next = world.next_backend().ok_or_else(hang)?;
        if next == WATCHER {
            let mut roster = self.shared.roster.borrow_mut();
            if world.now() > self.stuck_since + PATIENCE && roster.is_stuck() {
                return Err(hang());
            }
            roster.wake_those_due(&mut world);
            return Ok(Some(world));
        }
        if self.shared.roster.borrow_mut().entry(next).role.session().is_some() {
            self.stuck_since = world.now();
        }
        match self.turn_of(next)?.resume(Some(world)) {
            CoroutineResult::Yield(world) => Ok(Some(world)),
            CoroutineResult::Return(ending) => {
                self.turns[usize::from(next)] = None;
                Ok(if let Ending::Exited(world) = ending? { Some(world) } else { None })
            }
        }
    }

    fn turn_of(&mut self, number: ProcessNumber) -> Result<&mut Turn> {
        let place = usize::from(number);
        self.turns.resize_with(self.turns.len().max(place + 1), || None);
        if let Some(turn) = self.turns[place].take() {
            return Ok(self.turns[place].insert(turn));
        }
        let stack = DefaultStack::new(STACK_BYTES)
            .map_err(|cause| Error::new(format!("there is no memory for the stack of a process: {cause}")))?;
        let (shared, empty_world) = (self.shared.clone(), World::new(&self.shared.setup, &[], 0, 0));
        let turn = Coroutine::with_stack(stack, move |handover: &Handover, world: Option<Box<World>>| {
            let Some(world) = world else { return Ok(Ending::RunIsOver) };
            HostedProcess::new(Process::new(number, world, Some(Turns { handover, empty_world })), &shared).live()
        });
        Ok(self.turns[place].insert(turn))
    }
}

impl Drop for Scheduler {
    /// The processes return by themselves, so that no stack has to be unwound.
    fn drop(&mut self) {
        self.turns.iter_mut().flatten().for_each(|turn| drop(turn.resume(None)));
    }
}
