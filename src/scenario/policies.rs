//! The `[[policy]]` entries: what each one uses, and its keys laid over that policy's preset.

use std::sync::Arc;

use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_128;

use super::keys::{FORMAT, PolicyKeys};
use super::library::{self, CustomPolicy, Library};
use super::node::{Data, Node};
use super::{build_rules, check};
use crate::base::error::{Result, unknown};
use crate::base::settings::Setting;
use crate::native::Build;
use crate::policy::builtin::{self, BUILTINS, Builtin, CLAIRVOYANT};
use crate::policy::script::Script;
use crate::policy::{Overrides, PolicyFactory, PolicySpec, Rules, ServerCode};

pub const OFF: &str = "off";
const MAX_NAME_LENGTH: usize = 100;

enum Source {
    Builtin(&'static Builtin),
    Script(Arc<Script>),
    Custom(CustomPolicy),
    Build(Arc<Build>),
    Clairvoyant,
}

#[derive(Clone, Debug)]
pub struct PolicyEntry {
    pub name: String,
    /// A table with a `use`.
    pub node: Node,
}

impl PolicyEntry {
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
        let name = match table.take("name") {
            None => default_name,
            Some(node) => {
                let name: String = check::typed(&node, "name")?;
                if name.trim().is_empty() || name.chars().count() > MAX_NAME_LENGTH {
                    return Err(node.error(format!("a policy's name has 1 to {MAX_NAME_LENGTH} characters")));
                }
                name
            }
        };
        Ok(Self { name, node: table })
    }

    /// From a name, a file or an inline table.
    pub fn from_argument(argument: &str) -> Result<Self> {
        let is_table = argument.starts_with('{');
        Self::new(&if is_table {
            Node::from_argument("--policy", argument, 0)?
        } else {
            Node::word("--policy", argument)
        })
    }

    pub fn uses(&self, name: &str) -> bool {
        self.node.get("use").and_then(Node::text).is_some_and(|used| used.eq_ignore_ascii_case(name))
    }

    /// `off` and `clairvoyant` are references, so rule keys do not change them.
    fn is_reference(&self) -> bool {
        self.uses(OFF) || self.uses(CLAIRVOYANT)
    }

    /// Does `policy.KEY`, which is meant for every policy, concern this one?
    pub fn takes(&self, key: &str, library: &Library) -> Result<bool> {
        let key = key.split('.').next().unwrap_or(key);
        let source = self.source(library)?;
        let own = own_settings(&source);
        let is_inside_stream = matches!(source, Source::Build(_)) && build_rules::STREAM_KEYS.contains(&key);
        Ok(!self.is_reference()
            && !is_inside_stream
            && (key == "use" || Rules::SETTINGS.iter().chain(&own).any(|setting| setting.name == key)))
    }

    fn source(&self, library: &Library) -> Result<Source> {
        let node = used(&self.node)?;
        let name = node.text().unwrap_or_default();
        if let Some(custom) = library.custom.iter().find(|custom| custom.name == name) {
            Ok(Source::Custom(custom.clone()))
        } else if let Ok(builtin) = builtin::find(&name) {
            Ok(Source::Builtin(builtin))
        } else if self.uses(CLAIRVOYANT) {
            Ok(Source::Clairvoyant)
        } else if has_extension(node, ".rhai") {
            Ok(Source::Script(library.script(node)?))
        } else if is_folder(node) {
            Ok(Source::Build(library.build(node)?))
        } else if name.contains('/') {
            Err(node
                .error(format!("{name} is neither a .rhai script, a .toml file nor the folder of a built PostgreSQL")))
        } else {
            let names = BUILTINS.iter().map(|builtin| builtin.name).chain([CLAIRVOYANT]);
            let names: Vec<_> = names.chain(library.custom.iter().map(|custom| custom.name.as_str())).collect();
            Err(node.error(unknown("policy", &name, &names)))
        }
    }

