//! The folder of a PostgreSQL's programs, and what that server can do.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::compiler;
use super::counted_code::HOOK;

use crate::base::error::{Error, Result};

/// The first with asynchronous I/O, and with a way to evict a table from shared buffers.
const OLDEST_VERSION: u32 = 18;

pub struct Install {
    /// As the user gave it.
    pub name: String,
    folder: PathBuf,
    pub version: u32,
    /// Those that it lists, which a developer's are not.
    pub settings: Vec<String>,
    pub has_index_prefetching: bool,
    pub has_worker_pool: bool,
    /// It can take the time from the processor's own counter.
    pub has_clock_source: bool,
    /// A library with a hook for basic blocks that does nothing. Programs that count them cannot run without one.
    idle_hook: Option<File>,
}

/// The address sanitizer's library wants to be loaded first, and its search for leaks needs threads. An abort gives us
/// the stack, and without the legend its summary stays near the end of the log.
const SANITIZER_OPTIONS: (&str, &str) =
    ("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0:abort_on_error=1:print_legend=0");

/// A file that is missing does not.
pub(super) fn mentions_hook(binary: &Path) -> bool {
    memchr::memmem::find(&fs::read(binary).unwrap_or_default(), format!("{HOOK}\0").as_bytes()).is_some()
}

/// The file has no name. Every child inherits it, and so any user can load it.
fn idle_hook() -> Result<File> {
    let library = compiler::library(&[("hook.c", &format!("void {HOOK}(void) {{}}"))], |cc| cc)?;
    let write = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(&library)?;
        file.set_permissions(Permissions::from_mode(0o555))?;
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
        Ok(file)
    };
    write().map_err(|cause: std::io::Error| Error::new(format!("cannot write a temporary file: {cause}")))
}

fn environment(idle_hook: Option<&File>) -> Vec<(&'static str, String)> {
    let variables = |hook: &File| {
        let (name, options) = SANITIZER_OPTIONS;
        vec![("LD_PRELOAD", format!("/proc/self/fd/{}", hook.as_raw_fd())), (name, options.into())]
    };
    idle_hook.map_or(Vec::new(), variables)
}

impl Install {
    /// For a server that is to be timed for real. Takes the folder of the programs, or the one above it.
    pub fn open(given: &Path) -> Result<Self> {
        if ["postgres", "bin/postgres"].iter().any(|program| mentions_hook(&given.join(program))) {
            let cause = "this server counts its basic blocks, which slows it; build it without -fsanitize-coverage";
            return Err(Error::in_file(given, cause));
        }
        Self::with_hook(given, None)
    }

    pub(super) fn for_simulation(given: &Path) -> Result<Self> {
        Self::with_hook(given, Some(idle_hook()?))
    }

    fn with_hook(given: &Path, idle_hook: Option<File>) -> Result<Self> {
        let has_programs =
            |folder: &PathBuf| ["postgres", "initdb", "psql"].iter().all(|name| folder.join(name).is_file());
        let folder = [given.into(), given.join("bin")].into_iter().find(has_programs).ok_or_else(|| {
            Error::in_file(
                given,
                "this folder lacks postgres, initdb or psql; name the one that `pg_config --bindir` prints",
            )
        })?;
        let folder = std::path::absolute(&folder).map_err(|cause| Error::in_file(given, cause))?;
        let ask = |option: &str| {
            let output =
                Command::new(folder.join("postgres")).envs(environment(idle_hook.as_ref())).arg(option).output();
            let output = output.map_err(|cause| Error::in_file(given, format!("cannot run postgres: {cause}")))?;
            Ok::<_, Error>(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
        };
        let banner = ask("--version")?;
        let digits =
            banner.split_once("(PostgreSQL) ").and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
        let version = digits.and_then(|digits| digits.parse().ok());
        let version =
            version.ok_or_else(|| Error::in_file(given, format!("postgres gives no version: {}", banner.trim())))?;
        if version < OLDEST_VERSION {
            return Err(Error::in_file(
                given,
                format!("this is version {version}; only {OLDEST_VERSION} or later can be run"),
            ));
        }
        let described = ask("--describe-config")?;
        let settings: Vec<String> =
            described.lines().filter_map(|line| line.split('\t').next()).map(String::from).collect();
        let has = |setting: &str| settings.iter().any(|name| name == setting);
        Ok(Self {
            name: given.display().to_string(),
            version,
            has_index_prefetching: has("enable_indexscan_prefetch"),
            has_worker_pool: has("io_min_workers"),
            has_clock_source: has("timing_clock_source"),
            settings,
            folder,
            idle_hook,
        })
    }

    /// The variables that each of its programs needs.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        environment(self.idle_hook.as_ref())
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// There is none if the server has no such setting.
    pub fn default_of(&self, setting: &str) -> Option<String> {
        let mut postgres = Command::new(self.program("postgres"));
        postgres.envs(self.environment());
        // It wants a data folder, and looks there only for further settings.
        let output = postgres.args(["-C", setting, "--config-file=/dev/null", "-D"]).arg(&self.folder).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// EXPLAIN has the option IO.
    pub fn explains_io(&self) -> bool {
        self.version > OLDEST_VERSION && self.has_worker_pool
    }

    pub fn description(&self) -> String {
        format!("version {}{}", self.version, if self.has_index_prefetching { " with the patch" } else { "" })
    }
}
