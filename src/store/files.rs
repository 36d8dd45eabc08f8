//! Writes that leave a whole file or none.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::base::error::{Error, Result};

/// The name of a file that is being written. No other program would choose it, so a leftover is known to be ours.
const PARTIAL: &str = ".prefetchsim-partial-";

pub fn create_folder(folder: &Path) -> Result<()> {
    if folder.is_file() {
        return Err(Error::in_file(folder, "it is a file, and a folder is needed there"));
    }
    fs::create_dir_all(folder).map_err(|cause| Error::in_file(folder, format!("cannot create the folder: {cause}")))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that a symbolic link leads to, whether or not that exists yet. Any other path stays as it is.
pub fn target_of(path: &Path) -> PathBuf {
    match fs::read_link(path) {
        Ok(link) => path.canonicalize().unwrap_or_else(|_| folder_of(path).join(link)),
        Err(_) => path.to_owned(),
    }
}

/// A path that is equal for every spelling of `path`. Its folder must exist.
pub fn place_of(path: &Path) -> PathBuf {
    let target = target_of(path);
    folder_of(&target).canonicalize().unwrap_or_default().join(target.file_name().unwrap_or_default())
}

/// Tries to make a file in `folder`, or where that folder would be created, and leaves nothing behind.
pub fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
    if existing.is_file() {
        return create_folder(existing);
    }
    let trial = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(existing);
    trial.map(drop).map_err(|cause| Error::in_file(folder, format!("no file can be written there: {}", cause.kind())))
}

/// Creates the folder, and removes what a killed run left half written. A file that is being written is locked.
pub fn prepare_folder_of(path: &Path) -> Result<()> {
    create_folder(folder_of(path))?;
    let is_partial = |name: &str| {
        name.strip_prefix(PARTIAL)
            .is_some_and(|rest| rest.len() == 6 && rest.chars().all(|c| c.is_ascii_alphanumeric()))
    };
    for partial in named(folder_of(path), is_partial).unwrap_or_default() {
        if fs::File::open(&partial).is_ok_and(|file| file.try_lock().is_ok()) {
            // A partial file that cannot be removed does no harm.
            let _ = fs::remove_file(partial);
        }
    }
    Ok(())
}

/// The files in `folder` whose names pass the test.
pub fn named(folder: &Path, test: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(|cause| Error::in_file(folder, cause))?.flatten();
    let mut paths: Vec<_> =
        entries.filter(|entry| test(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Writes a file's content.
pub trait Fill: FnOnce(&mut dyn Write) -> io::Result<()> {}

impl<F: FnOnce(&mut dyn Write) -> io::Result<()>> Fill for F {}

/// A file that has been written beside its path and not yet renamed, so that a full disk or a kill leaves what was
/// there before.
pub struct Staged<'a> {
    path: &'a Path,
    /// A pipe or a device has none. It is written to at once, since a rename would replace it.
    partial: Option<NamedTempFile>,
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::in_file(path, format!("cannot be written: {cause}"))
}

impl<'a> Staged<'a> {
    pub fn new(path: &'a Path, fill: impl Fill) -> Result<Self> {
        let target = target_of(path);
        create_folder(folder_of(&target))?;
        let write = || {
            let existing = path.metadata().ok();
            if existing.as_ref().is_some_and(|found| !found.is_file() && !found.is_dir()) {
                return fill(&mut fs::File::create(path)?).map(|()| None);
            }
            let create = |path: &Path| fs::File::create_new(path).inspect(|file| drop(file.try_lock()));
            let partial = tempfile::Builder::new().prefix(PARTIAL).make_in(folder_of(&target), create)?;
            // A file that its owner has made private stays so.
            if let Some(existing) = existing {
                partial.as_file().set_permissions(existing.permissions())?;
            }
            let mut partial = BufWriter::new(partial);
            fill(&mut partial)?;
            Ok(Some(partial.into_inner()?))
        };
        Ok(Self { path, partial: write().map_err(|cause| unwritable(path, cause))? })
    }

    /// Reads or changes what has been written, unless that went to a pipe or a device.
    pub fn revisit<T>(&mut self, work: impl FnOnce(&mut fs::File) -> io::Result<T>) -> Result<Option<T>> {
        let outcome = self.partial.as_mut().map(|partial| work(partial.as_file_mut()));
        outcome.transpose().map_err(|cause| unwritable(self.path, cause))
    }

    pub fn commit(self) -> Result<()> {
        let Some(partial) = self.partial else { return Ok(()) };
        let renamed = partial.as_file().sync_data().and_then(|()| Ok(partial.persist(target_of(self.path))?));
        renamed.map(drop).map_err(|cause| unwritable(self.path, cause))
    }
}

pub fn write_with(path: &Path, fill: impl Fill) -> Result<()> {
    Staged::new(path, fill)?.commit()
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}
