use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::Verdict;
use super::console::{self, Format};
use super::inputs::{PolicyPair, SuiteFiles, percentage};
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::limits;
use crate::report::{self, plot};
use crate::scenario::Loader;
use crate::store::seal::Content;
use crate::study::experiment::Side;
use crate::study::key_range::KeyRange;
use crate::study::regions::Reach;
use crate::study::tune::{Goal, tune};

const STEM: &str = "tune";

/// Find a policy's best parameters over the review's suite, and check them on cases that were left out
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim tune fixed --param distance=4..256 --max-regression 300% --out tuned")]
pub struct Tune {
    #[command(flatten)]
    policies: PolicyPair,
    /// A parameter or rule key of the policy, and the range to search
    #[arg(long = "param", value_name = "KEY=LOW..HIGH", required = true, num_args = 1..)]
    ranges: Vec<KeyRange>,
    /// Reject values that make any case slower than the baseline by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_regression: Option<f64>,
    #[command(flatten)]
    suite: SuiteFiles,
    /// How many cases to search for a loss of the best values; 0 skips the search [default: 2000, or 40 for whole servers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=limits::RUNS))]
    hunt_cases: Option<u64>,
    /// Write tune.json and the plot of the trade-off to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How the result is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Tune {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<Verdict> {
        let experiment = self.policies.experiment(loader)?;
        let suite = self.suite.check(&experiment)?;
        let outputs = self.overwrite.outputs();
        if let Some(out) = &self.out {
            outputs.allow(Content::Study.at([out.join("tune.json")]).chain(plot::files(out, STEM)))?;
        }
        let limit = self.max_regression.map(|percent| 1.0 + percent / 100.0);
        let hunt_cases = self.hunt_cases.unwrap_or(Reach::of(&experiment).tune_cases);
        let goal = Goal { ranges: &self.ranges, limit, hunt_cases };
        let tuning = console::searching(loader, || {
            let progress = console::progress("trials", None);
            tune(&experiment, &suite, &goal, &|| progress.inc(1))
        });
        let tuning = tuning.map_err(|error| super::fault::explain(error, None, outputs))?;
        let json = report::tune::json(&experiment, &tuning);
        if let Some(out) = &self.out {
            outputs.write(&out.join("tune.json"), Content::Study, format!("{json:#}"))?;
            let trade_off = plot::trade_off(&tuning, experiment.name(Side::Policy), experiment.name(Side::Baseline));
            plot::save(out, &[(STEM.into(), trade_off)], outputs)?;
            console::remark(format!("wrote to {}: tune (.json, .svg, .png)", out.display()));
        }
        self.format.print(|| report::tune::page(&experiment, &tuning), || &json)?;
        if limit.is_some() && experiment.is_untested() {
            return Ok(super::review::fail_as_untested());
        }
        Ok(if tuning.meets_limit() { Verdict::Passed } else { Verdict::Failed })
    }
}
