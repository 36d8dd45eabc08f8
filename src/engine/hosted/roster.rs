//! The guest's processes: which of them sleep, on what, and what awaits each when it runs again.

use indexmap::IndexMap;

use super::guest::{Awaited, Completion, ProcessNumber, Role};
use crate::base::limits;
use crate::base::units::{Nanos, Relation};
use crate::engine::clock::{Bottleneck, Limit, Wait};
use crate::engine::world::{ReadId, World};

/// No process has this number. Its turns are the moments at which a sleeper may be due.
pub const WATCHER: ProcessNumber = limits::SERVER_PROCESSES;

/// The server's clock, in January 2027. It is fixed, so that seconds tick over at the same points in every run.
const EPOCH: Nanos = Nanos(1_800_000_000_000_000_000);
/// Version 19 begins by timing the processor's own counter, for as many readings as that takes. Until the first fork
/// each reading therefore moves the clock on by this much, from a day before the epoch.
const FIRST_READINGS: Nanos = Nanos(100_000_000);
const DAY: Nanos = Nanos(86_400_000_000_000);

#[derive(Clone, Copy)]
pub struct Sleep {
    pub awaited: Awaited,
    /// On the server's clock.
    pub deadline: Option<Nanos>,
    pub is_for_read: bool,
}

#[derive(Default)]
pub struct Entry {
    pub role: Role,
    /// From its call on, although it may still have computing to catch up with.
    pub sleep: Option<Sleep>,
    /// What it awaits has come.
    pub is_woken: bool,
    /// It has left its core, and no turn is scheduled for it.
    pub is_parked: bool,
    /// It has been forked, and has not paid for its start.
    pub is_new: bool,
    pub signals: u64,
    /// On the server's clock.
    pub alarm: Option<Nanos>,
    /// The wait that the read which woke it stands for.
    pub woken_by: Option<Wait>,
    /// CPU time for its reads, of which it was known only when another process ran.
    pub debt: Nanos,
}

impl Entry {
    fn due(&self) -> Option<Nanos> {
        let sleep = self.sleep?;
        let heeds_alarm = matches!(sleep.awaited, Awaited::Latch | Awaited::Semaphore(_));
        sleep.deadline.into_iter().chain(self.alarm.filter(|_| heeds_alarm)).min()
    }
}

pub struct Roster {
    entries: Vec<Option<Entry>>,
    /// The server's clock at the world's time zero.
    epoch: Nanos,
    /// The earliest turn of the watcher that has been scheduled for a timeout, on the server's clock.
    timer: Option<Nanos>,
    /// The io_uring reads that have not ended, each with its owner.
    ring_reads: IndexMap<ReadId, (ProcessNumber, Completion)>,
    pub unposted: Vec<Completion>,
    pub peak_io_workers: u32,
}

impl Default for Roster {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            epoch: EPOCH - DAY,
            timer: None,
            ring_reads: IndexMap::new(),
            unposted: Vec::new(),
            peak_io_workers: 0,
        }
    }
}

/// What a wait for a read is charged to. Which of the stream's own limits held the read back cannot be seen.
pub fn wait_for(relation: Relation, bottleneck: Bottleneck) -> Wait {
    if relation == Relation::Heap { Wait::Heap(Limit::Unseen.or_queue(bottleneck)) } else { Wait::Index }
}

impl Roster {
    pub fn add(&mut self, process: ProcessNumber) {
        let place = usize::from(process);
        self.entries.resize_with(self.entries.len().max(place + 1), || None);
        self.entries[place] = Some(Entry { is_new: place > 0, ..Entry::default() });
        if place > 0 {
            self.epoch = self.epoch.max(EPOCH);
        }
    }

    pub fn remove(&mut self, process: ProcessNumber) {
        self.entries[usize::from(process)] = None;
    }

    pub fn find(&mut self, process: ProcessNumber) -> Option<&mut Entry> {
        self.entries.get_mut(usize::from(process))?.as_mut()
    }

    pub fn entry(&mut self, process: ProcessNumber) -> &mut Entry {
        self.find(process).expect("only a process that exists has a turn")
    }

    fn all(&self) -> impl Iterator<Item = (ProcessNumber, &Entry)> {
        (0..).zip(&self.entries).filter_map(|(process, entry)| Some((process, entry.as_ref()?)))
    }

    pub fn set_role(&mut self, process: ProcessNumber, role: Role) {
        self.entry(process).role = role;
        let io_workers = self.all().filter(|(_, entry)| entry.role == Role::IoWorker).count();
        self.peak_io_workers = self.peak_io_workers.max(io_workers as u32);
    }

    pub fn has_parallel_workers(&self, session: usize) -> bool {
        self.all().any(|(_, entry)| entry.role == Role::ParallelWorker(session) || entry.is_new)
    }

