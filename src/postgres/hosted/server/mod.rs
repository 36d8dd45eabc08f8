//! A running server, as the engine's guest. The calls that take no time are answered here, and the others passed on.

mod calls;
mod faults;
mod history;

use std::fs::{self, File, Permissions};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::blocks::BlockFile;
use super::client::Client;
use super::files::Files;
use super::folder::DataFolder;
use super::job::{Caches, Job, SessionScript};
use super::process::RealProcess;
use super::relations::Relations;
use super::workshop::Workshop;
use crate::base::error::{Error, Result};
use crate::base::random::Seed;
use crate::engine::hosted::guest::{
    Allowance, Answer, Awaited, Call, Counts, Guest, HostedSession, Idle, IndexShape, POSTMASTER, ProcessNumber, Role,
    Stage, Step,
};
use crate::engine::observe::CallLog;
use crate::native::Server;
use crate::postgres::messages::Messages;

pub struct RunningServer {
    pub clients: Vec<Client>,
    pub files: Files,
    /// Of the queries that a statement has run.
    pub plans: Vec<String>,
    pub blocks: BlockFile,
    /// Each process's last calls are kept.
    pub logs_calls: bool,
    /// Those of the process that has crashed.
    crashed_calls: Option<CallLog>,
    sessions: Vec<SessionScript>,
    caches: Caches,
    indexes: Vec<IndexShape>,
    /// A scenario's time ends with its executor, and a statement's with its commit.
    ends_with_executor: bool,
    seed: Seed,
    processes: Vec<Option<RealProcess>>,
    /// The one that has the turn.
    running: Option<ProcessNumber>,
    /// A connection for each session that has begun, from the last to the first.
    connections: Vec<UnixStream>,
    is_timed: bool,
    /// What its clock showed last.
    clock: u64,
    /// It is a fault of the server's that has ended the run, and not one of the SQL.
    has_fault: bool,
    began: Instant,
    time_limit: Duration,
    postmaster: Child,
    log: Messages,
    listener: UnixListener,
    /// A socket's path has room for about 100 bytes, so those in the folder are reached through this.
    open_folder: File,
    folder: DataFolder,
    workshop: Arc<Workshop>,
}

