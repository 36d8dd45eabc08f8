//! The runs that have finished, a line each, so that an interrupted sweep can go on.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Measured;
use crate::base::error::{Error, Result};

#[derive(Serialize, Deserialize)]
struct Line<M> {
    run: usize,
    #[serde(flatten)]
    measured: M,
}

pub struct Journal {
    path: PathBuf,
    file: Mutex<File>,
}

fn header_line(fingerprint: &str) -> String {
    format!("{}\n", serde_json::json!({ "unfinished": fingerprint }))
}

/// Does the file hold anything but a journal of this scenario, however early that was cut off?
pub fn is_foreign(path: &Path, fingerprint: &str) -> bool {
    let header = header_line(fingerprint);
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(header.len() as u64).read_to_end(&mut start));
    read.is_ok() && !header.as_bytes().starts_with(&start)
}

impl Journal {
    /// Opens the journal, and returns the runs that are in it. Another scenario's journal is started afresh.
    pub fn open(path: &Path, fingerprint: &str) -> Result<(Self, HashMap<usize, Measured>)> {
        let open = || -> io::Result<_> {
            let mut file = File::options().read(true).append(true).create(true).open(path)?;
            if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
                return Err(io::Error::other("another prefetchsim is writing it"));
            }
            let header = header_line(fingerprint);
            let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
            let (mut done, mut whole_bytes) = (HashMap::new(), 0);
            // Whatever follows the last whole line was cut off by a kill or a full disk.
            while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                match serde_json::from_slice(&line) {
                    Ok(Line { run, measured }) if whole_bytes > 0 => drop(done.insert(run, measured)),
                    _ if whole_bytes == 0 && line == header.as_bytes() => {}
                    _ => break,
                }
                whole_bytes += line.drain(..).len() as u64;
            }
            file.set_len(whole_bytes)?;
            if whole_bytes == 0 {
                file.write_all(header.as_bytes())?;
            }
            Ok((Self { path: path.to_owned(), file: Mutex::new(file) }, done))
        };
        open().map_err(|cause| Error::in_file(path, format!("cannot be written: {cause}")))
    }

    pub fn record(&self, run: usize, measured: &Measured) -> Result<()> {
        let append = || {
            let line = serde_json::to_string(&Line { run, measured })? + "\n";
            self.file.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes())
        };
        append().map_err(|cause| Error::in_file(&self.path, format!("cannot be written: {cause}")))
    }

    /// Call this once the results have been saved.
    pub fn remove(self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|cause| Error::in_file(&self.path, cause))
    }
}
