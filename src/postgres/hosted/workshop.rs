//! The folders that all runs of whole servers share: the cache of tables, and the scratch folder that they run in.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::{Error, Result};
use crate::native::Server;
use crate::postgres::throwaway::Scratch;

static WORKSHOP: Mutex<Option<Arc<Workshop>>> = Mutex::new(None);

pub struct Workshop {
    pub scratch: Scratch,
    pub cache: PathBuf,
    folders: AtomicUsize,
    /// Those that have been written to the scratch folder.
    libraries: Mutex<HashSet<String>>,
}

impl Workshop {
    /// It is made for the first run.
    pub fn shared() -> Result<Arc<Self>> {
        let mut shared = WORKSHOP.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.is_none() {
            *shared = Some(Self::new()?.into());
        }
        Ok(shared.clone().expect("it has just been made"))
    }

    fn new() -> Result<Self> {
        let make = |folder: PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| folder);
        let of_user =
            etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("prefetchsim/tables"));
        let cache = of_user.and_then(|folder| make(folder).ok());
        // Beside the cache, a run can link to its files. Root's cache is closed to the user that the server runs as.
        let beside = cache.as_ref().and_then(|cache| cache.parent()).filter(|_| !rustix::process::geteuid().is_root());
        let scratch = Scratch::new(beside.unwrap_or(&std::env::temp_dir()))?;
        let for_this_command =
            || make(scratch.path().join("tables")).map_err(|cause| Error::in_file(scratch.path(), cause));
        Ok(Self {
            cache: cache.map_or_else(for_this_command, Ok)?,
            scratch,
            folders: AtomicUsize::new(0),
            libraries: Mutex::default(),
        })
    }

    /// The name is relative to the scratch folder, whose own path may have a space that the loader would cut at.
    pub fn library_of(&self, server: &Server) -> Result<String> {
        let name = format!("./forward-{:x}.so", xxh3_64(&server.library));
        let mut written = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        if !written.contains(&name) {
            let path = self.scratch.path().join(&name);
            fs::write(&path, &server.library).map_err(|cause| Error::in_file(&path, cause))?;
            self.scratch.give_to_server(&path)?;
            written.insert(name.clone());
        }
        Ok(name)
    }

    /// A name that nothing in the scratch folder has.
    pub fn new_name(&self) -> String {
        format!("server-{}", self.folders.fetch_add(1, Ordering::Relaxed))
    }
}

/// Removes the scratch folder now. Otherwise that happens just after the program has ended.
pub fn clean_up() {
    WORKSHOP.lock().unwrap_or_else(PoisonError::into_inner).take();
}