fn socket_in(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

impl RunningServer {
    /// The postmaster waits for its first turn.
    pub fn start(
        workshop: &Arc<Workshop>,
        server: &Server,
        folder: DataFolder,
        job: &Job,
        time_limit: Duration,
    ) -> Result<Self> {
        let failure = |cause| Error::in_file(&folder.path, format!("cannot start a server here: {cause}"));
        let (scratch, program) = (&workshop.scratch, server.install.program("postgres"));
        let library = workshop.library_of(server)?;
        let open_folder = File::open(&folder.path).map_err(failure)?;
        // Only the server can enter the folder, so any mode will do.
        let address = socket_in(&open_folder, "forward.socket");
        let listener = UnixListener::bind(&address).map_err(failure)?;
        fs::set_permissions(&address, Permissions::from_mode(0o666)).map_err(failure)?;
        let (socket, of_postmaster) = UnixStream::pair().map_err(failure)?;

        let mut command = scratch.server_command(&program);
        command.arg("-D").arg(&folder.path).envs(server.install.environment()).env("LD_PRELOAD", library);
        let name = format!("cluster_name = {}", scratch.cluster_name);
        for line in job.configuration.iter().chain([&name]) {
            command.args(["-c", &line.replacen(" = ", "=", 1)]);
        }
        let blocks = BlockFile::new().map_err(failure)?;
        command
            .stdin(OwnedFd::from(of_postmaster))
            .stdout(blocks.for_server().map_err(failure)?)
            .stderr(Stdio::piped());
        let clients = job.sessions.iter().map(|session| Client::new(&session.preparation)).collect::<Result<_>>()?;
        let mut postmaster = command.spawn().map_err(|cause| scratch.cannot_start(&program, &cause))?;
        let log = Messages::follow(postmaster.stderr.take().expect("its log is a pipe"));
        let first = RealProcess::new(postmaster.id().cast_signed(), socket, time_limit).map_err(failure)?;
        Ok(Self {
            clients,
            files: Files::default(),
            plans: Vec::new(),
            blocks,
            logs_calls: false,
            crashed_calls: None,
            sessions: job.sessions.clone(),
            caches: job.caches.clone(),
            indexes: job.indexes.clone(),
            ends_with_executor: job.script.is_some(),
            seed: job.seed.named("server"),
            processes: vec![Some(first)],
            running: None,
            connections: Vec::new(),
            is_timed: false,
            clock: 0,
            has_fault: true,
            began: Instant::now(),
            time_limit,
            postmaster,
            log,
            listener,
            open_folder,
            folder,
            workshop: workshop.clone(),
        })
    }

    fn process(&mut self, number: ProcessNumber) -> &mut RealProcess {
        self.processes[usize::from(number)].as_mut().expect("only a process that exists has a turn")
    }

    fn find(&self, is_wanted: impl Fn(&RealProcess) -> bool) -> Option<(ProcessNumber, &RealProcess)> {
        let all = (0..).zip(&self.processes).filter_map(|(number, process)| Some((number, process.as_ref()?)));
        all.into_iter().find(|(_, process)| is_wanted(process))
    }

    /// The session that is being prepared.
    fn latest_session(&self) -> Option<usize> {
        (!self.connections.is_empty()).then(|| self.sessions.len() - self.connections.len())
    }

    fn accepts_connections(&self) -> bool {
        let status = fs::read_to_string(self.folder.path.join("postmaster.pid")).unwrap_or_default();
        status.lines().any(|line| line.trim() == "ready")
    }

    fn start_clock(&mut self) -> Result<Stage> {
        self.files = Files::new(Relations::new(&self.clients[0].listing, &self.caches)?);
        self.is_timed = true;
        self.blocks.clear().map_err(|cause| Error::new(format!("cannot write a temporary file: {cause}")))?;
        self.processes.iter_mut().flatten().for_each(|process| process.calls = CallLog::default());
        let mut sessions = Vec::new();
        for (session, script) in self.sessions.iter().enumerate() {
            self.clients[session].requests = script.timed.iter().cloned().collect();
            let backend = self.find(|process| process.role == Role::Leader(session));
            let (process, _) = backend.ok_or_else(|| Error::new("a session has ended before its statement"))?;
            sessions.push(HostedSession { process, has_implied_merge: script.has_implied_merge });
        }
        Ok(Stage { tables: self.files.relations.tables.clone(), indexes: self.indexes.clone(), sessions })
    }

    /// Every child is killed, and the postmaster leaves once it has buried them.
    fn stop(&mut self) {
        let kill = |pid: i32| Pid::from_raw(pid).map(|pid| kill_process(pid, Signal::KILL));
        // A number is not used again until the postmaster, which is asleep, has waited for that child.
        self.processes.iter().skip(1).flatten().for_each(|child| _ = kill(child.pid));
        if self.running == Some(POSTMASTER) {
            let _ = self.postmaster.kill();
        }
        self.processes.clear();
        let _ = self.postmaster.wait();
    }
}

impl Guest for RunningServer {
    fn run(&mut self, number: ProcessNumber, answer: Answer) -> Result<Step> {
        let orders = &mut self.process(number).orders;
        answer.completions.into_iter().for_each(|completion| orders.post(completion));
        (1..64).filter(|signal| answer.signals >> signal & 1 == 1).for_each(|signal| orders.raise(signal));
        // The time is the only answer that is not 0 or 1.
        self.clock = self.clock.max(answer.value);
        let (mut value, mut work) = (answer.value, Counts::default());
        let call = loop {
            let mut text = Vec::new();
            if let Some(room) = self.process(number).receives {
                text = self.next_of_client(number, room, &mut work)?;
                if text.is_empty() {
                    break Call::Sleep { awaited: Awaited::Client, timeout: None, is_for_read: false };
                }
                (value, self.process(number).receives) = (text.len() as u64, None);
            }
            let message = self.exchange(number, value, &text, answer.allowance)?;
            self.identify(number, &message);
            if self.logs_calls {
                self.log_call(number, &message, answer.now);
            }
            let process = self.processes[usize::from(number)].as_mut().expect("it has just made a call");
            process.count(&message, &self.files.relations, &mut work);
            match self.translate(number, &message)? {
                calls::Handled::Answered(own) => value = own,
                calls::Handled::ForEngine(call) => break call,
            }
        };
        Ok(Step { role: self.process(number).role, work, call })
    }

    fn let_exit(&mut self, number: ProcessNumber) {
        if let Some(mut process) = self.processes[usize::from(number)].take() {
            // If it cannot be told, it ends when its socket is closed.
            let _ = process.resume(0, &[], Allowance::default());
            self.process(POSTMASTER).orders.reap(process.pid);
        }
    }

    fn when_idle(&mut self) -> Result<Idle> {
        let is_ready = match self.latest_session() {
            Some(session) => self.find(|own| own.role == Role::Leader(session) && own.receives.is_some()).is_some(),
            None => self.accepts_connections(),
        };
        if !is_ready {
            return Ok(Idle::Wait);
        } else if self.connections.len() == self.sessions.len() {
            return self.start_clock().map(Idle::Prepared);
        }
        let connection = UnixStream::connect(socket_in(&self.open_folder, ".s.PGSQL.5432"));
        self.connections.push(connection.map_err(|cause| Error::new(format!("cannot connect to it: {cause}")))?);
        Ok(Idle::WakePostmaster)
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.stop();
    }
}
