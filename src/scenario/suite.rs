//! A review's suite: groups of cases, each group a scenario without policies that bears on one question.

use std::path::PathBuf;

use super::builtin::SUITE;
use super::keys::FORMAT;
use super::node::{Data, Node};
use super::{check, library};
use crate::base::error::Result;
use crate::base::settings::{Key, Kind};

pub const QUESTIONS: usize = 8;

pub struct Group {
    pub name: String,
    /// The review's question that the group bears on, counted from 1.
    pub question: usize,
    pub scenario: Node,
}

/// The built-in suite, or `replacement`, followed by the `additions`.
pub fn load(replacement: Option<&PathBuf>, additions: &[PathBuf]) -> Result<Vec<Group>> {
    let first = replacement.map_or_else(|| library::parse_embedded(&SUITE[0]), |path| library::parse_file(path));
    let mut groups = Vec::new();
    for root in std::iter::once(first).chain(additions.iter().map(|path| library::parse_file(path))) {
        let root = root?;
        check::format(&root, "suite", FORMAT)?;
        check::known_keys(&root, &|| vec!["format", "group"])?;
        match &root.closest("group").data {
            Data::List(items) if !items.is_empty() => {
                groups.extend(items.iter().cloned().map(group).collect::<Result<Vec<_>>>()?);
            }
            _ => return Err(root.closest("group").error("a suite needs at least one [[group]]")),
        }
    }
    Ok(groups)
}

const NAME: Key<String> = Key::new("name", Kind::Text);
const QUESTION: Key<u64> = Key::new("question", Kind::Count(1, QUESTIONS as u64));

fn group(mut scenario: Node) -> Result<Group> {
    let missing = |key: &str| scenario.error(format!("a group needs a `{key}`"));
    let name = check::given(&scenario, NAME)?.ok_or_else(|| missing(NAME.name))?;
    let question = check::given(&scenario, QUESTION)?.ok_or_else(|| missing(QUESTION.name))? as usize;
    scenario.take(NAME.name);
    scenario.take(QUESTION.name);
    let swept_policy =
        scenario.get("sweep").and_then(|sweep| sweep.entries().iter().find(|e| e.key.starts_with("policy")));
    let mut unusable =
        scenario.entries().iter().filter(|entry| ["policy", "repeats", "plot"].contains(&entry.key.as_str()));
    match unusable.next().or(swept_policy) {
        Some(entry) => Err(entry.key_origin.error(format!("a group has no `{}`; the review decides that", entry.key))),
        None => Ok(Group { name, question, scenario }),
    }
}
