//! What the command line and a sweep change in a scenario's tree.

use serde_json::Value as Json;

use super::node::{Data, Entry, Node, Origin};
use super::policy::WrittenPolicy;
use crate::base::error::{Error, Result, unknown};
use crate::base::limits;
use crate::engine::config::Postgres;
use crate::policy::Rules;
use crate::scenario::Loader;
use crate::scenario::keys::LISTS;

/// What the command line changes.
#[derive(Default)]
pub struct Arguments {
    /// Replaces the scenario's list, but keeps the settings of an entry with the same name.
    pub policies: Vec<String>,
    pub sets: Vec<Assignment>,
}

/// A `KEY=VALUE` of the command line.
#[derive(Clone)]
pub struct Assignment {
    pub(super) entry: Entry,
    /// As the user typed it.
    pub text: String,
}

impl Assignment {
    pub fn parse_all(flag: &str, arguments: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        arguments.iter().map(|argument| Self::parse(flag, argument.as_ref())).collect()
    }

    /// For the flag that has this key's name. Its value is a file's name, and never TOML.
    pub fn of_file(key: &str, file: &str) -> Self {
        let origin = Origin::of_argument(&format!("--{key}"), file);
        let entry = Entry { key: key.into(), node: Node::from_json(&file.into(), &origin), key_origin: origin };
        Self { entry, text: format!("{key}={file}") }
    }

    fn parse(flag: &str, text: &str) -> Result<Self> {
        let Some((key, _)) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(Error::new(format!("{flag} {text}: expected KEY=VALUE, as in {flag} postgres.io_workers=8")));
        };
        let node = Node::from_argument(flag, text, key.len() + 1)?;
        let entry = Entry { key: key.trim().replace('"', ""), key_origin: node.origin.within(0..key.len()), node };
        Ok(Self { entry, text: text.into() })
    }

    pub fn key(&self) -> &str {
        &self.entry.key
    }

    pub fn section(&self) -> &str {
        section(self.key())
    }

    pub fn value(&self) -> Json {
        self.entry.node.to_json()
    }

    pub fn is_for_policies(&self) -> bool {
        self.key().starts_with("policy.")
    }

    /// The same for every entry of a list, such as `join`.
    pub fn within(&self, list: &str) -> Self {
        Self { entry: Entry { key: format!("{list}.{}", self.key()), ..self.entry.clone() }, text: self.text.clone() }
    }

    pub fn key_error(&self, cause: impl std::fmt::Display) -> Error {
        self.entry.key_origin.error(cause)
    }

    pub fn value_error(&self, cause: impl std::fmt::Display) -> Error {
        self.entry.node.error(cause)
    }
}

/// The first part of a dotted key.
pub fn section(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

/// A scenario's keys, with its policies apart, since they go by their names.
#[derive(Clone)]
pub struct Tree {
    pub root: Node,
    pub policies: Vec<WrittenPolicy>,
}

impl Tree {
    /// `policy.KEY` is for every policy that has the key, and `policy.NAME.KEY` for one.
    pub fn assign(&mut self, entry: &Entry, loader: &Loader) -> Result<()> {
        let (key, origin, value) = (entry.key.as_str(), &entry.key_origin, entry.node.clone());
        if key.split('.').count() > limits::NESTING || ["policy", "sweep"].contains(&key) {
            return Err(origin.error(
                "this is not a key that can be set; choose policies with --policy, or name a key within, as in `policy.KEY`",
            ));
        }
        match key.split_once('.') {
            Some(("policy", path)) => return assign_to_policies(&mut self.policies, path, origin, &value, loader),
            Some(("postgres", name)) if self.is_setting_of_server(name, loader)? => {
                return Err(origin.error(format!("this setting is a parameter of the server; set `policy.{name}`")));
            }
            Some((list, path)) if LISTS.contains(&list) => {
                assign_to_entries(&mut self.root, list, path, origin, value)?
            }
            _ => self.root.set(key, origin, value),
        }
        Ok(())
    }

    fn is_setting_of_server(&self, name: &str, loader: &Loader) -> Result<bool> {
        if Postgres::SETTINGS.iter().any(|setting| setting.name == name) {
            return Ok(false);
        }
        let takes = |entry: &WrittenPolicy| Ok(entry.is_server(loader)? && entry.takes(name, loader)?);
        Ok(self.policies.iter().map(takes).collect::<Result<Vec<bool>>>()?.contains(&true))
    }
}

/// `LIST.KEY` is for every entry, and makes one if there is none. `LIST.N.KEY` is for the Nth, counted from 1.
fn assign_to_entries(root: &mut Node, list: &str, path: &str, origin: &Origin, value: Node) -> Result<()> {
    let mut all = root.get(list).map_or(&[][..], Node::items).to_vec();
    let numbered = path.split_once('.').and_then(|(number, key)| Some((number.parse::<usize>().ok()?, key)));
    if all.is_empty() || numbered.is_some_and(|(number, _)| number == all.len() + 1) {
        all.push(Node::empty_table(origin));
    }
    match numbered {
        Some((number, key)) if (1..=all.len()).contains(&number) => all[number - 1].set(key, origin, value),
        Some(_) => return Err(origin.error(format!("{list}s are numbered from 1 to {}", all.len()))),
        None => all.iter_mut().for_each(|entry| entry.set(path, origin, value.clone())),
    }
    root.set(list, origin, Node { data: Data::List(all), origin: origin.clone() });
    Ok(())
}

fn assign_to_policies(
    policies: &mut [WrittenPolicy],
    path: &str,
    origin: &Origin,
    value: &Node,
    loader: &Loader,
) -> Result<()> {
    let own_key = |entry: &WrittenPolicy| path.strip_prefix(entry.name.as_str())?.strip_prefix('.');
    if let Some((entry, key)) =
        policies.iter_mut().filter_map(|e| own_key(e).map(|key| (e, key))).min_by_key(|(_, k)| k.len())
    {
        entry.node.set(key, origin, value.clone());
        return Ok(());
    }
    let mut is_taken = false;
    for entry in policies.iter_mut() {
        if entry.takes(section(path), loader)? {
            entry.node.set(path, origin, value.clone());
            is_taken = true;
        }
    }
    if is_taken {
        return Ok(());
    }
    // A whole server knows best why the key is none of its settings.
    for entry in policies.iter_mut() {
        if entry.is_server(loader)? {
            entry.node.set(path, origin, value.clone());
            return Ok(());
        }
    }
    if Rules::SETTINGS.iter().any(|setting| section(path) == setting.name) {
        return Ok(());
    }
    let names =
        policies.iter().map(|entry| entry.name.as_str()).chain(Rules::SETTINGS.iter().map(|setting| setting.name));
    Err(origin.error(unknown("policy or policy key", section(path), &names.collect::<Vec<_>>())))
}

/// Is `key` the key `outer`, or one in the table of that name?
pub fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Does setting the key `general` set `specific` too?
pub fn covers(general: &str, specific: &str) -> bool {
    let of_one_policy = |key: &str| specific.starts_with("policy.") && specific.ends_with(&format!(".{key}"));
    is_within(specific, general) || general.strip_prefix("policy.").is_some_and(of_one_policy)
}
