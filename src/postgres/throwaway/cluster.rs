//! A throwaway cluster, which listens only on a socket in its own data folder.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::Scratch;
use super::slow_disk::SlowDisk;
use crate::base::error::{Error, Result, Source};
use crate::native::Install;
use crate::postgres::messages::Messages;

pub const USER: &str = "prefetchsim";

/// Nothing may work in the background, and nothing need survive a crash. Autovacuum takes the ten process slots that
/// the WAL senders give up, so a backend's share of pins is that of a default server. Dynamic shared memory lies in the
/// data folder, where no other user can open it and none is left behind.
const FIXED_CONFIGURATION: &str = "\
listen_addresses = ''
unix_socket_directories = '.'
unix_socket_permissions = 0700
port = 5432
dynamic_shared_memory_type = mmap
autovacuum = off
superuser_reserved_connections = 0
fsync = off
full_page_writes = off
wal_level = minimal
max_wal_size = 256MB
max_wal_senders = 0
autovacuum_worker_slots = 26
checkpoint_timeout = 1d
maintenance_work_mem = 256MB
stats_fetch_consistency = none
client_min_messages = error
";

/// What an empty cluster and its log of writes take.
pub const OWN_BYTES: u64 = 400 << 20;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A disk with less room than this is full to a server, whose log of writes grows by 16 MB at a time.
const NEARLY_FULL: u64 = 32 << 20;

pub struct Cluster<'a> {
    pub scratch: &'a Scratch,
    pub install: &'a Install,
    /// The name of its data folder, and that folder's whole path.
    pub name: String,
    pub data: PathBuf,
    postmaster: Option<Postmaster>,
}

struct Postmaster {
    process: Child,
    log: Messages,
}

impl<'a> Cluster<'a> {
    /// The folder of this name has been filled already.
    pub fn of_folder(scratch: &'a Scratch, install: &'a Install, name: String) -> Self {
        Self { scratch, install, data: scratch.path().join(&name), name, postmaster: None }
    }

    /// The `options` are for initdb.
    pub fn create(scratch: &'a Scratch, install: &'a Install, name: String, options: &[&str]) -> Result<Self> {
        let (initdb, data) = (install.program("initdb"), scratch.path().join(&name));
        fs::create_dir(&data).map_err(|cause| Error::in_file(&data, cause))?;
        scratch.give_to_server(&data)?;
        let mut command = scratch.server_command(&initdb);
        command.envs(install.environment());
        command.args(["--no-sync", "--auth=trust", "--locale=C", "--username", USER, "--pgdata"]).arg(&data);
        let output = command.args(options).output().map_err(|cause| scratch.cannot_start(&initdb, &cause))?;
        if !output.status.success() {
            return Err(Error::in_file(&initdb, String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(Self::of_folder(scratch, install, name))
    }

    /// Starts the server, or starts it anew, with these lines in its configuration.
    pub fn start(&mut self, configuration: &[String], slow_disk: Option<&SlowDisk>) -> Result<()> {
        self.stop(Signal::INT);
        let failure = |cause| Error::in_file(&self.data, cause);
        // The file is outside the data folder, so that root writes nowhere that the server can.
        let file = self.data.with_extension("conf");
        fs::write(&file, format!("{FIXED_CONFIGURATION}{}\n", configuration.join("\n"))).map_err(failure)?;
        self.scratch.give_to_server(&file)?;
        let program = self.install.program("postgres");
        let mut command = self.scratch.server_command(&program);
        command.arg("-D").arg(&self.data).args(["-c", &format!("config_file={}.conf", self.name)]);
        command.args(["-c", &format!("cluster_name={}", self.scratch.cluster_name)]);
        command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .envs(self.install.environment())
            .envs(slow_disk.map(SlowDisk::variable));
        let mut process = command.spawn().map_err(|cause| self.scratch.cannot_start(&program, &cause))?;
        let log = Messages::follow(process.stderr.take().expect("its log is a pipe"));
        let Postmaster { process, log } = self.postmaster.insert(Postmaster { process, log });
        let began = Instant::now();
        let is_ready = |status: String| status.lines().any(|line| line.trim() == "ready");
        while !fs::read_to_string(self.data.join("postmaster.pid")).is_ok_and(is_ready) {
            if process.try_wait().map_err(failure)?.is_some() || began.elapsed() > START_TIMEOUT {
                let log = log.last_lines().join("\n");
                return Err(Error::new(format!("{}: the server did not start:\n{log}", self.install.name)));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        slow_disk.map_or(Ok(()), SlowDisk::check_loaded)
    }

    /// Runs a script with psql, in the user's own folder so that it finds any files that it names.
    pub fn run_script(&mut self, script: &Source) -> Result<()> {
        let program = self.install.program("psql");
        let failure = |cause| Error::in_file(&program, cause);
        let (folder, mut input) = (File::open(&self.data).map_err(failure)?, tempfile::tempfile().map_err(failure)?);
        input.write_all(script.text.as_bytes()).and_then(|()| input.rewind()).map_err(failure)?;
        let mut psql = self.scratch.command(&program);
        psql.envs(self.install.environment());
        psql.arg(format!("--host=/proc/{}/fd/{}", std::process::id(), folder.as_raw_fd()));
        psql.args(["--port=5432", "--dbname=postgres", "--username", USER, "--no-psqlrc", "--quiet"]);
        psql.args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse", "--command=SELECT setseed(0)", "--file=-"]);
        psql.env("PGCLIENTENCODING", "UTF8").current_dir(".").stdin(input).stdout(Stdio::null());
        let output = psql.output().map_err(failure)?;
        if output.status.success() {
            return Ok(());
        }
        let complaint =
            String::from_utf8_lossy(&output.stderr).replace("psql:<stdin>:", &format!("{}: line ", script.name));
        Err(self.blame(Error::new(complaint.trim())))
    }

    /// Leaves the folder as a clean shutdown does.
    pub fn shut_down(mut self) -> Result<()> {
        let Some(Postmaster { process, .. }) = &mut self.postmaster else { return Ok(()) };
        let _ = kill_process(Pid::from_child(process), Signal::INT);
        match process.wait() {
            Ok(status) if status.success() => Ok(()),
            _ => Err(self.blame(Error::new("the server did not shut down cleanly"))),
        }
    }

    /// Names the server in an error of one of its sessions, and adds the cause that a session cannot see.
    pub fn blame(&mut self, error: Error) -> Error {
        let mut error = Error::new(format!("{}: {error}", self.install.name));
        if self.scratch.free_bytes().is_ok_and(|bytes| bytes < NEARLY_FULL) {
            error = error.note(format!("the disk of {} is full; try another --data", self.scratch.parent().display()));
        }
        let Some(Postmaster { process, log }) = &mut self.postmaster else { return error };
        let is_crash = |line: &String| line.contains(" was terminated by signal ") || line.contains("PANIC:");
        if let Some(crash) = log.last_lines().into_iter().find(is_crash) {
            error = error.note(format!("its log says: {crash}"));
        }
        match process.try_wait() {
            Ok(Some(status)) => error.note(format!("its postmaster has ended with {status}")),
            _ => error,
        }
    }

    fn stop(&mut self, signal: Signal) {
        let Some(Postmaster { mut process, .. }) = self.postmaster.take() else { return };
        // A process that has been waited for may have passed its number on.
        if matches!(process.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&process), signal);
            let _ = process.wait();
        }
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        // An immediate shutdown does not wait for a backend that is stuck.
        self.stop(Signal::QUIT);
    }
}
