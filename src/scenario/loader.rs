//! Loads the files that scenarios name. Each is read once, however many points of a sweep use it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use xxhash_rust::xxh3::xxh3_64;

use super::CustomPolicy;
use super::builtin::{self, Embedded};
use super::parse;
use super::statements::{BuiltinStatement, STATEMENTS};
use crate::base::error::{Error, Result, Source, unknown};
use crate::base::input::text;
use crate::base::limits;
use crate::engine::config::Machine;
use crate::native::{Build, Server};
use crate::policy::script::{Script, SlowHook};
use crate::workload::files::{probes, trace};
use crate::workload::probes::ProbeList;
use crate::workload::{Statement, Trace};

/// A file, or the name of something that is built in. `"ebs-gp3".into()` makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName {
    pub(crate) written: String,
    /// Where it is looked for. A built-in scenario names only built-in files, so it has none.
    pub(crate) path: Option<PathBuf>,
}

/// A path is relative to the current folder.
impl From<&str> for FileName {
    fn from(name: &str) -> Self {
        Self { written: name.into(), path: Some(name.into()) }
    }
}

impl FileName {
    /// For a scenario that is only written: the name stays as it is, and so is relative to that file.
    pub(crate) fn beside_scenario(name: &str) -> Self {
        Self { written: name.into(), path: None }
    }
    pub(crate) fn path(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new(&self.written))
    }

    /// A name by which it is found from any folder.
    pub(crate) fn portable(&self) -> String {
        let existing = self.path.as_ref().filter(|path| path.exists());
        let absolute = existing.and_then(|path| std::path::absolute(path).ok());
        absolute.map_or(self.written.clone(), |path| path.display().to_string())
    }

    /// `key` is the one that names it.
    pub(super) fn read(&self, key: &str, limit: u64) -> Result<Source> {
        let path = self.path();
        path.metadata().map_err(|cause| Error::of_key(key, format!("cannot read {}: {cause}", path.display())))?;
        text::read(path, limit)
    }
}

type FileCache<T> = RwLock<HashMap<PathBuf, Arc<T>>>;

/// The lock is held while loading, so that standard input is read only once.
fn cached<T>(cache: &FileCache<T>, path: &Path, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    if let Some(found) = cache.read().unwrap_or_else(PoisonError::into_inner).get(path) {
        return Ok(found.clone());
    }
    let mut loaded = cache.write().unwrap_or_else(PoisonError::into_inner);
    if !loaded.contains_key(path) {
        loaded.insert(path.to_owned(), Arc::new(load()?));
    }
    Ok(loaded[path].clone())
}

/// It also gathers the warnings about what it has loaded.
#[derive(Default)]
pub struct Loader {
    pub custom: Vec<CustomPolicy>,
    /// Only the program's own command line may name a built PostgreSQL, since that runs native code.
    pub may_run_builds: bool,
    traces: FileCache<Trace>,
    probes: FileCache<ProbeList>,
    machines: FileCache<Machine>,
    scripts: FileCache<Script>,
    builds: FileCache<Build>,
    servers: FileCache<Server>,
    statements: FileCache<Statement>,
    digests: Mutex<BTreeSet<(String, u64)>>,
    /// Each with whether it has been shown. A point is resolved many times, and gives the same ones each time.
    warnings: Mutex<BTreeMap<String, bool>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Loader {
    pub fn new(custom: Vec<CustomPolicy>) -> Self {
        Self { custom, ..Self::default() }
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).entry(warning).or_insert(false);
    }

