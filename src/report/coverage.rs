//! What of a build's or a server's code has run, and whether its CPU time was compared.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::unrun;
use crate::base::error::printable;
use crate::base::format::{percent, plural};
use crate::study::coverage::{ChangeCoverage, Stretch, Tally, Uncompared};
use crate::study::experiment::{Experiment, Side};
use crate::study::faults::Searched;

/// A mail names this many stretches of lines, and a hunt this many files.
pub const NAMED: usize = 6;

fn file_name(file: &Path) -> String {
    printable(&file.file_name().unwrap_or_default().to_string_lossy())
}

fn whose(side: Side) -> &'static str {
    if side == Side::Baseline { "the baseline's " } else { "" }
}

fn place(stretch: &Stretch) -> String {
    let ([first, last], whose) = (stretch.lines, whose(stretch.side));
    let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
    format!("{whose}{}:{lines} in {}", file_name(&stretch.file), printable(&stretch.function))
}

fn places(stretches: &[Stretch], most: usize) -> String {
    at_most(stretches.iter().map(place).collect(), most)
}

fn at_most(mut named: Vec<String>, most: usize) -> String {
    let more = named.len().saturating_sub(most);
    named.truncate(most);
    named.extend((more > 0).then(|| format!("and {more} more")));
    named.join(", ")
}

fn how_to_count(experiment: &Experiment) -> String {
    let for_linker = if experiment.has_server() { " -Wl,--unresolved-symbols=ignore-in-object-files" } else { "" };
    let install = if experiment.has_server() { ", and install them" } else { "" };
    format!(
        "To get coverage, compile the changed files in both trees with `-g -fsanitize-coverage=trace-pc{for_linker}`{install}."
    )
}

/// There is none if CPU time was compared, or if neither side is native.
pub fn cpu_sentence(experiment: &Experiment) -> Option<String> {
    let reason = match experiment.coverage.uncompared.as_ref()? {
        Uncompared::OtherKind => "that takes two builds, or two servers, which count their basic blocks".into(),
        Uncompared::NotBothCount => {
            let lacking = experiment.compared().filter(|side| !experiment.entries[*side].counts_blocks());
            match Vec::from_iter(lacking)[..] {
                [side] => format!("{} was built without -fsanitize-coverage=trace-pc", experiment.name(side)),
                _ => "neither was built with -fsanitize-coverage=trace-pc".into(),
            }
        }
        Uncompared::OnlyOneCounts { function } => {
            format!("only one counts the basic blocks of {}", printable(function))
        }
        Uncompared::OnlyOneAsserts => "only one was built with assertions".into(),
        Uncompared::Free => "cpu.per_hundred_basic_blocks is 0".into(),
    };
    Some(format!("CPU time was not compared, since {reason}."))
}

/// What the verdict makes of the changed lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reliance {
    /// It rests on a win or a loss, or there is no verdict.
    None,
    TheSame,
    /// It is withheld for their sake.
    Withheld,
}

/// What a reader must know of the changed lines, with at most so many places.
pub fn change_sentences(
    experiment: &Experiment,
    found: &ChangeCoverage,
    reliance: Reliance,
    most: usize,
) -> Vec<String> {
    let (Tally { lines, reached, unreached }, mut sentences) = (&found.tally, Vec::new());
    if !unreached.is_empty() {
        let (missed, all) = (lines - reached, plural(*lines, "changed line"));
        sentences.push(format!("Of {all} with code, {missed} ran in no timed case: {}.", places(unreached, most)));
    } else if *lines > 0 && found.unfollowed.is_empty() && found.merged.is_empty() {
        sentences.push("Every changed line with code has run.".into());
    }
    if !found.merged.is_empty() {
        let merged =
            found.merged.iter().map(|(file, side, line)| format!("{}{}:{line}", whose(*side), file_name(file)));
        sentences.push(format!(
            "The optimiser has left no way to tell whether {} ran; compile with -O0 in both trees to see.",
            at_most(merged.collect(), most)
        ));
    }
    let unfollowed = unrun::listed(&Vec::from_iter(found.unfollowed.iter().map(|file| file_name(file))));
    if reliance == Reliance::Withheld && unreached.is_empty() && found.merged.is_empty() {
        let (counts, has_lines) = (experiment.entries[Side::Policy].counts_blocks(), experiment.coverage.has_lines());
        sentences.push(match unfollowed {
            None if has_lines => "The code differs, but no changed line is among those that are counted.".into(),
            Some(files) if has_lines => {
                format!("The code differs, but nothing shows what ran of {files}.")
            }
            _ if counts => "The code differs, but without debug information no line can be followed.".into(),
            _ => "The code differs, but nothing shows that the changed lines ran.".into(),
        });
        sentences.push(how_to_count(experiment));
    } else if let Some(files) = unfollowed.filter(|_| *lines > 0 || reliance == Reliance::TheSame) {
        sentences.push(format!("Nothing shows what ran of {files}."));
    }
    sentences
}

