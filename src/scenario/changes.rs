//! What the command line and a sweep change in a scenario's tree and its list of policies.

use super::node::{Data, Entry, Node, Origin};
use super::policies::{OFF, PolicyEntry, name_apart};
use super::{Library, entries};
use crate::base::error::{Error, Result, unknown};
use crate::base::limits;
use crate::policy::Rules;

const DEFAULT_POLICIES: [&str; 5] = [OFF, "doubling", "2d+1", "cost-model", "pg19"];

/// What the command line changes.
#[derive(Default)]
pub struct Changes {
    /// Replaces the scenario's list, but keeps the settings of an entry with the same name.
    pub policies: Vec<String>,
    pub sets: Vec<Assignment>,
}

/// A `KEY=VALUE` of the command line.
#[derive(Clone)]
pub struct Assignment {
    pub entry: Entry,
    /// As the user typed it.
    pub text: String,
}

impl Assignment {
    pub fn parse_all(flag: &str, arguments: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        arguments.iter().map(|argument| Self::parse(flag, argument.as_ref())).collect()
    }

    fn parse(flag: &str, text: &str) -> Result<Self> {
        let Some((key, _)) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(Error::new(format!("{flag} {text}: expected KEY=VALUE, as in {flag} postgres.io_workers=8")));
        };
        let node = Node::from_argument(flag, text, key.len() + 1)?;
        let entry = Entry { key: key.trim().replace('"', ""), key_origin: node.origin.within(0..key.len()), node };
        Ok(Self { entry, text: text.into() })
    }

    /// The key's first part, and the rest.
    pub fn section_and_key(&self) -> (&str, Option<&str>) {
        let whole = self.entry.key.as_str();
        whole.split_once('.').map_or((whole, None), |(section, key)| (section, Some(key)))
    }

    pub fn is_for_policies(&self) -> bool {
        matches!(self.section_and_key(), ("policy", Some(_)))
    }
}

/// The policies to run, and the names of the scenario's that the command line has left out.
pub fn policy_list(node: Option<Node>, chosen: &[String]) -> Result<(Vec<PolicyEntry>, Vec<String>)> {
    let from_argument = PolicyEntry::from_argument;
    let own: Vec<PolicyEntry> = match &node {
        Some(Node { data: Data::List(items), .. }) => items.iter().map(PolicyEntry::new).collect::<Result<_>>()?,
        Some(single) => vec![PolicyEntry::new(single)?],
        None => Vec::new(),
    };
    let keep_or_make = |name: &str| {
        let made = from_argument(name);
        let is_same = |entry: &&PolicyEntry| {
            entry.name == name || (entry.uses(name) && made.as_ref().is_ok_and(|m| m.name == entry.name))
        };
        own.iter().find(is_same).cloned().map_or(made.clone(), Ok)
    };
    let mut policies: Vec<PolicyEntry> = match (chosen, &own[..]) {
        ([], []) => DEFAULT_POLICIES.into_iter().map(from_argument).collect::<Result<_>>()?,
        ([], _) => own.clone(),
        _ => chosen.iter().map(|name| keep_or_make(name)).collect::<Result<_>>()?,
    };
    name_apart(&mut policies, chosen);
    for (place, entry) in policies.iter().enumerate() {
        if place == limits::POLICIES {
            return Err(entry.node.error(format!("a scenario is limited to {} policies", limits::POLICIES)));
        }
        if policies[..place].iter().any(|earlier| earlier.name == entry.name) {
            return Err(entry
                .node
                .closest("use")
                .error(format!("two policies are called `{}`; give one a `name`", entry.name)));
        }
    }
    let unlisted =
        own.into_iter().map(|entry| entry.name).filter(|name| policies.iter().all(|kept| kept.name != *name));
    let unlisted = unlisted.collect();
    Ok((policies, unlisted))
}

/// `policy.KEY` is for every policy that has the key, and `policy.NAME.KEY` for one.
pub fn assign(
    root: &mut Node,
    policies: &mut [PolicyEntry],
    library: &Library,
    key: &str,
    origin: &Origin,
    value: Node,
) -> Result<()> {
    if key.split('.').count() > limits::NESTING || ["policy", "sweep"].contains(&key) {
        return Err(origin.error("this is not a key that can be set; choose policies with --policy, or name a key within, as in `policy.KEY`"));
    }
    if let Some((list, path)) = key.split_once('.').filter(|(list, _)| entries::LISTS.contains(list)) {
        return entries::assign(root, list, path, origin, value);
    }
    let Some(path) = key.strip_prefix("policy.") else {
        root.set(key, origin, value);
        return Ok(());
    };
    let own_key = |entry: &PolicyEntry| path.strip_prefix(entry.name.as_str())?.strip_prefix('.');
    if let Some((entry, key)) =
        policies.iter_mut().filter_map(|e| own_key(e).map(|key| (e, key))).min_by_key(|(_, k)| k.len())
    {
        entry.node.set(key, origin, value);
        return Ok(());
    }
    let mut is_taken = Rules::SETTINGS.iter().any(|setting| path.split('.').next() == Some(setting.name));
    for entry in policies.iter_mut() {
        if entry.takes(path, library)? {
            entry.node.set(path, origin, value.clone());
            is_taken = true;
        }
    }
    if is_taken {
        return Ok(());
    }
    let (first, _) = path.split_once('.').unwrap_or((path, ""));
    let names =
        policies.iter().map(|entry| entry.name.as_str()).chain(Rules::SETTINGS.iter().map(|setting| setting.name));
    Err(origin.error(unknown("policy or policy key", first, &names.collect::<Vec<_>>())))
}

/// Does setting the key `general` set `specific` too?
pub fn covers(general: &str, specific: &str) -> bool {
    let is_within = specific.strip_prefix(general).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let of_one_policy = |key: &str| specific.starts_with("policy.") && specific.ends_with(&format!(".{key}"));
    is_within || general.strip_prefix("policy.").is_some_and(of_one_policy)
}
