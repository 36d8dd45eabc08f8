//! Links a tree's `read_stream` object with the stand-in, which is all that is compiled here.

use std::fs;

use xxhash_rust::xxh3::xxh3_128;

use super::compiler::{self, absolute};
use super::library::Linked;
use super::settings::IntSetting;
use super::tree::{STREAM_SOURCE, Tree};
use super::{NeedsWholeServer, hooks};
use crate::base::error::{Error, Result};
use crate::base::limits;

const SOURCES: [(&str, &str); 8] = sources!(
    "stand_in": "stand_in.c", "engine.c", "buffers.c", "instrumentation.c", "memory.c", "messages.c", "server.c", "scan.c"
);

/// Binding all other symbols inside the library lets it take an object that was compiled for an executable. It also
/// gives that object our clock in place of the C library's.
const EXPORTS: &str = "{ global: stand_in_*; local: *; };";
const FLAGS: &str = "-shared -fPIC -O2 -fno-strict-aliasing -fwrapv -U_FORTIFY_SOURCE";
const LINKER_FLAGS: &str = "-Wl,--no-undefined,--version-script=exports,-z,now,-z,relro -lm";

/// `features` are the names of the stand-in's switches that hold for this tree, and `symbols` are its object's.
pub fn link(tree: &Tree, features: &[&str], settings: &[IntSetting], symbols: &[String]) -> Result<Linked> {
    let in_scratch =
        |cause: std::io::Error| Error::new(format!("cannot link the stream in a temporary folder: {cause}"));
    let scratch = tempfile::tempdir().map_err(in_scratch)?;
    let hooks: Vec<String> = symbols.iter().filter_map(|symbol| hooks::definition(symbol)).collect();
    let header = format!("{}#define HOOKS {}\n", tree_header(tree, features, settings), hooks.join(" "));
    for (name, text) in SOURCES.into_iter().chain([("exports", EXPORTS), ("tree.h", &header)]) {
        fs::write(scratch.path().join(name), text).map_err(in_scratch)?;
    }
    let output = compiler::compile(tree, |cc| {
        cc.current_dir(&scratch).args(FLAGS.split(' '));
        cc.args(["-o", "stream.so", "stand_in.c"]).arg(absolute(&tree.object)).args(LINKER_FLAGS.split(' '))
    })?;
    if !output.status.success() {
        let cause = explain(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::in_file(&tree.build, cause).with_fact(NeedsWholeServer));
    }
    let bytes = fs::read(scratch.path().join("stream.so")).map_err(in_scratch)?;
    Ok(Linked { digest: xxh3_128(&bytes), bytes })
}

/// A setting's range may use macros from any header that the stream includes, or from those of settings in general.
fn tree_header(tree: &Tree, features: &[&str], settings: &[IntSetting]) -> String {
    let source = tree.text(STREAM_SOURCE);
    let named = source.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    let headers = named.chain(["utils/guc.h"]).filter(|name| tree.source.join("src/include").join(name).is_file());
    let includes = headers.map(|name| format!("#include \"{name}\"\n"));
    let switches = features.iter().map(|feature| format!("#define {feature}\n"));
    let listed = settings.iter().map(|setting| format!(" SETTING({}, {})", setting.variable, setting.range));
    let lines = ["#include <limits.h>\n".to_owned()].into_iter().chain(includes).chain(switches);
    let scans = 1 + limits::JOINS;
    format!("{}#define MAX_SCANS {scans}\n#define SETTINGS{}\n", String::from_iter(lines), String::from_iter(listed))
}

fn explain(complaints: &str) -> String {
    // GNU ld and lld word it differently.
    let named = |line: &'_ str| -> Option<String> {
        let (_, rest) = line.split_once("undefined reference to ").or(line.split_once("undefined symbol: "))?;
        Some(rest.trim_matches(['`', '\'', ' ']).to_owned())
    };
    let mut missing: Vec<String> = complaints.lines().filter_map(named).collect();
    missing.extend(
        complaints
            .lines()
            .filter_map(|line| Some(line.split_once("against undefined symbol `")?.1.split('\'').next()?.to_owned())),
    );
    missing.sort();
    missing.dedup();
    if let Some(function) = missing.iter().find(|name| name.starts_with("read_stream_")) {
        return format!("its read_stream.c does not define `{function}`");
    }
    if !missing.is_empty() {
        return format!(
            "its read_stream.c uses {}, which prefetchsim does not provide when it runs that file alone; install the \
             server, and name its bin folder",
            missing.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        );
    }
    if complaints.contains("recompile with -fPIC") {
        return "its read_stream object cannot go into a shared library; add -fPIC to CFLAGS, or to meson's c_args, and \
                build it again"
            .into();
    }
    let complaints = compiler::first_lines(complaints);
    format!("the stand-in for the buffer manager does not fit this tree's headers or object:\n{complaints}")
}
