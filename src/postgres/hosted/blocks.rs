//! The file in which a server notes the basic blocks that it has run, and where it has crashed. `native/forward/blocks.c`
//! is the other end, and has the same layout.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::native::CodeAddress;

const FRAMES: usize = 32;
const SLOTS: usize = 1 << 20;
const BYTES: u64 = 8 * (FRAMES + SLOTS) as u64;

pub struct BlockFile(File);

impl BlockFile {
    pub fn new() -> io::Result<Self> {
        let file = Self(tempfile::tempfile()?);
        file.clear().map(|()| file)
    }

    pub fn for_server(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// No process of the server may be running.
    pub fn clear(&self) -> io::Result<()> {
        self.0.set_len(0)?;
        self.0.set_len(BYTES)
    }

    /// The stack of the process that has crashed, from the innermost call.
    pub fn crash(&self) -> io::Result<Vec<CodeAddress>> {
        self.addresses(0, FRAMES)
    }

    pub fn reached(&self) -> io::Result<Vec<CodeAddress>> {
        self.addresses(FRAMES, SLOTS)
    }

    fn addresses(&self, first: usize, count: usize) -> io::Result<Vec<CodeAddress>> {
        let mut words = vec![[0; 8]; count];
        self.0.read_exact_at(words.as_flattened_mut(), 8 * first as u64)?;
        Ok(words.into_iter().map(u64::from_ne_bytes).filter(|word| *word != 0).map(CodeAddress).collect())
    }
}
