//! Text files as people save them: gzipped or not, in UTF-8 or UTF-16, with or without a BOM, or on standard input.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::base::error::{Error, Result, Source};
use crate::base::memory;
use crate::base::units::size_text;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Every input goes through this module, so no command can forget to protect one.
static INPUTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Whether this process has opened the file as an input, under any name.
pub fn was_read(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&path))
}

pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// `-` is standard input.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { Path::new("/dev/stdin") } else { path };
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).extend(file.canonicalize());
    if is_stdin { decode(io::stdin()) } else { decode(File::open(path)?) }
}

/// Unpacks `input` and turns UTF-16 with a BOM into UTF-8. Other bytes pass unchanged.
pub fn decode(mut input: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut head = Vec::new();
    input.by_ref().take(2).read_to_end(&mut head)?;
    let (is_packed, input) = (head == GZIP_MAGIC, Cursor::new(head).chain(input));
    let input: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)))
}

/// A whole file, with `\n` for every line end.
pub fn read(path: &Path, limit: u64) -> Result<Source> {
    read_from(path, limit, open)
}

/// Reads stored results without marking them as an input, since a run may write them again.
pub fn read_back(path: &Path, limit: u64) -> Result<Source> {
    read_from(path, limit, |path| if path == Path::new("-") { open(path) } else { decode(File::open(path)?) })
}

fn read_from(path: &Path, limit: u64, open: fn(&Path) -> io::Result<Box<dyn Read>>) -> Result<Source> {
    let name = display_name(path);
    let too_large = || Error::new(format!("{name}: the file is over the limit of {}", size_text(limit)));
    let file_bytes = path.metadata().map_or(0, |file| file.len());
    if file_bytes > limit {
        return Err(too_large());
    }
    memory::check("reading it", file_bytes).map_err(|cause| Error::new(format!("{name}: {cause}")))?;
    let mut bytes = Vec::with_capacity(file_bytes as usize + 1);
    let read = open(path).and_then(|input| input.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Error::new(format!("{name}: cannot be read: {cause}")))?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    if bytes.contains(&b'\r') {
        end_lines_with_newline(&mut bytes);
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count() as u64;
        Error::at_line(&name, line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
    })?;
    Ok(Source { name, text })
}

/// In place, since a log may be large.
fn end_lines_with_newline(bytes: &mut Vec<u8>) {
    let mut previous = 0;
    bytes.retain_mut(|byte| {
        let ends_crlf = previous == b'\r' && *byte == b'\n';
        previous = *byte;
        if *byte == b'\r' {
            *byte = b'\n';
        }
        !ends_crlf
    });
}

/// Refuses a text whose parsed form, which is up to `times_its_size`, would not fit in memory.
pub fn check_memory(source: &Source, times_its_size: u64) -> Result<()> {
    let bytes = times_its_size * source.text.len() as u64;
    memory::check("reading it", bytes).map_err(|cause| Error::new(format!("{}: {cause}", source.name)))
}
