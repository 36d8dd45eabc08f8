//! The commands of a mail. They work as they are printed: in its folder if it was saved, or else where it was made.

use std::path::{Path, PathBuf};

use crate::scenario::keys::SQL_KEYS;
use crate::scenario::write::inline_toml;
use crate::study::experiment::{Experiment, Scripts, Side};
use crate::study::regions::{Effort, Region};
use crate::study::review::Review;

/// How a review was asked for, beyond its two policies.
#[derive(Default)]
pub struct Request {
    /// The folder that it is saved in.
    pub folder: Option<PathBuf>,
    /// Each flag that names a suite, with its file.
    pub suites: Vec<(&'static str, PathBuf)>,
}

impl Request {
    /// A name that leads to the same file from the mail's folder. Any other word stays as it is.
    fn relocated(&self, word: &str) -> String {
        let from_folder = || {
            let [path, folder] = [Path::new(word), self.folder.as_ref()?].map(|path| path.canonicalize().ok());
            pathdiff::diff_paths(path?, folder?).filter(|_| Path::new(word).is_relative())
        };
        from_folder()
            .map_or(word.into(), |path| Path::new(".").join(path).display().to_string().replacen("./../", "../", 1))
    }

    fn policy(&self, experiment: &Experiment, side: Side) -> String {
        if self.folder.is_none() {
            return experiment.argument(side).into();
        }
        let mut entry = experiment.saved_entry(side, Scripts::Beside);
        if entry.is_native() {
            entry.used.written = self.relocated(&entry.used.written);
        }
        let is_plain = experiment.argument(side) == experiment.entries[side].used.written;
        if is_plain { entry.used.written } else { inline_toml(&entry.portable()) }
    }

    /// The review's own, for the keys that are wanted.
    fn set_arguments(&self, experiment: &Experiment, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let sets = experiment.sets.iter().filter_map(|set| set.text.split_once('=')).filter(|(key, _)| is_wanted(key));
        let argument = |(key, value)| match SQL_KEYS.contains(&key) {
            true => [format!("--{key}"), self.relocated(value)],
            false => ["--set".into(), format!("{key}={}", self.relocated(value))],
        };
        sets.flat_map(argument).collect()
    }

    pub fn review(&self, review: &Review) -> Vec<String> {
        let (experiment, effort) = (&review.experiment, review.effort);
        let [policy, baseline] = Side::COMPARED.map(|side| self.policy(experiment, side));
        let mut words = vec!["prefetchsim".into(), "review".into(), policy, "--baseline".into(), baseline];
        words.extend(self.set_arguments(experiment, |_| true));
        for (flag, file) in &self.suites {
            words.extend([(*flag).into(), self.relocated(&file.to_string_lossy())]);
        }
        let usual = Effort::of_review(experiment);
        let numbers = [("--hunt-cases", effort.cases, usual.cases), ("--seed", effort.seed, usual.seed)];
        for (flag, number, _) in numbers.into_iter().filter(|(_, number, default)| number != default) {
            words.extend([flag.into(), number.to_string()]);
        }
        words
    }

    /// `run` or `measure`, for a region that is saved as `file` if the review is.
    pub fn on_case(&self, command: &str, experiment: &Experiment, region: &Region, file: String) -> Vec<String> {
        let is_saved = self.folder.is_some();
        let mut words = vec!["prefetchsim".into(), command.into()];
        words.extend(is_saved.then_some(file));
        if !is_saved || experiment.has_build() {
            words.extend(experiment.compared().flat_map(|side| ["--policy".into(), self.policy(experiment, side)]));
        }
        words.extend(match is_saved {
            true => self.set_arguments(experiment, |key| SQL_KEYS.contains(&key)),
            false => region.case().set_arguments(),
        });
        words
    }
}
