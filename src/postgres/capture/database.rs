//! Read-only queries on the user's database, each on a connection of its own.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;

use serde::de::DeserializeOwned;

use crate::postgres::psql::Psql;

/// The server itself then refuses a write. It lets EXPLAIN ANALYZE create a table all the same, so the transaction is
/// never committed. That also takes back each setting, which a connection pooler would pass on to its next client.
const PREAMBLE: &str = "BEGIN READ ONLY;\nSET standard_conforming_strings = on;\nSET jit = off;\n";

#[derive(Clone)]
pub struct Database {
    /// The psql to run.
    pub program: PathBuf,
    /// `--dbname=...` and the like. They may hold a password, so they are never shown or stored.
    pub connection: Vec<String>,
    /// What the user typed. A query uses it as `:'name'`, which psql quotes.
    pub variables: Vec<(&'static str, String)>,
}

impl Database {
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
    pub fn stream(&self, sql: &str, each: impl FnMut(&str) -> ControlFlow<()>) -> Result<(), String> {
        let mut command = Command::new(&self.program);
        command.args(self.variables.iter().map(|(name, value)| format!("--set={name}={value}"))).args(&self.connection);
        let mut psql = Psql::start(&mut command).map_err(|cause| {
            format!("cannot run {}: {cause}; install psql, or name it with --psql", self.program.display())
        })?;
        psql.send(&format!("{PREAMBLE}{sql};\nROLLBACK;"));
        psql.close_input();
        psql.receive(each)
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
