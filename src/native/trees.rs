//! Two build trees as a change to the whole server: what differs, and where each has been installed.

use std::path::{Path, PathBuf};

use super::source_change::{SourceChange, installed_at, modified_at};
use super::tree::Tree;
use crate::base::error::{Error, Result};

/// Where make and meson both leave the server.
const BUILT_SERVER: &str = "src/backend/postgres";
const SERVER_FOLDERS: [&str; 4] = ["src/backend", "src/include", "src/common", "src/port"];
/// Two trees that differ in more files are two versions, and nobody would read their patch.
const MOST_PATCHED_FILES: usize = 200;

pub struct InstalledChange {
    /// The folders of the programs.
    pub servers: [PathBuf; 2],
    pub change: SourceChange,
    /// From the second tree to the first.
    pub patch: String,
}

impl InstalledChange {
    /// The error says how to get the two servers.
    pub fn between(folders: [&Path; 2]) -> Result<Self> {
        let trees = [Tree::find(folders[0])?, Tree::find(folders[1])?];
        let change = SourceChange::between(trees.each_ref().map(|tree| tree.source.as_path()))?;
        let files = &change.files;
        if trees[0].prefix == trees[1].prefix {
            let cause = "configure each tree with a prefix of its own, and install both with their contrib modules";
            return Err(Error::new(cause));
        }
        let patched = files.iter().filter(|_| files.len() <= MOST_PATCHED_FILES).map(|file| file.to_string_lossy());
        Ok(Self {
            servers: [installed_server(&trees[0], files)?, installed_server(&trees[1], files)?],
            patch: patched.map(|file| trees[0].patch_against(&trees[1], &file)).collect(),
            change,
        })
    }
}

fn installed_server(tree: &Tree, changed: &[PathBuf]) -> Result<PathBuf> {
    let (programs, folder) = (tree.prefix.clone().unwrap_or_default().join("bin"), tree.build.display());
    let installed = installed_at(&programs.join("postgres"));
    let built = modified_at(&tree.build.join(BUILT_SERVER));
    let is_newer = |file: &&PathBuf| {
        let is_in_server = SERVER_FOLDERS.iter().any(|folder| file.starts_with(folder));
        modified_at(&tree.source.join(file)) > if is_in_server { built } else { installed }
    };
    let cause = match changed.iter().find(is_newer) {
        _ if installed.is_none() => format!("which has no server in {}", programs.display()),
        Some(file) => format!("whose {} is newer than its server", file.display()),
        None if built > installed => "whose installed server is older than its build".into(),
        None => return Ok(programs),
    };
    let command = if tree.is_of_meson() { "ninja install" } else { "make install && make -C contrib install" };
    Err(Error::new(format!("run `{command}` in {folder}, {cause}")))
}
