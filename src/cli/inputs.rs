//! The flags that say which scenario is meant.

use clap::Args;

use crate::base::error::Result;
use crate::scenario::node::Node;
use crate::scenario::{self, Changes};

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
        let root = self.scenario.as_deref().map_or_else(|| scenario::from_text("defaults", ""), scenario::open)?;
        Ok((root, Changes { policies: self.policies, sets: self.sets }))
    }
}
