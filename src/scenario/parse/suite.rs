//! A review's suite: groups of cases, each group a scenario without policies that bears on one question.

use std::path::PathBuf;

use super::node::{Data, Node};
use super::{Document, check, parse_file};
use crate::base::error::Result;
use crate::base::settings::Kind;
use crate::scenario::builtin::Embedded;
use crate::scenario::keys::FORMAT;

pub const QUESTIONS: usize = 8;

pub struct Group {
    pub name: String,
    /// The review's question that the group bears on, counted from 1. A statement bears on none, and has 0.
    pub question: usize,
    pub document: Document,
    /// It is from a file, and not from the built-in suite.
    pub is_users: bool,
}

/// The `builtin` suites, or `replacement`, followed by the `additions`. In a review of one statement, no group needs a
/// question.
pub fn load(
    builtin: &[&Embedded],
    replacement: Option<&PathBuf>,
    additions: &[PathBuf],
    is_for_statement: bool,
) -> Result<Vec<Group>> {
    let builtin =
        builtin.iter().filter(|_| replacement.is_none()).map(|suite| (Node::parse(suite.source(), None), false));
    let of_user = replacement.into_iter().chain(additions).map(|path| (parse_file(path), true));
    let mut groups = Vec::new();
    for (root, is_users) in builtin.chain(of_user) {
        let root = root?;
        check::format(&root, "suite", FORMAT)?;
        check::known_keys(&root, &["format", "group"])?;
        match &root.closest("group").data {
            Data::List(items) if !items.is_empty() => {
                groups.extend(
                    items
                        .iter()
                        .map(|item| group(item.clone(), is_users, is_for_statement))
                        .collect::<Result<Vec<_>>>()?,
                );
            }
            _ => return Err(root.closest("group").error("a suite needs at least one [[group]]")),
        }
    }
    Ok(groups)
}

fn group(mut scenario: Node, is_users: bool, is_for_statement: bool) -> Result<Group> {
    let missing = |key: &str| scenario.error(format!("a group needs a `{key}`"));
    let name = check::given(&scenario, "name", Kind::Text)?.ok_or_else(|| missing("name"))?;
    let question: Option<u64> = check::given(&scenario, "question", Kind::Count(1, QUESTIONS as u64))?;
    let is_swept = |sweep: &Node| sweep.get("statement").is_some();
    let has_statement = scenario.get("statement").is_some() || scenario.get("sweep").is_some_and(is_swept);
    let question =
        question.or((has_statement || is_for_statement).then_some(0)).ok_or_else(|| missing("question"))? as usize;
    scenario.take("name");
    scenario.take("question");
    let swept_policy =
        scenario.get("sweep").and_then(|sweep| sweep.entries().iter().find(|e| e.key.starts_with("policy")));
    let mut unusable =
        scenario.entries().iter().filter(|entry| ["policy", "repeats", "plot"].contains(&entry.key.as_str()));
    match unusable.next().or(swept_policy) {
        Some(entry) => Err(entry.key_origin.error(format!("a group has no `{}`; the review decides that", entry.key))),
        None => Ok(Group { name, question, document: Document(scenario), is_users }),
    }
}
