use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::console::{self, Format};
use super::inputs::Inputs;
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::report::{self, plot};
use crate::scenario::Loader;
use crate::store::FORMAT;
use crate::store::seal::{Content, MARK};
use crate::study::threshold::{DEFAULT_PERIODS, MAX_PERIOD, StabilityTest};

/// Find the head start that keeps look-ahead from collapsing when only one block in every `period` must be read
#[derive(Args)]
#[command(after_help = "A scenario gives the server, the machine and the policies.\n\n\
    Example:\n  prefetchsim threshold --policy doubling --policy 2d+1 --period 8 32 100 256 --out thresholds")]
#[command(mut_arg("policies", |arg| arg.num_args(1..)))]
pub struct Threshold {
    #[command(flatten)]
    inputs: Inputs,
    /// The periods to try [default: twelve from 2 to 512]
    #[arg(long = "period", value_name = "BLOCKS", num_args = 1.., value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_PERIOD))]
    periods: Vec<u64>,
    /// Also write the thresholds and a plot of where look-ahead holds to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How results are printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Threshold {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let (document, arguments) = self.inputs.open()?;
        let test = StabilityTest::new(document, &arguments, loader)?;
        let mut periods = if self.periods.is_empty() { DEFAULT_PERIODS.to_vec() } else { self.periods };
        let outputs = self.overwrite.outputs();
        if let Some(out) = &self.out {
            outputs.allow(Content::Study.at([out.join("thresholds.json")]).chain(plot::files(out, "thresholds")))?;
        }
        let thresholds = test.thresholds(&periods)?;
        let json =
            json!({ "generator": MARK, "format": FORMAT, "max_pinned": test.max_pinned, "thresholds": thresholds });
        if let Some(out) = &self.out {
            periods.sort_unstable();
            periods.dedup();
            outputs.write(&out.join("thresholds.json"), Content::Study, format!("{json:#}"))?;
            let map = plot::stability_map(&test.maps(&periods)?, &periods, &thresholds, test.max_pinned);
            plot::save(out, &[("thresholds".into(), map)], outputs)?;
            console::remark(format!("wrote to {}: thresholds (.json, .svg, .png)", out.display()));
        }
        self.format.print(|| report::threshold::page(&thresholds, test.max_pinned), || &json)
    }
}
