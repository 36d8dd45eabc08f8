//! Gives a fast disk the delay of a slow one, with the library in `slow_disk.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Scratch;
use crate::base::error::{Error, Result};
use crate::base::units::Nanos;

const SOURCE: &str = include_str!("slow_disk.c");

pub struct SlowDisk {
    latency: Nanos,
    /// The library's `state`: the delay, and whether it has been loaded.
    state: File,
    path: PathBuf,
}

impl SlowDisk {
    pub fn build(scratch: &Scratch, latency: Nanos) -> Result<Self> {
        let failure = |cause| Error::in_file(scratch.path(), cause);
        let path = scratch.path().join("slow_disk.state");
        fs::write(scratch.path().join("slow_disk.c"), SOURCE)
            .and_then(|()| fs::write(&path, [0; 16]))
            .map_err(failure)?;
        let mut compiler = scratch.command("sh");
        compiler.args(["-c", "${CC:-cc} -shared -fPIC -O2 -o slow_disk.so slow_disk.c"]);
        let output = compiler.output().map_err(failure)?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Error::new(format!("--latency needs a C compiler, which CC can name: {}", complaint.trim())));
        }
        scratch.give_to_server(&path)?;
        scratch.give_to_server(&path.with_extension("so"))?;
        Ok(Self { latency, state: File::options().read(true).write(true).open(&path).map_err(failure)?, path })
    }

    /// For a server that starts in the scratch folder, whose own path may have a space that the loader would cut at.
    pub fn variable(&self) -> (&'static str, &'static str) {
        ("LD_PRELOAD", "./slow_disk.so")
    }

    /// The loader passes over a library that it cannot use.
    pub fn check_loaded(&self) -> Result<()> {
        let mut is_loaded = [0; 8];
        self.state.read_exact_at(&mut is_loaded, 8).map_err(|cause| Error::in_file(&self.path, cause))?;
        match is_loaded {
            [0, 0, 0, 0, 0, 0, 0, 0] => {
                Err(Error::new("the server did not load the library for --latency; is --data mounted noexec?"))
            }
            _ => Ok(()),
        }
    }

    /// Reads are slow only during a round, so that tables and caches are prepared at full speed.
    pub fn switch(&self, is_slow: bool) -> Result<()> {
        let delay = if is_slow { self.latency.0 } else { 0 };
        self.state.write_all_at(&delay.to_ne_bytes(), 0).map_err(|cause| Error::in_file(&self.path, cause))
    }
}
