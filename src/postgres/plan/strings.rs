//! What a JSON or YAML document holds.

use std::borrow::Cow;

use serde_json::Value as Json;

/// Each string of a document with its nearest key. A plan counts as one string.
pub fn strings(document: &Json) -> Vec<(&str, Cow<'_, str>)> {
    under("", document)
}

fn under<'a>(key: &'a str, tree: &'a Json) -> Vec<(&'a str, Cow<'a, str>)> {
    match tree {
        _ if tree["Plan"].get("Node Type").is_some() => vec![(key, tree.to_string().into())],
        Json::String(string) => vec![(key, string.into())],
        Json::Array(items) => items.iter().flat_map(|item| under(key, item)).collect(),
        Json::Object(fields) => fields.iter().flat_map(|(key, field)| under(key, field)).collect(),
        _ => Vec::new(),
    }
}
