//! A whole, real server as the guest of the world. It brings its own buffer pool, executor and I/O method, and the
//! world gives it the kernel, the device and the cores.
//!
//! ```text
//! scheduler:  whose turn it is  ->  process:  runs the guest's until its next call, and answers that
//!                                   meter:    the CPU time of its counts      roster:  who sleeps, and on what
//! ```
//!
//! The server first starts and sets its caches in a world where nothing takes time. The timed statements get a new one.

mod account;
pub mod guest;
mod meter;
mod process;
mod reads;
mod roster;
mod scheduler;

pub use super::world::StoredTable;

use std::cell::RefCell;
use std::rc::Rc;

use super::config::{Cpu, Setup};
use super::observe::Detail;
use super::run::Outcome;
use super::world::World;
use crate::base::error::Result;
use account::Account;
use guest::{Guest, IndexShape, POSTMASTER};
use roster::{Roster, WATCHER};

/// What the processes of one world share.
struct Shared {
    setup: Setup,
    guest: Rc<RefCell<dyn Guest>>,
    roster: Rc<RefCell<Roster>>,
    indexes: Vec<IndexShape>,
    /// For each session. There are none before the clock starts.
    accounts: RefCell<Vec<Account>>,
}

/// Runs a server from its start until every session has done its timed statements.
pub fn host(setup: &Setup, guest: Rc<RefCell<dyn Guest>>, detail: Detail) -> Result<Outcome> {
    let (roster, processes) = (Rc::new(RefCell::new(Roster::default())), usize::from(WATCHER) + 1);
    let mut free = setup.clone();
    free.machine.cpu = Cpu { cores: None, ..setup.machine.cpu.scaled(0.0) };
    let mut world = World::new(&free, &[], processes, 0);
    roster.borrow_mut().add(POSTMASTER);
    world.resume_at(world.now(), POSTMASTER);
    let preparing = Shared { setup: free, guest, roster, indexes: Vec::new(), accounts: RefCell::default() };
    let (guest, roster) = (preparing.guest.clone(), preparing.roster.clone());
    let (stage, ended_at) = scheduler::prepare(preparing, world)?;

    // The reads that no session has caused go on one more account.
    let mut world = World::new(setup, &stage.tables, processes, stage.sessions.len() + 1);
    world.device.log = (detail >= Detail::Events).then(Vec::new);
    roster.borrow_mut().move_to(&mut world, ended_at);
    for session in &stage.sessions {
        roster.borrow_mut().wake_now(session.process, &mut world);
    }
    let accounts = RefCell::new(stage.sessions.iter().map(|session| Account::new(session, detail)).collect());
    let shared = Rc::new(Shared { setup: setup.clone(), guest, roster, indexes: stage.indexes, accounts });
    scheduler::time(&shared, world)?;

    let peak_io_workers = shared.roster.borrow().peak_io_workers;
    let mut outcomes = shared.accounts.take().into_iter().map(|account| account.outcome(peak_io_workers));
    let top_level = outcomes.next().expect("the top level is always there");
    Ok(Outcome { clients: outcomes.collect(), ..top_level })
}
