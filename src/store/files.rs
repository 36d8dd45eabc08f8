//! Writes that leave a whole file or none.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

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

/// Writes beside `path` and renames at the end, so a full disk or a kill leaves what was there before.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let target = target_of(path);
    let folder = folder_of(&target);
    create_folder(folder)?;
    let write = || {
        // A rename would replace /dev/stdout or a pipe instead of writing to it.
        if path.metadata().is_ok_and(|target| !target.is_file() && !target.is_dir()) {
            return fill(&mut fs::File::create(path)?);
        }
        let create = |path: &Path| fs::File::create_new(path).inspect(|file| drop(file.try_lock()));
        let mut partial = BufWriter::new(tempfile::Builder::new().prefix(PARTIAL).make_in(folder, create)?);
        fill(&mut partial)?;
        let partial = partial.into_inner()?;
        partial.as_file().sync_data()?;
        partial.persist(&target).map(drop).map_err(io::Error::from)
    };
    write().map_err(|cause| Error::in_file(path, format!("cannot be written: {cause}")))
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}
