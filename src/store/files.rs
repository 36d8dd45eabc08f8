//! Writes that leave a whole file or none.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::base::error::{Error, Result};

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::in_file(folder, format!("cannot create the folder: {cause}")))
}

/// Writes beside `path` and renames at the end, so a full disk or a kill leaves what was there before.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_folder(folder)?;
    let write = || {
        // A rename would replace /dev/stdout or a pipe instead of writing to it.
        if path.metadata().is_ok_and(|target| !target.is_file() && !target.is_dir()) {
            return fill(&mut fs::File::create(path)?);
        }
        let create = |path: &Path| fs::File::create_new(path);
        let mut partial = BufWriter::new(tempfile::Builder::new().prefix(".partial-").make_in(folder, create)?);
        fill(&mut partial)?;
        let partial = partial.into_inner()?;
        partial.as_file().sync_data()?;
        partial.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|cause| Error::in_file(path, format!("cannot be written: {cause}")))
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}
