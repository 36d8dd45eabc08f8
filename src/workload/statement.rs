//! SQL that a whole server runs in place of a scenario's table and query.

use std::fmt;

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
}

impl Statement {
    /// The `SET` commands with which `source` begins are not timed.
    pub fn new(source: &Source, setup: Source) -> Result<Self> {
        let mut preparation = sql::commands(source)?;
        let timed = preparation.split_off(preparation.iter().take_while(|command| command.is_setting()).count());
        if timed.is_empty() {
            return Err(Error::new(format!("{}: there is no statement to time", source.name)));
        }
        Ok(Self { name: source.name.clone(), setup, preparation, timed })
    }
}

/// A run's key has this text, so it stands for the whole of the SQL without being as long.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commands = format!("{:?}", (&self.preparation, &self.timed));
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
