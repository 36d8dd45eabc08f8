//! A connection that stays open, so that every round meets a warm backend. It is the server's own psql.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::fd::AsRawFd;

use super::cluster::{Cluster, USER};
use crate::base::error::{Error, Result};
use crate::postgres::psql::Psql;

pub struct Session {
    psql: Psql,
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
        // A socket's path has room for about 100 bytes, which the data folder's own may exceed.
        command.arg(format!("--host=/proc/self/cwd/{}", cluster.name));
        command.args(["--port=5432", "--dbname=postgres", "--username", USER]);
        let psql = Psql::start(&mut command).map_err(|cause| Error::in_file(&program, cause))?;
        Ok(Self { psql, statements, output })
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
        self.psql.send(&format!("\\o {}\n\\i {}\n\\o", path_of(&self.output), path_of(&self.statements)));
    }

    pub fn finish(&mut self) -> Result<String> {
        self.psql.receive(|_| ControlFlow::Continue(())).map_err(|cause| {
            let hint = if cause.starts_with("extension") { "; install the server's contrib modules" } else { "" };
            Error::new(format!("{cause}{hint}"))
        })?;
        fs::read_to_string(path_of(&self.output))
            .map_err(|cause| Error::new(format!("cannot read psql's output: {cause}")))
    }
}
