//! The one rule on replacing files: what prefetchsim wrote may go, an input never, and anything else only when the
//! user says `--overwrite`. A file is known as ours by a mark inside it, so it stays so when it is moved.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::Read;
use std::path::{Path, PathBuf, is_separator};

use xxhash_rust::xxh3::xxh3_64;

use super::files;
use crate::base::error::{Error, Result};
use crate::import::text;

/// This text stands in a comment or a field near the start of every file that has room for it.
pub const MARK: &str = "Written by prefetchsim";
/// The first keys of a file of results, and of the baseline's runs beside it.
const RESULT_KEYS: [[&str; 3]; 2] = [["format", "version", "fingerprint"], ["format", "fingerprint", "runs"]];
/// Both `review` and `hunt` write a `worst.toml`, which these first lines tell apart.
const REVIEW_CASE: &str = "# A case of the review in this folder.\n";
const HUNTED_CASE: &str = "# The worst case of a hunt.\n";
const HEAD_BYTES: u64 = 1 << 21;

/// A TOML file is meant to be edited, after which it is the user's. The checksum shows whether it has been.
pub fn toml_with_checksum(text: &str) -> String {
    format!("# {MARK} ({:08x}), which may replace it until it is edited.\n{text}", xxh3_64(text.as_bytes()) as u32)
}

/// The same for a case that a review shows.
pub fn review_case_with_checksum(text: &str) -> String {
    toml_with_checksum(&format!("{REVIEW_CASE}{text}"))
}

/// The same for the case that `hunt` has found.
pub fn hunted_case_with_checksum(text: &str) -> String {
    toml_with_checksum(&format!("{HUNTED_CASE}{text}"))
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
    Scenario,
    /// A scenario that belongs to the review in its folder.
    ReviewCase,
    HuntedCase,
    Profile,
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
    let is_csv = path.extension().is_some_and(|extension| extension == "csv");
    if first_line.starts_with('#') {
        (toml_with_checksum(rest) == head).then(|| content_of_toml(rest))
    } else if first_line.starts_with("//") && script_with_checksum(rest) == head {
        Some(Content::Script)
    } else if is_csv && first_line.starts_with("policy,") && first_line.contains(",repeat,elapsed_ms,cpu_ms,") {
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

fn content_of_toml(text: &str) -> Content {
    if text.starts_with(REVIEW_CASE) {
        Content::ReviewCase
    } else if text.starts_with(HUNTED_CASE) {
        Content::HuntedCase
    } else if text.parse::<toml::Table>().is_ok_and(|table| table.contains_key("workload")) {
        Content::Scenario
    } else {
        Content::Profile
    }
}

impl Content {
    /// Pairs each of these files with this content.
    pub fn at(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> impl Iterator<Item = (PathBuf, Self)> {
        paths.into_iter().map(move |path| (path.into(), self))
    }

    fn may_replace(self, found: Self) -> bool {
        // Earlier releases saved these cases as plain scenarios.
        found == self || found == Self::Scenario && matches!(self, Self::ReviewCase | Self::HuntedCase)
    }
}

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
        let mut places = HashSet::new();
        // One output may have been given the name of another's folder.
        match outputs.iter().find(|(path, _)| path.is_dir() || !places.insert(files::place_of(path))) {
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
        match content_of(path) {
            None => Some(
                "it exists, and prefetchsim cannot tell that it wrote it and that it is unchanged; \
                 choose another name, or add --overwrite",
            ),
            Some(found) if !content.may_replace(found) => {
                Some("it holds another kind of output; choose another name, or add --overwrite")
            }
            Some(_) => None,
        }
    }
}

/// Removes what an earlier run of a command wrote and this one would not. `kinds` are what that command writes.
pub fn remove_stale<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>, kinds: &[Content]) {
    let is_stale = |path: &Path| {
        content_of(path).is_some_and(|found| kinds.contains(&found)) && !text::was_read(path) && !is_read_only(path)
    };
    for path in paths.into_iter().filter(|path| is_stale(path.as_ref())) {
        // A file that cannot be removed does no harm to the new ones.
        let _ = fs::remove_file(path);
    }
}
