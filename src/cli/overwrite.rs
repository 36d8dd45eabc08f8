//! The flag of every command that writes files.

use clap::Args;

use crate::store::outputs::Outputs;

#[derive(Args)]
pub struct Overwrite {
    /// Replace files that prefetchsim did not write, another scenario's results or an earlier capture
    #[arg(long = "overwrite")]
    pub is_given: bool,
}

impl Overwrite {
    pub fn outputs(&self) -> Outputs {
        Outputs { overwrite: self.is_given }
    }
}
