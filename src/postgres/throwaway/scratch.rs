//! The folder that holds the throwaway clusters. However this process ends, they are stopped and it is removed.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::base::error::{Error, Result};
use crate::base::units::size_text;

/// The server refuses to run as root, so it then runs as this user.
const NOBODY: u32 = 65_534;
/// Other programs run as that user too. They lack this group, which neither Debian nor systemd hands out, and so can
/// neither enter the folder nor trace the server.
const SERVER_GROUP: u32 = 65_521;

const JANITOR: &str = include_str!("janitor.sh");

/// Only the user who runs the command can change the folder. Under root, the server may pass through it.
pub struct Scratch {
    path: PathBuf,
    /// The folder's own name, by which the janitor finds the servers' processes.
    pub(in crate::postgres) cluster_name: String,
    /// Everything that works in the folder is started in its process group.
    janitor: Arc<Mutex<Child>>,
    group: i32,
    is_root: bool,
}

impl Scratch {
    /// Makes a new folder within `parent`.
    pub fn new(parent: &Path) -> Result<Self> {
        if cfg!(not(target_os = "linux")) {
            return Err(Error::new("timing a real server needs Linux; `measure --sql` prints the SQL on any system"));
        }
        let failure = |cause| Error::in_file(parent, format!("cannot make a folder for the server here: {cause}"));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
        let folder = tempfile::Builder::new()
            .prefix("prefetchsim-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent.canonicalize().map_err(failure)?)
            .map_err(failure)?;
        let cluster_name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "sh"]).arg(folder.path()).arg(&cluster_name).process_group(0);
        let janitor =
            janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map_err(failure)?;
        let scratch = Self {
            path: folder.keep(),
            cluster_name,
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
        if scratch.is_root {
            chown(&scratch.path, None, Some(SERVER_GROUP)).map_err(failure)?;
            fs::set_permissions(&scratch.path, Permissions::from_mode(0o710)).map_err(failure)?;
        }
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that the user has named.
    pub(in crate::postgres) fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Refuses a file system whose files never leave the kernel's cache.
    pub fn check_is_on_disk(&self) -> Result<()> {
        const IN_MEMORY: [(u64, &str); 2] = [(0x0102_1994, "tmpfs"), (0x8584_58f6, "ramfs")];
        let disk = rustix::fs::statfs(&self.path).map_err(|cause| Error::in_file(self.parent(), cause))?;
        match IN_MEMORY.into_iter().find(|(magic, _)| *magic == disk.f_type as u64) {
            Some((_, name)) => Err(Error::in_file(
                self.parent(),
                format!("this is a {name}, where no read goes to a disk; name a disk's folder with --data"),
            )),
            None => Ok(()),
        }
    }

    /// Makes a file or a folder the server's alone.
    pub(in crate::postgres) fn give_to_server(&self, path: &Path) -> Result<()> {
        let failure = |cause| Error::in_file(path, cause);
        fs::set_permissions(path, Permissions::from_mode(0o700)).map_err(failure)?;
        if self.is_root {
            lchown(path, Some(NOBODY), Some(SERVER_GROUP)).map_err(failure)?;
        }
        Ok(())
    }

    pub(in crate::postgres) fn free_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.path).map_err(|cause| Error::in_file(self.parent(), cause))?;
        Ok(disk.f_bavail * disk.f_frsize)
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let (parent, free) = (self.parent(), self.free_bytes()?);
        let [needed, has] = [bytes, free].map(|bytes| size_text(bytes >> 20 << 20));
        match bytes <= free {
            true => Ok(()),
            false => {
                Err(Error::in_file(parent, format!("the tables need {needed}, and {has} are free; try another --data")))
            }
        }
    }

    /// A program that works in the folder. No variable can point it at another cluster.
    pub(in crate::postgres) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
            command.env_remove(name);
        }
        command.env("LC_ALL", "C").current_dir(&self.path).process_group(self.group).stdin(Stdio::null());
        command
    }

    /// The same, as the user that the server runs as.
    pub(in crate::postgres) fn server_command(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        if self.is_root {
            command.uid(NOBODY).gid(SERVER_GROUP);
        }
        command
    }

    /// The error for a program of the server's that could not be started.
    pub(in crate::postgres) fn cannot_start(&self, program: &Path, cause: &std::io::Error) -> Error {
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