    /// Those that have not been taken before.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.warnings);
        let fresh = warnings.iter().filter(|(_, is_shown)| !**is_shown).map(|(warning, _)| warning.clone()).collect();
        warnings.values_mut().for_each(|is_shown| *is_shown = true);
        fresh
    }

    /// What the stream of each build has logged or printed, with its folder.
    pub fn messages_of_builds(&self) -> BTreeMap<PathBuf, Vec<(Option<u32>, String)>> {
        let builds = self.builds.read().unwrap_or_else(PoisonError::into_inner);
        builds.iter().map(|(folder, build)| (folder.clone(), build.messages())).collect()
    }

    /// Each file read so far, under the name that was written, with a hash of its content.
    pub fn digests(&self) -> Vec<(String, u64)> {
        lock(&self.digests).iter().cloned().collect()
    }

    fn note_digest(&self, file: &FileName, digest: u64) {
        lock(&self.digests).insert((file.written.clone(), digest));
    }

    pub fn trace(&self, file: &FileName) -> Result<Arc<Trace>> {
        cached(&self.traces, file.path(), || {
            // A copy of a built-in scenario still finds its trace.
            let is_built_in = file.path.as_ref().is_none_or(|path| !path.exists());
            let input = match builtin::TRACES.iter().find(|(name, _)| is_built_in && file.written == *name) {
                Some((_, bytes)) => text::decode(*bytes),
                None => text::open(file.path()),
            };
            let name = text::display_name(file.path());
            let unreadable = |cause| Error::of_key("workload.path", format!("cannot read the trace {name}: {cause}"));
            let (trace, warnings) = trace::read(&name, input.map_err(unreadable)?)?;
            warnings.iter().for_each(|warning| self.warn(format!("{name}: {warning}")));
            self.note_digest(file, trace.digest);
            Ok(trace)
        })
    }

    pub fn probes(&self, file: &FileName) -> Result<Arc<ProbeList>> {
        cached(&self.probes, file.path(), || {
            let source = file.read("probes.path", limits::DATA_BYTES)?;
            let (list, warnings) = probes::read(&source)?;
            warnings.iter().for_each(|warning| self.warn(format!("{}: {warning}", source.name)));
            self.note_digest(file, list.digest);
            Ok(list)
        })
    }

    pub fn machine(&self, name: &FileName) -> Result<Arc<Machine>> {
        if let Some(embedded) = Embedded::find(builtin::MACHINES, &name.written) {
            return cached(&self.machines, Path::new(embedded.name), || parse::profile(embedded.source()));
        }
        cached(&self.machines, name.path(), || {
            if !name.path().exists() && !name.written.contains(['.', '/']) {
                let known = Embedded::names(builtin::MACHINES);
                return Err(Error::of_key("machine", unknown("machine", &name.written, &known)));
            }
            let machine = parse::profile(name.read("machine", limits::SOURCE_BYTES)?)?;
            self.note_digest(name, xxh3_64(format!("{machine:?}").as_bytes()));
            Ok(machine)
        })
    }

    pub fn script(&self, file: &FileName) -> Result<Arc<Script>> {
        cached(&self.scripts, file.path(), || {
            let source = file.read("use", limits::SOURCE_BYTES)?;
            self.note_digest(file, xxh3_64(source.text.as_bytes()));
            let script = Script::load(source)?;
            for SlowHook { name, line } in &script.slow_hooks {
                self.warn(format!(
                    "{}: line {line}: `{name}` is interpreted, which can take ten times as long to simulate. The results \
                     are the same. A hook is compiled if it has no floats, strings, loops or collections",
                    script.source.name
                ));
            }
            Ok(script)
        })
    }

    pub fn server(&self, folder: &FileName) -> Result<Arc<Server>> {
        cached(&self.servers, folder.path(), || {
            let server = Server::load(folder.path())?;
            self.note_digest(folder, server.digest as u64);
            Ok(server)
        })
    }

    pub fn statement(&self, named: &FileName, setup: Option<&FileName>) -> Result<Arc<Statement>> {
        let both = PathBuf::from(format!("{:?}", (named.path(), setup.map(FileName::path))));
        cached(&self.statements, &both, || match (BuiltinStatement::find(&named.written), setup) {
            (Some(builtin), None) => builtin.load(),
            (Some(_), Some(_)) => Err(Error::of_key("setup", "a built-in statement makes its own tables")),
            (None, _) if !named.path().exists() && !named.written.contains(['.', '/', ' ']) && named.written != "-" => {
                let known: Vec<&str> = STATEMENTS.iter().map(|statement| statement.name.as_str()).collect();
                Err(Error::of_key("statement", unknown("statement", &named.written, &known)))
            }
            (None, _) => {
                let none = || Ok(Source { name: String::new(), text: String::new() });
                let script = setup.map_or_else(none, |file| file.read("setup", limits::DATA_BYTES))?;
                let statement = Statement::new(&named.read("statement", limits::SOURCE_BYTES)?, script)?;
                self.note_digest(named, xxh3_64(format!("{statement:?}").as_bytes()));
                Ok(statement)
            }
        })
    }

    pub fn build(&self, folder: &FileName) -> Result<Arc<Build>> {
        cached(&self.builds, folder.path(), || {
            let build = Build::load(folder.path())?;
            self.note_digest(folder, build.digest() as u64);
            Ok(build)
        })
    }
}
