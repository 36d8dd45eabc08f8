//! A PostgreSQL that the user has built: its read stream alone, or the whole installed server.
//!
//! `tree` finds the object that their build made of `read_stream.c`. `link` joins it with the C in `stand_in/`, which
//! plays the server around it. `library` loads the result, and `calls` is what it may then ask of the engine.
//!
//! `server` compiles the C in `forward/`, with which an `install` is started. `trees` leads from two build trees to
//! their servers.
//!
//! For either kind, `machine_code` leads from an address to a line, `counted_code` has the lines whose basic blocks are
//! counted, and `changed_lines` has those that differ between two trees.

/// The names and the texts of our own C files in a folder.
macro_rules! sources {
    ($folder:literal: $($name:literal),*) => { [$(($name, include_str!(concat!($folder, "/", $name)))),*] };
}

mod callbacks;
pub mod calls;
mod changed_lines;
mod compiler;
mod counted_code;
mod faults;
mod hooks;
mod install;
mod library;
mod link;
mod machine_code;
mod preprocessed;
mod server;
mod settings;
mod source_change;
mod sources;
mod tree;
mod trees;

pub use changed_lines::ChangedLines;
pub use counted_code::{CountedCode, CountedLine, CountedLines};
pub use install::Install;
pub use library::Instance;
pub use machine_code::{Binary, CodeAddress, SourceLine, SourceMap};
pub use server::Server;
pub use source_change::{SourceChange, within_tree};
pub use tree::STREAM_SOURCE;
pub use trees::InstalledChange;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::base::error::{Error, Result};
use crate::base::settings::{Kind, Setting, Value, Values};
use library::{Linked, ParameterRange};
use settings::IntSetting;
use tree::Tree;

/// The settings that the stand-in takes from the scenario, by their variables.
const SCENARIO_SETTINGS: [&str; 9] = [
    "effective_io_concurrency",
    "maintenance_io_concurrency",
    "io_max_combine_limit",
    "io_max_concurrency",
    "io_workers",
    "io_min_workers",
    "io_max_workers",
    "NBuffers",
    "MaxConnections",
];

/// The fact of an error that the stream alone cannot get past, and its whole server could.
pub struct NeedsWholeServer;

/// A build's stream, linked and ready to run.
pub struct Build {
    tree: Tree,
    linked: Linked,
    added_settings: Vec<IntSetting>,
    /// The `int` settings that its stream reads, beyond those of a scenario.
    pub parameters: Vec<Setting>,
    /// It has `read_stream_pause`, as version 19 does.
    pub can_pause: bool,
    /// It keeps the counters of EXPLAIN (IO) itself.
    pub has_statistics: bool,
    /// Its buffer manager attaches to a running read.
    pub attaches: bool,
    /// Its io_uring method passes large reads to kernel threads.
    pub offloads_large_reads: bool,
    /// Its pool of I/O workers grows and shrinks.
    pub has_growing_pool: bool,
    /// Its index scans have a stream.
    pub has_index_prefetching: bool,
    pub has_assertions: bool,
    /// It was compiled with `-fsanitize-coverage=trace-pc`.
    pub counts_blocks: bool,
    /// One message from each place that has logged or printed any.
    messages: Mutex<BTreeMap<Option<CodeAddress>, String>>,
}