/// There is none if no search was made.
pub fn search_sentence(searched: &Searched) -> Option<String> {
    let cases = plural(searched.cases, "case");
    match searched.shared_faults {
        _ if searched.cases == 0 => None,
        0 => Some(format!("A search for faults found none in {cases}.")),
        shared => Some(format!(
            "A search for faults found {shared} in {cases}, but the baseline fails there too; `hunt` shows the first."
        )),
    }
}

/// For each counted file, the share that any case has reached, and what none has.
pub fn file_items(experiment: &Experiment, searched: &Searched) -> Vec<(String, String)> {
    let item = |(file, tally): &(PathBuf, Tally)| {
        let share = percent(tally.reached as f64 / tally.lines as f64);
        let reached = format!("{} of its {} lines with code were reached ({share}).", tally.reached, tally.lines);
        let rest =
            (!tally.unreached.is_empty()).then(|| format!(" No case reached {}.", places(&tally.unreached, 5 * NAMED)));
        (file_name(file), reached + rest.unwrap_or_default().as_str())
    };
    let mut files = experiment.coverage.of_files(&searched.reached);
    files.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.reached));
    let mut items: Vec<_> = files.iter().take(NAMED).map(item).collect();
    items.extend(
        (files.len() > NAMED).then(|| (plural((files.len() - NAMED) as u64, "more file"), "see the JSON.".into())),
    );
    items
}

fn word(side: Side) -> &'static str {
    if side == Side::Baseline { "baseline" } else { "policy" }
}

fn tally_json(tally: &Tally) -> Json {
    let stretch = |stretch: &Stretch| {
        json!({
            "file": stretch.file.to_string_lossy(),
            "of": word(stretch.side),
            "first": stretch.lines[0],
            "last": stretch.lines[1],
            "function": stretch.function,
        })
    };
    json!({ "lines": tally.lines, "reached": tally.reached, "not_reached": Json::from_iter(tally.unreached.iter().map(stretch)) })
}

/// Adds its fields to the JSON of a review or a hunt, if a side is native.
pub fn add_json(json: &mut Json, experiment: &Experiment, searched: &Searched) {
    if !experiment.has_build() {
        return;
    }
    let change = experiment.coverage.of_change();
    let files = experiment.coverage.of_files(&searched.reached);
    json["cpu_compared"] = experiment.coverage.uncompared.is_none().into();
    json["fault_cases"] = searched.cases.into();
    json["changed_lines"] = tally_json(&change.tally);
    let merged = |(file, side, line): &(PathBuf, Side, u32)| json!({ "file": file.to_string_lossy(), "of": word(*side), "line": line });
    json["changed_lines"]["optimised_away"] = change.merged.iter().map(merged).collect();
    json["changed_lines"]["not_followed"] = change.unfollowed.iter().map(|file| file.to_string_lossy()).collect();
    json["coverage"] = files.iter().map(|(file, tally)| (file.to_string_lossy(), tally_json(tally))).collect();
}
