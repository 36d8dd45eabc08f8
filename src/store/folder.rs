//! The folder that `--out` names. It belongs to one scenario, whose shards may share it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::journal::{self, Journal};
use super::results::BASELINE_FILE;
use super::seal::Content;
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
        for file in files_ending(path, JOURNAL)? {
            if journal::is_foreign(&file, &folder.fingerprint) {
                folder.superseded.push(file);
            }
        }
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
    pub fn outputs(&self, is_shard: bool) -> Vec<(PathBuf, Content)> {
        let mut outputs = vec![(self.file(".json"), Content::Results)];
        if !is_shard {
            outputs.push((self.file(".csv"), Content::ResultsCsv));
            outputs.push((self.path.join(BASELINE_FILE), Content::Results));
        }
        outputs
    }

    pub fn journal(&self) -> Result<(Journal, HashMap<usize, Measured>)> {
        Journal::open(&self.file(JOURNAL), &self.fingerprint)
    }

    /// Removes what is left of the scenario that has been overwritten.
    pub fn clear_superseded(&self, plots: impl Iterator<Item = (PathBuf, Content)>) {
        if self.superseded.is_empty() {
            return;
        }
        // Another shard may have replaced a file meanwhile.
        let is_still_foreign = |file: &&PathBuf| match file.to_string_lossy().ends_with(JOURNAL) {
            true => journal::is_foreign(file, &self.fingerprint),
            false => Results::load(file).is_ok_and(|found| found.fingerprint != self.fingerprint),
        };
        for file in self.superseded.iter().filter(is_still_foreign) {
            outputs::remove_stale([(file.with_extension("csv"), Content::ResultsCsv)]);
            outputs::remove(file);
        }
        outputs::remove_stale(plots.chain([(self.path.join(BASELINE_FILE), Content::Results)]));
    }
}
