//! What each call of a process means.

use std::rc::Rc;

use super::RunningServer;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Extent, Nanos};
use crate::engine::hosted::guest::{Awaited, Call, Completion, Counts, POSTMASTER, ProcessNumber, RingRead, Role};
use crate::postgres::hosted::files::{FileKind, OpenFile};
use crate::postgres::hosted::process::RealProcess;
use crate::postgres::hosted::wire::{Kind, Message};

/// A statement may run any number of queries, and the first of them stand for the rest.
const MOST_PLANS: usize = 20;

pub enum Handled {
    /// It takes no time, and this is its result.
    Answered(u64),
    ForEngine(Call),
}

use Handled::{Answered, ForEngine};

impl RunningServer {
    pub(super) fn identify(&mut self, number: ProcessNumber, message: &Message) {
        let role = match self.process(number).role {
            Role::Other if message.is_io_worker => Role::IoWorker,
            Role::Other if message.kind == Kind::Receive => self.latest_session().map_or(Role::Other, Role::Leader),
            Role::Other => self.session_in(message.leader_slot).map_or(Role::Other, Role::ParallelWorker),
            known => known,
        };
        let process = self.process(number);
        (process.role, process.slot) = (role, message.slot);
    }

    fn session_in(&self, slot: i64) -> Option<usize> {
        self.find(|process| slot >= 0 && process.slot == slot)?.1.role.session()
    }

    pub(super) fn translate(&mut self, number: ProcessNumber, message: &Message) -> Result<Handled> {
        let [first, second, third, fourth, ..] = message.arguments;
        let duration = u64::try_from(first).ok().map(Nanos);
        let role = self.process(number).role;
        let session = role.session();
        Ok(match message.kind {
            Kind::Computed => ForEngine(Call::Computed),
            Kind::ReadClock => ForEngine(Call::ReadClock),
            Kind::SetAlarm => ForEngine(Call::SetAlarm(duration.filter(|delay| *delay > Nanos::ZERO))),
            Kind::Pause => self.sleep(number, message, Awaited::Time, duration),
            Kind::AwaitLatch => self.sleep(number, message, Awaited::Latch, duration),
            Kind::AwaitSemaphore => self.sleep(number, message, Awaited::Semaphore(first as u64), None),
            Kind::AwaitRing => {
                ForEngine(Call::Sleep { awaited: Awaited::Ring(first as u64), timeout: None, is_for_read: true })
            }
            Kind::PostSemaphore => ForEngine(Call::PostSemaphore(first as u64)),
            Kind::SendSignal => match self.find(|process| i64::from(process.pid) == first && (1..64).contains(&second))
            {
                Some((target, _)) => ForEngine(Call::Signal { target, number: second as u32 }),
                None => Answered(1),
            },
            Kind::Forked => ForEngine(Call::Forked(self.adopt(number, first as i32)?)),
            Kind::Seed => Answered(self.seed.nth(number.into()).0),
            Kind::Exit if number == POSTMASTER => return Err(Error::new("its postmaster has exited")),
            Kind::Exit if matches!(role, Role::Leader(_)) => {
                return Err(Error::new("a session's backend has exited"));
            }
            Kind::Exit => ForEngine(Call::Exit),
            Kind::Receive if session.is_none() => return Err(refusal("recv, outside a session")),
            Kind::Receive => {
                self.process(number).receives = Some(first as usize);
                Answered(0)
            }
            Kind::Send => {
                let session = session.or(self.latest_session()).ok_or_else(|| refusal("send, outside a session"))?;
                self.clients[session].receive(&message.text).inspect_err(|_| self.has_fault = false)?;
                Answered(0)
            }
            Kind::StartQuery => {
                let is_of_statement = self.is_timed && !self.ends_with_executor && role == Role::Leader(0);
                Answered((is_of_statement && self.plans.len() < MOST_PLANS).into())
            }
            Kind::Plan => {
                self.plans.push(message.text());
                Answered(0)
            }
            Kind::EndQuery => match role {
                Role::Leader(own)
                    if self.is_timed && self.ends_with_executor && self.clients[own].requests.is_empty() =>
                {
                    ForEngine(Call::LastQueryEnded)
                }
                _ => Answered(0),
            },
            Kind::Open => {
                let file = self.file_at(&message.text());
                let is_shared = file.kind.is_shared();
                self.process(number).files.insert(first, file.into());
                Answered(is_shared.into())
            }
            Kind::Read => match self.read(number, first, second, third) {
                Some(extent) => ForEngine(Call::Read { extent, session: session.or(self.session_in(fourth)) }),
                None => Answered(0),
            },
            Kind::Advise => {
                let extent = self.timed_file(number, first).and_then(|file| self.files.extent(&file, second, third));
                extent.map_or(Answered(0), |extent| ForEngine(Call::Advise(extent)))
            }
            Kind::Write => self.write(number, first, second, third)?,
            Kind::Truncate => self.unshare(&self.file_at(&message.text()).path).map(|()| Answered(0))?,
            Kind::Sync => {
                self.files.note_sync();
                Answered(0)
            }
            Kind::SubmitRead => {
                let [fd, offset, result, ring, user_data, is_offloaded, place_in_call] = message.arguments;
                ForEngine(Call::SubmitRead(RingRead {
                    extent: self.read(number, fd, offset, result),
                    completion: Completion { ring: ring as u64, user_data: user_data as u64, result },
                    is_offloaded: is_offloaded != 0,
                    is_first_of_call: place_in_call == 0,
                }))
            }
            Kind::Unmodelled if self.is_timed => {
                self.has_fault = false;
                return Err(refusal(&message.text()));
            }
            Kind::Unmodelled => Answered(0),
        })
    }

