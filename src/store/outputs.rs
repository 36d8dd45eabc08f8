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
/// It tells a review's `worst.toml` from one that `hunt` wrote.
const REVIEW_CASE: &str = "# A case of the review in this folder.\n";
const HEAD_BYTES: u64 = 1 << 21;

/// A TOML file is meant to be edited, after which it is the user's. The checksum shows whether it has been.
pub fn toml_with_checksum(text: &str) -> String {
    format!("# {MARK} ({:08x}), which may replace it until it is edited.\n{text}", xxh3_64(text.as_bytes()) as u32)
}

/// The same for a case that a review shows.
pub fn review_case_with_checksum(text: &str) -> String {
    toml_with_checksum(&format!("{REVIEW_CASE}{text}"))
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
    if first_line.starts_with('#') {
        (toml_with_checksum(rest) == head).then(|| content_of_toml(rest))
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

fn content_of_toml(text: &str) -> Content {
    if text.starts_with(REVIEW_CASE) {
        Content::ReviewCase
    } else if text.parse::<toml::Table>().is_ok_and(|table| table.contains_key("workload")) {
        Content::Scenario
    } else {
        Content::Profile
    }
}

impl Content {
    /// The user chooses the name of such a file, so it may stand where a command puts one of its own.
    fn is_named_freely(self) -> bool {
        matches!(self, Self::Profile | Self::Timeline)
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
    /// For files whose names the command chooses.
    pub fn allow<P: AsRef<Path>>(self, paths: impl IntoIterator<Item = P>) -> Result<()> {
        self.allow_with(paths, None)
    }

    /// The same, beside a file that the user has named, and that is to hold this content.
    pub fn allow_with<P: AsRef<Path>>(
        self,
        paths: impl IntoIterator<Item = P>,
        named: Option<(&Path, Content)>,
    ) -> Result<()> {
        let paths: Vec<P> = paths.into_iter().collect();
        let named = named.map(|(path, content)| (path, Some(content)));
        let outputs: Vec<_> = paths.iter().map(|path| (path.as_ref(), None)).chain(named).collect();
        outputs.iter().try_for_each(|(path, content)| self.allow_one(path, *content))?;
        let mut places = HashSet::new();
        for (path, _) in outputs {
            files::prepare_folder_of(path)?;
            if !places.insert(files::place_of(path)) {
                return Err(Error::in_file(path, "two outputs would be written there; choose another name"));
            }
        }
        Ok(())
    }

    /// For outputs that cannot be made again, such as a capture of a cache that has since changed. Replacing even our
    /// own then needs the flag.
    pub fn allow_unrepeatable(self, paths: &[&Path]) -> Result<()> {
        match paths.iter().find(|path| path.exists() && !self.overwrite) {
            Some(earlier) => Err(Error::in_file(earlier, "it exists; choose another --out, or add --overwrite")),
            None => paths.iter().try_for_each(|path| self.allow_one(path, None)),
        }
    }

    fn allow_one(self, path: &Path, content: Option<Content>) -> Result<()> {
        let refusal = match path.metadata() {
            Ok(found) if found.is_dir() => Some("it is a folder, and a file is to be written there"),
            // A pipe or a device is written to, and not replaced.
            Ok(found) if !found.is_file() => return Ok(()),
            Ok(_) if is_read_only(path) => Some("it is read-only; choose another name, or make it writable"),
            Ok(found) if found.len() > 0 => self.refusal_to_replace(path, content),
            _ => None,
        };
        match refusal {
            Some(cause) => Err(Error::in_file(path, cause)),
            None => files::check_writable(files::folder_of(path)),
        }
    }

    fn refusal_to_replace(self, path: &Path, content: Option<Content>) -> Option<&'static str> {
        if text::was_read(path) {
            return Some("it is an input, and would be replaced; choose another name");
        }
        match content_of(path) {
            _ if self.overwrite => None,
            None => Some(
                "it exists, and prefetchsim cannot tell that it wrote it and that it is unchanged; \
                 choose another name, or add --overwrite",
            ),
            Some(found) if content.map_or(found.is_named_freely(), |content| content != found) => {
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
