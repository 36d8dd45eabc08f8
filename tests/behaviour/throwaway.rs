//! The throwaway server of `measure`: who can reach it, and what is left of it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use crate::support::cluster::{is_root, programs};
use crate::support::processes::{processes, signal, wait_for};
use crate::support::{Folder, assert_has, errors, succeed};

const MEASURE: &str = "measure -s workload.layout=random -s workload.rows=20000 -s workload.rows_per_page=10";

/// The folder for `--data`. Its path is too long for a socket's, and holds a file of the user's.
struct Data {
    folder: Folder,
    name: String,
}

impl Data {
    fn new() -> Self {
        let (folder, name) = (Folder::new(), format!("a folder's {}name", "long ".repeat(25)));
        // Under root, the server's user must be able to enter it.
        fs::set_permissions(folder.root(), PermissionsExt::from_mode(0o755)).unwrap();
        folder.write(&format!("{name}/mine"), "");
        Self { folder, name }
    }

    fn line(&self, flags: &str) -> String {
        format!("{MEASURE} --server '{}' --data \"{}\" {flags}", programs(), self.name)
    }

    fn is_empty(&self) -> bool {
        self.folder.list(&self.name) == ["mine"]
    }

    /// Under the laxest umask. It returns once the rounds have begun.
    fn start(&self) -> Running {
        let mut shell = self.folder.shell(&format!("umask 0; exec prefetchsim {}", self.line("--rounds 10000")));
        let process = shell.stderr(Stdio::piped()).spawn().unwrap();
        let scratch = wait_for(|| self.folder.list(&self.name).into_iter().find(|name| name != "mine"));
        let scratch = self.folder.path(&self.name).join(scratch);
        let [postmaster, backend, shared_memory] = wait_for(|| {
            let lock = fs::read_to_string(scratch.join("server-1/postmaster.pid")).ok()?;
            let postmaster = lock.lines().next()?.to_owned();
            let backend = processes(&["-P", &postmaster, "-f", "EXPLAIN"]).pop()?;
            let shared_memory = lock.lines().nth(6)?.split_whitespace().last()?.to_owned();
            Some([postmaster, backend, shared_memory])
        });
        Running { process, scratch, postmaster, backend, shared_memory }
    }
}

struct Running {
    process: Child,
    scratch: PathBuf,
    postmaster: String,
    backend: String,
    shared_memory: String,
}

impl Running {
    /// Waits for its end, and then for the end of all that it made.
    fn finish(self, data: &Data) -> Output {
        let output = self.process.wait_with_output().unwrap();
        let is_clean = || {
            let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap();
            let has_memory = segments.lines().any(|line| line.split_whitespace().nth(1) == Some(&self.shared_memory));
            // A process that has ended and not been waited for has no command line.
            let is_alive = |id: &String| fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
            data.is_empty() && !has_memory && !is_alive(&self.postmaster) && !is_alive(&self.backend)
        };
        // A process that is killed outright cannot wait for the cleaning.
        assert!(output.status.signal() == Some(9) || is_clean());
        wait_for(|| is_clean().then_some(()));
        output
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn nothing_is_left_after_an_end_an_error_or_a_signal() {
    let data = Data::new();
    // These must not lead it to another cluster.
    let elsewhere = [("PGHOST", "/nowhere"), ("PGDATA", "/nowhere"), ("PGOPTIONS", "-c nothing=1")];
    let printed = succeed(data.folder.command(&data.line("--rounds 2")).envs(elsewhere));
    assert_has(&printed, &["version 18", "median of 2 rounds"]);
    assert!(data.is_empty());
    let mut slowed = data.folder.command(&data.line("--latency 1ms -s postgres.direct_io=on"));
    assert_has(&errors(&slowed.env("CC", "no-such-compiler").output().unwrap()), &["needs a C compiler"]);
    assert!(data.is_empty());
    for (name, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        let running = data.start();
        signal("STOP", &running.backend);
        signal(name, &running.process.id().to_string());
        assert_eq!(running.finish(&data).status.signal(), Some(number));
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn a_server_that_is_killed_leaves_nothing_and_the_cause_is_named() {
    let data = Data::new();
    let running = data.start();
    signal("KILL", &running.postmaster);
    assert_has(&errors(&running.finish(&data)), &["its postmaster has ended with signal: 9"]);
    let running = data.start();
    signal("KILL", &running.backend);
    assert_has(&errors(&running.finish(&data)), &["was terminated by signal 9"]);
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn only_the_user_who_ran_the_command_gets_in() {
    let data = Data::new();
    let running = data.start();
    let scratch = running.scratch.metadata().unwrap();
    assert_eq!(scratch.uid(), data.folder.root().metadata().unwrap().uid());
    assert_eq!(scratch.mode() & 0o067, 0);
    if is_root() {
        let mut listing = Command::new("runuser");
        listing.args(["-u", "nobody", "--", "ls"]).arg(running.scratch.join("server-1"));
        assert_has(&errors(&listing.env("LC_ALL", "C").output().unwrap()), &["Permission denied"]);
    }
    signal("INT", &running.process.id().to_string());
    running.finish(&data);
}
