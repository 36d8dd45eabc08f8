//! The flags that say which scenario or which policies are meant.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::console;
use crate::base::error::{Error, Result};
use crate::base::settings::{FromValue, Kind};
use crate::base::units::parse_number;
use crate::native::Server;
use crate::scenario::{Arguments, Assignment, Document, Loader};
use crate::study::experiment::Experiment;
use crate::study::suite::{self, Suite};

#[derive(Args)]
pub struct Inputs {
    /// A TOML file, or the name of a built-in scenario [default: every key at its default]
    pub scenario: Option<String>,
    /// A built-in policy, the bin folder or the build tree of a PostgreSQL, a .rhai script or a .toml policy file; replaces the scenario's list
    #[arg(long = "policy", short, value_name = "P", num_args = 1)]
    policies: Vec<String>,
    /// Change a key, such as postgres.io_workers=8, policy.start=immediately or 'sweep.scan.max_batches=[4,8]'
    #[arg(long = "set", short, value_name = "KEY=VALUE")]
    sets: Vec<String>,
    #[command(flatten)]
    sql: SqlFiles,
}

#[derive(Args)]
struct SqlFiles {
    /// Time this SQL in place of the table and the query: a file, or a built-in statement. Each policy must be a whole server
    #[arg(long, value_name = "FILE")]
    statement: Option<String>,
    /// A script for psql that makes the statement's tables. It is run once, in real time
    #[arg(long, value_name = "FILE", requires = "statement")]
    setup: Option<String>,
}

impl SqlFiles {
    /// Each flag is the key of the same name.
    fn with(&self, sets: &[String]) -> Result<Vec<Assignment>> {
        let files = [("statement", &self.statement), ("setup", &self.setup)];
        let files = files.into_iter().filter_map(|(key, file)| Some(Assignment::of_file(key, file.as_ref()?)));
        Ok(files.chain(Assignment::parse_all("--set", sets)?).collect())
    }
}

impl Inputs {
    pub fn open(self) -> Result<(Document, Arguments)> {
        let document = self.scenario.as_deref().map_or_else(|| Ok(Document::empty()), Document::open)?;
        Ok((document, Arguments { policies: self.policies, sets: self.sql.with(&self.sets)? }))
    }
}

#[derive(Args)]
pub struct PolicyPair {
    /// A built-in policy, the bin folder or the build tree of a PostgreSQL, a .rhai script, a .toml policy file, or a table:
    /// '{use="doubling", start="immediately"}'
    #[arg(value_name = "P")]
    policy: String,
    /// The policy to compare it with
    #[arg(long, short, value_name = "P", default_value = "pg19")]
    baseline: String,
    /// Change a key in every case, such as machine=ebs-gp3; policy.KEY changes the policy under test
    #[arg(long = "set", short, value_name = "KEY=VALUE")]
    sets: Vec<String>,
    #[command(flatten)]
    sql: SqlFiles,
}

impl PolicyPair {
    pub fn experiment(&self, loader: &Arc<Loader>) -> Result<Experiment> {
        let sets = self.sql.with(&self.sets)?;
        let are_trees =
            [&self.policy, &self.baseline].map(Path::new).iter().all(|path| path.is_dir() && !Server::is_in(path));
        if are_trees && self.sql.statement.is_some() {
            return self
                .on_servers(loader)
                .map_err(|error| Error::new(format!("a statement needs whole servers: {error}")));
        }
        Experiment::new(&self.policy, &self.baseline, sets, loader.clone()).inspect(announce_servers)
    }

    /// For two build trees. The error says how to get their servers.
    pub fn on_servers(&self, loader: &Arc<Loader>) -> Result<Experiment> {
        Experiment::of_servers([&self.policy, &self.baseline], self.sql.with(&self.sets)?, loader.clone())
            .inspect(announce_servers)
    }
}

fn announce_servers(experiment: &Experiment) {
    if let Some([own, baseline]) = experiment.trees.as_ref().map(|trees| &trees.servers) {
        console::remark(format!("running the whole servers in {} and {}", own.display(), baseline.display()));
    }
}

#[derive(Args)]
pub struct SuiteFiles {
    /// Use these cases in place of the built-in ones, which `prefetchsim list suite` prints
    #[arg(long, value_name = "FILE")]
    suite: Option<PathBuf>,
    /// Use these cases as well
    #[arg(long, value_name = "FILE")]
    add_suite: Vec<PathBuf>,
}

impl SuiteFiles {
    /// Each flag with its file.
    pub fn flags(&self) -> Vec<(&'static str, PathBuf)> {
        let added = self.add_suite.iter().map(|file| ("--add-suite", file.clone()));
        self.suite.iter().map(|file| ("--suite", file.clone())).chain(added).collect()
    }
    pub fn check(&self, experiment: &Experiment) -> Result<Suite> {
        suite::load(experiment, self.suite.as_ref(), &self.add_suite)
    }
}

/// The sign is required, since 0.05 could mean 5% or 0.05%.
pub fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(parse_number);
    number.filter(|percent| *percent >= 0.0).ok_or("expected a percentage with its sign, such as 5%".into())
}

/// A parser for clap that takes what a scenario key of this kind would.
pub fn value_of<T: FromValue>(kind: Kind) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| kind.parse(text).map(|value| T::from_value(&value))
}
