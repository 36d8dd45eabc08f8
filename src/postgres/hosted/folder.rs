//! A data folder that is a copy of a cached one, and is removed after its use.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::files::FileKind;
use super::workshop::Workshop;
use crate::base::error::{Error, Result};
use crate::postgres::throwaway::Scratch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// The files of relations are links to the cache's, which are read-only.
    UntilWritten,
    Nothing,
}

pub struct DataFolder {
    pub name: String,
    pub path: PathBuf,
    shared: HashSet<String>,
    /// Of all its files, when it was copied.
    pub bytes: u64,
}

/// Calls `visit` with all that is within `root`, by its path from there. A folder comes before its contents.
pub fn walk(root: &Path, visit: &mut dyn FnMut(&Path, fs::Metadata) -> io::Result<()>) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
            folders.extend(metadata.is_dir().then(|| path.clone()));
            visit(&path, metadata)?;
        }
    }
    Ok(())
}

impl DataFolder {
    /// It does not exist yet.
    pub fn new(workshop: &Workshop) -> Self {
        let name = workshop.new_name();
        Self { path: workshop.scratch.path().join(&name), name, shared: HashSet::new(), bytes: 0 }
    }

    pub fn copy_of(original: &Path, workshop: &Workshop, sharing: Sharing) -> Result<Self> {
        let (mut folder, scratch) = (Self::new(workshop), &workshop.scratch);
        let (root, mut made) = (folder.path.clone(), vec![folder.path.clone()]);
        let mut copy = |path: &Path, metadata: fs::Metadata| {
            let (from, to, name) = (original.join(path), root.join(path), path.to_string_lossy());
            if metadata.is_dir() {
                made.push(to.clone());
                return fs::create_dir(to);
            }
            folder.bytes += metadata.len();
            // A link cannot lead to another file system.
            if sharing == Sharing::UntilWritten && FileKind::of(&name).is_shared() && fs::hard_link(&from, &to).is_ok()
            {
                folder.shared.insert(name.into());
                return Ok(());
            }
            made.push(to.clone());
            fs::copy(from, to).map(drop)
        };
        let copied = fs::create_dir(&root).and_then(|()| walk(original, &mut copy));
        copied.map_err(|cause| Error::in_file(&folder.path, format!("cannot copy the tables here: {cause}")))?;
        // The server gets the folder itself last, when nothing more is to be made in it.
        made.iter().rev().try_for_each(|path| scratch.give_to_server(path))?;
        Ok(folder)
    }

    /// Replaces a link by a copy that can be written. Answers whether the file was shared.
    pub fn unshare(&mut self, name: &str, scratch: &Scratch) -> Result<bool> {
        if !self.shared.remove(name) {
            return Ok(false);
        }
        let (path, copy) = (self.path.join(name), self.path.with_extension("copy"));
        let failure = |cause| Error::in_file(&path, format!("cannot copy it for a write: {cause}"));
        let copied = File::open(&path).and_then(|mut shared| io::copy(&mut shared, &mut File::create(&copy)?));
        copied.map_err(failure)?;
        scratch.give_to_server(&copy)?;
        fs::rename(&copy, &path).map_err(failure)?;
        Ok(true)
    }
}

impl Drop for DataFolder {
    fn drop(&mut self) {
        // The janitor removes whatever is left.
        let _ = fs::remove_dir_all(&self.path);
    }
}
