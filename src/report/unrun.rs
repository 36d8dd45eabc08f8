//! The part of a change that a comparison of builds or servers has not run.

use crate::base::error::printable;
use crate::study::experiment::Experiment;

/// A sentence names this many files.
pub const NAMED: usize = 5;

pub fn files(experiment: &Experiment) -> Vec<String> {
    experiment.unrun_changes.iter().map(|file| printable(&file.to_string_lossy())).collect()
}

pub fn listed(files: &[String]) -> Option<String> {
    match files.len() {
        0 => None,
        1..=NAMED => Some(files.join(", ")),
        count => Some(format!("{} and {} more files", files[..NAMED].join(", "), count - NAMED)),
    }
}

pub fn sentences(experiment: &Experiment) -> Option<String> {
    let remedy = experiment.without_servers.as_ref().map(|remedy| format!("To run the whole servers, {remedy}."));
    let of_stream = experiment.has_reordering_stream.then(|| {
        "Its stream returns blocks in another order than they were asked for, which is a bug unless that is meant."
            .into()
    });
    let parts: Vec<String> =
        [of_stream, of_files(experiment), of_defaults(experiment), remedy].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

pub fn beside_fault(experiment: &Experiment) -> Option<String> {
    let remedy = experiment.without_servers.as_ref().map(|remedy| format!("; to run the whole servers, {remedy}"));
    let files = listed(&files(experiment))?;
    Some(format!("the stream may rely on the change to {files}, which was not run{}", remedy.unwrap_or_default()))
}

fn of_defaults(experiment: &Experiment) -> Option<String> {
    let first = experiment.overridden_defaults.first()?;
    Some(format!(
        "The two have different defaults for {}, which every case sets by itself. To compare those, sweep postgres.{first} \
         with `run`.",
        experiment.overridden_defaults.join(" and ")
    ))
}

fn of_files(experiment: &Experiment) -> Option<String> {
    let listed = listed(&files(experiment))?;
    Some(format!("The change includes {listed}, which was not run. The figures are for read_stream.c alone."))
}
