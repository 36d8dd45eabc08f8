//! The `[[policy]]` entries and `--policy` arguments: what each one uses, what it is called, and its keys.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::check;
use super::node::{Data, Entry, Node, Origin};
use crate::base::error::{Result, nearest, unknown};
use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Value};
use crate::base::units::quantity;
use crate::engine::config::Postgres;
use crate::native::{Build, Server};
use crate::policy::builtin::{self, BUILTINS, CLAIRVOYANT};
use crate::policy::rules::{QueueFull, RuleOverrides, Rules, YieldRule};
use crate::scenario::keys::FORMAT;
use crate::scenario::policy::Code;
use crate::scenario::{Loader, OFF, Params, PolicyEntry};

const DEFAULT_POLICIES: [&str; 5] = [OFF, "doubling", "2d+1", "cost-model", "pg19"];
const MAX_NAME_LENGTH: usize = 100;

/// An entry whose name is settled, while `--set` may still change its keys.
#[derive(Clone, Debug)]
pub struct WrittenPolicy {
    pub name: String,
    /// A table with a `use`.
    pub node: Node,
}

impl WrittenPolicy {
    /// From a table, or from a bare name. A policy file's keys are merged in.
    pub fn new(node: &Node) -> Result<Self> {
        let mut table = node.clone();
        if node.text().is_some() {
            table.set("use", &node.origin, node.clone());
        }
        let mut default_name = file_stem_or_name(used(&table)?);
        if has_extension(used(&table)?, ".toml") {
            let mut file = policy_file(used(&table)?)?;
            for entry in table.entries().iter().filter(|entry| entry.key != "use") {
                file.set(&entry.key, &entry.key_origin, entry.node.clone());
            }
            table = file;
        } else if let Ok(builtin) = builtin::find(&default_name) {
            default_name = builtin.name.into();
        }
        let Some(node) = table.take("name") else { return Ok(Self { name: default_name, node: table }) };
        let name: String = check::typed(&node, "name")?;
        if name.trim().is_empty() || name.chars().count() > MAX_NAME_LENGTH {
            return Err(node.error(format!("a policy's name has 1 to {MAX_NAME_LENGTH} characters")));
        }
        Ok(Self { name, node: table })
    }

    /// From a name, a file or an inline table.
    pub fn from_argument(argument: &str) -> Result<Self> {
        match argument.starts_with('{') {
            true => Self::new(&Node::from_argument("--policy", argument, 0)?),
            false => Self::new(&Node::from_json(&argument.into(), &Origin::of_argument("--policy", argument))),
        }
    }

    pub fn uses(&self, name: &str) -> bool {
        self.node.get("use").and_then(Node::text).is_some_and(|used| used.eq_ignore_ascii_case(name))
    }

    pub fn is_server(&self, loader: &Loader) -> Result<bool> {
        Ok(matches!(code(used(&self.node)?, loader)?, Code::Server(_)))
    }

    /// Does `policy.KEY`, which is meant for every policy, concern this one?
    pub fn takes(&self, key: &str, loader: &Loader) -> Result<bool> {
        let code = code(used(&self.node)?, loader)?;
        code.learn(key);
        let has_key =
            key == "use" || Rules::SETTINGS.iter().chain(&code.parameters()).any(|setting| setting.name == key);
        Ok(has_key && !code.is_reference() && !code.decides_in_stream(key))
    }

    pub fn parse(&self, loader: &Loader) -> Result<PolicyEntry> {
        let used = used(&self.node)?;
        let bare = PolicyEntry::new(self.name.clone(), used.file_name(), code(used, loader)?);
        let entry = bare.clone().with_keys_of(&self.node)?;
        if entry.server().is_some() {
            self.node.entries().iter().filter(|given| given.key != "use").try_for_each(check_is_harmless)?;
        }
        if entry.code.is_reference() && self.node.entries().len() > 1 {
            loader.warn(format!("`{}` is a reference, so its rule keys have no effect", self.name));
            return Ok(bare);
        }
        Ok(entry)
    }
}

impl PolicyEntry {
    pub fn from_argument(argument: &str, loader: &Loader) -> Result<Self> {
        WrittenPolicy::from_argument(argument)?.parse(loader)
    }

    /// The same policy, with these keys changed by the `flag`.
    pub fn with_keys(&self, flag: &str, keys: &Params) -> Result<Self> {
        let mut node = Node::from_json(&self.given_keys().to_json(), &Origin::generated(false));
        for (key, value) in keys.iter() {
            let origin = Origin::of_argument(flag, &format!("{key}={value}"));
            node.set(key, &origin, Node::from_json(value, &origin));
        }
        self.clone().with_keys_of(&node)
    }

