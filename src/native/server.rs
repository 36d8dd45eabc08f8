//! An installed server that is a policy, with the library that forwards its calls.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use xxhash_rust::xxh3::Xxh3;

use super::counted_code::HOOK;
use super::install::mentions_hook;
use super::{Binary, Install, compiler};
use crate::base::error::{Error, Result};
use crate::base::settings::{Kind, Setting};

const SOURCES: [(&str, &str); 8] = sources!("forward": "forward.h", "blocks.c", "channel.c", "files.c", "processes.c", "rings.c", "unmodelled.c", "work.c");
const FLAGS: &str = "-fno-strict-aliasing -fwrapv -U_FORTIFY_SOURCE -D_GNU_SOURCE -idirafter . -ldl";

/// Servers that agree in these can use each other's data folder. The second list has what initdb puts in the catalogs.
const FORMAT_HEADERS: [&str; 3] = ["catalog/catversion.h", "catalog/pg_control.h", "access/xlog_internal.h"];
const CATALOG_FILES: [&str; 3] = ["postgres.bki", "system_functions.sql", "system_views.sql"];
const SIZES: [&str; 3] = ["#define BLCKSZ ", "#define RELSEG_SIZE ", "#define XLOG_BLCKSZ "];
const STANDARD_SIZES: [&str; 3] = ["8192", "131072", "8192"];

/// The server checks the value when it starts.
const ANY_VALUE: Kind =
    Kind::Either(&[Kind::Integer(i64::MIN, i64::MAX), Kind::Number(f64::MIN, f64::MAX), Kind::Text]);

pub struct Server {
    pub install: Install,
    pub has_io_uring: bool,
    pub has_assertions: bool,
    modules: Vec<PathBuf>,
    /// Those of its program and its modules that report the basic blocks which they run.
    counting: Vec<PathBuf>,
    /// The compiled library.
    pub library: Vec<u8>,
    /// A hash of its program and its modules.
    pub digest: u128,
    /// A hash of the format of its data.
    pub data_format: u128,
    /// Its settings that have been asked for.
    parameters: Mutex<Vec<Setting>>,
}

impl Server {
    /// The folder of the programs, or the one above it.
    pub fn is_in(folder: &Path) -> bool {
        ["postgres", "bin/postgres"].iter().any(|program| folder.join(program).is_file())
    }

    pub fn load(folder: &Path) -> Result<Self> {
        if cfg!(not(target_os = "linux")) {
            return Err(Error::in_file(folder, "a whole server can be simulated only on Linux"));
        }
        let install = Install::for_simulation(folder)?;
        let [headers, includes, shared, modules] = folders_of(&install)?;
        let Ok(configuration) = fs::read_to_string(headers.join("pg_config.h")) else {
            let cause =
                format!("the server's headers are not in {}; install its development package", headers.display());
            return Err(Error::in_file(folder, cause));
        };
        let sizes = SIZES.map(|start| configuration.lines().find_map(|line| line.strip_prefix(start)));
        if sizes != STANDARD_SIZES.map(Some) {
            return Err(Error::in_file(folder, "only a server with blocks of 8 kB and files of 1 GB can be simulated"));
        }
        if !shared.join("extension/pg_prewarm.control").is_file() {
            let cause =
                "its contrib modules are missing, which set the caches; run `make -C contrib install` in its tree";
            return Err(Error::in_file(folder, cause));
        }
        let mut modules: Vec<PathBuf> =
            fs::read_dir(&modules).into_iter().flatten().flatten().map(|e| e.path()).collect();
        modules.retain(|module| module.extension().is_some_and(|extension| extension == "so") && !module.is_symlink());
        modules.sort();
        let formats = FORMAT_HEADERS.map(|name| headers.join(name)).into_iter();
        let binaries = || [install.program("postgres")].into_iter().chain(modules.clone());
        let has = |switch: &str| configuration.lines().any(|line| line.starts_with(&format!("#define {switch} ")));
        Ok(Self {
            library: compile(&headers, &includes).map_err(|error| Error::in_file(folder, error))?,
            digest: digest_of(binaries()),
            counting: binaries().filter(|binary| imports_hook(binary)).collect(),
            data_format: digest_of(formats.chain(CATALOG_FILES.map(|name| shared.join(name)))),
            parameters: Mutex::default(),
            has_io_uring: has("USE_LIBURING"),
            has_assertions: has("USE_ASSERT_CHECKING"),
            modules,
            install,
        })
    }

    pub fn counts_blocks(&self) -> bool {
        !self.counting.is_empty()
    }

    pub fn counted_binaries(&self) -> Vec<Binary> {
        self.binaries().into_iter().filter(|binary| self.counting.contains(&binary.path)).collect()
    }

    /// Its program comes first.
    pub fn binaries(&self) -> Vec<Binary> {
        let modules = self.modules.iter().cloned().map(Binary::module);
        [Binary::program(self.install.program("postgres"))].into_iter().chain(modules).collect()
    }

    pub fn parameters(&self) -> Vec<Setting> {
        self.parameters.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Makes a setting one of its [`Self::parameters`], if the server has it. A developer's setting is in none of the
    /// server's lists, so each is asked for by its name.
    pub fn learn(&self, name: &str) {
        let mut known = self.parameters.lock().unwrap_or_else(PoisonError::into_inner);
        if known.iter().all(|setting| setting.name != name) && self.install.default_of(name).is_some() {
            // Settings are static; a server is loaded once in a process.
            let (name, doc) = (&*name.to_owned().leak(), "A setting of the server.");
            let place = known.partition_point(|setting| setting.name < name);
            known.insert(place, Setting { name, kind: ANY_VALUE, default: None, required: false, doc });
        }
    }
}

/// Those of its own headers, of other libraries' headers, of its data files and of its modules.
fn folders_of(install: &Install) -> Result<[PathBuf; 4]> {
    let program = install.program("pg_config");
    let options = ["--includedir-server", "--includedir", "--sharedir", "--pkglibdir"];
    let output = Command::new(&program).envs(install.environment()).args(options).output();
    let output = output.map_err(|cause| Error::in_file(&program, format!("cannot be run: {cause}")))?;
    let folders: Vec<PathBuf> = String::from_utf8_lossy(&output.stdout).lines().map(PathBuf::from).collect();
    folders.try_into().map_err(|_| Error::in_file(&program, "it does not name the server's folders"))
}

/// A file that is missing is empty.
fn digest_of(files: impl Iterator<Item = PathBuf>) -> u128 {
    let mut hasher = Xxh3::new();
    files.for_each(|file| hasher.update(&fs::read(file).unwrap_or_default()));
    hasher.digest128()
}

/// A binary that has its own definition of the hook never calls ours.
fn imports_hook(binary: &Path) -> bool {
    mentions_hook(binary) && compiler::imports(binary).is_ok_and(|symbols| symbols.iter().any(|name| name == HOOK))
}

/// Only our own C is compiled, against the server's headers.
fn compile(headers: &Path, includes: &Path) -> Result<Vec<u8>> {
    // A server that was built with an older C library asks for a header whose contents have since moved to locale.h.
    let sources = [&SOURCES[..], &[("xlocale.h", "")]].concat();
    compiler::library(&sources, |cc| cc.args(FLAGS.split(' ')).arg("-I").arg(headers).arg("-idirafter").arg(includes))
}
