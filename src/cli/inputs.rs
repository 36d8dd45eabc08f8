//! The flags that say which scenario or which policies are meant.

use std::sync::Arc;

use clap::Args;

use crate::base::error::Result;
use crate::base::settings::{FromValue, Kind};
use crate::scenario::node::Node;
use crate::scenario::{self, Changes, Library};
use crate::study::experiment::Experiment;

#[derive(Args)]
pub struct Inputs {
    /// A TOML file, or the name of a built-in scenario [default: every key at its default]
    scenario: Option<String>,
    /// A built-in policy, a .rhai script or a .toml policy file; replaces the scenario's list
    #[arg(long = "policy", short, value_name = "P", num_args = 1)]
    policies: Vec<String>,
    /// Change a key, such as postgres.io_workers=8, policy.start=immediately or 'sweep.scan.max_batches=[4,8]'
    #[arg(long = "set", short, value_name = "KEY=VALUE")]
    sets: Vec<String>,
}

impl Inputs {
    pub fn open(self) -> Result<(Node, Changes)> {
        let root = self.scenario.as_deref().map_or_else(|| scenario::from_text(scenario::UNNAMED, ""), scenario::open)?;
        Ok((root, Changes { policies: self.policies, sets: self.sets }))
    }
}

#[derive(Args)]
pub struct PolicyPair {
    /// A built-in policy, a .rhai script, a .toml policy file, or a table: '{use="doubling", start="immediately"}'
    #[arg(value_name = "P")]
    policy: String,
    /// The policy to compare it with
    #[arg(long, short, value_name = "P", default_value = "pg19")]
    baseline: String,
}

impl PolicyPair {
    pub fn experiment(&self, library: &Arc<Library>) -> Result<Experiment> {
        Experiment::new(&self.policy, &self.baseline, library.clone())
    }
}

/// A parser for clap that takes what a scenario key of this kind would.
pub fn value_of<T: FromValue>(kind: Kind) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| kind.parse(text).map(|value| T::from_value(&value))
}
