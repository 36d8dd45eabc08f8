//! The part of a change that a comparison of builds has not run.

use crate::base::error::printable;
use crate::study::experiment::Experiment;

/// A sentence names this many files.
pub const NAMED: usize = 5;

pub fn files(experiment: &Experiment) -> Vec<String> {
    experiment.unrun_changes.iter().map(|file| printable(&file.to_string_lossy())).collect()
}

pub fn sentences(experiment: &Experiment) -> Option<String> {
    let files = files(experiment);
    let listed = match files.len() {
        0 => return None,
        1..=NAMED => files.join(", "),
        count => format!("{} and {} more files", files[..NAMED].join(", "), count - NAMED),
    };
    Some(format!(
        "The change includes {listed}, which prefetchsim does not run. The figures are for read_stream.c alone."
    ))
}
