//! A connection that stays open, so that every round meets a warm backend. It is the server's own psql.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use super::cluster::{Cluster, USER};
use crate::base::error::{Error, Result};

pub struct Session {
    psql: Child,
    replies: BufReader<ChildStdout>,
    /// Statements and their output go through files of this name, so that no pipe can fill up and hold a query back.
    name: String,
    folder: PathBuf,
    server: String,
}

impl Session {
    pub fn open(cluster: &Cluster, number: usize) -> Result<Self> {
        let (program, name) = (cluster.install.program("psql"), format!("session-{number}"));
        let errors = File::create(cluster.data.join(format!("{name}.err")));
        let mut command = cluster.scratch.command(&program);
        command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        // A socket's path has room for about 100 bytes, which the data folder's own may exceed.
        command.args(["--host=/proc/self/cwd", "--port=5432", "--dbname=postgres", "--username", USER]);
        command.current_dir(&cluster.data).stdin(Stdio::piped()).stdout(Stdio::piped());
        let spawned = errors.and_then(|errors| command.stderr(errors).spawn());
        let mut psql = spawned.map_err(|cause| Error::in_file(&program, cause))?;
        let replies = BufReader::new(psql.stdout.take().expect("its output is a pipe"));
        Ok(Self { psql, replies, name, folder: cluster.data.clone(), server: cluster.install.name.clone() })
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.name).with_extension(extension)
    }

    /// Runs statements, and returns what they printed.
    pub fn run(&mut self, sql: &str) -> Result<String> {
        self.load(sql)?;
        self.begin();
        self.finish()
    }

    pub fn load(&self, sql: &str) -> Result<()> {
        fs::write(self.file("sql"), sql).map_err(|cause| Error::in_file(&self.file("sql"), cause))
    }

    /// Sets the loaded statements going.
    pub fn begin(&mut self) {
        let commands = format!("\\o {0}.out\n\\i {0}.sql\n\\o\n\\echo done\n", self.name);
        // A psql that has ended says why in `finish`.
        let _ = self.psql.stdin.as_mut().map(|input| input.write_all(commands.as_bytes()));
    }

    pub fn finish(&mut self) -> Result<String> {
        if self.replies.read_line(&mut String::new()).is_ok_and(|bytes| bytes > 0) {
            return fs::read_to_string(self.file("out")).map_err(|cause| Error::in_file(&self.file("out"), cause));
        }
        let errors = fs::read_to_string(self.file("err")).unwrap_or_default();
        let first = errors.lines().next().unwrap_or("psql has ended");
        let cause = first.split_once("ERROR:").map_or(first, |(_, cause)| cause.trim());
        let hint = if cause.starts_with("extension") { "; install the server's contrib modules" } else { "" };
        Err(Error::new(format!("{}: {cause}{hint}", self.server)))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.psql.kill();
        let _ = self.psql.wait();
    }
}
