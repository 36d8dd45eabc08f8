//! The folder that holds the throwaway clusters. However this process ends, they are stopped and it is removed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::base::error::{Error, Result};
use crate::base::units::size_text;

/// The server refuses to run as root, so it then runs as this user and group.
const NOBODY: u32 = 65_534;

/// It waits for its input to end, which happens even if this process is killed. Everything that works in the folder is
/// in its process group.
const JANITOR: &str = r#"
trap '' INT
read -r _
kill -s INT 0
tries=0
while ls "$1"/*/postmaster.pid && [ $((tries += 1)) -lt 200 ]; do sleep 0.05; done
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"#;

pub struct Scratch {
    path: PathBuf,
    janitor: Arc<Mutex<Child>>,
    group: i32,
    is_root: bool,
}

impl Scratch {
    /// Makes a new folder within `parent`.
    pub fn new(parent: &Path) -> Result<Self> {
        let failure = |cause| Error::in_file(parent, format!("cannot make a folder for the server here: {cause}"));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
        let folder =
            tempfile::Builder::new().prefix("prefetchsim-").tempdir_in(parent.canonicalize().map_err(failure)?);
        let folder = folder.map_err(failure)?;
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "sh"]).arg(folder.path()).process_group(0);
        let janitor =
            janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map_err(failure)?;
        let scratch = Self {
            path: folder.keep(),
            group: janitor.id().cast_signed(),
            janitor: Arc::new(Mutex::new(janitor)),
            is_root: rustix::process::geteuid().is_root(),
        };
        let janitor = scratch.janitor.clone();
        std::thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                // The lock is held to the end, so that the work which this breaks off reports no error.
                let mut janitor = janitor.lock().unwrap_or_else(PoisonError::into_inner);
                let _ = janitor.wait();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        scratch.give_to_server(&scratch.path)?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Is it on a tmpfs, whose files never leave the kernel's cache?
    pub fn is_in_memory(&self) -> bool {
        const TMPFS_MAGIC: u32 = 0x0102_1994;
        rustix::fs::statfs(&self.path).is_ok_and(|disk| disk.f_type as u32 == TMPFS_MAGIC)
    }

    pub(super) fn give_to_server(&self, path: &Path) -> Result<()> {
        let owner = self.is_root.then_some(NOBODY);
        std::os::unix::fs::chown(path, owner, owner).map_err(|cause| Error::in_file(path, cause))
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let parent = self.path.parent().unwrap_or(&self.path);
        let disk = rustix::fs::statvfs(&self.path).map_err(|cause| Error::in_file(parent, cause))?;
        let free = disk.f_bavail * disk.f_frsize;
        let [needed, has] = [bytes, free].map(|bytes| size_text(bytes >> 20 << 20));
        match bytes <= free {
            true => Ok(()),
            false => {
                Err(Error::in_file(parent, format!("the tables need {needed}, and {has} are free; try another --data")))
            }
        }
    }

    /// A program that works in the folder. No variable can point it at another cluster.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
            command.env_remove(name);
        }
        command.env("LC_ALL", "C").current_dir(&self.path).process_group(self.group).stdin(Stdio::null());
        command
    }

    /// The same, as the user that the server runs as.
    pub(super) fn server_command(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The error for a program of the server's that could not be started.
    pub(super) fn cannot_start(&self, program: &Path, cause: &std::io::Error) -> Error {
        let hint = match self.is_root && cause.kind() == std::io::ErrorKind::PermissionDenied {
            true => "; under root the server runs as `nobody`, who must be able to enter --server and --data",
            false => "",
        };
        Error::in_file(program, format!("cannot be run: {cause}{hint}"))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.janitor.lock().unwrap_or_else(PoisonError::into_inner).wait();
    }
}