    /// A moment of the world on the server's clock.
    pub fn server_time(&self, now: Nanos) -> Nanos {
        self.epoch + now
    }

    pub fn read_clock(&mut self, now: Nanos) -> Nanos {
        if self.epoch < EPOCH {
            self.epoch += FIRST_READINGS;
        }
        self.server_time(now)
    }

    pub fn sleepers_on(&self, awaited: Awaited) -> Vec<ProcessNumber> {
        let sleepers = self.all().filter(|(_, entry)| entry.sleep.is_some_and(|sleep| sleep.awaited == awaited));
        sleepers.map(|(process, _)| process).collect()
    }

    pub fn is_idle(&self) -> bool {
        self.ring_reads.is_empty() && self.all().all(|(_, entry)| entry.is_parked)
    }

    /// Only a process without a session, such as the background writer, has anything to wake up for.
    pub fn is_stuck(&self) -> bool {
        self.is_idle() && self.all().all(|(_, entry)| entry.role.session().is_none() || entry.due().is_none())
    }

    /// Ends a process's sleep at `moment`.
    pub fn wake(&mut self, process: ProcessNumber, moment: Nanos, world: &mut World) {
        let entry = self.entry(process);
        entry.is_woken = true;
        if std::mem::take(&mut entry.is_parked) {
            world.resume_at(moment, process);
        }
    }

    pub fn wake_now(&mut self, process: ProcessNumber, world: &mut World) {
        self.wake(process, world.now(), world);
    }

    /// Answers whether the process has to sleep. If so, it is resumed when it is due.
    pub fn park(&mut self, process: ProcessNumber, world: &mut World) -> bool {
        let now = self.server_time(world.now());
        let entry = self.entry(process);
        let (due, is_woken) = (entry.due(), entry.is_woken);
        entry.is_parked = !is_woken && due.is_none_or(|due| due > now);
        let is_parked = entry.is_parked;
        self.set_timer(due.filter(|_| is_parked), world);
        is_parked
    }

    /// An event cannot be taken back, so only the earliest timeout has one.
    fn set_timer(&mut self, due: Option<Nanos>, world: &mut World) {
        if let Some(due) = due.filter(|due| self.timer.is_none_or(|timer| *due < timer)) {
            self.timer = Some(due);
            world.resume_at(due.since(self.epoch).max(world.now()), WATCHER);
        }
    }

    /// The watcher's turn.
    pub fn wake_those_due(&mut self, world: &mut World) {
        self.collect_ring_reads(world);
        let now = self.server_time(world.now());
        self.timer = self.timer.filter(|timer| *timer > now);
        let is_due = |entry: &Entry| entry.is_parked && (entry.is_woken || entry.due().is_some_and(|due| due <= now));
        let due: Vec<ProcessNumber> = self.all().filter(|(_, entry)| is_due(entry)).map(|(number, _)| number).collect();
        due.into_iter().for_each(|process| self.wake_now(process, world));
        let parked = self.all().filter(|(_, entry)| entry.is_parked);
        self.set_timer(parked.filter_map(|(_, entry)| entry.due()).min(), world);
    }

    /// The server's clock goes on in a new world from where it stood in the last.
    pub fn move_to(&mut self, world: &mut World, ended_at: Nanos) {
        self.epoch += ended_at;
        self.timer = None;
        self.wake_those_due(world);
    }

    pub fn follow_ring_read(&mut self, read: ReadId, owner: ProcessNumber, completion: Completion, world: &mut World) {
        self.ring_reads.insert(read, (owner, completion));
        world.wake_at_end(read, WATCHER);
    }

    /// Takes the io_uring reads that have ended. Whoever sleeps on their rings gets a turn after the watcher's.
    pub fn collect_ring_reads(&mut self, world: &mut World) {
        let mut owners: Vec<ProcessNumber> = self.ring_reads.values().map(|(owner, _)| *owner).collect();
        owners.dedup();
        for ended in owners.into_iter().flat_map(|owner| world.take_ended_reads(owner)) {
            let Some((owner, completion)) = self.ring_reads.shift_remove(&ended.id) else { continue };
            if let Some(entry) = self.find(owner) {
                entry.debt += ended.collecting;
            }
            for sleeper in self.post(completion) {
                self.entry(sleeper).woken_by = Some(wait_for(ended.extent.relation, ended.bottleneck));
            }
        }
    }

    /// Returns those that sleep on its ring.
    pub fn post(&mut self, completion: Completion) -> Vec<ProcessNumber> {
        self.unposted.push(completion);
        let sleepers = self.sleepers_on(Awaited::Ring(completion.ring));
        sleepers.iter().for_each(|sleeper| self.entry(*sleeper).is_woken = true);
        sleepers
    }
}
