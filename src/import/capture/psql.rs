//! Queries through `psql`, which brings libpq's URIs, `PG*` variables, password files and TLS with it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;

/// The server itself then refuses a write. It lets EXPLAIN ANALYZE create a table all the same, so the transaction is
/// never committed. That also takes back each setting, which a connection pooler would pass on to its next client.
const PREAMBLE: &str = "BEGIN READ ONLY;\nSET standard_conforming_strings = on;\nSET jit = off;\n";

#[derive(Clone)]
pub struct Psql {
    pub program: PathBuf,
    /// `--dbname=...` and the like. They may hold a password, so they are never shown or stored.
    pub connection: Vec<String>,
    /// What the user typed. A query uses it as `:'name'`, which psql quotes.
    pub variables: Vec<(&'static str, String)>,
}

impl Psql {
    pub fn with(&self, variable: &'static str, value: &str) -> Self {
        let mut extended = self.clone();
        extended.variables.push((variable, value.into()));
        extended
    }

    /// Runs a query whose answer is one JSON document.
    pub fn json<T: DeserializeOwned>(&self, sql: &str) -> Result<T, String> {
        let mut json = String::new();
        self.stream(sql, |line| {
            json += line;
            ControlFlow::Continue(())
        })?;
        serde_json::from_str(&json).map_err(|cause| format!("unexpected answer from psql: {cause}"))
    }

    /// Gives each line of output to `each`, until that breaks off. The error is the server's or psql's own message.
    pub fn stream(&self, sql: &str, mut each: impl FnMut(&str) -> ControlFlow<()>) -> Result<(), String> {
        let mut command = Command::new(&self.program);
        command.args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--set=ON_ERROR_STOP=1",
            "--set=VERBOSITY=terse",
        ]);
        command.args(self.variables.iter().map(|(name, value)| format!("--set={name}={value}"))).args(&self.connection);
        command.env("PGCLIENTENCODING", "UTF8").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut run = || -> io::Result<Result<(), String>> {
            let mut child = command.spawn()?;
            let (Some(mut input), Some(output), Some(mut errors)) =
                (child.stdin.take(), child.stdout.take(), child.stderr.take())
            else {
                return Err(io::Error::other("no pipes"));
            };
            let message = std::thread::spawn(move || {
                let mut bytes = Vec::new();
                errors
                    .read_to_end(&mut bytes)
                    .map(|_| String::from_utf8_lossy(&bytes).trim().to_owned())
                    .unwrap_or_default()
            });
            // A psql that could not connect has closed its input, and says why.
            let _ = input.write_all(format!("{PREAMBLE}{sql};\nROLLBACK;\n").as_bytes());
            drop(input);
            for line in BufReader::new(output).lines() {
                if each(&line?).is_break() {
                    child.kill()?;
                    return child.wait().map(|_| Ok(()));
                }
            }
            let status = child.wait()?;
            let message = message
                .join()
                .ok()
                .filter(|message| !message.is_empty())
                .unwrap_or(format!("psql ended with {status}"));
            Ok(if status.success() { Ok(()) } else { Err(message.trim_start_matches("ERROR:").trim().to_owned()) })
        };
        let cannot_run = |cause| {
            Err(format!("cannot run {}: {cause}; install psql, or name it with --psql", self.program.display()))
        };
        run().unwrap_or_else(cannot_run)
    }

    /// Runs `COPY (query) TO STDOUT` on a query whose columns are all numbers.
    pub fn numbers<const N: usize>(
        &self,
        settings: &str,
        query: &str,
        mut each: impl FnMut([u32; N]) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let mut unexpected = None;
        self.stream(&format!("{settings}COPY ({query}) TO STDOUT"), |line| {
            let fields: Option<Vec<u32>> = line.split('\t').map(|field| field.parse().ok()).collect();
            fields.and_then(|fields| fields.try_into().ok()).map(&mut each).unwrap_or_else(|| {
                unexpected = Some(format!("unexpected output `{}`", crate::base::error::excerpt(line)));
                ControlFlow::Break(())
            })
        })?;
        unexpected.map_or(Ok(()), Err)
    }

    pub fn collect<const N: usize>(&self, settings: &str, query: &str) -> Result<Vec<[u32; N]>, String> {
        let mut rows = Vec::new();
        self.numbers(settings, query, |row| {
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        Ok(rows)
    }
}
