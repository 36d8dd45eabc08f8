//! The compiled files of a build or a server, and the way from an address in one to a line of its source.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use tempfile::TempPath;

use crate::base::error::{Error, Result};

/// An offset within a binary, below a hash of that binary's name. `forward/blocks.c` makes the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeAddress(pub u64);

/// No two calls of the hook for basic blocks lie closer together than this many bytes.
pub(super) const BLOCK_SPACING: u64 = 4;

/// A program, or a shared library.
pub struct Binary {
    pub(super) path: PathBuf,
    /// It is 0 for the server's program, and for a linked stream.
    name_hash: u32,
    _copy: Option<TempPath>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: u32,
    pub function: String,
}

impl Binary {
    pub(super) fn program(path: PathBuf) -> Self {
        Self { path, name_hash: 0, _copy: None }
    }

    pub(super) fn module(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let name_hash = name.iter().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        Self { path, name_hash, _copy: None }
    }

    pub(super) fn of_bytes(bytes: &[u8]) -> Result<Self> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(bytes).map(|()| file.into_temp_path())
        };
        let copy = write().map_err(|cause| Error::new(format!("cannot write a temporary file: {cause}")))?;
        Ok(Self { path: copy.to_path_buf(), name_hash: 0, _copy: Some(copy) })
    }

    pub(super) fn address_of(&self, offset: u64) -> CodeAddress {
        CodeAddress(u64::from(self.name_hash) << 32 | offset)
    }

    pub(super) fn debug_info(&self) -> Option<DebugInfo> {
        addr2line::Loader::new(&self.path).ok().map(DebugInfo)
    }
}

pub(super) struct DebugInfo(addr2line::Loader);

impl DebugInfo {
    /// The line of the instruction, and then those of the calls that it was inlined at.
    pub fn lines_at(&self, offset: u64) -> Vec<SourceLine> {
        let Ok(mut frames) = self.0.find_frames(offset) else { return Vec::new() };
        let frames = std::iter::from_fn(|| frames.next().ok().flatten());
        let line_of = |frame: addr2line::Frame<'_, _>| {
            let (location, function) = (frame.location?, frame.function?.raw_name().ok()?.into_owned());
            Some(SourceLine { file: without_detours(location.file?), line: location.line?, function })
        };
        frames.filter_map(line_of).collect()
    }
}

/// The compiler names a header as `src/backend/storage/aio/../../../../src/include/c.h`.
fn without_detours(path: &str) -> PathBuf {
    let mut direct = PathBuf::new();
    for part in Path::new(path).components() {
        if part != Component::ParentDir || !direct.pop() {
            direct.push(part);
        }
    }
    direct
}

/// Finds the source lines of addresses.
pub struct SourceMap {
    binaries: Vec<(Binary, std::cell::OnceCell<Option<DebugInfo>>)>,
}

impl SourceMap {
    pub fn new(binaries: Vec<Binary>) -> Self {
        Self { binaries: binaries.into_iter().map(|binary| (binary, Default::default())).collect() }
    }

    /// As [`DebugInfo::lines_at`]. There are none without debug information.
    pub fn lines_at(&self, address: CodeAddress) -> Vec<SourceLine> {
        self.find(address).map_or(Vec::new(), |(info, offset)| info.lines_at(offset))
    }

    pub fn has_debug_info(&self, address: CodeAddress) -> bool {
        self.find(address).is_some_and(|(info, _)| info.0.get_section_range(b".debug_line").is_some())
    }

    /// This needs no debug information.
    pub fn function_at(&self, address: CodeAddress) -> Option<&str> {
        self.find(address).and_then(|(info, offset)| info.0.find_symbol(offset))
    }

    fn find(&self, CodeAddress(address): CodeAddress) -> Option<(&DebugInfo, u64)> {
        let (binary, info) = self.binaries.iter().find(|(binary, _)| u64::from(binary.name_hash) == address >> 32)?;
        Some((info.get_or_init(|| binary.debug_info()).as_ref()?, address & u64::from(u32::MAX)))
    }
}
