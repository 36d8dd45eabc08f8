//! SQL that a whole server runs in place of a scenario's table and query.

use std::fmt;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_128;

use super::cache::{CacheSettings, CacheState, KernelCopies, Misses};
use super::files::sql::{self, Command};
use crate::base::error::{Error, Result, Source};

pub struct Statement {
    /// What messages call it.
    pub name: String,
    /// The script for psql that makes its tables.
    pub setup: Source,
    /// What its session does before the clock starts.
    pub preparation: Vec<Command>,
    pub timed: Vec<Command>,
    /// When it was loaded, if it may read other files. Their changes would go unnoticed, so nothing that comes of it is
    /// used again by a later command.
    pub occasion: Option<SystemTime>,
}

impl Statement {
    /// The `SET` commands with which `source` begins are not timed.
    pub fn new(source: &Source, setup: Source) -> Result<Self> {
        let mut preparation = sql::commands(source)?;
        let timed = preparation.split_off(preparation.iter().take_while(|command| command.is_setting()).count());
        if timed.is_empty() {
            return Err(Error::new(format!("{}: there is no statement to time", source.name)));
        }
        let occasion = [source, &setup].iter().any(|own| may_read_files(&own.text)).then(SystemTime::now);
        Ok(Self { name: source.name.clone(), setup, preparation, timed, occasion })
    }

    /// Its SQL has this word anywhere.
    pub fn mentions(&self, word: &str) -> bool {
        let texts = self.preparation.iter().chain(&self.timed).map(|command| &command.text).chain([&self.setup.text]);
        let mut words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.any(|own| own.eq_ignore_ascii_case(word))
    }
}

/// It errs on the side of yes.
fn may_read_files(script: &str) -> bool {
    const READERS: [&str; 10] =
        ["\\i", "\\copy", "\\!", "`", "from '", "program '", "pg_read_", "lo_import", "_fdw", "dblink"];
    let lines = script.lines().filter(|line| !line.trim_start().starts_with("--"));
    let words: Vec<String> = lines.flat_map(str::split_whitespace).map(str::to_ascii_lowercase).collect();
    let text = words.join(" ");
    READERS.iter().any(|reader| text.contains(reader))
}

/// A run's key has this text, so it stands for the whole of the SQL without being as long.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commands = format!("{:?}", (&self.preparation, &self.timed, self.occasion));
        write!(f, "{:032x} {:032x}", xxh3_128(self.setup.text.as_bytes()), xxh3_128(commands.as_bytes()))
    }
}

/// Where all of a statement's tables, or all of its indexes, begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WholeCache {
    pub is_in_buffers: bool,
    pub is_in_kernel: bool,
}

impl CacheSettings {
    /// For the tables, and for the indexes.
    pub(crate) fn for_statement(&self) -> Result<[WholeCache; 2]> {
        Error::unless(!matches!(self.misses, Misses::KernelShare(_)), "cache.misses", || {
            "with a statement this is \"device\" or \"os\"".into()
        })?;
        let whole = |key: &str, state: &CacheState, is_in_kernel: bool| match state {
            CacheState::Cold => Ok(WholeCache { is_in_buffers: false, is_in_kernel }),
            CacheState::Kernel => Ok(WholeCache { is_in_buffers: false, is_in_kernel: true }),
            CacheState::Cached => {
                Ok(WholeCache { is_in_buffers: true, is_in_kernel: is_in_kernel || self.kernel == KernelCopies::Warm })
            }
            _ => Err(Error::of_key(key, "with a statement this is \"cold\", \"os\" or \"cached\"")),
        };
        Ok([whole("cache.heap", &self.heap, self.misses == Misses::Kernel)?, whole("cache.index", &self.index, false)?])
    }
}
