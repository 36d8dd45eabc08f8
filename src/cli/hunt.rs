use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::console::{self, Format};
use super::fault;
use super::inputs::{PolicyPair, value_of};
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::settings::Kind;
use crate::report::{self, regions};
use crate::scenario::Loader;
use crate::store::outputs;
use crate::store::seal::Content;
use crate::study::experiment::Scripts;
use crate::study::faults::{self, SharedFaults};
use crate::study::regions::{Effort, Reach, search};
use crate::study::suite;

/// Search for the regions in which a policy loses and wins against a baseline, and for the faults of a build or a server
#[derive(Args)]
#[command(
    after_help = "Example:\n  prefetchsim hunt 2d+1 --baseline no-decay --out hunt\n  prefetchsim run hunt/worst.toml"
)]
pub struct Hunt {
    #[command(flatten)]
    policies: PolicyPair,
    /// Write the peak of each region to this folder, and the worst of them to worst.toml; or a fault's case and trace
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// About how many cases to try [default: 20000, or 300 for whole servers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(10..=limits::RUNS))]
    cases: Option<u64>,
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
        let possible_files = |out: &PathBuf| {
            let names = regions::possible_files().chain([regions::WORST_FILE.into()]);
            Vec::from_iter(Content::HuntedCase.at(names.map(|name| out.join(name))).chain(fault::files(out)))
        };
        self.overwrite.outputs().allow(self.out.iter().flat_map(possible_files))?;
        let cases = self.cases.unwrap_or(Reach::of(&experiment).hunt_cases);
        let effort = Effort { cases, seed: self.seed, allowed_reads: self.allow_reads };
        let fault_cases = Reach::fault_cases(&experiment, cases);
        let hunted = console::searching(loader, || {
            let progress = console::progress("cases", Some(fault_cases + cases));
            let advance = |cases| progress.inc(cases);
            let searched = faults::search(&experiment, fault_cases, self.seed, SharedFaults::Reported, &advance)?;
            Ok((searched, search(&experiment, effort, suite::other_streams(&experiment), &advance)?))
        });
        let (searched, found) =
            hunted.map_err(|error| fault::explain(error, self.out.as_deref(), self.overwrite.outputs()))?;
        if let Some(out) = &self.out {
            let cases = regions::saved_cases(&experiment, &found, Scripts::InPlace);
            for (name, text) in &cases {
                self.overwrite.outputs().write(&out.join(name), Content::HuntedCase, text)?;
            }
            let is_stale = |(path, _): &(PathBuf, Content)| cases.iter().all(|(name, _)| !path.ends_with(name));
            outputs::remove_stale(possible_files(out).into_iter().filter(is_stale));
            console::remark(format!("wrote {}, with the peak of each region", out.join(regions::WORST_FILE).display()));
        }
        let page = || report::hunt::page(&experiment, &found, &searched, self.out.is_some());
        self.format.print(page, || report::hunt::json(&experiment, &found, &searched))
    }
}
