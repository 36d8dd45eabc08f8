//! How the policy differs from the baseline, in a few sentences.

use crate::base::error::printable;
use crate::report::unrun;
use crate::scenario::write::inline_toml;
use crate::scenario::{Code, PolicyEntry};
use crate::study::experiment::{Experiment, Side};

pub fn sentences(experiment: &Experiment) -> String {
    let [own, baseline] = Side::COMPARED.map(|side| &experiment.entries[side]);
    let baseline_keys = baseline.all_keys();
    let mut keys = Vec::new();
    for (key, value) in own.all_keys().iter().filter(|(key, value)| baseline_keys.find(key) != Some(value)) {
        keys.push(format!("{key} = {}", inline_toml(&value.to_json())));
    }
    let mut text = match (own.used.written == baseline.used.written, keys.is_empty()) {
        (true, true) => "none; the two are the same policy.".into(),
        (true, false) => format!("{} with other keys.", own.used.written),
        (false, _) => other_code(own, experiment.patch()),
    };
    if let Some(trees) = &experiment.trees {
        let files: Vec<String> = trees.change.files.iter().map(|file| printable(&file.to_string_lossy())).collect();
        text += &format!(" The trees differ in {}.", unrun::listed(&files).unwrap_or("no file of code".into()));
    }
    if !keys.is_empty() {
        text += &format!(" It has {}.", keys.join(", "));
    }
    if let Some(script) = baseline.script()
        && own.used.written != baseline.used.written
    {
        text += &format!(" The baseline is a script on top of {}.", script.base.name);
    }
    let sets: Vec<&str> = experiment.sets.iter().map(|set| set.text.as_str()).collect();
    if !sets.is_empty() {
        text += &format!(" Every case has {}.", sets.join(", "));
    }
    text
}

fn other_code(own: &PolicyEntry, patch: Option<String>) -> String {
    let used = &own.used.written;
    match (&own.code, patch.as_deref()) {
        (Code::Build(_), Some("")) => format!("the build in {used}, whose read_stream.c is the baseline's."),
        (Code::Build(_), Some(_)) => format!("the read_stream.c of the build in {used}."),
        (Code::Build(_), None) => format!("the read_stream.c of the build in {used}, and nothing else of that tree."),
        (Code::Server(server), _) => {
            let scans = if server.install.has_index_prefetching { ", with index prefetching" } else { "" };
            format!("the whole server in {used}, which is version {}{scans}.", server.install.version)
        }
        (Code::Script(script), _) => format!("the script {used}, on top of {}.", script.base.name),
        (Code::Builtin(builtin), _) => format!("the built-in policy {}. {}", builtin.name, builtin.doc),
        (Code::Custom(_) | Code::Clairvoyant, _) => format!("the policy {used}."),
    }
}