    fn sleep(&mut self, number: ProcessNumber, message: &Message, awaited: Awaited, timeout: Option<Nanos>) -> Handled {
        let event = message.text();
        let is_for_read = event.starts_with("Aio") || event == "BufferIo";
        self.process(number).wait_event = event;
        ForEngine(Call::Sleep { awaited, timeout, is_for_read })
    }

    /// The child's socket was connected before the fork.
    fn adopt(&mut self, parent: ProcessNumber, pid: i32) -> Result<ProcessNumber> {
        if pid < 0 {
            return Err(Error::new("the system refuses it another process"));
        }
        let child = self.listener.accept().and_then(|(socket, _)| RealProcess::new(pid, socket, self.time_limit));
        let child = child.map_err(|cause| Error::new(format!("cannot take on a new process: {cause}")))?;
        let place = self.processes.iter().position(Option::is_none).unwrap_or(self.processes.len());
        self.processes.resize_with(self.processes.len().max(place + 1), || None);
        self.processes[place] = Some(child);
        match place < limits::SERVER_PROCESSES.into() {
            _ if parent != POSTMASTER => Err(refusal("fork, outside the postmaster")),
            true => Ok(place as ProcessNumber),
            false => Err(Error::new(format!("a whole server is limited to {} processes", limits::SERVER_PROCESSES))),
        }
    }

    /// What a session's backend receives next, which is nothing if its client is done for now.
    pub(super) fn next_of_client(&mut self, number: ProcessNumber, room: usize, work: &mut Counts) -> Result<Vec<u8>> {
        let session = self.process(number).role.session().expect("only a session's backend receives");
        work.queries += u64::from(self.clients[session].begin_request()?);
        Ok(self.clients[session].take_bytes(room).into())
    }

    fn file_at(&self, path: &str) -> OpenFile {
        let within = std::path::Path::new(path).strip_prefix(&self.folder.path).ok().and_then(|path| path.to_str());
        let path = within.unwrap_or(path).trim_start_matches("./");
        OpenFile { kind: FileKind::of(path), path: path.into() }
    }

    /// I/O before the clock starts is neither simulated nor counted.
    fn timed_file(&mut self, number: ProcessNumber, fd: i64) -> Option<Rc<OpenFile>> {
        if self.is_timed { self.process(number).files.get(&fd).cloned() } else { None }
    }

    fn read(&mut self, number: ProcessNumber, fd: i64, offset: i64, bytes: i64) -> Option<Extent> {
        let file = self.timed_file(number, fd)?;
        self.files.note_read(&file, bytes);
        self.files.extent(&file, offset, bytes)
    }

    fn write(&mut self, number: ProcessNumber, fd: i64, offset: i64, bytes: i64) -> Result<Handled> {
        if let Some(file) = self.process(number).files.get(&fd).cloned() {
            self.unshare(&file.path)?;
        }
        let Some(file) = self.timed_file(number, fd) else { return Ok(Answered(0)) };
        self.files.note_write(&file, bytes);
        Ok(self.files.extent(&file, offset, bytes).map_or(Answered(0), |extent| ForEngine(Call::Written(extent))))
    }

    /// Each process that has the file open goes over to the copy before it runs again.
    fn unshare(&mut self, path: &str) -> Result<()> {
        if self.folder.unshare(path, &self.workshop.scratch)? {
            for RealProcess { files, orders, .. } in self.processes.iter_mut().flatten() {
                files.iter().filter(|(_, file)| file.path == path).for_each(|(fd, _)| orders.reopen(*fd, path));
            }
        }
        Ok(())
    }
}

fn refusal(call: &str) -> Error {
    Error::new(format!("it calls {call}, which prefetchsim does not simulate, so nothing can be predicted for it"))
}
