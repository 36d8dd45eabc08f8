//! The folder of a PostgreSQL's programs, and what that server can do.

use std::path::{Path, PathBuf};
use std::process::Command;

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
}

impl Install {
    /// Takes the folder of the programs, or the one above it.
    pub fn open(given: &Path) -> Result<Self> {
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
            let output = Command::new(folder.join("postgres")).arg(option).output();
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
        })
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// There is none if the server has no such setting.
    pub fn default_of(&self, setting: &str) -> Option<String> {
        let mut postgres = Command::new(self.program("postgres"));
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