    fn with_keys_of(mut self, node: &Node) -> Result<Self> {
        if let Some(name) = node.get("name") {
            return Err(name.error("a policy's `name` can be given only in its own entry"));
        }
        for (given, server) in node.entries().iter().filter_map(|given| Some((given, self.server()?))) {
            if Postgres::SETTINGS.iter().any(|setting| setting.name == given.key) {
                return Err(given
                    .key_origin
                    .error(format!("this is a key of the scenario; set `postgres.{}`", given.key)));
            }
            self.code.learn(&given.key);
            let is_known = self.code.parameters().iter().any(|setting| setting.name == given.key);
            if !is_known && given.key != "use" {
                let listed: Vec<&str> = server.install.settings.iter().map(String::as_str).collect();
                let hint = match given.node.entries().is_empty() {
                    true => {
                        nearest(&given.key, &listed).map_or(String::new(), |name| format!("; did you mean `{name}`?"))
                    }
                    false => "; give an extension's setting with SET in the statement".into(),
                };
                return Err(given
                    .key_origin
                    .error(format!("{} has no setting `{}`{hint}", self.used.written, given.key)));
            }
        }
        let own = self.code.parameters();
        self.parameters = check::table(node, &[&own, RuleOverrides::SETTINGS], &["use", "name"])?;
        self.overrides = RuleOverrides::from_value(&Value::Table(self.parameters.clone()));
        self.parameters.retain(|key| own.iter().any(|setting| setting.name == key));
        if let Some(given) = node.entries().iter().find(|given| self.code.decides_in_stream(&given.key)) {
            return Err(given.key_origin.error(format!("`{}` is for its own read_stream.c to decide", given.key)));
        }
        if let Some(build) = self.build().filter(|build| !build.can_pause) {
            check_never_pauses(build, &self.rules(), node)?;
        }
        Ok(self)
    }
}

/// Some of a server's settings name a program or a library, so a file can give only numbers and switches.
fn check_is_harmless(given: &Entry) -> Result<()> {
    let value = given.node.text().unwrap_or_default();
    if given.node.origin.input.is_command_line || quantity(&value).is_some() || Kind::Switch.parse(&value).is_ok() {
        return Ok(());
    }
    Err(given
        .node
        .error("only the command line can give a server's setting a value that is neither a number nor a switch"))
}

fn check_never_pauses(build: &Build, rules: &Rules, node: &Node) -> Result<()> {
    let pausing = [
        ("throttle", rules.throttle),
        ("queue_full", rules.queue_full == QueueFull::Pause),
        ("yield_rule", rules.yield_rule != YieldRule::Never),
    ];
    let Some((key, _)) = pausing.into_iter().find(|(_, pauses)| *pauses) else { return Ok(()) };
    let folder = build.folder().display();
    Err(node.closest(key).error(format!("this `{key}` needs read_stream_pause, which {folder} does not have")))
}

fn code(used: &Node, loader: &Loader) -> Result<Code> {
    let file = used.file_name();
    let name = &file.written;
    if let Some(custom) = loader.custom.iter().find(|custom| custom.name == *name) {
        Ok(Code::Custom(Arc::new(custom.clone())))
    } else if let Ok(builtin) = builtin::find(name) {
        Ok(Code::Builtin(builtin))
    } else if name.eq_ignore_ascii_case(CLAIRVOYANT) {
        Ok(Code::Clairvoyant)
    } else if has_extension(used, ".rhai") {
        loader.script(&file).map(Code::Script).map_err(|error| used.locate(error))
    } else if is_folder(used) && loader.may_run_builds && used.origin.input.is_command_line {
        if Server::is_in(file.path()) {
            loader.server(&file).map(Code::Server)
        } else {
            loader.build(&file).map(Code::Build)
        }
    } else if is_folder(used) {
        let cause = "a folder is a built PostgreSQL, whose code would be run, so only the command line can name it";
        Err(used.error(format!("{cause}; use --policy")))
    } else if name.contains('/') {
        Err(used.error(format!("{name} is neither a .rhai script, a .toml file nor the folder of a built PostgreSQL")))
    } else {
        let names = BUILTINS.iter().map(|builtin| builtin.name).chain([CLAIRVOYANT]);
        let names: Vec<_> = names.chain(loader.custom.iter().map(|custom| custom.name.as_str())).collect();
        Err(used.error(unknown("policy", name, &names)))
    }
}

