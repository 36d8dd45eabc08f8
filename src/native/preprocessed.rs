//! A tree's `read_stream.c` as its compiler sees it: the files that it is made of, and the fields that it uses.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::tree::{STREAM_SOURCE, Tree};
use super::{NeedsWholeServer, compiler};
use crate::base::error::{Error, Result};

/// The server fills these in. The stand-in does not, so a rule that looks at one would be simulated wrongly.
const UNSET_FIELDS: [&str; 9] = [
    "io_return",
    "aio_index",
    "generation_upper",
    "generation_lower",
    "relpages",
    "reltuples",
    "relallvisible",
    "relallfrozen",
    "smgr_cached_nblocks",
];

/// Refuses a tree whose object does not do what its source would do in a server.
pub fn check(tree: &Tree) -> Result<()> {
    let source = tree.source.join(STREAM_SOURCE);
    let text = compiler::preprocess(tree, &source)?;
    let (mut files, mut unset_fields) = (BTreeSet::new(), BTreeSet::new());
    let mut is_in_source = true;
    for line in text.lines() {
        if let Some((file, is_of_system)) = line_marker(line) {
            is_in_source = file.ends_with(STREAM_SOURCE);
            files.extend((!is_of_system).then_some(file));
        } else if is_in_source {
            let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
            unset_fields.extend(words.filter(|word| UNSET_FIELDS.contains(word)));
        }
    }
    check_is_current(tree, &source, &files)?;
    if unset_fields.is_empty() {
        return Ok(());
    }
    let names: Vec<String> = unset_fields.iter().map(|name| format!("`{name}`")).collect();
    let cause = format!(
        "its read_stream.c uses {}, which prefetchsim does not simulate when it runs that file alone; install the \
         server, and name its bin folder",
        names.join(" and ")
    );
    Err(Error::in_file(&tree.build, cause).with_fact(NeedsWholeServer))
}

/// Reads a line such as `# 12 "/usr/include/stdio.h" 1 3 4`, in which the flag 3 marks a header of the system's.
fn line_marker(line: &str) -> Option<(PathBuf, bool)> {
    let words = shlex::split(line.strip_prefix("# ")?)?;
    Some((words.get(1)?.into(), words[2..].iter().any(|flag| flag == "3")))
}

fn check_is_current(tree: &Tree, source: &Path, files: &BTreeSet<PathBuf>) -> Result<()> {
    let cause = if tree.is_newer_than_object(source) {
        "its read_stream.c has changed since it was built; run make or ninja there".to_owned()
    } else if let Some(header) = files.iter().find(|file| file.is_file() && tree.is_newer_than_object(file)) {
        format!(
            "{} has changed since it was built; build it again, after `make clean` unless it was configured with \
             --enable-depend",
            header.display()
        )
    } else {
        return Ok(());
    };
    Err(Error::in_file(&tree.build, cause))
}