impl Build {
    pub fn load(folder: &Path) -> Result<Self> {
        if cfg!(not(target_os = "linux")) {
            return Err(Error::in_file(folder, "the stream of a built PostgreSQL can be run only on Linux"));
        }
        let tree = Tree::find(folder)?;
        preprocessed::check(&tree)?;
        let symbols = compiler::symbols(&tree)?;
        let has = |symbol: &str| symbols.iter().any(|found| found == symbol);
        let mut added = settings::declared(&tree);
        added.retain(|setting| has(&setting.variable) && !SCENARIO_SETTINGS.contains(&setting.variable.as_str()));
        let buffer_manager = tree.text("src/include/storage/bufmgr.h");
        let (can_pause, has_statistics) = (has("read_stream_pause"), has("read_stream_enable_stats"));
        let features = [
            ("HAS_PAUSE", can_pause),
            ("HAS_STATISTICS", has_statistics),
            ("HAS_WAIT_RESULT", buffer_manager.contains("bool WaitReadBuffers(")),
            ("HAS_FOREIGN_IO", buffer_manager.contains("foreign_io;")),
            ("HAS_SMGR_STREAMS", has("read_stream_begin_smgr_relation")),
            // Otherwise io_uring's completions are seen only in a wait, which the engine does not model.
            ("HAS_COMPLETION_CHECK", tree.text("src/include/storage/aio_internal.h").contains("(*check_one)")),
            ("HAS_ADDRESS_SANITIZER", has("__asan_init") && cfg!(target_arch = "x86_64")),
        ];
        let features: Vec<&str> = features.iter().filter(|(_, holds)| *holds).map(|(name, _)| *name).collect();
        let linked = link::link(&tree, &features, &added, &symbols)?;
        let parameters =
            added.iter().zip(library::parameter_ranges(&linked)?).map(|(setting, range)| declare(setting, range));
        Ok(Self {
            parameters: parameters.collect::<Result<_, _>>().map_err(|cause| Error::in_file(folder, cause))?,
            can_pause,
            has_statistics,
            attaches: buffer_manager.contains("foreign_io"),
            offloads_large_reads: tree.text("src/backend/storage/aio/method_io_uring.c").contains("should_use_async"),
            has_growing_pool: tree.text("src/backend/storage/aio/method_worker.c").contains("io_max_workers"),
            has_index_prefetching: tree.text("src/include/optimizer/cost.h").contains("enable_indexscan_prefetch"),
            has_assertions: tree.has_assertions(),
            counts_blocks: has(counted_code::HOOK),
            messages: Mutex::default(),
            tree,
            linked,
            added_settings: added,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.tree.build
    }

    /// A hash of its code.
    pub fn digest(&self) -> u128 {
        self.linked.digest
    }

    pub fn instance(&self) -> Result<Instance> {
        Instance::new(&self.linked, self.counts_blocks)
    }

    pub fn binary(&self) -> Result<Binary> {
        Binary::of_bytes(&self.linked.bytes)
    }

    /// Of a place's messages the least is kept, since the first depends on the threads.
    pub fn note_message(&self, place: Option<CodeAddress>, text: String) {
        let mut messages = self.messages.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = messages.entry(place).or_insert_with(|| text.clone());
        if text < *kept {
            *kept = text;
        }
    }

    /// Each with its line, if that is known.
    pub fn messages(&self) -> Vec<(Option<u32>, String)> {
        let messages = self.messages.lock().unwrap_or_else(PoisonError::into_inner);
        let source = std::cell::LazyCell::new(|| SourceMap::new(self.binary().into_iter().collect()));
        let line = |place: Option<CodeAddress>| Some(source.lines_at(place?).first()?.line);
        messages.iter().map(|(place, text)| (line(*place), text.clone())).collect()
    }

    /// Its `read_stream.c` and the other's. Without another it is that of its last commit, if it is a checkout.
    pub fn stream_sources(&self, other: Option<&Self>) -> Option<[String; 2]> {
        let committed = || sources::committed(&self.tree, STREAM_SOURCE);
        Some([self.tree.text(STREAM_SOURCE), other.map(|other| other.tree.text(STREAM_SOURCE)).or_else(committed)?])
    }

    /// The values of its [`Self::parameters`], in their order.
    pub fn arguments(&self, values: &Values) -> Vec<i32> {
        let argument = |parameter: &Setting| match values.find(parameter.name) {
            Some(Value::Integer(value)) => *value as i32,
            _ => unreachable!("a parameter is a whole number with a default"),
        };
        self.parameters.iter().map(argument).collect()
    }

    /// The unified diff from the other's `read_stream.c` to its own.
    pub fn patch_against(&self, other: &Self) -> String {
        self.tree.patch_against(&other.tree, STREAM_SOURCE)
    }

    /// The files of code that are not run, and in which it differs from the other build, or else from its last commit.
    pub fn unrun_changes(&self, other: Option<&Self>) -> Result<Vec<PathBuf>> {
        let settings: Vec<_> = [self].into_iter().chain(other).flat_map(|build| &build.added_settings).collect();
        match other {
            Some(other) => sources::differing([&self.tree.source, &other.tree.source], &settings),
            None => sources::uncommitted(&self.tree, &settings),
        }
    }

    /// Refuses a server that was installed from this tree before its stream last changed.
    pub fn check_installed(&self, postgres: &Path) -> Result<()> {
        if self.tree.has_installed_earlier(postgres) {
            let cause = format!("it is older than the build in {}; install that again", self.folder().display());
            return Err(Error::in_file(postgres, cause));
        }
        Ok(())
    }
}

fn declare(setting: &IntSetting, range: ParameterRange) -> Result<Setting, String> {
    // Settings are static; a build is loaded once in a process.
    let (name, default): (&str, &str) = (setting.name.clone().leak(), range.default.to_string().leak());
    let kind = Kind::Integer(range.least.into(), range.most.into());
    kind.parse(default).map_err(|cause| format!("the default of `{name}` is {default}, but it is {cause}"))?;
    Ok(Setting { name, kind, default: Some(default), required: false, doc: "A setting of the server." })
}