/// The policies to run, and the names of the scenario's that the command line has left out.
pub fn list(node: Option<Node>, chosen: &[String]) -> Result<(Vec<WrittenPolicy>, Vec<String>)> {
    let own = node.iter().flat_map(Node::items).map(WrittenPolicy::new).collect::<Result<Vec<_>>>()?;
    let keep_or_make = |name: &String| {
        let made = WrittenPolicy::from_argument(name);
        let is_same = |entry: &&WrittenPolicy| {
            entry.name == *name || (entry.uses(name) && made.as_ref().is_ok_and(|made| made.name == entry.name))
        };
        own.iter().find(is_same).cloned().map_or(made.clone(), Ok)
    };
    let mut policies: Vec<WrittenPolicy> = match (chosen, &own[..]) {
        ([], []) => DEFAULT_POLICIES.into_iter().map(WrittenPolicy::from_argument).collect::<Result<_>>()?,
        ([], _) => own.clone(),
        _ => chosen.iter().map(keep_or_make).collect::<Result<_>>()?,
    };
    let names = distinct_names(policies.iter().map(|entry| (entry.name.clone(), entry.node.to_json())), chosen);
    policies.iter_mut().zip(names).for_each(|(entry, name)| entry.name = name);
    if let Some(extra) = policies.get(limits::POLICIES) {
        return Err(extra.node.error(format!("a scenario is limited to {} policies", limits::POLICIES)));
    }
    for (position, entry) in policies.iter().enumerate() {
        if policies[..position].iter().any(|earlier| earlier.name == entry.name) {
            let cause = format!("two policies are called `{}`; give one a `name`", entry.name);
            return Err(entry.node.closest("use").error(cause));
        }
    }
    let is_unlisted = |name: &String| policies.iter().all(|kept| kept.name != *name);
    let unlisted = own.into_iter().map(|entry| entry.name).filter(is_unlisted).collect();
    Ok((policies, unlisted))
}

/// Renames policies from the command line that share a name with a different one. A file, such as pg19.rhai, then goes
/// by its path, and a table gets "-new". Each policy is a name and its keys, and the first are those of `arguments`.
pub fn distinct_names(policies: impl Iterator<Item = (String, Json)>, arguments: &[String]) -> Vec<String> {
    let (given, keys): (Vec<String>, Vec<Json>) = policies.unzip();
    let clashes =
        |names: &[String], n: usize| names.iter().zip(&keys).any(|(name, own)| *name == names[n] && *own != keys[n]);
    let mut names = given.clone();
    for (n, argument) in arguments.iter().enumerate() {
        if Path::new(argument).exists() && builtin::find(argument).is_err() && clashes(&given, n) {
            names[n].clone_from(argument);
        } else if argument.starts_with('{') && clashes(&names, n) {
            names[n] += "-new";
        }
    }
    names
}

fn used(table: &Node) -> Result<&Node> {
    let missing = || match table.entries().iter().find(|entry| strsim::osa_distance(&entry.key, "use") == 1) {
        Some(entry) => entry.key_origin.error(format!("unknown key `{}`; did you mean `use`?", entry.key)),
        None => table.error("a policy needs a `use`: a built-in name or a .rhai script"),
    };
    let node = table.get("use").ok_or_else(missing)?;
    check::typed::<String>(node, "use").map(|_| node)
}

fn has_extension(node: &Node, extension: &str) -> bool {
    node.text().is_some_and(|path| path.to_lowercase().ends_with(extension))
}

fn is_folder(node: &Node) -> bool {
    let file = node.file_name();
    !file.written.is_empty() && file.path().is_dir()
}

fn file_stem_or_name(node: &Node) -> String {
    let name = node.text().unwrap_or_default();
    let text = |part: Option<&std::ffi::OsStr>| part.map(|part| part.to_string_lossy().into_owned());
    let short = if name.contains('/') && is_folder(node) {
        let folder = Path::new(&name);
        let folder = folder.parent().filter(|_| folder.ends_with("bin")).unwrap_or(folder);
        // A folder such as ~/pg19 must not pass for the built-in policy.
        text(folder.file_name()).filter(|last| builtin::find(last).is_err() && last != CLAIRVOYANT)
    } else if has_extension(node, ".rhai") || has_extension(node, ".toml") {
        text(Path::new(&name).file_stem())
    } else {
        None
    };
    short.unwrap_or(name)
}

/// One policy's keys, at the top of the file or under `[[policy]]`.
fn policy_file(named_by: &Node) -> Result<Node> {
    let file = named_by.file_name();
    let source = file.read("use", limits::SOURCE_BYTES).map_err(|error| named_by.locate(error))?;
    let mut root = Node::parse(source, file.path().parent())?;
    check::format(&root, "policy file", FORMAT)?;
    root.take("format");
    if let [only] = root.entries()
        && only.key == "policy"
    {
        root = match &only.node.data {
            Data::List(entries) if entries.len() == 1 => entries[0].clone(),
            Data::Table(_) => only.node.clone(),
            _ => return Err(only.node.error("a policy file holds one policy")),
        };
    }
    used(&root)?;
    Ok(root)
}
