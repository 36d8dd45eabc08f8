//! A connection that stays open, so that every round meets a warm backend. It is the server's own psql.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, ChildStdout, Stdio};

use super::cluster::{Cluster, USER};
use super::messages::Messages;
use crate::base::error::{Error, Result};

pub struct Session {
    psql: Child,
    replies: BufReader<ChildStdout>,
    errors: Messages,
    /// Statements and their output go through files, so that no pipe can fill up and hold a query back. These are in
    /// no folder, so no other user can change what psql runs.
    statements: File,
    output: File,
}

/// The name by which psql can open one of this process's files.
fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Session {
    pub fn open(cluster: &Cluster) -> Result<Self> {
        let folder = cluster.scratch.path();
        let unnamed_file = || tempfile::tempfile_in(folder).map_err(|cause| Error::in_file(folder, cause));
        let (statements, output) = (unnamed_file()?, unnamed_file()?);
        let program = cluster.install.program("psql");
        let mut command = cluster.scratch.command(&program);
        command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        // A socket's path has room for about 100 bytes, which the data folder's own may exceed.
        command.arg(format!("--host=/proc/self/cwd/{}", cluster.name));
        command.args(["--port=5432", "--dbname=postgres", "--username", USER]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut psql = command.spawn().map_err(|cause| Error::in_file(&program, cause))?;
        let replies = BufReader::new(psql.stdout.take().expect("its output is a pipe"));
        let errors = Messages::follow(psql.stderr.take().expect("its errors go to a pipe"));
        Ok(Self { psql, replies, errors, statements, output })
    }

    /// Runs statements, and returns what they printed.
    pub fn run(&mut self, sql: &str) -> Result<String> {
        self.load(sql)?;
        self.begin();
        self.finish()
    }

    pub fn load(&self, sql: &str) -> Result<()> {
        fs::write(path_of(&self.statements), sql).map_err(|cause| Error::new(format!("cannot write the SQL: {cause}")))
    }

    /// Sets the loaded statements going.
    pub fn begin(&mut self) {
        let commands = format!("\\o {}\n\\i {}\n\\o\n\\echo done\n", path_of(&self.output), path_of(&self.statements));
        // A psql that has ended says why in `finish`.
        let _ = self.psql.stdin.as_mut().map(|input| input.write_all(commands.as_bytes()));
    }

    pub fn finish(&mut self) -> Result<String> {
        if self.replies.read_line(&mut String::new()).is_ok_and(|bytes| bytes > 0) {
            let output = fs::read_to_string(path_of(&self.output));
            return output.map_err(|cause| Error::new(format!("cannot read psql's output: {cause}")));
        }
        let errors = self.errors.last_lines();
        let Some(first) = errors.first() else {
            let status = self.psql.wait().map_err(Error::new)?;
            return Err(Error::new(format!("psql has ended with {status}")));
        };
        // psql puts the file and the line before the message.
        let message =
            first.strip_prefix("psql:").and_then(|rest| rest.split_once(": ")).map_or(&**first, |(_, rest)| rest);
        let cause = message.trim_start_matches("ERROR:").trim();
        let hint = if cause.starts_with("extension") { "; install the server's contrib modules" } else { "" };
        Err(Error::new(format!("{cause}{hint}")))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.psql.kill();
        let _ = self.psql.wait();
    }
}
