//! A throwaway cluster, which listens only on a socket in its own data folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::slow_disk::SlowDisk;
use super::{Install, Scratch};
use crate::base::error::{Error, Result};

pub const USER: &str = "prefetchsim";

/// Nothing may work in the background, and nothing need survive a crash. Autovacuum takes the ten process slots that
/// the WAL senders give up, so a backend's share of pins is that of a default server.
const FIXED_CONFIGURATION: &str = "\
listen_addresses = ''
unix_socket_directories = '.'
port = 5432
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

pub struct Cluster<'a> {
    pub scratch: &'a Scratch,
    pub install: &'a Install,
    pub data: PathBuf,
    postmaster: Option<Child>,
}

impl<'a> Cluster<'a> {
    pub fn create(scratch: &'a Scratch, install: &'a Install, number: usize) -> Result<Self> {
        let (initdb, data) = (install.program("initdb"), scratch.path().join(format!("server-{number}")));
        let mut command = scratch.server_command(&initdb);
        command.args(["--no-sync", "--auth=trust", "--locale=C", "--username", USER, "--pgdata"]).arg(&data);
        let output = command.output().map_err(|cause| scratch.cannot_start(&initdb, &cause))?;
        if !output.status.success() {
            return Err(Error::in_file(&initdb, String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(Self { scratch, install, data, postmaster: None })
    }

    /// Starts the server, or starts it anew, with these lines in its configuration.
    pub fn start(&mut self, configuration: &[String], slow_disk: Option<&SlowDisk>) -> Result<()> {
        self.stop();
        let (program, log) = (self.install.program("postgres"), self.data.join("server.log"));
        let failure = |cause| Error::in_file(&self.data, cause);
        fs::write(self.data.join("postgresql.conf"), format!("{FIXED_CONFIGURATION}{}\n", configuration.join("\n")))
            .map_err(failure)?;
        let mut command = self.scratch.server_command(&program);
        command
            .arg("-D")
            .arg(&self.data)
            .stdout(std::process::Stdio::null())
            .stderr(File::create(&log).map_err(failure)?);
        command.envs(slow_disk.map(SlowDisk::variable));
        let postmaster = command.spawn().map_err(|cause| self.scratch.cannot_start(&program, &cause))?;
        let (postmaster, began) = (self.postmaster.insert(postmaster), Instant::now());
        let is_ready = |status: String| status.lines().any(|line| line.trim() == "ready");
        while !fs::read_to_string(self.data.join("postmaster.pid")).is_ok_and(is_ready) {
            if postmaster.try_wait().map_err(failure)?.is_some() || began.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(&log).unwrap_or_default();
                return Err(Error::new(format!("{}: the server did not start:\n{}", self.install.name, log.trim())));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        slow_disk.map_or(Ok(()), SlowDisk::check_loaded)
    }

    fn stop(&mut self) {
        // A process that has been waited for may have passed its number on.
        let running = self.postmaster.take().and_then(|mut child| child.try_wait().ok()?.is_none().then_some(child));
        if let Some(mut postmaster) = running {
            let _ = kill_process(Pid::from_child(&postmaster), Signal::INT);
            let _ = postmaster.wait();
        }
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
