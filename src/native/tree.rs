//! Finds the parts of a PostgreSQL that has been built with make or meson.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value as Json;

use crate::base::error::{Error, Result};

pub const STREAM_SOURCE: &str = "src/backend/storage/aio/read_stream.c";
const MAKE_OBJECT: &str = "src/backend/storage/aio/read_stream.o";
const MESON_OBJECT: &str = "src/backend/postgres_lib.a.p/storage_aio_read_stream.c.o";
const CONFIG_HEADER: &str = "src/include/pg_config.h";
const OLDEST_VERSION: u32 = 18;

pub struct Tree {
    /// As the user wrote it, or its one subfolder that is a build.
    pub build: PathBuf,
    pub source: PathBuf,
    pub object: PathBuf,
    /// The command of the C compiler that built it, if that is recorded.
    pub compiler: Option<Vec<String>>,
    /// The folder that it installs into, if that is recorded.
    pub prefix: Option<PathBuf>,
}

/// A file that is missing is empty.
pub fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Tree {
    /// `folder` is a build's own, or that of its source if the build lies directly inside.
    pub fn find(folder: &Path) -> Result<Self> {
        let build = build_folder(folder)?;
        let tree = if build.join("meson-info").is_dir() { Self::of_meson(build) } else { Self::of_make(build) };
        let config = text_of(&tree.build.join(CONFIG_HEADER));
        let number = config.lines().find_map(|line| line.strip_prefix("#define PG_VERSION_NUM ")?.trim().parse().ok());
        let version = number.map_or(0, |number: u32| number / 10_000);
        if version < OLDEST_VERSION {
            let cause =
                format!("this is PostgreSQL {version}, and only the stream of {OLDEST_VERSION} or later can be run");
            return Err(Error::in_file(folder, cause));
        }
        if !tree.object.is_file() {
            let cause = format!("it is not built, since {} is missing; run make or ninja there", tree.object.display());
            return Err(Error::in_file(folder, cause));
        }
        if !tree.source.join(STREAM_SOURCE).is_file() {
            let cause = format!("the source that it was built from is no longer in {}", tree.source.display());
            return Err(Error::in_file(folder, cause));
        }
        Ok(tree)
    }

    fn of_make(build: PathBuf) -> Self {
        let makefile = text_of(&build.join("src/Makefile.global"));
        let variable = |name: &str| {
            let rests = makefile.lines().filter_map(|line| line.strip_prefix(name));
            rests.filter_map(|rest| rest.strip_prefix(" = ").or(rest.strip_prefix(" := "))).next()
        };
        // A tree that was built in place may have been copied or moved since.
        let is_in_place = build.join(STREAM_SOURCE).is_file();
        let source = match variable("abs_top_srcdir") {
            Some(source) if !is_in_place => PathBuf::from(source),
            _ => build.clone(),
        };
        let (compiler, prefix) = (variable("CC").and_then(shlex::split), variable("prefix").map(PathBuf::from));
        Self { source, object: build.join(MAKE_OBJECT), compiler, prefix, build }
    }

    fn of_meson(build: PathBuf) -> Self {
        let info =
            |file: &str| serde_json::from_str(&text_of(&build.join("meson-info").join(file))).unwrap_or(Json::Null);
        let source = info("meson-info.json")["directories"]["source"].as_str().unwrap_or_default().into();
        let compiler = serde_json::from_value(info("intro-compilers.json")["host"]["c"]["exelist"].clone()).ok();
        let options = info("intro-buildoptions.json");
        let prefix = options.as_array().into_iter().flatten().find(|option| option["name"] == "prefix");
        let prefix = prefix.and_then(|option| option["value"].as_str()).map(PathBuf::from);
        Self { source, object: build.join(MESON_OBJECT), compiler, prefix, build }
    }

    /// The text of a file of the source, which is empty if this version has no such file.
    pub fn text(&self, file: &str) -> String {
        text_of(&self.source.join(file))
    }

    /// The unified diff from the other's version of a file to its own.
    pub fn patch_against(&self, other: &Self, file: &str) -> String {
        let (old, new) = (other.text(file), self.text(file));
        similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .header(&format!("a/{file}"), &format!("b/{file}"))
            .to_string()
    }

    pub fn has_assertions(&self) -> bool {
        text_of(&self.build.join(CONFIG_HEADER)).lines().any(|line| line.starts_with("#define USE_ASSERT_CHECKING"))
    }

    pub fn is_of_meson(&self) -> bool {
        self.object.ends_with(MESON_OBJECT)
    }

    pub fn is_newer_than_object(&self, file: &Path) -> bool {
        modified(file) > modified(&self.object)
    }

    /// Has the stream been built again since this program was installed from the tree?
    pub fn has_installed_earlier(&self, program: &Path) -> bool {
        let prefix = self.prefix.as_ref().and_then(|prefix| prefix.canonicalize().ok());
        let is_its_own = prefix.zip(program.canonicalize().ok()).is_some_and(|(prefix, own)| own.starts_with(prefix));
        is_its_own && modified(program) < modified(&self.object)
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|file| file.modified()).ok()
}

fn build_folder(folder: &Path) -> Result<PathBuf> {
    let is_configured = |folder: &Path| folder.join(CONFIG_HEADER).is_file();
    if is_configured(folder) {
        return Ok(folder.to_owned());
    }
    let entries = fs::read_dir(folder).map_err(|cause| Error::in_file(folder, cause))?;
    let mut builds: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| is_configured(path)).collect();
    builds.sort();
    let cause = match &builds[..] {
        [only] => return Ok(only.clone()),
        [] if folder.join("src/include/postgres.h").is_file() => {
            "this PostgreSQL is not built; build it, or name the folder that it was built in".to_owned()
        }
        [] => "a folder can be a policy only if a PostgreSQL has been built or installed in it".to_owned(),
        [first, second, ..] => {
            format!("it has several builds; name one, such as {} or {}", first.display(), second.display())
        }
    };
    Err(Error::in_file(folder, cause))
}
