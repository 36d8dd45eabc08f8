//! Runs the C compiler and its binutils on a tree's files.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::tree::Tree;
use crate::base::error::{Error, Result};

/// Of the compiler's complaints.
const LINES_SHOWN: usize = 12;

fn run(tool: &[OsString], what: &str, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output> {
    let output = arguments(Command::new(&tool[0]).args(&tool[1..]).env("LC_ALL", "C")).output();
    output.map_err(|cause| {
        Error::new(format!("a built PostgreSQL needs {what}, but `{}` cannot be run: {cause}", tool[0].display()))
    })
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or(path.to_owned())
}

/// Runs the compiler with the tree's headers. The tree's own compiler is the one that can link an object made with
/// `-flto`.
pub fn compile(tree: &Tree, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output> {
    compile_with(tree.compiler.clone(), |cc| {
        for folder in [&tree.build, &tree.source] {
            cc.arg("-I").arg(absolute(&folder.join("src/include")));
        }
        arguments(cc.args(["-w", "-D_GNU_SOURCE"]))
    })
}

/// `CC` wins over the `preferred` command.
fn compile_with(
    preferred: Option<Vec<String>>,
    arguments: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<Output> {
    let chosen = std::env::var("CC").ok().and_then(|command| shlex::split(&command));
    let words = chosen.into_iter().chain(preferred).find(|words| !words.is_empty());
    let compiler: Vec<OsString> = words.unwrap_or(vec!["cc".into()]).into_iter().map(OsString::from).collect();
    run(&compiler, "a C compiler, which CC can name", arguments)
}

pub fn first_lines(complaints: &str) -> String {
    complaints.lines().take(LINES_SHOWN).collect::<Vec<_>>().join("\n")
}

pub fn preprocess(tree: &Tree, source: &Path) -> Result<String> {
    let output = compile(tree, |cc| cc.arg("-E").arg(absolute(source)))?;
    if !output.status.success() {
        let complaints = first_lines(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::in_file(&tree.build, format!("its headers cannot be read:\n{complaints}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The global symbols that the stream's object defines or needs.
pub fn symbols(tree: &Tree) -> Result<Vec<String>> {
    listed_symbols(&tree.object, "-g")
}

/// Those that a program or a library leaves to others.
pub fn imports(binary: &Path) -> Result<Vec<String>> {
    listed_symbols(binary, "-Du")
}

fn listed_symbols(file: &Path, selection: &str) -> Result<Vec<String>> {
    let what = "a C compiler with its binutils";
    let output = run(&["nm".into()], what, |nm| nm.args(["-P", selection, "--"]).arg(file))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Error::in_file(file, format!("this is no object for this machine: {}", complaint.trim())));
    }
    let listing = String::from_utf8_lossy(&output.stdout);
    Ok(listing.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect())
}

/// A whole server's listing is too long to keep, so each line is passed on as it comes.
pub fn disassemble(binary: &Path, mut take_line: impl FnMut(&str)) -> Result<()> {
    let failure = |cause| Error::new(format!("counted basic blocks need binutils, but `objdump` has failed: {cause}"));
    let mut command = Command::new("objdump");
    command.args(["-d", "--no-show-raw-insn", "--"]).arg(binary).env("LC_ALL", "C").stdout(Stdio::piped());
    let mut objdump = command.spawn().map_err(failure)?;
    let mut listing = BufReader::new(objdump.stdout.take().expect("its output is a pipe")).lines();
    let read = listing.try_for_each(|line| line.map(|line| take_line(&line)));
    drop(listing);
    let status = objdump.wait().map_err(failure)?;
    read.and(if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }).map_err(failure)
}

/// Compiles our own C into a shared library, and returns its bytes. The error has the compiler's complaints.
pub fn library(sources: &[(&str, &str)], arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Vec<u8>> {
    let in_scratch = |cause: std::io::Error| Error::new(format!("cannot compile in a temporary folder: {cause}"));
    let scratch = tempfile::tempdir().map_err(in_scratch)?;
    for (name, text) in sources {
        std::fs::write(scratch.path().join(name), text).map_err(in_scratch)?;
    }
    let files = sources.iter().map(|(name, _)| name).filter(|name| name.ends_with(".c"));
    let output = compile_with(None, |cc| {
        arguments(cc.current_dir(&scratch).args(["-shared", "-fPIC", "-O2", "-w", "-o", "library.so"]).args(files))
    })?;
    if !output.status.success() {
        let complaints = first_lines(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::new(format!("the library that is preloaded into it cannot be compiled:\n{complaints}")));
    }
    std::fs::read(scratch.path().join("library.so")).map_err(in_scratch)
}
