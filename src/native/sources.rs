//! Finds the changes to a tree that lie outside `read_stream.c`, and so are not run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use rayon::prelude::*;

use super::settings::{IntSetting, without_declarations};
use super::tree::{STREAM_SOURCE, Tree};
use crate::base::error::{Error, Result};

pub const CODE_FOLDERS: [&str; 2] = ["src", "contrib"];

/// Any file there counts as code, unless the tree's `.gitignore` calls it a product of the build, or it is one of
/// these: prose, a test's script or data, or what a tool has left behind.
const NOT_CODE: &str = "README* *.md *.sgml *.po *.sample typedefs.list \
    t/ sql/ specs/ expected/ results/ *_schedule \
    *.orig *.rej *.bak *.patch *.diff *.log *~ tags TAGS Makefile.global";

/// The tree's files of code, relative to its root.
fn code_files(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let failure = |cause: ignore::Error| Error::in_file(root, format!("its source cannot be listed: {cause}"));
    let mut overrides = OverrideBuilder::new(root);
    for pattern in NOT_CODE.split_whitespace() {
        overrides.add(&format!("!{pattern}")).map_err(failure)?;
    }
    let mut walk = WalkBuilder::new(root);
    // Only the tree's own rules apply, whether or not it is a checkout.
    walk.parents(false).git_global(false).git_exclude(false).ignore(false).require_git(false).follow_links(true);
    walk.overrides(overrides.build().map_err(failure)?);
    walk.filter_entry(|entry| entry.depth() > 1 || CODE_FOLDERS.iter().any(|name| entry.file_name() == *name));
    // A link to a product that has been cleaned away leads nowhere.
    let entries = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let files = entries.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
    Ok(files.filter(|file| file != Path::new(STREAM_SOURCE)).collect())
}

/// A missing file is empty. The declaration of a setting that the stream reads is no difference, since it is run.
fn differ(texts: [&[u8]; 2], settings: &[&IntSetting]) -> bool {
    let is_binary = texts.iter().any(|text| text.contains(&0));
    if texts[0] == texts[1] || is_binary {
        return false;
    }
    let texts = texts.map(String::from_utf8_lossy);
    if !settings.iter().any(|setting| texts.iter().any(|text| text.contains(&setting.variable))) {
        return true;
    }
    without_declarations(&texts[0], settings) != without_declarations(&texts[1], settings)
}

fn bytes_of(root: &Path, file: &Path) -> Vec<u8> {
    fs::read(root.join(file)).unwrap_or_default()
}

pub fn differing(trees: [&Path; 2], settings: &[&IntSetting]) -> Result<Vec<PathBuf>> {
    let files = &code_files(trees[0])? | &code_files(trees[1])?;
    let differs = |file: &PathBuf| differ([&bytes_of(trees[0], file), &bytes_of(trees[1], file)], settings);
    Ok(files.into_par_iter().filter(differs).collect())
}

/// There is no output if the tree is no checkout, or if git fails.
fn git(tree: &Tree, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut git = tree.source.join(".git").exists().then(|| Command::new("git"))?;
    let output = git.arg("--no-optional-locks").args(arguments).current_dir(&tree.source).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// A file's text at the last commit.
pub fn committed(tree: &Tree, file: &str) -> Option<String> {
    git(tree, &["show", &format!("HEAD:{file}")]).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Without a second tree, only a checkout can tell what has been changed: the files that differ from its last commit.
pub fn uncommitted(tree: &Tree, settings: &[&IntSetting]) -> Result<Vec<PathBuf>> {
    let Some(listing) = git(tree, &["diff", "--name-only", "HEAD"]) else { return Ok(Vec::new()) };
    let files = code_files(&tree.source)?;
    let differs = |name: &&str| {
        let file = Path::new(name);
        files.contains(file)
            && differ([committed(tree, name).unwrap_or_default().as_bytes(), &bytes_of(&tree.source, file)], settings)
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter(differs).map(PathBuf::from).collect())
}
