//! The runs that a review need not repeat, kept in the user's cache folder.
//!
//! They are in one file, a run on each line and the most recently used first. A run's key covers all its inputs and the
//! program's own bytes, so no run is ever stale. The file is replaced whole, so a kill or a second review can lose runs
//! but not damage them, and a line that does not match its checksum is passed over.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Measured, files};
use crate::base::error::{Error, Result};
use crate::base::limits;

pub struct RunCache {
    path: PathBuf,
    /// A hash of this program.
    program: u64,
    /// The file's lines when it was opened, by their keys.
    stored: HashMap<String, String>,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    lines: BTreeMap<String, String>,
    bytes: u64,
}

impl RunCache {
    pub fn of_user() -> Result<Self> {
        let folders = etcetera::choose_base_strategy().map_err(|cause| Error::new(cause.to_string()))?;
        let program = std::env::current_exe().and_then(fs::read);
        let program = program.map_err(|cause| Error::new(format!("cannot read this program's own file: {cause}")))?;
        Ok(Self::open(folders.cache_dir().join("prefetchsim/runs.txt"), xxh3_64(&program)))
    }

    fn open(path: PathBuf, program: u64) -> Self {
        let stored = sound_lines(&path).into_iter().map(|line| (key_of(&line).to_owned(), line)).collect();
        Self { path, program, stored, used: Mutex::default() }
    }

    /// `inputs` must describe all that the result depends on, besides the program.
    pub fn get_or_run(&self, inputs: &str, run: impl FnOnce() -> Result<Measured>) -> Result<Measured> {
        let key = format!("{:032x}", xxh3_128_with_seed(inputs.as_bytes(), self.program));
        let of_this_review = self.used.lock().unwrap_or_else(PoisonError::into_inner).lines.get(&key).cloned();
        if let Some(measured) = of_this_review.and_then(|line| parse(&line)) {
            return Ok(measured);
        }
        let found = self.stored.get(&key).and_then(|line| Some((parse(line)?, line.clone())));
        let (measured, line) = match found {
            Some(found) => found,
            None => {
                let measured = run()?;
                let line = line_of(&key, &measured);
                (measured, line)
            }
        };
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        if used.bytes < limits::CACHE_BYTES {
            used.bytes += line.len() as u64;
            used.lines.insert(key, line);
        }
        Ok(measured)
    }

    pub fn save(&self) -> Result<()> {
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        // Another review may have saved its runs meanwhile.
        let others = sound_lines(&self.path).into_iter().filter(|line| !used.lines.contains_key(key_of(line)));
        let mut text = String::new();
        for line in used.lines.values().cloned().chain(others) {
            if (text.len() + line.len()) as u64 >= limits::CACHE_BYTES {
                break;
            }
            text += &line;
            text.push('\n');
        }
        files::prepare_folder_of(&self.path)?;
        files::write(&self.path, text)
    }
}

/// A line is the key, the run as JSON, and a checksum of both.
fn line_of(key: &str, measured: &Measured) -> String {
    let content = format!("{key} {}", serde_json::json!(measured));
    format!("{content} {:016x}", xxh3_64(content.as_bytes()))
}

fn key_of(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

fn parse(line: &str) -> Option<Measured> {
    serde_json::from_str(line.rsplit_once(' ')?.0.split_once(' ')?.1).ok()
}

/// A file that is missing or unreadable has none.
fn sound_lines(path: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(limits::CACHE_BYTES).read_to_end(&mut bytes));
    let is_sound = |line: &&str| {
        line.rsplit_once(' ')
            .is_some_and(|(content, sum)| u64::from_str_radix(sum, 16) == Ok(xxh3_64(content.as_bytes())))
    };
    String::from_utf8_lossy(&bytes).lines().filter(is_sound).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Metrics;

    /// The rows of the run with these inputs, which are `rows` if it has to be run.
    fn rows(cache: &RunCache, inputs: &str, rows: u64) -> u64 {
        let run = || Ok(Measured { metrics: Metrics { rows, ..Metrics::default() }, ..Measured::default() });
        cache.get_or_run(inputs, run).unwrap().metrics.rows
    }

    #[test]
    fn a_run_is_kept_for_the_same_inputs_and_program_only() {
        let folder = tempfile::tempdir().unwrap();
        let open = |program| RunCache::open(folder.path().join("runs.txt"), program);
        let (first, second) = (open(1), open(1));
        assert_eq!([rows(&first, "a", 1), rows(&second, "b", 2)], [1, 2]);
        first.save().and(second.save()).unwrap();
        assert_eq!(["a", "b", "c"].map(|inputs| rows(&open(1), inputs, 9)), [1, 2, 9]);
        assert_eq!(rows(&open(2), "a", 9), 9);

        let text = fs::read_to_string(&first.path).unwrap();
        fs::write(&first.path, text.replace("\"rows\":1,", "\"rows\":7,")).unwrap();
        assert_eq!(["a", "b"].map(|inputs| rows(&open(1), inputs, 9)), [9, 2]);
    }

    #[test]
    fn a_full_cache_drops_the_runs_that_were_used_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let open = || RunCache::open(folder.path().join("runs.txt"), 1);
        // Each of these takes two fifths of the room, at two bytes for each element.
        let histogram = vec![0; limits::CACHE_BYTES as usize / 5];
        let large = Measured { metrics: Metrics { histogram, ..Metrics::default() }, ..Measured::default() };
        for inputs in ["a", "b", "a", "c"] {
            let cache = open();
            cache.get_or_run(inputs, || Ok(large.clone())).unwrap();
            cache.save().unwrap();
        }
        let cache = open();
        assert_eq!(["a", "b", "c"].map(|inputs| rows(&cache, inputs, 9)), [0, 9, 0]);
        assert!(cache.path.metadata().unwrap().len() <= limits::CACHE_BYTES);
    }
}
