//! A draft in the forms that can be sent to somebody else.

use serde_json::Value as Json;

use super::Draft;
use crate::base::settings::same_word;
use crate::scenario::builtin::{Embedded, MACHINES};
use crate::scenario::node::{Data, Entry, Node, value_text};
use crate::scenario::{LISTS, library};

impl Draft {
    /// A user's tree, with its files named so that they are found from anywhere.
    pub fn portable(root: &Node) -> Self {
        let mut tree = root.to_json();
        name_files_absolutely(root, &mut tree);
        Self(tree)
    }

    /// The `--set` arguments that make the default scenario into this one.
    pub fn set_arguments(&self) -> Vec<String> {
        let argument = |(key, value)| ["--set".into(), format!("{key}={}", value_text(&value))];
        flat_keys(&self.0).into_iter().flat_map(argument).collect()
    }
}

fn name_files_absolutely(node: &Node, json: &mut Json) {
    if let Data::List(items) = &node.data {
        items.iter().enumerate().for_each(|(place, item)| name_files_absolutely(item, &mut json[place]));
    }
    for Entry { key, node, .. } in node.entries() {
        let is_built_in = |text: &str| Embedded::names(MACHINES).iter().any(|name| same_word(name, text));
        let is_file = ["machine", "path"].contains(&key.as_str())
            && node.origin.document.folder.is_some()
            && node.text().is_some_and(|text| !is_built_in(&text));
        if is_file && library::path_of(node).exists() {
            json[key] = library::absolute_path_of(node).into();
        }
        name_files_absolutely(node, &mut json[key]);
    }
}

/// The dotted name and the value of every key of a case, so that each fits on a line of a mail.
pub(super) fn flat_keys(case: &Json) -> Vec<(String, Json)> {
    let has_keys = |entry: &Json| entry.as_object().is_some_and(|keys| !keys.is_empty());
    let mut keys = Vec::new();
    for (name, value) in case.as_object().into_iter().flatten() {
        let mut add = |prefix: &str, table: &Json| {
            keys.extend(flat_keys(table).into_iter().map(|(key, value)| (format!("{prefix}.{key}"), value)));
        };
        let is_numbered = LISTS.contains(&name.as_str());
        match value {
            table if has_keys(table) => add(name, table),
            Json::Array(entries) if is_numbered && entries.iter().all(has_keys) => match &entries[..] {
                [only] => add(name, only),
                _ => (1..).zip(entries).for_each(|(number, entry)| add(&format!("{name}.{number}"), entry)),
            },
            _ => keys.push((name.clone(), value.clone())),
        }
    }
    keys
}
