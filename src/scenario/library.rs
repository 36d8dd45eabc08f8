//! The files that scenarios name. Each is read once, however many points of a sweep use it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use xxhash_rust::xxh3::xxh3_64;

use super::builtin::{self, Embedded};
use super::check;
use super::keys::{FORMAT, MACHINE_SECTIONS, SECTIONS};
use super::node::Node;
use crate::base::error::{Result, Source, unknown};
use crate::base::limits;
use crate::import::{probes, text, trace};
use crate::native::Build;
use crate::policy::Policy;
use crate::policy::builtin::Builtin;
use crate::policy::script::Script;
use crate::workload::Trace;
use crate::workload::probes::ProbeList;

/// A policy that a Rust program has added.
#[derive(Clone)]
pub struct CustomPolicy {
    pub name: String,
    pub base: &'static Builtin,
    pub make: Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>,
}

struct FileCache<T>(RwLock<HashMap<PathBuf, Arc<T>>>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> FileCache<T> {
    /// The lock is held while loading, so that standard input is read only once.
    fn get(&self, path: &Path, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(path) {
            return Ok(found.clone());
        }
        let mut shelf = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if !shelf.contains_key(path) {
            shelf.insert(path.to_owned(), Arc::new(load()?));
        }
        Ok(shelf[path].clone())
    }
}

#[derive(Default)]
pub struct Library {
    pub custom: Vec<CustomPolicy>,
    traces: FileCache<Trace>,
    probes: FileCache<ProbeList>,
    machines: FileCache<Node>,
    presets: FileCache<Node>,
    scripts: FileCache<Script>,
    builds: FileCache<Build>,
    /// Only the program's own command line may name a built PostgreSQL, since that runs native code.
    pub may_run_builds: bool,
    digests: Mutex<BTreeSet<(String, u64)>>,
    warnings: Mutex<BTreeSet<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(custom: Vec<CustomPolicy>) -> Self {
        Self { custom, ..Self::default() }
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).insert(warning);
    }

    pub fn take_warnings(&self) -> BTreeSet<String> {
        std::mem::take(&mut lock(&self.warnings))
    }

    /// Each file read so far, under the name that was written, with a hash of its content.
    pub fn digests(&self) -> Vec<(String, u64)> {
        lock(&self.digests).iter().cloned().collect()
    }

    fn note_digest(&self, named_by: &Node, digest: u64) {
        lock(&self.digests).insert((named_by.text().unwrap_or_default(), digest));
    }

    pub fn trace(&self, named_by: &Node) -> Result<Arc<Trace>> {
        let path = path_of(named_by);
        self.traces.get(&path, || {
            // A copy of a built-in scenario still finds its trace.
            let is_built_in = named_by.origin.document.folder.is_none() || !path.exists();
            let written = named_by.text().unwrap_or_default();
            let input = match builtin::TRACES.iter().find(|(name, _)| is_built_in && written == *name) {
                Some((_, bytes)) => text::decode(*bytes),
                None => text::open(&path),
            };
            let name = text::display_name(&path);
            let input = input.map_err(|cause| named_by.error(format!("cannot read the trace {name}: {cause}")))?;
            let (trace, warnings) = trace::read(&name, input)?;
            warnings.iter().for_each(|warning| self.warn(format!("{name}: {warning}")));
            self.note_digest(named_by, trace.digest);
            Ok(trace)
        })
    }

    pub fn probes(&self, named_by: &Node) -> Result<Arc<ProbeList>> {
        self.probes.get(&path_of(named_by), || {
            let source = named_source(named_by, limits::DATA_BYTES)?;
            let (list, warnings) = probes::read(&source)?;
            warnings.iter().for_each(|warning| self.warn(format!("{}: {warning}", source.name)));
            self.note_digest(named_by, list.digest);
            Ok(list)
        })
    }

    pub fn machine(&self, named_by: Option<&Node>, name: &str) -> Result<Arc<Node>> {
        match (Embedded::find(builtin::MACHINES, name), named_by) {
            (Some(embedded), _) => self.machines.get(Path::new(embedded.name), || profile(parse_embedded(embedded)?)),
            (None, Some(node)) => self.machines.get(&path_of(node), || {
                if !path_of(node).exists() && !name.contains(['.', '/']) {
                    return Err(node.error(unknown("machine", name, &Embedded::names(builtin::MACHINES))));
                }
                let root = profile(named_file(node)?)?;
                self.note_digest(node, xxh3_64(root.to_json().to_string().as_bytes()));
                Ok(root)
            }),
            (None, None) => unreachable!("the default machine is built in"),
        }
    }

    pub fn script(&self, named_by: &Node) -> Result<Arc<Script>> {
        self.scripts.get(&path_of(named_by), || {
            let source = named_source(named_by, limits::SOURCE_BYTES)?;
            self.note_digest(named_by, xxh3_64(source.text.as_bytes()));
            Script::load(source)
        })
    }

    pub fn build(&self, named_by: &Node) -> Result<Arc<Build>> {
        if !(self.may_run_builds && named_by.origin.document.is_command_line) {
            let cause = "a folder is a built PostgreSQL, whose code would be run, so only the command line can name it";
            return Err(named_by.error(format!("{cause}; use --policy")));
        }
        self.builds.get(&path_of(named_by), || {
            let build = Build::load(&path_of(named_by))?;
            self.note_digest(named_by, build.digest() as u64);
            Ok(build)
        })
    }

    pub fn preset(&self, preset: &str) -> Result<Arc<Node>> {
        self.presets.get(Path::new(preset), || Node::parse(Source { name: "preset".into(), text: preset.into() }, None))
    }
}

fn profile(root: Node) -> Result<Node> {
    check::format(&root, "profile", FORMAT)?;
    check::known_keys(&root, &|| [&["format", "name", "description"][..], &MACHINE_SECTIONS].concat())?;
    if MACHINE_SECTIONS.iter().all(|section| root.get(section).is_none()) {
        return Err(root.error("a profile needs a [device], [cpu] or [kernel] section"));
    }
    for (section, settings) in SECTIONS {
        if let Some(node) = root.get(section) {
            check::table(&[node], &[settings], &[])?;
        }
    }
    Ok(root)
}

/// A path is relative to the file that names it.
pub fn path_of(node: &Node) -> PathBuf {
    let written = node.text().unwrap_or_default();
    node.origin
        .document
        .folder
        .as_ref()
        .filter(|_| written != "-")
        .map_or_else(|| (&written).into(), |f| f.join(&written))
}

pub fn absolute_path_of(node: &Node) -> String {
    let path = path_of(node);
    std::path::absolute(&path).unwrap_or(path).display().to_string()
}

fn named_source(named_by: &Node, limit: u64) -> Result<Source> {
    let path = path_of(named_by);
    path.metadata().map_err(|cause| named_by.error(format!("cannot read {}: {cause}", path.display())))?;
    text::read(&path, limit)
}

pub fn named_file(named_by: &Node) -> Result<Node> {
    Node::parse(named_source(named_by, limits::SOURCE_BYTES)?, path_of(named_by).parent())
}

pub fn parse_file(path: &Path) -> Result<Node> {
    Node::parse(text::read(path, limits::SOURCE_BYTES)?, Some(path.parent().unwrap_or(Path::new(""))))
}

pub fn parse_embedded(embedded: &Embedded) -> Result<Node> {
    Node::parse(Source { name: format!("{} (built in)", embedded.name), text: embedded.text.into() }, None)
}
