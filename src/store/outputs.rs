//! The one rule on replacing files: what prefetchsim wrote may go until it is edited, an input never, and anything
//! else only when the user says `--overwrite`.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf, is_separator};

use super::files::{self, Fill, Staged};
use super::seal::{self, Content};
use crate::base::error::{Error, Result};
use crate::base::input::text;

fn is_read_only(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.permissions().readonly())
}

/// A command checks its outputs here after it has read every input, and before its work starts.
#[derive(Clone, Copy)]
pub struct Outputs {
    pub overwrite: bool,
}

impl Outputs {
    /// Each file comes with what it is to hold.
    pub fn allow(self, outputs: impl IntoIterator<Item = (PathBuf, Content)>) -> Result<()> {
        let outputs: Vec<_> = outputs.into_iter().collect();
        outputs.iter().try_for_each(|(path, content)| self.allow_one(path, *content))?;
        outputs.iter().try_for_each(|(path, _)| files::prepare_folder_of(path))?;
        let mut targets = HashSet::new();
        // One output may have been given the name of another's folder.
        match outputs.iter().find(|(path, _)| path.is_dir() || !targets.insert(files::place_of(path))) {
            Some((path, _)) => Err(Error::in_file(path, "two outputs would be written there; choose another name")),
            None => Ok(()),
        }
    }

    /// For outputs that cannot be made again, such as a capture of a cache that has since changed. Replacing even our
    /// own then needs the flag.
    pub fn allow_unrepeatable(self, paths: &[&Path]) -> Result<()> {
        match paths.iter().find(|path| path.exists() && !self.overwrite) {
            Some(earlier) => Err(Error::in_file(earlier, "it exists; choose another --out, or add --overwrite")),
            None => paths.iter().try_for_each(|path| self.allow_one(path, Content::Scenario)),
        }
    }

    pub fn write(self, path: &Path, content: Content, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(path, content, |file| file.write_all(bytes.as_ref()))
    }

    /// The file is checked again, since the user may have edited it during the work.
    pub fn write_with(self, path: &Path, content: Content, fill: impl Fill) -> Result<()> {
        self.allow_one(path, content)?;
        write_sealed(path, content, None, fill)
    }

    /// Writes results as JSON to `path`, and as CSV beside it.
    pub fn write_with_csv(self, path: &Path, fill_json: impl Fill, fill_csv: impl Fill) -> Result<()> {
        let csv_path = path.with_extension("csv");
        self.allow_one(path, Content::Results)?;
        self.allow_one(&csv_path, Content::ResultsCsv)?;
        let mut csv = Staged::new(&csv_path, fill_csv)?;
        let csv_checksum = csv.revisit(|file| seal::checksum_of(file, u64::MAX))?;
        write_sealed(path, Content::Results, csv_checksum, fill_json)?;
        csv.commit()
    }

    fn allow_one(self, path: &Path, content: Content) -> Result<()> {
        let refusal = match path.metadata() {
            _ if path.to_string_lossy().ends_with(is_separator) => Some("this names a folder, and a file is needed"),
            Ok(found) if found.is_dir() => Some("it is a folder, and a file is to be written there"),
            // A pipe or a device is written to, and not replaced.
            Ok(found) if !found.is_file() => return Ok(()),
            Ok(_) if is_read_only(path) => Some("it is read-only; choose another name, or make it writable"),
            Ok(found) if found.len() > 0 => self.refusal_to_replace(path, content),
            Err(cause) if ![NotFound, NotADirectory].contains(&cause.kind()) => {
                return Err(Error::in_file(path, format!("cannot be written: {cause}")));
            }
            _ => None,
        };
        match refusal {
            Some(cause) => Err(Error::in_file(path, cause)),
            None => files::check_writable(files::folder_of(&files::target_of(path))),
        }
    }

    fn refusal_to_replace(self, path: &Path, content: Content) -> Option<&'static str> {
        if text::was_read(path) {
            return Some("it is an input, and would be replaced; choose another name");
        }
        if self.overwrite {
            return None;
        }
        match seal::content_of(path) {
            None => Some(
                "it has been edited, or this release of prefetchsim did not write it; \
                 choose another name, or add --overwrite",
            ),
            Some(found) if found != content => {
                Some("it holds another kind of output; choose another name, or add --overwrite")
            }
            Some(_) => None,
        }
    }
}

fn write_sealed(path: &Path, content: Content, csv_checksum: Option<u64>, fill: impl Fill) -> Result<()> {
    let mut staged = Staged::new(path, fill)?;
    staged.revisit(|file| seal::append(file, content, csv_checksum))?;
    staged.commit()
}

/// Removes what an earlier run of a command wrote and this one would not. Each file comes with what it would hold.
pub fn remove_stale(outputs: impl IntoIterator<Item = (PathBuf, Content)>) {
    for (path, content) in outputs {
        if path.is_file() && seal::content_of(&path) == Some(content) {
            remove(&path);
        }
    }
}

/// Spares an input and a read-only file.
pub(super) fn remove(path: &Path) {
    if !text::was_read(path) && !is_read_only(path) {
        // A file that cannot be removed does no harm to the new ones.
        let _ = fs::remove_file(path);
    }
}
