//! The one rule on replacing files: what prefetchsim wrote may go, an input never, and anything else only when the
//! user says `--overwrite`. A file is known as ours by a mark inside it, so it stays so when it is moved.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::files;
use crate::base::error::{Error, Result};
use crate::import::text;

/// This text stands in a comment or a field near the start of every file that has room for it.
pub const MARK: &str = "Written by prefetchsim";
const HEAD_BYTES: u64 = 1 << 21;

/// A TOML file is meant to be edited, after which it is the user's. The checksum shows whether it has been.
pub fn signed_toml(text: &str) -> String {
    format!("# {MARK} ({:08x}), which may replace it until it is edited.\n{text}", xxh3_64(text.as_bytes()) as u32)
}

/// Signs plain text in the same way, but at the end, since it may become a mail.
pub fn signed_text(text: &str) -> String {
    format!("{text}{MARK} ({:08x}).\n", xxh3_64(text.as_bytes()) as u32)
}

fn is_ours(path: &Path) -> bool {
    let mut head = Vec::new();
    if File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
        return false;
    }
    let head = String::from_utf8_lossy(&head);
    let start = &head[..head.floor_char_boundary(512)];
    match head.split_once('\n') {
        Some((first, rest)) if first.starts_with('#') => signed_toml(rest) == head,
        // The formats of results are fixed, and have no room for the mark.
        Some((first, _)) if first.starts_with("policy,") && first.contains(",repeat,elapsed_ms,cpu_ms,") => {
            is_ours(&path.with_extension("json"))
        }
        _ if start.starts_with('{') => {
            start.contains(MARK)
                || start.starts_with("{\"unfinished\"")
                || start.contains("\"format\"") && start.contains("\"fingerprint\"")
        }
        _ if start.starts_with('<') || start.contains("PNG\r\n") => start.contains(MARK),
        _ => head.rfind(MARK).is_some_and(|end| signed_text(&head[..end]) == head),
    }
}

/// A command checks its outputs here after it has read every input, and before its work starts.
#[derive(Clone, Copy)]
pub struct Outputs {
    pub overwrite: bool,
}

impl Outputs {
    pub fn allow<P: AsRef<Path>>(self, paths: impl IntoIterator<Item = P>) -> Result<()> {
        let paths: Vec<P> = paths.into_iter().collect();
        paths.iter().try_for_each(|path| self.allow_one(path.as_ref()))?;
        paths.iter().try_for_each(|path| files::prepare_folder_of(path.as_ref()))?;
        let mut places = HashSet::new();
        match paths.iter().find(|path| !places.insert(files::place_of(path.as_ref()))) {
            Some(path) => Err(Error::in_file(path.as_ref(), "two outputs would be written there; choose another name")),
            None => Ok(()),
        }
    }

    /// For outputs that cannot be made again, such as a capture of a cache that has since changed. Replacing even our
    /// own then needs the flag.
    pub fn allow_unrepeatable(self, paths: &[&Path]) -> Result<()> {
        match paths.iter().find(|path| path.exists() && !self.overwrite) {
            Some(earlier) => Err(Error::in_file(earlier, "it exists; choose another --out, or add --overwrite")),
            None => paths.iter().try_for_each(|path| self.allow_one(path)),
        }
    }

    fn allow_one(self, path: &Path) -> Result<()> {
        match path.metadata() {
            Ok(found) if found.is_dir() => {
                Err(Error::in_file(path, "it is a folder, and a file is to be written there"))
            }
            Ok(found) if !found.is_file() || found.len() == 0 => Ok(()),
            Ok(_) if text::was_read(path) => {
                Err(Error::in_file(path, "it is an input, and would be replaced; choose another name"))
            }
            Ok(_) if !self.overwrite && !is_ours(path) => Err(Error::in_file(
                path,
                "it exists, and is not as prefetchsim wrote it; choose another name, or add --overwrite",
            )),
            _ => Ok(()),
        }
    }
}

/// Removes what an earlier run wrote and this one would not. The user's files stay.
pub fn remove_stale<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) {
    for path in paths.into_iter().filter(|path| is_ours(path.as_ref()) && !text::was_read(path.as_ref())) {
        // A file that cannot be removed does no harm to the new ones.
        let _ = fs::remove_file(path);
    }
}
