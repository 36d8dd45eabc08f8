//! The flag of every command that writes files.

use clap::Args;

use crate::store::outputs::Outputs;

#[derive(Args)]
pub struct Overwrite {
    /// Replace files that would be kept: your own, another scenario's results, or what was recorded on a server
    #[arg(long = "overwrite")]
    pub is_given: bool,
}

impl Overwrite {
    pub fn outputs(&self) -> Outputs {
        Outputs { overwrite: self.is_given }
    }
}
