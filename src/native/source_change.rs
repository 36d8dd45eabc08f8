//! The files in which the sources of two servers differ.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::sources::{self, CODE_FOLDERS};
use super::tree::{STREAM_SOURCE, text_of};
use super::{CountedCode, Server};
use crate::base::error::Result;

#[derive(Clone)]
pub struct SourceChange {
    roots: [PathBuf; 2],
    /// Relative to those.
    pub files: Vec<PathBuf>,
}

/// The part of a source file's path that lies within its tree.
pub fn within_tree(file: &Path) -> &Path {
    root_of(file).and_then(|root| file.strip_prefix(root).ok()).unwrap_or(file)
}

/// In seconds and nanoseconds. There is none for a file that is missing.
pub(super) fn modified_at(file: &Path) -> Option<(i64, i64)> {
    fs::metadata(file).ok().map(|file| (file.mtime(), file.mtime_nsec()))
}

/// meson gives an installed file the date of the one that it has built, so this is when the file itself was made.
pub(super) fn installed_at(program: &Path) -> Option<(i64, i64)> {
    fs::metadata(program).ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

fn root_of(file: &Path) -> Option<&Path> {
    file.ancestors().find(|folder| CODE_FOLDERS.iter().any(|name| folder.ends_with(name)))?.parent()
}

impl SourceChange {
    pub(super) fn between(roots: [&Path; 2]) -> Result<Self> {
        let mut files = sources::differing(roots, &[])?;
        let [own, other] = roots.map(|root| text_of(&root.join(STREAM_SOURCE)));
        files.extend((own != other).then(|| STREAM_SOURCE.into()));
        files.sort();
        Ok(Self { roots: roots.map(Path::to_owned), files })
    }

    /// The debug information of two installed servers says where they were built. There is none if their sources are
    /// no longer there as they were then.
    pub fn of_servers(servers: [&Server; 2], counted: [Option<&CountedCode>; 2]) -> Option<Self> {
        let roots = counted.map(|code| {
            let mut roots = code?.files.keys().filter_map(|file| root_of(file));
            roots.find(|root| root.join(STREAM_SOURCE).is_file())
        });
        let change = Self::between([roots[0]?, roots[1]?]).ok()?;
        let is_current = |(root, server): (&PathBuf, &Server)| {
            let installed = installed_at(&server.install.program("postgres"));
            change.files.iter().all(|file| modified_at(&root.join(file)) <= installed)
        };
        change.roots.iter().zip(servers).all(is_current).then_some(change)
    }

    /// A file that one tree lacks is empty there.
    pub fn texts(&self) -> impl Iterator<Item = (PathBuf, [String; 2])> {
        self.files.iter().map(|file| (file.clone(), self.roots.each_ref().map(|root| text_of(&root.join(file)))))
    }
}
