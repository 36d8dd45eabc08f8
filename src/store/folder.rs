//! The folder that `--out` names. It belongs to one scenario, whose shards may share it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::journal::{self, Journal};
use super::outputs::Content;
use super::results::BASELINE_FILE;
use super::{Measured, Results, files, outputs};
use crate::base::error::{Error, Result};

const JOURNAL: &str = ".unfinished.jsonl";

pub struct Folder {
    pub path: PathBuf,
    /// The stem of its files: "results", or the shard's name.
    stem: String,
    fingerprint: String,
    /// Files of another scenario, which stay until the new results are whole.
    superseded: Vec<PathBuf>,
    /// A finished result of this same scenario and shard.
    pub earlier: Option<Results>,
}

fn files_ending(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let is_ours = |stem: &str| stem == "results" || (stem.starts_with("shard-") && stem.contains("-of-"));
    files::named(folder, |name| name.strip_suffix(suffix).is_some_and(is_ours))
}

pub(super) fn result_files(folder: &Path) -> Result<Vec<PathBuf>> {
    files_ending(folder, ".json")
}

impl Folder {
    /// Refuses a folder that holds another scenario's results, unless they are to be overwritten.
    pub fn claim(path: &Path, results: &Results, overwrite: bool) -> Result<Self> {
        files::create_folder(path)?;
        let stem = results.shard.map_or("results".into(), |shard| format!("shard-{}-of-{}", shard.index, shard.count));
        let fingerprint = results.fingerprint.clone();
        let mut folder = Self { path: path.to_owned(), stem, fingerprint, superseded: Vec::new(), earlier: None };
        for file in result_files(path)? {
            match Results::load(&file) {
                Ok(found) if found.fingerprint != folder.fingerprint => folder.superseded.push(file),
                Ok(found) if file == folder.file(".json") && !overwrite => folder.earlier = Some(found),
                Ok(_) => {}
                Err(error) if !overwrite => return Err(error.note("choose another --out, or add --overwrite")),
                Err(_) => folder.superseded.push(file),
            }
        }
        let is_foreign =
            |file: &PathBuf| journal::fingerprint_of(file).is_some_and(|found| found != folder.fingerprint);
        let foreign_journals: Vec<_> = files_ending(path, JOURNAL)?.into_iter().filter(is_foreign).collect();
        folder.superseded.extend(foreign_journals);
        match folder.superseded.first() {
            Some(file) if !overwrite => Err(Error::in_file(
                file,
                "these results are of a different scenario, or of another version of prefetchsim; choose another --out, or add --overwrite",
            )),
            _ => Ok(folder),
        }
    }

    pub fn file(&self, suffix: &str) -> PathBuf {
        self.path.join(format!("{}{suffix}", self.stem))
    }

    /// The files of results that it will hold.
    pub fn result_paths(&self, is_shard: bool) -> Vec<PathBuf> {
        let whole = [self.file(".csv"), self.path.join(BASELINE_FILE)].into_iter().filter(|_| !is_shard);
        [self.file(".json"), self.file(JOURNAL)].into_iter().chain(whole).collect()
    }

    pub fn journal(&self) -> Result<(Journal, HashMap<usize, Measured>)> {
        Journal::open(&self.file(JOURNAL), &self.fingerprint)
    }

    /// Removes what is left of the scenario that has been overwritten.
    pub fn clear_superseded(&self, plots: impl Iterator<Item = PathBuf>) {
        if self.superseded.is_empty() {
            return;
        }
        let is_still_foreign = |file: &&PathBuf| match file.to_string_lossy().ends_with(JOURNAL) {
            true => journal::fingerprint_of(file).is_some_and(|found| found != self.fingerprint),
            // Another shard may have replaced it meanwhile.
            false => Results::load(file).map_or(true, |found| found.fingerprint != self.fingerprint),
        };
        let results =
            self.superseded.iter().filter(is_still_foreign).flat_map(|file| [file.with_extension("csv"), file.clone()]);
        let stale = results.chain(plots).chain([self.path.join(BASELINE_FILE)]);
        outputs::remove_stale(stale, &[Content::Results, Content::Report]);
    }
}
