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
/// The first keys of a file of results, and of the baseline's runs beside it.
const RESULT_KEYS: [[&str; 3]; 2] = [["format", "version", "fingerprint"], ["format", "fingerprint", "runs"]];
const HEAD_BYTES: u64 = 1 << 21;

/// A TOML file is meant to be edited, after which it is the user's. The checksum shows whether it has been.
pub fn toml_with_checksum(text: &str) -> String {
    format!("# {MARK} ({:08x}), which may replace it until it is edited.\n{text}", xxh3_64(text.as_bytes()) as u32)
}

/// The same for a copy of a script.
pub fn script_with_checksum(text: &str) -> String {
    toml_with_checksum(text).replacen('#', "//", 1)
}

/// Plain text has its checksum at the end, since it may become a mail.
pub fn text_with_checksum(text: &str) -> String {
    format!("{text}{MARK} ({:08x}).\n", xxh3_64(text.as_bytes()) as u32)
}

/// What a file of ours holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A scenario or a machine profile.
    Toml,
    Script,
    Results,
    Timeline,
    /// A plot, a page, a mail, or the JSON of a study.
    Report,
}

/// `None` unless prefetchsim wrote the file.
fn content_of(path: &Path) -> Option<Content> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).ok()?;
    let head = String::from_utf8_lossy(&head);
    let start = &head[..head.floor_char_boundary(512)];
    let (first_line, rest) = head.split_once('\n').unwrap_or_default();
    // The formats of results are fixed and have no room for the mark, so they are known by how they begin.
    let json_keys = || start.split(',').take(3).filter_map(|member| member.split('"').nth(1));
    let begins_as_results = start.starts_with('{') && RESULT_KEYS.into_iter().any(|keys| json_keys().eq(keys));
    if first_line.starts_with('#') {
        (toml_with_checksum(rest) == head).then_some(Content::Toml)
    } else if first_line.starts_with("//") && script_with_checksum(rest) == head {
        Some(Content::Script)
    } else if first_line.starts_with("policy,") && first_line.contains(",repeat,elapsed_ms,cpu_ms,") {
        content_of(&path.with_extension("json"))
    } else if start.starts_with("{\"unfinished\"") || begins_as_results {
        Some(Content::Results)
    } else if start.starts_with(['{', '<']) || start.contains("PNG\r\n") {
        let is_timeline = start.starts_with("{\"otherData\"");
        start.contains(MARK).then_some(if is_timeline { Content::Timeline } else { Content::Report })
    } else {
        head.rfind(MARK).filter(|end| text_with_checksum(&head[..*end]) == head).map(|_| Content::Report)
    }
}

fn is_ours(path: &Path) -> bool {
    content_of(path).is_some()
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

    /// For a file that the user names freely, and so might confuse with one of ours that holds something else.
    pub fn allow_as(self, path: &Path, content: Content) -> Result<()> {
        self.allow_one(path)?;
        match path.is_file() && !self.overwrite && content_of(path).is_some_and(|found| found != content) {
            true => {
                Err(Error::in_file(path, "it holds another kind of output; choose another name, or add --overwrite"))
            }
            false => Ok(()),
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
                "it exists, and prefetchsim cannot tell that it wrote it and that it is unchanged; choose another name, or add --overwrite",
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
