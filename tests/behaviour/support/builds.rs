//! Each "build" here is a small stream of our own, beside version 18's headers.

use std::fs;
use std::process::Command;

use serde_json::Value as Json;

use super::cluster::programs;
use super::{Folder, read, succeed};

pub const SOURCE: &str = "src/backend/storage/aio/read_stream.c";
pub const OBJECT: &str = "src/backend/storage/aio/read_stream.o";
pub const SETTINGS: &str = "[
{ name => 'stream_distance', type => 'int', variable => 'stream_distance', boot_val => '2 * 4', min => '1', max => '63' },
{ name => 'fault', type => 'int', variable => 'stream_fault', boot_val => '0', min => '-1', max => 'INT_MAX' },
{ name => 'twist', type => 'int', variable => 'stream_twist', boot_val => '0', min => '0', max => '2' },
]";

pub const COLD: &str = "-s workload.layout=random -s workload.rows=600 -s workload.rows_per_page=2";
pub const ONE_CASE: &str =
    "[[group]]\nname = 'cold'\nquestion = 2\nworkload = { layout = 'random', rows = 900, rows_per_page = 1 }";

pub fn simple() -> String {
    read("tests/data/streams/simple.c")
}

pub fn link_headers(folder: &Folder, tree: &str) {
    let headers = succeed(Command::new(format!("{}/pg_config", programs())).arg("--includedir-server"));
    // The packaged headers were configured for a C library that still had this one.
    folder.write(&format!("{tree}/src/include/xlocale.h"), "");
    for entry in fs::read_dir(headers.trim()).unwrap().flatten() {
        let link = folder.path(&format!("{tree}/src/include")).join(entry.file_name());
        std::os::unix::fs::symlink(entry.path(), link).unwrap();
    }
}

/// Lays `tree` out as make does in place.
pub fn build(folder: &Folder, tree: &str, source: &str, flags: &str) {
    link_headers(folder, tree);
    folder.write(&format!("{tree}/{SOURCE}"), source);
    folder.write(&format!("{tree}/src/backend/utils/misc/guc_parameters.dat"), SETTINGS);
    succeed(
        &mut folder.shell(&format!("cd {tree}; cc -w -D_GNU_SOURCE -Isrc/include {flags} -c {SOURCE} -o {OBJECT}")),
    );
}

pub fn with_build() -> Folder {
    let folder = Folder::new();
    build(&folder, "mine", &simple(), "-fPIC");
    folder
}

pub fn runs(folder: &Folder, arguments: &str) -> Vec<Json> {
    folder.json(&format!("run {arguments}"))["runs"].as_array().unwrap().clone()
}

/// The number of the first line that has this text.
pub fn line_of(source: &str, text: &str) -> usize {
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

/// Each tree gets the packaged server as the one that was installed from it.
pub fn install(folder: &Folder, trees: &[&str]) {
    for tree in trees {
        let prefix = folder.path(&format!("{tree}-installed"));
        folder.write(&format!("{tree}/src/Makefile.global"), format!("prefix := {}\n", prefix.display()));
        folder.write(&format!("{tree}/src/.gitignore"), "/Makefile.global\n/backend/postgres");
        folder.write(&format!("{tree}/src/backend/postgres"), "");
        // Under root, the server's user must be able to enter the folder.
        let script = format!("chmod 755 .; mkdir {tree}-installed; ln -s '{}' {tree}-installed/bin", programs());
        succeed(
            &mut folder.shell(&format!("{script}; find {tree} -type f ! -name '*.o' -exec touch -d 2020-01-01 {{}} +")),
        );
    }
}
