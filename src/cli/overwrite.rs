//! The flag of every command that writes files.

use clap::Args;

use crate::store::outputs::Outputs;

#[derive(Args)]
pub struct Overwrite {
    /// Allow files to be replaced that are normally kept: your own, another scenario's results, and recordings of a server
    #[arg(long = "overwrite")]
    pub is_given: bool,
}

impl Overwrite {
    pub fn outputs(&self) -> Outputs {
        Outputs { overwrite: self.is_given }
    }
}
