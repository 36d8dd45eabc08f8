//! A throwaway PostgreSQL 18, reachable only through a socket in a folder of its own.

use std::path::PathBuf;
use std::process::Command;

use super::{Folder, succeed};

pub struct Cluster {
    folder: Folder,
    pub programs: PathBuf,
    is_root: bool,
}

/// The folder of PostgreSQL 18's programs.
pub fn programs() -> String {
    std::env::var("PG_BINDIR").expect("set PG_BINDIR to the folder of PostgreSQL 18's programs")
}

pub fn is_root() -> bool {
    succeed(Command::new("id").arg("-u")).trim() == "0"
}

impl Cluster {
    pub fn start() -> Self {
        let is_root = is_root();
        let cluster = Self { folder: Folder::new(), programs: programs().into(), is_root };
        if is_root {
            succeed(Command::new("chown").arg("nobody").arg(cluster.folder.root()));
        }
        succeed(cluster.as_owner("initdb").args([
            "-D",
            "data",
            "-U",
            "owner",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]));
        let socket = cluster.folder.root().display();
        let settings = format!(
            "listen_addresses = ''\nunix_socket_directories = '{socket}'\nport = 5432\nautovacuum = off\nfsync = off\n"
        );
        cluster.folder.write("data/postgresql.auto.conf", settings);
        succeed(cluster.as_owner("pg_ctl").args(["-D", "data", "-l", "log", "-w", "start"]));
        cluster
    }

    /// The server refuses to run as root.
    fn as_owner(&self, program: &str) -> Command {
        let mut command = Command::new(if self.is_root { "runuser" } else { "env" });
        command.args(if self.is_root { &["-u", "nobody", "--"][..] } else { &[] });
        command.arg(self.programs.join(program)).current_dir(self.folder.root());
        command
    }

    pub fn socket(&self) -> String {
        self.folder.root().display().to_string()
    }

    /// Points a client at this cluster and at no other, and puts its programs last on the PATH.
    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PG")) {
            command.env_remove(name);
        }
        let own = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value.map(Into::into));
        let mut search = own.or(std::env::var_os("PATH")).unwrap();
        search.push(format!(":{}", self.programs.display()));
        command.env("PATH", search).env("PGHOST", self.socket());
        command.envs([("PGPORT", "5432"), ("PGUSER", "owner"), ("PGDATABASE", "postgres")])
    }

    /// Runs the statements in one session.
    #[track_caller]
    pub fn sql(&self, statements: &[&str]) -> String {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1"]).args(statements.iter().flat_map(|sql| ["-c", sql]));
        succeed(self.connect(&mut psql))
    }

    /// A table nearly in key order, with a tenth of its rows moved, and the extensions that `capture` can use.
    pub fn with_orders() -> Self {
        let cluster = Self::start();
        cluster.sql(&[
            "CREATE EXTENSION pageinspect; CREATE EXTENSION pg_buffercache; CREATE EXTENSION pg_prewarm",
            "CREATE TABLE orders AS SELECT k, repeat('x', 120) AS note FROM generate_series(1, 30000) k",
            "UPDATE orders SET note = repeat('y', 120) WHERE hashint4(k) % 10 = 0",
            "CREATE INDEX orders_k ON orders (k)",
            "VACUUM (ANALYZE, FREEZE) orders",
        ]);
        cluster
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A failure here must not hide the test's own.
        let _ = self.as_owner("pg_ctl").args(["-D", "data", "-m", "immediate", "-w", "stop"]).output();
    }
}
