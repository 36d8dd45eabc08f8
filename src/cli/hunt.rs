use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::console::{self, Format};
use super::inputs::{PolicyPair, value_of};
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::settings::Kind;
use crate::report;
use crate::scenario::Loader;
use crate::store::seal::Content;
use crate::study::experiment::Scripts;
use crate::study::hunt::{Effort, hunt};

/// Search for the case in which a policy does worst against a baseline
#[derive(Args)]
#[command(
    after_help = "Example:\n  prefetchsim hunt 2d+1 --baseline no-decay --out hunt\n  prefetchsim run hunt/worst.toml"
)]
pub struct Hunt {
    #[command(flatten)]
    policies: PolicyPair,
    /// Write the case to worst.toml in this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// Cases to try
    #[arg(long, value_name = "N", default_value_t = 3000)]
    #[arg(value_parser = clap::value_parser!(u64).range(10..=limits::RUNS))]
    cases: u64,
    /// The seed of the search
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Do not count the time of this many reads in each query. Without it, the worst case is often a tiny scan that wastes one read
    #[arg(long, value_name = "N", default_value = "0", value_parser = value_of::<f64>(Kind::Number(0.0, 1000.0)))]
    allow_reads: f64,
    /// How the result is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Hunt {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let experiment = self.policies.experiment(loader)?;
        let file = self.out.map(|out| out.join(report::hunt::FILE));
        self.overwrite.outputs().allow(Content::HuntedCase.at(&file))?;
        let progress = console::progress("cases", Some(self.cases));
        let effort = Effort { cases: self.cases as usize, seed: self.seed, allowed_reads: self.allow_reads };
        let worst = hunt(&experiment, &effort, &|| progress.inc(1))?;
        drop(progress);
        if let Some(path) = file {
            let scenario = report::hunt::scenario(&experiment, &worst, Scripts::InPlace);
            self.overwrite.outputs().write(&path, Content::HuntedCase, scenario)?;
            console::remark(format!("wrote {}", path.display()));
        }
        self.format.print(|| report::hunt::page(&experiment, &worst), || report::hunt::json(&experiment, &worst))
    }
}
