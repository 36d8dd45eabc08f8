use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::results::Output;
use crate::base::error::Result;
use crate::scenario::Loader;
use crate::store;

/// Show stored results again, or join the parts of a sweep that was split with --shard
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim run orders --shard 1/2 --out shards\n  \
    prefetchsim run orders --shard 2/2 --out shards\n  prefetchsim merge shards --out merged")]
pub struct Merge {
    /// Shard or result files, or the folders that hold them
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Merge {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let results = store::merge(&self.inputs)?;
        if let Some(folder) = self.output.prepare(&results, None)? {
            self.output.save_results(&folder, &results)?;
            self.output.save_plots(&folder, &results, &[])?;
        }
        // It serves only to repeat runs, so stored results still open where their traces and scripts are missing.
        let sweep = results.scenario.load(loader).ok();
        self.output.print(&results, sweep.as_ref())
    }
}