    /// Also gives the entry with every key filled in, if `resolved` is there to take it.
    pub fn resolve(&self, library: &Library, resolved: Option<&mut Vec<Json>>) -> Result<PolicySpec> {
        let source = self.source(library)?;
        let preset = match &source {
            Source::Builtin(base) | Source::Custom(CustomPolicy { base, .. }) => library.preset(base.preset),
            Source::Script(script) => library.preset(script.base.preset),
            Source::Build(build) => library.preset(&build_rules::preset(build)),
            Source::Clairvoyant => {
                library.preset("in_flight = 'attach'\noffload_large_reads = true\non_reset = 'abandon'")
            }
        }?;
        let groups = [&own_settings(&source)[..], Rules::SETTINGS, PolicyKeys::SETTINGS];
        let mut values = check::table(&[&self.node, &preset], &groups, &["use"])?;
        let is_given = |key: &str| !self.is_reference() && self.node.get(key).is_some();
        if self.is_reference() && self.node.entries().len() > 1 {
            library.warn(format!("`{}` is a reference, so its rule keys have no effect", self.name));
            values = check::table(&[&preset], &groups, &[])?;
        }
        if let Some(resolved) = resolved {
            let mut entry = serde_json::json!({ "use": used(&self.node)?.text(), "name": self.name });
            let is_inside_stream =
                |key: &str| matches!(source, Source::Build(_)) && build_rules::STREAM_KEYS.contains(&key);
            for (key, value) in values.iter().filter(|(key, _)| !self.is_reference() && !is_inside_stream(key)) {
                entry[key] = value.to_json();
            }
            resolved.push(entry);
        }
        let overrides = Overrides {
            start: is_given("start"),
            give_up: is_given("give_up"),
            queue_full: is_given("queue_full"),
            yield_rule: is_given("yield_rule"),
            in_flight: is_given("in_flight"),
            ignores_start_rules: self.uses(CLAIRVOYANT),
        };
        let rules = Rules::from_values(&values);
        if let Source::Build(build) = &source {
            build_rules::check(build, &self.node, &rules)?;
        }
        Rules::SETTINGS.iter().for_each(|setting| values.remove(setting.name));
        values.shrink();
        let code = match &source {
            Source::Builtin(builtin) => Some(builtin.name.into()),
            Source::Script(script) => Some(script.source.text.clone()),
            Source::Build(build) => Some(build.digest().to_string()),
            Source::Clairvoyant => Some(CLAIRVOYANT.into()),
            Source::Custom(_) => None,
        };
        let digest = code.map(|code| xxh3_128(format!("{values:?} {code}").as_bytes()));
        let factory = match source {
            Source::Builtin(builtin) => PolicyFactory::Policy(Arc::new(move || (builtin.make)(&values))),
            Source::Script(script) => PolicyFactory::Policy(Arc::new(move || script.instantiate(&values))),
            Source::Custom(custom) => PolicyFactory::Policy(custom.make),
            Source::Build(build) => {
                PolicyFactory::Server(Arc::new(ServerCode { arguments: build.arguments(&values), build }))
            }
            Source::Clairvoyant => PolicyFactory::Clairvoyant,
        };
        Ok(PolicySpec { name: self.name.clone(), factory, digest, rules, overrides })
    }

    /// Is its stream that of version 19, or based on it?
    pub fn is_of_version_19(&self, library: &Library) -> Result<bool> {
        Ok(match self.source(library)? {
            Source::Builtin(base) | Source::Custom(CustomPolicy { base, .. }) => base.is_of_version_19,
            Source::Script(script) => script.base.is_of_version_19,
            Source::Build(build) => build.has_growing_pool,
            Source::Clairvoyant => false,
        })
    }

    pub fn script(&self, library: &Library) -> Result<Option<Arc<Script>>> {
        Ok(if let Source::Script(script) = self.source(library)? { Some(script) } else { None })
    }

    pub fn build(&self, library: &Library) -> Result<Option<Arc<Build>>> {
        Ok(if let Source::Build(build) = self.source(library)? { Some(build) } else { None })
    }

    /// The entry as a scenario anywhere on this machine could list it.
    pub fn to_portable_json(&self) -> Json {
        let mut entry = self.node.to_json();
        if let Some(script) = self.node.get("use").filter(|node| has_extension(node, ".rhai")) {
            entry["use"] = library::absolute_path_of(script).into();
        }
        entry["name"] = self.name.clone().into();
        entry
    }
}

/// Renames policies from the command line that share a name with a different one. A file, such as pg19.rhai, then goes
/// by its path, and a table gets "-new". The first entries are those of `arguments`.
pub fn name_apart(entries: &mut [PolicyEntry], arguments: &[String]) {
    let as_given = entries.to_vec();
    let clashes = |among: &[PolicyEntry], n: usize| {
        among.iter().any(|other| other.name == among[n].name && other.node.to_json() != among[n].node.to_json())
    };
    for (n, argument) in arguments.iter().enumerate() {
        if std::path::Path::new(argument).exists() && builtin::find(argument).is_err() && clashes(&as_given, n) {
            entries[n].name.clone_from(argument);
        } else if argument.starts_with('{') && clashes(entries, n) {
            entries[n].name += "-new";
        }
    }
}

fn own_settings(source: &Source) -> Vec<Setting> {
    match source {
        Source::Builtin(builtin) => builtin.settings.to_vec(),
        Source::Script(script) => [script.base.settings, &script.parameters].concat(),
        Source::Build(build) => build.parameters.clone(),
        Source::Custom(_) | Source::Clairvoyant => Vec::new(),
    }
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
    node.text().is_some_and(|path| !path.is_empty()) && library::path_of(node).is_dir()
}

fn file_stem_or_name(node: &Node) -> String {
    let name = node.text().unwrap_or_default();
    if name.contains('/') && is_folder(node) {
        let last = std::path::Path::new(&name).file_name().map(|last| last.to_string_lossy().into_owned());
        // A folder such as ~/pg19 must not pass for the built-in policy.
        return last.filter(|last| builtin::find(last).is_err() && last != CLAIRVOYANT).unwrap_or(name);
    }
    let stem = std::path::Path::new(&name)
        .file_stem()
        .filter(|_| has_extension(node, ".rhai") || has_extension(node, ".toml"));
    stem.map_or(name.clone(), |stem| stem.to_string_lossy().into_owned())
}

/// One policy's keys, at the top of the file or under `[[policy]]`.
fn policy_file(named_by: &Node) -> Result<Node> {
    let mut root = library::named_file(named_by)?;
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
