//! The cache of data folders. Each is built once, in real time, and serves every server that has the same format.
//!
//! An entry is a folder with `data` and `bytes`, which is written last and whose date is that of its latest use. Whoever
//! builds, copies or removes an entry holds the lock on a file beside it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_128;

use super::folder::{DataFolder, Sharing, walk};
use super::workshop::Workshop;
use crate::base::error::{Error, Result, Source};
use crate::base::limits;
use crate::native::Server;
use crate::postgres::sql::{RealTable, Script};
use crate::postgres::throwaway::Cluster;
use crate::workload::Statement;

/// Small files of WAL are quick to copy.
const INITDB_OPTIONS: [&str; 2] = ["--wal-segsize=1", "--encoding=UTF8"];
/// So that none but the last of them is kept.
const BUILDING: [&str; 3] = ["wal_recycle = off", "wal_init_zero = off", "min_wal_size = 2MB"];
/// The databases other than `postgres`, which no run uses.
const TEMPLATES: [&str; 2] = ["base/1", "base/4"];

const EXTENSIONS: &str = "\
CREATE SCHEMA IF NOT EXISTS prefetchsim_tools;
CREATE EXTENSION IF NOT EXISTS pg_buffercache SCHEMA prefetchsim_tools;
CREATE EXTENSION IF NOT EXISTS pg_prewarm SCHEMA prefetchsim_tools;
";

/// How a run's tables are made.
pub struct Tables {
    /// Each is run by a psql of its own.
    scripts: Vec<Source>,
    /// The disk space that they need, as far as that is known.
    bytes: u64,
    /// See [`Statement::occasion`].
    occasion: Option<SystemTime>,
}

impl Tables {
    pub fn of_scenario(script: &Script) -> Result<Self> {
        let creation = Source { name: "the scenario's tables".into(), text: script.creation()? };
        let bytes = script.tables.iter().map(RealTable::bytes).sum();
        Ok(Self { scripts: vec![creation], bytes, occasion: None })
    }

    pub fn of_statement(statement: &Statement) -> Self {
        let Source { name, text } = &statement.setup;
        let extensions = Source { name: "the extensions that set the caches".into(), text: EXTENSIONS.into() };
        let owner = Source { name: "the role that dumps name".into(), text: "CREATE ROLE postgres SUPERUSER".into() };
        let scripts = vec![owner, Source { name: name.clone(), text: text.clone() }, extensions];
        Self { scripts, bytes: 0, occasion: statement.occasion }
    }
}

/// The templates have been removed, and the server's own message about that would look like damage.
fn explain_missing_template(error: Error) -> Error {
    match TEMPLATES.iter().any(|template| error.to_string().contains(&format!("\"{template}"))) {
        true => error.note("a setup works in the database `postgres`, and cannot create another"),
        false => error,
    }
}

pub fn folder_for_run(workshop: &Workshop, server: &Server, tables: &Tables) -> Result<DataFolder> {
    let scripts: Vec<u128> = tables.scripts.iter().map(|script| xxh3_128(script.text.as_bytes())).collect();
    let build = || {
        workshop.scratch.check_room(tables.bytes)?;
        let folder = copy_of_entry(workshop, server, "empty", Sharing::Nothing, || initialize(workshop, server))?;
        let mut cluster = Cluster::of_folder(&workshop.scratch, &server.install, folder.name.clone());
        cluster.start(&BUILDING.map(String::from), None)?;
        tables.scripts.iter().try_for_each(|script| cluster.run_script(script)).map_err(explain_missing_template)?;
        cluster.shut_down()?;
        Ok(folder)
    };
    copy_of_entry(workshop, server, &format!("{:?}", (scripts, tables.occasion)), Sharing::UntilWritten, build)
}

fn initialize(workshop: &Workshop, server: &Server) -> Result<DataFolder> {
    let folder = DataFolder::new(workshop);
    Cluster::create(&workshop.scratch, &server.install, folder.name.clone(), &INITDB_OPTIONS)?;
    for template in TEMPLATES.map(|template| folder.path.join(template)) {
        fs::remove_dir_all(&template).map_err(|cause| Error::in_file(&template, cause))?;
    }
    Ok(folder)
}

fn copy_of_entry(
    workshop: &Workshop,
    server: &Server,
    contents: &str,
    sharing: Sharing,
    build: impl FnOnce() -> Result<DataFolder>,
) -> Result<DataFolder> {
    let key = xxh3_128(format!("{:?}", (server.data_format, INITDB_OPTIONS, contents)).as_bytes());
    let entry = Entry(workshop.cache.join(format!("{key:032x}")));
    let failure = |cause| Error::in_file(&entry.0, format!("cannot keep the tables here: {cause}"));
    let _lock = entry.lock_file().and_then(|file| file.lock().map(|()| file)).map_err(failure)?;
    if let Some(bytes) = entry.bytes()
        && let Ok(folder) = DataFolder::copy_of(&entry.data(), workshop, sharing)
        // A crash of the machine, or a program that cleans caches, may have taken a part of it.
        && folder.bytes == bytes
    {
        entry.note_use().map_err(failure)?;
        return Ok(folder);
    }
    entry.replace_by(&build()?.path).map_err(failure)?;
    make_room(&workshop.cache);
    DataFolder::copy_of(&entry.data(), workshop, sharing)
}

struct Entry(PathBuf);

impl Entry {
    fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// It is empty, and is never removed, so that two processes always lock the same file.
    fn lock_file(&self) -> io::Result<File> {
        File::create(self.0.with_extension("lock"))
    }

    fn bytes(&self) -> Option<u64> {
        fs::read_to_string(self.0.join("bytes")).ok()?.parse().ok()
    }

    fn last_use(&self) -> Option<SystemTime> {
        self.0.join("bytes").metadata().and_then(|file| file.modified()).ok()
    }

    fn note_use(&self) -> io::Result<()> {
        File::open(self.0.join("bytes"))?.set_modified(SystemTime::now())
    }

    /// Takes the files out of `built`. They become the user's own, and nobody may write to them.
    fn replace_by(&self, built: &Path) -> io::Result<()> {
        let _ = fs::remove_dir_all(&self.0);
        fs::create_dir_all(self.data())?;
        let (mut bytes, user) = (0, rustix::process::geteuid().as_raw());
        walk(built, &mut |path, metadata| {
            let (from, to) = (built.join(path), self.data().join(path));
            if metadata.is_dir() {
                return fs::create_dir(to);
            } else if !metadata.is_file() {
                return Err(io::Error::other(format!(
                    "{} is no plain file; a tablespace is not simulated",
                    path.display()
                )));
            }
            bytes += metadata.len();
            fs::rename(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
            lchown(&to, Some(user), None)?;
            fs::set_permissions(&to, Permissions::from_mode(0o444))
        })?;
        fs::write(self.0.join("bytes"), bytes.to_string())
    }
}

/// Removes the entries that were used longest ago, but none that is locked. What cannot be removed stays for next time.
fn make_room(cache: &Path) {
    let folders = fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut entries: Vec<Entry> = folders.filter(|path| path.is_dir()).map(Entry).collect();
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.last_use()));
    let mut kept = 0;
    for entry in entries {
        let bytes = entry.bytes();
        kept += bytes.unwrap_or(0);
        if (bytes.is_none() || kept > limits::TABLE_CACHE_BYTES)
            && let Ok(lock) = entry.lock_file()
            && lock.try_lock().is_ok()
            && entry.bytes() == bytes
        {
            let _ = fs::remove_dir_all(&entry.0);
        }
    }
}
